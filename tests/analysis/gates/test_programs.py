"""Runs of random programs are judged by cause."""

from dataclasses import replace
from datetime import date
from pathlib import Path

from inductor_rig.analysis.gates.base_stack import judge_against_base
from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.judge import judge
from inductor_rig.cli.output.verdict import show_gate_report
from inductor_rig.results.load import open_run
from inductor_rig.results.records import Config, Job, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.suites.fuzz.generator import generate
from inductor_rig.suites.fuzz.table import shipped_groups
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.fuzz.protocol import ProgramCause
from inductor_rig.workflows.accept import AcceptOptions, plan_updates, write_updates

PROGRAM = generate(0, 0, shipped_groups()).to_text()


def night(seed, *endings, stack="cpu"):
    """Each ending is a status, or a list of the causes by which a program failed."""
    config, results = Config(stack, "fuzz", "", "", "cpu", "accuracy"), []
    for index, ending in enumerate(endings):
        job = Job(config, f"program-{seed}-{index}", FuzzSettings(seed=seed, index=index))
        if isinstance(ending, str):
            results.append(Result(job, ending))
        else:
            causes = [ProgramCause(name, "fail_accuracy", PROGRAM, "values") for name in ending]
            results.append(Result(job, "fail_accuracy", details=Details(causes=causes)))
    return Run(Path(f"night-{seed}"), Plan(tuple(result.job for result in results)), tuple(results))


def summary(report):
    return report.verdict, {cause["name"]: cause["new"] for cause in report.as_json()["causes"]}


def accepted(run, **options):
    write_updates(plan_updates(run, Path("expected"), AcceptOptions(**options)), Path("expected"))
    return open_run([Path("expected")])


def test_without_a_baseline_every_cause_is_new():
    assert summary(judge(night(0, "pass", ["a"]), Rules())) == ("failed", {"a": True})


def test_another_seed_misses_nothing_and_only_its_own_causes_are_new():
    first = night(0, "pass", ["a"], ["b"])
    for baseline in (first, accepted(first)):
        earlier = EarlierResults(baseline, history=[first])
        assert summary(judge(night(1, ["a"], "pass"), Rules(), earlier)) == ("passed", {"a": False})
        both = judge(night(1, ["a", "c"], "pass"), Rules(), earlier)
        assert summary(both) == ("failed", {"a": False, "c": True})


def test_an_acceptance_expires():
    tables = accepted(night(0, "pass", ["a"]), expires=date(2020, 1, 1))
    report = judge(night(1, "pass", ["a"]), Rules(), EarlierResults(tables, today=date(2020, 1, 2)))
    assert summary(report) == ("failed", {"a": True})


def test_a_base_stack_excuses_only_the_causes_that_it_has():
    old, new = night(0, "pass", ["a"], "pass", stack="old"), night(0, ["a"], ["b"], "pass", stack="new")
    both = replace(old, plan=Plan((*old.plan.jobs, *new.plan.jobs)), results=(*old.results, *new.results))
    assert summary(judge_against_base(both, Rules(base_stack="old"))) == ("failed", {"a": False, "b": True})


def test_what_was_not_judged_is_never_green():
    few, many = (["pass"] * 40 + ["pass_due_to_skip"] * count for count in (4, 5))
    assert judge(night(0, *few), Rules()).as_json()["programs"] == 40
    assert judge(night(0, *few), Rules()).verdict == "passed"
    assert judge(night(0, *many), Rules()).verdict == "incomplete"
    for status in ("OOM", "crashed", "infra_error", "not_run"):
        assert judge(night(0, "pass", status), Rules()).verdict == "incomplete"


def test_a_program_that_is_wrong_only_after_others_has_a_cause():
    run = night(0, "pass", ["intermittent"])
    first, failure = run.results
    alone = Result(failure.job, "pass", details=Details(fails_after=[first.job.model]))
    run = replace(run, results=(first, replace(failure, void=True), alone))
    assert summary(judge(run, Rules())) == ("failed", {"intermittent": True})
    assert summary(judge(run, Rules(), EarlierResults(accepted(run)))) == ("passed", {"intermittent": False})


def test_a_run_in_which_no_program_passed_says_so(capsys):
    run = night(0, ["a"], ["a"])
    show_gate_report(judge(run, Rules(), EarlierResults(accepted(run))))
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert (
        last_line
        == "FAILED: 0 of 2 jobs passed. Why: no program passed, which accepted causes do not excuse."
    )
