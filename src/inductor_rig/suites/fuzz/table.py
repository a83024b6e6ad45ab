"""The operators that programs are made of: those of `operators.toml`, and a user's own."""

import ast
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.parsing import parse
from inductor_rig.settings_files import read_toml
from inductor_rig.worker.fuzz.protocol import FLOAT8S, FLOATS, INTEGERS

DTYPE_CLASSES = {
    "all": (*FLOATS, *INTEGERS, "bool"),
    "stored": (*FLOATS, *INTEGERS, "bool", *FLOAT8S),
    "numbers": (*FLOATS, *INTEGERS),
    "floats": FLOATS,
    "full_floats": ("float32", "float64"),
    "integers": INTEGERS,
    "bits": (*INTEGERS, "bool"),
    "float8": FLOAT8S,
}
OPERANDS, INDICES, MASK = ("a", "b", "c"), "i", "p"
DRAWN = ("s", "r", "d", "e", "n", "m", "k", "x", "keep", "start", "stop", "step", "dtype", "float8")
"""What the generator draws for each statement. Code and the expressions of a group may both use it."""
SPELT = ("out", "cut", "size", "order", "number")
"""What only code may use."""
FUNCTIONS = ("put", "drop", "insert", "swap", "reduced", "broadcast", "prod", "len", "range", "min", "max")

_SHIPPED = Path(__file__).with_name("operators.toml")


@dataclass(frozen=True, kw_only=True)
class OperatorGroup:
    """Operators that take and give the same kinds of tensor. `docs/files.md` describes the common keys."""

    operators: Mapping[str, str]
    """Code of several statements assigns `{out}`."""
    takes: str = "floats"
    gives: Literal["same", "bool", "int64", "float32", "sum", "dtype", "float8"] = "same"
    where: str = "True"
    shape: str = "s"
    operands: Mapping[str, str] = field(default_factory=dict)
    mixes_dtypes: bool = False
    """`b` and `c` may have another dtype than `a`."""
    effect: Literal["new", "view", "reshape", "write"] = "new"
    overlaps: str = "False"
    """An expression for whether a view's elements overlap."""
    rounds: Literal["always", "fractions", "never"] = "always"
    needs_exact: bool = False
    """Its operands must be free of rounding."""
    has_gradient: bool = True
    plain: Sequence[str] = ()
    """Cutting tries the first of these operators in its place, and keeps that if the next fails too."""
    family: str = ""
    """What these operators are called in the name of an exception."""
    is_common: bool = False
    """They are left out of the name of an exception if another operator remains."""
    weight: float = 1.0


@cache
def shipped_groups() -> tuple[OperatorGroup, ...]:
    return tuple(parse(OperatorGroup, table) for table in read_toml(_SHIPPED).values())


def users_groups(tables: Mapping[str, Any], path: Path) -> tuple[OperatorGroup, ...]:
    """The groups of a user's file, checked."""
    if not tables:
        raise InputError(f"{path} has no operator.", "Add a group, as docs/files.md shows.")
    taken = {name for group in shipped_groups() for name in group.operators}
    groups = []
    for title, table in tables.items():
        try:
            groups.append(parse(OperatorGroup, table))
            _check(groups[-1], taken)
        except (ValueError, SyntaxError, InputError) as error:
            cause = error.cause if isinstance(error, InputError) else f"{error}."
            raise InputError(f"{path}, [{title}]: {cause}", "docs/files.md lists the keys.") from error
        taken |= groups[-1].operators.keys()
    return tuple(groups)


def names_for_exceptions(groups: Sequence[OperatorGroup]) -> dict[str, str]:
    """The operators that an exception is not named after, each with its family or else with no name."""
    renamed = (group for group in groups if group.family or group.is_common)
    return {operator: group.family for group in renamed for operator in group.operators}


def _check(group: OperatorGroup, taken: set[str]) -> None:
    if group.takes not in DTYPE_CLASSES:
        raise unknown("class of dtypes", group.takes, DTYPE_CLASSES)
    if not (group.operators and 0 < group.weight < 1e6):
        raise ValueError("it needs operators, and a weight above 0")
    if group.family and not _is_plain_name(group.family):
        raise ValueError(f"the family {group.family!r} is not a plain name")
    _require_known("operand", group.operands, (*OPERANDS[1:], INDICES, MASK))
    _require_known("plain operator", group.plain, (*taken, *group.operators))
    for expression in (group.where, group.shape, group.overlaps, *group.operands.values()):
        nodes = list(ast.walk(ast.parse(expression, mode="eval")))
        _require_known("name", (node.id for node in nodes if isinstance(node, ast.Name)), DRAWN + FUNCTIONS)
        if any(isinstance(node, ast.Attribute) for node in nodes):
            raise ValueError(f"{expression!r} uses an attribute")
    for name, code in group.operators.items():
        if name in taken or not _is_plain_name(name):
            raise ValueError(f"{name!r} is taken, or is not a plain name")
        known = ("a", *group.operands, *DRAWN, *SPELT)
        _require_known("placeholder", placeholders(code), known)
        ast.parse(code.format_map(dict.fromkeys(known, "a") | {"cut": "[0]"}))


def _is_plain_name(name: str) -> bool:
    return name.isidentifier() and name.isascii()


def _require_known(what: str, names: Any, known: tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            raise unknown(what, name, known)


def placeholders(code: str) -> Iterator[str]:
    return (name for _, name, _, _ in string.Formatter().parse(code) if name is not None)
