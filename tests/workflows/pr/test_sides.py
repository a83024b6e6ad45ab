"""`pr` with a patch, and with two stacks. Real uv and git, tiny wheels, simulated jobs."""

import json
from pathlib import Path

import pytest

from inductor_rig.analysis.stack_facts import main_versions
from inductor_rig.results.journal import read_run
from support.packages import make_wheel, stack_file

STACK = 'packages = ["gadget"]\n[components.torch]\nversion = "2.13.0"\n[components.widget]\nversion = {}'
SOURCE = "BREAKS = {}\nSECONDS = {}\n"
TWO_MODELS = Path(__file__).parents[3] / "examples/first-week/models.py"


@pytest.fixture
def world(quick_world):
    make_wheel("links", "gadget", "1", {"gadget.py": "BREAKS = []"})
    for version, breaks, seconds in (("1", [], 0.02), ("2", ["First"], 0.02), ("3", [], 0.03)):
        make_wheel("links", "widget", version, {"widget.py": SOURCE.format(breaks, seconds)})
    stack_file(STACK.format('"1"'))
    return quick_world


def write_patch(breaks):
    lines = f"-BREAKS = []\n+BREAKS = {breaks}  # Changed\n SECONDS = 0.02\n"
    Path("my fix.patch").write_text(f"--- a/widget.py\n+++ b/widget.py\n@@ -1,2 +1,2 @@\n{lines}")


def test_the_patch_file_decides_the_verdict_and_every_report_names_it(world, monkeypatch):
    # Another pull request's body, which asks for nothing, is not about this patch.
    Path("event.json").write_text(json.dumps({"pull_request": {"body": "Fix a typo"}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")
    command = (
        "pr",
        "--component",
        "widget",
        "--patch",
        "my fix.patch",
        *world.options,
        "--scenario=accuracy",
    )

    write_patch(["First"])
    assert world.run(*command, "--out", "red").returncode == 4
    write_patch([])
    assert world.run(*command).returncode == 0

    for report in ("comment.md", "summary.md", "report.html"):
        assert "my fix.patch" in Path("red", report).read_text(), report
    assert world.run("gate", "--run", "red").returncode == 4
    assert "widget patches my fix.patch" in main_versions(read_run(Path("red")).stacks[1])


def test_two_stack_files_are_timed_in_alternation(world):
    stack_file(STACK.format('"3"'), "slow")

    code, answer = world.answer(
        "pr",
        *world.options[2:],
        "--base-stack",
        "mine",
        "--stack",
        "slow",
        "--models",
        "First",
        "--out",
        "run",
    )

    assert (code, answer["timings"][0]["verdict"]) == (4, "slower")
    results = read_run(Path("run")).results
    sides = [each.job.config.stack for each in results if each.job.config.scenario == "performance"]
    assert sides[:4] == ["base", "head", "head", "base"]


def test_set_changes_only_the_head_and_a_matrix_gives_both_sides(world):
    command = ("pr", *world.options, "--scenario", "accuracy", "--models", "First")
    assert world.run(*command, "--base-stack", "mine", "--set", "widget.version=2").returncode == 4
    stack_file(STACK.format('["1", "2"]'))
    assert world.run(*command, "--base-stack", "mine-widget1").returncode == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "one change"),
        (("--patch", "a.patch", "--base-stack", "mine"), "one change"),
        (("--head-ref", "main"), "go together"),
        (("--patch", "gone.patch"), "No patch matches"),
        (("--patch", "gone.patch", "--component", "widgit"), "Did you mean widget"),
        (("--base-stack", "mien"), "Did you mean mine"),
    ],
)
def test_a_request_without_two_sides_is_refused(world, arguments, message):
    done = world.run("pr", *arguments, *world.options)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_only_the_timed_jobs_of_pr_repeat_short_steps(world):
    for package in ("numpy", "transformers"):
        make_wheel("links", package, "1", {f"{package}.py": ""})
    for name, version in (("mine", '"1"'), ("slow", '"3"')):
        stack_file(STACK.format(version).replace('"gadget"', '"transformers==1"'), name)
    jobs = ("--suite", TWO_MODELS, "--models", "Scorer", "--modes", "inference", "--stack", "slow")

    # The stand-in for torch cannot run these jobs, but their plans are stored.
    done = world.run("pr", "--base-stack", "mine", *jobs, "--out", "pr")
    assert Path("pr").exists(), done.stderr
    world.run("perf", *jobs, "--out", "perf")

    def repeating(run):
        planned = read_run(Path(run)).plan.jobs
        return {(job.config.scenario, job.settings.repeats_short_steps) for job in planned}

    assert repeating("pr") == {("accuracy", False), ("performance", True)}
    assert repeating("perf") == {("performance", False)}
