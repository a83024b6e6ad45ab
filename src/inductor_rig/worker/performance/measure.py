"""The performance job, by upstream's timing protocol: warm both sides up, then time them in turn."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from statistics import median
from typing import Any, Callable

import torch

from .. import compile_cost, timings
from ..accelerator import Accelerator, reseed
from ..compile_cost import CpuUse
from ..compiler import Compiler
from ..job import RunningJob
from ..models.job_model import load
from ..models.load import LoadedModel
from ..models.step import (
    PRECISIONS,
    Buffers,
    ModelStep,
    Precision,
    begin_step,
    forward_of,
    fresh_inputs,
    mean,
)
from ..parameters.protocol import ModelParameters, WorkerRecipe
from ..profiling import kernel_times
from ..protocol import EAGER_FAIL_TO_RUN, FAIL_TO_RUN, PASS
from ..report import Failure, blamed_as
from ..snapshot import Snapshot
from .sanity_check import OutputSample, require_close_to_eager
from .timing_settings import apply_timing_settings, record_protocol

_WARM_UP_STEPS = 5
_TIMED_STEPS = 30
# Thirty steps of some microseconds end before the process has reached its steady speed, and one disturbance
# covers them all. Processes then differ by far more than the 5% that `pr` must tell.
_REPEATED_SAMPLE_SECONDS = 0.015
# The kernels are the same at any rate. At this one the weights stay put, so that the last timed step
# can still be checked against the first eager one.
_LEARNING_RATE = 1e-12


@dataclass(frozen=True)
class Side:
    """The eager or the compiled way to do one whole step."""

    step: ModelStep
    update: Callable[[], object]
    accelerator: Accelerator
    dynamic: bool = False

    def _prepared_inputs(self) -> Any:
        inputs = fresh_inputs(self.step.loaded, self.dynamic)
        reseed()
        begin_step()
        return inputs

    def timed(self) -> float:
        inputs = self._prepared_inputs()
        self.accelerator.synchronize()
        began = time.perf_counter()
        self.step(inputs)
        self.update()
        self.accelerator.synchronize()
        return time.perf_counter() - began

    def prepared(self) -> Callable[[], None]:
        """One more step, whose inputs are made now."""
        inputs = self._prepared_inputs()

        def step() -> None:
            begin_step()
            self.step(inputs)
            self.update()

        return step

    def sample(self, state: Buffers | Snapshot) -> OutputSample:
        """A sample of what one more step gives, when it starts from `state`."""
        state.restore()
        inputs = self._prepared_inputs()
        return OutputSample.of(self.step.observed(self.step(inputs), inputs))

    def free_gradients(self) -> None:
        """Drop the gradients, unless the step runs backward itself and so has them as its state."""
        if self.step.training:
            self.step.loaded.model.zero_grad(set_to_none=True)

    def warm_up(self) -> tuple[float, float]:
        """Take the first steps. Returns their seconds, and their peak memory in GB."""
        self.free_gradients()
        self.accelerator.reset_peak()
        return sum(self.timed() for _ in range(_WARM_UP_STEPS)), self.accelerator.peak() / 1e9


def run(job: RunningJob) -> None:
    wanted = ModelParameters.of(job.parameters)
    precision = PRECISIONS[wanted.dtype]
    accelerator = Accelerator(job.device)
    apply_timing_settings()
    job.gpu_lock.memory.follow_phases(accelerator)
    compiler = Compiler(job, timed=True)
    loaded = load(job, accelerator, timed=True)
    if job.device == "cpu":
        job.report.details.threads = torch.get_num_threads()
    eager, compiled = _sides(job, compiler, loaded, precision, loaded.needs_backward)
    try:
        _measure(job, compiler, eager, compiled)
    finally:
        compiler.record_counters()
        record_protocol(job.report, precision, compiler.operations)
    job.report.status = PASS
    kernel_times.record(job, compiled.prepared)


def _sides(
    job: RunningJob, compiler: Compiler, loaded: LoadedModel, precision: Precision, training: bool
) -> tuple[Side, Side]:
    forward = forward_of(loaded.model, precision, job.device)
    # As upstream: weights are updated on `cuda` only, and only Adam's step is compiled.
    recipe = WorkerRecipe.of(ModelParameters.of(job.parameters).recipe)
    kind = recipe.optimizer if training and job.device == "cuda" else "none"
    optimizer = _optimizer(kind, loaded.model, precision)

    def update() -> None:
        if optimizer:
            optimizer.step()

    accelerator = Accelerator(job.device)
    compiled_step = ModelStep(loaded, compiler.compile(forward, loaded), training, mean)
    compiled_update = compiler.compile_aside(update) if kind == "adam" else update
    return (
        Side(ModelStep(loaded, forward, training, mean), update, accelerator),
        Side(compiled_step, compiled_update, accelerator, compiler.dynamic),
    )


def _optimizer(kind: str, model: Any, precision: Precision) -> Any:
    parameters = [weight for weight in model.parameters() if weight.requires_grad]
    if kind == "none" or not parameters:
        return None
    if kind == "sgd":
        return torch.optim.SGD(parameters, lr=_LEARNING_RATE, foreach=True)
    # Adam's default is 0 in float16, and would turn every zero gradient into NaN.
    epsilon = 1e-4 if precision.weights == torch.float16 else 1e-8
    return torch.optim.Adam(parameters, lr=_LEARNING_RATE, eps=epsilon, capturable=True, foreach=True)


def _saved_state(side: Side) -> Buffers | Snapshot:
    """What a step may change, kept on the host so that it does not count in the GPU's peak memory."""
    loaded = side.step.loaded
    if not loaded.writes_state:
        return Buffers(loaded.model)
    side.free_gradients()
    return loaded.snapshot(device="cpu")


def _least_sample_seconds(job: RunningJob, loaded: LoadedModel) -> float:
    # So many steps could take a model that writes its state past the end of its own cache.
    if ModelParameters.of(job.parameters).repeats_short_steps and not loaded.writes_state:
        return _REPEATED_SAMPLE_SECONDS
    return 0.0


def _timed_pair(eager: Side, compiled: Side, least_seconds: float) -> tuple[float, float]:
    """The milliseconds of an eager and a compiled step, as the medians of the pairs that fill this time."""
    deadline = time.perf_counter() + least_seconds
    pairs = [(eager.timed(), compiled.timed())]
    while time.perf_counter() < deadline:
        pairs.append((eager.timed(), compiled.timed()))
    return 1e3 * median(pair[0] for pair in pairs), 1e3 * median(pair[1] for pair in pairs)


def _measure(job: RunningJob, compiler: Compiler, eager: Side, compiled: Side) -> None:
    with blamed_as(EAGER_FAIL_TO_RUN):
        began = CpuUse.now()
        eager_seconds, eager_peak = eager.warm_up()
        eager_use = CpuUse.now().since(began)
        state = _saved_state(eager)
        variation = OutputSample.of_variation(eager.step, job.device)
        expected = eager.sample(state)
    eager.free_gradients()
    # The timed steps need room for both sides at once, as a CUDA graph keeps its memory to itself.
    job.need_gpu_memory(2 * eager.accelerator.peak_reserved() - eager.accelerator.empty_cache())
    waited, began = job.gpu_lock.waited, CpuUse.now()
    compiled_seconds, compiled_peak = compiled.warm_up()
    compile_cost.record(job.report, eager_use, CpuUse.now().since(began), job.compile_threads)
    compiler.require_graph()
    measure = job.report.measure
    measure(
        "compilation_latency", compiled_seconds - (job.gpu_lock.waited - waited) - eager_seconds, "s", "lower"
    )
    if eager_peak and compiled_peak:
        measure("eager_peak_mem", eager_peak, "GB", "lower")
        measure("dynamo_peak_mem", compiled_peak, "GB", "lower")
        measure("compression_ratio", eager_peak / compiled_peak, "x", "higher")

    compilations = compiler.compilations()
    least_seconds = _least_sample_seconds(job, eager.step.loaded)
    kernel_times.keep_machine(job)
    with job.gpu_lock.alone():
        job.report.details.timed_on_cpus = sorted(os.sched_getaffinity(0))
        pairs = [_timed_pair(eager, compiled, least_seconds) for _ in range(_TIMED_STEPS)]
    if compiler.compilations() != compilations:
        raise Failure(FAIL_TO_RUN, "the model was compiled again while it was being timed")
    require_close_to_eager(compiled.sample(state), expected, variation)
    timings.record(job.report, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
