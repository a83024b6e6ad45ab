"""Setting each configuration of a run against a baseline and a history."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from inductor_rig.analysis.compare import paired_configs
from inductor_rig.analysis.gates.baseline import Expectation, StatusChange, status_changes
from inductor_rig.analysis.gates.history import RECENT, change_from_history, comparable_points, expectation
from inductor_rig.analysis.gates.matching import fits, models_by_config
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
    unplanned: bool = False
    """The run is a folder of outside files, so nothing says what it should have held."""
    notes: tuple[str, ...] = ()

    def lost_configs(self, run: Run) -> list[Config]:
        """Those that the baseline ran and `run` did not. Tables cover more than any one run does."""
        if not self.baseline or run.plan.shard:
            return []
        paired = paired_configs(self.baseline, run).values()
        ran = self.baseline.by_config.items()
        return [c for c, outcomes in ran if c not in paired and "expected" not in outcomes[0].result.details]

    def lapsed_configs(self, run: Run) -> list[Config]:
        """Those that `run` lacks though half of the recent runs had them. A plan says so on purpose."""
        recent = self.history[-RECENT:] if self.unplanned else ()
        own = models_by_config(run).items()
        lacking = Counter(
            config
            for past in recent
            for config in {
                replace(other, stack="")
                for other, models in models_by_config(past).items()
                if not any(fits(*ours, other, models) for ours in own)
            }
        )
        return sorted(config for config, count in lacking.items() if 2 * count >= len(recent))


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


def findings(run: Run, rules: Rules, references: EarlierResults) -> dict[Config, Findings]:
    base: defaultdict[Config, dict[str, Outcome]] = defaultdict(dict)
    if baseline := references.baseline:
        for config, other in paired_configs(baseline, run).items():
            base[config] = {each.job.model: each for each in baseline.by_config[other]}
    return {
        config: _findings(
            run, config, base[config], series_for(config, models, references.history), rules, references
        )
        for config, models in models_by_config(run).items()
    }


def _findings(
    run: Run,
    config: Config,
    base: Mapping[str, Outcome],
    history: Mapping[str, Series],
    rules: Rules,
    references: EarlierResults,
) -> Findings:
    outcomes = run.by_config[config]
    expected = {model: Expectation.of(each) for model, each in base.items()} or _expected(history, outcomes)
    changes = status_changes(config, outcomes, expected, rules, references.today) if expected else []
    timings, unlike = _timings(outcomes, base, history, rules) if config.scenario == PERFORMANCE else ([], [])
    position = len(references.history)
    series = [_extended(history[o.job.model], o, run, position) for o in outcomes if o.job.model in history]
    notes = list(_unchecked(config, base, history, rules, timed_any=bool(timings or unlike)))
    red = {each.model for each in timings if each.direction == "slower"}
    older = [note for each in series if each.model not in red and (note := _older_slowdown(each))]
    return Findings(
        bool(expected), changes, sorted(timings, key=lambda t: -t.ratio), unlike, series, notes, older
    )


def _unchecked(
    config: Config, base: Mapping[str, Outcome], history: Mapping[str, Series], rules: Rules, timed_any: bool
) -> Iterator[str]:
    """A rule that had nothing to go on says so, as silence would read as a check that held."""
    for name, asked, found in (("baseline", rules.baseline, base), ("history", rules.history, history)):
        if asked and not found:
            yield f"the {name} has nothing for this configuration"
    if config.scenario == PERFORMANCE and (base or history) and not timed_any:
        yield "no timing was compared"
    limits = {"graph_breaks": rules.max_new_graph_breaks, "calls_captured": rules.min_captured}
    for counter, limit in limits.items():
        if base and limit is not None and not any(counter in each.result.metrics for each in base.values()):
            yield f"the baseline does not record {counter}, so its limit was not applied"


def _expected(history: Mapping[str, Series], outcomes: Sequence[Outcome]) -> dict[str, Expectation]:
    """A model is missed only while it is recent: old histories are full of retired ones."""
    runs = sorted({point.position for series in history.values() for point in series.points})[-RECENT:]
    now = {each.job.model: each.result.status_class for each in outcomes}
    expected = {
        model: expectation(series, failing=now.get(model) is StatusClass.FAILED)
        for model, series in history.items()
        if model in now or 2 * sum(point.position in runs for point in series.points) >= len(runs)
    }
    return {model: each for model, each in expected.items() if each}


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
