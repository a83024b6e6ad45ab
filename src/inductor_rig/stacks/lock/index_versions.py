"""The versions of a component that its indexes have."""

import os

from packaging.version import Version

from inductor_rig import limits
from inductor_rig.devices.gpus import CPU
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.public_hosts import have_no_host
from inductor_rig.stacks.install.uv import Installer, find_python
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.spec.schema import IPEX, TORCH


def versions_between(old: LockedStack, new: LockedStack, name: str) -> list[str]:
    """The versions of a component after that of `old` and before that of `new`, the oldest first.

    Only builds for the stacks' Python and flavour count. uv can name just the newest version that fits, so
    it is asked again without that one. That way every source counts just as it does for an installation.
    """
    first, last = (Version(stack.components[name].version) for stack in (old, new))
    distribution = new.components[name].distribution
    log = BuildLog.begin(f"versions-{new.digest}-{os.getpid()}")
    installer, indexes = Installer(find_python(new.python, log), log), _indexes(old, new)
    installer.require_access(distribution, indexes, ())
    clauses = [f">={first.public}", f"<={last.public}", f"!={first.public}", f"!={last.public}"]
    versions: list[str] = []
    while len(clauses) < limits.VERSIONS:
        found = installer.resolve(
            [distribution + ",".join(clauses)], indexes, "--no-deps", "--prerelease=allow"
        )
        if found is None:
            log.path.unlink(missing_ok=True)
            return versions[::-1]
        version = Version(found[distribution])
        is_wanted = name not in (TORCH, IPEX) or _has_flavour_of(version, last, new.device)
        # Builds of one version have no order among themselves, so the first that fits stands for them all.
        clauses.append(f"!={version.public if is_wanted else version}")
        if is_wanted:
            versions.append(str(version))
    raise InputError(
        f"{name} has more than {limits.VERSIONS:,} builds between {first} and {last}.", "Give closer ends."
    )


def _indexes(old: LockedStack, new: LockedStack) -> list[str]:
    """The stacks' own, and those of the makers, for releases and for nightlies, if this network has them."""
    public = [*old.public_indexes, *new.public_indexes]
    public = list(dict.fromkeys(channel for index in public for channel in torch_builds.channels_of(index)))
    return [*new.indexes, *([] if have_no_host(public) else public)]


def _has_flavour_of(version: Version, other: Version, device: str) -> bool:
    if version.local == other.local:
        return True
    # PyPI's torch has no flavour in its version. It is a CUDA build, which also runs on the CPU.
    if version.local is None:
        return device == CPU or torch_builds.suits(str(version), "", device)
    return other.local is None and torch_builds.suits(str(version), "", device)
