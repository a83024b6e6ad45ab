"""A coarse check that a timed model computes the right thing. The accuracy job has the sharp one."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..protocol import EAGER_FAIL_TO_RUN, FAIL_ACCURACY
from ..report import Failure, failure_of
from .scores import require_finite, require_same_shapes, sizes
from .step import PRECISIONS, ModelStep, forward_of, fresh_inputs, twin

_ELEMENTS = 8191
_ALWAYS_ALLOWED = 0.03
_SIZE_ALLOWED = 0.15
_TIMES_EAGERS_SPREAD = 3.0


@dataclass(frozen=True)
class OutputSample:
    """A few thousand values of each tensor, kept off the card so as not to count in its peak memory."""

    values: dict[str, Any]
    shapes: dict[str, Any]

    @classmethod
    def of(cls, tensors: dict[str, Any]) -> OutputSample:
        kept = {
            name: tensor
            for name, tensor in tensors.items()
            # Buffers move on with every step.
            if not name.endswith(".buffer")
        }
        return cls(
            {
                name: each.flatten()[:: each.numel() // _ELEMENTS | 1].float().cpu().clone()
                for name, each in kept.items()
            },
            {name: torch.empty(each.shape, device="meta") for name, each in kept.items()},
        )

    @classmethod
    def of_variation(cls, step: ModelStep, device: str) -> OutputSample:
        """The step with other random numbers and another rounding: as different as a right answer can be."""
        loaded = step.loaded
        try:
            copy = twin(loaded, PRECISIONS["float32"])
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
    require_same_shapes(compiled.shapes, eager.shapes, FAIL_ACCURACY, "eager")
    signals, errors = sizes(eager.values), sizes(compiled.values, eager.values)
    spreads = sizes(variation.values, eager.values)
    own, others = sizes(compiled.values), sizes(variation.values)
    outputs = [name for name in signals if not name.endswith(".grad")]
    require_finite({name: signals[name] for name in outputs}, EAGER_FAIL_TO_RUN, "eager")
    # With no loss scaling, as upstream times it, eager's own float16 gradients may overflow.
    usable = [name for name in signals if signals[name].finite]
    require_finite({name: errors[name] for name in usable}, FAIL_ACCURACY, "the compiled model")

    def excess(name: str) -> float:
        allowed = max(_ALWAYS_ALLOWED * signals[name].rms, _TIMES_EAGERS_SPREAD * spreads[name].rms, 1e-30)
        # Other dropout masks move every value, and so excuse much, but hardly the size of a large tensor.
        noise = spreads[name].rms / math.sqrt(max(eager.values[name].numel(), 1)) + abs(
            others[name].rms - signals[name].rms
        )
        growth = abs(own[name].rms - signals[name].rms) / max(
            _SIZE_ALLOWED * signals[name].rms, _TIMES_EAGERS_SPREAD * noise, 1e-30
        )
        return max(errors[name].rms / allowed, growth)

    for name in outputs:
        # A lone number, such as a loss under dropout, has no spread to speak of.
        if excess(name) > 1 and (eager.values[name].numel() > 1 or len(outputs) == 1):
            raise Failure(FAIL_ACCURACY, f"{name} is plainly different from eager's")
    gradients = [excess(name) for name in usable if name not in outputs]
    if gradients and statistics.median(gradients) > 1:
        raise Failure(FAIL_ACCURACY, "most gradients are plainly different from eager's")
