from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run

SCRIPT = """
import os, signal, sys
import widget

if "unrelated" in widget.BREAKS:
    sys.exit(2)
if "crash" in widget.BREAKS:
    os.kill(os.getpid(), signal.SIGSEGV)
if "renamed" in widget.BREAKS:
    from widget import gone
sys.exit(1 if os.environ.get("FAULT", "First") in widget.BREAKS else 0)
"""


@pytest.fixture
def world(quick_world):
    Path("repro.py").write_text(SCRIPT)
    return quick_world


def search(world, *more):
    ends = ("--component", "widget", "--good", world.first, "--bad", "main")
    return ("bisect", *ends, "--stack", "mine", "--reproducer", "repro.py", *more)


def statuses(answer):
    steps = Path(answer["search"]).glob("steps/*")
    return {result.status for step in steps for result in read_run(step).results}


def test_a_planted_commit_is_found_past_commits_that_exit_2(world):
    history = [[], ["unrelated"], ["unrelated"], [], ["First"], ["First"]]
    commits = [world.widget.change(breaks=breaks) for breaks in history]

    code, answer = world.answer(*search(world))

    assert (code, answer["culprit"]) == (0, commits[4])
    assert list(answer["findings"][0]["evidence"].values()) == [
        "pass in 3 of 3 runs",
        "reproduced in 3 of 3 runs: the reproducer exited with code 1",
    ]
    assert statuses(answer) == {"pass", "reproduced", "pass_due_to_skip"}
    assert world.answer("resume", "--run", answer["search"]) == (code, answer)

    Path("repro.py").write_text(SCRIPT + "# Another script.\n")
    next(Path(answer["search"]).glob("steps/*/results.jsonl")).write_text("")
    done = world.run("resume", "--run", answer["search"])
    assert (done.returncode, "repro.py has changed" in done.stderr) == (2, True)


def test_a_commit_that_fails_in_another_way_is_never_blamed(world):
    hidden = [world.widget.change(breaks=[each]) for each in ("crash", "renamed", "Second")]
    code, answer = world.answer(*search(world, "--env", "FAULT=Second"))
    assert (code, answer["culprit"], answer["findings"][0]["remaining"]) == (5, None, hidden)
    assert statuses(answer) == {"pass", "reproduced", "pass_due_to_skip", "raised_ImportError"}


def test_two_runs_give_the_stacks_and_an_exception_may_be_the_fault(world):
    assert world.run("accuracy", *world.options, "--out", "before").returncode == 0
    commits = [world.gadget.change(breaks=["Unseen"] * number) for number in range(2)]
    assert world.run("accuracy", *world.options, "--out", "after").returncode == 0
    Path("repro.py").write_text("import gadget\nassert not gadget.BREAKS, 'wrong'\n")

    done = world.run("bisect", "--good", "before", "--bad", "after", "--reproducer", "repro.py")

    assert done.returncode == 0, done.stdout + done.stderr
    assert f"The culprit is gadget {commits[1]}" in done.stdout
    assert "raised_AssertionError in 3 of 3 runs: AssertionError: wrong" in done.stdout


@pytest.mark.parametrize(("content", "message"), [(None, "is not a Python file"), ("\n", "is empty")])
def test_a_file_that_is_no_reproducer_is_refused_before_any_build(world, content, message):
    Path("repro.py").unlink() if content is None else Path("repro.py").write_text(content)
    done = world.run(*search(world))
    assert (done.returncode, message in done.stderr, world.builds()) == (2, True, [])
