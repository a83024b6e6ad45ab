"""Whether one job's attempts at a point of a search look like the good end's or like the bad end's."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from inductor_rig.analysis.measures import percent
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE, timing_change
from inductor_rig.results.records import Result, StatusClass
from inductor_rig.worker.protocol import REPRODUCED

CONFIRMATIONS = 3
_RUNS_TO_RATE_FLAKINESS = 8
_MOST_RUNS_FOR_FLAKINESS = 25
_MOST_TIMINGS = 12
_MOST_ATTEMPTS = 3 * _MOST_TIMINGS
"""At one point, with those that were not taken in turns."""
_RISK = 0.01
_LEAST_NOISE = 0.01


class Likeness(Enum):
    GOOD = "good"
    BAD = "bad"
    PENDING = "pending"
    UNTESTABLE = "untestable"


@dataclass(frozen=True)
class _Turns:
    """Pairs of attempts at two points, and the point whose turn it is."""

    before: Sequence[Result]
    after: Sequence[Result]
    next_point: str


@dataclass(frozen=True)
class Classification:
    """One job's attempts at the points of a search, sorted into good and bad.

    A failure at the bad end is searched for as that failure. Otherwise a slowdown is.
    """

    good: str
    bad: str
    results: Mapping[str, Sequence[Result] | None]

    def _at(self, point: str) -> Sequence[Result]:
        return self.results.get(point) or ()

    def count(self, point: str) -> int:
        return len(self._at(point))

    def may_measure(self, point: str) -> bool:
        return self.count(point) < _MOST_TIMINGS

    @cached_property
    def _symptoms(self) -> set[str]:
        found = {result.status for result in self._at(self.bad) if result.status_class is StatusClass.FAILED}
        # A script that has said what the fault is may still hang or raise now and then, at any commit.
        return {REPRODUCED} if REPRODUCED in found else found

    def _failures(self, point: str) -> int:
        return sum(result.status in self._symptoms for result in self._at(point))

    def _passed(self, point: str) -> list[Result]:
        return [result for result in self._at(point) if result.status_class is StatusClass.PASSED]

    @cached_property
    def _is_timed(self) -> bool:
        return not self._symptoms and any(result.value("latency") for result in self._at(self.bad))

    def end_to_measure(self) -> str | None:
        """The end that needs another attempt, if any. They take turns, so both see the same machine."""
        ends = sorted((self.bad, self.good), key=self.count)
        if any(self.results.get(end, ()) is None for end in ends) or self._spoilt_good_end():
            return None
        if self.count(ends[0]) < CONFIRMATIONS:
            return ends[0]
        if self._is_timed:
            change = timing_change(self._passed(self.good), self._passed(self.bad))
            unclear = (
                change and change.low < math.sqrt(max(change.ratio, 1)) and change.high > SMALLEST_CHANGE
            )
            return ends[0] if unclear and self.may_measure(ends[0]) else None
        return next((end for end in ends if self._symptoms and self.side(end) is Likeness.PENDING), None)

    def _spoilt_good_end(self) -> Result | None:
        return next(
            (result for result in self._at(self.good) if result.status_class is not StatusClass.PASSED), None
        )

    def objection(self) -> str:
        """Why the ends give nothing to search for."""
        for name, end in (("bad", self.bad), ("good", self.good)):
            if self.results.get(end, ()) is None:
                return f"the {name} end does not build"
        if spoilt := self._spoilt_good_end():
            return f"the good end is not good: {spoilt.status}"
        if self._symptoms:
            return "the failure is too rare to search for" if self._passes_needed is None else ""
        if not self._passed(self.bad):
            return f"the bad end gives no verdict: {self._at(self.bad)[-1].status}"
        change = timing_change(self._passed(self.good), self._passed(self.bad)) if self._is_timed else None
        if change is None:
            return "both ends are good"
        interval = f"{percent(change.ratio)}, between {percent(change.low)} and {percent(change.high)}"
        return "" if change.direction == "slower" else f"the bad end is not clearly slower ({interval})"

    def side(self, point: str) -> Likeness:
        if point not in self.results:
            return Likeness.PENDING
        # A commit that fails in some other way says nothing about this fault.
        telling = len(self._passed(point)) + self._failures(point)
        if self.results[point] is None or self.count(point) > telling:
            return Likeness.BAD if self._failures(point) else Likeness.UNTESTABLE
        return self._side_by_time(point) if self._is_timed else self._side_by_failures(point)

    def _side_by_failures(self, point: str) -> Likeness:
        failures, runs = self._failures(point), self.count(point)
        if failures:
            return Likeness.PENDING if failures < runs < _RUNS_TO_RATE_FLAKINESS else Likeness.BAD
        return Likeness.GOOD if runs >= (self._passes_needed or 1) else Likeness.PENDING

    @cached_property
    def _passes_needed(self) -> int | None:
        """How many passes make a point good, at the failure rate seen so far. None if too many."""
        mixed = [point for point in self.results if 0 < self._failures(point) < self.count(point)]
        # A rate from a few runs may well be too high, so two passes are added.
        rate = sum(map(self._failures, mixed)) / (sum(map(self.count, mixed)) + 2)
        needed = math.ceil(math.log(_RISK) / math.log(1 - rate)) if mixed else 1
        return needed if needed <= _MOST_RUNS_FOR_FLAKINESS else None

    def _logarithms(self, point: str) -> list[float]:
        return [math.log(latency) for result in self._passed(point) if (latency := result.value("latency"))]

    def _level(self, point: str) -> float:
        return statistics.median(self._logarithms(point))

    @cached_property
    def _noise(self) -> float:
        """The spread between processes at one point, pooled over all points."""
        groups = [values for point in self.results if len(values := self._logarithms(point)) > 1]
        squares = sum(statistics.variance(group) * (len(group) - 1) for group in groups)
        return max(math.sqrt(squares / sum(len(group) - 1 for group in groups)), _LEAST_NOISE)

    def _side_by_time(self, point: str) -> Likeness:
        if point in (self.good, self.bad):
            return Likeness.GOOD if point == self.good else Likeness.BAD
        if not (runs := len(self._logarithms(point))):
            return Likeness.UNTESTABLE if self.count(point) else Likeness.PENDING
        distance = self._level(point) - (self._level(self.good) + self._level(self.bad)) / 2
        if abs(distance) >= 2 * self._noise / math.sqrt(runs):
            return Likeness.BAD if distance > 0 else Likeness.GOOD
        return Likeness.PENDING if self.may_measure(point) else Likeness.UNTESTABLE

    def _in_turns(self, before: str, after: str) -> _Turns:
        """The attempts at two points that directly followed each other, and so met the same machine."""
        attempts = [(point, result) for point in self.results for result in self._at(point)]
        paired: dict[str, list[Result]] = {before: [], after: []}
        waiting: dict[str, Result] = {}
        for point, result in sorted(attempts, key=lambda attempt: attempt[1].started or 0):
            if point not in paired:
                waiting.clear()
                continue
            waiting[point] = result
            if len(waiting) == len(paired):
                for own, attempt in waiting.items():
                    paired[own].append(attempt)
                waiting.clear()
        return _Turns(paired[before], paired[after], next_point=after if before in waiting else before)

    def is_step(self, before: str, after: str) -> bool:
        """Whether at least half of a slowdown happens here. A failure always happens at once.

        Only timings that were taken in turns count, since the machine's load may change during a search.
        """
        if not self._is_timed:
            return True
        turns = self._in_turns(before, after)
        if len(turns.after) < CONFIRMATIONS:
            return False
        change = timing_change(turns.before, turns.after)
        whole = self._level(self.bad) - self._level(self.good)
        return change is not None and change.low > 1 and math.log(change.ratio) >= whole / 2

    def next_turn(self, before: str, after: str) -> str | None:
        """Which of two points to time next, or None once they have had all their turns."""
        turns = self._in_turns(before, after)
        has_turns_left = len(turns.after) < _MOST_TIMINGS and self.count(turns.next_point) < _MOST_ATTEMPTS
        return turns.next_point if has_turns_left else None

    def describe(self, point: str) -> str:
        attempts = self._at(point)
        if self._is_timed and (values := self._logarithms(point)):
            low, high = math.exp(min(values)), math.exp(max(values))
            return (
                f"{math.exp(self._level(point)):.4g} ms, from {low:.4g} to {high:.4g} in {len(values)} runs"
            )
        if failed := [result for result in attempts if result.status_class is not StatusClass.PASSED]:
            return f"{failed[0].status} in {len(failed)} of {len(attempts)} runs: {failed[0].reason}"
        return f"pass in {len(attempts)} of {len(attempts)} runs"
