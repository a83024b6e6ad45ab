"""Going back to a run from a checkout at another path, or with a suite file gone."""

import json
import shutil
from pathlib import Path

import pytest

from inductor_rig.locations import home, shipped
from inductor_rig.results.journal import read_manifest, read_run
from inductor_rig.results.moved_paths import moved_text
from inductor_rig.results.records import Config, Job
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.settings import ModelRecipe, ModelSettings
from inductor_rig.results.user_files import file_digests
from inductor_rig.workflows.project import in_this_project
from support.packages import make_wheel, offer_stand_in_torch, stack_file
from support.runs import statuses_by

RUN = ("--run", "reports/red", "--gpus", "none")


@pytest.fixture
def old(task, tmp_path, monkeypatch):
    """A project with a red run of two scripts, on a stack that has a wheel file of the project."""
    offer_stand_in_torch(monkeypatch, tmp_path)
    (scripts := tmp_path / "old" / "checks").mkdir(parents=True)
    monkeypatch.chdir(scripts.parent)
    (scripts / "good.py").write_text("import widget")
    (scripts / "bad.py").write_text("import sys\nfrom verdict import CODE\nsys.exit(CODE)")
    (scripts / "verdict.py").write_text("CODE = 1")
    wheel = make_wheel(Path("wheels").resolve(), "widget", "1")
    stack_file(f'[components]\ntorch.version = "2.13.0"\nwidget.wheel = "{wheel}"')
    chosen = ("--stack", "mine", "--harness", "scripts", "--suite", "checks", "--gpus", "none")
    assert task("accuracy", *chosen, "--out", "reports/red").code == 4
    return scripts.parent


def test_a_moved_project_repeats_its_failures_and_resumes_with_its_stack_built_anew(old, task, monkeypatch):
    monkeypatch.chdir(old.rename(old.with_name("new one")))
    shutil.rmtree(home())
    repeated = task("repro", *RUN, "--out", "again")
    assert (repeated.code, statuses_by("again")) == (4, {"bad.py": "reproduced"}), repeated.err
    assert "has changed" not in repeated.out
    assert read_run(Path("again")).stacks[0].digest == read_run(Path("reports/red")).stacks[0].digest

    Path("reports/red/results.jsonl").write_text("")
    assert task("resume", *RUN).code == 4
    assert statuses_by("reports/red") == {"bad.py": "reproduced", "good.py": "pass", "verdict.py": "pass"}

    nothing_failed = task("repro", *RUN, "--models", "good.py", "--out", "green")
    assert nothing_failed.code == 0
    refused = task("repro", "--run", "green")
    assert refused.code == 2 and "No job of" in refused.err


def test_a_missing_file_is_bad_input_before_the_jobs_and_between_them(old, task):
    for name in ("verdict.py", "bad.py"):
        Path("checks", name).unlink()
        refused = task("repro", *RUN)
        assert refused.code == 2 and f"{old}/checks/{name} is missing" in refused.err
    Path("reports/red/results.jsonl").write_text("")
    assert task("resume", *RUN).code == 2

    Path("checks/good.py").write_text("import os\nos.remove(__file__)\nraise SystemExit(1)")
    chosen = ("--stack", "mine", "--harness", "scripts", "--suite", "checks", "--gpus", "none")
    stopped = task("accuracy", *chosen, "--out", "stopped")
    assert (stopped.code, read_run(Path("stopped")).results) == (2, ()), stopped.err


def run_of(file, project, folder):
    settings = ModelSettings(recipe=ModelRecipe(source="file", path=str(file)))
    job = Job(Config("cpu", "models", "float32", "inference", "cpu", "accuracy"), "Net", settings)
    return Run(folder, Plan((job,), files=file_digests([job]), project=str(project)))


def file_of(run):
    return Path(in_this_project(run).plan.jobs[0].settings.recipe.path)


@pytest.fixture
def copies(tmp_path):
    """The same suite file in two checkouts."""
    files = [tmp_path / name / "suites" / "models.py" for name in ("old", "new")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("SIZE = 1")
    return files


def test_the_current_checkout_is_taken_unless_it_only_has_a_file_of_that_name(copies, tmp_path, monkeypatch):
    (old, new), project = copies, tmp_path / "old"
    elsewhere, copied = (run_of(old, project, tmp_path / place / "run") for place in ("old", "new"))
    monkeypatch.chdir(tmp_path / "new")
    assert file_of(elsewhere) == new
    new.write_text("SIZE = 2")
    assert (file_of(elsewhere), file_of(copied)) == (old, new)
    old.unlink()
    assert file_of(elsewhere) == new


@pytest.mark.parametrize("recorded", [True, False], ids=["with its project", "of an earlier release"])
def test_a_run_that_moved_with_its_project_is_found_from_any_folder(copies, tmp_path, recorded):
    run = run_of(copies[0], tmp_path / "old" if recorded else "", tmp_path / "new/reports/run")
    copies[0].unlink()
    assert file_of(run) == copies[1]
    copies[1].write_text("SIZE = 2")
    assert file_of(run) == copies[0]


def test_a_stored_run_of_release_0_2_0_finds_its_suite_in_the_current_folder(pytestconfig, monkeypatch):
    stored = pytestconfig.rootpath / "tests/compatibility/release-0.2.0"
    monkeypatch.chdir(stored)
    assert "project" not in json.loads((stored / "run/run.json").read_text())["plan"]
    assert file_of(read_manifest(stored / "run")) == stored / "models.py"


def test_a_shipped_case_is_found_in_this_installation(tmp_path):
    case = next(shipped("miscompiles").glob("*.py"))
    gone = tmp_path / "venv/inductor_rig/shipped/miscompiles" / case.name
    assert file_of(run_of(gone, tmp_path / "old", tmp_path / "run")) == case


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/a b/x.py:backend", "/new/a b/x.py:backend"),
        ("--rootdir=/a b/x.py", "--rootdir=/new/a b/x.py"),
        ("/lib:/c:/d", "/lib:/new/c:/new/d"),
        ("cp /c . && X=/d sh '/a b/x.py'", "cp /new/c . && X=/new/d sh '/new/a b/x.py'"),
        ("a/c https://host/c /cc", "a/c https://host/c /cc"),
    ],
)
def test_only_whole_paths_are_moved(text, expected):
    assert (
        moved_text(text, lambda path: f"/new{path}" if path in ("/a b/x.py", "/c", "/d") else path)
        == expected
    )
