"""Turning a stack's table into a `Stack`, or into an error that names the key."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from inductor_rig.credentials import redact
from inductor_rig.devices.vendors import DEVICES, FLAVOUR_PATTERN
from inductor_rig.errors import InputError, unknown
from inductor_rig.inheritance import EXTENDS
from inductor_rig.stacks.source import git
from inductor_rig.stacks.source.recipes import RECIPES
from inductor_rig.stacks.spec.requirements import parse_requirement, specifier
from inductor_rig.stacks.spec.schema import IPEX, ONEAPI, PINNED, TORCH, Component, Stack, split_patch

STACK_KEYS = tuple(key.name for key in fields(Stack) if key.name != "name")
COMPONENT_KEYS = tuple(key.name for key in fields(Component))
BUILD_KEYS = ("submodules", "subdirectory", "build_env", "build_requires", "install")
_EXPECTED = {
    "string_type": 'text in quotes, as in "3.10"',
    "tuple_type": 'a list, as in ["a", "b"]',
    "dict_type": "a table",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def validate(table: Mapping[str, Any]) -> Stack:
    _check_keys("stack key", table, (*STACK_KEYS, EXTENDS))
    for name, component in table.get("components", {}).items():
        for key in component.keys() & STACK_KEYS:
            raise InputError(f"{key} is a key of the stack, not of {name}.", "Move it above the first table.")
        _check_keys(f"key of {name}", component, COMPONENT_KEYS)
    try:
        stack = _adapter().validate_python(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        remedy = f"Give {_EXPECTED[first['type']]}." if first["type"] in _EXPECTED else f"{first['msg']}."
        raise InputError(f"{key} cannot be {redact(repr(first['input']))[:80]}.", remedy) from None
    if "\\x00" in repr(stack):
        raise InputError("A value holds a NUL character.", "Remove it.")
    if stack.device not in DEVICES:
        raise unknown("device", stack.device, DEVICES)
    if not re.fullmatch(r"3\.([89]|[1-9]\d)(\.\d+)?", stack.python):
        raise InputError(f"python cannot be {stack.python[:80]!r}.", 'Give 3.8 or later, as in "3.11".')
    for package in stack.packages:
        parse_requirement(package)
    _check_variables("env", stack.env)
    if IPEX in stack.components and TORCH not in stack.components:
        raise InputError("IPEX needs torch, and the stack has none.", "Add [components.torch].")
    for name, component in stack.components.items():
        _check_component(name, component, stack)
    return stack


@cache
def _adapter() -> TypeAdapter[Stack]:
    return TypeAdapter(Stack)


def _check_keys(what: str, given: Iterable[str], known: tuple[str, ...]) -> None:
    for key in given:
        if key not in known:
            raise unknown(what, key, known)


def _check_variables(key: str, variables: Mapping[str, str]) -> None:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise InputError(f"{key}: {name[:80]!r} cannot name a variable.", "Use letters, digits and _.")


def _check_component(name: str, component: Component, stack: Stack) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", name):
        raise InputError(f"{name[:80]!r} cannot name a component.", "Use small letters, digits, - and _.")
    if name == ONEAPI:
        _check_oneapi(component)
        return
    _check_origin(name, component)
    if component.runtime or (component.flavour and name != TORCH):
        raise InputError(f"{name} takes no runtime or flavour.", "runtime is oneapi's, and flavour torch's.")
    if not re.fullmatch(f"|any|{FLAVOUR_PATTERN}", component.flavour):
        raise InputError(
            f"torch.flavour cannot be {component.flavour[:80]!r}.",
            "Give cpu, xpu, cu130, rocm7.1, ... or any.",
        )
    if component.post_install_inputs and not component.post_install:
        raise InputError(f"{name} has post_install_inputs and no post_install.", "Give both, or neither.")
    if component.distribution:
        parse_requirement(component.distribution)
    trees = [owner for owner, other in stack.components.items() if other.from_source]
    for holder, _ in map(split_patch, component.patches):
        if holder and holder not in trees:
            raise unknown(f"source tree for a patch of {name}", holder, trees)
    if component.from_source:
        _check_build(name, component, stack)
    elif keys := [key for key in BUILD_KEYS if getattr(component, key) != getattr(Component(), key)]:
        raise InputError(
            f"{name}.{keys[0]} would have no effect on a ready-made wheel.",
            f"Give {name} a commit, a branch or a path, or leave {keys[0]} out.",
        )


def _check_oneapi(component: Component) -> None:
    if not re.fullmatch(r"\d{4}\.\d+(\.\d+)?", component.version):
        raise InputError(f"oneapi.version cannot be {component.version[:80]!r}.", 'Give one like "2025.1".')
    if component != Component(version=component.version, path=component.path, runtime=component.runtime):
        raise InputError("oneapi takes only version, runtime and path.", "Leave its other keys out.")
    if component.path and component.runtime == "pip":
        raise InputError("oneapi has both a toolkit's path and the pip runtime.", "Keep one of them.")


def _check_origin(name: str, component: Component) -> None:
    origins = [key for key in ("version", "wheel", "path") if getattr(component, key)]
    if component.from_git:
        origins.append("a repository")
    if len(origins) != 1:
        raise InputError(
            f"{name} comes from {' and '.join(origins) or 'nowhere'}.",
            "Give it one of: version; wheel; path; repo with commit or branch.",
        )
    if component.version:
        specifier(component.version)
    if component.from_git and not component.repo and name not in RECIPES:
        raise InputError(f"{name} has no repo.", f"Give it one. Only {', '.join(RECIPES)} have a default.")
    for ref in filter(None, (component.commit, component.branch, *component.submodules.values())):
        git.check_ref(ref)


def _check_build(name: str, component: Component, stack: Stack) -> None:
    _check_variables(f"{name}.build_env", component.build_env)
    for requirement in component.build_requires:
        parse_requirement(requirement)
    for inner in map(PurePosixPath, (component.subdirectory, *component.submodules)):
        if inner.is_absolute() or ".." in inner.parts:
            raise InputError(f"{name}: {inner} is outside its tree.", "Give a path from the tree's root.")
    if component.path and component.submodules:
        raise InputError(f"{name}.path is built as it stands.", "Check the submodules out there instead.")
    can_be_pinned = name in RECIPES and RECIPES[name].pin_files and TORCH in stack.components
    if component.commit == PINNED and not can_be_pinned:
        raise InputError(f"This stack has no torch that pins {name}.", f"Give {name} a commit.")
