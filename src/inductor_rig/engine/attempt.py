"""One running job: its output, its events and its deadline, and at last its result."""

import copy
import json
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.gpus import Gpu, Reading
from inductor_rig.devices.machine import kills_at_memory_limit
from inductor_rig.engine.forkserver import ForkServer
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.logs import JobLog
from inductor_rig.engine.queue import QueueEntry
from inductor_rig.files import write_atomically
from inductor_rig.results.journal import result_from
from inductor_rig.results.records import PERFORMANCE, Interval, Job, Result, StatusClass
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.scrubbing import Scrubber
from inductor_rig.suites.job_secrets import scrubbed
from inductor_rig.suites.launch import CONTEXT_MEMORY, Launch
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import (
    COOLED_FILE,
    CRASHED,
    INFRA_ERROR,
    TIMEOUT,
    TRACEBACK_FILE,
    CoolDown,
    HoldChanged,
    JobBegan,
    JobFinished,
    MemoryKept,
    MemoryNeeded,
    NextJob,
    NextJobWanted,
    WorkerRequest,
    decode,
    encode,
)

_SECONDS_FOR_DUMP = 1.0
_SECONDS_TO_BEGIN = 600.0
"""What a batch's process may take before its first job, as to collect a file of tests."""


class Attempt:
    """A process and the job that it is running. In a batch, `go_on` moves it to the next job."""

    def __init__(
        self,
        number: int,
        entry: QueueEntry,
        launch: Launch,
        gpu: Gpu,
        lease: JobLease,
        worker_request: WorkerRequest,
        scrubber: Scrubber,
    ) -> None:
        self.number = number
        self.launch = launch
        self.gpu = gpu
        self.lease = lease
        self.worker_request = worker_request
        self.scratch = Path(worker_request.scratch or "")
        self.server: ForkServer | None = None
        self.readers: dict[int, Callable[[bytes], None]] = {}
        self.pid: int | None = None
        self.pinned: frozenset[int] | None = None
        self.started: float | None = None
        self.hold = "away"
        self.lease_changed = False
        """Whether its lease has changed since the last round of scheduling."""
        self.under_load = False
        self.foreign_processes = 0
        self.forked_at = 0.0
        self.start_up_seconds: float | None = None
        """From the fork to the beginning of a batch's first job."""
        self.wants_next_job = False
        self.reserved: QueueEntry | None = None
        """The job of its batch that the process has been promised next."""
        self._earlier_jobs: list[Job] = []
        self._scrubber = scrubber
        self._channel = -1
        self._asked = 0.0
        self._unread = b""
        self._hold_began = 0.0
        self._cooling: tuple[float, float, float] | None = None
        self._began = 0.0
        self._overdue_since: float | None = None
        self._earlier_kills = kills_at_memory_limit()
        self._take_up(entry)

    def _take_up(self, entry: QueueEntry) -> None:
        self.request = entry.request
        self.estimate = entry.estimate
        self.folder = entry.folder
        self.batch = entry.batch
        self.waited_for_memory = 0.0
        self._earlier_job_count = len(self._earlier_jobs)
        self._log = JobLog(entry.folder, entry.request.job, self._scrubber, in_memory=bool(entry.batch))
        self._report: JobFinished | None = None
        self._intervals: list[Interval] = []
        self._waited = 0.0

    @property
    def neighbours(self) -> list[Job]:
        """The jobs of its batch that the process ran before this one."""
        return self._earlier_jobs[: self._earlier_job_count]

    @property
    def has_reported(self) -> bool:
        return self._report is not None

    @property
    def is_overdue(self) -> bool:
        return self._overdue_since is not None

    @property
    def timed(self) -> bool:
        return self.request.job.config.scenario == PERFORMANCE

    @property
    def seconds(self) -> float:
        """Its own time so far. Waiting for the GPU or its memory is the neighbours' doing."""
        waiting = time.time() - self._hold_began if self.hold == "waiting" else 0.0
        return time.monotonic() - self._began - self._waited - waiting if self.started else 0.0

    @property
    def output_ending(self) -> str:
        """The last of what it has printed, without secrets."""
        return self._log.ending()

    def met_memory_limit(self) -> bool:
        """Whether the kernel has ended a process at the container's memory limit since it was admitted."""
        return kills_at_memory_limit() > self._earlier_kills

    def start(self, server: ForkServer) -> None:
        output, their_output = os.pipe()
        self._channel, their_channel = (end.detach() for end in socket.socketpair())
        self.readers = {output: self._write_log, self._channel: self._read_events}
        for descriptor in self.readers:
            os.set_blocking(descriptor, False)
        server.start(self.number, self.worker_request, [their_output, their_channel])
        os.close(their_output)
        os.close(their_channel)

    def _write_log(self, data: bytes) -> None:
        self._log.write(data)

    def note(self, text: str) -> None:
        self._log.write(f"[inductor-rig] {text}\n".encode(errors="replace"))

    def has_started(self, pid: int) -> None:
        self.pid, self.started, self._began = pid, time.time(), time.monotonic()
        self.forked_at = self._began

    def read(self, descriptor: int) -> bool | None:
        """Take what has come: True if anything had, None if nothing ever will again."""
        try:
            data = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            # The job ended without reading an answer.
            return None
        self.readers[descriptor](data)
        return True if data else None

    def _read_events(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                match decode(line):
                    case HoldChanged(hold, at):
                        self._change_hold(hold, at)
                    case MemoryKept(size):
                        self.lease.keep(size + CONTEXT_MEMORY)
                        self.lease_changed = True
                    case MemoryNeeded(size, waits):
                        self._asked, self.lease_changed = time.monotonic(), True
                        self.lease.need(size + CONTEXT_MEMORY, self._asked if waits else None)
                    case CoolDown(celsius, seconds):
                        self._cooling = (celsius, seconds, time.monotonic())
                    case JobFinished() as report:
                        self._report = report
                    case JobBegan():
                        self._began, self._waited = time.monotonic(), 0.0
                        if self.start_up_seconds is None:
                            self.start_up_seconds = self._began - (self.forked_at or self._began)
                    case NextJobWanted():
                        self.wants_next_job = True

    def answer(self) -> None:
        """Let a job that waits for GPU memory go on."""
        self.waited_for_memory += time.monotonic() - self._asked
        if self.wants_next_job:
            self._change_hold("away", time.time())
        else:
            self._send("")

    def lease_for(self, estimate: ResourceEstimate) -> bool:
        """Fit the lease to the process's next job. False while that waits for more GPU memory."""
        if (self.lease.computing, self.lease.held.memory) != (estimate.gpu_memory, estimate.memory):
            has_to_grow = estimate.gpu_memory > self.lease.held.gpu_memory
            self._asked, self.lease_changed = time.monotonic(), True
            self.lease.change_job(estimate, self._asked if has_to_grow else None)
            if has_to_grow:
                self._change_hold("waiting", time.time())
        return self.lease.waiting_since is None

    def name_next_job(self, launch: Launch | None) -> None:
        """Answer a process that wants the next job of its batch."""
        self.wants_next_job = False
        self._send(encode(NextJob(launch.parameters if launch else None)))

    def _send(self, line: str) -> None:
        # If it has died, its fork server says so next.
        with suppress(OSError):
            os.write(self._channel, f"{line}\n".encode())

    def go_on(self, entry: QueueEntry, launch: Launch) -> tuple["Attempt", Result, float]:
        """Give the process its next job. Returns the attempt that has ended, its result and its seconds."""
        self._drain()
        self._change_hold(self.hold, time.time())
        ended, seconds = copy.copy(self), self.seconds
        self._earlier_jobs.append(self.request.job)
        self._take_up(entry)
        self.launch, self.reserved = launch, None
        self.started, self._began = time.time(), time.monotonic()
        self.name_next_job(launch)
        return ended, ended._closed(ended._result(None, "")), seconds

    def _change_hold(self, hold: str, at: float) -> None:
        if self.hold == "waiting":
            self._waited += at - self._hold_began
        elif self.hold != "away":
            self._intervals.append(
                Interval("alone" if self.hold == "alone" else "shared", self._hold_began, at)
            )
        self.hold, self._hold_began = hold, at

    def serve_cooling(self, read: Callable[[Gpu], Reading]) -> None:
        """Let a job that waits for its GPU to cool go on, once it has or the job's patience is spent."""
        if self._cooling:
            celsius, patience, began = self._cooling
            temperature, waited = read(self.gpu).temperature, time.monotonic() - began
            if temperature is None or temperature <= celsius or waited >= patience:
                self._cooling = None
                write_atomically(
                    self.scratch / COOLED_FILE, json.dumps({"celsius": temperature, "seconds": waited})
                )

    def enforce_deadline(self) -> None:
        assert self.server is not None
        if self._overdue_since is not None:
            if time.monotonic() - self._overdue_since > _SECONDS_FOR_DUMP:
                self.server.signal(self.number, signal.SIGKILL)
        elif self.seconds > self._timeout:
            self._overdue_since = time.monotonic()
            self.server.signal(self.number, signal.SIGUSR1)

    @property
    def _timeout(self) -> float:
        timeout = self.request.job.settings.deadline
        is_starting_up = self.worker_request.in_batch and self.start_up_seconds is None
        return max(timeout, _SECONDS_TO_BEGIN) if is_starting_up else timeout

    def finish(self, code: int | None, infra_error: str = "") -> Result:
        """Close the attempt, and give its result.

        `code` is negative for a signal. With an `infra_error`, only a status already reported stands.
        """
        self._drain()
        for descriptor in self.readers:
            os.close(descriptor)
        self.readers = {}
        result = self._result(code, infra_error)
        self._change_hold("away", time.time())
        dump = self.scratch / TRACEBACK_FILE
        return self._closed(result, dump.read_text(errors="replace")[:65536] if dump.exists() else "")

    def _drain(self) -> None:
        for descriptor in self.readers:
            # Bounded, as a process that left the job's group could go on writing.
            for _ in range(64):
                if not self.read(descriptor):
                    break

    def _closed(self, result: Result, tracebacks: str = "") -> Result:
        """`result` with its time, its place and its log, which is closed."""
        # A file for each of 100,000 tests that passed would tell nobody anything.
        if result.status_class not in (StatusClass.PASSED, StatusClass.SKIPPED):
            self._log.save()
        self._log.close(f"{tracebacks}\n[inductor-rig] {result.status} {result.reason}".rstrip() + "\n")
        result = scrubbed(result, self._scrubber)
        details = result.details
        if self.timed:
            details = replace(
                details, compiled_under_load=self.under_load, other_programs=self.foreign_processes
            )
        return replace(
            result,
            details=details,
            started=self.started,
            finished=time.time(),
            gpu=self.gpu.label,
            hardware=self.gpu.name,
            log=self._log.relative_path,
            intervals=tuple(self._intervals),
        )

    def _result(self, code: int | None, infra_error: str) -> Result:
        job = self.request.job
        if self._report is not None:
            try:
                reported = result_from(vars(self._report), job)
            except ValueError as error:
                return Result(job, INFRA_ERROR, f"its report cannot be read: {error}")
            return self.launch.interpret(reported, self.scratch, self._log.ending())
        if infra_error:
            return Result(job, INFRA_ERROR, infra_error)
        if self._overdue_since is not None:
            return Result(job, TIMEOUT, f"no verdict within {self._timeout:g} s")
        details = Details(exit_code=code)
        if code is not None and code < 0:
            return Result(job, CRASHED, f"killed by {_signal_name(-code)}", details=details)
        return Result(job, CRASHED, f"exited with code {code} without a verdict", details=details)


def _signal_name(number: int) -> str:
    return (
        signal.Signals(number).name if number in signal.Signals.__members__.values() else f"signal {number}"
    )
