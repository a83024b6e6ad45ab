"""Finding stack files, and expanding each into the stacks of its matrix."""

import copy
import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError, unknown
from inductor_rig.locations import local_then_shipped
from inductor_rig.settings_files import read_toml
from inductor_rig.stacks.lock.secret_variables import refuse_secret, variables_in
from inductor_rig.stacks.spec.overrides import MATRIX_KEYS, Table, anchored, apply_overrides
from inductor_rig.stacks.spec.schema import Component, Stack
from inductor_rig.stacks.spec.validation import validate

__all__ = ["Component", "Stack", "load_stacks", "stack_files", "stacks_in"]

FORMAT = 2
"""It differs from format 1, that of a file which names none, only in refusing every secret."""


def stack_files() -> dict[str, Path]:
    """The files in `envs/` by name. A local one hides the shipped one of the same name."""
    folders = reversed(local_then_shipped("envs"))
    found = {path.stem: path for folder in folders for path in folder.glob("[!.]*.toml")}
    return dict(sorted(found.items()))


def load_stacks(reference: str, overrides: Sequence[str] = ()) -> tuple[Stack, ...]:
    """The stacks of a name in `envs/`, of one id in a matrix there, or of a file."""
    path, name, table = _find(reference)
    try:
        return stacks_in(name, table, overrides)
    except InputError as error:
        where = f"{path} with --set" if overrides else path
        raise InputError(f"{where}: {error.cause}", error.remedy) from None


def stacks_in(name: str, table: Table, overrides: Sequence[str]) -> tuple[Stack, ...]:
    members = _expand(name, apply_overrides(table, overrides))
    return tuple(replace(validate(member), name=label) for label, member in members.items())


def _find(reference: str) -> tuple[Path, str, Table]:
    files = stack_files()
    if reference in files:
        return files[reference], _safe(reference), _read(files[reference])
    if "/" in reference or reference.lower().endswith(".toml"):
        path = Path(reference).expanduser()
        return path, _safe(path.stem), _read(path)
    known = list(files)
    for path, name, table in _members(files):
        if name == reference:
            return path, name, table
        known.append(name)
    raise unknown("stack", reference, known)


def _members(files: dict[str, Path]) -> Iterator[tuple[Path, str, Table]]:
    for stem, path in files.items():
        try:
            members = _expand(_safe(stem), _read(path))
        except InputError:
            # A broken file says so when it is asked for by name.
            continue
        yield from ((path, name, table) for name, table in members.items())


def _read(path: Path) -> Table:
    table = read_toml(path)
    if (version := table.pop("format", 1)) not in (1, FORMAT):
        remedy = "Upgrade the tool." if isinstance(version, int) else "Give a number, without quotes."
        raise InputError(f"{path} has format {version!r:.40}; this release reads 1 and {FORMAT}.", remedy)
    if not table:
        raise InputError(f"{path} describes no stack.", "Give it a device and a [components.torch] table.")
    components = table.get("components", {})
    if not isinstance(components, dict) or not all(isinstance(keys, dict) for keys in components.values()):
        raise InputError(
            f"{path}: a component must be a table.", 'Write [components.torch], then version = "…".'
        )
    folder = path.resolve().parent
    components = {name: _with_text(anchored(keys, folder), "build_env") for name, keys in components.items()}
    table = _with_text(anchored(table, folder), "env") | {"components": components}
    try:
        for name, value in variables_in(table):
            refuse_secret(name, value, is_format_1=version == 1)
    except InputError as error:
        raise InputError(f"{path}: {error.cause}", error.remedy) from None
    return table


def _with_text(table: Table, key: str) -> Table:
    """Let people write MAX_JOBS = 8 or USE_CUDA = false in a table of variables."""
    if isinstance(variables := table.get(key), dict):
        table[key] = {
            name: str(int(value)) if isinstance(value, int) else value for name, value in variables.items()
        }
    return table


def _expand(name: str, table: Table) -> dict[str, Table]:
    """One table for each combination, by its id."""
    axes = _axes(table)
    if (size := math.prod(map(len, axes.values()))) > limits.STACKS_IN_MATRIX:
        raise InputError(f"The matrix has {size} stacks.", f"Keep it to {limits.STACKS_IN_MATRIX}.")
    members: dict[str, Table] = {}
    for values in itertools.product(*axes.values()):
        member, labels = copy.deepcopy(table), [name]
        for (owner, key), value in zip(axes, values, strict=True):
            (member["components"][owner] if owner else member)[key] = value
            if len(axes[owner, key]) > 1:
                labels.append(_label(owner, key, str(value)))
        label = _safe("-".join(labels))
        if label in members:
            label += "-" + hashlib.sha256(repr(values).encode()).hexdigest()[:6]
        members[label] = member
    return members


def _axes(table: Table) -> dict[tuple[str, str], list[Any]]:
    axes = {}
    for owner, fields in {"": table, **table["components"]}.items():
        for key in MATRIX_KEYS:
            if not isinstance(values := fields.get(key), list):
                continue
            if not values or len(set(map(repr, values))) < len(values):
                raise InputError(
                    f"The list for {owner or 'the stack'}'s {key} is empty or repeats a value.",
                    "Give each value once.",
                )
            axes[owner, key] = values
    return axes


def _label(owner: str, key: str, value: str) -> str:
    if key in ("python", "version"):
        return f"{owner or 'py'}{value}"
    return f"{owner}-{value[:10] if re.fullmatch('[0-9a-f]+', value) else value}"


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.+_-]+", "_", name).lstrip(".-")[:150] or "stack"
