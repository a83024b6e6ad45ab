"""Finding stack files, laying each over the one that it extends, and expanding its matrix."""

import copy
import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError, naming, unknown
from inductor_rig.inheritance import (
    EXTENDS,
    check_lineage,
    file_beside,
    laid_over,
    names_a_file,
    parent_named_by,
)
from inductor_rig.locations import local_then_shipped
from inductor_rig.settings_files import pop_format, read_toml
from inductor_rig.stacks.lock.secret_variables import refuse_secret, variables_in
from inductor_rig.stacks.spec.overrides import (
    MATRIX_KEYS,
    Table,
    anchored,
    apply_overrides,
    drop_other_origins,
    drop_patches_of_source,
)
from inductor_rig.stacks.spec.schema import Component, Stack
from inductor_rig.stacks.spec.validation import validate

__all__ = ["Component", "Stack", "load_stacks", "stack_files", "stacks_in"]

FORMAT = 2
"""It differs from format 1, that of a file which names none, only in refusing every secret."""
_FILES = "[!.]*.toml"


def stack_files() -> dict[str, Path]:
    """The files in `envs/` by name. A local one hides the shipped one of the same name."""
    folders = reversed(local_then_shipped("envs"))
    found = {path.stem: path for folder in folders for path in folder.glob(_FILES)}
    return dict(sorted(found.items()))


@dataclass(frozen=True)
class _Described:
    """What a stack file says, together with the files that it extends."""

    table: Table
    paths: tuple[Path, ...]
    """The file, then its parent, and so on."""


def load_stacks(reference: str, overrides: Sequence[str] = ()) -> tuple[Stack, ...]:
    """The stacks of a name in `envs/`, of one id in a matrix there, or of a file."""
    name, described = _find(reference)
    with naming(" extending ".join(map(str, described.paths)) + (" with --set" if overrides else "")):
        return stacks_in(name, described.table, overrides)


def stacks_in(name: str, table: Table, overrides: Sequence[str]) -> tuple[Stack, ...]:
    members = _expand(name, apply_overrides(table, overrides))
    return tuple(replace(validate(member), name=label) for label, member in members.items())


def _find(reference: str) -> tuple[str, _Described]:
    files = stack_files()
    if reference in files:
        return _safe(reference), _read(files[reference])
    if names_a_file(reference):
        path = Path(reference).expanduser()
        return _safe(path.stem), _read(path)
    known = list(files)
    for name, member in _members(files):
        if name == reference:
            return name, member
        known.append(name)
    raise unknown("stack", reference, known)


def _members(files: dict[str, Path]) -> Iterator[tuple[str, _Described]]:
    for stem, path in files.items():
        try:
            described = _read(path)
            members = _expand(_safe(stem), described.table)
        except InputError:
            # A broken file says so when it is asked for by name.
            continue
        yield from ((name, replace(described, table=table)) for name, table in members.items())


def _read(path: Path, heirs: tuple[Path, ...] = ()) -> _Described:
    """The file laid over its parent. `heirs` are the files that extend it, the nearest last."""
    table = _own_table(path)
    parent = _Described({"components": {}}, ())
    if EXTENDS in table:
        lineage = (*heirs, path.resolve())
        with naming(path):
            parent_path = _parent_file(parent_named_by(table.pop(EXTENDS)), lineage[-1])
            check_lineage([str(file) for file in (*lineage, parent_path)])
        parent = _read(parent_path, lineage)
    for name, component in parent.table["components"].items():
        for key in table["components"].get(name, ()):
            drop_patches_of_source(component, key)
            drop_other_origins(name, component, key)
    with naming(path):
        return _Described(laid_over(parent.table, table), (path, *parent.paths))


def _parent_file(reference: str, heir: Path) -> Path:
    """A name is looked for beside `heir`, then as `--stack` does. It never means `heir` itself."""
    if names_a_file(reference):
        return file_beside(heir, reference)
    folders = [heir.parent, *local_then_shipped("envs")]
    others = [
        path for folder in folders for path in folder.glob(_FILES) if os.path.realpath(path) != str(heir)
    ]
    for path in others:
        if path.stem == reference:
            return path.resolve()
    raise unknown("stack to extend", reference, (path.stem for path in others))


def _own_table(path: Path) -> Table:
    table = read_toml(path)
    version = pop_format(table, path, FORMAT)
    if not table:
        raise InputError(f"{path} describes no stack.", "Give it a device and a [components.torch] table.")
    components = table.get("components", {})
    if not isinstance(components, dict) or not all(isinstance(keys, dict) for keys in components.values()):
        raise InputError(
            f"{path}: a component must be a table.", 'Write [components.torch], then version = "…".'
        )
    if any(EXTENDS in keys for keys in (*components.values(), table.get("env")) if isinstance(keys, dict)):
        raise InputError(f"{path}: {EXTENDS} is a key of the stack.", "Move it above the first table.")
    folder = path.resolve().parent
    components = {name: _with_text(anchored(keys, folder), "build_env") for name, keys in components.items()}
    table = _with_text(anchored(table, folder), "env") | {"components": components}
    with naming(path):
        for name, value in variables_in(table):
            refuse_secret(name, value, is_format_1=version == 1)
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
