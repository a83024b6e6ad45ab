"""The accuracy job: compiled outputs and gradients against a higher-precision reference."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import replace
from typing import Any, Callable

import torch

from . import models
from .accelerator import Accelerator, reseed
from .compiler import Compiler
from .job import Job
from .references import EagerRuns, Expectation
from .scores import LIMIT, Size
from .steps import PRECISIONS, Step, begin_step, cast, forward_of, fresh_inputs, projection
from .tensors import map_tensors
from .verdicts import Failure, blamed_as

# Cudagraphs warm up in the first step and record in the second. Only the third is a pure replay.
_CUDAGRAPH_STEPS = 3
_CPU_THREADS = 4


def run(job: Job) -> None:
    precision = PRECISIONS[job.parameters["dtype"]]
    training = job.parameters["mode"] == "training"
    accelerator = Accelerator(job.device)
    _make_repeatable()
    compiler = Compiler(job, timed=False)
    with blamed_as("infra_error"):
        job.verdict.details["device"] = accelerator.identity()
    job.holds.settle = accelerator.synchronize
    with blamed_as("model_fail_to_load"):
        subject = cast(models.build(job.parameters["recipe"], job.device, training), precision)
        models.switch_off_dropout(subject.model)
    job.verdict.details["batch_size"] = subject.batch_size
    with blamed_as("eager_fail_to_run"):
        cases = [EagerRuns(job, subject, precision, training).expectation()]
    if compiler.dynamic and subject.batch_size > 2:
        # Only a second size shows that the kernels are really dynamic. Not every model accepts one.
        with contextlib.suppress(Exception):
            cases.append(EagerRuns(job, _one_sample_fewer(subject), precision, training).expectation())
    accelerator.release_memory()
    job.channel.send(event="memory", card=int(1.25 * cases[0].eager_peak))
    job.verdict.details.update(reference=cases[0].reference, score_limit=LIMIT)
    job.verdict.measure("eager_error", cases[0].yardstick.relative_error("output"))
    forward = compiler.compile(forward_of(subject.model, precision, job.device), subject.batch_size)
    try:
        _check(job, compiler, forward, cases, training)
    finally:
        compiler.record_counters()
    job.verdict.status = "pass"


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


def _one_sample_fewer(subject: models.Subject) -> models.Subject:
    def shorten(tensor: Any) -> Any:
        return tensor[:-1] if tensor.dim() and len(tensor) == subject.batch_size else tensor

    return replace(subject, inputs=map_tensors(subject.inputs, shorten))


def _check(
    job: Job, compiler: Compiler, forward: Callable[..., Any], cases: list[Expectation], training: bool
) -> None:
    buffers = {name: each.clone() for name, each in cases[0].subject.model.named_buffers()}
    worst: tuple[float, str] = (-1.0, "")
    for case in cases:
        step = Step(case.subject, forward, training, projection, case.loss_scale)
        for _ in range(_CUDAGRAPH_STEPS if compiler.cudagraphs else 1):
            _restore(case.subject.model, buffers)
            scores = case.yardstick.score(_compiled_step(job, compiler, step))
            compiler.require_graph()
            if (latest := max((score, name) for name, (score, _) in scores.items())) > worst:
                worst, table = latest, _table(case, scores)
    score, name = worst
    print(table)
    job.verdict.details["worst_tensor"] = name
    job.verdict.measure("score", score, better="lower")
    if score > LIMIT:
        raise Failure("fail_accuracy", f"{name} has {score:.1f} times eager's error; the limit is {LIMIT:g}")


def _restore(model: Any, buffers: dict[str, Any]) -> None:
    with torch.no_grad():
        for name, buffer in model.named_buffers():
            if name in buffers and buffer.shape == buffers[name].shape and buffer.is_contiguous():
                buffer.copy_(buffers[name])


def _compiled_step(job: Job, compiler: Compiler, step: Step) -> dict[str, Any]:
    inputs = fresh_inputs(step.subject, compiler.dynamic)
    reseed()
    begin_step()
    began = time.perf_counter() - job.holds.waited
    output = step(inputs)
    if "compilation_latency" not in job.verdict.metrics:
        job.verdict.measure(
            "compilation_latency", time.perf_counter() - job.holds.waited - began, "s", "lower"
        )
    return step.observed(output, inputs)


def _table(case: Expectation, scores: dict[str, tuple[float, Size]]) -> str:
    columns = ("score", "rms", "eager error", "error", "peak", "eager peak", "error peak")
    lines = [
        f"against {case.reference}, loss scale {case.loss_scale:g}, worst first:",
        "".join(f"{column:>12}" for column in columns) + "  tensor",
    ]
    for name, (score, error) in sorted(scores.items(), key=lambda item: -item[1][0]):
        signal, eager = case.yardstick.signals[name], case.yardstick.eager_errors[name]
        figures = (score, signal.rms, eager.rms, error.rms, signal.peak, eager.peak, error.peak)
        lines.append("".join(f"{figure:12.3g}" for figure in figures) + f"  {name}")
    return "\n".join(lines)
