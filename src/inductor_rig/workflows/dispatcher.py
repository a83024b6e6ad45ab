"""Handing jobs to an engine and taking their results: the one loop that polls it."""

import math
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from inductor_rig.credentials import HIDDEN
from inductor_rig.engine.queue import JobRequest
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import Settings
from inductor_rig.suites.job_secrets import revealed, scrubbed, scrubber_for
from inductor_rig.workflows.engines import Engine
from inductor_rig.workflows.progress import Progress


class Dispatcher:
    """Reveals a job's secrets on its way to the engine, and hides them again in each result."""

    def __init__(self, engine: Engine, progress: Progress) -> None:
        self.engine = engine
        self.progress = progress
        self._planned: dict[Job, Job] = {}
        """Each job as it was submitted, with its secrets still hidden."""
        self._given: dict[Job, Settings] = {}

    def expect(self, jobs: Iterable[Job]) -> None:
        """Remember the secrets that `jobs` were given, for when they are submitted as read from their run."""
        self._given |= {job: job.settings for job in jobs}

    def with_given_secrets(self, run: Run) -> Run:
        """A run as it was read, whose masks know their secrets again, so that its jobs can be explained."""
        jobs = {
            job: replace(job, settings=replace(job.settings, variables=self._given[job].variables))
            for job in run.plan.jobs
            if HIDDEN in job.settings.variables.values() and job in self._given
        }
        if not jobs:
            return run
        plan = replace(run.plan, jobs=tuple(jobs.get(job, job) for job in run.plan.jobs))
        results = tuple(replace(result, job=jobs.get(result.job, result.job)) for result in run.results)
        return replace(run, plan=plan, results=results)

    def submit(self, requests: Iterable[JobRequest], folder: Path) -> None:
        """Queue jobs, whose logs go to `folder`. A loop over `results` that is under way gets theirs too."""
        ready = []
        for request in requests:
            self._planned[request.job] = request.job
            ready.append(replace(request, job=revealed(request.job, self._given.get(request.job))))
        self.engine.submit(ready, folder)

    def results(
        self, requests: Iterable[JobRequest], folder: Path, deadline: float = math.inf
    ) -> Iterator[Result]:
        """Every attempt that the requests take, void ones too, until no job is left.

        At `deadline`, in seconds since the epoch, the results end though jobs may still be running.
        """
        self.submit(requests, folder)
        with _interruption_deferred() as interrupted:
            while self.engine.busy and not interrupted.is_set() and time.time() < deadline:
                yield from map(self._without_secrets, self.engine.poll())
                self.progress.update(self.engine.activities(), self.engine.waiting_for)

    def _without_secrets(self, result: Result) -> Result:
        scrubber = scrubber_for([result.job])
        return scrubbed(replace(result, job=self._planned[result.job]), scrubber)


@contextmanager
def _interruption_deferred() -> Iterator[threading.Event]:
    """Put Ctrl-C off until the block ends. Raised at once, it could drop a result that is not yet stored."""
    interrupted = threading.Event()
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is signal.default_int_handler
    ]
    for number in numbers:
        signal.signal(number, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
