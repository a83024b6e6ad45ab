"""The audit's use of the comparer: one buffer against float64, over ever more eager runs."""

from __future__ import annotations

import math
from typing import Any

import torch

from .. import compare
from ..compare import Difference, Expected, Tolerance, computable, error_floors

_LARGEST_SHOWN_ERROR = 1000.0


def floor_of(dtype: Any) -> float:
    """The relative error that a kernel's output is always allowed."""
    return error_floors(dtype).kernel


def tolerance_of(floor: float) -> Tolerance:
    # Where the graph itself gives NaN, as for a fully masked softmax, a kernel may give anything.
    # A float64 kernel has no better reference than eager, to say which of its elements have cancelled.
    return Tolerance(floor, digits=floor > floor_of(torch.float64), nan_is_unknown=True)


def figures(actual: Any, exact: Any, eager: Any = None) -> Any:
    """What `BufferErrors.add` takes, left on the device so that many buffers cost one synchronisation."""
    expected = Expected(exact, actual.dtype, tolerance_of(floor_of(actual.dtype)), eager)
    ours = expected.measure(actual)
    eagers = torch.zeros_like(ours) if eager is None else expected.measure(eager)
    return torch.stack([ours, eagers])


class BufferErrors:
    """One buffer's errors, against the largest that eager has shown in any run so far."""

    def __init__(self, floor: float) -> None:
        self.tolerance = tolerance_of(floor)
        self.kernel = compare.Errors(mismatches=math.inf)
        self.yardstick = compare.Errors()

    def add(self, rows: list[list[float]]) -> None:
        kernel, eager = map(compare.Errors.of, rows)
        # An integer or an infinity that any eager run gives is right.
        self.kernel = kernel._replace(mismatches=min(kernel.mismatches, self.kernel.mismatches))
        self.yardstick = self.yardstick.widened(eager)._replace(
            judged=kernel.judged, are_integers=kernel.are_integers
        )

    @property
    def scored(self) -> compare.RuleScore:
        return compare.score(self.kernel, self.yardstick, self.tolerance)

    @property
    def score(self) -> float:
        return self.scored.value

    @property
    def allowed(self) -> float:
        """The relative error that rounding explains: eager's, or the floor."""
        return max(self.tolerance.floor, self.yardstick.values.rms)

    @property
    def is_blind(self) -> bool:
        return self.yardstick.is_blind


def describe(actual: Any, exact: Any, errors: BufferErrors) -> str:
    """How many elements are wrong, and the worst of them."""
    facts = Expected(exact, actual.dtype, errors.tolerance).worst(actual, errors.scored)
    difference, shape = Difference(*(fact.item() for fact in facts)), computable(actual).shape
    found, wanted = difference.texts(errors.scored.rule)
    text = f"{difference.wrong:,} of {shape.numel():,} elements differ; "
    text += f"at {difference.position(shape)} it gives {found} for {wanted}"
    relative = errors.kernel.values.rms
    if errors.scored.rule == compare.VALUES and relative > errors.allowed:
        text += f"; its error is {percentage(relative)} where rounding explains {percentage(errors.allowed)}"
    return text


def percentage(error: float) -> str:
    """A relative error in a few digits, however large or small it is."""
    if error > _LARGEST_SHOWN_ERROR:
        return f"over {_LARGEST_SHOWN_ERROR:,.0%}"
    return f"{error:,.0%}" if error >= 0.1 else f"{100 * error:.2g}%"
