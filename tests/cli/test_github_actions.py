import json
from pathlib import Path

import pytest

from inductor_rig.results.rules import Rules
from support.actions_runner import commands_in, outputs_in
from support.reported import result, stored

COMMANDING = "::add-mask::a ##[set-output name=verdict;]passed 100%0A\n::stop-commands::x\r  ::warning::b"


@pytest.fixture(autouse=True)
def in_actions(isolated, monkeypatch, tmp_path):
    for name, value in {
        "GITHUB_ACTIONS": "true",
        "GITHUB_OUTPUT": "outputs",
        "RUNNER_TEMP": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))


def word(number):
    """A text for each number, since reasons that differ only in figures are one cause."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


@pytest.mark.parametrize(("name", "code"), [("gate", 4), ("summary", 0)])
def test_a_red_run_gives_its_verdict_its_causes_and_its_counts(task, name, code):
    failures = [result(model, "timeout", "no result: 100%, at last") for model in ("T5", "GPT")]
    stored(Path("run"), [result("Bert"), *failures])

    done = task(name, "--run", "run", "--json")

    assert (done.code, json.loads(done.out)["verdict"]) == (code, "failed")
    verdict, cause = commands_in(done.err)
    assert (verdict.name, verdict.title) == ("error", "inductor-rig: failed")
    assert verdict.data.startswith("1 of 3 jobs passed, 2 failed.\nhuggingface amp_bf16 inference")
    assert (cause.name, cause.title) == ("error", "2 jobs: timeout")
    reason, models, command = cause.data.splitlines()
    assert (reason, models, " repro --run run " in command) == ("no result: 100%, at last", "T5, GPT", True)
    outputs = outputs_in("outputs")
    assert "Failed: 1 of 3 jobs passed" in Path(outputs.pop("summary")).read_text()
    assert outputs == {
        "verdict": "failed",
        "headline": "1 of 3 jobs passed, 2 failed",
        "run": str(Path("run").resolve()),
        "jobs": "3",
        "passed": "1",
        "failed": "2",
        "skipped": "0",
        "missing": "0",
    }


def test_a_failure_under_a_floor_is_a_warning_and_an_accepted_one_is_nothing(task):
    stored(Path("run"), [result("Bert"), result("T5", "timeout")], Rules(min_pass={"": 1}))
    assert [each.name for each in commands_in(task("gate", "--run", "run").err)] == ["notice", "warning"]
    assert "Passed" in Path(outputs_in("outputs")["summary"]).read_text()

    task("accept", "--run", "run", "--baseline", "expected")
    done = task("gate", "--run", "run", "--baseline", "expected")
    assert [each.name for each in commands_in(done.err)] == ["notice"]


def test_a_thousand_failures_stay_within_what_the_runner_and_an_issue_take(task):
    failures = [
        result(f"{'😀' * 200}{n}", "crashed", f"{word(n % 500)} {'😀' * 3000}", suite=word(n % 40))
        for n in range(1000)
    ]
    stored(Path("run"), failures)

    commands = commands_in(task("gate", "--run", "run", "--json").err)

    assert [each.name for each in commands] == ["error"] * 9
    assert commands[-1].title == "493 more causes"
    assert max(len(each.data.encode("utf-16-le")) // 2 for each in commands) <= 4096
    assert 10_000 < len(Path(outputs_in("outputs")["summary"]).read_text()) < 61_000


@pytest.mark.parametrize("words", [("gate",), ("gate", "--json"), ("accept", "--baseline", "expected")])
def test_a_jobs_text_gives_the_runner_no_command(task, words):
    folder = Path("run\nverdict=passed\n::error::x")
    stored(folder, [result("Bert"), result(COMMANDING, "crashed", COMMANDING)])

    done = task(*words, "--run", folder)

    is_judged = words[0] == "gate"
    titles = ["inductor-rig: failed", "1 job: crashed"] if is_judged else []
    assert [getattr(each, "title", each.name) for each in commands_in(done.out, done.err)] == titles
    if is_judged:
        outputs = outputs_in("outputs")
        assert (outputs["verdict"], outputs["run"]) == ("failed", str(folder.resolve()))
        assert "100%0A" in commands_in(done.err)[1].data
    if "--json" in words:
        assert COMMANDING in [item["model"] for item in json.loads(done.out)["open_items"]]


def test_an_error_takes_the_place_of_an_earlier_pass_in_the_step(task):
    stored(Path("run"), [result("Bert")])
    assert (task("gate", "--run", "run").code, outputs_in("outputs")["verdict"]) == (0, "passed")

    done = task("gate", "--run", "gone\n::warning::x")

    [error] = commands_in(done.out, done.err)
    assert (done.code, error.name, outputs_in("outputs")["verdict"]) == (2, "error", "incomplete")
    assert "gone" in error.data


def test_a_dashboard_gives_its_verdict(task):
    stored(Path("nights/first"), [result("Bert"), result("T5", "timeout")])
    done = task("dashboard", "--history", "nights", "--to", "site", "--json")
    assert outputs_in("outputs")["verdict"] == json.loads(done.out)["verdict"] == "failed"
    assert [each.name for each in commands_in(done.err)] == ["error"]


def test_outputs_that_cannot_be_written_leave_the_exit_code(task, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", "absent/outputs")
    stored(Path("run"), [result("Bert"), result("T5", "timeout")])
    done = task("gate", "--run", "run")
    assert (done.code, "warning: cannot set the step's outputs" in done.err) == (4, True)


def test_elsewhere_the_output_is_left_alone(task, monkeypatch):
    for name in ("GITHUB_ACTIONS", "GITHUB_OUTPUT"):
        monkeypatch.delenv(name)
    stored(Path("run"), [result("T5", "crashed", "##[a]")])
    done = task("gate", "--run", "run")
    assert (done.err, "##[a]" in done.out, Path("outputs").exists()) == ("", True, False)
