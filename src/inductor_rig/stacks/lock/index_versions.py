"""The versions of a component that its indexes have."""

import os
import re
from collections.abc import Callable, Iterator

from packaging.version import Version

from inductor_rig import limits
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import FLAVOUR_PATTERN
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.public_hosts import have_no_host
from inductor_rig.stacks.install.uv import Indexes, Installer, find_python
from inductor_rig.stacks.lock import torch_builds
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.spec.schema import IPEX, TORCH


def versions_between(old: LockedStack, new: LockedStack, name: str) -> list[str]:
    """The versions of a component after that of `old` and before that of `new`, the oldest first.

    Only builds for the stacks' Python and flavours count.
    """
    first, last = (Version(stack.components[name].version) for stack in (old, new))
    # PyTorch releases from branches, with fixes and faults that the nightlies on either side do not have.
    only_nightlies = name in torch_builds.TORCH_FAMILY and first.is_devrelease and last.is_devrelease

    def is_wanted(version: Version) -> bool:
        if only_nightlies and not version.is_devrelease:
            return False
        if name not in (TORCH, IPEX):
            return True
        return _flavour(version) == _flavour(first) or _has_flavour_of(version, last, new.device)

    log = BuildLog.begin(f"versions-{new.digest}-{os.getpid()}")
    installer, indexes = Installer(find_python(new.python, log), log), _indexes(old, new)
    # The vendors' Tritons have changed their names.
    distributions = dict.fromkeys(stack.components[name].distribution for stack in (old, new))
    by_release = {
        version.public: version
        for distribution in distributions
        for version in _listed(distribution, first, last, is_wanted, installer, indexes)
    }
    log.path.unlink(missing_ok=True)
    return [str(version) for version in sorted(by_release.values())]


def _listed(
    distribution: str,
    first: Version,
    last: Version,
    is_wanted: Callable[[Version], bool],
    installer: Installer,
    indexes: Indexes,
) -> Iterator[Version]:
    """One wanted build of each version between two.

    uv can name just the newest that fits, so it is asked again without that one. That way every source
    counts just as it does for an installation.
    """
    installer.require_access(distribution, indexes, ())
    clauses = [f">={first.public}", f"<={last.public}", f"!={first.public}", f"!={last.public}"]
    while len(clauses) < limits.VERSIONS:
        found = installer.resolve(
            [distribution + ",".join(clauses)], indexes, "--no-deps", "--prerelease=allow"
        )
        if found is None:
            return
        version = Version(found[distribution])
        # Builds of one version have no order among themselves, so the first that fits stands for them all.
        clauses.append(f"!={version.public if is_wanted(version) else version}")
        if is_wanted(version):
            yield version
    raise InputError(
        f"{distribution} has more than {limits.VERSIONS:,} builds between {first} and {last}.",
        "Give closer ends.",
    )


def _indexes(old: LockedStack, new: LockedStack) -> list[str]:
    """The stacks' own, and those of the makers, for releases and for nightlies, if this network has them."""
    public = [*old.public_indexes, *new.public_indexes]
    public = list(dict.fromkeys(channel for index in public for channel in torch_builds.channels_of(index)))
    return [*new.indexes, *([] if have_no_host(public) else public)]


def _has_flavour_of(version: Version, other: Version, device: str) -> bool:
    if _flavour(version) == _flavour(other):
        return True
    # PyPI's torch has no flavour in its version. It is a CUDA build, which also runs on the CPU.
    if version.local is None:
        return device == CPU or torch_builds.suits(str(version), "", device)
    return other.local is None and torch_builds.suits(str(version), "", device)


def _flavour(version: Version) -> str | None:
    """Its local part without what differs from build to build, such as the commit in `rocm7.0.git1a2b3c4`."""
    if version.local is None:
        return None
    found = re.match(FLAVOUR_PATTERN, version.local)
    return found[0].rstrip(".") if found else ""
