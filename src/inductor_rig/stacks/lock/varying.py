"""The one way to vary a locked stack: change its request, and lock that with everything else held still."""

import json
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from packaging.version import Version

from inductor_rig.devices.vendors import FLAVOUR_PATTERN
from inductor_rig.errors import unknown
from inductor_rig.stacks.build_log import Say, quiet
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.held import ORIGIN_KEYS, Held
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Request
from inductor_rig.stacks.lock.locking import Locker
from inductor_rig.stacks.source.source_trees import require_unchanged_trees
from inductor_rig.stacks.spec.files import stacks_in
from inductor_rig.stacks.spec.overrides import Table, keys_set_by
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import ONEAPI, PINNED, TORCH, TRITON, Component, Stack, split_patch


def vary(locked: LockedStack, overrides: Sequence[str], say: Say = quiet) -> list[LockedStack]:
    """One stack for each combination that `overrides` list, which are written as for `--set`."""
    request = request_of(locked)
    table = _table(locked, request)
    [before] = stacks_in(locked.name, table, ())
    held = Held(replace(locked, request=request), before, keys_set_by(overrides))
    varied = []
    for after in stacks_in(locked.name, table, overrides):
        locker = Locker(replace(after, env={**locked.env, **after.env}), request.packages, say, held)
        locker.kept = _packages_to_keep(held, after)
        new = locker.lock_whole()
        require_unchanged_trees(new)
        if moved := _moved_packages(locked, new, after):
            say(f"These packages have had to change too: {', '.join(moved)}")
        varied.append(new)
    return varied


def at_commit(locked: LockedStack, name: str, commit: str, say: Say = quiet) -> LockedStack:
    """`locked` with its component `name` at another commit, and with whatever follows that component."""
    [varied] = vary(locked, [f"{name}.commit={commit}"], say)
    return varied


def at_version(locked: LockedStack, name: str, version: str, say: Say = quiet) -> LockedStack:
    """`locked` with another version of a component from an index, and with the packages that it requires."""
    [varied] = vary(locked, [f"{name}.version={version}"], say)
    return varied


def with_patches(
    locked: LockedStack, name: str, files: Sequence[Path], say: Say = quiet, come_first: bool = False
) -> LockedStack:
    """`locked` with more patches to a component, or to a package such as the Triton that torch brings."""
    asked = request_of(locked).components.get(name)
    own, more = asked.patches if asked else (), tuple(map(str, files))
    patches = json.dumps([*more, *own] if come_first else [*own, *more], ensure_ascii=False)
    origin = [] if asked else _as_component(locked, name)
    [varied] = vary(locked, [*origin, f"{name}.patches={patches}"], say)
    return varied


def _as_component(locked: LockedStack, name: str) -> list[str]:
    """The overrides that make a component of one of the stack's packages, as it is."""
    for package in torch_builds.TRITON_DISTRIBUTIONS if name == TRITON else [name_of(name)]:
        if package in locked.packages:
            return [f"{name}.version={locked.packages[package]}", f"{name}.distribution={package}"]
    raise unknown(f"component or package of {locked.name}", name, [*locked.components, *locked.packages])


def request_of(locked: LockedStack) -> Request:
    """Its request. A lock that was stored without one is taken to have asked for just what it has."""
    if locked.request:
        return locked.request
    components = {name: _as_asked(locked, name) for name in locked.components}
    if oneapi := locked.oneapi:
        components[ONEAPI] = Component(
            oneapi.version, path=oneapi.root, runtime="toolkit" if oneapi.toolkit else "pip"
        )
    # Its lack of a Triton of its own was allowed then, so the Triton among its packages was asked for.
    if TORCH in locked.components and locked.components[TORCH].from_source:
        return Request(components, tuple(sorted(locked.packages.keys() & torch_builds.TRITON_DISTRIBUTIONS)))
    return Request(components)


def followers_of(locked: LockedStack, name: str) -> set[str]:
    """The components that change with `name`: those that it pins, and those that its tree has patches for."""
    return {
        other
        for other, asked in request_of(locked).components.items()
        if (name == TORCH and asked.commit == PINNED)
        or (other != name and any(split_patch(entry)[0] == name for entry in asked.patches))
    }


def moved_pins(old: LockedStack, new: LockedStack) -> list[str]:
    """The components that follow the pin of torch in both stacks, and have another commit in each."""
    pinned = [
        {name for name, asked in request_of(stack).components.items() if asked.commit == PINNED}
        for stack in (old, new)
    ]
    in_both = sorted(pinned[0] & pinned[1])
    return [name for name in in_both if old.components[name].commit != new.components[name].commit]


def _table(locked: LockedStack, request: Request) -> Table:
    """The request as a stack file in which nothing floats, without its variables and packages."""
    components = {}
    for name, asked in request.components.items():
        fixed = _fixed(name, asked, locked.components[name]) if name in locked.components else asked
        values = {key.name: getattr(fixed, key.name) for key in fields(Component)}
        components[name] = {key: value for key, value in values.items() if value != getattr(Component(), key)}
    own = {key: getattr(locked, key) for key in ("python", "device", "indexes", "pass_env")}
    return own | {"components": components}


def _fixed(name: str, asked: Component, locked: LockedComponent) -> Component:
    """What was asked for, with the version or the commits that it was locked to. `pinned` stays."""
    if locked.repo and asked.commit == PINNED:
        return replace(asked, submodules=dict(locked.submodules))
    if locked.repo:
        return replace(
            asked, repo=locked.repo, commit=locked.commit, branch="", submodules=dict(locked.submodules)
        )
    if not locked.version:
        return asked
    version = Version(locked.version)
    if name == TORCH and re.fullmatch(FLAVOUR_PATTERN, version.local or "-"):
        return replace(asked, version=version.public, flavour=version.local or "")
    return replace(asked, version=locked.version)


def _as_asked(stack: LockedStack, name: str) -> Component:
    locked = stack.components[name]
    if locked.wheel:
        return Component(wheel=locked.wheel, post_install=locked.post_install)
    if locked.version:
        asked = Component(version=locked.version, post_install=locked.post_install)
        usual = name_of(torch_builds.distribution(name, asked, stack.device))
        return asked if usual == locked.distribution else replace(asked, distribution=locked.distribution)
    holders = {component.repo: holder for holder, component in stack.components.items()}
    # Triton's own folder is found again in another commit's tree.
    was_found = (name, locked.subdirectory) == (TRITON, "python")
    return Component(
        path=locked.path,
        repo=locked.repo,
        commit=locked.commit if locked.repo else "",
        patches=tuple(
            f"{holders[files.repo]}:{files.pattern}" if files.repo else files.pattern
            for files in locked.patches
        ),
        submodules=locked.submodules,
        subdirectory="" if was_found else locked.subdirectory,
        build_requires=locked.build_requires,
        install=locked.install,
        post_install=locked.post_install,
    )


def _packages_to_keep(held: Held, after: Stack) -> list[str]:
    """The earlier lock's packages, less those that came with a torch that is now another."""
    names = set(held.lock.packages)
    has_new_torch = not held.has_same(after, TORCH, *ORIGIN_KEYS)
    if has_new_torch:
        names -= set(torch_builds.TRITON_DISTRIBUTIONS)
    # A torch that is built from source brings no libraries, and needs them all the same.
    brings_libraries = TORCH in after.components and after.components[TORCH].version
    if brings_libraries and (has_new_torch or not held.has_oneapi_for(after)):
        names = {name for name in names if not torch_builds.COMES_WITH_TORCH.fullmatch(name)}
    return sorted(names)


def _moved_packages(before: LockedStack, after: LockedStack, asked: Stack) -> list[str]:
    """The packages with another version that nobody asked for."""
    named = {*map(name_of, asked.packages), *(locked.distribution for locked in after.components.values())}
    return [
        f"{name} {after.packages[name]}"
        for name, release in before.releases.items()
        if name not in named and after.packages.get(name, release.version) != release.version
    ]
