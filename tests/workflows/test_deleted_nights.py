"""A job that keeps only its last few nights must not outlive what is red in them."""

import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.stored_verdict import write_verdict
from inductor_rig.reporting.junit import junit
from inductor_rig.results.load import open_run
from inductor_rig.results.records import on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.workflows.gate import judge_run
from support import nights
from support.nights import PERFORMANCE, compiled, result

_CLOCK = itertools.count(1_790_000_000, 86400)
FLOOR = {"min_pass": {"accuracy": 1}}


def audited(model, status="pass", calls=940, state="on", checked=40, **details):
    made = result(model, status, calls_captured=calls)
    audit = AuditSummary(state, kernels=40, checked=checked)
    return replace(made, details=replace(made.details, audit=audit, **details))


def timed(latency=10, protocol=1, **details):
    return compiled("t", 30, 1, latency=latency, timing_unchanged_since=protocol, **details)


USUAL = {"sound": audited("sound"), "m": audited("m"), "t": timed()}
FAULTS = {
    "failure within a floor": ({"m": audited("m", "OOM")}, FLOOR, 4),
    "new model that fails within a floor": ({"new": audited("new", "OOM")}, FLOOR, 4),
    "counted skip": ({"m": result("m", "pass_due_to_skip")}, {"count_skips": True}, 4),
    "barely compiled": ({"m": audited("m", calls=1)}, {}, 4),
    "barely audited": ({"m": audited("m", checked=3)}, {}, 5),
    "lost configuration": ({"t": None}, {}, 4),
    "interpreted": ({"m": audited("m", compiler_variables={"TRITON_INTERPRET": "1"})}, {}, 5),
    "batch size": ({"t": timed(100, batch_size=8)}, {}, 5),
    "slower by another protocol": ({"t": timed(100, protocol=2)}, {}, 5),
    "timing lost": ({"t": replace(timed(), metrics={})}, {}, 5),
}


def night(changes, keep=(), stack="main", **rules):
    """Runs and judges a night, and then deletes every night before it but the reports in `keep`."""
    started = next(_CLOCK)
    rules = Rules(history=str(Path("h").resolve()), **rules)
    results = [
        replace(result, job=on_stack(result.job, stack)) for result in (USUAL | changes).values() if result
    ]
    record = replace(nights.STACK, name=stack)
    made = nights.run(*results, name=f"h/{started}", started=started, rules=rules, stack=record)
    folder = nights.stored(replace(made, plan=replace(made.plan, name="nightly")))
    report = judge_run(open_run([folder]), rules)
    write_verdict(report)
    (folder / "junit.xml").write_text(junit(report))
    for earlier in set(Path("h").resolve().glob("1*")) - {kept.run.path for kept in (*keep, report)}:
        shutil.rmtree(earlier)
    return report


@pytest.mark.parametrize("ending", ["accepted", "mended"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_outlasts_the_nights_that_showed_it(task, fault, ending):
    changes, rules, exit_code = FAULTS[fault]
    assert night({}, **rules).exit_code == 0
    reports = [night(changes, **rules) for _ in range(3)]
    assert [report.exit_code for report in reports] == [exit_code] * 3
    last = reports[-1].run.path
    assert task("gate", "--run", last).code == exit_code

    if ending == "mended":
        mended = {name: USUAL.get(name, audited(name)) for name in changes}
        assert [night(mended, **rules).exit_code for _ in range(2)] == [0, 0]
    elif fault != "timing lost":
        command = json.loads(task("gate", "--run", last, "--json").out)["accept"]
        assert (task(*command).code, task("gate", "--run", last).code) == (0, 0)
        assert [night(changes, **rules).exit_code for _ in range(2)] == [0, 0]


def test_a_night_without_a_result_does_not_end_a_slowdown():
    unfinished = {"s": result("s", 5), "t": result("t", "infra_error", PERFORMANCE)}
    usual, slow = (unfinished | {"t": timed(latency)} for latency in (10, 100))
    assert [night(changes).exit_code for changes in (usual, slow, unfinished, slow)] == [0, 4, 5, 4]


def test_a_failure_is_not_mended_without_the_audit():
    failed, unchecked = {"m": audited("m", "fail_accuracy")}, {"m": audited("m", state="off")}
    assert [night(changes).exit_code for changes in ({}, failed, unchecked, unchecked, {})] == [0, 4, 5, 5, 0]


def test_a_missed_floor_does_not_make_its_old_failures_new():
    old = {"old": audited("old", "OOM")}
    worse = old | {"m": audited("m", "OOM")}
    assert [night(changes, min_pass={"accuracy": 2}).exit_code for changes in (old, worse, old)] == [0, 4, 0]


def test_a_fault_outlasts_a_move_of_the_history(monkeypatch):
    slow = {"t": timed(100)}
    assert [night(changes).exit_code for changes in ({}, slow)] == [0, 4]
    shutil.move("h", "elsewhere/h")
    monkeypatch.chdir("elsewhere")
    assert night(slow).exit_code == 4


@pytest.mark.parametrize("fault", [{"t": timed(100)}, {"m": audited("m", calls=1)}], ids=["slow", "barely"])
class TestWhatRemains:
    def test_a_renamed_stack_takes_the_fault_over(self, fault):
        assert [night(changes).exit_code for changes in ({}, fault)] == [0, 4]
        assert night(fault, stack="newer").exit_code == 4

    def test_another_rule_does_not_end_it(self, fault):
        assert [night(changes).exit_code for changes in ({}, fault)] == [0, 4]
        assert night(fault, max_memory=1.5).exit_code == 4

    def test_an_older_night_without_the_model_does_not_end_it(self, fault):
        first = night({"m": None, "t": None})
        assert [night(changes, keep=[first]).exit_code for changes in ({}, fault, fault)] == [0, 4, 4]

    def test_the_verdict_before_a_lost_one_counts(self, fault):
        night({})
        red = night(fault)
        (night(fault, keep=[red]).run.path / "verdict.json").unlink()
        assert night(fault).exit_code == 4


@pytest.mark.parametrize("ending", ["accepted", "mended", "since"])
def test_a_slowdown_is_read_from_the_reports_where_no_verdict_is_stored(task, ending):
    slow = {"t": timed(100), "a, b": compiled("a, b", latency=13)}
    night({"a, b": compiled("a, b")})
    red = night(slow).run.path
    (red / "verdict.json").unlink()
    answer = json.loads(task("gate", "--run", red, "--json").out)
    assert [(row["model"], round(row["ratio"], 2)) for row in answer["timings"]] == [("t", 10), ("a, b", 1.3)]

    if ending == "accepted":
        assert (task(*answer["accept"]).code, night(slow).exit_code) == (0, 0)
    elif ending == "since":
        assert night(slow, since=red.name).exit_code == 0
    else:
        mended = {"a, b": compiled("a, b")}
        assert [night(changes).exit_code for changes in (slow, slow, mended)] == [4, 4, 0]


@pytest.mark.parametrize("untimed", [None, result("t", "crashed", PERFORMANCE)], ids=["absent", "crashed"])
def test_a_reported_slowdown_outlasts_an_older_run_that_did_not_time_the_job(untimed):
    other = {"u": compiled("u")}
    good = night(other)
    older = night(other | {"t": untimed}, keep=[good])
    slow = night(other | {"t": timed(100)}, keep=[good, older])
    for report in (older, slow):
        (report.run.path / "verdict.json").unlink()
    shutil.rmtree(good.run.path)
    assert [change.model for change in night(other | {"t": timed(100)}).timings if change.ratio > 9] == ["t"]
