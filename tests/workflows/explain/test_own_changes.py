"""Whom a failure on a patched stack is put down to."""

from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.reporting.bug_report import bug_report
from inductor_rig.reporting.findings import project_of
from inductor_rig.results.findings import Finding, Stage, read_finding
from inductor_rig.results.runs import Plan, Run
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Patches
from inductor_rig.worker.explain.protocol import Evidence
from inductor_rig.workflows.explain.store import FindingStore, drafting
from support.reported import result

FIX = (Patches("/team/fix.patch", "a" * 64),)


def stack(name, patches=(), version="2.13.0"):
    torch = LockedComponent("torch", version=version, patches=patches)
    return LockedStack(name, "3.11", "xpu", {"torch": torch}).record()


def finding_beside(base, on_base):
    """The stored finding of a wrong result on the patched stack, with the run."""
    failure = result("Bert", "fail_accuracy", "output differs", stack="head")
    follower = replace(failure, job=replace(failure.job, model="Albert"))
    results = (failure, follower, *([result("Bert", *on_base, stack="base")] if on_base else []))
    run = Run(Path(), Plan(tuple(each.job for each in results)), results, (base, stack("head", FIX)))
    finding = Finding(failure.job.config, "Bert", failure.status, "", Stage.KERNEL, Evidence("wrong", "k"))
    with drafting(run.path, print):
        FindingStore(run, {failure.job: [follower]}, print).add(finding)
    assert read_finding(run.path, follower.job).suspected
    return run, read_finding(run.path, failure.job)


@pytest.mark.parametrize(
    ("base", "on_base", "ending"),
    [
        (stack("base"), ("pass",), "the job passes without that"),
        (stack("base"), (), "unless the job also fails without that"),
        (stack("base"), ("fail_to_run", "RuntimeError: other"), "unless the job also fails without that"),
        (stack("base", version="2.12.0"), ("pass",), "unless the job also fails without that"),
        (stack("base", FIX), ("fail_accuracy", "output differs"), "unless the job also fails without that"),
    ],
)
def test_a_fault_that_only_a_patch_shows_is_not_put_down_to_upstream(base, on_base, ending):
    run, finding = finding_beside(base, on_base)
    assert project_of(finding).startswith("your torch patches fix.patch")
    assert project_of(finding).endswith(ending)
    assert bug_report(run, finding, ()).startswith("# With local changes to the stack")


def test_the_same_fault_without_the_patch_is_upstreams():
    _, finding = finding_beside(stack("base"), ("fail_accuracy", "output differs"))
    assert finding.suspected is None
