"""One figure for each night of a configuration: its pass rate, and its geomeans."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from inductor_rig.analysis.conditions import Conditions, differences
from inductor_rig.analysis.gates.levels import RECENT
from inductor_rig.analysis.measures import LATENCY, SMALLEST, Measure
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.program_causes import PROGRAMS
from inductor_rig.analysis.stats.change_points import find_steps
from inductor_rig.results.records import Config, StatusClass
from inductor_rig.worker.protocol import PASS

_NEARLY_ALL = 0.9

_Night = dict[str, tuple[float, Conditions]]
"""By model: the logarithm of its value, and the conditions that it was measured under."""


@dataclass(frozen=True)
class Curve:
    """One figure over the nights. Every field is by the index of the night."""

    values: Mapping[int, float]
    models: Mapping[int, int]
    """How many each value is taken over."""
    steps: Mapping[int, float]
    """The new level over the old."""
    breaks: Sequence[int] = ()
    """Where most models were measured under other conditions than the night before."""


def pass_rate(history: History, config: Config) -> Curve:
    """The percentage of jobs that passed on each night. A skip is no pass."""
    totals, passes = Counter[int](), Counter[int]()
    for series in history.series[config]:
        for point in series.points:
            night = history.night_of[point.position]
            totals[night] += 1
            if point.status == PASS:
                passes[night] += 1
    rates = {at: passes[at] / totals[at] for at in sorted(history.whole_nights_with[config])}
    # One model more or less is the everyday change, and is listed elsewhere.
    smallest = max(0.025, 1.5 / max(totals.values()))
    return Curve(
        {at: 100 * rate for at, rate in rates.items()}, totals, dict(_steps(rates, (), smallest, float))
    )


def cause_count(history: History, config: Config) -> Curve:
    """How many causes the random programs of each night failed by. A night that judged none has no value."""
    judged, found = set[int](), Counter[int]()
    for series in history.series[config]:
        for point in series.points:
            night = history.night_of[point.position]
            if series.model == PROGRAMS and point.status == PASS:
                judged.add(night)
            found[night] += point.status_class is StatusClass.FAILED
    return Curve({at: found[at] for at in sorted(judged & history.whole_nights_with[config])}, {}, {})


def geomean(history: History, config: Config, measure: Measure) -> Curve | None:
    """The geomean of `measure` on each night. None if no night has it.

    Each night is set against a recent one, over the models that both measured.
    So a model that fails, or is added, does not move the curve. With all shared, it is the plain geomean.
    """
    nights: defaultdict[int, _Night] = defaultdict(dict)
    # What a data.js measures beside time has a unit and a direction of its own in each benchmark.
    for series in (series for series in history.series[config] if series.measure == LATENCY):
        for point in series.points:
            if value := point.read(measure):
                nights[history.night_of[point.position]][series.model] = (
                    math.log(value),
                    point.conditions,
                )
    if not (order := sorted(nights.keys() & history.whole_nights_with[config])):
        return None
    most = max(len(nights[at]) for at in order[-RECENT:])
    anchor = next(nights[at] for at in reversed(order) if len(nights[at]) >= _NEARLY_ALL * most)
    level = fmean(value for value, _ in anchor.values())
    logs, counts = {}, {}
    for at in order:
        if shared := _shared(nights[at], anchor, measure):
            logs[at] = level + fmean(nights[at][model][0] - anchor[model][0] for model in shared)
            counts[at] = len(shared)
    breaks = [
        later for earlier, later in pairwise(logs) if _are_unlike(nights[earlier], nights[later], measure)
    ]
    steps = dict(_steps(logs, breaks, math.log(SMALLEST[measure.quantity]) * 0.6, math.exp))
    return Curve({at: math.exp(value) for at, value in logs.items()}, counts, steps, breaks)


def _shared(one: _Night, other: _Night, measure: Measure) -> list[str]:
    """The models measured alike. If most were not, as on a new GPU, the curve takes all, with a break."""
    both = [model for model in one if model in other]
    alike = [model for model in both if not differences(one[model][1], other[model][1], measure)]
    return alike if 2 * len(alike) > len(both) else both


def _are_unlike(one: _Night, other: _Night, measure: Measure) -> bool:
    return any(differences(one[model][1], other[model][1], measure) for model in _shared(one, other, measure))


def _steps(
    values: Mapping[int, float], breaks: Sequence[int], smallest: float, level: Callable[[float], float]
) -> Iterator[tuple[int, float]]:
    for start, end in pairwise([-1, *breaks, math.inf]):
        nights = [at for at in values if start <= at < end]
        for shift in find_steps([values[at] for at in nights], smallest=smallest):
            if level(shift.before) > 0:
                yield nights[shift.start], level(shift.after) / level(shift.before)
