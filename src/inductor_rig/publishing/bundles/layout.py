"""What a bundle's zip file holds, and where."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1
SUFFIX = ".zip"
HEADERS = {"ContentType": "application/zip"}

INDEX = "bundle.json"
RUN = "run"


@dataclass(frozen=True)
class BundledStack:
    """Where the parts of one stack are in the bundle."""

    wheels: tuple[str, ...] = ()
    """Those of its packages from an index."""
    repacked: Mapping[str, str] = field(default_factory=dict)
    """As in `Relocation`."""
    trees: Mapping[str, str] = field(default_factory=dict)
    """By component, the sources that its environment keeps, before any patch."""
    patches: Mapping[str, str] = field(default_factory=dict)
    """By their hash, the pattern of the patches that came from a repository."""


@dataclass(frozen=True)
class BundledEntry:
    """An entry of the home that cannot be made with no network: a built wheel, or a harness's checkout."""

    kind: Literal["wheels", "checkouts"]
    name: str
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return f"entries/{self.kind}/{self.name}"


@dataclass(frozen=True)
class BundleIndex:
    """`bundle.json`."""

    format: int
    tool: str
    machine: str
    """The kind of processor that its wheels are for."""
    stacks: Mapping[str, BundledStack]
    entries: tuple[BundledEntry, ...]
    folders: tuple[str, ...]
    """The folders and patterns of the first host for which it has files."""
    lacks: tuple[str, ...]
    """A sentence for each thing that could not be put in."""


def member_for(path: object) -> str:
    """The place of a user's file. Its whole path is kept, so that files find each other as they did."""
    return "files" + posixpath.normpath(f"/./{path}")
