"""The level that a model's history has earned. Only runs that held, or that a person accepted, move it."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from inductor_rig.analysis.measures import SMALLEST, Measure, exceeds
from inductor_rig.analysis.points import Point
from inductor_rig.analysis.stats.change_points import LASTING, noise_of_jumps
from inductor_rig.analysis.stats.timing import PROCESS_NOISE

WINDOW = 30
"""How many of a model's latest runs say how noisy it is."""
RECENT = 10
"""How many of the runs that held say what is normal for it."""
DEVIATIONS = 4
"""Wide, because a night judges hundreds of models and timings have long tails."""

_ENOUGH_JUMPS = 8
"""With fewer, a step cannot be told from noise."""
_WIDEST_EARLY, _WIDEST = 1.25, 1.5
"""No noise excuses a larger ratio than these, before and after there are enough runs to know it."""


@dataclass(frozen=True)
class Limit:
    ratio: float | None = None
    """None for the model's own noise."""
    from_last_run: bool = False
    """The ratio is to the last run that held, as in github-action-benchmark, and not to the median."""
    least_rise: float = 0.0
    """In the measure's unit. A smaller rise holds, whatever its ratio."""

    def ratio_to(self, value: float, measure: Measure) -> float:
        """The fixed ratio that applies to this earlier value."""
        least = 1.0 if measure.higher_is_better else 1 + self.least_rise / value
        return max(self.ratio or 1.0, least)


class Level:
    """What is normal for one measure of a model. Values are kept as logarithms, with higher for worse."""

    def __init__(self, measure: Measure, limit: Limit) -> None:
        self._measure = measure
        self._limit = limit
        self._sign = -1 if measure.higher_is_better else 1
        self._held: list[float] = []
        self._jumps: list[float] = []
        self._best = math.inf
        self._normal = math.inf
        self.runs = 0
        """How many runs it rests on."""

    @property
    def value(self) -> float:
        """What is normal, in the measure's unit."""
        # Rounded, to undo the error of the logarithm.
        return float(f"{math.exp(self._sign * self._normal):.12g}")

    @property
    def margin(self) -> float:
        """The factor that noise explains, widened where a few runs cannot be trusted to show it."""
        jumps = self._jumps[-WINDOW:]
        runs = len(jumps) + 1
        scatter = math.hypot(
            noise_of_jumps(jumps) * (1 + 2 / max(len(jumps), 1)), PROCESS_NOISE * math.sqrt(2) / runs
        )
        widest = _WIDEST if len(jumps) >= _ENOUGH_JUMPS else _WIDEST_EARLY
        return math.exp(min(DEVIATIONS * scatter, math.log(widest)))

    @property
    def limit(self) -> float:
        """The ratio to `value` above which a run does not hold."""
        if self._limit.ratio is None:
            return max(self.margin, SMALLEST[self._measure.quantity])
        return self._limit.ratio_to(self.value, self._measure)

    def is_exceeded_by(self, value: float) -> bool:
        return self._is_beyond_limit(self._sign * math.log(value) - self._normal)

    def add(self, value: float, is_accepted: bool = False) -> None:
        cost = self._sign * math.log(value)
        rise = cost - self._normal
        if not self._held:
            self._hold(cost)
        elif not self._is_beyond_limit(rise) and not (is_accepted and -rise > math.log(_WIDEST)):
            self._jumps.append(abs(cost - self._held[-1]))
            self._hold(cost)
        elif is_accepted:
            # A model that is accepted again and again, as it flips between two modes, shows its noise so.
            if len(self._jumps) >= _ENOUGH_JUMPS:
                self._jumps.append(abs(cost - self._held[-1]))
            self._restart(cost)
        # Joining the level may have narrowed its limit, and what was accepted must hold whatever the limit.
        if is_accepted and self._is_beyond_limit(cost - self._normal):
            self._restart(cost)

    def _restart(self, cost: float) -> None:
        self._held, self._best = [], math.inf
        self._hold(cost)

    def _is_beyond_limit(self, rise: float) -> bool:
        # Most runs are within the least that the limit can be, and that saves working out the noise.
        least = self._limit.ratio or SMALLEST[self._measure.quantity]
        return rise > math.log(least) and exceeds(math.exp(rise), self.limit)

    def _hold(self, cost: float) -> None:
        self.runs += 1
        self._held.append(cost)
        if self._limit.from_last_run:
            self._normal = cost
            return
        latest = self._held[-LASTING:]
        if len(self._held) > LASTING and self._is_beyond_limit(self._normal - max(latest)):
            # A gain is the new level as soon as it lasts.
            self._held = latest
        recent = self._held[-RECENT:]
        # Of only two runs the better counts, or a model could go back to a bad first one.
        median = min(recent) if len(recent) == 2 else statistics.median(recent)
        if len(self._held) >= RECENT:
            # The level never creeps up, or many small steps would add up to any slowdown.
            self._best = min(self._best, median)
        self._normal = min(self._best, median)


def level_of(points: Iterable[Point], measure: Measure, limit: Limit) -> Level:
    """The level after these points, which are oldest first."""
    level = Level(measure, limit)
    for point in points:
        if value := point.read(measure):
            level.add(value, point.is_accepted)
    return level
