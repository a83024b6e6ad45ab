"""A result's details, by the kind of job that records them. The tool imports this too, so it needs no torch.

To record a new fact, add a field with a default to the class of its kind. It is stored under its own name,
unless it has its default.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import Any, Mapping, Sequence

from ..explain.protocol import Evidence
from ..fuzz.protocol import ProgramCause
from ..profiling.protocol import KernelTimes
from ..protocol import INLINE, OPTIONAL, Record, stored_as
from ..unit_tests.protocol import Collection


@dataclass(frozen=True)
class AuditedKernel(Record):
    """A generated kernel, and how far its output was from the right one."""

    kernel: str
    score: float | None = None
    """None where it is not finite."""
    operators: Sequence[str] = field(default_factory=list)
    module: str | None = None
    source: str | None = None
    backward: bool = False
    description: str = ""


@dataclass(frozen=True)
class AuditSummary(Record):
    """What the kernel audit did in one job."""

    state: str
    """`on`, `report` or `off` as asked, `unavailable` if it does not apply, `incomplete` if it broke."""
    reason: str = field(default="", metadata=OPTIONAL)
    """Why it is unavailable or incomplete."""
    generated: int = field(default=0, metadata=OPTIONAL)
    """The distinct kernels in the graphs that ran, counted without the audit's hooks."""
    kernels: int = 0
    """Those that the audit saw run."""
    checked: int = 0
    exempt: int = field(default=0, metadata=OPTIONAL)
    """Those of a kind that it cannot judge, such as one that draws random numbers."""
    seconds: float = 0.0
    worst: AuditedKernel | None = None
    wrong: Sequence[AuditedKernel] = field(default_factory=list)
    """The first few, in the order in which they ran."""
    fingerprints: Sequence[str] = field(default_factory=list)
    wrong_record: str = field(default="", metadata=OPTIONAL)
    """For `explain`, the first wrong kernel with samples of its inputs, if it is a Triton kernel."""

    @property
    def has_run(self) -> bool:
        return self.state not in ("off", "unavailable")

    @property
    def omits_defaults(self) -> bool:
        return not self.has_run


@dataclass(frozen=True)
class Recording(Record):
    """What `--record` did in one job."""

    kernels: int
    """How many of the corpus's kernels the job launched."""
    added: int
    seconds: float


@dataclass(frozen=True)
class Usage(Record):
    """What an attempt took of its host."""

    seconds: float = 0.0
    """Without its waits for the GPU and its memory."""
    cpu_seconds: float = 0.0
    waited_for_memory: float = 0.0
    memory: int = 0


@dataclass(frozen=True)
class Cooling(Record):
    """How long a job waited for its GPU to cool, and how warm it then was."""

    celsius: float | None
    seconds: float


@dataclass
class ModelDetails:
    """The details of any job that loads a model or an operator, and compiles it."""

    device: str = ""
    """The GPU that the job's process really saw."""
    batch_size: int | float | str | None = None
    """Text where a job has shapes instead."""
    revision: str | None = None
    """The hub's commit of a pretrained model."""
    symptom: str = ""
    """How the job failed: one of the symptoms in `explain.protocol`, or the name of an exception."""
    export_refused: bool = False
    package_bytes: int | None = None
    templates: int | None = None
    """Under max-autotune, how often a Triton template was chosen."""
    triton_kernels: int = 0
    triton_dot_kernels: int | None = None
    compile_threads: int | None = None
    compile_wait_share: float | None = None
    """The part of the compile time in which the job waited for a core."""
    unpatched: list[str] = field(default_factory=list)
    """The private functions of torch, Triton or Helion that were not found."""
    notes: list[str] = field(default_factory=list)
    """For people to read. Nothing is decided by them."""
    not_judged: list[str] = field(default_factory=list)
    """Each reason why a pass proves too little. Any of them makes the run incomplete."""


@dataclass
class AccuracyDetails:
    reference: str = ""
    """The precision of the reference run."""
    score_limit: float | None = None
    worst_tensor: str = ""
    calls: int | None = None
    worst_call: int | None = None
    """Counted from 1. It is recorded only where there are several calls."""
    sizes_per_graph: int | None = None
    dropout_checked: bool = False
    trials: int = 1
    """The first one and the retrials."""
    audit: AuditSummary | None = None
    recording: Recording | None = None
    failure_kinds: Sequence[str] = field(default_factory=list)
    """Words that tell this failure from others of its status. A baseline excuses only those that it has."""
    evidence: Evidence | None = None
    """What one of explain's experiments has learnt."""
    causes: Sequence[ProgramCause] = ()
    """Those by which a random program has failed."""


@dataclass
class TimingDetails:
    timing_protocol: int | None = None
    timing_unchanged_since: int | None = None
    """The oldest timing protocol under which this very job would have done the same work.

    None for an outside harness's timing, or one from a CSV file, which has no place for it.
    """
    threads: int | None = None
    timed_on_cpus: Sequence[int] | None = None
    latency_interval: tuple[float, float] | None = None
    speedup_interval: tuple[float, float] | None = None
    kernel_times: KernelTimes | None = None
    cool_down: Cooling | None = None
    compiled_under_load: bool | None = None
    """None for outside files, which do not say."""
    other_programs: int | None = None


@dataclass
class OutsideRunnerDetails:
    inputs: int | None = None
    """How many inputs Tritonbench meant to run."""
    rounds: int | None = None
    """With `mean` and `stddev`, in seconds, as pytest-benchmark gives them."""
    mean: float | None = None
    stddev: float | None = None


@dataclass
class QueryDetails:
    """The answers of the jobs that only ask a stack something, before a run is planned."""

    names: list[str] = field(default_factory=list)
    """The models of a file, or torch's backends."""
    parameters: int | None = None
    """How many a pretrained model has."""
    root: str = ""
    """pytest's root folder."""
    paths: Mapping[str, str] | None = None
    """The file of each pytest benchmark, by its node id. None until they have been collected."""
    collection: Collection | None = None


@dataclass
class ProcessDetails:
    """What the engine needs to know, or has seen, of any job."""

    gpu_memory: int | None = field(default=None, metadata=stored_as("card_memory"))
    """The peak, in bytes."""
    kept_gpu_memory: Sequence[int] | None = field(default=None, metadata=stored_as("kept_card_memory"))
    """The least and the most that it kept while it compiled."""
    exit_code: int | None = None
    """Of a process that ended without a status. Negative for a signal."""
    cache: str | None = None
    """`cold`, `shared` or `warm`. None for outside files."""
    usage: Usage | None = None
    neighbours: int = 0
    """For a failure in a batch, how many jobs its process had run before."""
    fails_after: Sequence[str] = field(default_factory=list)
    """For a job that passes alone, the last of the neighbours after which it fails."""
    driver: str = ""
    """The version of the GPU's driver."""
    compiler: str = ""
    """The first line of the C++ compiler's `--version`."""
    vector_isa: str = ""
    """The vector instructions that Inductor chose, or `scalar`. Only where it made kernels for the CPU."""
    compiler_variables: Mapping[str, str] | None = None
    """The job's variables that steer the compilers. None where they were not recorded."""


@dataclass
class FileDetails:
    """What only the file that a result was read from can say."""

    run: str = ""
    """In a merged run, the folder that can repeat the job."""
    commit: str = ""
    from_pytest: bool = False
    """pytest-benchmark wrote the file, or its figures."""
    averaged: bool = False
    """The file holds a mean, and not the samples."""
    conflict: Sequence[str] = field(default_factory=list)
    """The statuses of duplicate rows that disagree."""
    expected: bool = False
    """It is a row of a table of expected statuses, which `link` and `expires` belong to."""
    link: str = ""
    expires: date | None = None
    other_failures: Sequence[str] = field(default_factory=list)
    """The statuses that the row excuses beside its own."""
    from_our_run: bool = False
    """`accept` or `publish` wrote the file."""
    plan: str = ""
    """The plan of that run, where the file names one."""

    @property
    def is_from_unnamed_plan(self) -> bool:
        return self.from_our_run and not self.plan


@dataclass
class Details(
    FileDetails,
    ProcessDetails,
    QueryDetails,
    OutsideRunnerDetails,
    TimingDetails,
    AccuracyDetails,
    ModelDetails,
):
    """The facts of one attempt that are not measurements. Only a worker changes them in place."""

    other: dict[str, Any] = field(default_factory=dict, metadata=INLINE)
    """Whatever else a stored run holds, or a runner in a file has recorded. It is kept and shown."""

    omits_defaults = True
