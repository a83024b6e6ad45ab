"""Which build of a package suits a device, and the public index that has it."""

import os
import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import FLAVOUR_PATTERN, VENDORS
from inductor_rig.stacks.spec.requirements import specifier
from inductor_rig.stacks.spec.schema import IPEX, NIGHTLY, TORCH, TRITON, Component, Stack

ANY = "any"
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
"""The packages that are compiled against one another, and so must be of one flavour."""
_TRITON_NAMES = (
    "triton",
    "pytorch-triton",
    *(vendor.triton.distribution for vendor in VENDORS.values()),
    *(vendor.triton.old_distribution for vendor in VENDORS.values()),
)
# Each release of torch pins its own of these, so another release must be free to bring others.
COMES_WITH_TORCH = re.compile(r"(nvidia|cuda|intel|onemkl|oneccl|impi|dpcpp|rocm|mkl|tbb|tcmlib|umf)(-.*)?")
TRITON_DISTRIBUTIONS = tuple(filter(None, dict.fromkeys(_TRITON_NAMES)))
"""The distributions that install the module `triton`, and so overwrite one another."""

INDEX_VARIABLE, NO_INDEX = "INDUCTOR_RIG_TORCH_INDEX", "none"
_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_INTEL_INDEX = "https://pytorch-extension.intel.com/release-whl/stable/xpu/us/"


def exact(component: Component) -> Version | None:
    """The one release that it asks for, if it does."""
    return Version(component.version.lstrip("= ")) if component.version and not component.floats else None


def distribution(name: str, component: Component, device: str) -> str:
    """A component's name in an index."""
    if component.distribution:
        return component.distribution
    if name == TRITON and device in VENDORS:
        triton = VENDORS[device].triton
        old = triton.old_distribution if _before_renaming(component.version) else ""
        return old or triton.distribution
    return "intel-extension-for-pytorch" if name == IPEX else name


def _before_renaming(version: str) -> bool:
    """Whether a release or a range of Triton lies wholly below 3.6."""
    for clause in SpecifierSet(specifier(version) if version else ""):
        bound = Version(clause.version.removesuffix(".*"))
        if clause.operator == "<" and bound <= Version("3.6"):
            return True
        # ~=3.4.0 stays within 3.4, and ~=3.4 and ==3.* do not.
        parts = {"<=": 1, "==": 2, "===": 2, "~=": 3}.get(clause.operator)
        if parts and len(bound.release) >= parts and bound.release < (3, 6):
            return True
    return False


def torch_flavour(stack: Stack) -> str:
    """What the local part of torch's version must be. Empty where any build for the device will do."""
    torch = stack.components.get(TORCH, Component())
    version = exact(torch)
    usual, pattern = _flavours(stack.device)
    only_one = usual if usual == pattern else ""
    return (version and version.local) or torch.flavour or only_one


def suits(version: str, flavour: str, device: str) -> bool:
    """Whether a build is of that flavour, or without one, for that device."""
    local = Version(version).local or ""
    if flavour:
        return flavour in (ANY, local)
    if not local:
        return device in VENDORS and VENDORS[device].torch.on_pypi
    return bool(re.match(_flavours(device)[1], local))


def _flavours(device: str) -> tuple[str, str]:
    """The device's usual flavour, and a pattern for all its flavours."""
    if device == CPU:
        return CPU, CPU
    return VENDORS[device].torch.flavour, VENDORS[device].torch.flavour_pattern


def wants_nightly(stack: Stack) -> bool:
    versions = (given.version for name, given in stack.components.items() if name in (TORCH, TRITON))
    return any(version == NIGHTLY or ".dev" in version for version in versions)


def public_indexes(stack: Stack) -> tuple[str, ...]:
    """The makers' own indexes, for what the user's sources lack."""
    base = (os.environ.get(INDEX_VARIABLE) or _PYTORCH_INDEX).rstrip("/")
    if base == NO_INDEX:
        return ()
    flavour = torch_flavour(stack)
    if not re.fullmatch(FLAVOUR_PATTERN, flavour):
        flavour = _usual_flavour(stack)
    channel = f"{base}/nightly" if wants_nightly(stack) else base
    indexes = [f"{channel}/{flavour}"] if stack.components.keys() & {TORCH, TRITON} else []
    if stack.device == "xpu" and stack.components.get(IPEX, Component()).version:
        indexes.append(_INTEL_INDEX)
    return tuple(indexes)


def channels_of(index: str) -> tuple[str, ...]:
    """For PyTorch's index of a flavour: that of its releases, and that of its nightlies."""
    if index == _INTEL_INDEX:
        return (index,)
    channel, _, flavour = index.rpartition("/")
    base = channel.removesuffix("/nightly")
    return f"{base}/{flavour}", f"{base}/nightly/{flavour}"


def _usual_flavour(stack: Stack) -> str:
    """The flavour in which PyTorch's index has the stack's torch."""
    if stack.device == CPU:
        return CPU
    build = VENDORS[stack.device].torch
    if wants_nightly(stack):
        return build.nightly_flavour or build.flavour
    if version := exact(stack.components.get(TORCH, Component())):
        for last_release, flavour in build.earlier_flavours:
            if version.release[:2] <= last_release:
                return flavour
    return build.flavour


def pin(name: str, version: str) -> str:
    """A requirement for exactly this build: `torch==2.13.0` would also match 2.13.0+cpu."""
    return f"{name}{'==' if '+' in version else '==='}{version}"
