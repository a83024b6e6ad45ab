"""Measuring the commits, versions or swaps of one history, until each job's first bad point is known."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from inductor_rig.analysis.bisect.classify import Classification
from inductor_rig.analysis.bisect.next_commit import CommitRange, Conclusion, NextMeasurement, next_step
from inductor_rig.errors import RigError
from inductor_rig.reporting.text import counted
from inductor_rig.results.records import Job, Result
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.workflows.bisect.answer import Blame
from inductor_rig.workflows.bisect.measure import Measurements, is_fault_of_commit

GOOD_STACK = "the good stack"


class Walk:
    def __init__(
        self,
        history: CommitRange,
        stack_at: Callable[[str], LockedStack],
        measurements: Measurements,
        must_build_ends: bool = True,
    ) -> None:
        self.history = history
        self.stack_at = cache(stack_at)
        self._measurements = measurements
        self._must_build_ends = must_build_ends
        self._seen: dict[str, Mapping[Job, Sequence[Result]] | None] = {}
        """By point, each job's attempts. None where the point cannot be tested."""

    def conclusions(self, jobs: Sequence[Job]) -> dict[Job, Conclusion]:
        while True:
            steps = {job: next_step(self.history, self._results(job)) for job in jobs}
            wanted = {job: step for job, step in steps.items() if isinstance(step, NextMeasurement)}
            if not wanted:
                return {job: step for job, step in steps.items() if isinstance(step, Conclusion)}
            step = next(iter(wanted.values()))
            if (stack := self._locked(step.point)) is None:
                self._seen[step.point] = None
                continue
            # What an earlier, stopped search measured is read before anything is measured anew.
            if step.point in self._seen:
                self._measure(step, stack, wanted)
            self._seen[step.point] = self._measurements.stored(stack)

    def has_fault(self, job: Job) -> bool:
        """Whether the job is good at the good end, and bad at the other."""
        return not self._evidence(job).objection()

    def blame(self, job: Job, found: Conclusion, component: str = "", bad: str = "") -> Blame:
        """The conclusion with its evidence. `bad` is the first bad point, where `found` does not tell it."""
        bad = bad or found.culprit or (found.remaining[-1] if found.remaining else self.history.bad)
        points = (*(found.before or [self.history.good]), bad)
        return Blame(
            job,
            component or " or ".join(found.remaining),
            found.culprit,
            reason=found.reason,
            remaining=found.remaining,
            evidence={point: self._evidence(job).describe(point) for point in points},
            run=self._measurements.folder_of(self.stack_at(bad)),
        )

    def _locked(self, point: str) -> LockedStack | None:
        """None for a commit that gives no stack, as when it pins a commit that does not exist."""
        try:
            return self.stack_at(point)
        except RigError as error:
            if self._must_build(point) or not is_fault_of_commit(error):
                raise
            self._measurements.say(f"Skipped {self._called(point)}: {error.cause}")
            return None

    def _measure(
        self, step: NextMeasurement, stack: LockedStack, wanted: Mapping[Job, NextMeasurement]
    ) -> None:
        # Jobs that broke together share the build.
        jobs = [
            job
            for job, own in wanted.items()
            if own.point == step.point
            or (step.point in own.candidates and step.point not in self._results(job))
        ]
        if self._is_end(step.point):
            purpose = "the good or the bad end"
        elif step.steps_left:
            purpose = f"{len(step.candidates)} candidates, about {counted(step.steps_left, 'more step')}"
        else:
            purpose = "to make sure"
        self._measurements.say(f"Measuring {self._called(step.point)}: {purpose}")
        self._measurements.keep(map(self.stack_at, self._bounds(step)))
        self._measurements.measure(stack, jobs, self._must_build(step.point))

    def _bounds(self, step: NextMeasurement) -> list[str]:
        """The measured points on either side of the candidates, to which the search may come back."""
        bounds = [*self.history.parents_of(step.candidates[0]), step.candidates[-1]]
        return [point for point in bounds if self._seen.get(point)]

    def _called(self, point: str) -> str:
        is_swap = self.history.good == GOOD_STACK and point != GOOD_STACK
        return f"the stack with the new {point}" if is_swap else shown(point)

    def _must_build(self, point: str) -> bool:
        return self._must_build_ends and self._is_end(point)

    def _is_end(self, point: str) -> bool:
        return point in (self.history.good, self.history.bad)

    def _evidence(self, job: Job) -> Classification:
        return Classification(self.history.good, self.history.bad, self._results(job))

    def _results(self, job: Job) -> dict[str, Sequence[Result] | None]:
        return {
            point: None if stored is None else stored[job]
            for point, stored in self._seen.items()
            if stored is None or stored.get(job)
        }


def shown(point: str) -> str:
    """A point as messages name it, with a commit cut short."""
    return point[:10] if re.fullmatch(r"[0-9a-f]{40,}", point) else point
