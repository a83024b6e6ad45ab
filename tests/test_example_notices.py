"""The steps of the example workflows that keep an issue or a comment, run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from support import gh
from support.actions_runner import commands_in, outputs_in
from support.reported import result, stored

EXAMPLES = Path(__file__).parents[1] / "examples/workflows"
LIVE = "@everyone #1 $(touch ran) `touch ran` %s\n::error::x\n<!-- <img src=x>"
GREEN = [result("Bert")]
RED = [result("Bert"), result("T5", "timeout")]


class Repository:
    """The issues and comments that the stand-in for gh keeps, and the workflows that change them."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "github.json"
        self.path.write_text(json.dumps({"issues": [], "comments": [], "labels": {}}))
        (folder / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{gh.__file__}" "$@"\n')
        (folder / "gh").chmod(0o755)

    def __getitem__(self, key):
        return json.loads(self.path.read_text())[key]

    def set(self, **values):
        self.path.write_text(json.dumps(json.loads(self.path.read_text()) | values))

    def run(self, file, job_name, context, artifact=None):
        """Run a job on a new machine. `context` is that of the job that it needs, which left `artifact`."""
        workflow = yaml.safe_load((EXAMPLES / file).read_text())
        job = workflow["jobs"][job_name]
        assert job["if"].startswith("always() && ")
        context = {"github.token": "t", "github.repository": "o/r", "github.workflow": "Ours", **context}

        def expanded(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context.get(found[1], ""), text)

        for name, value in workflow["jobs"][job["needs"]]["outputs"].items():
            context[f"needs.{job['needs']}.outputs.{name}"] = expanded(value)
        download, step = job["steps"]
        workspace = Path(tempfile.mkdtemp(dir=self.folder))
        if context[download["if"]] and expanded(download["with"]["artifact-ids"]):
            (target := workspace / download["with"].get("path", "")).mkdir(exist_ok=True)
            shutil.copy(artifact, target)
        variables = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "FAKE_GITHUB": str(self.path),
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_WORKFLOW": context["github.workflow"],
            "GITHUB_RUN_NUMBER": "7",
            "GITHUB_RUN_ID": "77",
            **{name: expanded(value) for name, value in step["env"].items()},
        }
        done = subprocess.run(
            ["bash", "-ec", step["run"]], cwd=workspace, env=variables, capture_output=True, text=True
        )
        assert (commands_in(done.stdout, done.stderr), (workspace / "ran").exists()) == ([], False)
        return done.returncode


@pytest.fixture
def github(tmp_path):
    return Repository(tmp_path)


@pytest.fixture
def night(github, task, monkeypatch, tmp_path):
    """Judges some results, a path or nothing as the nightly's step, and then runs the job `issue`."""
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))

    def run(results, file="intel-nightly.yml", outcome=None, workflow="Ours"):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / "outputs").touch()
        monkeypatch.setenv("GITHUB_OUTPUT", str(folder / "outputs"))
        if results:
            path = stored(folder / "run", results).path if isinstance(results, list) else results
            code = task("gate", "--run", path).code
            outcome = outcome or ("failure" if code else "success")
        outputs = outputs_in(folder / "outputs")
        context = {f"steps.night.outputs.{name}": value for name, value in outputs.items()}
        context |= {"steps.night.outcome": outcome or "", "github.workflow": workflow}
        context["steps.summary.outputs.artifact-id"] = "5" if "summary" in outputs else ""
        return github.run(file, "issue", context, outputs.get("summary"))

    return run


def states(github):
    return [issue["state"] for issue in github["issues"]]


def outside_code(markdown):
    return re.sub(r"(?m)^    .*|(?<!\\)(`+).*?\1|\\.", "", markdown)


@pytest.mark.parametrize("file", ["intel-nightly.yml", "dashboard.yml"])
def test_one_issue_follows_the_red_nights_and_a_green_one_closes_it(github, night, file):
    assert (night(GREEN, file), states(github)) == (0, [])
    assert night(RED, file) == night([result("GPT", "crashed")], file) == 0
    [issue] = github["issues"]
    assert (issue["title"], "GPT" in issue["body"], "T5" in issue["body"]) == ("Ours is red", True, False)
    assert "(https://github.example/o/r/actions/runs/77)" in issue["body"]

    assert (night(GREEN, file), states(github), len(github["comments"])) == (0, ["CLOSED"], 1)
    assert (night(RED, file), states(github)) == (0, ["CLOSED", "OPEN"])


@pytest.mark.parametrize(
    ("results", "outcome", "said"),
    [
        (None, "failure", "no verdict"),
        (None, "cancelled", "no verdict"),
        (None, "success", "no verdict"),
        (None, None, "no verdict"),
        ("gone", None, "gone"),
        ([result("Bert"), result("T5", "not_run")], None, "Incomplete"),
        (GREEN, "failure", "is not green"),
    ],
)
def test_a_night_without_a_clean_pass_opens_the_issue_and_keeps_it_open(
    github, night, results, outcome, said
):
    assert night(results, outcome=outcome) == night(results, outcome=outcome) == 0
    assert (states(github), said in github["issues"][0]["body"]) == (["OPEN"], True)


def test_the_issue_of_another_workflow_or_of_a_person_is_left_alone(github, night):
    night(RED, workflow="Ours too")
    theirs = {"number": 2, "state": "OPEN", "title": "Ours is red", "body": "Why?", "labels": ["red-night"]}
    github.set(issues=(others := [*github["issues"], theirs]))

    assert night(RED) == night(GREEN) == 0

    assert (github["issues"][:2], states(github)[2:]) == (others, ["CLOSED"])


def test_a_failed_look_up_fails_the_job_and_opens_no_second_issue(github, night):
    night(RED)
    github.set(fails_once=True)
    assert (night(RED), states(github)) == (1, ["OPEN"])


@pytest.mark.parametrize("results", [LIVE, [result(LIVE, "crashed", LIVE)]], ids=["error", "job"])
def test_outside_text_stays_text_in_the_issue(github, night, results):
    assert night(results) == 0
    body = github["issues"][0]["body"].partition("\n")[2]
    assert "@everyone" in body
    assert re.findall(r"@\w|#\d|<!--|<img", outside_code(body)) == []


@pytest.fixture
def push(github):
    """Runs the job `comment` for a commit whose comparison left some text, or nothing."""

    def run(head, text):
        Path("comment.md").write_text(text or "")
        context = {"github.event.number": "9", "github.event.pull_request.head.sha": head}
        context["steps.keep.outputs.artifact-id"] = "5" if text else ""
        return github.run("torchbench-pr.yml", "comment", context, "comment.md")

    return run


def test_one_comment_follows_the_pushes_and_a_crash_leaves_no_pass_standing(github, push):
    assert push("aaa", "Failed") == push("bbb", f"Passed {LIVE}") == 0
    [comment] = github["comments"]
    assert comment["body"].endswith(f"Passed {LIVE}") and "For bbb" in comment["body"]

    assert push("ccc", None) == 0
    [comment] = github["comments"]
    assert ("no verdict" in comment["body"], "Passed" in comment["body"]) == (True, False)


def test_the_comment_is_found_on_a_later_page_and_no_other_is_touched(github, push):
    push("aaa", "Failed")
    [ours] = github["comments"]
    copies = [ours | {"id": number, "user": {"login": "someone"}} for number in range(40)]
    of_another_workflow = ours | {"id": 40, "body": "Coverage fell."}
    github.set(comments=[*copies, ours, of_another_workflow])

    assert push("bbb", "Passed") == 0

    *before, updated, after = github["comments"]
    assert (before, updated["body"].endswith("Passed"), after) == (copies, True, of_another_workflow)
    github.set(fails_once=True)
    assert (push("ccc", "Failed"), len(github["comments"])) == (1, 42)
