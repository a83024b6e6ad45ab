"""The way from one locked stack to another, one component at a time."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from inductor_rig.stacks.install.wheel_requirements import requirements_of_wheel
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.lock.torch_builds import COMES_WITH_TORCH, TORCH_FAMILY, TRITON_DISTRIBUTIONS
from inductor_rig.stacks.lock.varying import followers_of, request_of
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import PINNED, TORCH

REST = "packages and settings"
"""Stands for whatever is not a component."""

_NONE = LockedComponent("")

Value = TypeVar("Value")


def swaps_between(old: LockedStack, new: LockedStack, with_followers: bool = True) -> dict[str, LockedStack]:
    """Each stack on the way, by what it is the first to take from `new`.

    With `with_followers`, a component whose commits can be searched takes along those that follow it.
    """
    names = list(dict.fromkeys([*old.components, *new.components]))
    groups = {name: {name} for name in names}
    if with_followers:
        for name in names:
            if name in groups and _has_other_commit(old, new, name):
                for follower in followers_of(old, name) & followers_of(new, name):
                    groups[name] |= groups.pop(follower, set())
    swaps: dict[str, LockedStack] = {}
    current = old
    for name, group in groups.items():
        swapped = _with_components(current, new, group)
        if swapped.digest != current.digest:
            swaps[name] = current = swapped
    if current.digest != new.digest:
        swaps[REST] = new
    return swaps


def _has_other_commit(old: LockedStack, new: LockedStack, name: str) -> bool:
    before, after = old.components.get(name), new.components.get(name)
    return bool(before and after and before.repo and after.repo and before.commit != after.commit)


def _with_components(stack: LockedStack, donor: LockedStack, names: Collection[str]) -> LockedStack:
    components = _swapped(stack.components, donor.components, names)
    both = [side.components[name] for side in (stack, donor) for name in names if name in side.components]
    # A given wheel takes along what it requires, as it is installed only beside the versions that it allows.
    wheels = [Path(component.wheel) for component in both if Path(component.wheel).is_file()]
    required = {name_of(line) for wheel in wheels for line in requirements_of_wheel(wheel)}
    if TORCH in names and all(side.components.get(TORCH, _NONE).version for side in (stack, donor)):
        required |= set(filter(_goes_with_torch, {*stack.packages, *donor.packages}))
    required -= {component.distribution for component in components.values()}
    distributions = required | {component.distribution for component in both}
    asked = _swapped(request_of(stack).components, request_of(donor).components, names)
    for name, component in asked.items():
        # A commit that is parted from the torch which pinned it follows no torch any more.
        if component.commit == PINNED and (name in names) != (TORCH in names):
            asked[name] = replace(component, commit=components[name].commit)
    return replace(
        stack,
        components=components,
        packages=_swapped(stack.packages, donor.packages, distributions),
        hashes=_swapped(stack.hashes, donor.hashes, distributions),
        public_indexes=tuple(dict.fromkeys([*stack.public_indexes, *donor.public_indexes])),
        request=replace(request_of(stack), components=asked),
        untrusted=stack.untrusted or donor.untrusted,
    )


def _goes_with_torch(package: str) -> bool:
    """Whether each torch from an index needs its own version of the package."""
    return package in (*TORCH_FAMILY, *TRITON_DISTRIBUTIONS) or bool(COMES_WITH_TORCH.fullmatch(package))


def _swapped(own: Mapping[str, Value], donor: Mapping[str, Value], keys: Collection[str]) -> dict[str, Value]:
    """`own`, with the donor's entries for `keys`, and without those of them that the donor lacks."""
    merged = {**own, **{key: donor[key] for key in keys if key in donor}}
    return {key: value for key, value in merged.items() if key in donor or key not in keys}
