"""The jobs that one process runs in turn. For most harnesses that is a single job."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import traceback
from collections import deque
from dataclasses import replace
from typing import Any, Iterator, Mapping, Optional

from . import builds
from .checks.toolchain import require_toolchain
from .job import RunningJob
from .protocol import (
    FAIL_ACCURACY,
    FAIL_TO_RUN,
    FINISHED,
    NEIGHBOURS_FILE,
    PASS,
    UNEVENTFUL_STATUSES,
    JobBegan,
    is_oom,
)
from .report import Failure, JobReport, failure_of
from .vector_isa import check_vector_isa

Parameters = Optional[Mapping[str, Any]]


class Batch:
    """Gives each job in turn, and reports it when the next is asked for.

    A runner's `run(job)` is called for each. One that needs the loop inside its own code, as pytest does,
    defines `run_batch(batch)` instead.
    """

    def __init__(self, first: RunningJob, takes_more: bool) -> None:
        self.job = first
        """The job that is running, or will be the first to."""
        self._takes_more = takes_more
        neighbours = first.scratch / NEIGHBOURS_FILE
        unreported = json.loads(neighbours.read_text()) if takes_more and neighbours.exists() else []
        self._given = deque([*unreported, first.parameters])
        self._reserved: list[Parameters] = []
        self._pid = os.getpid()
        self._is_reported = False
        self._is_gpu_spoilt = False
        self._has_last_job_failed = False

    def __iter__(self) -> Iterator[RunningJob]:
        parameters: Parameters = self._given.popleft()
        while parameters is not None:
            self.job, self._is_reported = replace(self.job, parameters=parameters, report=JobReport()), False
            if self._takes_more:
                self.job.channel.send(JobBegan())
            yield self.job
            parameters = self._given.popleft() if self._given else self._report_and_take_next()
            if parameters is not None:
                self.job = replace(self.job, has_neighbours=True)

    def upcoming(self) -> Parameters:
        """The parameters of the job after this one, which is reserved for this process from now on."""
        if self._given:
            return self._given[0]
        if not self._reserved:
            self._reserved = [self.job.channel.next_job() if self._may_go_on() else None]
        return self._reserved[0]

    @contextlib.contextmanager
    def catching_failure(self) -> Iterator[None]:
        """Turn an exception into the status of the job that is running."""
        try:
            yield
        except Exception as error:
            failure = error if isinstance(error, Failure) else failure_of(error, FAIL_TO_RUN)
            if cause := (failure.__cause__ if failure is error else error):
                traceback.print_exception(type(cause), cause, cause.__traceback__)
            self.job.report.fail(failure)

    def report(self) -> None:
        """Send the running job's report, unless that has been done."""
        if os.getpid() != self._pid:
            # A job has forked, and its child has come back here.
            os._exit(0)
        if self._is_reported:
            return
        self._is_reported = True
        job = self.job
        with self.catching_failure():
            if self._takes_more:
                self._check_gpu()
            _rule_out_the_machine(job)
        if not job.channel.is_connected:
            print(f"{job.report.status}: {job.report.reason}".rstrip(": "), file=sys.stderr)
        job.gpu_lock.memory.record_in(job.report.details)
        job.channel.send(job.report.as_event())

    def _report_and_take_next(self) -> Parameters:
        self.report()
        if self._reserved == [None] or not self._may_go_on():
            return None
        self._has_last_job_failed = self.job.report.status not in UNEVENTFUL_STATUSES
        self._reserved = []
        # Otherwise a job that wants the GPU to itself would wait for the whole batch.
        with self.job.gpu_lock.between_jobs():
            return self.job.channel.next_job()

    def _may_go_on(self) -> bool:
        """Whether the process is fit for another job, now that this one has its status."""
        status = self.job.report.status
        # An earlier job may have left it in a state that fails every later one.
        fails_again = self._has_last_job_failed and status not in UNEVENTFUL_STATUSES
        return self._takes_more and not (fails_again or self._is_gpu_spoilt or is_oom(status))

    def _check_gpu(self) -> None:
        """Raise if a job that seemed to pass has left an error on the GPU, which the next would meet."""
        api = getattr(sys.modules.get("torch"), self.job.device, None)
        if self.job.device == "cpu" or api is None or not api.is_initialized():
            return
        try:
            api.synchronize()
        except RuntimeError:
            self._is_gpu_spoilt = True
            if self.job.report.status in UNEVENTFUL_STATUSES:
                raise


def _rule_out_the_machine(job: RunningJob) -> None:
    """Raise if the job's status may be due to the machine's compiler, and not to the stack."""
    if job.report.status == FAIL_TO_RUN and builds.failures:
        require_toolchain(job.device)
    elif job.report.status in (PASS, FAIL_ACCURACY, FINISHED) and job.device == "cpu":
        check_vector_isa(job.report)
