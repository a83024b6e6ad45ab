"""The same queue over several hosts. Dask carries each job to the host that is chosen for it."""

import itertools
import queue
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from inductor_rig.engine.cluster.client import ClusterClient
from inductor_rig.engine.cluster.courier import Courier
from inductor_rig.engine.cluster.messages import Answer, Attempts, LoggedResults, Refusal, UploadsNeeded
from inductor_rig.engine.cluster.placement import Place, Placer
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.logs import JobLog
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.engine.resources import Activity, Resources
from inductor_rig.errors import InfrastructureError, RigError
from inductor_rig.results.records import Job, Result, StatusClass
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import Entry
from inductor_rig.suites.job_secrets import scrubber_for
from inductor_rig.worker.protocol import INFRA_ERROR, MACHINE_FAULT

_MOST_HOSTS_TRIED = 3
_SECONDS_WITHOUT_HOSTS = 120
_SECONDS_TO_FETCH = 30
"""An answer stays on its host until it is fetched, so it can still be lost with that host."""
_LONGEST_TASK = 600.0
"""The estimated seconds of the jobs of a batch that are sent together. Their results come back together."""


@dataclass(frozen=True)
class _RemoteTask:
    entries: Sequence[QueueEntry]
    worker: str
    host_name: str
    future: Any
    began: float

    def infra_error(self, entry: QueueEntry, reason: str) -> Result:
        return Result(entry.request.job, INFRA_ERROR, f"On {self.host_name}: {reason}"[:400])


class Cluster:
    """An engine over several hosts. Each gets only as many jobs as it has slots, so the longest go first."""

    def __init__(self, resources: Resources, environments: Mapping[str, Environment]) -> None:
        assert resources.cluster is not None
        self.resources = resources
        self._client = ClusterClient(resources.cluster)
        self._command = uuid.uuid4().hex
        self._courier = Courier(self._client, self._command, environments)
        self._placer = Placer(resources.gpus)
        self._numbers = itertools.count()
        self._queue = Queue()
        self._costs = Costs()
        self._in_flight: dict[str, _RemoteTask] = {}
        self._answered: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._last_served = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._costs.save()
        self._client.close()

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._in_flight)

    @property
    def waiting_for(self) -> str:
        return "a worker with a suitable GPU" if self._queue and not self._in_flight else ""

    def activities(self) -> list[Activity]:
        now = time.monotonic()
        return [
            Activity(remote.entries[0].request.job, remote.host_name, now - remote.began, "")
            for remote in self._in_flight.values()
        ]

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Each host prepares for itself, when its first job comes."""

    def submit(self, requests: Iterable[JobRequest], folder: Path) -> None:
        self._queue.add(QueueEntry(request, self._costs.of(request.job), folder) for request in requests)
        self._last_served = time.monotonic()

    def poll(self) -> list[Result]:
        self._client.refresh()
        results = self._take_back_from_lost_hosts()
        self._send_what_fits()
        if self._in_flight:
            self._last_served = time.monotonic()
        elif time.monotonic() - self._last_served > _SECONDS_WITHOUT_HOSTS:
            raise InfrastructureError("No host is left for the remaining jobs.", "Start workers, and resume.")
        with suppress(queue.Empty):
            key = self._answered.get(timeout=0.2)
            while True:
                # A job that was taken back has no answer.
                if remote := self._in_flight.pop(key, None):
                    results += self._collect(remote)
                key = self._answered.get_nowait()
        return results

    def _send_what_fits(self) -> None:
        running = Counter(remote.worker for remote in self._in_flight.values())

        def place_for(entry: QueueEntry) -> Place | None:
            return self._placer.place(entry.request, self._client.hosts, running)

        while found := self._queue.take(place_for):
            first, place = found
            entries = self._with_more_of_its_batch(first)
            requests = [replace(entry.request, gpu=place.gpu) for entry in entries]
            task = self._courier.task_for(requests, self.resources.warm_cache)
            key = f"job-{self._command}{next(self._numbers):08d}"
            future = self._client.submit(key, task, place.worker)
            name = self._client.hosts[place.worker].name
            self._in_flight[key] = _RemoteTask(entries, place.worker, name, future, time.monotonic())
            running[place.worker] += 1
            future.add_done_callback(lambda done: self._answered.put(done.key))

    def _with_more_of_its_batch(self, first: QueueEntry) -> list[QueueEntry]:
        """The jobs of one task. Tasks shrink with the queue, so that the hosts end together."""
        slots = sum(offer.slots for offer in self._client.hosts.values())
        seconds_left = min(_LONGEST_TASK, self._queue.seconds / (2 * slots)) - first.estimate.seconds
        entries = [first]
        while first.batch and seconds_left > 0 and (entry := self._queue.take_from(first.batch, slots)):
            entries.append(entry)
            seconds_left -= entry.estimate.seconds
        return entries

    def _take_back_from_lost_hosts(self) -> list[Result]:
        """Queue their jobs again. There is a result only for a job that has lost too many hosts."""
        results = []
        for key, remote in list(self._in_flight.items()):
            if remote.worker not in self._client.connected:
                del self._in_flight[key]
                remote.future.cancel()
                results += self._lost(remote, "the host was lost")
        return [result for result in results if not result.void]

    def _collect(self, remote: _RemoteTask) -> list[Result]:
        try:
            answer: Answer = remote.future.result(timeout=_SECONDS_TO_FETCH)
        except Exception as error:
            self._client.require_scheduler()
            remote.future.cancel()
            return self._lost(remote, f"{type(error).__name__}: {error}")
        match answer:
            case Attempts(by_job):
                jobs = zip(remote.entries, by_job, strict=True)
                return [result for entry, logged in jobs for result in self._settle(remote, entry, logged)]
            case UploadsNeeded(entries):
                return self._upload(remote, entries)
            case Refusal():
                return self._refused(remote, answer.error)

    def _upload(self, remote: _RemoteTask, entries: Sequence[Entry]) -> list[Result]:
        try:
            self._courier.deliver(entries, remote.worker, remote.began)
        except InfrastructureError as error:
            return self._refused(remote, error)
        self._queue.add(remote.entries)
        return []

    def _lost(self, remote: _RemoteTask, reason: str) -> list[Result]:
        return [self._try_again(entry, remote.infra_error(entry, reason)) for entry in remote.entries]

    def _refused(self, remote: _RemoteTask, error: RigError) -> list[Result]:
        """The void attempts of jobs that move to another host. With no other, the error ends the command."""
        if not self._move_to_another_host(remote, remote.entries):
            error.cause = f"On {remote.host_name}: {error.cause}"
            raise error
        return [replace(remote.infra_error(entry, error.cause), void=True) for entry in remote.entries]

    def _settle(self, remote: _RemoteTask, entry: QueueEntry, attempts: LoggedResults) -> list[Result]:
        *earlier, last = (_with_log(result, log, entry) for result, log in attempts)
        # A fault that a started job met may be peculiar to that job. The host then checks itself again.
        is_host_unfit = last.details.symptom == MACHINE_FAULT and last.started is None
        if is_host_unfit:
            last = replace(last, void=self._move_to_another_host(remote, [entry]))
        elif last.status == INFRA_ERROR:
            last = self._try_again(entry, last)
        elif entry.batch and last.details.usage:
            self._costs.learn_in_batch(last.job, last.details.usage.seconds)
        elif last.status_class is StatusClass.PASSED and last.started and last.finished:
            self._costs.learn(last.job, replace(entry.estimate, seconds=last.finished - last.started))
        return [*earlier, last]

    def _move_to_another_host(self, remote: _RemoteTask, entries: Sequence[QueueEntry]) -> bool:
        """Give up the host and queue the jobs again, if another could run them. Says whether one could."""
        able = self._placer.able_hosts(entries[0].request.job, self._client.hosts)
        if others := able.keys() - {remote.worker}:
            self._client.exclude(remote.worker)
            self._queue.add(entries)
        return bool(others)

    def _try_again(self, entry: QueueEntry, result: Result) -> Result:
        """Queue the job again and make `result` void, unless that was its last try."""
        infra_retries = entry.request.infra_retries + 1
        if infra_retries >= _MOST_HOSTS_TRIED:
            return result
        self._queue.add([replace(entry, request=replace(entry.request, infra_retries=infra_retries))])
        return replace(result, void=True)


def _with_log(result: Result, text: str, entry: QueueEntry) -> Result:
    """A host's result as the command's own: with the job as it was planned, and its log in the run."""
    job = entry.request.job
    if not result.log:
        return replace(result, job=job)
    log = JobLog(entry.folder, job, scrubber_for([job]))
    log.close(text)
    return replace(result, job=job, log=log.relative_path)
