"""Handing the next job of a batch to a process that has asked for one."""

import time
from collections.abc import Callable, Iterable, Iterator

from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.processes import FinishedAttempt
from inductor_rig.engine.queue import Queue, QueueEntry
from inductor_rig.results.records import Job
from inductor_rig.suites.launch import Launch

_LONGEST_LIFE = 600.0
"""Seconds. It bounds leaks, the wait of other commands for a core, and the neighbours of a failure."""
_LIFE_PER_START_UP = 20
"""A process has repaid its start once it has lived this many times as long."""


class Batches:
    def __init__(self, queue: Queue, slots: int, launch_of: Callable[[Job], Launch]) -> None:
        self._queue = queue
        self._slots = slots
        self._launch_of = launch_of

    def serve(self, attempts: Iterable[Attempt]) -> Iterator[FinishedAttempt]:
        """Answer the processes that ask, and give the attempts that end as their processes go on."""
        for attempt in attempts:
            # The fork server's word of the start may come after the process's own first events.
            if not (attempt.wants_next_job and attempt.started):
                continue
            entry = attempt.reserved = attempt.reserved or self._next_for(attempt)
            launch = self._launch_of(entry.request.job) if entry else None
            # A process that is overdue is about to be killed.
            if entry and launch and attempt.has_reported and not attempt.is_overdue:
                if attempt.lease_for(entry.estimate):
                    yield FinishedAttempt(*attempt.go_on(entry, launch), process_goes_on=True)
            else:
                attempt.name_next_job(None if attempt.is_overdue else launch)

    def take_back(self, finished: FinishedAttempt) -> None:
        """Queue the job again that a process had reserved when it ended."""
        if finished.attempt.reserved and not finished.process_goes_on:
            self._queue.add([finished.attempt.reserved])

    def _next_for(self, attempt: Attempt) -> QueueEntry | None:
        life = time.monotonic() - attempt.forked_at
        has_repaid_its_start = life > _LIFE_PER_START_UP * (attempt.start_up_seconds or 0)
        makes_way = self._queue.has_confirmation and has_repaid_its_start
        if attempt.batch is None or life > _LONGEST_LIFE or makes_way:
            return None
        return self._queue.take_from(attempt.batch, self._slots)
