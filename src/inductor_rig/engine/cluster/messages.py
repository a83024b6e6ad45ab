"""What a command and the hosts of its cluster say to each other. Both run the same version of the tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.devices.gpus import Gpu
from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import RigError
from inductor_rig.results.records import Result
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.store import Entry

LoggedResults = tuple[tuple[Result, str], ...]
"""A job's attempts, each with the text of its log."""


@dataclass(frozen=True)
class Offer:
    """What a host has for jobs."""

    name: str
    gpus: tuple[Gpu, ...]
    slots: int
    """How many jobs it runs at once."""

    def models(self, device: str) -> set[str]:
        """The names of its GPUs of that device."""
        return {gpu.name for gpu in self.gpus if gpu.device == device}


@dataclass(frozen=True)
class Task:
    """One job for one host, or several of one batch."""

    command: str
    """A token of the command that sends it. A host has an engine for each."""
    requests: tuple[JobRequest, ...]
    """The GPU of one that is pinned has the label that the host gives it."""
    stack: StackRecord
    is_stack_temporary: bool
    warm_cache: bool
    uploads: tuple[Entry, ...]
    """What the host must have been sent before."""
    places: Mapping[str, tuple[Entry, Path]]
    """For each of the command's paths in the job or the stack: its upload, and the path inside that."""


@dataclass(frozen=True)
class Attempts:
    """The jobs have run."""

    by_job: tuple[LoggedResults, ...]
    """In the order of the requests. The last attempt of each job is not void."""


@dataclass(frozen=True)
class UploadsNeeded:
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Refusal:
    """The host cannot serve this command."""

    error: RigError


Answer = Attempts | UploadsNeeded | Refusal
