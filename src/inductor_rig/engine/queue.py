"""Requests to run a job, and the queue in which they wait."""

import bisect
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from inductor_rig.results.records import Config, Job
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.suites.registry import batch_of

Place = TypeVar("Place")
BatchKey = tuple[Config, str]

_LOOK_AHEAD = 256
_MOST_OVERTAKINGS = 64
_SECONDS_TO_RESTART = 3.0
"""A job must be this much longer than a batch's next one, for that batch's process to make way for it."""


@dataclass(frozen=True)
class JobRequest:
    job: Job
    alone: bool = False
    """With its GPU to itself."""
    whole_host: bool = False
    cache: Literal["cold", "shared"] | None = None
    """A compile cache of its own, or the command's, in place of the usual for its scenario."""
    gpu: str | None = None
    """The label of the one GPU that may run it."""
    infra_retries: int = 0
    """How often the infrastructure has let it down."""
    retimings: int = 0
    """How often another program has disturbed its timing."""
    checks_machine: bool = False
    """In place of the job, run the machine check with the job's interpreter, variables and folders."""
    confirms: bool = False
    """It tries again what has failed in a batch."""
    neighbours: tuple[Job, ...] = ()
    """The jobs that its process runs first. Their results are not kept."""

    @property
    def batch(self) -> BatchKey | None:
        """The batch whose processes may run it. A request that asks for anything special has none."""
        is_special = self.alone or self.cache or self.gpu or self.checks_machine or self.confirms
        name = None if is_special else batch_of(self.job)
        return None if name is None else (self.job.config, name)


@dataclass(frozen=True, eq=False)
class QueueEntry:
    request: JobRequest
    estimate: ResourceEstimate
    folder: Path

    @cached_property
    def batch(self) -> BatchKey | None:
        return self.request.batch

    @property
    def rank(self) -> float:
        # A job that needs a GPU to itself waits until the GPUs drain anyway.
        if self.request.alone and not self.request.checks_machine:
            return -1
        return math.inf if self.request.checks_machine or self.request.confirms else self.estimate.seconds


class Queue:
    """Longest first. A job that does not fit yet may be overtaken, but not for ever.

    Only the longest job of each batch stands in line. Jobs of equal length keep the order in which they came.
    """

    def __init__(self) -> None:
        self._waiting: list[QueueEntry] = []
        """The line, whose first entry is the list's last."""
        self._batches: dict[BatchKey, list[tuple[float, int, QueueEntry]]] = {}
        """A heap of each batch's entries."""
        self._arrivals = itertools.count()
        self._overtaken = Counter[QueueEntry]()
        self._by_stack = Counter[str]()
        self.seconds = 0.0

    def __len__(self) -> int:
        return self._by_stack.total()

    def has_jobs_for(self, stack: str) -> bool:
        return self._by_stack[stack] > 0

    @property
    def has_confirmation(self) -> bool:
        """Whether a failure is waiting to be tried again."""
        return bool(self._waiting) and self._waiting[-1].request.confirms

    def add(self, entries: Iterable[QueueEntry]) -> None:
        for entry in entries:
            self._count(entry, 1)
            if entry.batch is None:
                self._line_up(entry)
                continue
            heap = self._batches.setdefault(entry.batch, [])
            longest_before = heap[0][-1] if heap else None
            heapq.heappush(heap, (-entry.rank, next(self._arrivals), entry))
            if heap[0][-1] is entry:
                if longest_before:
                    self._leave_line(longest_before)
                self._line_up(entry)

    def take(self, place: Callable[[QueueEntry], Place | None]) -> tuple[QueueEntry, Place] | None:
        """Remove the first entry for which `place` finds room."""
        for depth in range(1, min(len(self._waiting), _LOOK_AHEAD) + 1):
            entry = self._waiting[-depth]
            if (found := place(entry)) is not None:
                if depth > 1:
                    self._overtaken[self._waiting[-1]] += 1
                self._take(entry)
                return entry, found
            if self._overtaken[entry] >= _MOST_OVERTAKINGS:
                break
        return None

    def take_from(self, batch: BatchKey, slots: int) -> QueueEntry | None:
        """Remove a batch's longest entry, unless another job must start first so as not to end last."""
        if batch not in self._batches:
            return None
        entry, first = self._batches[batch][0][-1], self._waiting[-1]
        is_much_longer = first.estimate.seconds > entry.estimate.seconds + _SECONDS_TO_RESTART
        # The estimates are rough, so it starts while twice its length is left for each slot.
        could_end_last = 2 * first.estimate.seconds > self.seconds / slots
        if is_much_longer and could_end_last:
            return None
        self._take(entry)
        return entry

    def remove(self, chosen: Callable[[QueueEntry], bool]) -> list[QueueEntry]:
        """Remove the chosen entries. The first of a batch stands for all of it."""
        removed = []
        for first in list(filter(chosen, self._waiting)):
            self._leave_line(first)
            removed += [entry for *_, entry in self._batches.pop(first.batch)] if first.batch else [first]
        for entry in removed:
            self._count(entry, -1)
        return removed

    def _take(self, entry: QueueEntry) -> None:
        self._leave_line(entry)
        self._count(entry, -1)
        if entry.batch:
            heap = self._batches[entry.batch]
            heapq.heappop(heap)
            if heap:
                self._line_up(heap[0][-1])
            else:
                del self._batches[entry.batch]

    def _line_up(self, entry: QueueEntry) -> None:
        bisect.insort_left(self._waiting, entry, key=lambda waiting: waiting.rank)

    def _leave_line(self, entry: QueueEntry) -> None:
        if self._waiting[-1] is entry:
            self._waiting.pop()
        else:
            self._waiting.remove(entry)
        del self._overtaken[entry]

    def _count(self, entry: QueueEntry, change: int) -> None:
        self.seconds += change * entry.estimate.seconds
        self._by_stack[entry.request.job.config.stack] += change
