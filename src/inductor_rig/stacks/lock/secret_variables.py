"""Keeping the secret-looking values of `env` and `build_env` out of the stored form of a stack."""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.stacks.credentials import HIDDEN, holds_secret

_given: dict[tuple[str, str], str] = {}
"""The values that this command has hidden, by table and name."""


def variables_in(document: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, table[name]) for _, table, name in _entries(document)]


def without_secrets(document: Mapping[str, Any]) -> dict[str, Any]:
    stored = copy.deepcopy(dict(document))
    for owner, table, name in _entries(stored):
        if _is_private(name, table[name]):
            _given[owner, name], table[name] = table[name], HIDDEN
    return stored


def with_secrets(document: Mapping[str, Any]) -> dict[str, Any]:
    """What an earlier command hid comes from the environment, if that has it."""
    whole = copy.deepcopy(dict(document))
    for owner, table, name in _entries(whole):
        if table[name] == HIDDEN:
            table[name] = _given.get((owner, name), os.environ.get(name, HIDDEN))
    return whole


def hidden_in(document: Mapping[str, Any]) -> list[str]:
    return [name for name, value in variables_in(document) if value == HIDDEN]


def require_secrets(document: Mapping[str, Any]) -> None:
    for name in hidden_in(with_secrets(document)):
        raise InputError(
            f"The stack sets {name}, whose value is a secret and was not stored.",
            f"Set {name} in the environment, and give the command again.",
        )


def _is_private(name: str, value: str) -> bool:
    """A file's path, or another variable's name, only says where a secret is."""
    is_pointer = re.fullmatch(r"\$\{\w+\}", value) or (
        os.sep in value and os.path.exists(os.path.expandvars(value))  # noqa: PTH110 (it never raises)
    )
    return value != HIDDEN and holds_secret(name, value) and not is_pointer


def _entries(document: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str], str]]:
    """Whatever is not a table of text is left for `LockedStack.from_document` to refuse."""
    tables = {"": document.get("env")}
    if isinstance(components := document.get("components"), dict):
        tables |= {name: each.get("build_env") for name, each in components.items() if isinstance(each, dict)}
    for owner, table in tables.items():
        if isinstance(table, dict):
            yield from ((owner, table, name) for name, value in table.items() if isinstance(value, str))
