"""What Intel's driver and a harness's own packages ask of the engine."""

from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.engine.host import Host
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.runs import StackRecord
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.registry import HARNESSES
from inductor_rig.worker.report import failure_of, may_be_out_of_memory
from support.simulated import environments, gpus, job, resources, run_all

LOST = "level_zero backend failed with error: 20 (UR_RESULT_ERROR_DEVICE_LOST)"


@pytest.mark.parametrize(
    ("message", "status", "suspected"),
    [
        ("UR backend failed. UR backend returns:40 (UR_RESULT_ERROR_OUT_OF_RESOURCES)", "OOM", True),
        ("Native API failed. Native API returns: -5 (PI_ERROR_OUT_OF_RESOURCES)", "OOM", True),
        (LOST, "fail_to_run", True),
        ("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "fail_to_run", False),
        ("out of resource: shared memory, Required: 263168", "fail_to_run", False),
    ],
)
def test_intels_ways_to_run_out_of_memory(message, status, suspected):
    error = RuntimeError(message)
    assert (failure_of(error, "fail_to_run").status, may_be_out_of_memory(error)) == (status, suspected)


def test_a_lost_device_is_blamed_on_a_job_only_when_it_was_alone():
    jobs = [
        job("crowded", ["unless_alone", "fail", "eager_fail_to_run", LOST]),
        job("guilty", ["fail", "fail_to_run", LOST]),
    ]
    results = run_all(jobs, resources(gpus(1)))
    assert sorted((each.job.model, each.void, each.status) for each in results) == [
        ("crowded", False, "pass"),
        ("crowded", True, "eager_fail_to_run"),
        ("guilty", False, "fail_to_run"),
        ("guilty", True, "fail_to_run"),
    ]


def test_the_drivers_cache_is_as_cold_as_the_compilers():
    workspace, stack = Workspace(warm_cache=False), StackRecord("xpu", "0" * 16, "xpu")
    scenarios = ("performance", "performance", "accuracy", "accuracy")
    variables = [
        workspace.job_variables(stack, workspace.scratch(number), JobRequest(job("m", scenario=scenario)))
        for number, scenario in enumerate(scenarios)
    ]
    folders = [Path(each["NEO_CACHE_DIR"]) for each in variables]
    assert all(folder.is_dir() for folder in folders)
    assert [folder.parent for folder in folders] == [
        Path(each["TRITON_CACHE_DIR"]).parent for each in variables
    ]
    assert len(set(folders)) == 3
    workspace.close()


def test_a_harness_with_its_own_pins_does_not_get_the_stacks_preloaded_ones(tmp_path, monkeypatch):
    for owner in ("stack", "harness"):
        (tmp_path / owner).mkdir()
        (tmp_path / owner / "pinned.py").write_text(f"OWNER = {owner!r}")
    (tmp_path / "runner.py").write_text(
        "import sys\ndef run(job):\n"
        "    job.report.status, job.report.reason = 'pass', sys.modules['pinned'].OWNER\n"
    )

    def launch(job, environment):
        packages = str(tmp_path / "harness") if job.model == "harness" else None
        return Launch(str(tmp_path / "runner.py"), {}, preload=("pinned",), packages=packages)

    monkeypatch.setitem(HARNESSES, "simulated", replace(HARNESSES["simulated"], launch=launch))
    jobs, results = [job("stack"), job("harness")], []
    with Host(resources(gpus(1)), environments(PYTHONPATH=str(tmp_path / "stack"))) as host:
        host.prepare(jobs)
        host.submit(map(JobRequest, jobs), tmp_path / "run")
        while host.busy:
            results += host.poll()
    assert {each.job.model: each.reason for each in results} == {"stack": "stack", "harness": "harness"}
