"""What a search should measure next, as a function of all that it has measured so far.

Nothing is ever decided for good: a later measurement that contradicts a step moves the search, and
replaying the measurements resumes it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from inductor_rig.analysis.bisect.classify import CONFIRMATIONS, Classification, Likeness
from inductor_rig.results.records import Result


@dataclass(frozen=True)
class CommitRange:
    """Commits, versions or stacks between a good point and a bad one."""

    good: str
    parents: Mapping[str, Sequence[str]]
    """Each point comes after its parents, and the bad one last. `good` is not among the keys."""
    steps_over_gaps: bool = False
    """The first point that is known to be bad is the culprit, even if those before it cannot be tested."""
    most_gaps: float = math.inf
    """The search gives up once more candidates than this cannot be tested."""

    @classmethod
    def in_a_row(cls, points: Sequence[str], steps_over_gaps: bool = False) -> "CommitRange":
        """A history with no merges, from the good point to the bad one."""
        return cls(points[0], {point: (parent,) for parent, point in pairwise(points)}, steps_over_gaps)

    def parents_of(self, point: str) -> list[str]:
        """Its parents, with the good end in place of any that is outside the range."""
        return [parent if parent in self.parents else self.good for parent in self.parents[point]]

    @property
    def bad(self) -> str:
        return list(self.parents)[-1]

    @cached_property
    def ancestry(self) -> dict[str, int]:
        """For each point, a bit for itself and for each ancestor."""
        found: dict[str, int] = {}
        for index, (point, parents) in enumerate(self.parents.items()):
            found[point] = 1 << index
            for parent in parents:
                found[point] |= found.get(parent, 0)
        return found

    def points(self, bits: int) -> list[str]:
        return [point for index, point in enumerate(self.parents) if bits >> index & 1]


@dataclass(frozen=True)
class NextMeasurement:
    point: str
    steps_left: int
    candidates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Conclusion:
    culprit: str | None
    reason: str = ""
    """Why there is no culprit."""
    remaining: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    """The good points next to the culprit."""


def next_step(
    history: CommitRange, results: Mapping[str, Sequence[Result] | None]
) -> NextMeasurement | Conclusion:
    """The next point to measure, or the search's conclusion.

    `results` holds one job's attempts by point, and None where the stack does not build.
    """
    everything = tuple(history.parents)
    evidence = Classification(history.good, history.bad, results)
    if end := evidence.end_to_measure():
        return NextMeasurement(end, _halvings(len(everything)), everything)
    if objection := evidence.objection():
        return Conclusion(None, objection, everything)
    sides = {point: evidence.side(point) for point in results if point in history.parents}
    bits = -1
    for point, side in sides.items():
        # The culprit is a bad point or one of its ancestors, and no good point or ancestor of one.
        if side is Likeness.BAD:
            bits &= history.ancestry[point]
        elif side is Likeness.GOOD:
            bits &= ~history.ancestry[point]
    candidates = tuple(history.points(bits))
    if not candidates or sides.get(candidates[-1]) is not Likeness.BAD:
        return Conclusion(None, "the measurements contradict each other", everything)
    if pending := [point for point in candidates if sides.get(point) is Likeness.PENDING]:
        return NextMeasurement(pending[0], _halvings(len(candidates)), candidates)
    if untried := [point for point in candidates if point not in sides]:
        skipped = [point for point in candidates if sides.get(point) is Likeness.UNTESTABLE]
        if len(skipped) > history.most_gaps:
            return Conclusion(None, "too many do not build, or give no clear result", candidates)
        return NextMeasurement(
            _middle(history, bits, untried, skipped), _halvings(len(candidates)), candidates
        )
    if len(candidates) > 1 and not history.steps_over_gaps:
        return Conclusion(None, "the rest do not build, or give no clear result", candidates)
    return _confirmed(history, evidence, candidates)


def _halvings(count: int) -> int:
    return math.ceil(math.log2(count))


def _middle(history: CommitRange, bits: int, untried: Sequence[str], skipped: Sequence[str]) -> str:
    """The untried point that best halves the candidates, which are given as `bits`."""
    # A commit that cannot be tested is never told from the next, so it does not count as a candidate.
    bits &= ~sum(1 << index for index, point in enumerate(history.parents) if point in skipped)
    total = bits.bit_count()
    below = {point: (history.ancestry[point] & bits).bit_count() for point in (*untried, *skipped)}
    # A commit that does not build usually has neighbours that do not either.
    radius = min(2 ** len(skipped), max(total // 4, 1))

    def cost(point: str) -> tuple[bool, int, bool, int]:
        worst = max(below[point], total - below[point])
        near = any(abs(below[point] - below[other]) <= radius for other in skipped)
        return (near and len(skipped) > 2, _halvings(worst), near, worst)

    return min(untried, key=cost)


def _confirmed(
    history: CommitRange, evidence: Classification, candidates: tuple[str, ...]
) -> NextMeasurement | Conclusion:
    """The conclusion, once the culprit and the good points before it have run enough to rule out luck."""
    culprit, parents = candidates[-1], history.parents_of(candidates[0])
    good_parents = [parent for parent in dict.fromkeys(parents) if evidence.side(parent) is Likeness.GOOD]
    before = tuple(good_parents or [history.good])
    for point in sorted((culprit, *before), key=evidence.count):
        if evidence.count(point) < CONFIRMATIONS:
            return NextMeasurement(point, 0, (culprit,))
    for parent in before:
        if not evidence.is_step(parent, culprit):
            if again := evidence.next_turn(parent, culprit):
                return NextMeasurement(again, 0, (culprit,))
            return Conclusion(None, "no single step accounts for the slowdown", tuple(history.parents))
    return Conclusion(culprit, remaining=candidates if len(candidates) > 1 else (), before=before)
