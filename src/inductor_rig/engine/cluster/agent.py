"""A cluster worker's side: Dask's tasks hand their jobs to an ordinary engine of this host."""

import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig import __version__
from inductor_rig.engine.cluster import uploads
from inductor_rig.engine.cluster.address import dask
from inductor_rig.engine.cluster.messages import (
    Answer,
    Attempts,
    LoggedResults,
    Offer,
    Refusal,
    Task,
    UploadsNeeded,
)
from inductor_rig.engine.host import Host
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import InfrastructureError, RigError
from inductor_rig.locations import home
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import StackRecord
from inductor_rig.results.stored_plans import job_from
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.provision import reopen, verify
from inductor_rig.stacks.store import Entry, Facts
from inductor_rig.stacks.temporary import OpenEnvironments
from inductor_rig.suites.job_secrets import revealed
from inductor_rig.suites.registry import prepare
from inductor_rig.worker.protocol import to_json

_IDLE_SECONDS = 60
_lock = threading.Lock()
_agents: dict[str, "_Agent"] = {}
_offered: list[Resources] = []


def offer(resources: Resources) -> int:
    """Make this process a host for that share of its machine. Gives its number of slots for jobs."""
    _offered[:] = [resources]
    return _slots(resources)


def _slots(resources: Resources) -> int:
    return resources.jobs or resources.machine.cores


def describe(version: str) -> Offer | None:
    """What this host has for a command of that version of the tool. None for a plain Dask worker."""
    if not _offered or version != __version__:
        return None
    [resources] = _offered
    return Offer(resources.machine.name, resources.gpus, _slots(resources))


def receive(entry: Entry, command: str, chunk: bytes, facts: Facts | None) -> None:
    """Take one piece of an upload. The last comes with its `facts`."""
    archive = home() / "logs" / f"{command}-{entry.name}.part"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleaning:
        cleaning.callback(archive.unlink, missing_ok=True)
        with archive.open("ab") as file:
            file.write(chunk)
        if facts is None:
            cleaning.pop_all()
        else:
            uploads.unpack(entry, facts, archive)


def withdraw() -> None:
    for agent in list(_agents.values()):
        agent.stop()


def run_task(task: Task) -> Answer:
    """What Dask runs."""
    worker = dask().get_worker()
    key = worker.get_current_task()
    if lacking := tuple(entry for entry in task.uploads if entry.facts() is None):
        return UploadsNeeded(lacking)

    def is_wanted() -> bool:
        # Dask cannot stop a running task. It only notes that the command behind it is gone.
        return getattr(worker.state.tasks.get(key), "state", "cancelled") != "cancelled"

    with _lock:
        agent = _agents.get(task.command)
        if agent is None or not agent.begin_task():
            resources = replace(_offered[0], warm_cache=task.warm_cache)
            agent = _agents[task.command] = _Agent(task.command, resources)
    try:
        return agent.run(task, is_wanted)
    except RigError as error:
        return Refusal(error)
    except OSError as error:
        return Refusal(InfrastructureError(str(error)))
    finally:
        agent.end_task()


class _Agent:
    """One command's engine on this host. It has a thread of its own, and ends when it is left idle."""

    def __init__(self, token: str, resources: Resources) -> None:
        self._token = token
        self._resources = resources
        self._environments: dict[str, Environment] = {}
        self._refusals: dict[str, RigError] = {}
        self._keep = ExitStack()
        self._open = OpenEnvironments(self._keep)
        self._keep.callback(self._open.remove_temporary)
        self._building = threading.Lock()
        self._inbox: queue.SimpleQueue[dict[Future[LoggedResults], JobRequest]] = queue.SimpleQueue()
        self._tasks, self._last_used = 1, time.monotonic()
        self._ended = threading.Event()
        self._fault = "the host's engine has stopped"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def begin_task(self) -> bool:
        """Count one more task. False if the agent has ended, and cannot take it."""
        self._tasks += 1
        return not self._ended.is_set()

    def end_task(self) -> None:
        with _lock:
            self._tasks, self._last_used = self._tasks - 1, time.monotonic()

    def stop(self) -> None:
        self._ended.set()
        self._thread.join()

    def run(self, task: Task, is_wanted: Callable[[], bool]) -> Attempts:
        places = {path: str(entry.path / inside) for path, (entry, inside) in task.places.items()}

        def moved(value: Any) -> Any:
            return uploads.with_paths(value, lambda path: places.get(path, path))

        def on_this_host(request: JobRequest) -> JobRequest:
            stored = to_json(request.job)
            return replace(request, job=revealed(job_from({**stored, "settings": moved(stored["settings"])})))

        answers = {Future[LoggedResults](): on_this_host(request) for request in task.requests}
        jobs = [request.job for request in answers.values()]
        self._get_ready(replace(task.stack, source=moved(task.stack.source)), task.is_stack_temporary, jobs)
        self._inbox.put(answers)
        while True:
            if not wait(answers, timeout=0.5).not_done:
                return Attempts(tuple(answer.result() for answer in answers))
            if not is_wanted():
                self.stop()
            if self._ended.is_set():
                raise InfrastructureError(self._fault)

    def _get_ready(self, record: StackRecord, is_temporary: bool, jobs: Sequence[Job]) -> None:
        with self._building:
            if record.name in self._refusals:
                raise self._refusals[record.name]
            try:
                if not self._open.reuse(record.name):
                    environment = self._open.open(record.name, reopen(record, _say), is_temporary)
                    seen = verify(environment, self._resources.gpus[0].mask)
                    self._environments[record.name] = replace(environment, record=seen)
                prepare(jobs, self._environments, _say)
            except RigError as error:
                self._refusals[record.name] = error
                raise

    def _serve(self) -> None:
        try:
            with self._keep, Host(self._resources, self._environments) as host:
                self._loop(host)
        except RigError as error:
            self._fault = error.cause
        except OSError as error:
            self._fault = str(error)
        finally:
            self._ended.set()
            with _lock:
                if _agents.get(self._token) is self:
                    del _agents[self._token]

    def _loop(self, host: Host) -> None:
        waiting = defaultdict[Job, deque[Future[LoggedResults]]](deque)
        attempts = defaultdict[Job, list[tuple[Result, str]]](list)
        while not self._ended.is_set():
            with suppress(queue.Empty):
                while True:
                    answers = self._inbox.get(block=not host.busy, timeout=0.2)
                    for answer, request in answers.items():
                        waiting[request.job].append(answer)
                    host.submit(answers.values(), host.scratch)
            finished = host.poll() if host.busy else []
            for result in finished:
                attempts[result.job].append((result, _take_log(result, host.scratch)))
                # A failure in a batch that counts is followed by the attempt that was made alone.
                if not (result.void or result.details.neighbours):
                    waiting[result.job].popleft().set_result(tuple(attempts.pop(result.job)))
            with _lock:
                if not self._tasks and time.monotonic() - self._last_used > _IDLE_SECONDS:
                    self._ended.set()


def _take_log(result: Result, folder: Path) -> str:
    if not result.log:
        return ""
    log = (folder / result.log).read_text(errors="replace")
    (folder / result.log).unlink()
    return log


def _say(message: str) -> None:
    print(message, flush=True)
