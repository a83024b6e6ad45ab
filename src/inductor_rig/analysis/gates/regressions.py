"""Setting each configuration of a run against a baseline and a history."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from inductor_rig.analysis.compare import paired_configs
from inductor_rig.analysis.gates.baseline import Expectation, StatusChange, status_changes
from inductor_rig.analysis.gates.coverage import Coverage
from inductor_rig.analysis.gates.history import (
    change_from_history,
    comparable_points,
    expectation,
    failing_since,
)
from inductor_rig.analysis.gates.matching import models_by_config
from inductor_rig.analysis.gates.overhead_limits import LimitFindings, counter_notes, limit_findings
from inductor_rig.analysis.gates.protocols import same_protocol
from inductor_rig.analysis.overheads import OverheadChange
from inductor_rig.analysis.series import Series, point_of, series_for
from inductor_rig.analysis.stats.timing import (
    SMALLEST_CHANGE,
    TimingChange,
    differences,
    direction_of,
    timed,
    timing_change,
)
from inductor_rig.results.records import PERFORMANCE, Config, Outcome, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run

BASELINE_THRESHOLD = 1.10
"""One earlier run says nothing of a model's noise, so only a plain slowdown against it is red."""


@dataclass(frozen=True)
class EarlierResults:
    """What judging needs from outside the run."""

    baseline: Run | None = None
    history: Sequence[Run] = ()
    """The runs before this one, oldest first."""
    today: date = date.min
    notes: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why these are not all that the run should have been judged against."""


NO_REFERENCES = EarlierResults()


@dataclass(frozen=True)
class Findings:
    """What the references say of one configuration."""

    has_expectations: bool = False
    changes: Sequence[StatusChange] = ()
    timings: Sequence[TimingChange] = ()
    unlike: Sequence[str] = ()
    series: Sequence[Series] = ()
    notes: Sequence[str] = ()
    older_slowdowns: Sequence[str] = ()
    untimed: Sequence[str] = ()
    """The models that passed and have earlier timings, but none that compares with them."""
    unaccepted: Sequence[StatusChange] = ()
    """The failures that only the history excuses."""
    base_metrics: Collection[str] | None = None
    """What the baseline's passes record, if it has any."""
    restarted: Sequence[str] = ()
    """The models whose earlier timings were all taken under another timing protocol."""
    limits: Sequence[LimitFindings] = ()
    worse_across_protocols: Sequence[TimingChange | OverheadChange] = ()
    """What would have been red for the `restarted`, and which the protocol alone may or may not explain."""


def findings(coverage: Coverage, today: date) -> dict[Config, Findings]:
    run = coverage.run
    base: defaultdict[Config, dict[str, Outcome]] = defaultdict(dict)
    if baseline := coverage.baseline:
        for config, other in paired_configs(baseline, run).items():
            base[config] = {each.job.model: each for each in baseline.by_config[other]}
    return {
        config: _findings(coverage, config, base[config], series_for(config, models, coverage.history), today)
        for config, models in models_by_config(run).items()
    }


def _findings(
    coverage: Coverage,
    config: Config,
    base: Mapping[str, Outcome],
    history: Mapping[str, Series],
    today: date,
) -> Findings:
    run, rules, outcomes = coverage.run, coverage.rules, coverage.run.by_config[config]
    expected = _expected(outcomes, base, history)
    has_expectations = bool(base or expected)
    lost = {model: Expectation(was) for model, was in coverage.lost_models(config, base, history).items()}
    changes = (
        status_changes(config, outcomes, expected | lost, rules, today) if has_expectations or lost else []
    )
    changes = [_dated(each, history.get(each.model)) for each in changes]
    same = same_protocol(outcomes, base, history, rules)
    is_timed = config.scenario == PERFORMANCE
    timings, unlike = _timings(outcomes, same.base, same.history, rules) if is_timed else ([], [])
    position = len(coverage.history)
    series = [_extended(history[o.job.model], o, run, position) for o in outcomes if o.job.model in history]
    red = {each.model for each in timings if each.direction == "slower"}
    passes = [each.result for each in base.values() if each.result.status_class is StatusClass.PASSED]
    return Findings(
        has_expectations,
        changes,
        sorted(timings, key=lambda t: -t.ratio),
        unlike,
        series,
        [
            *_unchecked(coverage, config, base, history, timed_any=bool(timings or unlike)),
            *counter_notes(outcomes, base, history),
        ],
        [note for each in series if each.model not in red and (note := _older_slowdown(each))],
        _untimed(outcomes, same.base, same.history, timings) if is_timed and not unlike else [],
        [] if base else [each for each in changes if not each.red and _is_failing(each)],
        {name for each in passes for name in each.metrics} if passes else None,
        restarted=same.restarted,
        limits=list(limit_findings(outcomes, same.base, same.history, rules)),
        worse_across_protocols=_worse(
            [o for o in outcomes if o.job.model in same.restarted], base, history, rules
        ),
    )


def _worse(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series], rules: Rules
) -> list[TimingChange | OverheadChange]:
    timings, _ = _timings(outcomes, base, history, rules)
    overheads = (each for limit in limit_findings(outcomes, base, history, rules) for each in limit.changes)
    return [*(each for each in timings if each.direction == "slower"), *(o for o in overheads if o.is_worse)]


def _unchecked(
    coverage: Coverage,
    config: Config,
    base: Mapping[str, Outcome],
    history: Mapping[str, Series],
    timed_any: bool,
) -> Iterator[str]:
    """A rule that had nothing to go on says so, as silence would read as a check that held."""
    rules = coverage.rules
    if coverage.baseline and not base:
        yield "the baseline has nothing for this configuration"
    if rules.history and not history:
        yield "the history has nothing for this configuration, so this is its first run"
    if config.scenario == PERFORMANCE and (base or history) and not timed_any:
        yield "no timing was compared"
    limits = {"graph_breaks": rules.max_new_graph_breaks, "calls_captured": rules.min_captured}
    for counter, limit in limits.items():
        if base and limit is not None and not any(counter in each.result.metrics for each in base.values()):
            yield f"the baseline does not record {counter}, so its limit was not applied"


def _expected(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series]
) -> dict[str, Expectation]:
    """Of the models that the run has. The history counts only where the baseline has nothing."""
    now = {each.job.model: each.result.status_class for each in outcomes}
    if base:
        return {model: Expectation.of(base[model]) for model in now if model in base}
    found = {m: expectation(history[m], failing=now[m] is StatusClass.FAILED) for m in now if m in history}
    return {model: each for model, each in found.items() if each}


def _is_failing(change: StatusChange) -> bool:
    return change.now is not None and StatusClass.of(change.now) is StatusClass.FAILED


def _dated(change: StatusChange, series: Series | None) -> StatusChange:
    since = failing_since(series) if series and _is_failing(change) else None
    if since is None:
        return change
    return replace(change, since=since, note="; ".join(filter(None, [f"failing since {since}", change.note])))


def _untimed(
    outcomes: Sequence[Outcome],
    base: Mapping[str, Outcome],
    history: Mapping[str, Series],
    timings: Sequence[TimingChange],
) -> list[str]:
    def had_timing(model: str) -> bool:
        points = history[model].points if model in history else ()
        return any(each.value or each.speedup for each in points) or bool(
            model in base and timed(base[model])
        )

    passed = (each.job.model for each in outcomes if each.result.status_class is StatusClass.PASSED)
    compared = {each.model for each in timings}
    return [model for model in passed if model not in compared and had_timing(model)]


def _older_slowdown(series: Series) -> str:
    """So that a regression does not become the normal level in silence."""
    steps = [step for step in series.steps if step.ratio]
    ratio = math.prod(step.ratio for step in steps if step.ratio)
    if steps and steps[-1].kind == "slower" and ratio > SMALLEST_CHANGE:
        return f"{series.model} {ratio - 1:+.1%} since {steps[-1].run}"
    return ""


def _timings(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series], rules: Rules
) -> tuple[list[TimingChange], list[str]]:
    """The changes, and the models whose only earlier timings are of another batch size or hardware."""
    timings, unlike = [], []
    for outcome in filter(timed, outcomes):
        model = outcome.job.model
        series = history.get(model)
        earlier = timed(base[model]) if model in base else []
        if series and (change := change_from_history(outcome, series, rules)):
            timings.append(change)
        elif earlier and not rules.allow_unlike and (found := differences(earlier[-1], outcome.result)):
            unlike.append(f"{model} ({' and '.join(found)})")
        elif earlier and (change := _change_from_baseline(outcome, base[model], rules)):
            timings.append(change)
        elif series and comparable_points(series, outcome.result, replace(rules, allow_unlike=True)):
            unlike.append(f"{model} (no earlier run has its batch size and hardware)")
    return timings, unlike


def _change_from_baseline(outcome: Outcome, base: Outcome, rules: Rules) -> TimingChange | None:
    """The best attempt counts, so that a slowdown must show in every one. In an A/B, all of them do."""
    if rules.against:
        return timing_change(timed(base), timed(outcome), rules.alert_threshold or SMALLEST_CHANGE)
    changes = [timing_change(timed(base), [attempt], BASELINE_THRESHOLD) for attempt in timed(outcome)]
    if not (best := min(filter(None, changes), key=lambda each: each.ratio, default=None)):
        return None
    direction = direction_of(best.ratio, rules.alert_threshold) if rules.alert_threshold else best.direction
    return replace(best, direction=direction, attempts=len(changes))


def _extended(series: Series, outcome: Outcome, run: Run, position: int) -> Series:
    points = (*series.points, point_of(outcome.result, position, run.name))
    return replace(series, points=points)
