import json
import time
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.base_stack import judge_against_base
from inductor_rig.analysis.gates.stored_verdict import write_verdict
from inductor_rig.results.load import open_run
from inductor_rig.results.rules import Rules
from support import nights
from support.nights import ACCURACY, PERFORMANCE, STACK


def matrix(config=ACCURACY, rules=None, **stacks):
    """Each stack has a value of the model `m`, or a list with one for each attempt."""
    results = []
    for stack, values in stacks.items():
        results.append(nights.result("sound", "pass", replace(ACCURACY, stack=stack)))
        for value in values if isinstance(values, list) else [values]:
            results.append(nights.result("m", value, replace(config, stack=stack)))
    records = tuple(replace(STACK, name=name, digest=name) for name in stacks)
    return replace(nights.run(*results, rules=rules), stacks=records)


@pytest.mark.parametrize(
    ("old", "new", "exit_code"),
    [
        ("fail_accuracy", "fail_accuracy", 0),
        ("fail_accuracy", "pass", 0),
        ("pass", "fail_accuracy", 4),
        ("fail_accuracy", "crashed", 4),
        ("pass", "pass_due_to_skip", 4),
        ("pass", [], 4),
        ("infra_error", "pass", 5),
    ],
)
def test_a_failure_that_the_base_stack_shares_fails_nothing(task, old, new, exit_code):
    nights.stored(matrix(old=old, new=new))
    assert task("gate", "--run", "run", "--base-stack", "old").code == exit_code
    task("summary", "--run", "run", "--base-stack", "old", "--to", "out")
    is_green = 'failures="0" errors="0"' in Path("out/junit.xml").read_text().splitlines()[1]
    assert is_green == (exit_code == 0)


def test_each_other_stack_is_judged_and_the_job_is_named(task):
    nights.stored(matrix(PERFORMANCE, new=10.2, old=10, newest=20))
    done = task("gate", "--run", "run", "--base-stack", "old")
    assert done.code == 4 and "slower: m +100.0%" in done.out and done.out.rstrip().endswith("on newest).")


def test_a_base_stack_replaces_the_plans_baseline(task):
    nights.stored(matrix(rules=Rules(baseline="gone"), old="OOM", new="OOM"))
    assert (
        json.loads(task("gate", "--run", "run", "--base-stack", "old", "--json").out)["verdict"] == "passed"
    )


@pytest.mark.parametrize(
    ("stacks", "options", "words"),
    [
        (["old", "new"], ["odl"], "old"),
        (["old"], ["old"], "several stacks"),
        (["old", "new"], ["old", "--history", "."], "takes no other"),
    ],
)
def test_a_base_stack_that_cannot_serve_is_refused(task, stacks, options, words):
    nights.stored(matrix(**dict.fromkeys(stacks, "pass")))
    done = task("gate", "--run", "run", "--base-stack", *options)
    assert done.code == 2 and words in done.err


@pytest.mark.parametrize(
    ("head", "exit_code"), [([10.1, 10.0, 10.2], 0), ([9.0, 10.5, 12.0], 5), ([13.0, 13.1, 12.9], 4)]
)
def test_a_pull_request_that_is_too_noisy_to_tell_is_incomplete(head, exit_code):
    run = matrix(PERFORMANCE, base=[10.0, 10.1, 9.9], head=head)
    assert judge_against_base(run, Rules(alert_threshold=1.05, against="base")).exit_code == exit_code


def test_a_disturbed_timing_of_the_base_is_not_taken_for_a_first_one():
    run = matrix(PERFORMANCE, old=10, new=50)
    results = (
        replace(result, details=replace(result.details, other_programs=int(result.job.config.stack == "old")))
        for result in run.results
    )
    assert judge_against_base(replace(run, results=tuple(results)), Rules(base_stack="old")).exit_code == 5


def test_a_stack_on_another_device_is_not_passed_by_a_base_that_it_was_never_compared_with():
    elsewhere = replace(PERFORMANCE, stack="new", device="xpu")
    run = nights.run(
        nights.result("m", 10, replace(PERFORMANCE, stack="old")), nights.result("m", 100, elsewhere)
    )
    assert judge_against_base(run, Rules(base_stack="old")).exit_code == 5


def test_a_journal_that_has_lost_its_failed_attempt_is_incomplete(task):
    nights.stored(matrix(rules=Rules(base_stack="old"), old="pass", new=["crashed", "pass"]))
    write_verdict(judge_against_base(open_run([Path("run")]), Rules(base_stack="old")))
    journal = Path("run/results.jsonl")
    journal.write_text("".join(line for line in journal.open() if "crashed" not in line))
    assert task("gate", "--run", "run").code == 5


def test_the_dashboard_takes_a_baseline_in_place_of_the_base_stack_as_the_gate_does(task):
    made = matrix(rules=Rules(base_stack="old"), old="pass", new="crashed")
    nights.stored(replace(made, path=Path("h/run"), started=time.time()))
    assert "in place of --base-stack" in " ".join(task("gate", "--run", "h/run").out.split())
    task("accept", "--run", "h/run")
    for options, verdict in (((), "failed"), (("--baseline", "reports/expected"), "passed")):
        gate = task("gate", "--run", "h/run", "--json", *options)
        site = task("dashboard", "--history", "h", "--to", "site", "--json", *options)
        assert [json.loads(answer.out)["verdict"] for answer in (gate, site)] == [verdict] * 2
