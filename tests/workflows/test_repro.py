"""Going back to a run, on a stack that is really built, with simulated jobs."""

import json
from pathlib import Path

from inductor_rig.results.journal import read_run
from inductor_rig.stacks.lock.locked import LockedStack
from support.packages import make_torch
from support.runs import results_by, statuses_by


def holding(text, *folders):
    return [
        f
        for each in folders
        for f in Path(each).rglob("*")
        if f.is_file() and text.encode() in f.read_bytes()
    ]


def test_a_secret_reaches_the_job_and_no_file_and_later_comes_from_the_environment(quick_world, monkeypatch):
    steps = json.dumps([["fail_with_variable", "WANDB_API_KEY"]])
    given = ("--env", "WANDB_API_KEY=SEKRET7", "--harness-args", f"'{steps}'", "--models", "First")
    first = quick_world.run("accuracy", *quick_world.options, *given, "--out", "a")
    assert (first.returncode, results_by("a")["First"].details.other["length"]) == (4, 7), first.stderr

    Path("a/results.jsonl").write_text("")
    refused = quick_world.run("resume", "--run", "a")
    assert refused.returncode == 2 and "Set WANDB_API_KEY in the environment" in refused.stderr
    monkeypatch.setenv("WANDB_API_KEY", "SEKRET789")
    again = quick_world.run("repro", "--run", "a", "--models", "First", "--out", "b")
    assert results_by("b")["First"].details.other["length"] == 9
    assert holding("was refused", "a/logs") and not holding("SEKRET", "a", "b") + holding("URLPW", "a", "b")
    assert not any("SEKRET" in each.stdout + each.stderr for each in (first, again))


def test_set_and_env_change_the_runs_own_stack_and_a_run_that_never_began_is_no_latest_run(quick_world, task):
    world = quick_world
    broken = world.widget.change("Break", breaks=["First"])
    assert world.run("accuracy", *world.options, "--set", "env.MINE=1", "--out", "a").returncode == 4
    world.gadget.change("Move on")

    changes = ("--set", f"widget.commit={world.first}", "--env", "TRITON_X=a b")
    done = world.run("repro", "--run", "a", "--models", "First", *changes, "--out", "b")
    assert (done.returncode, statuses_by("b")) == (0, {"First": "pass"}), done.stderr
    assert "stands for --env 'TRITON_X=a b'" in done.stdout
    old, new = (LockedStack.from_document(read_run(Path(each)).stacks[0].source) for each in "ab")
    assert (old.components["widget"].commit, new.components["widget"].commit) == (broken, world.first)
    assert (new.env, new.packages) == ({"MINE": "1"}, old.packages)
    assert new.components["gadget"] == old.components["gadget"]

    make_torch(Path("links"), "2.14.0+cpu")
    world.run("repro", "--run", "a", "--models", "First", "--set", "torch.version=2.14.0", "--out", "c")
    newer = LockedStack.from_document(read_run(Path("c")).stacks[0].source)
    assert (newer.components["torch"].version, newer.components["widget"].commit) == ("2.14.0+cpu", broken)

    assert task("gate").code == 4
    assert world.run("accuracy", *world.options, "--set", "widget.commit=absent").returncode == 2
    for stale in (task("gate"), task("gate", "--run", "reports/latest"), task("resume")):
        assert stale.code == 5 and "--run a" in stale.err


def test_a_budget_is_shared_among_the_repeats(quick_world):
    assert quick_world.run("accuracy", *quick_world.options, "--out", "a").returncode == 0
    refused = quick_world.run("repro", "--run", "a", "--models", "*", "--budget", "9s", "--repeat", "90")
    assert refused.returncode == 2 and "No job fits" in refused.stderr


def test_runs_that_are_written_into_a_working_tree_do_not_change_it(quick_world, monkeypatch):
    world, tree = quick_world, quick_world.widget
    stack = f'torch.version = "2.13.0"\nwidget.path = ".."\ngadget.repo = "{world.gadget}"'
    tree.commit({"envs/mine.toml": f"[components]\n{stack}"})
    monkeypatch.chdir(tree.path)
    for more in ((), ("--out", "elsewhere")):
        assert world.answer("accuracy", *world.options, "--gpus", "none", *more)[0] == 0
    assert world.run("accept").returncode == 0
    assert world.run("repro", "--models", "First", "--gpus", "none").returncode == 0

    tree.write({"reports/expected/layout.py": ""})
    assert "has changed" in world.run("repro", "--models", "First", "--gpus", "none").stderr
