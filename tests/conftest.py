import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
START = "import sys; sys.path[0] = sys.argv.pop(1); from inductor_rig.cli.program import main; main()"
RIG = [sys.executable, "-c", START, str(ROOT / "src")]


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Every test has its own folder, home and leases, and writes to no real job summary."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(state / "home"))
    monkeypatch.setenv("INDUCTOR_RIG_LEASES", str(state / "leases"))
    for name in (*MASKS, *(name for name in os.environ if name.startswith("GITHUB_"))):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rig():
    """Run `inductor-rig` as a user does. `rig.command` starts the same argument list for Popen."""

    def run(*arguments, timeout=600, **variables):
        command = [*RIG, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, env=os.environ | variables
        )

    run.command = RIG
    return run
