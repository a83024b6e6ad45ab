"""Finding out whether a failure in a batch is the job's own, its neighbours' doing, or comes and goes."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from inductor_rig.engine.queue import JobRequest
from inductor_rig.results.records import Job, Result, StatusClass

_SECONDS_TO_NARROW = 60.0
_MOST_NAMED = 20
_MOST_NAMED_IN_REASON = 3

_Steps = Generator[Sequence[Job], Result, Result | None]


class Confirmation:
    """The attempts that follow one failure, each in a new process."""

    def __init__(self, failure: Result, neighbours: Sequence[Job]) -> None:
        self._attempts = [replace(failure, details=replace(failure.details, neighbours=len(neighbours)))]
        self._steps = self._investigate(neighbours)
        self.request: JobRequest | None = self._request_for(next(self._steps))
        """The attempt to make next. None once `results` is final."""
        self.results: list[Result] = []
        """Every attempt. Those that do not count are void, and come first."""

    def take(self, result: Result) -> None:
        """Take in the result of `request`."""
        self._attempts.append(result)
        try:
            self.request = self._request_for(self._steps.send(result))
        except StopIteration as stop:
            self.request, self.results = None, self._concluded(stop.value)

    def _request_for(self, neighbours: Sequence[Job]) -> JobRequest:
        return JobRequest(self._attempts[0].job, cache="cold", confirms=True, neighbours=tuple(neighbours))

    def _investigate(self, neighbours: Sequence[Job]) -> _Steps:
        """Yields the jobs to run before each attempt. Returns what replaces the failure, if any."""
        alone = yield ()
        if alone.status_class in (StatusClass.FAILED, StatusClass.MISSING):
            return alone
        if alone.status_class is StatusClass.SKIPPED or not _has_failed((yield neighbours)):
            return None
        while len(neighbours) > 1 and self._seconds_spent < _SECONDS_TO_NARROW:
            middle = len(neighbours) // 2
            if _has_failed((yield neighbours[middle:])):
                neighbours = neighbours[middle:]
            elif _has_failed((yield neighbours[:middle])):
                neighbours = neighbours[:middle]
            else:
                break
        # A fault that comes and goes can give that pattern by chance, so it has to show twice.
        if _has_failed((yield ())) or not _has_failed((yield neighbours)):
            return None
        return _failing_after(alone, neighbours, self._attempts[0])

    @property
    def _seconds_spent(self) -> float:
        return sum((attempt.finished or 0) - (attempt.started or 0) for attempt in self._attempts[1:])

    def _concluded(self, decisive: Result | None) -> list[Result]:
        failure, alone, *others = self._attempts
        void_others = [replace(attempt, void=True) for attempt in others]
        if decisive is None:
            is_skipped_alone = alone.status_class is StatusClass.SKIPPED
            remark = (
                "alone it does not run" if is_skipped_alone else "it comes and goes, whatever runs before it"
            )
            reason = f"{failure.reason} ({remark})".lstrip()
            return [*void_others, replace(failure, reason=reason), alone]
        return [replace(failure, void=True), *void_others, decisive]


def _has_failed(result: Result) -> bool:
    return result.status_class is StatusClass.FAILED


def _failing_after(alone: Result, neighbours: Sequence[Job], failure: Result) -> Result:
    names = [job.model for job in neighbours[-_MOST_NAMED:]]
    named = ", ".join(names[-_MOST_NAMED_IN_REASON:])
    if len(neighbours) > _MOST_NAMED_IN_REASON:
        named = f"{len(neighbours)} neighbours, the last of which are {named}"
    reason = f"it passes alone, and fails only after {named}: {failure.reason or failure.status}"
    return replace(alone, reason=reason, details=replace(alone.details, fails_after=names))
