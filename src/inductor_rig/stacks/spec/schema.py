"""What a stack file says, once its matrix is expanded and its paths are absolute."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from inductor_rig.devices.gpus import CPU

TORCH, TRITON, IPEX, ONEAPI = "torch", "triton", "ipex", "oneapi"
NIGHTLY, LATEST = "nightly", "latest"
PINNED = "pinned"
"""As a commit: the one that the stack's torch pins."""

_FROM_COMPONENT = re.compile(r"([A-Za-z0-9][\w.-]*):(.+)")


@dataclass(frozen=True)
class Component:
    """It comes from one of: an index (`version`), a `wheel`, a working tree (`path`), or a repository."""

    version: str = ""
    """A package from an index: a release, a range such as `>=2.12,<2.14`, `latest` or `nightly`."""
    wheel: str = ""
    """A wheel file."""
    path: str = ""
    """A working tree as it stands, with its uncommitted files. A copy is built."""
    repo: str = ""
    """A git repository. For torch, Triton and IPEX, the default is upstream's."""
    commit: str = ""
    """A commit, a tag, a branch, `pull/N/head`, or `pinned` for the one that the stack's torch pins."""
    branch: str = ""
    """The branch to follow where there is no `commit`. Default: the repository's own."""

    distribution: str = ""
    """Its name in an index, where that is not the usual one."""
    flavour: str = ""
    """For torch from an index: `cpu`, `xpu`, `cu130`, `rocm7.1`, ..., or `any`."""
    runtime: Literal["", "toolkit", "pip"] = ""
    """For oneAPI: `toolkit` for one that is installed on the host, or `pip` for its wheels."""

    patches: tuple[str, ...] = ()
    """Diffs or patterns, applied in order. `ipex:torch_patches/*.patch` is in another component's tree."""
    submodules: Mapping[str, str] = field(default_factory=dict)
    """Refs that replace the recorded commits of submodules, by path."""
    subdirectory: str = ""
    """The folder of the source tree that holds the project."""
    build_env: Mapping[str, str] = field(default_factory=dict)
    """Variables for the build."""
    build_requires: tuple[str, ...] = ()
    """Build tools, which replace or add to those that the project declares."""
    install: bool = True
    """With `false`, the component is checked out and not installed."""
    post_install: tuple[str, ...] = ()
    """An argument list, which is run in the finished environment and in the component's tree."""
    post_install_inputs: tuple[str, ...] = ()
    """The files, patterns and folders outside its tree that `post_install` reads."""

    @property
    def from_git(self) -> bool:
        return bool(self.repo or self.commit or self.branch)

    @property
    def from_source(self) -> bool:
        return not (self.version or self.wheel)

    @property
    def floats(self) -> bool:
        """Whether `version` may mean another release tomorrow."""
        return self.version in (NIGHTLY, LATEST) or bool(re.search(r"[<>~!*]", self.version))


@dataclass(frozen=True)
class Stack:
    name: str = ""
    python: str = f"{sys.version_info.major}.{sys.version_info.minor}"
    """3.8 or later. Default: the tool's own."""
    device: str = CPU
    """`cpu` (the default), `cuda`, `rocm` or `xpu`."""
    components: Mapping[str, Component] = field(default_factory=dict)
    """A table for each, as in `[components.triton]`."""
    requirements: tuple[str, ...] = ()
    """Files of more packages, or names in `requirements/`."""
    packages: tuple[str, ...] = ()
    """More packages, such as `numpy==2.4.6`."""
    indexes: tuple[str, ...] = ()
    """More package indexes."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for jobs. `${NAME}` stands for the inherited value."""
    pass_env: tuple[str, ...] = ()
    """Names or patterns, such as `HF_*`, of secrets that jobs and builds may inherit."""


def split_patch(entry: str) -> tuple[str, str]:
    """The component whose tree holds a patch (empty for a file on this host), and its path or pattern."""
    found = _FROM_COMPONENT.fullmatch(entry)
    return (found[1], found[2]) if found else ("", entry)
