"""A night whose stack does not build is seen, and every report says what a stack is made of."""

import contextlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from support import nights
from support.actions_runner import outputs_in
from support.packages import make_wheel, patch, publish, serve
from support.runs import statuses_by


def test_a_failed_build_leaves_a_run_that_the_next_try_replaces(quick_world, task, monkeypatch):
    world = quick_world
    world.widget.change("Spoil", builds=False)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    monkeypatch.setenv("RUNNER_TEMP", ".")

    code, verdict = world.answer("accuracy", *world.options, "--out", "night")

    assert (code, verdict["verdict"]) == (6, "incomplete")
    assert statuses_by("night") == {"First": "infra_error", "Second": "infra_error"}
    [stack] = read_run(Path("night")).stacks
    assert stack.failure.startswith("widget: the build of") and stack.commits["widget"]
    assert "uv --no-progress" in Path("night/logs/build.log").read_text()
    assert "widget: the build of" in Path("step.md").read_text()
    outputs = outputs_in("outputs")
    assert (outputs["verdict"], outputs["missing"], Path(outputs["run"]).name) == ("incomplete", "2", "night")
    assert "widget: the build of" in outputs["headline"] and Path(outputs["summary"]).is_file()
    assert task("gate").code == 5
    refused = task("repro", "--models", "First")
    assert (refused.code, "was not built" in refused.err) == (5, True)

    world.widget.change("Mend")
    Path("night/notes.txt").write_text("mine")
    assert world.run("accuracy", *world.options, "--out", "night").returncode == 0
    assert (len(read_run(Path("night")).results), Path("night/notes.txt").read_text()) == (2, "mine")


def test_a_stack_that_cannot_be_locked_is_the_one_named_in_a_matrix(quick_world):
    done = quick_world.run(
        "accuracy", *quick_world.options, "--set", "torch.version=2.13.0,0.0.99", "--out", "a"
    )
    failures = {stack.name: stack.failure for stack in read_run(Path("a")).stacks}
    assert done.returncode == 6
    assert failures == {
        "mine-torch2.13.0": "",
        "mine-torch0.0.99": "torch: no torch 0.0.99 for cpu was found.",
    }


def test_a_pull_request_that_does_not_build_gets_its_comment(quick_world):
    world = quick_world
    world.widget.change("Spoil", builds=False)
    refs = ("--component", "widget", "--base-ref", world.first, "--head-ref", "main")
    done = world.run("pr", *refs, *world.options, "--scenario", "accuracy", "--out", "a")
    assert (done.returncode, "widget: the build of" in Path("a/comment.md").read_text()) == (6, True)


def test_reports_name_the_users_own_components_patches_and_post_install(quick_world, task):
    world = quick_world
    for name, version in (("pip", "25"), ("own", "1"), ("own", "2"), ("helper", "1")):
        make_wheel("links", name, version)
    common = ("accuracy", *world.options, "--models", "First", "--set", "packages=helper")
    assert world.run(*common, "--set", "own.version=1", "--out", "a").returncode == 0
    make_wheel("links", "helper", "1", {"helper.py": "other = 'bytes'"})
    world.gadget.commit({"notes": "old\n"})
    Path("fix.patch").write_text(patch("notes", "old", "new"))
    changes = ("own.version=2", "gadget.patches=fix.patch", 'widget.post_install=["true", "tweak"]')
    assert world.run(*common, *(f"--set={change}" for change in changes), "--out", "b").returncode == 0

    for report in ("summary.md", "report.html", "inductor_log/sw_info.log"):
        text = Path("b", report).read_text()
        assert all(word in text for word in ("own", "fix.patch", "true tweak", world.first)), report
    compared = json.loads(task("compare", "--base", "a", "--head", "b", "--json").out)["stack_changes"]
    assert {change["component"] for change in compared} == {
        *("own", "gadget commit", "gadget patches", "widget post_install"),
        *("helper package", "pip package"),
    }


def test_a_build_that_the_host_does_not_allow_leaves_a_run_and_bad_input_none(quick_world):
    world = quick_world
    mistyped = world.run("accuracy", *world.options, "--set", "widget.commit=absent", "--out", "a")
    assert (mistyped.returncode, Path("a").exists()) == (2, False)
    refused = world.run("accuracy", *world.options, "--set", "widget.build_env.MAX_JOBS=many", "--out", "a")
    assert (refused.returncode, set(statuses_by("a").values())) == (2, {"infra_error"})


def test_resume_finishes_a_run_whose_index_was_down(quick_world, task, tmp_path, monkeypatch):
    world, outage = quick_world, [True]
    publish("index", make_wheel(".", "helper", "1"))
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", "none")
    for name in [name for name in os.environ if re.fullmatch(r"(PIP|UV)_.*INDEX(_URL)?", name)]:
        monkeypatch.delenv(name)
    with serve(tmp_path / "index", is_down=lambda path: outage) as (url, _):
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        night = ("accuracy", *world.options, "--set", "packages=helper", "--models", "First")
        assert world.run(*night, "--env", "MY_TOKEN=hunter22", "--out", "secret").returncode == 6
        assert not any(b"hunter22" in path.read_bytes() for path in Path("secret").glob("*.*"))
        assert world.run(*night, "--out", "night").returncode == 6
        with contextlib.chdir("links"):
            assert "Resume it from that folder" in task("resume", "--run", "../night").err
        outage.clear()

        code, verdict = world.answer("resume")

    assert (code, statuses_by("night")) == (0, {"First": "pass"}), verdict
    assert "helper" in read_run(Path("night")).stacks[0].packages
    assert not Path("night/command.json").exists()


@pytest.mark.parametrize("has_jobs", [True, False])
def test_compare_names_a_failed_build_on_either_side(task, has_jobs):
    stack = replace(nights.STACK, name="next", failure="no such version")
    jobs = [nights.result("m", "infra_error", replace(nights.ACCURACY, stack="next"))] if has_jobs else []
    built = nights.stored(nights.run(name="built", m="pass"))
    unbuilt = nights.stored(nights.run(*jobs, name="unbuilt", stack=stack))
    matrix = nights.stored(replace(nights.run(*jobs, name="matrix", m="pass"), stacks=(nights.STACK, stack)))
    for sides in (
        ("--base", built, "--head", unbuilt),
        ("--base", unbuilt, "--head", built),
        ("--run", matrix),
    ):
        for form in ((), ("--json",)):
            done = task("compare", *sides, *form)
            assert done.code == 5 and "next was not built: no such version" in done.out + done.err
