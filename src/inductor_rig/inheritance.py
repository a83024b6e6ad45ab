"""The rules of `extends` that stack files and plans share."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError

EXTENDS = "extends"
INHERITED = "..."
"""In a list, it stands for the items of the parent's list."""


def parent_named_by(value: object) -> str:
    """The value of `extends`, once it is known to be one name or path."""
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise InputError(f"{EXTENDS} cannot be {value!r:.80}.", "Give one name or path, in quotes.")
    return value.strip()


def names_a_file(reference: str) -> bool:
    return "/" in reference or reference.lower().endswith(".toml")


def file_beside(heir: Path, reference: str) -> Path:
    """The file that `heir` extends by its path."""
    path = os.path.realpath(heir.parent / os.path.expanduser(reference))  # noqa: PTH111 (it never raises)
    if not os.path.isfile(path):  # noqa: PTH113 (nor does this)
        raise InputError(
            f"It extends {path[:300]}, which is not a file.", f"Give a path from {heir.parent}, or a name."
        )
    return Path(path)


def check_lineage(lineage: Sequence[str]) -> None:
    """Refuse a list in which each extends the next, if its last closes a cycle or makes it too long."""
    if lineage[-1] in lineage[:-1]:
        cycle = " extends ".join(lineage[lineage.index(lineage[-1]) :])
        raise InputError(f"{EXTENDS} forms a cycle: {cycle}.", f"Remove one of those {EXTENDS} lines.")
    if len(lineage) > limits.NESTING:
        raise InputError(f"{EXTENDS} is past the limit of {limits.NESTING} levels.", "Join some of them.")


def laid_over(parent: Mapping[str, Any], child: Mapping[str, Any]) -> dict[str, Any]:
    """`parent` with the keys of `child`. Tables are merged key by key, and any other value is replaced."""
    table = dict(parent)
    for key, value in child.items():
        inherited = parent.get(key)
        if isinstance(value, dict):
            table[key] = laid_over(inherited if isinstance(inherited, dict) else {}, value)
        elif isinstance(value, list) and INHERITED in value:
            table[key] = _with_inherited(key, value, inherited)
        else:
            table[key] = value
    return table


def _with_inherited(key: str, items: list[Any], inherited: object) -> list[Any]:
    # An absent list may mean "all", as `models` does, so adding to it would take away.
    if inherited is None:
        raise InputError(f'{key} has "{INHERITED}", but inherits no list.', f'Leave "{INHERITED}" out.')
    if items.count(INHERITED) > 1:
        raise InputError(f'{key} has "{INHERITED}" more than once.', "Keep one.")
    place = items.index(INHERITED)
    return [*items[:place], *(inherited if isinstance(inherited, list) else [inherited]), *items[place + 1 :]]
