"""Each kind of red night stays red when it is run again, and the command that it prints makes it green."""

import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.results.records import Metric, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.worker.details.protocol import AuditSummary
from support import nights
from support.nights import compiled, result, written
from support.planned import planned, suite_file

_CLOCK = itertools.count(1_790_000_000, 86400)


def with_details(made, **details):
    return replace(made, details=replace(made.details, **details))


def audited(model, status="pass", state="on", checked=40):
    made = result(model, status, calls_captured=940)
    return replace(
        made, details=replace(made.details, audit=AuditSummary(state, kernels=40, checked=checked))
    )


USUAL = {"sound": audited("sound"), "checked": audited("m"), "timed": compiled("m", seconds=30, gb=1)}
FAULTS = {
    "failure": ({"checked": audited("m", "fail_accuracy")}, 4),
    "skip": ({"new": result("new", "pass_due_to_skip")}, 4),
    "lost model": ({"checked": None}, 4),
    "lost configuration": ({"timed": None}, 4),
    "barely compiled": ({"checked": replace(audited("m"), metrics={"calls_captured": Metric((1,))})}, 4),
    "half audited": ({"checked": audited("m", checked=20)}, 5),
    "audit unavailable": ({"checked": audited("m", state="unavailable", checked=0)}, 5),
    "slowdown": ({"timed": compiled("m", 30, 1, latency=100)}, 4),
    "compile time": ({"timed": compiled("m", 3000, 1)}, 4),
    "memory": ({"timed": compiled("m", 30, 10)}, 4),
    "batch size": ({"timed": compiled("m", 30, 1, batch_size=8)}, 5),
    "interpreted": ({"checked": with_details(audited("m"), compiler_variables={"TRITON_INTERPRET": "1"})}, 5),
    "variables": ({"timed": compiled("m", 30, 1, compiler_variables={"TRITON_INTERPRET": "1"})}, 5),
}


def night(name, **changes):
    made = nights.run(*filter(None, (USUAL | changes).values()), name=f"h/{name}", started=next(_CLOCK))
    return nights.stored(replace(made, plan=replace(made.plan, name="nightly")))


@pytest.fixture
def gate(task):
    def judged(run, *options):
        done = task("gate", "--run", run, *(options or ("--history", "h")), "--json")
        return done.code, json.loads(done.out)["accept"]

    return judged


@pytest.mark.parametrize("rule", [("--history", "h"), ("--baseline", "tables")])
@pytest.mark.parametrize("fault", FAULTS)
def test_only_the_printed_command_makes_a_red_night_green(task, gate, rule, fault):
    changes, exit_code = FAULTS[fault]
    task("accept", "--run", night("first"), "--baseline", "tables")
    assert gate(night("same"), *rule) == (0, None)
    for number in range(2):
        code, command = gate(night(f"red{number}", **changes), *rule)
        assert code == exit_code

    assert task(*command).code == 0

    assert gate("h/red1", *rule) == gate(night("next", **changes), *rule) == (0, None)


def test_every_report_has_the_command(task):
    night("1")
    screen = task(
        "summary", "--run", night("2", **FAULTS["slowdown"][0]), "--history", "h", "--to", "out"
    ).out
    for text in (
        screen,
        *(Path("out", name).read_text() for name in ("summary.md", "report.html", "junit.xml")),
    ):
        assert "inductor-rig accept --run h/2 --baseline h/expected" in text


def test_an_acceptance_covers_neither_a_further_slowdown_nor_one_after_a_gain(task, gate):
    def timed(name, latency):
        return night(name, timed=compiled("m", 30, 1, latency=latency))

    timed("1", 10)
    task(*gate(timed("2", 20))[1])
    assert gate(timed("3", 30))[0] == 4
    assert [gate(timed(f"gain{number}", 10))[0] for number in range(3)] == [0, 0, 0]
    assert gate(timed("back", 20))[0] == 4


def test_the_command_works_for_nights_of_csv_files_and_for_a_data_js(task, gate):
    for number, latency in enumerate([10, 10, 30, 30]):
        folder = nights.performance_csv(f"h/run_{number}", m=latency).parent
        task("publish", "--run", folder, "--format", "data-js", "--to", "site", "--commit", f"{number}" * 8)
    for history in ("h", "site"):
        code, command = gate(folder, "--history", history)
        task(*command)
        later = nights.performance_csv("later", m=30.1).parent
        assert (code, gate(folder, "--history", history)[0], gate(later, "--history", history)[0]) == (
            4,
            0,
            0,
        )


def test_an_expired_acceptance_is_renewed_only_with_a_new_date(task, gate):
    run = night("1", **FAULTS["failure"][0])
    task("accept", "--run", run, "--baseline", "tables", "--expires", "2999-01-01", "--reason", "scan race")
    [table] = Path("tables").glob("*accuracy.csv")
    table.write_text(table.read_text().replace("2999", "2020"))
    task("accept", "--run", run, "--baseline", "tables")
    code, command = gate(run, "--baseline", "tables")
    task(*command)
    assert (code, gate(run, "--baseline", "tables")[0], "scan race" in table.read_text()) == (4, 0, True)


def test_a_missed_floor_or_a_run_without_a_pass_cannot_be_accepted(task, gate):
    run = nights.stored(nights.run(m="OOM"))
    task("accept", "--run", run, "--baseline", "tables")
    assert gate(run, "--baseline", "tables") == gate(night("1"), "--min-pass", "9") == (4, None)


def test_a_pass_without_the_audit_mends_nothing(task, gate):
    failed = night("1", **FAULTS["failure"][0])
    unchecked = night("2", checked=audited("m", state="off"))
    assert (gate(unchecked)[0], gate(night("3", checked=audited("m", state="off")))[0]) == (5, 5)
    task("accept", "--run", failed, "--baseline", "tables")
    task("accept", "--run", unchecked, "--baseline", "tables")
    shown = task("gate", "--run", unchecked, "--baseline", "tables").out
    assert "not checked again" in shown and "fixed" not in shown
    assert "fixed" in task("gate", "--run", night("4"), "--baseline", "tables").out


def test_a_flaky_model_is_excused_only_the_failure_that_it_had(task, gate):
    task(
        "accept", "--run", nights.stored(nights.run(sound="pass", m=["OOM", "pass"])), "--baseline", "tables"
    )
    runs = (nights.run(name=status, sound="pass", m=status) for status in ("pass", "OOM", "crashed"))
    assert [gate(nights.stored(run), "--baseline", "tables")[0] for run in runs] == [0, 0, 4]


def test_a_disturbed_timing_is_neither_gated_nor_held_nor_accepted(task, gate):
    task("accept", "--run", night("1"), "--baseline", "tables")
    for latency in (10, 50):
        disturbed = night(f"at{latency}", timed=compiled("m", 30, 1, latency=latency, other_programs=1))
        assert gate(disturbed, "--baseline", "tables") == (5, None)
    task("accept", "--run", disturbed, "--baseline", "tables")
    assert gate(night("slow", timed=compiled("m", 30, 1, latency=50)), "--baseline", "tables")[0] == 4


def test_tables_without_timings_do_not_pass_a_timed_run(gate):
    written(f"tables/{nights.PERFORMANCE.stem}.csv", "name,status\nm,pass\n")
    run = nights.stored(nights.run(m=10))
    assert gate(run, "--baseline", "tables")[0] == 5


def test_a_data_js_keeps_the_compiler_variables(task, gate):
    tuned = {"timed": compiled("m", 30, 1, compiler_variables={"TORCHDYNAMO_VERBOSE": "1"})}
    task("publish", "--run", night("1", **tuned), "--format", "data-js", "--to", "site", "--commit", "a" * 8)
    assert [gate(run, "--history", "site")[0] for run in (night("2", **tuned), night("3"))] == [0, 5]


def test_a_failed_attempt_cannot_be_taken_out_of_a_journal(task, gate):
    run = nights.stored(nights.run(m=["OOM", "pass"]))
    task("summary", "--run", run, "--to", run)
    journal = run / "results.jsonl"
    journal.write_text(journal.read_text().splitlines(keepends=True)[1])
    assert task("gate", "--run", run).code == 5


def test_a_slowdown_outlasts_the_nights_that_showed_it(task, gate):
    night("1")
    for name in ("2", "3"):
        slow = night(name, **FAULTS["slowdown"][0])
        task("summary", "--run", slow, "--history", "h", "--to", slow)
        shutil.rmtree(f"h/{int(name) - 1}")
    assert gate(night("4", **FAULTS["slowdown"][0]))[0] == 4


def test_other_vector_instructions_are_shown_against_a_baseline(task):
    base, head = (night(isa, timed=compiled("m", 30, 1, vector_isa=isa)) for isa in ("avx512", "avx2"))
    done = task("gate", "--run", head, "--baseline", base)
    assert done.code == 0 and "vector instructions: avx512 → avx2" in done.out


def test_a_plans_baseline_that_never_appears_is_incomplete_from_the_second_run(task):
    suite_file("A")
    written("plans.toml", '[mine]\nsuites = "m.py"\n[mine.gates.cpu]\nbaseline = "expceted"')
    runs = [planned(name, plan="mine") for name in ("monday", "tuesday")]
    assert [task("gate", "--run", run).code for run in runs] == [0, 5]


def test_a_table_that_does_not_name_its_backends_file_is_carried_over(task):
    def with_backend(name, variant):
        config = replace(nights.ACCURACY, variant=variant)
        return nights.stored(nights.run(name=name, config=config, a="pass", b="OOM"))

    task(
        "accept",
        "--run",
        with_backend("old", "backend_be"),
        "--baseline",
        "tables",
        "--expires",
        "2999-01-01",
    )
    task("accept", "--run", with_backend("new", "backend_be_file3fa91b"), "--baseline", "tables")
    [table] = Path("tables").glob("*.csv")
    assert "file3fa91b" in table.name and "b,OOM,,,,,2999-01-01" in table.read_text()


def test_no_password_or_terminal_escape_reaches_a_table(task):
    remarks = (
        "--link",
        "https://me:hunter2@example.com/41",
        "--reason",
        "\x1b[2Jsee https://me:hunter2@x.org",
    )
    task("accept", "--run", nights.stored(nights.run(m="OOM")), "--baseline", "tables", *remarks)
    text = next(Path("tables").glob("*.csv")).read_text()
    assert "example.com/41" in text and "hunter2" not in text and "\x1b" not in text


def test_a_model_does_not_come_back_from_an_accepted_failure_with_any_figures(task, gate):
    task("accept", "--run", night("1"), "--baseline", "tables")
    broken = night("2", checked=audited("m", "crashed"), timed=result("m", "OOM", nights.PERFORMANCE))
    task("accept", "--run", broken, "--baseline", "tables")
    runs = (broken, night("3"), *(night(name, **FAULTS[name][0]) for name in ("slowdown", "barely compiled")))
    assert [gate(run, "--baseline", "tables")[0] for run in runs] == [0, 0, 4, 4]


def test_a_slowdown_just_over_the_baselines_limit_stays_red_beside_a_history(task, gate):
    task("accept", "--run", night("1"), "--baseline", "tables")
    runs = (night(name, timed=compiled("m", 30, 1, latency=11.1)) for name in "234")
    assert [gate(run, "--baseline", "tables", "--history", "h")[0] for run in runs] == [4, 4, 4]


def test_the_dashboard_is_not_green_where_the_runs_own_baseline_fails_it(task):
    rules = Rules(baseline=str(nights.stored(nights.run(name="base", m=10, started=1)).resolve()))
    for index, latency in enumerate([10, 10.5, 10, 10.6, 10.1, 10.7, 11.3]):
        last = nights.stored(nights.run(name=f"h/{index}", m=latency, started=next(_CLOCK), rules=rules))
    shown = json.loads(task("dashboard", "--history", "h", "--to", "site", "--json").out)
    assert (task("gate", "--run", last).code, shown["verdict"]) == (4, "failed")


def test_a_stack_of_a_matrix_that_has_no_verdict_cannot_be_accepted(task):
    unbuilt = replace(nights.ACCURACY, stack="unbuilt")
    run = nights.stored(nights.run(result("m", "pass"), result("m", "infra_error", unbuilt)))
    assert task("accept", "--run", run, "--stack", "unbuilt").code == 5


def test_a_runs_own_csv_files_cannot_be_its_baseline(task, gate):
    ours = nights.stored(nights.run(sound="pass", m="OOM"))
    task("summary", "--run", ours, "--to", ours)
    outside = nights.accuracy_csv("csvs", sound="pass", m="OOM")
    for run, baseline in ((ours, ours / "inductor_log"), (outside.parent, outside)):
        done = task("gate", "--run", run, "--baseline", baseline)
        assert done.code == 2 and "is the run that is being judged" in done.err
    task("accept", "--run", ours, "--baseline", ours / "tables")
    assert gate(ours, "--baseline", ours / "tables")[0] == 0


def matrix(name, **changes_by_stack):
    """A night of the usual results on each stack, with that stack's changes."""
    results = [
        replace(made, job=on_stack(made.job, stack))
        for stack, changes in changes_by_stack.items()
        for made in filter(None, (USUAL | changes).values())
    ]
    made = nights.run(*results, name=f"h/{name}", started=next(_CLOCK))
    stacks = tuple(replace(nights.STACK, name=stack, digest=stack) for stack in changes_by_stack)
    return nights.stored(replace(made, plan=replace(made.plan, name="nightly"), stacks=stacks))


@pytest.mark.parametrize("rule", [("--history", "h"), ("--baseline", "tables")])
@pytest.mark.parametrize("fault", ["failure", "lost model", "slowdown", "barely compiled"])
def test_one_command_accepts_a_matrix_whose_stacks_differ(task, gate, rule, fault):
    changes, own = FAULTS[fault][0], {"sound": audited("sound", "OOM")}
    task("accept", "--run", matrix("1", old={}, new={}), "--stack", "old", "--baseline", "tables")
    code, command = gate(matrix("2", old=own, new=changes), *rule)

    assert (code, task(*command).code) == (4, 0)

    assert gate("h/2", *rule) == gate(matrix("3", new=changes, old=own), *rule) == (0, None)
    assert gate(matrix("4", old=own | changes, new=changes), *rule)[0] == 4
    assert gate(matrix("5", old=own, new=own | changes), *rule)[0] == 4


def test_a_stacks_own_tables_begin_as_the_shared_ones_and_are_retired_with_them(task, gate):
    failure, rule = FAULTS["failure"][0], ("--baseline", "tables")
    task("accept", "--run", night("1", **failure), *rule, "--reason", "scan race")
    task("accept", "--run", matrix("2", old=failure, new=failure), *rule)
    [own] = Path("tables/stack-new").glob("*accuracy.csv")
    assert "scan race" in own.read_text()
    assert gate(matrix("3", other=failure, new=failure), *rule) == (0, None)

    own.unlink()
    code, command = gate("h/3", *rule)
    assert (code, task(*command).code, own.exists(), gate("h/3", *rule)[0]) == (5, 0, True, 0)

    untimed = failure | {"timed": None}
    task(*gate(matrix("4", old=untimed, new=untimed), *rule)[1])
    assert (gate("h/4", *rule), list(Path("tables").rglob("*performance.csv"))) == ((0, None), [])


def test_the_command_also_accepts_the_failures_that_were_within_a_floor(task, gate):
    rule, old = ("--history", "h", "--min-pass", "accuracy=1"), {"old": audited("old", "OOM")}
    assert gate(night("1", **old), *rule) == (0, None)
    for fault in ("slowdown", "failure"):
        old |= FAULTS[fault][0]
        code, command = gate(night(fault, **old), *rule)
        assert (code, task(*command).code, gate(f"h/{fault}", *rule)) == (4, 0, (0, None))


def test_no_secret_of_a_reason_or_a_link_reaches_a_table(task, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter22")
    reason = "hunter22 fails (n=4,MY_API_KEY=swordfish or DB_PASSWORD='open sesame' at batch=8"
    remarks = ("--reason", reason, "--link", "https://example.com/hunter22")
    done = task("accept", "--run", nights.stored(nights.run(m="OOM")), "--baseline", "tables", *remarks)
    text = next(Path("tables").glob("*.csv")).read_text()
    assert "(secret) fails (n=4,MY_API_KEY=(secret) or DB_PASSWORD=(secret) at batch=8" in text
    assert "hunter22" not in text + done.out


def test_no_command_is_offered_for_a_lost_timing(task):
    night("first")
    night("last", timed=replace(USUAL["timed"], metrics={}))
    answer = json.loads(task("gate", "--run", "h/last", "--history", "h", "--json").out)
    assert (answer["verdict"], answer["accept"]) == ("incomplete", None)


@pytest.mark.parametrize(("floor", "is_said"), [((), False), (("--min-pass", "100%"), True)])
def test_the_command_comes_with_what_it_does_not_settle(task, floor, is_said):
    night("run", checked=audited("m", "crashed"))
    printed = " ".join(task("gate", "--run", "h/run", *floor).out.split())
    assert "accept --run h/run" in printed
    assert ("That does not settle this: 1 of 2 passed" in printed) == is_said
