"""A child process in which programs run, so that a crash, a hang or a spoilt GPU is only a result.

The job's own process never touches the device, and can therefore fork a clean child at any time.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
import warnings
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ..explain.protocol import CRASH, HANG
from ..explain.short_script import ShortCase
from ..gpu_lock import GpuLock
from ..gpu_memory import GpuMemory
from ..job import Channel, RunningJob
from ..protocol import CRASHED, INFRA_ERROR, SKIP, TIMEOUT
from ..report import Failure, JobReport, failure_of
from .protocol import RandomProgram
from .running import TensorForm
from .trials import Trial, TrialRunner

_COMPILING, _ANSWER, _FAILURE = "compiling", "answer", "failure"
_SECONDS_TO_START = 600.0
_SECONDS_FOR_SCRIPT = 180.0
_LOG_ENDING = 8000


class _ChildEnded(Exception):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.description)
        self.trial = trial


class Sandbox:
    def __init__(self, job: RunningJob) -> None:
        self._job = job
        self._log = job.scratch / "sandbox.log"
        self._child: tuple[int, Connection] | None = None

    def trial(self, program: RandomProgram, backend: str, seconds: float) -> Trial:
        try:
            trial: Trial = self._ask(seconds, "trial", program, backend)
        except _ChildEnded as ended:
            return ended.trial
        return trial

    def forms(self, program: RandomProgram, seconds: float) -> dict[str, list[TensorForm]] | None:
        with contextlib.suppress(_ChildEnded):
            forms: dict[str, list[TensorForm]] | None = self._ask(seconds, "forms", program)
            return forms
        return None

    def reproducer(self, program: RandomProgram, trial: Trial, title: str, seconds: float) -> str:
        case = ShortCase(title, source="", calls=(), hang_seconds=max(int(seconds), 1))
        path, allowed = self._job.scratch / "reproducer.py", seconds + _SECONDS_FOR_SCRIPT
        with contextlib.suppress(_ChildEnded):
            return str(
                self._ask(2 * allowed, "reproducer", program, trial, case, path, time.time() + allowed)
            )
        return ""

    def output(self) -> str:
        """The end of what the child has printed since the last request."""
        return self._log.read_text(errors="replace")[-_LOG_ENDING:]

    def start(self) -> Connection:
        if self._child is None:
            ours, theirs = multiprocessing.Pipe()
            sys.stdout.flush()
            sys.stderr.flush()
            if (pid := os.fork()) == 0:
                ours.close()
                self._serve(theirs)
            theirs.close()
            self._child = pid, ours
            try:
                self._answer(ours, _SECONDS_TO_START)
            except _ChildEnded as ended:
                raise Failure(INFRA_ERROR, f"the process for programs did not start: {ended}") from None
        return self._child[1]

    def stop(self) -> int:
        """End the child, and return its wait status."""
        if self._child is None:
            return 0
        (pid, connection), self._child = self._child, None
        connection.close()
        os.kill(pid, signal.SIGKILL)
        return os.waitpid(pid, 0)[1]

    def _ask(self, seconds: float, method: str, *arguments: Any) -> Any:
        connection = self.start()
        self._log.write_text("")
        connection.send((method, arguments))
        return self._answer(connection, seconds)

    def _answer(self, connection: Connection, seconds: float) -> Any:
        call = None
        while connection.poll(seconds):
            try:
                kind, content, goes_on = connection.recv()
            except (EOFError, OSError):
                raise _ChildEnded(_after_crash(self.stop(), call)) from None
            if not goes_on:
                self.stop()
            if kind == _FAILURE:
                print(self.output())
                raise Failure(*content)
            if kind == _ANSWER:
                return content
            call = content
        self.stop()
        if call is None:
            raise _ChildEnded(Trial(SKIP, f"eager takes more than {seconds:g} s"))
        raise _ChildEnded(Trial(TIMEOUT, f"no result within {seconds:g} s", HANG, HANG, call))

    def _serve(self, connection: Connection) -> NoReturn:
        try:
            log = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
            os.dup2(log, 1)
            os.dup2(log, 2)
            warnings.simplefilter("ignore")
            runner = TrialRunner(_detached(self._job), lambda call: connection.send((_COMPILING, call, True)))
            answer = None
            while True:
                sys.stdout.flush()
                connection.send((_ANSWER, answer, runner.is_sound()))
                method, arguments = connection.recv()
                answer = getattr(runner, method)(*arguments)
        except Exception as error:
            traceback.print_exc()
            # Whatever the program or the compiler raises is an answer, so this is our own or the machine's.
            failure = error if isinstance(error, Failure) else failure_of(error, INFRA_ERROR)
            connection.send((_FAILURE, (failure.status, failure.reason, failure.symptom), False))
        finally:
            os._exit(1)


def _after_crash(wait_status: int, call: int | None) -> Trial:
    if os.WIFSIGNALED(wait_status) and os.WTERMSIG(wait_status) == signal.SIGKILL:
        raise Failure(INFRA_ERROR, "the program's process was killed, most likely for lack of memory")
    how = f"exited with code {os.WEXITSTATUS(wait_status)}"
    if os.WIFSIGNALED(wait_status):
        how = f"was killed by {signal.Signals(os.WTERMSIG(wait_status)).name}"
    if call is None:
        return Trial(SKIP, f"in eager, its process {how}")
    # A write outside a buffer ends a process now by one signal and now by another.
    return Trial(CRASHED, f"its process {how}", CRASH, CRASH, call)


def _detached(job: RunningJob) -> RunningJob:
    """The job without its locks and its channel, which stay with its own process."""
    channel = Channel(None)
    lock = GpuLock(channel.send, GpuMemory(channel.send, channel.wait_for_answer, 0, on_gpu=False))
    return replace(job, gpu_lock=lock, channel=channel, report=JobReport(), compile_threads=1)
