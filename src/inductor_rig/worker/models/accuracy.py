"""The accuracy job: compiled outputs and tensors against a higher-precision reference."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from typing import Any, Callable

import torch

from ..accelerator import Accelerator, reseed
from ..compiler import Compiler
from ..job import RunningJob
from ..protocol import FAIL_ACCURACY, PASS, ModelParameters, is_oom
from ..report import Failure
from .load import switch_off_dropout
from .reference import EagerRuns, Reference, nudge
from .scores import LIMIT, Size
from .step import PRECISIONS, Buffers, ModelStep, begin_step, forward_of, fresh_inputs, load, projection
from .tensors import map_tensors

# Cudagraphs warm up in the first step and record in the second. Only the third is a pure replay.
_CUDAGRAPH_STEPS = 3
_CPU_THREADS = 4
_MORE_TRIALS = 4
_WEIGHT_SHIFT = 0.05


def run(job: RunningJob) -> None:
    wanted = ModelParameters.of(job.parameters)
    precision, training = PRECISIONS[wanted.dtype], wanted.training
    accelerator = Accelerator(job.device)
    _make_repeatable()
    compiler = Compiler(job, timed=False)
    loaded = load(job, accelerator)
    switch_off_dropout(loaded.model)
    eager = EagerRuns(job, loaded, precision, training)
    cases = [(eager, eager.expectation())]
    if compiler.dynamic and loaded.batch_size > 2:
        cases += _at_a_second_size(eager)
    first = cases[0][1]
    accelerator.release_memory()
    lease = int(1.25 * first.eager_peak)
    job.need_gpu_memory(lease)
    job.report.details.update(reference=first.reference, score_limit=LIMIT)
    job.report.measure("eager_error", first.scorer.relative_error("output"))
    forward = compiler.compile(
        forward_of(loaded.model, precision, job.device), loaded.batch_size, loaded.model
    )
    try:
        score, name = _Check(job, compiler, forward, Buffers(loaded.model), lease).worst(cases)
    finally:
        compiler.record_counters()
    job.report.details["worst_tensor"] = name
    job.report.measure("score", score, better="lower")
    if score > LIMIT:
        raise Failure(FAIL_ACCURACY, f"{name} has {score:.1f} times eager's error; the limit is {LIMIT:g}")
    job.report.status = PASS


def _make_repeatable() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch._inductor.config.fallback_random = True
    # The thread count shapes Inductor's C++, so it must not depend on how busy the machine is.
    torch.set_num_threads(min(_CPU_THREADS, len(os.sched_getaffinity(0))))


def _at_a_second_size(eager: EagerRuns) -> list[tuple[EagerRuns, Reference]]:
    """Only that shows that the kernels are really dynamic. Not every model accepts one."""
    loaded = eager.loaded

    def shorten(tensor: Any) -> Any:
        return tensor[:-1] if tensor.dim() and len(tensor) == loaded.batch_size else tensor

    smaller = replace(eager, loaded=replace(loaded, inputs=map_tensors(loaded.inputs, shorten)))
    try:
        return [(smaller, smaller.expectation())]
    except Failure as failure:
        if is_oom(failure.status):
            raise
        print(f"only one batch size is checked, as eager refuses another: {failure.reason}")
        return []


@dataclass(frozen=True)
class _Check:
    job: RunningJob
    compiler: Compiler
    forward: Callable[..., Any]
    buffers: Buffers
    lease: int
    """The card memory that the compiled side has asked for."""

    def worst(self, cases: list[tuple[EagerRuns, Reference]]) -> tuple[float, str]:
        # All cases are scored before any trial moves the weights that they were worked out for.
        scored = [self.scores(*cases[0])]
        compilations = self.compiler.compilations()
        scored += [self.scores(*case) for case in cases[1:]]
        if self.compiler.dynamic:
            shared = len(cases) if self.compiler.compilations() == compilations else 1
            self.job.report.details["sizes_per_graph"] = shared
        lasting = (self.lasting(*case, scores) for case, scores in zip(cases, scored))
        return max((score, name) for scores in lasting for name, score in scores.items())

    def scores(self, eager: EagerRuns, expected: Reference) -> dict[str, float]:
        """Each tensor's worst score over identical steps."""
        step = ModelStep(eager.loaded, self.forward, eager.training, projection, expected.loss_scale)
        steps = [
            self._scored_step(step, expected)
            for _ in range(_CUDAGRAPH_STEPS if self.compiler.cudagraphs else 1)
        ]
        if any(score > LIMIT for score, _ in steps[-1].values()):
            steps.append(self._scored_step(step, expected))
        worst = {name: max((each[name] for each in steps), key=lambda pair: pair[0]) for name in steps[0]}
        print(_table(expected, worst))
        for name, (score, _) in worst.items():
            if score > LIMIT and min(each[name][0] for each in steps) < score / 2:
                raise Failure(FAIL_ACCURACY, f"{name} is wrong in some of {len(steps)} identical steps")
        return {name: score for name, (score, _) in worst.items()}

    def lasting(self, eager: EagerRuns, expected: Reference, scores: dict[str, float]) -> dict[str, float]:
        """The scores, less the errors that go away when the weights move a little.

        Where a ReLU's input is within rounding of 0, either side may rightly get the other slope, and a
        whole row of a gradient changes. So may an argmax near a tie. That depends on the very weights,
        and a miscompile does not.
        """
        for trial in range(1, _MORE_TRIALS + 1):
            over = [name for name, score in scores.items() if score > LIMIT]
            if not over or not all(map(expected.scorer.may_jump, over)):
                break
            print(f"trying {len(over)} tensors again, with other weights")
            self.job.report.details["trials"] = trial + 1
            # The reference is run again, and needs the memory back that the job gave up.
            self.job.need_gpu_memory(self.lease + self.job.report.details["card_memory"])
            self.buffers.restore()
            nudge(eager.loaded.model, _WEIGHT_SHIFT, seed=-trial)
            self.compiler.take_new_weights()
            again = self.scores(eager, eager.expectation())
            scores = {**scores, **{name: min(scores[name], again[name]) for name in over}}
        return scores

    def _scored_step(self, step: ModelStep, expected: Reference) -> dict[str, tuple[float, Size]]:
        self.buffers.restore()
        inputs = fresh_inputs(step.loaded, self.compiler.dynamic)
        reseed()
        begin_step()
        began = time.perf_counter() - self.job.gpu_lock.waited
        output = step(inputs)
        seconds = time.perf_counter() - self.job.gpu_lock.waited - began
        if "compilation_latency" not in self.job.report.metrics:
            self.job.report.measure("compilation_latency", seconds, "s", "lower")
        self.compiler.require_graph()
        scores = expected.scorer.score(step.observed(output, inputs))
        # A copy of the model must not take gradients along that live in a cudagraph's memory.
        step.loaded.model.zero_grad(set_to_none=True)
        return scores


def _table(case: Reference, scores: dict[str, tuple[float, Size]]) -> str:
    columns = ("score", "rms", "eager error", "error", "peak", "eager peak", "error peak")
    lines = [
        f"against {case.reference}, loss scale {case.loss_scale:g}, worst first:",
        "".join(f"{column:>12}" for column in columns) + "  tensor",
    ]
    for name, (score, error) in sorted(scores.items(), key=lambda item: -item[1][0]):
        signal, eager = case.scorer.signals[name], case.scorer.eager_errors[name]
        figures = (score, signal.rms, eager.rms, error.rms, signal.peak, eager.peak, error.peak)
        lines.append("".join(f"{figure:12.3g}" for figure in figures) + f"  {name}")
    return "\n".join(lines)
