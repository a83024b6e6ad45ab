"""What `repro` repeats when no model is named."""

from collections.abc import Sequence
from dataclasses import replace

from inductor_rig.analysis.gates.items import State
from inductor_rig.analysis.gates.stored_verdict import read_verdict
from inductor_rig.errors import InputError
from inductor_rig.results.records import Job, StatusClass, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.workflows.gate import judge_run


def red_among(run: Run, jobs: Sequence[Job], given: Rules) -> tuple[list[Job], Rules]:
    """The jobs to repeat, and the rules to judge them by.

    They are the failures, unless only jobs that passed make the run red, as a slower one does. Those keep
    the run's rules, without which they would pass however slow they still are.
    """
    failed = {outcome.job for outcome in run.outcomes if outcome.result.status_class is StatusClass.FAILED}
    failures = [job for job in jobs if job in failed]
    nothing_failed = f"{'None of these jobs' if failed else 'No job'} of {run.path} failed"
    stored = read_verdict(run)
    rules = (stored.rules if stored else run.plan.rules).overridden_by(given)
    try:
        report = judge_run(run, rules)
    except InputError as error:
        if failures:
            return failures, given
        raise InputError(
            f"{nothing_failed}, and none can be found slower here: {error.cause}",
            "Give --history or --baseline, or name the jobs to repeat with --models.",
        ) from None
    red = {job for job in jobs if any(item.state is State.FAILED for item in report.open_items_of(job))}
    if red and red.isdisjoint(failed):
        red |= {on_stack(job, rules.base) for job in red if rules.base}
        rules = replace(rules, min_pass=given.min_pass, against=None, base_stack=rules.base)
        return [job for job in run.plan.jobs if job in red], rules
    if not failures:
        raise InputError(f"{nothing_failed}.", "Name the jobs to repeat with --models.")
    return failures, given
