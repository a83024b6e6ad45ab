"""Finding lasting steps in a noisy series of logarithms.

Medians on either side of each run propose steps. Each is then moved to where it best divides its
neighbourhood, and the weakest is dropped, until all that remain stand out from the noise around them.
Before that, the runs in which eager was slow too lose what the machine added to them. That only serves
to find the steps, whose levels are then taken from what was measured.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import NormalDist, median
from typing import NamedTuple

LASTING = 3
"""Runs that a level must hold for. Anything shorter is a blip."""
SMALLEST = math.log(1.05)
SIGNIFICANCE = 4.5
"""In standard errors. High, because every run of every model is a chance of a false alarm."""
REACH = 12
"""The most runs on either side that a level is taken from."""
OUTAGE = 4
"""How many times the smallest step a short spell must be, to count as an outage."""
SUSTAINED = 2 * LASTING
"""Runs that eager must stay slow for, before that is its level and no longer a busy machine."""
SENSITIVITY = 2
"""A busy host can slow a compiled step by this many times what it slows the longer eager one."""

# The upper quartile sees a timing that flips between two modes, which the median can miss.
_QUARTILE_OF_JUMPS = NormalDist().inv_cdf(0.875) * math.sqrt(2)
_MEDIAN_ERROR = math.sqrt(math.pi / 2)


class Shift(NamedTuple):
    start: int
    """The first index of the new level."""
    before: float
    after: float
    first: int
    end: int
    """The levels are the medians from `first` up to `start`, and from there up to `end`."""
    is_adjusted: bool = False
    """A busy machine hides it in what was measured, so its levels are without what the machine added."""

    @property
    def size(self) -> float:
        return self.after - self.before


def noise(values: Sequence[float]) -> float:
    """The standard deviation of one run. Taking it from the jumps between neighbours keeps steps out."""
    return noise_of_jumps([abs(after - before) for before, after in pairwise(values)])


def noise_of_jumps(jumps: Sequence[float]) -> float:
    return sorted(jumps)[3 * (len(jumps) - 1) // 4] / _QUARTILE_OF_JUMPS if jumps else 0.0


def find_steps(
    values: Sequence[float], control: Sequence[float] = (), smallest: float = SMALLEST
) -> list[Shift]:
    """The steps, in order. An outage's end can be a recovery and also a loss against the earlier level.

    `control` is what was measured beside each value on the same machine, such as eager's latency.
    """
    if len(values) < 2 * LASTING - 1 or max(values) - min(values) <= smallest:
        return []
    measured = values
    if control:
        excesses = zip(_excess(values), _excess(control), strict=True)
        shared = (min(own, SENSITIVITY * of_control) for own, of_control in excesses)
        values = [value - added for value, added in zip(values, shared, strict=True)]
    shifts = _shifts(values, smallest)
    outages = [(one, other) for one, other in pairwise(shifts) if _is_outage(one, other, smallest)]
    if not outages:
        return [_as_measured(shift, measured, smallest) for shift in shifts]
    # An outage would hide any smaller step in or near it, so the rest is searched with it levelled.
    edges = {edge.start: edge for outage in outages for edge in outage}
    levelled, heights = _levelled(values, outages)
    others = _shifts(levelled, smallest)
    new = [shift for shift in others if shift.start not in edges or shift.size * edges[shift.start].size < 0]
    measured_levelled, measured_heights = _levelled(measured, outages)
    found = [_as_measured(edge, measured, smallest) for edge in edges.values()]
    for shift in new:
        shown = _as_measured(shift, measured_levelled, smallest)
        height = (heights if shown.is_adjusted else measured_heights)[shift.start]
        found.append(shown._replace(before=shown.before + height, after=shown.after + height))
    return sorted(found, key=lambda shift: shift.start)


def _as_measured(shift: Shift, measured: Sequence[float], smallest: float) -> Shift:
    """The shift with the levels that were `measured`, if it shows in those."""
    before, after = median(measured[shift.first : shift.start]), median(measured[shift.start : shift.end])
    is_visible = abs(after - before) > smallest and (after - before) * shift.size > 0
    return shift._replace(before=before, after=after) if is_visible else shift._replace(is_adjusted=True)


def _excess(values: Sequence[float]) -> list[float]:
    """How far each run is above the highest level that some stretch of runs around it stays at or above.

    Interference only ever adds time, so this is nothing on either side of a step, and all of a spike.
    """
    spare = SUSTAINED - LASTING
    starts = range(-spare, len(values) - LASTING + 1)
    levels = [min(values[max(start, 0) : start + SUSTAINED]) for start in starts]
    return [
        value - max(levels[max(index - LASTING + 1, 0) : index + spare + 1])
        for index, value in enumerate(values)
    ]


def _levelled(
    values: Sequence[float], outages: Sequence[tuple[Shift, Shift]]
) -> tuple[list[float], list[float]]:
    """The values with each outage moved by the jump that began it, and how far each was moved."""
    levelled, heights, end = list(values), [0.0] * len(values), 0
    for one, other in outages:
        if one.start >= end:
            end, before = other.start, levelled[max(one.start - LASTING, 0) : one.start]
            height = median(values[one.start : min(one.start + LASTING, end)]) - median(before)
            for index in range(one.start, end):
                levelled[index], heights[index] = values[index] - height, height
    return levelled, heights


def _is_outage(one: Shift, other: Shift, smallest: float) -> bool:
    """Whether the two begin and end a short spell far from the level."""
    undone = abs(one.size + other.size) < abs(one.size) / 3
    return undone and other.start - one.start <= REACH and abs(one.size) > OUTAGE * smallest


def _shifts(values: Sequence[float], smallest: float) -> list[Shift]:
    bounds = [0, *_proposals(values, smallest), len(values)]

    def near(at: int, distance: int) -> range:
        return range(max(at - distance, 1), min(at + distance, len(bounds) - 1))

    for at in near(0, len(bounds)):
        bounds[at] = _best_split(values, *bounds[at - 1 : at + 2])
    rated = [_rated(values, smallest, *bounds[at - 1 : at + 2]) for at in near(0, len(bounds))]
    while rated and (weakest := min(rated))[0] <= 1:
        gone = rated.index(weakest) + 1
        del bounds[gone], rated[gone - 1]
        for at in near(gone, 1):
            bounds[at] = _best_split(values, *bounds[at - 1 : at + 2])
        for at in near(gone, 2):
            rated[at - 1] = _rated(values, smallest, *bounds[at - 1 : at + 2])
    return [shift for _, shift in rated]


def _proposals(values: Sequence[float], smallest: float) -> Iterator[int]:
    """Places in each stretch over which the median of three ahead differs from that of three behind."""
    ahead = [sorted(three)[1] for three in zip(values, values[1:], values[2:], strict=False)]
    least = max(smallest / 2, 1.5 * noise(values))

    def direction(index: int) -> int:
        change = ahead[index] - ahead[max(index - 3, 0)]
        if abs(change) <= least:
            return 0
        return 1 if change > 0 else -1

    for sign, indices in groupby(range(2, len(ahead)), direction):
        if sign:
            stretch = list(indices)
            yield from stretch[1::LASTING] or stretch


def _best_split(values: Sequence[float], low: int, split: int, high: int) -> int:
    """Where the runs stop being nearer the old level and start being nearer the new."""
    low, high = max(low, split - REACH), min(high, split + REACH)
    old, new = median(values[low:split]), median(values[split:high])
    # A run far from both levels says nothing about where one ends.
    far = abs(new - old)
    best, least, cost = split, math.inf, 0.0
    for index in range(low, high - 1):
        cost += min(abs(values[index] - old), far) - min(abs(values[index] - new), far)
        if cost <= least:
            best, least = index + 1, cost
    return best


def _rated(values: Sequence[float], smallest: float, low: int, split: int, high: int) -> tuple[float, Shift]:
    """The step at `split`, with a strength that is above 1 if it lasts, matters and is beyond the noise."""
    scatter = _MEDIAN_ERROR * noise(values[max(split - 2 * REACH, 0) : split + 2 * REACH])

    def view(reach: int) -> tuple[Shift, float, Sequence[float]]:
        first, end = max(low, split - reach), min(high, split + reach)
        before, after = values[first:split], values[split:end]
        error = scatter * math.sqrt(1 / len(before) + 1 / len(after))
        shift = Shift(split, median(before), median(after), first, end)
        return shift, max(smallest, SIGNIFICANCE * error), after

    shift, needed, _ = view(REACH)
    strength = abs(shift.size) / needed
    if strength <= 1:
        # Many runs see through noise, but few see a sharp step in a level that also wanders.
        sharp, needed, after = view(LASTING)
        gap = max(min(after) - sharp.before, sharp.before - max(after))
        strength, shift = max((strength, shift), (gap / needed, sharp))
    return (strength if _lasts(values, low, shift, high) else -1 / (1 + strength)), shift


def _lasts(values: Sequence[float], low: int, shift: Shift, high: int) -> bool:
    """Whether both levels last. One may be a run short where the series moves on in the same direction."""
    earlier, later = values[max(low - LASTING, 0) : low], values[high : high + LASTING]
    came_further = not earlier or (shift.before - median(earlier)) * shift.size > 0
    goes_further = bool(later) and (median(later) - shift.after) * shift.size > 0
    runs_before = LASTING - 1 if came_further else LASTING
    runs_after = LASTING - 1 if goes_further else LASTING
    return shift.start - low >= runs_before and high - shift.start >= runs_after
