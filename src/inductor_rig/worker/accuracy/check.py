"""The accuracy job: compiled outputs and tensors against a higher-precision reference."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterator

import torch

from .. import torch_names
from ..accelerator import Accelerator
from ..caches import reuse_own_graphs
from ..compare import LIMIT
from ..compiler import Compiler
from ..job import RunningJob
from ..models.inputs import copied_inputs
from ..models.job_model import load
from ..models.load import LoadedModel, switch_off_dropout
from ..models.step import PRECISIONS, Precision, forward_of, has_batch, mark_batch_dynamic
from ..parameters.protocol import CompileOptions, ModelParameters
from ..protocol import EAGER_FAIL_TO_RUN, FAIL_ACCURACY, FAIL_TO_RUN, PASS, is_oom
from ..report import Failure
from ..state import replace_tensors, tensors_in
from ..tensors import named_tensors
from .comparison import CompiledCheck, WorstTensor
from .job_audit import JobAudit
from .reference import EagerRuns, Reference
from .refusals import require_refusals
from .scores import Mismatch

_FEWEST_CPU_THREADS = 2
"""With one thread, Inductor generates no parallel loops and no atomic writes."""
_MOST_CPU_THREADS = 4


def run(job: RunningJob) -> None:
    wanted = ModelParameters.of(job.parameters)
    accelerator = Accelerator(job.device)
    make_repeatable(deterministic=CompileOptions.of(job.parameters).deterministic != "off")
    job.gpu_lock.memory.follow_phases(accelerator)
    compiler = Compiler(job, timed=False)
    loaded = load(job, accelerator)
    job.report.details.notes += loaded.notes
    precision = PRECISIONS[wanted.dtype]
    if not loaded.calls:
        raise _failure_without_calls(job, compiler, loaded, precision)
    dropout_rates = switch_off_dropout(loaded.model)
    # Past this limit Dynamo would leave the later calls to eager.
    torch_names.CACHE_SIZE_LIMIT.set(torch_names.CACHE_SIZE_LIMIT.get() * len(loaded.all_calls))
    eager = EagerRuns(loaded, precision, loaded.needs_backward, job.device, job.alone)
    reference = eager.reference()
    cases = [(eager, reference)]
    if compiler.dynamic and loaded.batch_size > 2:
        cases += _at_a_second_size(eager)
    accelerator.release_memory()
    details = job.report.details
    details.gpu_memory, details.reference, details.score_limit = reference.reserved, reference.name, LIMIT
    job.report.measure("eager_error", reference.calls[0].scorer.relative_error("output"))
    audit = JobAudit(job)
    check = _Check(job, compiler, audit, reference, loaded.compiling_calls)
    job.need_gpu_memory(check.lease)
    try:
        worst = audit.run(lambda: check.compare_cases(cases))
        if dropout_rates and wanted.training and loaded.policy.trains_with_dropout and not worst.reason:
            with_dropout = audit.run(lambda: check.with_dropout(eager, dropout_rates))
            worst = max(worst, with_dropout, key=lambda tensor: tensor.score)
        if not worst.reason:
            details.notes += _refusals(job, loaded, precision, check.compiled[-1])
    finally:
        compiler.record_counters()
        audit.record()
    details.worst_tensor = worst.tensor
    if len(reference.calls) > 1:
        details.calls, details.worst_call = len(reference.calls), loaded.call_number(worst.call)
    job.report.measure("score", worst.score, better="lower")
    if reasons := [reason for reason in (worst.reason, audit.failure()) if reason]:
        raise Failure(FAIL_ACCURACY, "; ".join(reasons), worst.symptom)
    audit.require_complete()
    job.report.status = PASS


def make_repeatable(deterministic: bool) -> None:
    """Take away what would make two runs differ, short of changing the operations that Inductor generates.

    Deterministic algorithms do change them, since they leave every scatter and indexed write to ATen. Eager
    runs under the same setting, so that its error includes the order of its own atomic sums.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    if not deterministic and torch_names.DETERMINISTIC.exists:
        # It keeps Inductor from choosing between kernels that round differently by timing them.
        torch_names.DETERMINISTIC.set(True)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.mkldnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch_names.FALLBACK_RANDOM.set(True)
    # The thread count shapes Inductor's C++, so it must not depend on how busy the machine is.
    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(min(max(cores, _FEWEST_CPU_THREADS), _MOST_CPU_THREADS))


def _refusals(
    job: RunningJob, loaded: LoadedModel, precision: Precision, compiled: Callable[..., Any]
) -> list[str]:
    """A note for each call that raises on both sides. One that raises only in eager fails the job."""
    return require_refusals(loaded, forward_of(loaded.model, precision, job.device), compiled, job.report)


def _failure_without_calls(
    job: RunningJob, compiler: Compiler, loaded: LoadedModel, precision: Precision
) -> Failure:
    """The failure of a model that raises in every call, unless the compiled model hides that."""
    compiled = compiler.compile(forward_of(loaded.model, precision, job.device), loaded)
    _refusals(job, loaded, precision, compiled)
    return Failure(EAGER_FAIL_TO_RUN, loaded.refused_calls[0].reason)


def _at_a_second_size(eager: EagerRuns) -> list[tuple[EagerRuns, Reference]]:
    """The calls with a batch of one fewer, if eager takes them. They show that the kernels are dynamic."""
    loaded = eager.loaded
    kept = [loaded.model, loaded.scope.values()]
    calls = copied_inputs(loaded.calls, kept=kept)
    own = set(map(id, tensors_in(kept)))
    shortened = {
        id(tensor): tensor.detach()[:-1].requires_grad_(tensor.requires_grad)
        for tensor in named_tensors(calls, "").values()
        if id(tensor) not in own and has_batch(tensor, loaded.batch_size)
    }
    calls = replace_tensors(calls, lambda tensor: shortened.get(id(tensor), tensor))
    smaller = replace(eager, loaded=replace(loaded, calls=calls, added_calls=()))
    try:
        return [(smaller, smaller.reference())]
    except Failure as failure:
        if is_oom(failure.status):
            raise
        print(f"only one batch size is checked, as eager refuses another: {failure.reason}")
        return []


@dataclass(frozen=True)
class _Check:
    """The compiled side, with what the job records of it."""

    job: RunningJob
    compiler: Compiler
    audit: JobAudit
    reference: Reference
    """The reference of the model's own calls, without dropout."""
    compiling_calls: int | None
    compiled: list[Callable[..., Any]] = field(default_factory=list)
    """The model, each time that it has been compiled."""

    @property
    def lease(self) -> int:
        """The GPU memory that the compiled side needs."""
        return int(1.25 * self.reference.eager_peak)

    def compare_cases(self, cases: list[tuple[EagerRuns, Reference]]) -> WorstTensor:
        """The worst tensor of one compiled model that takes all the cases, each from the first state."""
        eager = cases[0][0]
        loaded, compiler = eager.loaded, self.compiler
        if loaded.policy.uses_graph_caches:
            reuse_own_graphs()
        forward = compiler.compile(forward_of(loaded.model, eager.precision, eager.device), loaded)
        self.compiled.append(forward)
        sides = []
        for runs, reference in cases:
            if compiler.dynamic:
                mark_batch_dynamic(runs.loaded.all_calls, runs.loaded.batch_size)
            side = CompiledCheck(
                runs,
                forward,
                compiler.cudagraphs,
                self._first_execution,
                self._before_retrial,
                self._before_eager_runs,
            )
            sides.append((side, reference))
        try:
            # All cases are scored before any retrial moves the weights that they were worked out for.
            scored = [sides[0][0].scores(sides[0][1])]
            compilations = compiler.compilations()
            scored += [side.scores(reference) for side, reference in sides[1:]]
            if compiler.dynamic:
                shared = len(cases) if compiler.compilations() == compilations else 1
                details = self.job.report.details
                details.sizes_per_graph = details.sizes_per_graph or shared
            worst_of_cases = (
                side.judge(reference, scores) for (side, reference), scores in zip(sides, scored)
            )
            return max(worst_of_cases, key=lambda tensor: tensor.score)
        except Mismatch as mismatch:
            return WorstTensor.of(mismatch)
        finally:
            self._record([side for side, _ in sides], cases[0][1])

    def with_dropout(self, eager: EagerRuns, rates: list[tuple[Any, str, float]]) -> WorstTensor:
        """The worst tensor with these dropout rates. The model is compiled anew, and draws eager's masks."""
        for owner, name, rate in rates:
            setattr(owner, name, rate)
        self.compiler.record_counters()
        self.compiler.take_new_weights()
        torch_names.DYNAMO_RESET.call()
        self.job.need_gpu_memory(self.lease + self.reference.reserved)
        worst = self.compare_cases([(eager, eager.reference(like=self.reference))])
        self.job.report.details.dropout_checked = True
        return replace(worst, reason=worst.reason and f"with dropout on, {worst.reason}")

    @contextlib.contextmanager
    def _first_execution(self, call: int) -> Iterator[None]:
        """Audit and time the first compiled step of a call, forward and backward."""
        job = self.job
        # The first call is the one that compiles, and meanwhile the neighbours can use the memory.
        makes_room = call == 0 and not job.alone
        if makes_room:
            self.reference.move(to_host=True)
        compilations = self.compiler.compilations()
        began = time.perf_counter() - job.gpu_lock.waited
        with self.audit.watching():
            yield
        if "compilation_latency" not in job.report.metrics:
            seconds = time.perf_counter() - job.gpu_lock.waited - self.audit.seconds - began
            job.report.measure("compilation_latency", seconds, "s", "lower")
        if makes_room:
            self.reference.move(to_host=False)
        self.compiler.require_graph()
        may_compile = self.compiling_calls is None or call < self.compiling_calls
        if not may_compile and self.compiler.compilations() != compilations:
            raise Failure(
                FAIL_TO_RUN, f"in call {call + 1}, the model was compiled again while it was decoding"
            )

    def _before_retrial(self) -> None:
        self._before_eager_runs()
        self.compiler.take_new_weights()

    def _before_eager_runs(self) -> None:
        # They need the memory back that the job gave up after the reference.
        self.job.need_gpu_memory(self.lease + self.reference.reserved)

    def _record(self, sides: list[CompiledCheck], reference: Reference) -> None:
        details = self.job.report.details
        details.trials = max(details.trials, *(side.trials for side in sides))
        notes = [
            *details.notes,
            *reference.notes,
            *(note for side in sides for note in side.notes),
        ]
        details.notes = list(dict.fromkeys(notes))
