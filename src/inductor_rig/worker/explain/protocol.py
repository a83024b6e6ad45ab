"""What `explain` asks of a worker, and what it gets back. Both sides import it, so it needs no torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, Sequence

from ..protocol import Record

# In a finding's folder.
REPRODUCER_FILE = "reproducer.py"
KERNEL_FILE = "kernel.py"

FINAL_GRAPH_BACKEND = "inductor_final_graph"
"""Stops after Inductor's graph passes, and runs their result eagerly."""

# A symptom is one of these, or the name of an exception.
WRONG_VALUES = "values"
ALIASING = "aliasing"
MISSING_GRADIENT = "missing_gradient"
PYTHON_STATE = "python_state"
LOST_EXCEPTION = "lost_exception"
CRASH = "crash"
HANG = "hang"

# The kinds of fault.
ALWAYS = "always"
SOMETIMES = "sometimes"
RACE = "race"
UNWRITTEN_MEMORY = "unwritten_memory"
OUT_OF_BOUNDS = "out_of_bounds"
SOME_CONFIGS = "some_configs"
EAGER_MOVED = "eager_moved"
NOT_REPRODUCED = "not_reproduced"


@dataclass(frozen=True)
class ExplainParameters(Record):
    step: str
    """`check` runs the job as it is set up, `audit` also cuts out its first wrong kernel, and `reduce`
    searches Dynamo's graphs for a reproducer. `replay` launches the kernel in `record_file` alone, and
    `corpus` does so for the kernel of a replay job."""
    symptom: str
    folder: str = ""
    title: str = ""
    deadline: float = 0.0
    """In seconds since the epoch."""
    seconds: float = 0.0
    reproducer_backend: str = "inductor"
    isolated: bool = False
    """The fault ends the process or spoils its GPU context, so each cut needs a process of its own."""
    export_mode: str = ""
    """The compile mode, where it is one that starts from `torch.export`."""
    near: str | None = None
    """A module that is known to be wrong."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that a reproducer has to set."""
    secrets: Sequence[str] = ()
    """The texts that no reproducer may hold."""
    runner: str = "accuracy"
    imports: Sequence[str] = ()
    record_file: str = ""


@dataclass(frozen=True)
class Evidence(Record):
    """Whatever a step has learnt. A field that it says nothing about keeps its default."""

    kind: str = ""
    kernel: str | None = None
    backward: bool = False
    operators: Sequence[str] = field(default_factory=list)
    module: str | None = None
    source: str | None = None
    description: str = ""
    """How many elements are wrong, and the worst of them."""
    has_reproducer: bool = False
    code: str = ""
    """The reproducer's function. Empty where it runs the whole model."""
    script: str = ""
    """The whole reproducer, where it is short enough to be pasted."""
    backend: str = ""
    settings: Sequence[str] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)
    carried: Sequence[str] = field(default_factory=list)
    """The user's files that the reproducer holds a copy of, as the fault needs them."""
    output: str = ""
    has_kernel_reproducer: bool = False
    kernel_output: str = ""
    hazard: str = ""
    """More about the kind, such as what a kernel's source shows about a race."""

    @classmethod
    def merged(cls, *parts: Evidence) -> Evidence:
        """Each field from the first of `parts` that says something about it."""
        unset = vars(cls())
        said = [item for part in reversed(parts) for item in vars(part).items()]
        return cls(**{name: value for name, value in said if value != unset[name]})
