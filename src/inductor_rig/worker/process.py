"""A worker's process, from its request to its exit."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, Mapping, NoReturn

from .batch import Batch
from .gpu_lock import GpuLock
from .gpu_memory import GpuMemory
from .job import Channel, RunningJob, load_file
from .parameters.protocol import misspelt_keys
from .protocol import INFRA_ERROR, PASS, RUNNERS, TRACEBACK_FILE, HoldChanged, WorkerRequest
from .report import Failure, JobReport


def run(fields: Mapping[str, Any]) -> NoReturn:
    request = WorkerRequest.of(fields)
    channel = Channel(request.channel)
    memory = GpuMemory(channel.send, channel.wait_for_answer, request.gpu_memory, request.device != "cpu")
    first = RunningJob(
        request.parameters,
        request.device,
        Path(request.scratch or "."),
        request.compile_threads,
        request.alone,
        GpuLock(channel.send, memory, request.machine_lock, request.gpu_lock, request.timing_cpus),
        JobReport(),
        channel,
    )
    batch = Batch(first, request.in_batch)
    _prepare_process(request)
    with _exiting_at_once(), batch.catching_failure():
        if misspelt := misspelt_keys(fields):
            raise Failure(INFRA_ERROR, f"the job has no setting called {misspelt[0]}")
        first.gpu_lock.change_to("shared")
        for name in request.imports:
            importlib.import_module(name)
        _run_jobs(_runner(request.runner), batch)
    batch.report()
    # The lock itself goes with the process, so that the driver's teardown disturbs no timing.
    channel.send(HoldChanged("away", time.time()))
    _exit(int(batch.job.report.status != PASS))


def _run_jobs(runner: ModuleType, batch: Batch) -> None:
    if hasattr(runner, "run_batch"):
        runner.run_batch(batch)
        return
    for job in batch:
        with batch.catching_failure():
            runner.run(job)


@contextlib.contextmanager
def _exiting_at_once() -> Iterator[None]:
    """An exit is no result, whatever its code."""
    try:
        yield
    except SystemExit as exit_request:
        traceback.print_exc()
        _exit(exit_request.code if isinstance(exit_request.code, int) else int(bool(exit_request.code)))


def _prepare_process(request: WorkerRequest) -> None:
    os.environ.update(request.variables)
    tempfile.tempdir = None
    faulthandler.enable()
    if request.scratch:
        # A file of its own, which a flood of output cannot push out of the log.
        dump = os.open(Path(request.scratch, TRACEBACK_FILE), os.O_WRONLY | os.O_CREAT, 0o644)
        faulthandler.register(signal.SIGUSR1, dump)
    # The compiler makes millions of long-lived objects, and at the default thresholds spends a good part
    # of its time looking through them for cycles.
    gc.set_threshold(200_000, 20, 100)


def _runner(name: str) -> ModuleType:
    return (
        load_file(name) if name.endswith(".py") else importlib.import_module(f".{RUNNERS[name]}", __package__)
    )


def _exit(code: int) -> NoReturn:
    # Tearing down torch and the driver in good order takes seconds, and can hang.
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code & 0xFF)
