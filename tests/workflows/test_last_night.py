"""Which runs of a history decide the dashboard's verdict."""

import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.stored_verdict import write_verdict
from inductor_rig.results.load import open_run
from inductor_rig.results.records import Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import LeftOut, Purpose
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.workflows.gate import judge_run
from support import nights
from support.nights import ACCURACY


def store(*results, plan=None, days_ago=0, **given):
    number = len(list(Path("h").glob("n*")))
    started = time.time() - days_ago * 24 * 3600 - 3600 + number
    made = nights.run(*results, name=f"h/n{number}", started=started, **given)
    return nights.stored(replace(made, plan=replace(made.plan, **{"name": "nightly", **(plan or {})})))


def narrowed(*models):
    return {"purpose": Purpose.NARROWED, "left_out": LeftOut(models=models)}


def skipping(*models):
    return {"purpose": Purpose.NARROWED, "left_out": LeftOut(skip=models)}


def budgeted(*left_out):
    jobs = tuple(Job(ACCURACY, model) for model in left_out)
    return {"purpose": Purpose.BUDGET, "left_out": LeftOut(jobs=jobs)}


def audited(model, status, state):
    made = nights.result(model, status)
    return replace(made, details=replace(made.details, audit=AuditSummary(state)))


@pytest.fixture
def shown(task):
    def build():
        answer = json.loads(task("dashboard", "--history", "h", "--to", "site", "--json").out)
        return answer["verdict"], answer["broken"]

    return build


@pytest.mark.parametrize("ending", ["accepted", "next night", "passes again"])
@pytest.mark.parametrize("plan", [budgeted("c"), narrowed("a", "b")], ids=["budget", "models"])
def test_a_later_red_run_of_some_jobs_is_not_behind_a_green_heading(task, shown, plan, ending):
    store(a="pass", b="pass", c="pass")
    red = store(a="pass", b="crashed", plan=plan)
    store(c="pass", plan=narrowed("c"))
    assert shown() == ("failed", 1)
    if ending == "accepted":
        task(*json.loads(task("gate", "--run", red, "--history", "h", "--json").out)["accept"])
    elif ending == "next night":
        store(a="pass", b="pass", c="pass")
    else:
        store(b="pass", plan=narrowed("b"))
    assert shown() == ("passed", ending == "accepted")


def test_a_pass_without_the_audit_does_not_mend_a_budgeted_run(shown):
    store(a="pass", b="pass")
    store(audited("b", "fail_accuracy", "on"), plan=budgeted("a"))
    store(audited("b", "pass", "off"), plan=narrowed("b"))
    assert shown() == ("failed", 1)


def test_a_later_slowdown_or_failed_build_of_some_jobs_counts(shown):
    store(a=10, b=10)
    store(b=30, plan=narrowed("b"))
    assert shown()[0] == "failed"
    store(plan=narrowed("b"), stack=replace(nights.STACK, failure="no such version"))
    assert shown()[0] == "incomplete"


def test_without_a_whole_night_each_job_stands_by_its_latest_run(shown):
    store(a="pass", b="crashed", plan=budgeted("c"))
    store(c="pass", plan=narrowed("c"))
    assert shown() == ("failed", 1)


def test_budgeted_runs_do_not_retire_a_red_configuration(shown, monkeypatch):
    monkeypatch.setattr("inductor_rig.analysis.nights.latest.WINDOW", 1)
    store(nights.result("b", "crashed", replace(ACCURACY, dtype="float32")), a="pass")
    for _ in range(3):
        store(a="pass", plan=narrowed("a"))
    assert shown() == ("failed", 1)


@pytest.mark.parametrize("plan", [narrowed("a"), {"name": "smoke"}], ids=["models", "another plan"])
def test_a_configuration_that_was_tried_once_is_not_overdue(shown, plan):
    store(a="pass", config=replace(ACCURACY, variant="dynamic"), plan=plan)
    store(a="pass")
    store(a="pass")
    assert shown() == ("passed", 0)


@pytest.mark.parametrize(("days", "verdict"), [(3, "passed"), (7, "incomplete")])
def test_timed_nights_that_stop_while_accuracy_goes_on_are_not_green(shown, days, verdict):
    def store_day(ago, scenario, **results):
        made = nights.run(name=f"h/n{ago}-{scenario}", started=time.time() - ago * 24 * 3600 - 60, **results)
        left_out = LeftOut(only={"scenario": (scenario,)})
        nights.stored(replace(made, plan=replace(made.plan, name="nightly", left_out=left_out)))

    for ago in range(days + 3):
        store_day(ago, "accuracy", a="pass")
        if ago >= days:
            store_day(ago, "performance", a=10)
    assert shown()[0] == verdict


def test_a_trial_of_another_configuration_does_not_revive_nights_that_have_stopped(shown):
    for days_ago in (22, 21, 20):
        store(a="pass", b="pass", days_ago=days_ago)
    store(a="pass", config=replace(ACCURACY, dtype="float32"), plan=narrowed("a"))
    assert shown()[0] == "incomplete"


def test_timed_nights_that_stop_beside_budgeted_accuracy_are_not_green(shown):
    for days_ago in range(9, -1, -1):
        store(a="pass", plan=budgeted("b"), days_ago=days_ago)
        if days_ago >= 7:
            store(a=10, plan={"left_out": LeftOut(only={"scenario": ("performance",)})}, days_ago=days_ago)
    assert shown()[0] == "incomplete"


def test_nights_of_chosen_models_go_on_after_one_whole_run_of_another_configuration(shown):
    store(a="pass", config=replace(ACCURACY, dtype="float32"), days_ago=9)
    for days_ago in (2, 1, 0):
        store(a="pass", plan=narrowed("a"), days_ago=days_ago)
    assert shown()[0] == "passed"


def test_a_skip_mends_a_night_only_once_it_has_become_part_of_the_nightly(shown):
    store(a="pass", b="crashed", days_ago=1)
    for _ in range(2):
        store(a="pass", plan=skipping("b"), days_ago=1)
        assert shown()[0] == "failed"
    store(a="pass", plan=skipping("b"))
    assert shown()[0] == "passed"


def test_nights_that_always_skip_are_whole_with_budgeted_runs_between_them(shown):
    store(a="pass", b="crashed", plan=skipping("c"), days_ago=6)
    for days_ago in range(5, -1, -1):
        store(a="pass", plan=budgeted("b", "c"), days_ago=days_ago + 0.5)
        store(a="pass", b="pass", plan=skipping("c"), days_ago=days_ago)
    assert shown() == ("passed", 0)


def test_a_pass_on_another_stack_does_not_mend_a_budgeted_run(shown):
    store(a="pass", b="pass")
    store(a="pass", b="crashed", plan=budgeted("c"))
    old = replace(nights.STACK, name="old", digest="d0", versions={"torch": "2.8.0"})
    store(b="pass", config=replace(ACCURACY, stack="old"), stack=old, plan=narrowed("b"))
    assert shown() == ("failed", 1)


def test_a_second_look_at_an_accepted_failure_leaves_the_night_green(task, shown):
    red = store(a="pass", b="crashed")
    task(*json.loads(task("gate", "--run", red, "--history", "h", "--json").out)["accept"])
    store(b="crashed", plan=narrowed("b"))
    assert shown() == ("passed", 1)
    store(b="fail_accuracy", plan=narrowed("b"))
    assert shown() == ("failed", 1)


def test_a_run_that_its_own_history_fails_is_not_green(shown):
    nights.performance_csv("elsewhere/day1", a=10)
    store(a=30, rules=Rules(history=str(Path("elsewhere").resolve())))
    assert shown()[0] == "failed"


def test_the_site_says_why_it_differs_from_a_run_that_had_no_history(shown):
    store(a=10)
    write_verdict(judge_run(open_run([store(a=30)]), Rules()))
    assert shown()[0] == "failed"
    assert "the reports of n1 say passed" in Path("site/index.html").read_text()
