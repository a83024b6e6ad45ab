"""What is printed and written stays short, however many jobs fail or vanish."""

import string
from itertools import product
from pathlib import Path

import pytest

from support.large_runs import case, names, stored

PROGRAMS = [f"program-{number}" for number in range(1200)]
REASONS = ["".join(letters) for letters in product(string.ascii_lowercase, repeat=3)]


@pytest.fixture(autouse=True)
def _without_syncing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.mark.parametrize("models", [names(1200), PROGRAMS], ids=["tests", "programs"])
@pytest.mark.parametrize("fate", ["fail", "vanish"])
def test_the_reports_are_bounded(task, models, fate):
    stored("nights/1", list(map(case, models)))
    failing = [case(name, "crashed", reason) for name, reason in zip(models[1:], REASONS, strict=False)]
    stored("nights/2", [case(models[0]), *(failing if fate == "fail" else ())], day=1)
    assert task("accept", "--run", "nights/1", "--baseline", "t").code == 0
    summary = task("summary", "--run", "nights/2", "--baseline", "t", "--to", "out")
    assert "FAILED: " in summary.out and "1,19" in summary.out
    others = [
        task("compare", "--base", "nights/1", "--head", "nights/2"),
        task("trend", "--history", "nights"),
        task("accept", "--run", "nights/2", "--baseline", "t", "--prune"),
    ]
    for text in (summary.out, Path("out/summary.md").read_text(), *(done.out for done in others)):
        assert 0 < text.count("\n") < 420 and len(text) < 40_000
    assert Path("out/report.html").stat().st_size < 400_000


def test_many_changes_are_told_by_file(task):
    stored("before", list(map(case, names(300))))
    stored("after", list(map(case, names(300)[100:])), day=1)
    done = task("gate", "--run", "after", "--baseline", "before")
    assert done.code == 4
    assert (
        "missing 100 tests of test/f0.py (unit cuda accuracy): pass → absent: "
        "test_dot[0-a, x], test_dot[3-a, x] and 98 more"
    ) in " ".join(done.out.split())
