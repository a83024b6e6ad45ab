"""`--set KEY=VALUE`, applied to a stack's table before it is validated."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inductor_rig.credentials import redact
from inductor_rig.errors import InputError, unknown
from inductor_rig.inheritance import INHERITED
from inductor_rig.settings_files import parse_toml
from inductor_rig.stacks.lock.secret_variables import refuse_secret
from inductor_rig.stacks.source.addresses import is_path
from inductor_rig.stacks.source.recipes import RECIPES
from inductor_rig.stacks.spec.schema import ONEAPI, split_patch
from inductor_rig.stacks.spec.validation import BUILD_KEYS, COMPONENT_KEYS, STACK_KEYS

Table = dict[str, Any]

MATRIX_KEYS = ("python", "version", "commit", "branch")
_LIST_KEYS = (
    "requirements",
    "packages",
    "indexes",
    "pass_env",
    "patches",
    "build_requires",
    "post_install",
    "post_install_inputs",
)
_TABLE_KEYS = ("env", "build_env", "submodules")
_WHEEL_KEYS = {"version", "wheel"}
_DISPLACED = {
    "version": ("wheel", "path", "repo", "commit", "branch", *BUILD_KEYS),
    "wheel": ("version", "path", "repo", "commit", "branch", *BUILD_KEYS),
    "path": ("version", "wheel", "repo", "commit", "branch", "submodules"),
    "repo": ("version", "wheel", "path"),
    "commit": ("version", "wheel", "path", "branch"),
    "branch": ("version", "wheel", "path", "commit"),
}
"""A component has one origin, so setting one drops the keys that belong to the others."""


def apply_overrides(table: Table, overrides: Sequence[str]) -> Table:
    table = copy.deepcopy(table)
    components = table.setdefault("components", {})
    known = {*components, *RECIPES, ONEAPI}
    for name, key in keys_set_by(overrides):
        drop_patches_of_source(components.get(name, {}), key)
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        first, _, rest = key.removeprefix("components.").partition(".")
        if not equals or not text:
            raise InputError(f"--set cannot be {redact(override)[:80]!r}.", "Write it as triton.commit=REF.")
        if first in STACK_KEYS and first != "components":
            _assign(table, key, text)
        elif rest:
            _assign_to_component(first, components.setdefault(first, {}), rest, text)
        elif first in known:
            raise InputError(
                f"--set {first} names no field.", f"Write {first}.version=V or {first}.commit=REF."
            )
        else:
            raise unknown("stack key", first, STACK_KEYS)
    for name in components.keys() - known:
        if not components[name].keys() & {"version", "wheel", "path", "repo"}:
            raise unknown("component", name, known)
    return table


def keys_set_by(overrides: Sequence[str]) -> frozenset[tuple[str, str]]:
    """The component and the key that each override names, as ("triton", "commit")."""
    keys = (override.partition("=")[0].strip().removeprefix("components.") for override in overrides)
    return frozenset((owner, key) for owner, key, *_ in (f"{key}.".split(".") for key in keys))


def drop_patches_of_source(component: Table, key: str) -> None:
    """Take out the patches for a source build, if `key` is about to put a wheel in its place."""
    if key in _WHEEL_KEYS and not component.keys() & _WHEEL_KEYS:
        component.pop("patches", None)


def _assign_to_component(name: str, component: Table, key: str, text: str) -> None:
    if key.partition(".")[0] not in COMPONENT_KEYS:
        raise unknown(f"key of {name}", key, COMPONENT_KEYS)
    drop_other_origins(name, component, key)
    _assign(component, key, text)


def drop_other_origins(name: str, component: Table, key: str) -> None:
    """Take out of `component` what cannot stand beside `key`, which is about to be set."""
    if key in ("commit", "branch") and "path" in component:
        component["repo"] = component["path"]
    if name != ONEAPI:
        for displaced in _DISPLACED.get(key, ()):
            component.pop(displaced, None)


def _assign(table: Table, key: str, text: str) -> None:
    field, _, entry = key.partition(".")
    if field in _TABLE_KEYS and entry and isinstance(table.setdefault(field, {}), dict):
        if field != "submodules":
            refuse_secret(entry, text)
        table[field][entry] = text
    elif field in _TABLE_KEYS or entry:
        raise InputError(f"--set cannot set {key[:80]}.", "Only tables have entries, as in env.NAME=VALUE.")
    else:
        table.update(anchored({field: _value(field, text)}, Path.cwd()))


def _value(key: str, text: str) -> Any:
    if text.startswith("["):
        try:
            return parse_toml(f"value = {text}", f"--set {key}")["value"]
        except ValueError:
            raise InputError(
                f"--set {key}: {redact(text)[:80]} is not a list.", 'Write ["a", "b"].'
            ) from None
    # The commas of a version range, such as >=2.8,<2.9, separate no values.
    if key in MATRIX_KEYS and "," in text and text[0] not in "<>=!~":
        return [value.strip() for value in text.split(",") if value.strip()]
    return [text] if key in _LIST_KEYS else text


def anchored(table: Table, folder: Path) -> Table:
    """A stack's or a component's `table`, with its relative paths taken from `folder`."""

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(key, item) for item in value]
        if isinstance(value, str) and value and _names_a_path(key, value):
            return str((folder / Path(value).expanduser()).resolve())
        return value

    result = {key: anchor(key, value) for key, value in table.items()}
    inputs, words = table.get("post_install_inputs"), table.get("post_install")
    if isinstance(inputs, list) and isinstance(words, list):
        # The command runs in another folder, where it must still find the inputs that it names.
        result["post_install"] = [anchor("path", word) if word in inputs else word for word in words]
    return result


def _names_a_path(key: str, value: str) -> bool:
    if "\0" in value or value == INHERITED:
        return False
    if key in ("repo", "indexes"):
        return is_path(value)
    if key == "requirements":
        return "/" in value or "." in value
    return key in ("wheel", "path", "post_install_inputs") or (key == "patches" and not split_patch(value)[0])
