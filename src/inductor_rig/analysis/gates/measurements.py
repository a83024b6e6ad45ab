"""The latency, the compile time and the memory of a job that passed, against its earlier ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inductor_rig.analysis.compare import overhead_change
from inductor_rig.analysis.conditions import Obstacle, UnlikeCondition, described, differences
from inductor_rig.analysis.gates.earlier import JobPast, since_accepted
from inductor_rig.analysis.gates.items import Aspect, Item, State, job_item
from inductor_rig.analysis.gates.levels import Level, Limit, level_of
from inductor_rig.analysis.measures import (
    LATENCY,
    QUANTITIES,
    TITLES,
    Change,
    Measure,
    Quantity,
    exceeds,
    percent,
)
from inductor_rig.analysis.points import Point, attempt_points, measures_for
from inductor_rig.analysis.stats.timing import timed, timing_change
from inductor_rig.results.records import Outcome, Result, StatusClass
from inductor_rig.results.rules import DEFAULT_MAX_COMPILE_TIME, DEFAULT_MAX_MEMORY, Rules
from inductor_rig.worker.protocol import PASS

BASELINE_THRESHOLD = 1.10
"""One earlier run says nothing of a model's noise, so only a plain slowdown against it is red."""

# A second, or a megabyte, is a large ratio for a small model and means nothing.
_DEFAULT_LIMITS: dict[Quantity, Limit] = {
    "latency": Limit(),
    "compile_time": Limit(DEFAULT_MAX_COMPILE_TIME, least_rise=1.0),
    "memory": Limit(DEFAULT_MAX_MEMORY, least_rise=0.001),
}

Judged = tuple[Item, Change | None]


def given_limit(quantity: Quantity, rules: Rules) -> float | None:
    limits = {
        "latency": rules.alert_threshold,
        "compile_time": rules.max_compile_time,
        "memory": rules.max_memory,
    }
    return limits[quantity]


def measurement_items(outcome: Outcome, past: JobPast, rules: Rules) -> Iterator[Judged]:
    """An item for each quantity that the job owes, with its change if it was compared."""
    is_timed = outcome.job.config.is_timed
    for quantity in QUANTITIES:
        is_owed = is_timed or (quantity != "latency" and given_limit(quantity, rules) is not None)
        if is_owed and (judged := _Measurement(outcome, past, rules, quantity).judged()):
            yield judged


@dataclass(frozen=True)
class _Measurement:
    outcome: Outcome
    past: JobPast
    rules: Rules
    quantity: Quantity

    def judged(self) -> Judged | None:
        """The item and its change. None if neither this run nor an earlier one has measured the quantity."""
        if not self._attempts:
            return self._unmeasured()
        judged = self._compared() if self._earlier else self._first()
        if judged[0].state is State.HELD and (change := self._still_worse()):
            return self._by_limit(change)
        return judged

    # What there is to compare.

    @property
    def _title(self) -> str:
        return "timing" if self.quantity == "latency" else TITLES[self.quantity]

    @property
    def _limit(self) -> Limit:
        given = given_limit(self.quantity, self.rules)
        return (
            Limit(given, from_last_run=self.quantity == "latency")
            if given
            else _DEFAULT_LIMITS[self.quantity]
        )

    @property
    def _is_default_overhead(self) -> bool:
        """Whether it is a default limit, which applies where there are figures and demands none."""
        return self.quantity != "latency" and given_limit(self.quantity, self.rules) is None

    def _counts(self, point: Point) -> bool:
        is_disturbed = point.is_disturbed and self.quantity == "latency" and not self.rules.allow_unlike
        return point.records(self.quantity) and not is_disturbed

    @cached_property
    def _all_attempts(self) -> list[Point]:
        series = self.past.series
        return attempt_points(self.outcome, averaged=bool(series and series.averaged))

    @cached_property
    def _attempts(self) -> list[Point]:
        return list(filter(self._counts, self._all_attempts))

    @cached_property
    def _earlier(self) -> list[Point]:
        return list(filter(self._counts, self.past.points))

    @cached_property
    def _measure(self) -> Measure | None:
        """The best measure that reaches back to the start, so that a new one does not begin a new level."""
        measures = measures_for(self.quantity, [*self._earlier, *self._attempts])
        shared = [
            measure
            for measure in measures
            if any(point.read(measure) for point in self._attempts)
            and any(point.read(measure) for point in self._earlier)
        ]
        start = since_accepted(self._earlier)[0]
        measure = next((measure for measure in shared if start.read(measure)), shared[0] if shared else None)
        return self.past.series.measure if measure == LATENCY and self.past.series else measure

    def _differences(self, point: Point, measure: Measure) -> tuple[UnlikeCondition, ...]:
        now = self._attempts[-1].conditions
        return differences(point.conditions, now, measure, self.rules.allow_unlike)

    # The ways in which an item can end.

    def _item(self, state: State, summary: str = "", detail: str = "", can_accept: bool = True) -> Item:
        return job_item(self.outcome.job, Aspect(self.quantity), state, summary, detail, can_accept)

    def _unmeasured(self) -> Judged | None:
        if any(point.records(self.quantity) for point in self._all_attempts):
            summary = "another program used the GPU during every timing"
            return self._item(State.NOT_JUDGED, summary, can_accept=False), None
        is_latency = self.quantity == "latency"
        # That a harness has stopped recording an overhead can be accepted, together with the latency.
        timed_points = [
            point for point in self.past.points if point.records("latency") or self._counts(point)
        ]
        if any(map(self._counts, self._earlier if is_latency else since_accepted(timed_points))):
            summary = f"no {self._title} to compare with the earlier ones"
            has_latency = any(point.records("latency") for point in self._all_attempts)
            can_accept = has_latency or not self.outcome.job.config.is_timed
            return self._item(State.NOT_JUDGED, summary, can_accept=can_accept), None
        return None

    def _first(self) -> Judged:
        if why := self._why_not_first():
            return self._item(State.NOT_JUDGED, f"no {self._title} was compared, as {why}"), None
        is_worth_saying = bool(self.rules.baseline or self.rules.history) and not self._is_default_overhead
        return self._item(State.HELD, f"the first {self._title} on record" if is_worth_saying else ""), None

    def _why_not_first(self) -> str:
        """Why the oldest value on record, or tonight's, may not be the first that the job had."""
        if self._is_default_overhead or any(point.is_accepted for point in self._earlier):
            return ""
        for point in self.past.points:
            if self._counts(point):
                return ""
            is_baseline = point is self.past.baseline_point
            if is_baseline and self._earlier:
                continue
            if point.is_lost or (is_baseline and point.status_class is StatusClass.MISSING):
                return f"{point.run} has no result"
            if is_baseline and point.is_disturbed:
                return f"{point.run} was disturbed"
            if point.status == PASS and not point.records(self.quantity):
                return f"{point.run} has none"
        return self.past.missing_from_baseline

    def _compared(self) -> Judged:
        if self.rules.against and self.quantity != "latency" and (change := self._change_over_all_rounds()):
            return self._by_limit(change)
        measure = self._measure
        if measure is None:
            return self._item(State.NOT_JUDGED, f"no {self._title} to compare with the earlier ones"), None
        points = [point for point in self._earlier if point.read(measure)]
        alike = [point for point in points if not self._differences(point, measure)]
        # New conditions start a level only once a person has accepted a run since they began.
        settled = points[: len(points) - len(since_accepted(points)) + 1]
        if any(not self._differences(point, measure) for point in settled):
            return self._against(alike, measure)
        return self._across_conditions(settled[-1], points, alike, measure)

    def _change_over_all_rounds(self) -> Change | None:
        """The change over all rounds of a pull request, of which only the first compile from nothing."""
        before = attempt_points(self.past.baseline) if self.past.baseline else []
        change = overhead_change(
            self.outcome.job, self.quantity, before, self._attempts, self.rules.allow_unlike
        )
        return change and replace(change, limit=self._limit.ratio_to(change.before, change.measure))

    def _across_conditions(
        self, known: Point, points: Sequence[Point], alike: Sequence[Point], measure: Measure
    ) -> Judged:
        """Judge a job whose conditions have changed. A new method starts a level, unless it hides a rise."""
        found = self._differences(known, measure)
        is_only_method = all(difference.obstacle is Obstacle.METHOD for difference in found)
        is_strict = self.quantity == "compile_time" and not self._is_default_overhead
        if not is_only_method or is_strict:
            is_compiler = any(difference.obstacle is Obstacle.COMPILER for difference in found)
            summary = f"{self._title} not comparable" + ("" if is_compiler else " without --allow-unlike")
            return self._item(State.NOT_JUDGED, summary, f"({described(found)})"), None
        before = [point for point in points if not differences(known.conditions, point.conditions, measure)]
        level = level_of(before, measure, self._limit)
        for index, point in enumerate(alike):
            if not level.is_exceeded_by(point.read(measure) or 0):
                return self._against(alike[index:], measure)
        change = self._change(level, measure)
        if change.is_worse:
            summary = f"{self._title} worse than before, though measured in another way ({described(found)})"
            return self._item(State.NOT_JUDGED, summary, percent(change.ratio)), None
        summary = f"no worse, though measured in another way ({described(found)})"
        return self._item(State.HELD, summary if self.quantity == "latency" else ""), None

    def _against(self, alike: Sequence[Point], measure: Measure) -> Judged:
        if self.quantity == "latency" and (judged := self._against_baseline_alone(alike, measure)):
            return judged
        change = self._change(level_of(alike, measure, self._limit), measure)
        if not change.is_worse and (
            why := self._why_not_first() or self._what_may_hide_a_rise(alike, measure)
        ):
            return self._item(State.NOT_JUDGED, f"{self._title} not judged, as {why}"), change
        return self._by_limit(change)

    def _against_baseline_alone(self, alike: Sequence[Point], measure: Measure) -> Judged | None:
        """Judge by the baseline's samples, if nothing has held since or it was just accepted. Else None."""
        baseline, series = self.past.baseline, self.past.series
        threshold = self.rules.alert_threshold or BASELINE_THRESHOLD
        if baseline is None:
            return None
        is_just_accepted = alike[-1] is self.past.baseline_point and bool(series and series.averaged)
        if not is_just_accepted and not self._only_baseline_held(alike, measure, threshold):
            return None
        before = self._undisturbed(timed(baseline) or [baseline.result])
        after = self._undisturbed(timed(self.outcome))
        # The sides of a pull request are timed in turns, so all their attempts count together.
        samples = [after] if self.rules.against else [[attempt] for attempt in after]
        changes = filter(None, (timing_change(before, sample, threshold) for sample in samples))
        if (change := min(changes, key=lambda change: change.ratio, default=None)) is None:
            return None
        change = replace(change, attempts=len(after))
        if self.rules.alert_threshold and not self.rules.against:
            return self._by_limit(replace(change, limit=threshold))
        is_open = (
            exceeds(change.high, 2 * threshold - 1)
            if self.rules.against
            else exceeds(change.ratio, threshold)
        )
        if is_open and not change.is_worse:
            detail = f"({change.interval})"
            return replace(self._item(State.NOT_JUDGED, "too noisy to tell", detail), is_noisy=True), change
        return self._by_limit(change)

    def _only_baseline_held(self, alike: Sequence[Point], measure: Measure, threshold: float) -> bool:
        """Whether the points begin with the baseline's, and each later one was too slow beside it."""
        first, *later = (point.read(measure) or 1 for point in alike)
        return alike[0] is self.past.baseline_point and all(
            exceeds(measure.ratio(first, value), threshold) for value in later
        )

    def _undisturbed(self, attempts: Sequence[Result]) -> list[Result]:
        return [
            attempt for attempt in attempts if self.rules.allow_unlike or not attempt.details.other_programs
        ]

    def _what_may_hide_a_rise(self, alike: Sequence[Point], measure: Measure) -> str:
        """Name a lost result if the job would not hold, had that been like the better of its neighbours."""
        lost = [point for point in self.past.points if point.is_lost]
        if not lost:
            return ""
        counted = set(alike)
        points = [point for point in self.past.points if point.is_lost or point in counted]
        filled = []
        for index, point in enumerate(points):
            neighbours = [other for other in points[max(index - 1, 0) : index + 2] if not other.is_lost]
            if not point.is_lost:
                filled.append(point)
            elif neighbours:
                best = min(neighbours, key=lambda other: measure.ratio(1, other.read(measure) or 1))
                filled.append(best._replace(is_accepted=False))
        is_worse = self._change(level_of(filled, measure, self._limit), measure).is_worse
        return f"{lost[-1].run} has no result" if is_worse else ""

    def _best(self, measure: Measure) -> float | None:
        """The best value among the attempts, so that a rise must show in every one."""
        values = [value for point in self._attempts if (value := point.read(measure))]
        return min(values, key=lambda value: measure.ratio(1, value), default=None)

    def _change(self, level: Level, measure: Measure) -> Change:
        job, after = self.outcome.job, self._best(measure)
        assert after is not None
        change = Change(
            job.config, job.model, measure, level.value, after, level.limit, attempts=len(self._attempts)
        )
        if self.quantity != "latency":
            return change
        note = f"limit {percent(level.limit)} from {level.runs} earlier runs"
        return replace(change, margin=level.margin, speedup_after=self._attempts[-1].speedup, note=note)

    def _still_worse(self) -> Change | None:
        """A rise that a stored verdict found, where the runs that showed it are no longer there."""
        baseline = self.past.baseline_point
        if baseline and self._counts(baseline) and not self.rules.history:
            return None
        for change in self.past.worse:
            after = self._best(change.measure) if change.measure.quantity == self.quantity else None
            if after and (still := replace(change, after=after, attempts=len(self._attempts))).is_worse:
                return still
        return None

    def _by_limit(self, change: Change) -> Judged:
        if not change.is_worse:
            return self._item(State.HELD), change
        if self.quantity == "latency":
            return self._item(State.FAILED, "slower", percent(change.ratio)), change
        summary = f"{self._title} over {100 * (self._limit.ratio or 0):g}%"
        return self._item(State.FAILED, summary, f"{change.ratio:.0%}"), change
