"""A harness of simulated jobs, which run on the real engine in real processes."""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import psutil

from inductor_rig.devices.discovery import host_cpu
from inductor_rig.devices.gpus import Gpu, Machine
from inductor_rig.engine.host import Host
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.results.records import Config, Job
from inductor_rig.results.runs import StackRecord
from inductor_rig.results.settings import UnknownSettings
from inductor_rig.results.stored_plans import settings_from
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import MODEL_DEFAULTS, Harness
from inductor_rig.suites.launch import GIB, Launch
from inductor_rig.suites.registry import HARNESSES

RUNNER = str(Path(__file__).with_name("simulated_job.py"))
_START = """
import sys
sys.path[:1] = sys.argv.pop(1).split(":")
import support.simulated
from inductor_rig.cli.program import main
main()
"""
COMMAND = [sys.executable, "-c", _START, f"{Path(__file__).parents[2] / 'src'}:{Path(__file__).parents[1]}"]
"""`inductor-rig`, with this harness among its own."""


def requirements(suite, selection):
    return ()


def jobs(suite, selection, target):
    """Their steps are those of --harness-args, as JSON, or else to ask the stack's components."""

    def steps(model, config):
        asking = [["component", model, config.scenario == "performance"]]
        return json.loads(selection.harness_args[0]) if selection.harness_args else asking

    return [
        Job(config, model, UnknownSettings(harness="simulated", own={"steps": steps(model, config)}))
        for config, _ in selection.configs(target, "components")
        for model in ("First", "Second")
    ]


def launch(job, environment):
    preload = job.settings.own.get("preload", ("colorsys",))
    return Launch(
        RUNNER,
        {"steps": job.settings.own["steps"]},
        preload=preload,
        gpu_check=RUNNER,
        variables=job.settings.variables,
    )


HARNESSES["simulated"] = Harness(
    name="simulated",
    options=frozenset({"dtypes", "modes", "batch_size", "harness_args"}),
    defaults=MODEL_DEFAULTS,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    batch=lambda job: job.settings.own.get("batch"),
)


def job(name, *steps, device="cuda", scenario="accuracy", timeout=60, seconds=1, card_memory=GIB, **more):
    demand = {"seconds": seconds, "memory": more.pop("memory", GIB), "card_memory": card_memory}
    demand["kept_card_memory"] = more.pop("kept", 0)
    settings = {"harness": "simulated", "steps": steps, "timeout": timeout, "demand": demand, **more}
    return Job(
        Config("plain", "simulated", "float32", "inference", device, scenario), name, settings_from(settings)
    )


def environments(**variables):
    record = StackRecord("plain", "0" * 16, "cpu")
    return {"plain": Environment(record, Path(sys.executable), {**os.environ, **variables})}


def gpus(count, memory=80 * GIB, first=0):
    return tuple(
        Gpu("cuda", index, f"GPU-{index}", "Simulated", memory, {"CUDA_VISIBLE_DEVICES": f"GPU-{index}"})
        for index in range(first, first + count)
    )


def resources(chosen=None, cores=4, memory=256 * GIB, jobs=None, **more):
    """The cores are only counted. Processes are pinned to those that the test really has."""
    groups = tuple(frozenset([cpu]) for cpu in sorted(os.sched_getaffinity(0)))
    return Resources(
        chosen or (host_cpu(),), Machine("test", "Test", cores, memory, groups), jobs or cores, **more
    )


def run_all(jobs, share, folder=Path("run"), **variables):
    results = []
    with Host(share, environments(**variables)) as host:
        host.submit(
            [each if isinstance(each, JobRequest) else JobRequest(each) for each in jobs], folder.absolute()
        )
        while host.busy:
            results += host.poll()
    return results


def in_two_commands(first, second):
    """Each is the arguments of `run_all`, and runs in a process of its own."""
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        return pool.starmap(run_all, [first, second], chunksize=1)


def most_at_once(results):
    """By the jobs' own clocks, which the engine has no hand in."""
    spans = [(each.details.other["work"][0][1], each.details.other["work"][-1][2]) for each in results]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
