import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.engine.costs import Costs, key_of
from inductor_rig.engine.coverage import KernelCoverage
from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.results.formats.config_names import config_comment
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Result, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.results.scope import Purpose
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.suites import plans
from inductor_rig.suites.launch import EVERYTHING, GIB
from inductor_rig.validation import seconds_in
from inductor_rig.worker.details.protocol import AuditSummary, Details
from inductor_rig.workflows.budget import within_budget
from inductor_rig.workflows.forecast import Forecaster, forecast
from support.nights import written
from support.simulated import gpus, job, resources

ONE_CORE = resources(gpus(1), cores=1)
OVERHEAD = 10
"""Of a command on a host that has recorded none."""
NOT_A_TIME = json.dumps({key_of(job("m")): ["a", float("nan")]})


def remember(jobs, failing=(), **kernels):
    KernelCoverage().learn(
        Result(
            each,
            "fail_accuracy" if each.model in failing else "pass",
            details=Details(audit=AuditSummary("on", fingerprints=list(kernels.get(each.model, "")))),
        )
        for each in jobs
    )


def chosen(jobs, seconds, share=ONE_CORE):
    return [each.model for each in within_budget(Plan(tuple(jobs)), OVERHEAD + seconds, share).jobs]


def test_new_kernels_per_second_decide_and_a_twin_adds_nothing():
    jobs = [job("a", seconds=10), job("twin", seconds=10), job("rare", seconds=10), job("slow", seconds=40)]
    remember(jobs, a="1234", twin="1234", rare="15", slow="67")

    assert [chosen(jobs, seconds) for seconds in (10, 20, 30, 60)] == [
        ["a"],
        ["a", "rare"],
        ["a", "twin", "rare"],
        ["a", "rare", "slow"],
    ]
    assert chosen(jobs[::-1], 20) == ["rare", "a"]
    plan = within_budget(Plan(tuple(jobs)), OVERHEAD + 20, ONE_CORE)
    assert (plan.budget.kernels_covered, plan.budget.kernels_known) == (5, 7)
    assert (plan.purpose, [each.model for each in plan.left_out.jobs]) == (Purpose.BUDGET, ["twin", "slow"])


def test_the_latest_failure_comes_first_until_it_passes():
    jobs = [job(name, seconds=10) for name in ("rich", "earlier", "later")]
    remember(jobs, failing=["earlier"], rich="12345", earlier="1", later="2")
    remember(jobs[2:], failing=["later"])

    assert (chosen(jobs, 10), chosen(jobs, 20)) == (["later"], ["earlier", "later"])
    assert within_budget(Plan(tuple(jobs)), OVERHEAD + 10, ONE_CORE).budget.failures_left_out == 1
    remember(jobs)
    assert chosen(jobs, 10) == ["rich"]


def test_accepted_failures_come_last_and_never_alone(task):
    jobs = [job("known", seconds=5), job("sound", seconds=10)]
    remember(jobs, failing=["known"], known="12345", sound="1")
    written("exp/table.csv", f"{config_comment(jobs[0].config)}\nname,status\nknown,fail_accuracy\n")

    def within(seconds, **rules):
        plan = within_budget(Plan(tuple(jobs), rules=Rules(**rules)), OVERHEAD + seconds, ONE_CORE)
        return [planned.model for planned in plan.jobs]

    assert (within(10), within(10, baseline="exp"), within(10, min_pass={"": 1})) == (
        ["known"],
        ["sound"],
        ["sound"],
    )
    assert within(15, baseline="exp") == ["known", "sound"]
    with pytest.raises(InputError, match="No job fits"):
        within(5, baseline="exp")


def test_the_whole_choice_is_not_forecast_again_for_each_job(monkeypatch):
    forecasts = []
    wall_seconds = Forecaster.wall_seconds
    monkeypatch.setattr(
        Forecaster, "wall_seconds", lambda *given: forecasts.append(1) or wall_seconds(*given)
    )
    assert len(chosen([job(f"m{number}", seconds=10) for number in range(600)], 3000)) == 300
    assert len(forecasts) < 10


def test_without_kernels_on_record_new_models_come_before_other_dtypes():
    def in_both_dtypes(first):
        return [first, replace(first, config=replace(first.config, dtype="bfloat16"))]

    jobs = [each for name, s in (("a", 9), ("b", 10)) for each in in_both_dtypes(job(name, seconds=s))]
    plan = within_budget(Plan(tuple(jobs)), OVERHEAD + 19, ONE_CORE)
    assert [each.model for each in plan.jobs] == ["a", "b"]
    assert len({each.config.dtype for each in plan.jobs}) == 2
    assert plan.budget.jobs_without_kernels == 4


def test_the_forecast_counts_cores_and_memory():
    def fit(**estimate):
        return len(chosen([job(f"m{n}", seconds=10, **estimate) for n in range(20)], 20, resources(gpus(1))))

    assert (fit(), fit(card_memory=36 * GIB), fit(memory=110 * GIB), fit(card_memory=EVERYTHING)) == (
        8,
        4,
        4,
        2,
    )


def test_a_pull_request_counts_both_sides_and_the_rounds_of_its_timed_jobs():
    timed = job("m", seconds=30, scenario="performance")
    jobs = tuple(on_stack(each, side) for side in ("base", "head") for each in (job("m", seconds=5), timed))
    plan, share = Plan(jobs, rules=Rules(against="base"), purpose=Purpose.PR), resources(gpus(1))

    assert forecast(plan, share).seconds == OVERHEAD + 5 + 2 * 3 * 30
    short = within_budget(plan, 100, share)
    assert (short.jobs, short.purpose) == (jobs[::2], Purpose.PR)
    costs = Costs()
    for seconds in (30, 10):
        costs.learn(timed, ResourceEstimate(seconds))
    costs.save()
    assert forecast(plan, share).seconds == OVERHEAD + 5 + 2 * (30 + 10 + 10)


def test_noise_in_a_duration_leaves_the_record_alone():
    def recorded_after(seconds):
        costs = Costs()
        costs.learn(job("m"), ResourceEstimate(seconds))
        costs.save()
        return Costs().of(job("m")).seconds

    assert [recorded_after(seconds) for seconds in (20, 21, 19, 30)] == [20, 20, 20, 30]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"k": 1}', '{"k": [1, 2]}', '{"k": ["a", "b"]}', "\xff", NOT_A_TIME]
)
def test_a_damaged_record_of_kernels_is_ignored(text):
    written(home() / "coverage.json", text, "latin-1")
    assert chosen([job("m")], 5) == ["m"]


def test_what_cannot_work_is_refused():
    plan = Plan((job("m", seconds=50),))
    with pytest.raises(InputError, match="No job fits a budget of 30 s"):
        within_budget(plan, 30, ONE_CORE)
    with pytest.raises(InputError, match="--shard"):
        within_budget(replace(plan, shard=Shard(0, 2)), 600, ONE_CORE)


def test_times_as_people_write_them():
    texts = ("90", "90s", "1.5m", " 1m 30s", "0.025H", "1min30s")
    assert {seconds_in(text) for text in texts} == {90}
    for text in ("", "0", "0m", "-5m", "m", "10 x", "1h30", "1..2", "nan", "1e9", "9" * 400):
        with pytest.raises(ValueError, match="such as 90s"):
            seconds_in(text)


def test_a_plan_may_have_a_budget_and_keeps_its_floors():
    def selected(value):
        Path("plans.toml").write_text(f"[p]\nbudget = {value}\n[p.gates.cpu]\nmin_pass = 45")
        return plans.select("p", "cpu", {"scenarios": ("accuracy",)})

    assert [(each.budget, each.rules.min_pass) for each in map(selected, ('"10m"', "90"))] == [
        (600, {"": 45}),
        (90, {"": 45}),
    ]
    for value in ('"soon"', "true", "-1"):
        with pytest.raises(InputError, match="budget"):
            selected(value)


def test_a_dry_run_shows_the_choice_from_the_shipped_figures(rig):
    done = rig("accuracy", "--gpus", "none", "--plan", "nightly", "--budget", "10m", "--dry-run", "--json")
    shown = json.loads(done.stdout)
    assert 0.8 * 600 <= shown["estimated_seconds"] <= 600
    assert len(shown["jobs"]) + len(shown["budget"]["left_out"]) == 180


def test_a_budgeted_run_says_what_it_left_out_and_is_not_published_as_a_night(quick_world):
    steps = json.dumps([["compute", 0]])
    run = (
        "accuracy",
        *quick_world.options,
        "--dtypes",
        "float32",
        "--jobs",
        "1",
        "--harness-args",
        f"'{steps}'",
    )
    assert quick_world.run(*run, "--out", "history/night").returncode == 0
    first, second = read_run(Path("history/night")).plan.jobs
    costs = Costs()
    for each in (first, second):
        costs.learn(each, ResourceEstimate(100))
    costs.save()
    remember([first, second], First="12", Second="234")

    done = quick_world.run(*run, "--budget", "150s", "--baseline", "history/night", "--out", "history/short")

    assert done.returncode == 0, done.stdout + done.stderr
    said = " ".join(done.stdout.split())
    assert "left out 1 of 2 jobs, of First" in said and "75% of the 4 known kernels" in said
    assert re.search(r"PASSED: 1 of 1 job passed, 1 left out by the budget", done.stdout)
    _, again = quick_world.answer("gate", "--run", "history/short", "--history", "history")
    assert (again["verdict"], [each["model"] for each in again["budget"]["left_out"]]) == (
        "passed",
        ["First"],
    )
    published = quick_world.run("publish", "--run", "history/short", "--format", "data-js", "--to", "site")
    assert "stays out of the history" in published.stdout and not Path("site").exists()


def test_a_pull_requests_dry_run_shows_its_choice_and_its_rounds(quick_world):
    refs = ("--component", "widget", "--base-ref", "main", "--head-ref", "main")
    pr = ("pr", *refs, *quick_world.options, "--dtypes", "float32", "--jobs", "1", "--dry-run")

    done = quick_world.run(*pr, "--budget", "220s")

    # Each job is guessed at 20 s. Both accuracy jobs fit on both sides, and three rounds of one timed job.
    assert "The budget left out 2 of 8 jobs, of Second." in done.stdout, done.stdout + done.stderr
    assert "the timed ones in 3 rounds or more: an estimated 3 min 30 s" in done.stdout
