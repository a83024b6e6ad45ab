"""A bundle of release 0.3.0 must open in every later one. Never edit it, or write it again.

It was made in /tmp/project, with tiny stand-ins for torch, a patched `widget` and a `gadget` from git, by:

    accuracy --stack stack.toml --harness scripts --suite checks --out run
    publish --run run --format bundle --to red.zip

The run's logs and reports were left out first, and its host became `host`.
"""

import platform
import sys
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from support.runs import statuses_by

BUNDLE = Path(__file__).with_name("release-0.3.0") / "red.zip"


@pytest.mark.skipif(
    (platform.machine(), sys.version_info[:2]) != ("x86_64", (3, 11)), reason="it locks that Python"
)
def test_the_bundle_builds_its_stack_and_fails_again(task, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    done = task("repro", "--run", BUNDLE, "--gpus", "none", "--out", "again")
    assert (done.code, statuses_by("again")) == (4, {"bad.py": "reproduced"}), done.err
    assert read_run(Path("again")).stacks[0].digest == "c7dd419990544990"
