"""What changed over a history, with the changes that happened together as one event."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from inductor_rig.analysis.comparison import StackChange, changed_facts, stack_facts
from inductor_rig.analysis.series import Series, Step, StepKind, collect_series
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run

CROWD = 4
"""Changes in one run, from which on a straggler in the run next to it is taken to be one of them."""


@dataclass(frozen=True)
class Change:
    series: Series
    step: Step

    @property
    def config(self) -> Config:
        return replace(self.series.config, stack=self.step.point.stack)

    def as_json(self) -> dict[str, Any]:
        step = self.step
        return {
            **asdict(self.config),
            "model": self.series.model, "run": step.run, "kind": step.kind,
            "previous_run": step.previous.run, "was": step.previous.status, "now": step.point.status,
            "before": step.before, "after": step.after, "unit": step.unit, "ratio": step.ratio,
        }


@dataclass(frozen=True)
class Event:
    number: int
    kind: StepKind
    run: str
    changes: tuple[Change, ...]
    """The largest first."""
    models: Mapping[Config, int]
    """How many models each configuration that it touches had in that run."""
    stack_changes: tuple[StackChange, ...]

    @property
    def ratio(self) -> float | None:
        ratios = [each.step.ratio for each in self.changes if each.step.ratio]
        return statistics.median(ratios) if ratios else None

    @property
    def whole_suites(self) -> list[Config]:
        """The configurations in which most models moved."""
        moved = Counter(each.series.config for each in self.changes)
        return [config for config, count in moved.items() if count > 2 and 2 * count > self.models[config]]

    def as_json(self) -> dict[str, Any]:
        return {
            "event": self.number, "kind": self.kind, "run": self.run, "models": len(self.changes),
            "ratio": self.ratio,
            "whole_suite": bool(self.whole_suites),
            "stack_changes": [asdict(each) for each in self.stack_changes],
        }


@dataclass(frozen=True)
class Trend:
    runs: tuple[str, ...]
    series: Sequence[Series]
    events: tuple[Event, ...]

    @property
    def vanished(self) -> list[Series]:
        """The models that the latest run of their configuration no longer has."""
        latest: defaultdict[Config, int] = defaultdict(int)
        for each in self.series:
            latest[each.config] = max(latest[each.config], each.points[-1].position)
        return [each for each in self.series if each.points[-1].position < latest[each.config]]

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": len(self.runs),
            "changes": [
                {**c.as_json(), "event": event.number} for event in self.events for c in event.changes
            ],
            "events": [event.as_json() for event in self.events],
            "vanished": [
                {**asdict(each.config), "model": each.model, "last_run": each.points[-1].run}
                for each in self.vanished
            ],
        }


def trend(runs: Iterable[Run]) -> Trend:
    """`runs` are oldest first. Only one is held at a time."""
    names: list[str] = []
    stacks: list[Mapping[str, str]] = []
    sizes: list[dict[tuple[str, ...], int]] = []

    def noted() -> Iterator[Run]:
        for run in runs:
            names.append(run.name)
            stacks.append(stack_facts(run))
            sizes.append({config.series: len(outcomes) for config, outcomes in run.by_config.items()})
            yield run

    series = collect_series(noted())
    events = []
    for number, ((position, kind), changes) in enumerate(sorted(_grouped(series).items()), 1):
        step = changes[0].step
        moved = changed_facts(stacks[step.previous.position], stacks[step.point.position])
        models = {c.series.config: sizes[c.step.point.position][c.config.series] for c in changes}
        changes.sort(key=lambda each: -max(each.step.ratio or 1, 1 / (each.step.ratio or 1)))
        events.append(Event(number, kind, names[position], tuple(changes), models, moved))
    return Trend(tuple(names), series, tuple(events))


def _grouped(series: Sequence[Series]) -> dict[tuple[int, StepKind], list[Change]]:
    groups: defaultdict[tuple[int, StepKind], list[Change]] = defaultdict(list)
    for each in series:
        for step in each.steps:
            groups[step.point.position, step.kind].append(Change(each, step))
    # Noise can place a timing's step one run early or late. A status has no such excuse.
    for position, kind in sorted(groups, key=lambda key: len(groups[key])):
        crowd = max((groups.get((position + side, kind), []) for side in (-1, 1)), key=len)
        if kind in ("slower", "faster") and len(crowd) >= max(CROWD, 2 * len(groups[position, kind])):
            crowd += groups.pop((position, kind))
    return groups
