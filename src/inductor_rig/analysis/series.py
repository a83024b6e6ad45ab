"""Each model's results over a history, kept small enough for thousands of runs, and their steps."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby, pairwise
from typing import Literal

from inductor_rig.analysis.alike import AlikeOutcomes, likeness
from inductor_rig.analysis.conditions import differences
from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.measures import LATENCY, SMALLEST, WORDS, Change, Direction, Measure, Quantity
from inductor_rig.analysis.points import Point, measures_for, outcome_point
from inductor_rig.analysis.stats.change_points import LASTING, find_steps
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import without_file
from inductor_rig.worker.protocol import PASS

LASTING_STATUS = 2
ABSENT = "absent"
"""In the place of a status, for a model that a run does not have."""

StepKind = Direction | Literal["broke", "fixed", "changed", "new", "vanished"]


@dataclass(frozen=True)
class Step:
    """Where in a history a model's status, or the level of one of its measures, changed."""

    point: Point
    """The first of the new level or status."""
    previous: Point
    change: Change | None = None
    """None for a change of status."""
    earlier: Point | None = None
    later: Point | None = None
    """The run before `previous`, or after `point`, if the step could as well be one run to that side."""
    is_adjusted: bool = False
    """Its levels are not as measured, but without what a busy machine added."""

    @property
    def kind(self) -> StepKind:
        if self.change:
            worse, better = WORDS[self.change.measure.quantity]
            return worse if self.change.ratio > 1 else better
        was, now = self.previous.status, self.point.status
        if ABSENT in (was, now):
            return "new" if was == ABSENT else "vanished"
        if PASS in (was, now):
            return "broke" if was == PASS else "fixed"
        return "changed"

    @property
    def ratio(self) -> float | None:
        return self.change.ratio if self.change else None

    @property
    def run(self) -> str:
        return self.point.run

    def moved_to(self, position: int) -> "Step":
        """This step, beginning in a neighbouring run if the measurements allow that."""
        if self.later and self.later.position == position:
            return replace(self, point=self.later, previous=self.point)
        if self.earlier and self.previous.position == position:
            return replace(self, point=self.previous, previous=self.earlier)
        return self


@dataclass(frozen=True)
class Series:
    config: Config
    """In a trend its stack is empty, except for the stacks of a matrix."""
    model: str
    points: Sequence[Point] = field(repr=False)
    measure: Measure = LATENCY
    """What the points' `value` is."""
    averaged: bool = False
    """The values are means, as in a data.js, and not medians."""

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        found = [*self._status_steps(), *self._measured_steps("latency")]
        return tuple(sorted(found, key=lambda step: step.point.position))

    def steps_in(self, quantity: Quantity) -> Sequence[Step]:
        """The steps in a series. Those in the latency come with the changes of status."""
        return self.steps if quantity == "latency" else list(self._measured_steps(quantity))

    def measures(self, quantity: Quantity) -> tuple[Measure, Measure]:
        """The best measure of `quantity`, and its stand-in, as the oldest harnesses wrote no latency."""
        best, other = measures_for(quantity, self.points)
        return self.measure if best == LATENCY else best, other

    def _status_steps(self) -> Iterator[Step]:
        if len({point.status for point in self.points}) == 1:
            return
        judged = (point for point in self.points if point.status_class is not StatusClass.MISSING)
        spells = [list(spell) for _, spell in groupby(judged, key=lambda point: point.status == PASS)]
        # The newest spell counts however short it is, as nothing says yet that it will end. So does
        # the oldest, if the only change since has held.
        ends = (0, 1) if len(spells) == 2 else (len(spells) - 1,)
        lasting = [
            spell for index, spell in enumerate(spells) if len(spell) >= LASTING_STATUS or index in ends
        ]
        for earlier, later in pairwise(lasting):
            if (earlier[0].status == PASS) != (later[0].status == PASS):
                yield Step(later[0], earlier[-1])

    @cached_property
    def is_measured(self) -> bool:
        return any(point.is_measured for point in self.points)

    def _measured_steps(self, quantity: Quantity) -> Iterator[Step]:
        if not self.is_measured:
            return
        best, other = self.measures(quantity)
        yield from self._steps(best)
        if any(point.read(other) and not point.read(best) for point in self.points):
            covered = set([point.position for point in self.points if point.read(best)][LASTING - 1 :])
            for step in self._steps(other):
                if not (step.point.position in covered and step.previous.read(best)):
                    yield step

    def _steps(self, measure: Measure) -> Iterator[Step]:
        """The steps in `measure`, sought apart among the points that share their conditions."""
        groups: list[list[Point]] = []
        for point in self.points:
            if point.read(measure):
                alike = (
                    group
                    for group in groups
                    if not differences(group[-1].conditions, point.conditions, measure)
                )
                if group := next(alike, None):
                    group.append(point)
                else:
                    groups.append([point])
        for group in groups:
            yield from self._steps_among(group, measure)

    def _steps_among(self, points: Sequence[Point], measure: Measure) -> Iterator[Step]:
        values = [math.log(point.read(measure) or 1) for point in points]
        eager = []
        if measure == LATENCY and all(point.speedup for point in points):
            eager = [
                value + math.log(point.speedup or 1) for value, point in zip(values, points, strict=True)
            ]
        least_ratio = SMALLEST[measure.quantity]
        smallest = math.log(least_ratio)
        for shift in find_steps(values, eager, smallest):
            index, before, after = shift.start, shift.before, shift.after
            # A run at neither level could belong to either.
            odd_last = index > 1 and abs(values[index - 1] - before) > smallest / 2
            odd_first = index + 1 < len(points) and abs(values[index] - after) > smallest / 2
            yield Step(
                points[index],
                points[index - 1],
                Change(self.config, self.model, measure, math.exp(before), math.exp(after), least_ratio),
                earlier=points[index - 2] if odd_last else None,
                later=points[index + 1] if odd_first else None,
                is_adjusted=shift.is_adjusted,
            )


_Growing = dict[str, tuple[Series, list[Point]]]
"""By model: its series, and the list behind its points."""


def collect_series(runs: Iterable[Run], first_position: int = 0) -> list[Series]:
    """A series for each model of each configuration. `runs` are oldest first, and are read one at a time."""
    found: dict[Config, _Growing] = {}
    for position, run in enumerate(runs, first_position):
        for config, outcomes in run.by_config.items():
            key = config if len(run.stacks) != 1 else replace(config, stack="")
            _extend(found.setdefault(key, {}), key, outcomes, position, run.name)
    return [series for models in found.values() for series, _ in models.values()]


def series_for(config: Config, models: Collection[str], history: Sequence[Run]) -> dict[str, Series]:
    """By model, the history of the counterpart of `config`. Of a matrix, only the same stack counts."""
    candidates: defaultdict[Config, set[str]] = defaultdict(set)
    for run in history:
        for other, names in models_by_config(run).items():
            candidates[replace(other, stack="")] |= names
    match = counterpart(config, models, candidates)
    if match is None:
        return {}
    wanted = (match.series, _without_file(match).series)
    found: _Growing = {}
    for position, run in enumerate(history):
        for other, outcomes in run.by_config.items():
            if other.series in wanted and (len(run.stacks) == 1 or other.stack in ("", config.stack)):
                _extend(found, config, outcomes, position, run.name)
    return {model: series for model, (series, _) in found.items()}


def _without_file(config: Config) -> Config:
    return replace(config, variant=without_file(config.variant))


def _extend(found: _Growing, key: Config, outcomes: Iterable[Outcome], position: int, run: str) -> None:
    alike = AlikeOutcomes[Point]()
    for outcome in outcomes:
        model, result = outcome.job.model, outcome.result
        if model not in found:
            points: list[Point] = []
            found[model] = Series(key, model, points, averaged=result.details.averaged), points
        series, points = found[model]
        case = (result.reason, likeness(outcome))
        points.append(alike.found_for(case) or alike.note(case, outcome_point(outcome, position, run)))
        if (metric := result.metrics.get("value")) and series.measure == LATENCY:
            measure = Measure("value", "value", metric.unit, higher_is_better=metric.better == "higher")
            found[model] = replace(series, measure=measure), points


def joined(stretches: Iterable[Iterable[Series]]) -> list[Series]:
    """One series for each model, from those of consecutive stretches of a history."""
    pieces = list(chain.from_iterable(stretches))
    successors = _successors({series.config for series in pieces})
    parts: defaultdict[tuple[Config, str], list[Series]] = defaultdict(list)
    for series in pieces:
        parts[successors.get(series.config, series.config), series.model].append(series)
    found = []
    for (config, _), own in sorted(parts.items(), key=lambda item: item[0]):
        points = sorted((point for part in own for point in part.points), key=lambda point: point.position)
        found.append(replace(own[-1], config=config, points=points))
    return found


def _successors(configs: Collection[Config]) -> dict[Config, Config]:
    """From each configuration whose variant does not name its backend's file, to the only one that does."""
    with_file: defaultdict[Config, list[Config]] = defaultdict(list)
    for config in configs:
        if _without_file(config) != config:
            with_file[_without_file(config)].append(config)
    return {plain: named[0] for plain, named in with_file.items() if len(named) == 1}
