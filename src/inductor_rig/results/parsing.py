"""JSON as a typed record: the reverse of `worker.protocol.to_json`."""

import difflib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from inductor_rig.worker.protocol import is_inline, stored_key

Parsed = TypeVar("Parsed")


def parse(record: type[Parsed], stored: object) -> Parsed:
    """`stored` as a `record`. Raises ValueError for an unknown or missing key, or a mistyped value."""
    kind: Any = record
    try:
        [parsed] = _adapter(kind).validator.validate_python([_nested(kind, stored)])
    except ValidationError as error:
        raise ValueError(_first_problem(error, kind)) from None
    result: Parsed = parsed
    return result


@cache
def _adapter(record: Any) -> TypeAdapter[Any]:
    # pydantic takes a configuration for a list of dataclasses, but not for a dataclass itself.
    return TypeAdapter(list[record], config=ConfigDict(extra="forbid", allow_inf_nan=False))


@cache
def _layout(record: Any) -> tuple[dict[str, Any], str | None]:
    """The type under each of the record's own keys, and the name of its inline field if it has one."""
    types = {stored_key(field): field.type for field in fields(record) if not is_inline(field)}
    return types, next((field.name for field in fields(record) if is_inline(field)), None)


def _nested(record: Any, stored: object) -> object:
    """`stored`, with the keys that belong to an inline field moved under that field's name."""
    types, inline = _layout(record)
    if not (inline and isinstance(stored, dict)):
        return stored
    nested: dict[str, Any] = {inline: {}}
    for key, value in stored.items():
        if key not in types:
            nested[inline][key] = value
        else:
            nested[key] = _nested(types[key], value) if is_dataclass(types[key]) else value
    return nested


def _first_problem(error: ValidationError, record: Any) -> str:
    problem = error.errors()[0]
    # Beside the keys, its place holds indexes and the names of the types that a union tried.
    keys = [part for part in problem["loc"] if isinstance(part, str) and part not in ("int", "float", "str")]
    key = keys[-1] if keys else record.__name__.lower()
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] != "unexpected_keyword_argument":
        return f"{key} cannot be {json.dumps(problem['input'], default=str):.60}"
    meant = difflib.get_close_matches(key, _known_keys(record), n=1)
    return f"{key!r:.60} is not known" + (f" (is it {meant[0]}?)" if meant else "")


def _known_keys(record: Any) -> list[str]:
    inner = (key for field in fields(record) if is_dataclass(field.type) for key in _known_keys(field.type))
    return [*map(stored_key, fields(record)), *inner]
