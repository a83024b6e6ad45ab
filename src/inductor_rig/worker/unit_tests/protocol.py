"""What the tool and the worker say to each other about unit tests. It needs neither torch nor pytest."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Sequence

from ..protocol import Record

DEVICE_VARIABLE = "PYTORCH_TESTING_DEVICE_ONLY_FOR"
"""Chooses the device of PyTorch's own tests, and of the shipped OpInfo tests."""


@dataclass(frozen=True)
class CollectionRequest(Record):
    paths: Sequence[str]
    """Files and folders."""
    arguments: Sequence[str]
    """More arguments for pytest."""
    keyword: str
    """pytest's `-k`."""
    processes: int
    seconds: int
    """The most that one file may take."""
    root: str = ""
    """pytest's root folder. Default: pytest chooses it, and the configuration file."""
    configuration: str = ""
    collectors: Sequence[str] = ()
    """For one file's tests, the kinds of pytest's collectors that it has as a part of the suite.

    Without any, only the files are found.
    """
    answer: str = ""
    """The file that takes the answer, if this process works for another."""


@dataclass(frozen=True)
class CollectedFile(Record):
    path: str
    """From the root folder."""
    tests: Sequence[str] = field(default_factory=list)
    """Node ids."""
    deselected: Sequence[str] = field(default_factory=list)
    """Those that the keyword leaves out."""
    uncollected: Sequence[str] = field(default_factory=list)
    """The node ids of the file, or of classes in it, whose collection failed or was skipped."""
    sets_variables: bool = False
    """Importing it sets environment variables, which torch or Triton may read when they are imported."""
    skip_reason: str = ""
    """It is a folder, and this is why its conftest.py has skipped it."""


@dataclass(frozen=True)
class Collection(Record):
    root: str
    configuration: str
    """pytest's configuration file, from the root folder. Empty if there is none."""
    files: Sequence[CollectedFile]


@dataclass(frozen=True)
class UnitTestParameters(Record):
    node: str
    """The id of a test, or of a file or class that could not be collected when the run was planned."""
    root: str = ""
    configuration: str = ""
    file: str = ""
    arguments: Sequence[str] = ()
    is_tree_shared: bool = False
    """The tests are in a checkout that nothing may write to, so they run in the scratch folder."""
    status: str = ""
    """That of a test which is not run, because it is skipped."""
    reason: str = ""
