"""What a run of random programs needs beyond any other: its accepted causes, and its time."""

import math
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.analysis.program_causes import by_cause, is_accepted_cause, is_fuzzed
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.results.journal import read_manifest, write_manifest
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.records import Job, Result
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.suites.selection import Selection
from inductor_rig.worker.fuzz.protocol import SUITE
from inductor_rig.workflows.baselines import tables_of_history

_WAITING_FOR_EACH_SLOT = 2
_SLOTS_OF_A_CLUSTER = 128


def with_accepted_causes(selection: Selection) -> Selection:
    """The selection with the causes of its baseline, which are run again."""
    rules = selection.rules
    if selection.harness != SUITE or not (rules.baseline or rules.history):
        return selection
    path = Path(rules.baseline) if rules.baseline else tables_of_history(Path(rules.history or ""))
    if is_vacant(path):
        return selection
    results = (result for result in by_cause(open_run([path])).results if is_fuzzed(result.job.config))
    causes = tuple((result.job.config, cause) for result in results for cause in result.details.causes)
    return replace(selection, accepted_causes=causes)


def budget_of(job: Job) -> float | None:
    """The seconds after which this job is no longer started. Only a random program can have any."""
    return (
        job.settings.budget if isinstance(job.settings, FuzzSettings) and not is_accepted_cause(job) else None
    )


class RequestFeed:
    """Hands out a round's requests: random programs with a budget a few at a time, and all others at once.

    A program that has been handed out is seen through, so the end of the time loses no failure.
    """

    def __init__(self, requests: Sequence[JobRequest], resources: Resources) -> None:
        self._at_once: list[JobRequest] = []
        by_program: dict[str, list[JobRequest]] = {}
        for request in requests:
            # One that is repeated alone was asked for by name.
            if budget_of(request.job) and not request.alone:
                by_program.setdefault(request.job.model, []).append(request)
            else:
                self._at_once.append(request)
        self._waiting = deque(by_program.values())
        """Each program's requests on all stacks, which are only worth running together."""
        seconds = min((budget_of(own[0].job) or 0 for own in self._waiting), default=math.inf)
        self._deadline = time.monotonic() + seconds
        slots = _SLOTS_OF_A_CLUSTER if resources.cluster else resources.jobs or resources.machine.cores
        self._room = _WAITING_FOR_EACH_SLOT * slots

    def first(self) -> list[JobRequest]:
        return [*self._at_once, *self._next()]

    def after(self, result: Result) -> list[JobRequest]:
        """The requests that take the place of one that has ended."""
        self._room += not result.void and bool(budget_of(result.job))
        return self._next() if time.monotonic() < self._deadline else []

    def _next(self) -> list[JobRequest]:
        requests: list[JobRequest] = []
        while self._waiting and len(requests) < self._room:
            requests += self._waiting.popleft()
        self._room -= len(requests)
        return requests

    @property
    def left_over(self) -> set[Job]:
        """The jobs that the time did not reach."""
        return (
            {request.job for requests in self._waiting for request in requests} if self._has_ended else set()
        )

    @property
    def _has_ended(self) -> bool:
        return time.monotonic() >= self._deadline


def close_plan(folder: Path, left_over: Collection[Job]) -> None:
    """Take out of a run's plan the programs that its budget did not reach. They were never owed."""
    if left_over:
        run = read_manifest(folder)
        jobs = tuple(job for job in run.plan.jobs if job not in left_over)
        write_manifest(replace(run, plan=replace(run.plan, jobs=jobs)))
