"""Bundles that cannot be opened, and runs that cannot be bundled."""

import json
import platform
import stat
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig import limits
from inductor_rig.locations import home
from inductor_rig.publishing.bundles.unpacking import open_bundle
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import StackRecord
from inductor_rig.results.settings import ModelRecipe, ModelSettings, ReplaySettings
from inductor_rig.results.user_files import file_digests
from inductor_rig.worker.corpus.protocol import ReplayParameters
from support import nights
from support.nights import written

STORED = Path(__file__).parents[2] / "compatibility/release-0.3.0/red.zip"
WHEEL = "wheels/9df95eb7a00645c8/widget-1-py3-none-any.whl"
LINK = zipfile.ZipInfo("files/link")
LINK.external_attr = stat.S_IFLNK << 16


def altered(members=(), **index):
    """The stored bundle with other members, of which None is left out, and other fields in its index."""
    with zipfile.ZipFile(STORED) as stored:
        contents = {name: stored.read(name) for name in stored.namelist()}
    index = json.loads(contents["bundle.json"]) | {"machine": platform.machine()} | index
    with zipfile.ZipFile("red.zip", "w") as packed:
        for name, content in {**contents, "bundle.json": json.dumps(index), **dict(members)}.items():
            if content is not None:
                packed.writestr(name, content)
    return Path("red.zip")


def with_bytes(change):
    Path("red.zip").write_bytes(change(altered().read_bytes()))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: with_bytes(lambda data: data[:-500]), "its end is missing"),
        (lambda: with_bytes(lambda data: data.replace(b"SystemExit", b"systemExit")), "Bad CRC"),
        (lambda: with_bytes(lambda data: b""), "neither a run's folder nor a bundle"),
        (lambda: altered({"bundle.json": None}), "neither a run's folder nor a bundle"),
        (lambda: altered({"bundle.json": "{"}), "is damaged"),
        (lambda: altered({WHEEL: None}), "any.whl' is missing"),
        (lambda: altered({"run/run.json/x": ""}), "is damaged"),
        (lambda: altered(stacks={}), "lacks the stack"),
        (lambda: altered(format=2), "Upgrade"),
        (lambda: altered(machine="s390x"), "has wheels for s390x"),
        (lambda: altered({"files/../../../../out": ""}), "leads out of it"),
        (lambda: altered({str(Path("out").resolve()): ""}), "leads out of it"),
        (lambda: altered({LINK: "../.."}), "has a link"),
        (lambda: altered(stacks={"stack": {"trees": {"gadget": "../.."}}}), "leads out of it"),
        (lambda: altered(entries=[{"kind": "checkouts", "name": "../out"}]), "leads out of it"),
        (lambda: altered(entries=[{"kind": "envs", "name": "a-" + "0" * 16}]), "is damaged"),
        (lambda: altered(entries=[{"kind": "checkouts", "name": "a-" + "0" * 16}]), "is missing"),
    ],
)
def test_a_bad_bundle_is_refused_and_builds_nothing(task, make, expected):
    make()
    refused = task("repro", "--run", "red.zip")
    assert (refused.code, expected in refused.err) == (2, True), refused.err
    assert not [*home().glob("envs/*"), *home().parent.rglob("out"), *Path().glob("out")]


def test_a_bundle_that_would_unpack_past_the_limit_is_refused(task, monkeypatch):
    monkeypatch.setattr(limits, "BUNDLE", STORED.stat().st_size)
    assert "larger than the limit" in task("env", "--run", STORED).err


def test_clean_leaves_an_open_bundle(task):
    with open_bundle(altered(), print) as run:
        task("clean", "--all")
        assert Path(run.plan.jobs[0].settings.script).is_file()
    task("clean")
    assert not Path(run.plan.jobs[0].settings.script).exists()


def test_other_tasks_say_how_to_use_a_bundle(task):
    assert "Repeat it with `repro`" in task("resume", "--run", STORED).err


def stored_run(*settings, source=None):
    jobs = [Job(nights.ACCURACY, f"job{number}", each) for number, each in enumerate(settings)]
    stack = StackRecord("main", "d1", "cuda", source or {"components": {}})
    run = nights.run(*(Result(job, "fail_accuracy") for job in jobs), stack=stack)
    return nights.stored(replace(run, plan=replace(run.plan, files=file_digests(jobs))))


def of_file(text):
    path = written("suite/models.py", text).resolve()
    return ModelSettings(recipe=ModelRecipe(source="file", path=str(path)))


def test_what_cannot_travel_is_named(publish):
    weights = written("elsewhere/weights.pt", "").resolve()
    hub = ModelSettings(recipe=ModelRecipe(source="hub", row={"name": "org/model"}))
    written("corpus/credentials.json", "{}")
    written("corpus/account.json", json.dumps({"key": f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}"}))
    corpus = ReplaySettings(replay=ReplayParameters(str(Path("corpus").resolve()), "kernel", ()))
    said = publish(
        stored_run(of_file(f"WEIGHTS, URL = {str(weights)!r}, 'https://host/?token={{token}}'"), hub, corpus),
        "bundle",
        "b.zip",
        "--dry-run",
    )
    for named in (
        f"names {weights} by its full path",
        "weights of the hub's models",
        "credentials.json is left out",
        "account.json is left out",
    ):
        assert named in said
    assert not Path("b.zip").exists()


def test_the_projects_git_settings_stay_behind(publish):
    written(".git/config", "extraheader = AUTHORIZATION: basic c2VjcmV0")
    said = publish(stored_run(of_file("SETTINGS = '../.git/config'")), "bundle", "b.zip", "--dry-run")
    assert ".git/config is left out" in said


def test_an_interpreter_of_the_users_cannot_travel(publish):
    run = stored_run(of_file(""), source={"interpreter": "/venv/bin/python"})
    assert "--python named" in publish(run, "bundle", "b.zip", code=2)


def test_a_suite_file_that_has_a_secret_or_is_not_the_runs_is_refused(publish):
    run = stored_run(of_file("DATA = 'https://me:hunter22@host/data'"))
    refusal = publish(run, "bundle", "b.zip", code=2)
    assert "models.py holds a secret" in refusal and "hunter22" not in refusal
    written("suite/models.py", "")
    assert "has changed since the run" in publish(run, "bundle", "b.zip", code=2)
    Path("suite/models.py").unlink()
    assert "models.py is missing" in publish(run, "bundle", "b.zip", code=2)


def test_no_other_file_is_overwritten(publish):
    run = stored_run(of_file(""))
    assert "is not a bundle" in publish(run, "bundle", written("notes.txt", "mine"), code=2)
    assert "inside the run" in publish(run, "bundle", run / "b.zip", code=2)
    assert Path("notes.txt").read_text() == "mine"
