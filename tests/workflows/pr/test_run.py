import json
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.base_stack import judge_against_base
from inductor_rig.errors import InputError
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Config, Job, Metric, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.workflows.pr.comparing import _most_rounds
from inductor_rig.workflows.pr.directives import PrDirectives, directives_in
from support.packages import project


def pr(world, body, head="topic", base="main"):
    Path("body.md").write_bytes(body.encode())
    refs = (f"--base-ref={base}", f"--head-ref={head}")
    return ("pr", "--component", "widget", *refs, "--body", "body.md", *world.options)


def topic(world, **change):
    world.widget.git("checkout", "-q", "-b", "topic")
    world.widget.change(**change)
    world.widget.git("checkout", "-q", "main")


def test_a_slowdown_is_red_against_the_merge_base(world):
    topic(world, seconds=0.026)
    world.widget.change("Main has become slower still", seconds=0.04)

    code, answer = world.answer(*pr(world, "Text\r\n  RUN_INDUCTOR: First,\r\n"), "--out", "run")

    assert code == 4
    [timing] = answer["timings"]
    assert (timing["model"], timing["verdict"]) == ("First", "slower")
    assert 1.05 < timing["low"] < timing["ratio"] < 1.45
    run = read_run(Path("run"))
    assert run.stacks[0].commits["widget"] == world.first
    sides = [each.job.config.stack for each in run.results if each.job.config.scenario == "performance"]
    assert sides[:6] == ["base", "head", "head", "base", "base", "head"]
    assert "❌ slower" in Path("run/comment.md").read_text()
    assert world.run("gate", "--run", "run").returncode == 4


def test_a_miscompile_is_red_and_an_old_failure_is_not(quick_world):
    world = quick_world
    world.widget.change(breaks=["Second"])
    topic(world, breaks=["First", "Second"])
    assert world.answer(*pr(world, "RUN_INDUCTOR: ALL"), "--scenario", "accuracy")[0] == 4
    assert world.answer(*pr(world, "RUN_INDUCTOR: ALL", head="main"), "--scenario", "accuracy")[0] == 0
    assert world.answer(*pr(world, "RUN_INDUCTOR: Second"), "--scenario", "accuracy")[0] == 5


def test_a_pull_requests_build_and_jobs_inherit_only_allowed_variables(quick_world, monkeypatch):
    monkeypatch.setenv("DATABASE", "postgres s3cret")
    monkeypatch.setenv("CUDA_HOME", "/cuda")
    check = "import os; assert 'DATABASE' not in os.environ and 'CUDA_HOME' in os.environ"
    source = {"widget.py": f"{check}\nBREAKS = []\nSECONDS = 0.02\n"}
    quick_world.widget.git("checkout", "-q", "-b", "topic")
    quick_world.widget.commit(project("widget", "1.0", source, on_build=check), "Look around")

    assert quick_world.answer(*pr(quick_world, "RUN_INDUCTOR: First"), "--scenario", "accuracy")[0] == 0


def test_one_lucky_run_does_not_excuse_a_slowdown():
    base, head = (
        Job(Config(side, "s", "float32", "inference", "cpu", "performance"), "m") for side in ("base", "head")
    )
    timings = [*[(base, 10)] * 10, *[(head, 13)] * 9, (head, 10.4)]
    results = tuple(
        Result(job, "pass", metrics={"latency": Metric((ms,), "ms", "lower")}) for job, ms in timings
    )
    gate_report = judge_against_base(
        Run(Path(), Plan((base, head)), results), Rules(alert_threshold=1.05, against="base")
    )
    assert (gate_report.exit_code, gate_report.timings[0].ratio) == (4, 1.3)


@pytest.mark.parametrize(("seconds", "rounds"), [(1, 30), (3, 10)])
def test_only_a_quick_job_gets_more_than_ten_rounds(seconds, rounds):
    sides = [
        Job(Config(side, "s", "float32", "inference", "cpu", "performance"), "m") for side in ("base", "head")
    ]
    results = tuple(Result(job, "pass", started=1, finished=1 + seconds) for job in sides * 10)

    assert _most_rounds(*Run(Path(), Plan(tuple(sides)), results).outcomes) == rounds


@pytest.mark.heavy
@pytest.mark.alone
def test_a_commit_against_itself_is_green_19_times_in_20(world):
    codes = [world.run(*pr(world, "RUN_INDUCTOR: First", head="main")).returncode for _ in range(20)]
    print(codes)
    assert codes.count(0) >= 19


@pytest.mark.parametrize(
    ("body", "head", "message"),
    [
        ("RUN_INDUCTOR: $(touch owned)", "main", "cannot name"),
        ("RUN_TORCHBENCH: a; touch owned", "main", "cannot name"),
        ("RUN_INDUCTOR: ../../evil.py", "main", "cannot name"),
        ("RUN_INDUCTOR: evil.py", "main", "Unknown name"),
        ("RUN_INDUCTOR: Frist", "main", "Did you mean First"),
        ("RUN_TORCHBENCH: a\nTORCHBENCH_BRANCH: --upload-pack=touch", "main", "cannot be"),
        ("RUN_INDUCTOR: ALL", "--output=owned", "not a git ref"),
        pytest.param("RUN_INDUCTOR: ALL\n" + "x" * 10_000_000, "main", "larger than", id="10 MB"),
    ],
)
def test_a_hostile_request_is_refused_and_nothing_runs(quick_world, body, head, message):
    Path("evil.py").write_text("open('owned', 'w')")
    done = quick_world.run(*pr(quick_world, body, head))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not list(Path().rglob("owned")) and not quick_world.builds()


def test_with_no_line_in_the_events_body_nothing_runs(rig):
    Path("event.json").write_text(json.dumps({"pull_request": {"body": "See RUN_TORCHBENCH: in the docs"}}))
    done = rig(
        "pr", "--component", "torch", "--base-ref", "a", "--head-ref", "b", GITHUB_EVENT_PATH="event.json"
    )
    assert (done.returncode, "nothing is run" in done.stdout) == (0, True)


def test_only_the_first_line_of_each_kind_counts():
    body = "RUN_TORCHBENCH: a , b,\r\nRUN_TORCHBENCH: c\r\nrun_inductor: d\r\n TORCHBENCH_BRANCH: v2/fix\r\n"
    assert directives_in(body) == PrDirectives((), ("a", "b"), "v2/fix")
    with pytest.raises(InputError, match="names 0 things"):
        directives_in("RUN_INDUCTOR: ,")


@pytest.mark.parametrize(("breaks", "code", "rounds"), [([], 5, 30), (["Second"], 4, 3)])
def test_a_job_that_is_too_noisy_to_tell_is_incomplete_and_does_not_hold_up_a_failure(
    quick_world, tmp_path, breaks, code, rounds
):
    world, counter = quick_world, tmp_path / "counter"
    # Each side gets both times in turn, in the order base, head, head, base.
    source = (
        f"with open({str(counter)!r}, 'a') as file:\n"
        "    SECONDS = (0.01, 0.04)[file.tell() // 2 % 2]\n"
        "    file.write('.')\n"
    )
    base, head = (
        world.widget.commit(project("widget", "1.0", {"widget.py": f"{source}BREAKS = {broken}\n"}))
        for broken in ([], breaks)
    )
    refs = ("--component", "widget", "--base-ref", base, "--head-ref", head)
    models = ",".join(["First", *breaks])
    done = world.run("pr", *refs, *world.options, "--models", models, "--jobs", "1", "--out", "run")
    assert (done.returncode, "too noisy to tell" in " ".join(done.stdout.split())) == (code, True), (
        done.stdout
    )
    timed = [each for each in read_run(Path("run")).outcomes if each.job.config.scenario == "performance"]
    assert {len(each.attempts) for each in timed if each.job.model == "First"} == {rounds}
