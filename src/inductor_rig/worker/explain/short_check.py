"""What a short reproducer should compare, and within what tolerance, so that a sound compiler passes.

A short script cannot carry the comparer. So the comparer judges the script's calls here, and the script gets
one expression that was wrong, with a plain tolerance that is no tighter than the comparer's limit.
"""

from __future__ import annotations

import contextlib
import math
import sys
import types
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

import torch

from .. import torch_names
from ..compare import (
    DIGITS,
    LIMIT,
    Errors,
    Expected,
    compare,
    computable,
    has_rounding,
    identical,
    other_form,
    score,
)
from ..float64 import widened
from ..tensors import attributes, is_data_or_module, plain_attributes
from .standalone.compiled import Float64, Observed, TensorYardstick, memory_of, tensors_in, yardsticks

_MODULE = "short_reproducer"
_DEEPEST = 6
_UNEQUAL = """\
if actual != expected:
    print({label!r}, expected, "and compiled:", actual)
    sys.exit(1)"""
_NOT_CLOSE = """\
try:
    torch.testing.assert_close(actual, expected, rtol={:g}, atol={:g}, equal_nan=True)
except AssertionError as error:
    print(error)
    sys.exit(1)"""


@dataclass(frozen=True)
class ShortCheck:
    calls: int
    """How many of the calls come before it."""
    expression: str
    tolerance: tuple[float, float] | None = None
    """`rtol` and `atol`, for numbers. Anything else has to be equal."""
    label: str = ""
    """What to call the value, if not by its expression."""

    @property
    def statements(self) -> str:
        """They compare the expression's `actual` and `expected` values."""
        if self.tolerance is None:
            return _UNEQUAL.format(label=f"{self.label or self.expression} in eager:")
        return _NOT_CLOSE.format(*self.tolerance)


@dataclass(frozen=True)
class _Variables:
    """What can be seen after one call, each under an expression that gives it."""

    tensors: dict[str, Any]
    """Copies. Python's floats are among them."""
    floats: set[str]
    facts: dict[str, Any]
    """What has to be equal. A fact comes before those that can only be asked once it holds."""


def first_wrong(code: str, is_exact: bool, lowest: Any, also_compared: Sequence[str]) -> ShortCheck | None:
    """The check for the first call that is wrong when compiled.

    `code` defines `run(compiled)`, which yields its variables after each call. It passes the function that
    it calls, and the subject of that, through `watched`.
    """
    torch_names.DYNAMO_RESET.call()
    eager = list(_observe(code, also_compared))
    exact = [] if is_exact else _in_float64(code, eager)
    compiled = _observe(code, also_compared, compiled=True)
    for index, (theirs, ours) in enumerate(zip(eager, compiled)):
        tensors = exact[index].tensors if exact else {}
        if wrong := _wrong_values(ours, theirs, tensors, is_exact, lowest):
            return ShortCheck(index + 1, *wrong)
        for expression, fact in theirs.facts.items():
            if ours.facts.get(expression, fact) != fact:
                return ShortCheck(index + 1, expression)
    return None


def _wrong_values(
    compiled: _Variables, eager: _Variables, exact: dict[str, Any], is_exact: bool, lowest: Any
) -> tuple[str, tuple[float, float]] | None:
    """The expression and the tolerance for the worst tensor whose fault a plain comparison shows."""
    by_name = yardsticks(Observed(eager.tensors, {}, set(), eager.floats), exact, lowest)
    found = {
        name: compiled.tensors[name].to(by_name[name].eager.dtype)
        for name, wanted in eager.tensors.items()
        if name in compiled.tensors and not other_form(compiled.tensors[name], wanted)
    }
    scores = {name: compare(found[name], *by_name[name]).score for name in found}
    for name in sorted(scores, key=lambda name: -scores[name]):
        if (is_exact or scores[name] > LIMIT) and (
            part := _telling_part(found[name], by_name[name], is_exact)
        ):
            suffix, rtol, atol = part
            return name + suffix, (rtol, atol)
    return None


def _telling_part(found: Any, yardstick: TensorYardstick, is_exact: bool) -> tuple[str, float, float] | None:
    """The whole tensor or its worst element, as the end of an expression, with an `rtol` and an `atol`.

    Within those, the compiled values are not close to eager's, and the exact ones are.
    """
    eager, exact, tolerance = yardstick
    # `assert_close` takes no tolerance for float8.
    cast = ".float()" if eager.is_floating_point() and eager.element_size() == 1 else ""
    if is_exact:
        return None if identical(found, eager).all() else (cast, 0, 0)
    expected = Expected(exact, eager.dtype, tolerance, eager)
    errors, eagers = (Errors.of(expected.measure(tensor).tolist()) for tensor in (found, eager))
    worst = score(errors, eagers, tolerance)
    rtol = atol = 0.0
    if has_rounding(eager.dtype):
        # The comparer measures from the exact values, and the script from eager's.
        allowed = max(tolerance.floor, eagers.values.peak, eagers.large)
        rtol = _rounded_up((LIMIT * tolerance.peak_allowance + 1) * allowed)
        atol = _rounded_up(rtol * (eagers.size + expected.least))
    place = int(expected.worst(found, worst)[1]) // (2 if eager.is_complex() else 1)
    choices = [(None, rtol, atol), (place, rtol, atol)]
    if worst.rule == DIGITS:
        choices.append((place, _rounded_up(LIMIT * worst.allowed.peak), 0.0))

    def is_close(values: Any, place: int | None, rtol: float, atol: float) -> bool:
        pair = (values.to(eager), eager)
        these, those = (computable(each if place is None else each.flatten()[place]) for each in pair)
        return bool(torch.isclose(these, those, rtol, atol, equal_nan=True).all())

    for choice in choices:
        if is_close(exact, *choice) and not is_close(found, *choice):
            return cast + ("" if choice[0] is None else f".flatten()[{place}]"), choice[1], choice[2]
    return None


def _rounded_up(number: float) -> float:
    """The next number with two digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1) if number else 1.0
    return float(f"{math.ceil(number / unit) * unit:.1e}")


def _in_float64(code: str, eager: list[_Variables]) -> list[_Variables]:
    """The variables of a run in float64. There are none where that would be another computation."""
    mode = Float64()

    def watched(function: Any, subject: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            tensors = tensors_in((args, kwargs, subject, _globals_of(sys.modules[_MODULE])))
            memories = list(filter(None, map(memory_of, tensors)))
            if len(set(memories)) < len(memories):
                raise ValueError("widened copies of these tensors would not overlap")
            for tensor in tensors:
                tensor.data = widened(tensor.data)
            with mode:
                return function(*args, **kwargs)

        return call

    try:
        exact = list(_observe(code, (), watched=watched))
    except Exception:
        return []
    shapes = [
        [{name: each.shape for name, each in call.tensors.items()} for call in run] for run in (eager, exact)
    ]
    return exact if shapes[0] == shapes[1] and not mode.drew_numbers else []


def _observe(
    code: str,
    also_compared: Sequence[str],
    compiled: bool = False,
    watched: Callable[[Any, Any], Any] = lambda function, subject: function,
) -> Iterator[_Variables]:
    # Dynamo imports the module that a function is from.
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    vars(module)["watched"] = watched
    exec(compile(code, "reproducer.py", "exec", dont_inherit=True), vars(module))
    with torch.enable_grad():
        for local in module.run(compiled):
            named = {**local, **_globals_of(module)}
            del named["function"], named["compiled"]
            # Of several wrong things, the output is the plainest to show.
            names = sorted(named, key=lambda name: name != "output")
            seen = _variables(dict(part for name in names for part in parts_of(name, named[name])))
            seen.facts.update({text: eval(text, vars(module), dict(local)) for text in also_compared})
            yield seen


def _globals_of(module: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("__") and is_data_or_module(value) and not isinstance(value, types.ModuleType)
    }


def parts_of(expression: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A value and all that it holds, each under an expression that gives it."""
    yield expression, value
    parts: dict[str, Any] = {}
    if torch.is_tensor(value):
        parts = {".grad": value.grad} if value.requires_grad and value.is_leaf else {}
    elif isinstance(value, dict):
        parts = {f"[{key!r}]": part for key, part in value.items() if isinstance(key, (str, int))}
    elif isinstance(value, (tuple, list)):
        parts = {f"[{index}]": part for index, part in enumerate(value)}
    elif isinstance(value, torch.nn.Module):
        members = {**value._parameters, **value._buffers, **value._modules, **plain_attributes(value)}
        parts = {f"[{name}]" if name.isdigit() else f".{name}": part for name, part in members.items()}
    elif type(value).__module__ == _MODULE:
        parts = {f".{name}": part for name, part in attributes(value).items()}
    for suffix, part in parts.items() if depth < _DEEPEST else ():
        # Dynamo leaves marks of its own on what it has traced.
        if not suffix.startswith("._"):
            yield from parts_of(expression + suffix, part, depth + 1)


def _variables(values: dict[str, Any]) -> _Variables:
    seen = _Variables({}, set(), {})
    for name, value in values.items():
        seen.facts[f"{name} is None"] = value is None
        if torch.is_tensor(value):
            for attribute in ("dtype", "shape", "requires_grad"):
                seen.facts[f"{name}.{attribute}"] = getattr(value, attribute)
            with contextlib.suppress(RuntimeError):
                seen.tensors[name] = value.detach().to_dense().clone()
        elif isinstance(value, float):
            seen.tensors[name] = torch.tensor(value, dtype=torch.float64)
            seen.floats.add(name)
        elif isinstance(value, (int, str)):
            seen.facts[name] = value
        elif isinstance(value, (dict, list, set, tuple)):
            seen.facts[f"len({name})"] = len(value)
    memories = {name: memory_of(value) for name, value in values.items() if memory_of(value)}
    # Autograd is free to keep a gradient in memory that it was given.
    memories = {name: memory for name, memory in memories.items() if not name.endswith(".grad")}
    for name in (name for name in memories if name.startswith("output")):
        for other in (other for other in memories if other != name):
            addresses = (f"{each}.untyped_storage().data_ptr()" for each in (name, other))
            seen.facts[" == ".join(addresses)] = memories[name] == memories[other]
    return seen
