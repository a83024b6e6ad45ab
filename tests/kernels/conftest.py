import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from inductor_rig.locations import WORKER, home
from inductor_rig.results.journal import read_run, result_from

ROOT = Path(__file__).parents[2]
REAL_HOME = str(home())
collect_ignore = ["benchmarks", "runners"]


@pytest.fixture(scope="session")
def stack_python():
    """The shipped cpu stack with Triton and pytest-benchmark, which `on_torch` then uses in this folder."""
    from inductor_rig.stacks.files import load_stacks
    from inductor_rig.stacks.locking import lock
    from inductor_rig.stacks.provision import provide

    with ExitStack() as keep:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("INDUCTOR_RIG_HOME", REAL_HOME)
            [stack] = load_stacks(str(ROOT / "envs" / "cpu.toml"))
            python = keep.enter_context(provide(lock(stack, ["bench", "triton_interpreter"]), print)).python
        yield python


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
            [verdict] = (each for each in map(json.loads, events) if each.pop("event") == "verdict")
        return launch.interpret(result_from(verdict, job), scratch, ""), done.stdout + done.stderr

    return run
