"""`--set` on a stack that is already locked, as a run's own is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from packaging.version import Version

from inductor_rig.devices.vendors import FLAVOUR_PATTERN
from inductor_rig.errors import RigError
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.source import recipes, source_trees
from inductor_rig.stacks.spec.files import stacks_in
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import ONEAPI, TORCH, TRITON, Component, Stack

# Each release of torch pins its own of these, so another release must be free to bring others.
_COMES_WITH_TORCH = re.compile(
    r"(nvidia|cuda|intel|onemkl|oneccl|impi|dpcpp|rocm|mkl|tbb|tcmlib|umf)(-.*)?|(pytorch-)?triton(-.*)?"
)


def amended(locked: LockedStack, overrides: Sequence[str], say: Say) -> list[LockedStack]:
    """One stack for each combination that `overrides` list. What they do not touch keeps its version."""
    table = _table(locked)
    [before] = stacks_in(locked.name, table, ())
    return [_locked(locked, before, after, say) for after in stacks_in(locked.name, table, overrides)]


def _locked(locked: LockedStack, before: Stack, after: Stack, say: Say) -> LockedStack:
    if replace(after, name=before.name, env=before.env, pass_env=before.pass_env) == before:
        return replace(locked, name=after.name, env=after.env, pass_env=after.pass_env)
    taken = {name_of(each) for each in after.packages} | {
        each.distribution for each in locked.components.values()
    }
    taken |= {name_of(torch_builds.distribution(*each, after.device)) for each in after.components.items()}
    taken |= set(torch_builds.TRITON_DISTRIBUTIONS if TRITON in after.components else ())
    pins = {name: version for name, version in locked.packages.items() if name not in taken}
    moves_torch = any(after.components.get(name) != before.components.get(name) for name in (TORCH, ONEAPI))
    # A torch that is built from source brings none of them, and needs them all the same.
    if moves_torch and after.components.get(TORCH, Component()).version:
        pins = {name: version for name, version in pins.items() if not _COMES_WITH_TORCH.fullmatch(name)}
    try:
        return lock(replace(after, packages=(*after.packages, *map("==".join, pins.items()))), (), say)
    except RigError:
        if not pins:
            raise
    loosened = lock(replace(after, packages=(*after.packages, *pins)), (), say)
    moved = [name for name, version in pins.items() if loosened.packages.get(name) != version]
    say(f"The run's own versions do not fit --set, so these have changed too: {', '.join(moved)}")
    return loosened


def _table(locked: LockedStack) -> dict[str, Any]:
    """The stack file that would lock to `locked`, less the packages."""
    components = {name: _component(locked, name, each) for name, each in locked.components.items()}
    if oneapi := locked.oneapi:
        runtime = "toolkit" if oneapi.toolkit else "pip"
        components[ONEAPI] = {"version": oneapi.version, "runtime": runtime, "path": oneapi.root}
    own = {name: getattr(locked, name) for name in ("python", "device", "indexes", "pass_env")}
    return own | {"env": dict(locked.env), "components": components}


def _component(stack: LockedStack, name: str, locked: LockedComponent) -> dict[str, Any]:
    table: dict[str, Any] = {"post_install": locked.post_install}
    if locked.wheel:
        return table | {"wheel": locked.wheel}
    if locked.version:
        table["version"] = locked.version
        if name == TORCH and (flavour := Version(locked.version).local):
            table["flavour"] = flavour if re.fullmatch(FLAVOUR_PATTERN, flavour) else "any"
        usual = torch_builds.distribution(name, Component(version=locked.version), stack.device)
        return (
            table if name_of(usual) == locked.distribution else table | {"distribution": locked.distribution}
        )
    holders = {each.repo: holder for holder, each in stack.components.items() if each.repo}
    table |= {"path": locked.path} if locked.path else {"repo": locked.repo, "commit": locked.commit}
    table |= {
        "patches": [f"{holders[p.repo]}:{p.pattern}" if p.repo else p.pattern for p in locked.patches],
        "submodules": dict(locked.submodules),
        "build_env": dict(locked.build_env),
        "build_requires": locked.build_requires,
        "install": locked.install,
    }
    # A folder that the lock found by itself is found again in another commit's tree.
    if locked.subdirectory and locked.subdirectory != recipes.build_folder(name, source_trees.reader(locked)):
        table["subdirectory"] = locked.subdirectory
    return table
