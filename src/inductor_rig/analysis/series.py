"""Each model's results over a history, kept small enough for thousands of runs, and their steps."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby, pairwise
from typing import Literal, NamedTuple

from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.stats.change_points import find_steps
from inductor_rig.results.records import Config, Outcome, Result, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import PASS

LASTING_STATUS = 2

StepKind = Literal["slower", "faster", "broke", "fixed"]


class Point(NamedTuple):
    position: int
    """Of the run within the history."""
    run: str
    stack: str
    status: str
    value: float | None
    """In the series' unit: the latency, or whatever else a data.js measures."""
    speedup: float | None
    batch_size: object
    hardware: str


@dataclass(frozen=True)
class Step:
    kind: StepKind
    point: Point
    """The first of the new level or status."""
    previous: Point
    before: float | None = None
    after: float | None = None
    unit: str = ""
    ratio: float | None = None
    """Above 1 is slower."""

    @property
    def run(self) -> str:
        return self.point.run


@dataclass(frozen=True)
class Series:
    config: Config
    """In a trend its stack is empty, except for the stacks of a matrix."""
    model: str
    points: Sequence[Point] = field(repr=False)
    measure: str = "latency"
    unit: str = "ms"
    higher_is_better: bool = False
    averaged: bool = False
    """The values are means, as in a data.js, and not medians."""

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        found = [*self._status_steps(), *self._timing_steps()]
        return tuple(sorted(found, key=lambda step: step.point.position))

    def _status_steps(self) -> Iterator[Step]:
        judged = (each for each in self.points if StatusClass.of(each.status) is not StatusClass.MISSING)
        spells = [list(spell) for _, spell in groupby(judged, key=lambda each: each.status == PASS)]
        # The newest spell counts however short it is, as nothing says yet that it will end. So does
        # the oldest, if the only change since has held.
        ends = (0, 1) if len(spells) == 2 else (len(spells) - 1,)
        lasting = [each for at, each in enumerate(spells) if len(each) >= LASTING_STATUS or at in ends]
        for earlier, later in pairwise(lasting):
            if (earlier[0].status == PASS) != (later[0].status == PASS):
                yield Step("fixed" if later[0].status == PASS else "broke", later[0], earlier[-1])

    def _timing_steps(self) -> Iterator[Step]:
        # Another batch size or card is another series, not a step.
        alike: defaultdict[object, list[Point]] = defaultdict(list)
        for point in self.points:
            if point.value or point.speedup:
                alike[point.batch_size, point.hardware].append(point)
        for points in alike.values():
            yield from _steps([(p, p.value) for p in points if p.value], self.unit, self.higher_is_better)
            if not all(point.value for point in points):
                # The oldest harnesses wrote no latency, so there the speedup has to do.
                by_speedup = _steps([(p, p.speedup) for p in points if p.speedup], "x", True)
                yield from (step for step in by_speedup if not (step.point.value and step.previous.value))


def _steps(measured: Sequence[tuple[Point, float]], unit: str, higher_is_better: bool) -> Iterator[Step]:
    for index, before, after in find_steps([math.log(value) for _, value in measured]):
        ratio = math.exp(before - after if higher_is_better else after - before)
        point, previous = measured[index][0], measured[index - 1][0]
        kind: StepKind = "slower" if ratio > 1 else "faster"
        yield Step(kind, point, previous, math.exp(before), math.exp(after), unit, ratio)


_Growing = dict[str, tuple[Series, list[Point]]]
"""By model: its series, and the list behind its points."""


def collect_series(runs: Iterable[Run], first_position: int = 0) -> list[Series]:
    """`runs` are oldest first, and need not all fit in memory."""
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
    found: _Growing = {}
    for position, run in enumerate(history):
        for other, outcomes in run.by_config.items():
            if (
                match
                and other.series == match.series
                and (len(run.stacks) == 1 or other.stack in ("", config.stack))
            ):
                _extend(found, config, outcomes, position, run.name)
    return {model: series for model, (series, _) in found.items()}


def _extend(found: _Growing, key: Config, outcomes: Iterable[Outcome], position: int, run: str) -> None:
    for outcome in outcomes:
        model, result = outcome.job.model, outcome.result
        if model not in found:
            points: list[Point] = []
            found[model] = Series(key, model, points, averaged=bool(result.details.get("averaged"))), points
        series, points = found[model]
        points.append(point_of(result, position, run))
        if (metric := result.metrics.get("value")) and series.measure != "value":
            higher = metric.better == "higher"
            found[model] = replace(series, measure="value", unit=metric.unit, higher_is_better=higher), points


def joined(stretches: Iterable[Iterable[Series]]) -> list[Series]:
    """One series for each model, from those of consecutive stretches of a history."""
    parts: defaultdict[tuple[Config, str], list[Series]] = defaultdict(list)
    for series in chain.from_iterable(stretches):
        parts[series.config, series.model].append(series)
    ordered = (parts[key] for key in sorted(parts))
    return [replace(each[-1], points=[point for part in each for point in part.points]) for each in ordered]


def point_of(result: Result, position: int, run: str) -> Point:
    value = speedup = None
    if result.status == PASS and result.metrics:
        value, speedup = result.value("latency") or result.value("value"), result.value("speedup")
    batch_size = result.details.get("batch_size")
    return Point(
        position, run, result.job.config.stack, result.status, value, speedup, batch_size, result.hardware
    )
