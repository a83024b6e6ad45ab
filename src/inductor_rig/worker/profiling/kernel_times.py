"""Profiling a few more steps of a job that has passed. Nothing that goes wrong here changes its status."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import time
import traceback
import warnings
from dataclasses import replace
from statistics import median
from typing import Callable, Iterator

import torch

from ..accelerator import Accelerator
from ..job import RunningJob
from ..parameters.protocol import CompileOptions
from ..private_name import torch_is_at_least
from ..protocol import AOT_INDUCTOR, CPP_WRAPPER, FAIL_TO_RUN
from ..report import failure_of
from . import generated, traces
from .protocol import KernelTimes

_SWITCH = "INDUCTOR_RIG_KERNEL_TIMES"
_STEPS, _LONG_STEPS = 5, 3
_LONG_STEP_MS = 100
_PATIENCE_SECONDS = 60

Step = Callable[[], object]


def keep_machine(job: RunningJob) -> None:
    """On the CPU, hold the machine alone from before the timed steps until the job ends.

    There, getting the machine a second time would mean waiting for every other job's compiler. A GPU is
    soon had again, and is let go in between because its profiler is slow to start.
    """
    if job.device == "cpu":
        job.gpu_lock.change_to("alone")


def record(job: RunningJob, prepare_step: Callable[[], Step]) -> None:
    """Profile the step. A job does this last, since a GPU's profiler slows every later launch."""
    details = job.report.details
    if reason := _obstacle(job):
        details.kernel_times = KernelTimes(missing=reason)
        return
    # The engine keeps the last report that it was sent.
    details.kernel_times = KernelTimes(missing="the process crashed or hung under the profiler")
    job.gpu_lock.memory.record_in(details)
    job.channel.send(job.report.as_event())
    began, waited = time.perf_counter(), job.gpu_lock.waited
    try:
        times = _profile(job, prepare_step, median(job.report.metrics["latency"]["samples"]))
    except Exception as error:
        traceback.print_exc()
        times = KernelTimes(missing=f"the profiler failed with {failure_of(error, FAIL_TO_RUN).reason}")
    seconds = time.perf_counter() - began - (job.gpu_lock.waited - waited)
    details.kernel_times = replace(times, seconds=round(seconds, 2))


def _obstacle(job: RunningJob) -> str:
    mode = CompileOptions.of(job.parameters).compile_mode
    if os.environ.get(_SWITCH) == "off":
        return f"{_SWITCH} is off"
    if not torch_is_at_least((2, 4)):
        return f"torch {torch.__version__} is too old; it needs 2.4 or later"
    if job.device == "cpu" and mode in (CPP_WRAPPER, AOT_INDUCTOR):
        return f"the profiler cannot see the C++ kernels that {mode} calls"
    if job.device.upper() not in {activity.name for activity in torch.profiler.supported_activities()}:
        return f"this build of torch has no profiler for {job.device}"
    return ""


def _profile(job: RunningJob, prepare_step: Callable[[], Step], latency: float) -> KernelTimes:
    on_cpu, accelerator = job.device == "cpu", Accelerator(job.device)
    count = _LONG_STEPS if latency > _LONG_STEP_MS else _STEPS
    patience = _PATIENCE_SECONDS + 10 * count * latency / 1e3
    activity = getattr(torch.profiler.ProfilerActivity, job.device.upper())
    warnings.filterwarnings("ignore", ".*Profiler clears events")
    profiler = torch.profiler.profile(activities=[activity], record_shapes=on_cpu)
    with generated.cpp_kernels_labelled() as labels:
        with _ended_after(patience):
            profiler.prepare_trace()
            if not on_cpu:
                # The first launch of a CUDA graph under the profiler instruments it.
                prepare_step()()
            steps = [prepare_step() for _ in range(count)]
            accelerator.synchronize()
        with job.gpu_lock.alone(), _ended_after(patience):
            profiler.start_trace()
            walls = [_milliseconds(step, accelerator) for step in steps]
    with _ended_after(patience):
        profiler.stop_trace()
        # `profiler.events()` would build a tree of Python objects, which takes many times longer.
        events = profiler.profiler.kineto_results.events()
    launches = traces.on_cpu(events, labels) if on_cpu else traces.on_gpu(events, generated.triton_kernels())
    rows, others = traces.table(launches, count)
    if not rows:
        return KernelTimes(missing="the profiler saw no kernel")
    # Tracing slows a GPU's launches and not its kernels, so there the timed steps tell the rest better.
    whole = median(walls) if on_cpu else latency
    return KernelTimes(rows, others, round(max(0.0, whole - others - sum(row[-1] for row in rows)), 4))


def _milliseconds(step: Step, accelerator: Accelerator) -> float:
    began = time.perf_counter()
    step()
    accelerator.synchronize()
    return 1e3 * (time.perf_counter() - began)


@contextlib.contextmanager
def _ended_after(seconds: float) -> Iterator[None]:
    """End the process if the block takes longer. A profiler that hangs would hold on to the GPU."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
