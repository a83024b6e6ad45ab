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


def store(*results, plan=None, **given):
    number = len(list(Path("h").glob("n*")))
    made = nights.run(*results, name=f"h/n{number}", started=time.time() - 3600 + number, **given)
    return nights.stored(replace(made, plan=replace(made.plan, **{"name": "nightly", **(plan or {})})))


def narrowed(*models):
    return {"purpose": Purpose.NARROWED, "left_out": LeftOut(models=models)}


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


def test_a_run_that_its_own_history_fails_is_not_green(shown):
    nights.performance_csv("elsewhere/day1", a=10)
    store(a=30, rules=Rules(history=str(Path("elsewhere").resolve())))
    assert shown()[0] == "failed"


def test_the_site_says_why_it_differs_from_a_run_that_had_no_history(shown):
    store(a=10)
    write_verdict(judge_run(open_run([store(a=30)]), Rules()))
    assert shown()[0] == "failed"
    assert "the reports of n1 say passed" in Path("site/index.html").read_text()
