"""The kernel job: one operator as eager, `torch.compile` and a Triton kernel, checked and then timed."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from statistics import median
from typing import Any, Callable, Iterator, Mapping, Sequence

import torch

from .. import timings, torch_names
from ..accelerator import Accelerator, reseed
from ..compare import LIMIT, Tolerance, compare, computable, error_floors
from ..compiler import Compiler, why_no_graph
from ..float64 import widened
from ..job import RunningJob, load_file
from ..parameters.protocol import KernelParameters
from ..protocol import (
    EAGER_FAIL_TO_RUN,
    FAIL_ACCURACY,
    FAIL_TO_RUN,
    INFRA_ERROR,
    MODEL_FAIL_TO_LOAD,
    NOT_COMPILED,
    PASS,
)
from ..report import Failure, blamed_as
from . import tuning
from .event_times import FLUSH_BYTES, event_times

EAGER, COMPILED, TRITON = "eager", "torch_compile", "triton"


class OperatorCheck:
    """One operator with its providers: eager, `torch.compile` and its own Triton kernel."""

    def __init__(self, job: RunningJob) -> None:
        self._wanted = wanted = KernelParameters.of(job.parameters)
        self._job = job
        self._timed = wanted.timed
        self._accelerator = Accelerator(job.device)
        self._compiler = Compiler(job, self._timed)
        with blamed_as(INFRA_ERROR):
            job.report.details.device = self._accelerator.identity()
        job.gpu_lock.settle = self._accelerator.synchronize
        with blamed_as(MODEL_FAIL_TO_LOAD):
            self._operator = getattr(load_file(wanted.path), wanted.operator)()
            self.shapes = list(self._operator.shapes) if self._timed else []
            self.check_shapes = list(self._operator.check_shapes)
        if not self.check_shapes or (self._timed and not self.shapes):
            raise Failure(MODEL_FAIL_TO_LOAD, "the operator has no shapes")
        # Each timed shape is compiled for itself, and those that are only checked share one kernel.
        torch_names.CACHE_SIZE_LIMIT.set(256)
        self._providers = {
            EAGER: self._operator.eager,
            COMPILED: torch.compile(self._operator.eager, fullgraph=True, dynamic=not self._timed),
            TRITON: self._operator.kernel,
        }

    def _inputs(self, shape: Sequence[int]) -> Any:
        reseed()
        dtype = getattr(torch, self._wanted.dtype)
        return self._operator.inputs(shape, dtype=dtype, device=self._job.device)

    def check(self, shape: Sequence[int]) -> Iterator[Failure]:
        """Compare every provider with eager in float64. This is also what compiles and tunes them."""
        # Every call gets its own copy of the inputs. An operator that works in place returns one of them,
        # and each provider's output would then be the very tensor that it is compared with.
        with blamed_as(EAGER_FAIL_TO_RUN):
            inputs = list(self._inputs(shape))
            exact = self._operator.eager(*widened(_copies_of(inputs)))
            eager = self._operator.eager(*_copies_of(inputs))
        tolerance = tolerance_of(self._operator, self._wanted.dtype, eager.dtype)
        for name, provider in self._providers.items():
            provider(*_copies_of(inputs))
            own_inputs = _copies_of(inputs)
            with _empty_tensors_poisoned() if name == TRITON else contextlib.nullcontext():
                output = provider(*own_inputs)
            fault = fault_in(output, eager, exact, tolerance)
            self._job.report.measure(_metric(name, shape, "accuracy"), float(not fault), "", "higher")
            if fault:
                yield Failure(FAIL_ACCURACY, f"{name} at {_label(shape)}: {fault}")
        if not self._compiler.compilations():
            raise Failure(NOT_COMPILED, f"no operation reached the compiler: {why_no_graph()}")

    def record(self) -> None:
        """Time every provider at every shape. The last shape gives the job's own latency and speedup."""
        report, compilations = self._job.report, self._compiler.compilations()
        flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=self._job.device)
        for shape in self.shapes:
            inputs = self._inputs(shape)
            tensors = filter(torch.is_tensor, [*inputs, self._operator.eager(*inputs)])
            moved = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
            samples = self._latencies(inputs, flush.zero_)
            for name, latencies in samples.items():
                middle = median(latencies)
                report.measure(_metric(name, shape, "latency"), latencies, "ms", "lower")
                report.measure(_metric(name, shape, "bandwidth"), moved / middle / 1e6, "GB/s", "higher")
                if hasattr(self._operator, "flops"):
                    rate = self._operator.flops(shape) / middle / 1e9
                    report.measure(_metric(name, shape, "tflops"), rate, "TFLOP/s", "higher")
                if name != EAGER:
                    speedup = median(samples[EAGER]) / middle
                    report.measure(_metric(name, shape, "speedup"), speedup, "x", "higher")
        if self._compiler.compilations() != compilations:
            raise Failure(FAIL_TO_RUN, "the operator was compiled again while it was being timed")
        timings.record(report, samples[EAGER], samples[TRITON])
        report.details.batch_size = _label(shape)

    def _latencies(self, inputs: Sequence[Any], flush: Callable[[], object]) -> dict[str, list[float]]:
        calls = [functools.partial(provider, *inputs) for provider in self._providers.values()]
        return dict(zip(self._providers, event_times(calls, flush, self._job.device)))


def run(job: RunningJob) -> None:
    torch.set_grad_enabled(False)
    try:
        import triton  # noqa: F401
    except ModuleNotFoundError:
        raise Failure(FAIL_TO_RUN, "this Python has no Triton; install it, or leave --python out") from None
    with tuning.tuning(job):
        operator = OperatorCheck(job)
        with tuning.beside_other_jobs(job):
            shapes = operator.check_shapes + operator.shapes
            failures = [failure for shape in shapes for failure in operator.check(shape)]
        if failures:
            raise failures[0]
        if operator.shapes:
            with tuning.recording(job):
                operator.record()
    job.report.details.gpu_memory = Accelerator(job.device).peak_reserved()
    job.report.status = PASS


def _copies_of(inputs: list[Any]) -> list[Any]:
    """The same inputs with new tensors, which keep their strides and share memory where the old ones do."""
    copied: dict[int, Any] = {}
    return [copy.deepcopy(value, copied) if torch.is_tensor(value) else value for value in inputs]


@contextlib.contextmanager
def _empty_tensors_poisoned() -> Iterator[None]:
    """Fill new tensors with NaN, or a kernel that skips elements could get an earlier, right answer."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def tolerance_of(operator: Any, job_dtype: str, output_dtype: Any) -> Tolerance:
    """The operator's own limit for each element, or else that of its output's dtype."""
    own = getattr(operator, "tolerance", None)
    if isinstance(own, Mapping):
        own = own[job_dtype]
    limit = error_floors(output_dtype).operator if own is None else max(own, sys.float_info.min)
    by_rows = getattr(operator, "compare_by_rows", False)
    return Tolerance(limit / LIMIT, peak_allowance=1, by_rows=by_rows, is_fixed=own is not None)


def fault_in(output: Any, eager: Any, exact: Any, tolerance: Tolerance) -> str:
    """What is wrong with a provider's output, if anything."""
    if not torch.is_tensor(output):
        return f"it returned {type(output).__name__}, not a tensor"
    outcome = compare(output, eager, exact, tolerance)
    if not outcome.is_wrong:
        return ""
    has_new_nans = computable(output).isnan().sum() > computable(eager).isnan().sum()
    remark = "; an element that is never written is NaN" if has_new_nans else ""
    return f"its output {outcome.description}{remark}"


def _label(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _metric(provider: str, shape: Sequence[int], quantity: str) -> str:
    return f"{provider}/{_label(shape)}/{quantity}"
