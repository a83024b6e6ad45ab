import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from support.simulated import alive, wait_for

pytestmark = pytest.mark.torch

SUITE = """
import os, pathlib, subprocess, time, torch

class First(torch.nn.Module):
    def __init__(self):
        super().__init__()
        with open("built", "a") as file:
            print(type(self).__name__, file=file)
    def forward(self, values):
        return values.sin()
    def get_example_inputs(self):
        return (torch.randn(100),)

class Second(First):
    def __init__(self):
        super().__init__()
        if not pathlib.Path("pids").exists():
            child = subprocess.Popen(["sleep", "600"])
            pathlib.Path("pids").write_text(f"{os.getpid()} {os.getppid()} {child.pid}\\n")
            time.sleep(600)

class Third(First):
    pass
"""
ARGUMENTS = (
    "--suite",
    "suite.py",
    "--modes",
    "inference",
    "--backend",
    "eager",
    "--jobs",
    "1",
    "--out",
    "run",
)


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, 130, marks=pytest.mark.heavy), (signal.SIGKILL, -9)],
)
def test_a_stopped_run_keeps_its_results_leaves_no_worker_and_resumes(
    rig, on_torch, stack_python, number, code
):
    Path("suite.py").write_text(SUITE)
    command = [*rig.command, "accuracy", "--python", stack_python, "--gpus", "none", *ARGUMENTS]
    # Jobs that are run in the background of a shell script inherit an ignored SIGINT.
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, start_new_session=True, preexec_fn=restore) as process:
        pids = wait_for(lambda: Path("pids").exists() and Path("pids").read_text().split(), 120)
        busy = rig("resume", "--run", "run")
        os.killpg(process.pid, number)
    assert (process.returncode, busy.returncode) == (code, 2)
    wait_for(lambda: not any(map(alive, pids)), 5)
    assert [each.result.status for each in read_run(Path("run")).outcomes] == ["pass", "not_run", "not_run"]
    assert Path("run/summary.md").exists() == (number != signal.SIGKILL)
    assert rig("gate", "--run", "run", "--min-pass", "1").returncode == 5
    with Path("run/results.jsonl").open("a") as journal:
        journal.write('{"job": "python/inductor_backend_eager_su')

    resumed = rig("resume", "--jobs", "1", "--json")

    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["configs"][0]["passed"] == 3
    assert Path("built").read_text().split() == ["First", "Second", "Second", "Third"]
    assert len(Path("run/results.jsonl").read_text().splitlines()) == 3
