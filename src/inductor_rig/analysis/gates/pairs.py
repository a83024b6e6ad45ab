"""Judging a run that holds its own baseline, as the A/B of a pull request does."""

from collections.abc import Iterator
from dataclasses import replace

from inductor_rig.analysis.gates.judge import Check, GateReport, judge
from inductor_rig.analysis.gates.regressions import EarlierResults
from inductor_rig.analysis.stats.timing import MEASURES, TimingChange, timing_change
from inductor_rig.analysis.totals import totals_of
from inductor_rig.errors import ExitCode
from inductor_rig.results.records import PERFORMANCE, Metric, Outcome, Result, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import with_legend


def judge_pair(run: Run, rules: Rules) -> GateReport:
    base, head = _side(run, rules, is_base=True), _side(run, rules, is_base=False)
    gate_report = judge(head, rules, EarlierResults(base))
    checks = [*gate_report.checks, *_gaps(base, head)]
    return replace(gate_report, run=with_legend(run), totals=totals_of(run), checks=tuple(checks))


def _side(run: Run, rules: Rules, is_base: bool) -> Run:
    def belongs(stack: str) -> bool:
        return (stack == rules.against) == is_base

    return replace(
        run,
        plan=replace(run.plan, jobs=tuple(job for job in run.plan.jobs if belongs(job.config.stack))),
        results=tuple(each for each in run.results if belongs(each.job.config.stack)),
        stacks=tuple(stack for stack in run.stacks if belongs(stack.name)),
    )


def _gaps(base: Run, head: Run) -> Iterator[Check]:
    if missing := sum(each.result.status_class is StatusClass.MISSING for each in base.outcomes):
        yield Check(None, f"{missing} jobs have no verdict on the base", ExitCode.INCOMPLETE)
    if not any(each.result.status_class is StatusClass.PASSED for each in (*base.outcomes, *head.outcomes)):
        yield Check(None, "no job passes on either side, so nothing was compared", ExitCode.INCOMPLETE)
    for old, new in zip(base.outcomes, head.outcomes, strict=True):
        both_pass = old.result.status_class is new.result.status_class is StatusClass.PASSED
        if both_pass and (lost := sorted(_other_metrics(old).keys() - _other_metrics(new).keys())):
            yield Check(new.job.config, f"{new.job.model} no longer reports {lost[0]}", ExitCode.GATE_FAILED)


def _other_metrics(outcome: Outcome) -> dict[str, list[float]]:
    """Of a job that has no measure to be judged by, such as a TorchBench userbenchmark."""
    metrics = outcome.result.metrics
    if outcome.job.config.scenario != PERFORMANCE or metrics.keys() & MEASURES:
        return {}
    return {
        name: [each.metrics[name].value for each in outcome.counted_attempts if name in each.metrics]
        for name in metrics
    }


def ungated_changes(run: Run, rules: Rules) -> Iterator[TimingChange]:
    """Metrics that do not say which way is better are reported, and decide nothing."""
    sides = (_side(run, rules, is_base).outcomes for is_base in (True, False))
    for old, new in zip(*sides, strict=True):
        before, after = _other_metrics(old), _other_metrics(new)
        for name in (name for name in after if name in before):
            first, second = (
                [Result(new.job, "", metrics={"value": Metric((each,))}) for each in side[name]]
                for side in (before, after)
            )
            if change := timing_change(first, second):
                yield replace(change, measure=name)
