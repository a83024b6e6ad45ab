"""Judging a run that holds its own baseline: a matrix with `--base-stack`, or the A/B of a pull request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inductor_rig.analysis.compare import on_stacks, stack_names
from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.items import Aspect, Item, State, job_item
from inductor_rig.analysis.gates.judge import NOTHING_PASSED, GateReport, judge
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.stats.timing import MEASURES, timing_change
from inductor_rig.results.records import Metric, Outcome, Result, StatusClass, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import with_legend
from inductor_rig.worker.protocol import PASS


def judge_against_base(run: Run, rules: Rules, gaps: Sequence[str] = ()) -> GateReport:
    """The report on the other stacks, with the base as their baseline. Its own failures fail nothing."""
    base, heads = _sides(run, rules)
    report = judge(heads, rules, EarlierResults(base, gaps=tuple(gaps)))
    items = [*_base_items(base), *report.items, *_lost_jobs(run, base, heads), *_lost_metrics(base, heads)]
    items += _unmatched_stacks(base, heads)
    if any(item.aspect is Aspect.STATUS and item.state is State.FAILED for item in items):
        items = list(_beside_a_new_failure(items))
    if run.outcomes and not any(outcome.result.status == PASS for outcome in run.outcomes):
        items.append(
            Item(Aspect.RULE, State.NOT_JUDGED, "no job passes on either side, so nothing was compared")
        )
    return replace(report, run=with_legend(run), items=tuple(items))


def _beside_a_new_failure(items: Sequence[Item]) -> Iterator[Item]:
    """The items of a change that is red whatever its timings, so that a noisy one must not hide why."""
    for item in items:
        if item.is_noisy:
            yield replace(item, state=State.HELD, summary=f"{item.summary}, and not needed for the verdict")
        # That item would read as if nothing had passed on the base either.
        elif item != NOTHING_PASSED:
            yield item


def _sides(run: Run, rules: Rules) -> tuple[Run, Run]:
    """The base stack's part of the run, and the part of all the others."""
    names = {*stack_names(run), *(stack.name for stack in run.stacks)}
    return on_stacks(run, names & {rules.base}), on_stacks(run, names - {rules.base})


def _base_items(base: Run) -> Iterator[Item]:
    for stack in base.stacks:
        if stack.failure:
            yield Item(
                Aspect.EVIDENCE, State.NOT_JUDGED, f"the stack {stack.name} was not built: {stack.failure}"
            )
    for outcome in base.outcomes:
        if outcome.result.status_class is StatusClass.MISSING:
            yield job_item(
                outcome.job, Aspect.STATUS, State.NOT_JUDGED, "no verdict on the base", can_accept=False
            )


def _unmatched_stacks(base: Run, heads: Run) -> Iterator[Item]:
    """An item for each stack that shares no configuration with the base, as on another device."""
    if not base.by_config:
        return
    of_base = {config.series for config in base.by_config}
    matched = {config.stack for config in heads.by_config if config.series in of_base}
    for stack in sorted({config.stack for config in heads.by_config} - matched):
        summary = f"{stack} shares no configuration with the base stack, so nothing was compared"
        yield Item(Aspect.EVIDENCE, State.NOT_JUDGED, summary)


def _lost_jobs(run: Run, base: Run, heads: Run) -> Iterator[Item]:
    """An item for each configuration of the base that another stack on the same device lacks altogether."""
    devices = {(config.stack, config.device) for config in heads.by_config}
    for config in base.by_config:
        for stack, device in sorted(devices):
            twin = replace(config, stack=stack)
            if device == config.device and twin not in heads.by_config and not run.is_lone_shard:
                yield Item(Aspect.PRESENCE, State.FAILED, f"{config.label} is missing on {stack}")


def _pairs(base: Run, heads: Run) -> Iterator[tuple[Outcome, Outcome]]:
    by_job = {on_stack(outcome.job, ""): outcome for outcome in base.outcomes}
    for outcome in heads.outcomes:
        if twin := by_job.get(on_stack(outcome.job, "")):
            yield twin, outcome


def _lost_metrics(base: Run, heads: Run) -> Iterator[Item]:
    for old, new in _pairs(base, heads):
        both_pass = old.result.status == new.result.status == PASS
        if both_pass and (lost := sorted(_other_metrics(old).keys() - _other_metrics(new).keys())):
            yield job_item(
                new.job, Aspect.LATENCY, State.FAILED, f"no longer reports {lost[0]}", can_accept=False
            )


def _other_metrics(outcome: Outcome) -> dict[str, list[float]]:
    """The metrics of a job that has no measure to be judged by, such as a TorchBench userbenchmark."""
    metrics = outcome.result.metrics
    if not outcome.job.config.is_timed or metrics.keys() & MEASURES:
        return {}
    attempts = outcome.counted_attempts
    return {
        name: [attempt.metrics[name].value for attempt in attempts if name in attempt.metrics]
        for name in metrics
    }


def ungated_changes(run: Run, rules: Rules) -> Iterator[Change]:
    """The changes in metrics that do not say which way is better. They decide nothing."""
    for old, new in _pairs(*_sides(run, rules)):
        before, after = _other_metrics(old), _other_metrics(new)
        for name in (name for name in after if name in before):
            first, second = (
                [Result(new.job, "", metrics={"value": Metric((value,))}) for value in side[name]]
                for side in (before, after)
            )
            if change := timing_change(first, second):
                yield replace(change, measure=replace(change.measure, name=name, title=name))
