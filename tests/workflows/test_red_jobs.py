"""`repro` of a run in which every job passes and one is slower."""

import shutil
from pathlib import Path

from inductor_rig.results.journal import read_run
from support import simulated  # noqa: F401 (it adds its harness)

ON_THE_CPU, THRESHOLD = ("--gpus", "none"), ("--alert-threshold", "300%")


def repeated(task, out, *options):
    done = task("repro", "--run", "nights/2", "--gpus", "none", "--out", out, *options)
    assert done.code in (0, 4), done.err
    return done.code, len(read_run(Path(out)).plan.jobs)


def test_a_slowdown_is_red_again_until_it_is_fixed_and_never_passes_unjudged(quick_world, task):
    night = ("perf", *quick_world.options, *ON_THE_CPU, "--models", "First")
    assert task(*night, "--out", "nights/1").code == 0
    quick_world.widget.change(seconds=0.2)
    assert task(*night, "--out", "nights/2", "--baseline", "nights/1", *THRESHOLD).code == 4

    assert repeated(task, "again") == repeated(task, "named", "--models", "First") == (4, 1)
    assert repeated(task, "fixed", "--set", f"widget.commit={quick_world.first}") == (0, 1)

    shutil.rmtree("nights/1")
    done = task("repro", "--run", "nights/2", "--gpus", "none")
    assert (done.code, "none can be found slower here" in done.err) == (2, True), done.err


def test_a_slowdown_of_a_pull_request_is_repeated_on_both_sides(quick_world, task):
    slow = quick_world.widget.change(seconds=0.2)
    sides = ("--component", "widget", "--base-ref", quick_world.first, "--head-ref", slow)
    timed = ("--models", "First", "--scenario", "performance", *THRESHOLD)
    done = task("pr", *quick_world.options, *ON_THE_CPU, *sides, *timed, "--out", "nights/2")
    assert done.code == 4, done.err

    assert repeated(task, "again") == (4, 2)
