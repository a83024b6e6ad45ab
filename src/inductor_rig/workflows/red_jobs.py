"""Which jobs `repro` repeats, and by which rules, when a job that passed makes a run red."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from inductor_rig.analysis.gates.items import State
from inductor_rig.analysis.gates.stored_verdict import read_verdict
from inductor_rig.errors import InputError
from inductor_rig.results.records import Job, StatusClass, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.workflows.gate import judge_run


def red_among(run: Run, jobs: Sequence[Job], given: Rules) -> tuple[list[Job], Rules]:
    """The failures among `jobs`, or else those that are red all the same, and the rules to judge them by."""
    failed = _failures(run)
    failures = [job for job in jobs if job in failed]
    nothing_failed = f"{'None of these jobs' if failed else 'No job'} of {run.path} failed"
    try:
        red, rules = _red_though_passed(run, jobs, given)
    except InputError as error:
        if failures:
            return failures, given
        raise InputError(
            f"{nothing_failed}, and none can be found slower here: {error.cause}",
            "Give --history or --baseline, or name the jobs to repeat with --models.",
        ) from None
    if red:
        return _with_base(run, red, rules), rules
    if not failures:
        raise InputError(f"{nothing_failed}.", "Name the jobs to repeat with --models.")
    return failures, given


def with_their_rules(
    run: Run, jobs: Sequence[Job], given: Rules, on_other_stack: bool
) -> tuple[list[Job], Rules]:
    """The jobs that were named, and the rules to judge them by."""
    with suppress(InputError):
        red, rules = _red_though_passed(run, jobs, given)
        # Another stack takes the place of both sides, which leaves nothing to compare.
        if red and not (rules.base and on_other_stack):
            return _with_base(run, jobs, rules), rules
    return list(jobs), given


def _red_though_passed(run: Run, jobs: Sequence[Job], given: Rules) -> tuple[list[Job], Rules]:
    """The red jobs if each of them passed, as a slower one has, and the rules that make them red.

    Without those rules, they would pass again however slow they still are.
    """
    stored = read_verdict(run)
    rules = (stored.rules if stored else run.plan.rules).overridden_by(given)
    report = judge_run(run, rules)
    red = [job for job in jobs if any(item.state is State.FAILED for item in report.open_items_of(job))]
    rules = replace(rules, min_pass=given.min_pass, against=None, base_stack=rules.base)
    return red if _failures(run).isdisjoint(red) else [], rules


def _failures(run: Run) -> set[Job]:
    return {outcome.job for outcome in run.outcomes if outcome.result.status_class is StatusClass.FAILED}


def _with_base(run: Run, jobs: Sequence[Job], rules: Rules) -> list[Job]:
    """`jobs`, and the same jobs on the stack that they are judged against."""
    wanted = {*jobs, *(on_stack(job, rules.base) for job in jobs if rules.base)}
    return [job for job in run.plan.jobs if job in wanted]
