"""Checking the values of plans and rules, mostly with pydantic against the types of their fields."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

import pytimeparse2
from annotated_types import Ge, Gt, Lt, MinLen

from inductor_rig.errors import InputError, unknown

# The text in each type says what a user should give instead of a wrong value.
Switch = Annotated[bool, "true or false"]
Text = Annotated[str, MinLen(1), "text in quotes"]
Count = Annotated[int, Ge(0), "a whole number, 0 or more"]
PositiveCount = Annotated[int, Gt(0), "a whole number above 0"]
Positive = Annotated[float, Gt(0), Lt(math.inf), "a number above 0"]
Names = Annotated[tuple[str, ...], MinLen(1), 'a list of names, such as ["a", "b"]']

_LONGEST_TIME = 1e9
"""Seconds."""


@dataclass(frozen=True)
class Among:
    """Marks a field whose name, or each of whose names, must be a known one."""

    what: str
    known: tuple[str, ...]


def validated(record: type, key: str, value: object) -> Any:
    """`value` as the field `key` of the dataclass `record` takes it."""
    # pydantic takes a tenth of a second to import, which `invoke --list` should not pay.
    from pydantic import ValidationError

    adapter, marks = _field(record, key)
    try:
        checked = adapter.validate_python(value, strict=True)
    except ValidationError:
        shown = list(value) if isinstance(value, tuple) else value
        raise InputError(f"{key} cannot be {shown!r:.80}.", f"Give {expected_value(record, key)}.") from None
    for among in (mark for mark in marks if isinstance(mark, Among)):
        for name in checked if isinstance(checked, tuple) else (checked,):
            if name not in among.known:
                raise unknown(among.what, name, among.known)
    return checked


def expected_value(record: type, key: str) -> str:
    """What the field takes, in words."""
    return [mark for mark in _field(record, key)[1] if isinstance(mark, str)][-1]


@cache
def _field(record: type, key: str) -> tuple[Any, tuple[object, ...]]:
    from pydantic import TypeAdapter

    hint = get_type_hints(record, include_extras=True)[key]
    annotated = next(part for part in (hint, *get_args(hint)) if hasattr(part, "__metadata__"))
    return TypeAdapter(hint), annotated.__metadata__


def seconds_in(text: str) -> float:
    """The seconds in a time such as 90s, 1h30m or a bare number. A ValueError says what to give instead."""
    seconds = pytimeparse2.parse(text)
    if not isinstance(seconds, int | float) or not 0 < seconds < _LONGEST_TIME:
        raise ValueError("a time above 0, such as 90s, 10m or 1h30m")
    return float(seconds)
