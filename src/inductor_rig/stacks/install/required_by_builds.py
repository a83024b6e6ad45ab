"""Locking what the wheels that are built from source require, which only the built wheels tell."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from inductor_rig.stacks.build_log import BuildLog, Say
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.index_config import constraints
from inductor_rig.stacks.install.public_hosts import have_no_host
from inductor_rig.stacks.install.uv import Installer, find_python
from inductor_rig.stacks.install.wheel_requirements import requirements_of_wheel
from inductor_rig.stacks.lock.locked import LockedStack, Release
from inductor_rig.stacks.lock.torch_builds import TRITON_DISTRIBUTIONS, pin
from inductor_rig.stacks.source.wheels import wheels_of
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import TRITON
from inductor_rig.stacks.store import RESOLUTIONS, Entry, Facts, digest_of


def completed(stack: LockedStack, say: Say) -> LockedStack:
    """`stack` with its `required_by_builds`. Those that it has already are kept wherever they still fit.

    The answer is remembered, so the wheels are built and the indexes asked only the first time.
    """
    built = [name for name, locked in stack.components.items() if locked.from_source and locked.install]
    if not built:
        return replace(stack, required_by_builds={})

    def find(_folder: Path) -> Facts:
        with wheels_of(stack, say) as wheels:
            supplied = supplied_by_components(stack, wheels)
            lines = [line for name in built for line in requirements_of_wheel(wheels[name])]
        needed = [line for line in lines if name_of(line) not in supplied]
        releases = _releases(stack, needed, supplied) if needed else {}
        return {name: asdict(release) for name, release in releases.items()}

    with Entry(RESOLUTIONS, f"required-{digest_of([stack.digest, constraints()])}").ready(find, say) as found:
        releases = {
            name: Release(stored["version"], tuple(stored["hashes"])) for name, stored in found.items()
        }
    earlier = stack.required_by_builds
    if moved := [name for name in releases if earlier.get(name, releases[name]) != releases[name]]:
        versions = ", ".join(f"{name} {releases[name].version}" for name in moved)
        say(f"These packages have had to change too: {versions}")
    return replace(stack, required_by_builds=releases)


def distributions_of(stack: LockedStack, wheels: Mapping[str, Path]) -> dict[str, str]:
    """The distribution that each installed component is. A build chooses its own name."""
    return {
        name: name_of(wheels[name].name.split("-")[0]) if name in wheels else locked.distribution
        for name, locked in stack.components.items()
        if locked.install
    }


def supplied_by_components(stack: LockedStack, wheels: Mapping[str, Path]) -> set[str]:
    """The packages that no requirement may bring, as a component or the oneAPI toolkit stands for them."""
    distributions = distributions_of(stack, wheels)
    tritons = TRITON_DISTRIBUTIONS if TRITON in distributions else ()
    return {*distributions.values(), *tritons, *oneapi.displaced(stack.oneapi)}


def _releases(stack: LockedStack, needed: Sequence[str], supplied: Collection[str]) -> dict[str, Release]:
    """The packages that `needed` brings beyond those of the lock, whose versions it must keep to."""
    log = BuildLog.begin(f"required-{stack.digest}-{os.getpid()}")
    fallbacks = (stack.indexes, stack.public_indexes)
    installer = Installer(find_python(stack.python, log), log, fallbacks, stack.untrusted)
    pins = [pin(name, version) for name, version in stack.packages.items()]
    preferred = [f"{name}=={release.version}" for name, release in stack.required_by_builds.items()]
    for indexes in installer.tiers():
        is_public = stack.public_indexes and indexes == installer.tiers()[-1]
        if is_public and have_no_host(stack.public_indexes):
            break
        installer.require_access(name_of(needed[0]), indexes, ())
        versions = installer.resolve(needed, indexes, without=supplied, preferred=preferred, pins=pins)
        if versions is not None:
            added = {name: version for name, version in versions.items() if name not in stack.packages}
            hashes = installer.hashes([pin(name, version) for name, version in added.items()], indexes)
            log.path.unlink(missing_ok=True)
            releases = {name: Release(version, hashes[name]) for name, version in added.items()}
            earlier = stack.required_by_builds
            return releases | {
                name: earlier[name] for name in earlier if earlier[name].version == added.get(name)
            }
    raise log.error(
        "packages: what the wheels that were built require cannot be had beside the locked versions.",
        "Check your pip and uv sources, and the pins in the stack's `packages`.",
    )
