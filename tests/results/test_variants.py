from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.matching import fits
from inductor_rig.results.journal import read_run
from inductor_rig.results.variants import with_words
from inductor_rig.workflows.job_changes import JobChanges
from support.nights import written
from support.planned import planned, suite_file

TUNED = {"variables": (("TORCHINDUCTOR_MAX_AUTOTUNE", "1"), ("OTHER", "x"))}


@pytest.fixture(autouse=True)
def suite():
    suite_file("A")


def job_with(backend, folder):
    written(backend, "def f(graph, inputs): ...")
    return read_run(planned(folder, backend=f"{backend}:f")).plan.jobs[0]


def test_backends_of_two_files_never_share_a_variant_and_one_file_keeps_its_own():
    for checkout in "ab":
        Path(checkout, ".git").mkdir(parents=True)
    files = ("a/one/be.py", "a/two/be.py", "b/one/be.py")
    one, two, same = (job_with(file, f"run{n}").config for n, file in enumerate(files))
    assert one == same and not fits(one, ["A"], two, ["A"])
    assert fits(one, ["A"], replace(one, variant="backend_f"), ["A"])


def test_repro_names_another_backend_as_a_run_with_it_would():
    plain = read_run(planned("plain", shapes=("dynamic",), backend="eager", **TUNED)).plan.jobs[0]
    job_with("be.py", "unused")
    other = read_run(planned("other", shapes=("dynamic",), backend="be.py:f", **TUNED)).plan.jobs[0]
    [changed], _ = JobChanges(backend="be.py:f").applied_to([plain])
    assert (changed, changed.settings) == (other, other.settings)


@pytest.mark.parametrize(
    ("variant", "old", "now"),
    [
        ("dynamic_backend_eager_decode", ["backend_eager"], "dynamic_env_abcdef_decode"),
        ("backend_f", ["backend_f_file123abc"], "env_abcdef"),
        ("dynamic", [], "dynamic_env_abcdef"),
    ],
)
def test_only_the_words_that_change_are_replaced(variant, old, now):
    assert with_words(variant, old, ["env_abcdef"]) == now


def test_variables_are_spelled_out_wherever_their_variant_is_shown(task):
    first, second = planned("h/1", **TUNED), planned("h/2", **TUNED)
    commands = [
        ("summary", "--run", first, "--to", "out"),
        ("gate", "--run", first, "--json"),
        ("compare", "--base", first, "--head", second),
        ("trend", "--history", "h"),
        ("publish", "--run", first, "--format", "data-js", "--to", "site", "--commit", "a" * 8),
        ("trend", "--history", "site"),
        ("accept", "--run", first, "--baseline", "exp"),
        (
            "accuracy",
            "--suite",
            "m.py",
            "--gpus",
            "none",
            "--dry-run",
            "--env",
            "TORCHINDUCTOR_MAX_AUTOTUNE=1",
        ),
    ]
    shown = [done.out + done.err for done in (task(*each) for each in commands)]
    files = [
        *(Path("out", name) for name in ("summary.md", "report.html", "junit.xml")),
        *Path("exp").iterdir(),
    ]
    for text in (*shown, *(each.read_text() for each in files)):
        assert "stands for --env TORCHINDUCTOR_MAX_AUTOTUNE=1" in " ".join(text.split())


def test_a_changed_suite_file_is_noticed(task):
    planned("old")
    written("m.py", Path("m.py").read_text() + "# changed")
    planned("new")
    assert "m.py has changed" in task("compare", "--base", "old", "--head", "new").out
    assert "m.py" in task("gate", "--run", "new", "--baseline", "old").out.partition("What is new")[2]
    Path("old/results.jsonl").write_text("")
    refused = task("resume", "--run", "old")
    assert refused.code == 2 and "m.py has changed" in refused.err
