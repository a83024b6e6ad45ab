"""`clean --runs`."""

import time
from pathlib import Path

import pytest

from inductor_rig.files import locked_folder
from inductor_rig.results.journal import open_journal
from support.nights import run, stored, written

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def nights(task):
    """Five nights, of which the last is slower. Their names do not tell their order."""
    for days_ago, name in enumerate("abcde"):
        started = time.time() - days_ago * DAY
        folder = stored(run(name=f"nights/{name}", started=started, Net=10 if days_ago else 20))
        written(folder / "logs/Net.1.log", "x" * 1_000_000)
        written(folder / "explain/Net/repro.py", "")
        written(folder / "notes.txt", "the user's")


def whole():
    return "".join(sorted(path.parent.name for path in Path().glob("nights/*/logs")))


def test_pruned_nights_give_the_same_gate_and_trend(task):
    def judged():
        gate = task("gate", "--run", "nights/a", "--history", "nights", "--alert-threshold", "110%", "--json")
        return gate.code, gate.out, task("trend", "--history", "nights", "--json").out

    before = judged()
    assert "Would free 2.9 MiB" in task("clean", "--runs", "nights", "--keep", "2", "--dry-run").out
    assert whole() == "abcde"
    assert task("clean", "--runs", "nights", "--keep", "2").code == 0

    assert whole() == "ab"
    assert {path.name for path in Path("nights/e").iterdir()} == {"run.json", "results.jsonl", "notes.txt"}
    assert judged() == before and before[0] == 4
    assert task("dashboard", "--history", "nights", "--to", "site").code == 0


@pytest.mark.parametrize(("limit", "kept"), [("--older-than=3.5", "abcd"), ("--max-size=3.5MB", "abc")])
def test_runs_are_pruned_by_age_or_size(task, limit, kept):
    task("clean", "--runs", "nights", limit)
    assert whole() == kept


def test_a_run_that_is_in_use_or_behind_a_link_stays_whole(task):
    Path("nights/e").rename("elsewhere")
    Path("nights/e").symlink_to(Path("elsewhere").resolve())
    with open_journal(Path("nights/c")), locked_folder(Path("nights/d/explain")):
        assert task("clean", "--runs", "nights", "--keep", "0").out.count("in use") == 2
    assert whole() == "cde"


@pytest.mark.parametrize(
    "arguments", ["nights", "nights/a --keep 1", "nowhere --keep 1", "nights --keep 1 --all"]
)
def test_an_unclear_request_removes_nothing(task, arguments):
    assert (task("clean", "--runs", *arguments.split()).code, whole()) == (2, "abcde")


def test_another_tools_run_stays_whole(task):
    written("nights/z/run.json", '{"status": "COMPLETED", "started": 1}')
    written("nights/z/logs/train.log", "")
    assert (task("clean", "--runs", "nights", "--keep", "0").code, whole()) == (0, "z")
