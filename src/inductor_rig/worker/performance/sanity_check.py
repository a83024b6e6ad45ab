"""A coarse check that a timed model computes the right thing. The accuracy job has the sharp one."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..accuracy.scores import kind_of, require_same_forms
from ..compare import LIMIT, Errors, Expected, Spread, Tolerance, computable, has_rounding, score
from ..models.step import PRECISIONS, ModelStep, forward_of, fresh_inputs
from ..protocol import EAGER_FAIL_TO_RUN, FAIL_ACCURACY
from ..report import Failure, failure_of

_ELEMENTS = 8191
# A timed job has TF32 and dropout on. One token that takes another expert must not fail it either.
_TOLERANCE = Tolerance(0.01, peak_allowance=math.inf, digits=False, integer_floor=0.01)
_SIZE_ALLOWED = 0.15
_LONE_NUMBERS_LUCK = 100
"""One number's distance from the variation's is one random draw, which may be this many times too small."""


@dataclass(frozen=True)
class OutputSample:
    """A few thousand values of each tensor, kept off the GPU so as not to count in its peak memory."""

    values: dict[str, Any]
    forms: dict[str, Any]
    """Tensors without data, of the same shapes and dtypes."""

    @classmethod
    def of(cls, tensors: dict[str, Any]) -> OutputSample:
        values, forms = {}, {}
        for name, tensor in tensors.items():
            # An odd step does not keep to one column.
            step = tensor.numel() // _ELEMENTS | 1
            values[name] = tensor.flatten()[::step].to("cpu", copy=True)
            forms[name] = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        return cls(values, forms)

    @classmethod
    def of_variation(cls, step: ModelStep, device: str) -> OutputSample:
        """The step with other random numbers and another rounding: as different as a right answer can be."""
        loaded = step.loaded
        try:
            copy = loaded.copy(torch.float32)
            other = replace(step, loaded=copy, forward=forward_of(copy.model, PRECISIONS["float32"], device))
            torch.manual_seed(1)
            inputs = fresh_inputs(copy)
            return cls.of(other.observed(other(inputs), inputs))
        except Exception as error:
            print(f"no float32 run to compare with: {failure_of(error, '').reason}")
        torch.manual_seed(1)
        inputs = fresh_inputs(loaded)
        return cls.of(step.observed(step(inputs), inputs))


def require_close_to_eager(compiled: OutputSample, eager: OutputSample, variation: OutputSample) -> None:
    """Raise a Failure if the compiled step is plainly wrong.

    Eager's values stand for the exact ones, and their distance from the variation's is the yardstick.
    """
    require_same_forms(compiled.forms, eager.forms)
    outputs = [name for name in eager.values if kind_of(name) != "grad"]
    gradient_scores, lone_scores = [], []
    for name, wanted in eager.values.items():
        is_finite = computable(wanted).isfinite()
        if name in outputs and wanted.numel() and not is_finite.any():
            raise Failure(EAGER_FAIL_TO_RUN, f"eager gives only NaN or infinity in {name}")
        # With no loss scaling, as upstream times it, eager's own float16 gradients may overflow.
        if name not in outputs and not is_finite.all():
            continue
        found = _score(compiled, eager, variation, name)
        if name not in outputs:
            gradient_scores.append(found)
        elif wanted.numel() == 1 and len(outputs) > 1:
            lone_scores.append(found)
        elif found > LIMIT:
            raise Failure(FAIL_ACCURACY, f"{name} is plainly different from eager's")
    # Where there are only lone numbers, they speak for one another.
    has_larger_output = any(eager.values[name].numel() > 1 for name in outputs)
    if lone_scores and not has_larger_output and statistics.median_low(lone_scores) > LIMIT:
        raise Failure(FAIL_ACCURACY, "most outputs are plainly different from eager's")
    _require_close_lone_numbers(compiled, eager, variation, outputs)
    if gradient_scores and statistics.median(gradient_scores) > LIMIT:
        raise Failure(FAIL_ACCURACY, "most gradients are plainly different from eager's")


def _require_close_lone_numbers(
    compiled: OutputSample, eager: OutputSample, variation: OutputSample, outputs: list[str]
) -> None:
    """Raise a Failure for a lone number, such as a loss, that varies far more than any output does."""
    yardsticks = {name: _errors(variation, eager, variation, name) for name in outputs}
    widest = max((yardstick.values.rms for yardstick in yardsticks.values()), default=0.0)
    for name, yardstick in yardsticks.items():
        if eager.values[name].numel() == 1 and not yardstick.are_integers:
            allowed = max(widest, _LONE_NUMBERS_LUCK * yardstick.values.rms)
            errors = _errors(compiled, eager, variation, name)
            if score(errors, yardstick, _TOLERANCE, Spread(allowed, allowed)).value > LIMIT:
                raise Failure(FAIL_ACCURACY, f"{name} is plainly different from eager's")


def _errors(sample: OutputSample, eager: OutputSample, variation: OutputSample, name: str) -> Errors:
    wanted = eager.values[name]
    expected = Expected(wanted, wanted.dtype, _TOLERANCE, variation.values[name])
    return Errors.of(expected.measure(sample.values[name]).tolist())


def _score(compiled: OutputSample, eager: OutputSample, variation: OutputSample, name: str) -> float:
    errors, yardstick = (_errors(sample, eager, variation, name) for sample in (compiled, variation))
    if not has_rounding(eager.values[name].dtype):
        are_drawn_at_random = yardstick.departures > yardstick.judged / 2
        return 0.0 if are_drawn_at_random else score(errors, yardstick, _TOLERANCE).value
    if errors.mismatches:
        raise Failure(FAIL_ACCURACY, f"{name} has NaN or infinity in other places than eager's")
    size_score = _size_score(compiled.values[name], eager.values[name], variation.values[name], yardstick)
    return max(score(errors, yardstick, _TOLERANCE).value, size_score)


def _size_score(compiled: Any, eager: Any, variation: Any, yardstick: Errors) -> float:
    """The score of the tensor's norm, which other dropout masks hardly move, unlike its values."""
    is_finite = computable(eager).isfinite()
    ours, eagers, others = (
        float(computable(tensor)[is_finite].double().nan_to_num(0, 0, 0).norm())
        for tensor in (compiled, eager, variation)
    )
    noise = yardstick.values.rms * eagers / math.sqrt(max(eager.numel(), 1)) + abs(others - eagers)
    allowed = max(_SIZE_ALLOWED / LIMIT * eagers, noise)
    return abs(ours - eagers) / allowed if allowed else 0.0
