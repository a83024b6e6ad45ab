"""What a caller can see of a step besides its numbers, and the rules by which that must be as in eager."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

from ..explain.protocol import ALIASING, MISSING_GRADIENT, PYTHON_STATE
from .scores import Mismatch, kind_of

EARLIER = "the previous call's "
_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Behaviour:
    overlaps: frozenset[tuple[str, str]]
    """The pairs of tensors that share memory."""
    strides: Mapping[str, tuple[int, ...]]
    """The strides of the outputs."""
    missing_gradients: frozenset[str]
    """The names of the gradients that are None."""
    python_values: Mapping[str, str]
    """In words, the texts, sets, lengths and Nones in the outputs and the state."""
    variables: frozenset[str]
    """The names of the attributes and globals that exist."""


def plain_name(name: str) -> str:
    """A tensor's name without the suffix that marks it as state."""
    return name.rpartition(".")[0] if kind_of(name) == "state" else name


def require_same_gradients_missing(compiled: Behaviour, eager: Behaviour, allows_zeros: bool) -> None:
    """Raise a Mismatch unless the same gradients are None.

    An optimizer leaves a weight alone whose gradient is None, and decays one whose gradient is zero.
    """
    if lost := compiled.missing_gradients - eager.missing_gradients:
        name = min(lost)
        raise Mismatch(name, f"{name} is None, and in eager it is a tensor", symptom=MISSING_GRADIENT)
    if (extra := eager.missing_gradients - compiled.missing_gradients) and not allows_zeros:
        name = min(extra)
        raise Mismatch(name, f"{name} is a tensor, and in eager it is None", symptom=MISSING_GRADIENT)


def require_same_python_values(compiled: Behaviour, eager: Behaviour, reference: Behaviour) -> None:
    """Raise a Mismatch unless Python's own state is as in eager.

    A value that differs between eager and the reference depends on rounding, and is left out.
    """
    if created := compiled.variables - eager.variables - reference.variables:
        name = min(created)
        raise Mismatch(name, f"the compiled model creates {name}, and eager does not", symptom=PYTHON_STATE)
    for name, wanted in eager.python_values.items():
        found = compiled.python_values.get(name, "missing, or of another type")
        if found != wanted and reference.python_values.get(name) == wanted:
            reason = f"{name} is {found[:_LONGEST_QUOTE]}, and in eager it is {wanted[:_LONGEST_QUOTE]}"
            raise Mismatch(name, reason, symptom=PYTHON_STATE)


def require_same_overlaps(compiled: Behaviour, eager: Behaviour, reference: Behaviour) -> None:
    """Raise a Mismatch unless the same tensors share memory as in eager, or a copy is allowed."""
    for pair in sorted(compiled.overlaps - eager.overlaps):
        name, other = sorted(pair, key=lambda name: (name.startswith(EARLIER), kind_of(name) != "output"))
        # Two outputs of the previous call were judged in that call.
        if not name.startswith(EARLIER):
            reason = f"{plain_name(name)} shares memory with {plain_name(other)}, and in eager it does not"
            raise Mismatch(name, reason, symptom=ALIASING)
    # The reference makes a copy wherever the compiler may, as for a dropout that is switched off.
    for pair in sorted((eager.overlaps & reference.overlaps) - compiled.overlaps):
        name, other = sorted(pair, key=lambda name: kind_of(name) != "output")
        # Autograd may or may not copy a gradient that it stores, and an old output may have been a copy.
        if "grad" not in map(kind_of, pair) and EARLIER not in name + other:
            reason = (
                f"{plain_name(name)} does not share memory with {plain_name(other)}, and in eager it does"
            )
            raise Mismatch(name, reason, symptom=ALIASING)
