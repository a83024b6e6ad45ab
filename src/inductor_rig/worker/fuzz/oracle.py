"""Whether one compiled call is right.

What equals eager is right. Any other element is excused if it lies among the results of eager runs that round
otherwise. The rest must be exact where all those runs agree, and is otherwise for the comparer to judge.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from ..compare import Tolerance, compare, computable, error_floors, has_rounding, identical, other_form
from ..explain.protocol import ALIASING, MISSING_GRADIENT, PYTHON_STATE, WRONG_VALUES
from .liberties import WithOtherRoundings
from .protocol import ProgramCall
from .running import CallRecord, LoadedProgram

FORM, GRADIENT = "form", "gradient_values"

_RUNS = (2, 6, 32)
"""How many runs have been made at each look. Most differences are explained at the first."""
_SPREADS_ALLOWED = 3


@dataclass(frozen=True)
class WrongResult:
    symptom: str
    description: str
    is_exact: bool = True
    """No rounding goes into what is wrong."""
    test: str = ""
    """An expression that is true in eager and false where the fault is."""


class CallOracle:
    def __init__(self, loaded: LoadedProgram, call: ProgramCall) -> None:
        """Raises whatever eager raises, and `UndefinedProgram`."""
        self._loaded, self.call = loaded, call
        self._eager = loaded.call(call)
        self._reference = loaded.in_float64(call)
        self._others: list[CallRecord] = []

    def judge(self, compiled: CallRecord) -> WrongResult | None:
        eager = self._eager
        for name in eager.tensors.keys() ^ compiled.tensors.keys():
            side = "eager" if name in compiled.tensors else "the compiled program"
            return WrongResult(MISSING_GRADIENT if name.endswith(".grad") else FORM, f"{side} has no {name}")
        for name, wanted in eager.tensors.items():
            if form := other_form(compiled.tensors[name], wanted):
                return WrongResult(FORM, f"{name} {form}")
        for name in eager.tensors:
            if wrong := self._wrong_values(name, compiled.tensors[name]):
                return wrong
        for name, wanted in eager.python.items():
            if compiled.python[name] != wanted:
                return WrongResult(PYTHON_STATE, f"{name} is {compiled.python[name]}; eager leaves {wanted}")
        for pair in sorted(eager.shared ^ compiled.shared):
            side = "in eager" if pair in eager.shared else "when compiled"
            return WrongResult(ALIASING, f"{' and '.join(pair)} share memory only {side}")
        return None

    def _wrong_values(self, name: str, found: Any) -> WrongResult | None:
        eager = self._eager.tensors[name]
        if identical(found, eager).all():
            return None
        reference = self._reference.tensors.get(name, eager)
        for count in _RUNS:
            while len(self._others) < count:
                self._others.append(self._loaded.call(self.call, mode=WithOtherRoundings(len(self._others))))
            runs = [eager, *(other.tensors.get(name, eager) for other in self._others)]
            wrong = _Envelope(eager, reference, runs).judge(name, found)
            if wrong is None:
                return None
        return wrong


@dataclass(frozen=True)
class _Envelope:
    """The right values of one tensor."""

    eager: Any
    reference: Any
    runs: list[Any]

    def _numbers(self, tensor: Any) -> Any:
        tensor = computable(tensor).cpu()
        return tensor.double() if tensor.is_floating_point() else tensor.long()

    @cached_property
    def _exact(self) -> Any:
        """The reference. If every run rounds it to the very same numbers, as a cast does, it is those."""
        reference, rounded = map(self._numbers, (self.reference, self.reference.to(self.eager.dtype)))
        if not all(identical(self._numbers(run), rounded).all() for run in self.runs):
            return reference
        # What follows an overflow stays open.
        return torch.where(rounded.isfinite(), rounded, reference)

    def _distance(self, tensor: Any) -> Any:
        """From the exact values. It is infinite for another integer, and for a NaN on only one side."""
        numbers = self._numbers(tensor)
        distance = (numbers - self._exact).abs().double().nan_to_num(math.inf, math.inf)
        if not has_rounding(self.eager.dtype):
            distance = torch.full_like(distance, math.inf)
        return distance.masked_fill(identical(numbers, self._exact), 0)

    def judge(self, name: str, found: Any) -> WrongResult | None:
        spread = torch.stack([self._distance(run) for run in self.runs]).amax(0)
        is_unexplained = self._distance(found) > _SPREADS_ALLOWED * spread
        if not is_unexplained.any():
            return None
        is_exact = not spread.any()
        numbers, eager = self._numbers(found), self._numbers(self.eager)
        if not is_exact and has_rounding(self.eager.dtype):
            rest = torch.where(is_unexplained, numbers, eager).to(self.eager.dtype)
            tolerance = Tolerance(error_floors(self.eager.dtype).kernel, digits=False)
            if not compare(rest, self.eager.cpu(), self._exact, tolerance).is_wrong:
                return None
        place = int(self._distance(found).masked_fill(~is_unexplained, 0).argmax())
        given, wanted = (tensor.flatten()[place].item() for tensor in (numbers, eager))
        description = (
            f"{name} differs in {int(is_unexplained.sum()):,} of {found.numel():,} elements: "
            f"at flat index {place} it is {given:.9g}, and eager gives {wanted:.9g}"
        )
        symptom = GRADIENT if name.endswith(".grad") else WRONG_VALUES
        return WrongResult(
            symptom, description, is_exact, _test(f"{name}.flatten()[{place}].item()", given, wanted)
        )


def _test(element: str, given: float, wanted: float) -> str:
    if not math.isfinite(wanted):
        return f'str({element}) == "{wanted}"'
    if not math.isfinite(given):
        return f"math.isfinite({element})"
    return f"abs({element} - {wanted!r}) <= {abs(given - wanted) * 0.7:.3g}"
