"""What changed over a history, with the changes that happened together as one event."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig.analysis.measures import Quantity
from inductor_rig.analysis.series import Series, Step, StepKind, collect_series, joined
from inductor_rig.analysis.stack_facts import StackChange, changed_facts, stack_facts
from inductor_rig.results.model_patterns import matching
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run
from inductor_rig.results.scope import LeftOut, Purpose
from inductor_rig.results.variants import without_file

CROWD = 4
"""With this many changes in one run, a few of the same kind in the next or previous run join them."""


@dataclass(frozen=True)
class SeriesStep:
    """A step, with the series that it is in."""

    series: Series
    step: Step

    @property
    def config(self) -> Config:
        return replace(self.series.config, stack=self.step.point.stack)

    def as_json(self) -> dict[str, Any]:
        step, change = self.step, self.step.change
        return {
            **asdict(self.config),
            "model": self.series.model,
            "run": step.run,
            "kind": step.kind,
            "previous_run": step.previous.run,
            "was": step.previous.status,
            "now": step.point.status,
            "before": change and change.before,
            "after": change and change.after,
            "unit": change.measure.unit if change else "",
            "ratio": step.ratio,
            "adjusted": step.is_adjusted,
        }


@dataclass(frozen=True)
class Event:
    number: int
    kind: StepKind
    run: str
    changes: tuple[SeriesStep, ...]
    """The largest first."""
    models: Mapping[Config, int]
    """How many models each configuration that it touches had in that run, or in all if it was narrowed."""
    stack_changes: tuple[StackChange, ...]
    position: int
    """Of the run within the history."""

    @property
    def ratio(self) -> float | None:
        ratios = [change.step.ratio for change in self.changes if change.step.ratio]
        return statistics.median(ratios) if ratios else None

    @property
    def whole_suites(self) -> list[Config]:
        """The configurations in which most models moved."""
        moved = Counter(change.series.config for change in self.changes)
        return [config for config, count in moved.items() if count > 2 and 2 * count > self.models[config]]

    def as_json(self) -> dict[str, Any]:
        return {
            "event": self.number,
            "kind": self.kind,
            "run": self.run,
            "models": len(self.changes),
            "ratio": self.ratio,
            "whole_suite": bool(self.whole_suites),
            "stack_changes": [asdict(change) for change in self.stack_changes],
        }


@dataclass(frozen=True)
class Trend:
    runs: tuple[str, ...]
    series: Sequence[Series]
    events: tuple[Event, ...]
    """Oldest first."""
    metric: Quantity
    vanished: Sequence[Series]
    """The models that a later run of their configuration lacks, though its user did not leave them out."""

    @property
    def is_measured(self) -> bool:
        """Whether any run has the metric. If none has, finding no change says nothing."""
        metric = self.metric
        points = (point for series in self.series for point in series.points)
        return metric == "latency" or any(point.records(metric) for point in points)

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": len(self.runs),
            "changes": [
                {**change.as_json(), "event": event.number}
                for event in self.events
                for change in event.changes
            ],
            "events": [event.as_json() for event in self.events],
            "vanished": [
                {**asdict(series.config), "model": series.model, "last_run": series.points[-1].run}
                for series in self.vanished
            ],
        }


@dataclass(frozen=True)
class RunFacts:
    name: str
    stack: Mapping[str, str]
    sizes: Mapping[tuple[str, ...], int]
    """The number of models, by `Config.series`."""
    path: Path
    started: float | None
    left_out: LeftOut
    baseline: str | None
    plan: str
    purpose: Purpose
    is_empty_shard: bool

    def size_of(self, config: Config) -> int:
        """The number of models of `config`, whose variant may not have named the backend's file yet."""
        plain = replace(config, variant=without_file(config.variant))
        return self.sizes.get(config.series) or self.sizes[plain.series]


@dataclass(frozen=True)
class Stretch:
    """What a trend needs of some consecutive runs. Stretches can be surveyed side by side."""

    runs: Mapping[int, RunFacts]
    series: Sequence[Series]


def survey(runs: Iterable[Run], first_position: int = 0) -> Stretch:
    """What a trend needs of `runs`, which are oldest first. Only one is held at a time."""
    facts = {}

    def noted() -> Iterator[Run]:
        for position, run in enumerate(runs, first_position):
            sizes = {config.series: len(outcomes) for config, outcomes in run.by_config.items()}
            facts[position] = RunFacts(
                run.name,
                stack_facts(run),
                sizes,
                run.path,
                run.started,
                run.plan.left_out,
                run.plan.rules.baseline,
                run.plan.name,
                run.plan.purpose,
                is_empty_shard=run.plan.shard is not None and not sizes,
            )
            yield run

    return Stretch(facts, collect_series(noted(), first_position))


def trend(stretches: Sequence[Stretch], metric: Quantity = "latency", models: Collection[str] = ()) -> Trend:
    """The trend of `models`, which are names or globs. The other models still help to date a step."""
    runs = {position: facts for stretch in stretches for position, facts in stretch.runs.items()}
    all_series = joined(stretch.series for stretch in stretches)
    names = {series.model for series in all_series}
    wanted = matching(models, names, "the history") if models and runs else names
    groups = grouped_changes(
        SeriesStep(series, step) for series in all_series for step in series.steps_in(metric)
    )
    events: list[Event] = []
    for (position, kind), everyone in sorted(groups.items()):
        if changes := [change for change in everyone if change.series.model in wanted]:
            step = changes[0].step
            moved = changed_facts(runs[step.previous.position].stack, runs[step.point.position].stack)
            sizes = {
                change.series.config: runs[change.step.point.position].size_of(change.config)
                for change in changes
            }
            if runs[position].left_out.chooses_models:
                sizes = {config: sum(series.config == config for series in all_series) for config in sizes}
            changes.sort(key=lambda change: -abs(math.log(change.step.ratio or 1)))
            events.append(
                Event(len(events) + 1, kind, runs[position].name, tuple(changes), sizes, moved, position)
            )
    chosen = [series for series in all_series if series.model in wanted]
    vanished = [series for series, _ in first_absences(all_series, runs) if series.model in wanted]
    return Trend(tuple(run.name for run in runs.values()), chosen, tuple(events), metric, vanished)


def first_absences(
    all_series: Sequence[Series], runs: Mapping[int, RunFacts]
) -> Iterator[tuple[Series, int]]:
    """Each model that has vanished, with the position of the first run that should have had it."""
    positions: defaultdict[Config, set[int]] = defaultdict(set)
    for series in all_series:
        positions[series.config].update(point.position for point in series.points)
    for series in all_series:
        last = series.points[-1].position
        later = (at for at in positions[series.config] if at > last)
        if lacking := [at for at in later if not runs[at].left_out.has_model(series.config, series.model)]:
            yield series, min(lacking)


def grouped_changes(changes: Iterable[SeriesStep]) -> dict[tuple[int, StepKind], list[SeriesStep]]:
    """The changes, grouped by the position of their run and by their kind."""
    groups: defaultdict[tuple[int, StepKind], list[SeriesStep]] = defaultdict(list)
    for change in changes:
        groups[change.step.point.position, change.step.kind].append(change)
    # Noise can place a measurement's step one run early or late. A status has no such excuse.
    for position, kind in sorted(groups, key=lambda key: len(groups[key])):
        own = groups[position, kind]
        beside = max(position - 1, position + 1, key=lambda other: len(groups.get((other, kind), ())))
        crowd = groups.get((beside, kind), [])
        if kind not in ("broke", "fixed") and len(crowd) >= max(CROWD, 2 * len(own)):
            configs = {change.series.config for change in crowd}
            stragglers = [change for change in own if change.series.config in configs]
            crowd += [SeriesStep(change.series, change.step.moved_to(beside)) for change in stragglers]
            own[:] = [change for change in own if change.series.config not in configs]
    return {key: changes for key, changes in groups.items() if changes}
