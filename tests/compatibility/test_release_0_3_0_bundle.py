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

from inductor_rig.publishing.bundles.unpacking import open_bundle
from inductor_rig.results.journal import read_run
from inductor_rig.results.user_files import changed_since, require_files
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.source.patches import patches_in
from support.runs import statuses_by

BUNDLE = Path(__file__).with_name("release-0.3.0") / "red.zip"


def test_the_bundle_opens_with_its_results_files_lock_and_patch(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with open_bundle(BUNDLE, print) as run:
        stack = LockedStack.from_document(run.stacks[0].source)
        require_files(run.plan.jobs, run.plan.files)
        assert changed_since(run.plan.files, run.plan.jobs) == []
        assert {each.job.model: each.status for each in run.results}["bad.py"] == "reproduced"
        assert stack.has_digest("c7dd419990544990")
        assert len(list(patches_in(stack.components["widget"].patches))) == 1


@pytest.mark.skipif(
    (platform.machine(), sys.version_info[:2]) != ("x86_64", (3, 11)), reason="it locks that Python"
)
def test_the_bundle_builds_its_stack_and_fails_again(task, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    done = task("repro", "--run", BUNDLE, "--gpus", "none", "--out", "again")
    assert (done.code, statuses_by("again")) == (4, {"bad.py": "reproduced"}), done.err
    assert read_run(Path("again")).stacks[0].digest == "c7dd419990544990"
