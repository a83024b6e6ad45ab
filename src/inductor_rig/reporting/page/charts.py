"""The geometry of the speedup and history charts. Positions are percentages of the plotted area."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.points import Point
from inductor_rig.analysis.series import Series, Step
from inductor_rig.analysis.totals import Totals
from inductor_rig.reporting.text import figure
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.worker.protocol import PASS

MOST_BARS = 100
MOST_HISTORIES = 200
_SPIKE = 11
"""A running median over this many runs says what is usual."""


@dataclass(frozen=True)
class Bar:
    outcome: Outcome
    speedup: float
    end: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class SpeedupChart:
    """On a logarithmic scale, so that half as fast is as long a bar as twice as fast."""

    totals: Totals
    bars: Sequence[Bar]
    origin: float
    ticks: Sequence[tuple[float, str]]


def speedup_charts(totals: Sequence[Totals]) -> list[SpeedupChart]:
    """A chart for each configuration that has speedups, all on one scale."""
    if not (speedups := [speedup for config_totals in totals for speedup in config_totals.speedups]):
        return []
    least, most = math.log2(min(*speedups, 0.9)), math.log2(max(*speedups, 2))

    def place(speedup: float) -> float:
        return _percent(math.log2(speedup), least, most)

    powers = range(math.ceil(least), math.floor(most) + 1)
    ticks = [(place(2**power), figure(2**power, "x")) for power in powers[:: len(powers) // 8 + 1]]
    return [
        SpeedupChart(config_totals, _bars(config_totals, place), place(1), ticks)
        for config_totals in totals
        if config_totals.speedups
    ]


def _bars(config_totals: Totals, place: Callable[[float], float]) -> list[Bar]:
    bars = []
    for outcome in config_totals.outcomes:
        result = outcome.result
        if result.status_class is StatusClass.PASSED and (speedup := result.value("speedup")):
            low, high = result.details.speedup_interval or (0, 0)
            bars.append(Bar(outcome, speedup, place(speedup), (place(low), place(high)) if low > 0 else None))
    bars.sort(key=lambda bar: bar.speedup)
    return bars if len(bars) <= MOST_BARS else bars[: MOST_BARS // 2] + bars[-MOST_BARS // 2 :]


@dataclass(frozen=True)
class Dot:
    point: Point
    x: float
    y: float
    text: str
    is_clipped: bool = False


@dataclass(frozen=True)
class HistoryChart:
    config: Config
    model: str
    line: Sequence[Dot]
    """The runs that measured something."""
    stretches: Sequence[Sequence[Dot]]
    """The same, parted wherever a run did not."""
    marks: Sequence[Dot]
    """The runs that did not, along the bottom."""
    steps: Sequence[tuple[float, Step]]
    ticks: Sequence[tuple[float, str]]
    ends: tuple[str, str]
    """The first run and the last."""
    span: str
    notable: bool


def history_charts(gate_report: GateReport) -> list[HistoryChart]:
    """Charts of the jobs that were timed or ever failed: tonight's changes first, then the latest steps."""
    tonight = {(change.config, change.model) for change in gate_report.changes if change.red}
    tonight |= {(change.config, change.model) for change in gate_report.timings if change.direction != "same"}

    def interest(series: Series) -> tuple[bool, int]:
        latest_step = max((step.point.position for step in series.steps), default=0)
        return (series.config, series.model) in tonight, latest_step

    eventful = (
        s for s in gate_report.series if any(p.value or p.speedup or p.status != PASS for p in s.points)
    )
    ranked = sorted(eventful, key=interest, reverse=True)
    return [_history(series, any(interest(series))) for series in ranked[:MOST_HISTORIES]]


def _history(series: Series, notable: bool) -> HistoryChart:
    points = series.points
    by_value = any(point.value for point in points)
    unit = series.measure.unit if by_value else "x"
    values = {point: point.value if by_value else point.speedup for point in points}
    measured = {point: value for point, value in values.items() if value}
    low, high = _range(list(measured.values()))

    def across(point: Point) -> float:
        return _percent(point.position, points[0].position, points[-1].position)

    dots = {
        p: Dot(p, across(p), 100 - _percent(v, low, high), figure(v, unit), not low <= v <= high)
        for p, v in measured.items()
    }
    return HistoryChart(
        series.config,
        series.model,
        list(dots.values()),
        [[dots[p] for p in own] for is_measured, own in groupby(points, dots.__contains__) if is_measured],
        [Dot(p, across(p), 100 if measured else 50, p.status) for p in points if p not in measured],
        [(across(step.point), step) for step in series.steps],
        [(100 - _percent(tick, low, high), figure(tick)) for tick in _ticks(low, high) if measured],
        (points[0].run, points[-1].run),
        f"{figure(min(measured.values()))} to {figure(max(measured.values()), unit)}" if measured else "",
        notable,
    )


def _range(values: Sequence[float]) -> tuple[float, float]:
    """The range of the axis, with a margin so that a steady model's noise looks small.

    An earlier spike is left outside, at the edge, so that it does not flatten the rest.
    """
    levels = [
        median(values[at : at + _SPIKE]) for at in range(max(len(values) - _SPIKE, 0) + 1) if values
    ] or [1]
    usual = [value for value in values if min(levels) / 1.3 <= value <= max(levels) * 1.3]
    shown = [*levels, *usual, *values[-1:]]
    return min(shown) * 0.93, max(shown) * 1.07


def _ticks(low: float, high: float) -> list[float]:
    """Two to four round values."""
    rough = (high - low) / 4
    step = next(s for times in (1, 2, 5, 10) if (s := times * 10 ** math.floor(math.log10(rough))) >= rough)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _percent(value: float, low: float, high: float) -> float:
    return round(100 * min(max((value - low) / (high - low or 1), 0), 1), 2)
