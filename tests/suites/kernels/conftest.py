import json
import os
import subprocess
from pathlib import Path

import pytest

from inductor_rig.locations import WORKER
from inductor_rig.results.journal import read_run, result_from

collect_ignore = ["benchmarks", "runners"]


@pytest.fixture(scope="session")
def stack_python(cpu_stack_with):
    """With Triton and pytest-benchmark, which `on_torch` then uses in this folder."""
    return cpu_stack_with("bench", "triton_interpreter")


@pytest.fixture
def results():
    return lambda folder: {each.job.model: each.result for each in read_run(Path(folder)).outcomes}


@pytest.fixture
def as_on_a_gpu(tmp_path_factory):
    """Run a job that was planned for a GPU in a real worker, on the CPU. Gives its result and its log."""

    def run(python, job, launch, runner=None, **variables):
        scratch = tmp_path_factory.mktemp("scratch")
        with (scratch / "events").open("w+") as events:
            request = {
                "runner": runner or launch.runner,
                "parameters": launch.parameters,
                "variables": {**launch.variables, **variables},
                "device": "cpu",
                "scratch": str(scratch),
                "channel": events.fileno(),
            }
            done = subprocess.run(
                [python, WORKER, "job", json.dumps(request)],
                env=os.environ | {"TMPDIR": str(scratch)},
                pass_fds=[events.fileno()],
                capture_output=True,
                text=True,
            )
            events.seek(0)
            [report] = (event for event in map(json.loads, events) if event.pop("event") == "finished")
        return launch.interpret(result_from(report, job), scratch, ""), done.stdout + done.stderr

    return run
