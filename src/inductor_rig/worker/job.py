"""One job's process, from its request to its report."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping, NoReturn

from . import builds
from .checks.toolchain import require_toolchain
from .details.protocol import Cooling
from .gpu_lock import GpuLock
from .gpu_memory import GpuMemory
from .parameters.protocol import misspelt_keys
from .protocol import (
    COOLED_FILE,
    FAIL_ACCURACY,
    FAIL_TO_RUN,
    FINISHED,
    INFRA_ERROR,
    PASS,
    RUNNERS,
    TRACEBACK_FILE,
    CoolDown,
    HoldChanged,
    JobEvent,
    WorkerRequest,
    encode,
)
from .report import Failure, JobReport, failure_of
from .vector_isa import check_vector_isa


@dataclass(frozen=True)
class RunningJob:
    """What a runner gets. It fills in `report` as it goes, so that a failure keeps what was learnt."""

    parameters: Mapping[str, Any]
    device: str
    """As torch calls it, so `cuda` on AMD too."""
    scratch: Path
    compile_threads: int
    alone: bool
    """No neighbour can be the cause if the memory runs out."""
    gpu_lock: GpuLock
    report: JobReport
    channel: Channel
    on_wrong_kernel: Callable[[Any], None] | None = None
    """The audit calls it with each wrong launch. `explain` sets it."""

    def need_gpu_memory(self, size: int) -> None:
        """Lease this much from now on. For more than before, it may have to wait."""
        self.gpu_lock.need_memory(size)

    def cool_down(self, celsius: float, seconds: float) -> None:
        """Wait until the GPU is no warmer than `celsius`, or `seconds` have passed."""
        answer = self.scratch / COOLED_FILE
        if self.channel.is_connected and self.device != "cpu":
            # Only the engine can read every vendor's sensors.
            self.channel.send(CoolDown(celsius, seconds))
            while not answer.exists():
                time.sleep(0.05)
            self.report.details.cool_down = Cooling.of(json.loads(answer.read_text()))
            answer.unlink()


class Channel:
    """Events for the engine, one JSON object a line. A job started by hand has none."""

    def __init__(self, descriptor: int | None) -> None:
        self.is_connected = descriptor is not None
        self._file = None
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
            self._file = os.fdopen(descriptor, "w")

    def send(self, event: JobEvent) -> None:
        if self._file:
            self._file.write(encode(event) + "\n")
            self._file.flush()

    def wait_for_answer(self) -> None:
        if self._file:
            os.read(self._file.fileno(), 1)


def run(fields: Mapping[str, Any]) -> NoReturn:
    request = WorkerRequest.of(fields)
    channel = Channel(request.channel)
    memory = GpuMemory(channel.send, channel.wait_for_answer, request.gpu_memory, request.device != "cpu")
    job = RunningJob(
        request.parameters,
        request.device,
        Path(request.scratch or "."),
        request.compile_threads,
        request.alone,
        GpuLock(channel.send, memory, request.machine_lock, request.gpu_lock, request.timing_cpus),
        JobReport(),
        channel,
    )
    _prepare_process(request)
    with _reporting_failure(job.report):
        if misspelt := misspelt_keys(fields):
            raise Failure(INFRA_ERROR, f"the job has no setting called {misspelt[0]}")
        job.gpu_lock.change_to("shared")
        for name in request.imports:
            importlib.import_module(name)
        _runner(request.runner).run(job)
    with _reporting_failure(job.report):
        _rule_out_the_machine(job)
    if not channel.is_connected:
        print(f"{job.report.status}: {job.report.reason}".rstrip(": "), file=sys.stderr)
    memory.record_in(job.report.details)
    channel.send(job.report.as_event())
    # The lock itself goes with the process, so that the driver's teardown disturbs no timing.
    channel.send(HoldChanged("away", time.time()))
    _exit(int(job.report.status != PASS))


@contextlib.contextmanager
def _reporting_failure(report: JobReport) -> Iterator[None]:
    try:
        yield
    except SystemExit as exit_request:
        # An exit is no result, whatever its code.
        traceback.print_exc()
        _exit(exit_request.code if isinstance(exit_request.code, int) else int(bool(exit_request.code)))
    except Exception as error:
        failure = error if isinstance(error, Failure) else failure_of(error, FAIL_TO_RUN)
        if cause := (failure.__cause__ if failure is error else error):
            traceback.print_exception(type(cause), cause, cause.__traceback__)
        report.fail(failure)


def _rule_out_the_machine(job: RunningJob) -> None:
    """Raise if the job's status may be due to the machine's compiler, and not to the stack."""
    if job.report.status == FAIL_TO_RUN and builds.failures:
        require_toolchain(job.device)
    elif job.report.status in (PASS, FAIL_ACCURACY, FINISHED) and job.device == "cpu":
        check_vector_isa(job.report)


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


def load_file(path: str) -> ModuleType:
    """Import a user's file, which may import its neighbours, under a name that hides no package."""
    name = "inductor_rig_file_" + "".join(letter if letter.isalnum() else "_" for letter in path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.path.append(str(Path(path).parent))
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _exit(code: int) -> NoReturn:
    # Tearing down torch and the driver in good order takes seconds, and can hang.
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code & 0xFF)
