"""Seeded faults, in jobs and from outside, against the real engine and its real processes."""

import multiprocessing
import os
import random
import re
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from inductor_rig.results.journal import read_run
from support.simulated import gpus, job, resources, wait_for
from support.simulated_run import run_or_resume

ALWAYS = {
    "pass": [],
    "fail_accuracy": [["fail", "fail_accuracy"]],
    "crashed": [["segfault"]],
    "timeout": [["hang"]],
    "OOM": [["fail", "OOM"]],
}
PASSING = (["kill_parent"], ["killed"], ["fail", "OOM"], ["poison_gpu"], ["flood", 2])
FROM_OUTSIDE = ("none", "SIGKILL", "SIGTERM", "parent", "full disk", "torn line")
FORK = multiprocessing.get_context("fork")


def draw_jobs(draw, folder):
    """Each with the verdict that it deserves. A passing trouble happens once, and is not the job's fault."""
    all_well = draw.random() < 0.4
    for number in range(10):
        status = "pass" if all_well or draw.random() < 0.7 else draw.choice(list(ALWAYS))
        steps = [["spawn", str(folder / f"pids-{number}")], ["compute", draw.uniform(0, 0.1)]]
        if draw.random() < 0.25:
            steps.append(["once", str(folder / f"once-{number}"), *draw.choice(PASSING)])
        timeout = 0.5 if status == "timeout" else 60
        yield job(f"m{number}", *steps, *ALWAYS[status], timeout=timeout), status


def command(folder, jobs, file_size=None):
    os.setsid()
    if file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    run_or_resume(folder / "run", jobs, resources(gpus(3), cores=6))


def start(*arguments):
    process = FORK.Process(target=command, args=arguments)
    process.start()
    return process


def disturb(process, fault, folder, draw):
    journal = folder / "run/results.jsonl"
    lines = draw.randrange(8)
    wait_for(
        lambda: (
            not process.is_alive()
            or (list(folder.glob("pids-*")) and journal.read_bytes().count(b"\n") >= lines)
        )
    )
    with suppress(psutil.NoSuchProcess, IndexError):
        if fault == "parent":
            draw.choice(psutil.Process(process.pid).children()).kill()
        elif fault in ("SIGKILL", "SIGTERM", "torn line"):
            psutil.Process(process.pid).send_signal(signal.SIGTERM if fault == "SIGTERM" else signal.SIGKILL)


def strays(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SICK_GPUS") == str(folder / "sick") and process.pid != os.getpid():
                found.append(process)
    return found


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(each, marks=pytest.mark.heavy) for each in range(12, 200))]
)
def test_no_result_is_lost_doubled_or_falsely_green_and_no_process_strays(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    (sick := tmp_path / "sick").mkdir()
    monkeypatch.setenv("SICK_GPUS", str(sick))
    deserved = dict(draw_jobs(draw, tmp_path))
    jobs, fault, folder = list(deserved), FROM_OUTSIDE[seed % len(FROM_OUTSIDE)], tmp_path / "run"
    green = set(deserved.values()) == {"pass"}
    if fault == "full disk":
        # The plan is written first, as the limit stands in for a disk that fills during the run.
        first = start(tmp_path, jobs)
        wait_for((folder / "run.json").exists)
        first.kill()
        first.join()

    process = start(tmp_path, jobs, 3000 if fault == "full disk" else None)
    disturb(process, fault, tmp_path, draw)
    process.join(120)

    assert process.exitcode in ((0, 5, 130, -9) if green else (4, 5, 130, -9))
    kept = read_run(folder).results
    announced = re.findall(r"\] (\w+)  (m\d)", (tmp_path / "run.output").read_text())
    assert set(announced) <= {(each.status, each.job.model) for each in kept}
    if fault == "torn line":
        with (folder / "results.jsonl").open("a") as journal:
            journal.write(
                '{"job": "plain/inductor_simulated_float32_inference_cuda_accuracy/m0", "status": "pass"'
            )
    for _ in range(4):
        wait_for(lambda: not strays(tmp_path), 10)
        for gpu in sick.iterdir():
            gpu.unlink()
        (process := start(tmp_path, jobs)).join(120)
        if process.exitcode != 5:
            break

    run = read_run(folder)
    assert run.results[: len(kept)] == kept
    assert {each.job: [one.status for one in each.counted_attempts] for each in run.outcomes} == {
        each: [status] for each, status in deserved.items()
    }
    assert process.exitcode == (0 if green else 4)
    wait_for(lambda: not strays(tmp_path), 10)


def measured_run(folder, count):
    def measure():
        # A forked process starts with pytest's memory, which depends on the tests that ran before.
        began, inherited = time.monotonic(), psutil.Process().memory_info().rss / 2**20
        with suppress(SystemExit):
            run_or_resume(folder, [job(f"m{number}") for number in range(count)], resources(gpus(4), cores=2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        Path(f"{folder}.figures").write_text(f"{time.monotonic() - began} {peak - inherited}")

    (process := FORK.Process(target=measure)).start()
    process.join()
    assert [each.result.status for each in read_run(folder).outcomes] == ["pass"] * count
    return map(float, Path(f"{folder}.figures").read_text().split())


def test_hundreds_of_jobs_are_each_run_once(tmp_path):
    measured_run(tmp_path / "run", 200)
    assert len(read_run(tmp_path / "run").results) == 200


@pytest.mark.heavy
def test_the_engines_own_cost_is_small_and_linear(tmp_path):
    few, many = 1000, 10_000
    (short, _), (long, megabytes) = (measured_run(tmp_path / f"run-{count}", count) for count in (few, many))
    print(f"{few} jobs: {short:.1f} s; {many} jobs: {long:.1f} s and {megabytes:.0f} MB more")
    # Two run at once, so a job's own cost is twice its share of the wall time.
    assert 2 * long / many < 0.3
    assert long / many < 2 * short / few
    # With the 60 MB of a command's imports, the controller stays below 300 MB.
    assert megabytes < 240
