"""Jobs and their results. A model, a kernel and a pytest benchmark all give the same record."""

import statistics
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal, TypeVar

from inductor_rig.results.settings import Settings
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import INFRA_ERROR, NEUTRAL_STATUSES, NOT_AUDITED, NOT_RUN, PASS, SKIP

DTYPES = ("float32", "float16", "bfloat16", "amp_bf16", "amp_fp16")
MODES = ("inference", "training")
ACCURACY = "accuracy"
PERFORMANCE = "performance"

COUNTERS = (
    "calls_captured",
    "unique_graphs",
    "graph_breaks",
    "unique_graph_breaks",
    "autograd_captures",
    "autograd_compiles",
    "cudagraph_skips",
)
"""Dynamo's counters, as metrics under upstream's column names."""

SettingsKind = TypeVar("SettingsKind", bound=Settings)
Copied = TypeVar("Copied", "Result", Details)


class StatusClass(StrEnum):
    """What a status means for the totals."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    MISSING = "missing"

    @classmethod
    def of(cls, status: str) -> "StatusClass":
        # Outside harnesses keep inventing statuses, and one that is not known here is never a pass.
        return _STATUS_CLASSES.get(status, cls.FAILED)


_STATUS_CLASSES = {
    PASS: StatusClass.PASSED,
    SKIP: StatusClass.SKIPPED,
    **dict.fromkeys(NEUTRAL_STATUSES, StatusClass.SKIPPED),
    NOT_RUN: StatusClass.MISSING,
    INFRA_ERROR: StatusClass.MISSING,
    NOT_AUDITED: StatusClass.MISSING,
}


@dataclass(frozen=True, order=True)
class Config:
    """What a set of jobs has in common. Results of different configurations never merge."""

    stack: str
    suite: str
    dtype: str
    mode: str
    device: str
    scenario: str
    variant: str = ""

    @property
    def series(self) -> tuple[str, ...]:
        """Everything but the stack: what baselines, comparisons and trends match on."""
        return (self.suite, self.dtype, self.mode, self.device, self.scenario, self.variant)

    @property
    def is_timed(self) -> bool:
        return self.scenario == PERFORMANCE

    @property
    def label(self) -> str:
        return " ".join(part for part in self.series if part)

    @cached_property
    def stem(self) -> str:
        """The file name, less its suffix, that upstream's dashboards and Intel's nightly use."""
        parts = ("inductor", self.variant, self.suite, self.dtype, self.mode, self.device, self.scenario)
        return "_".join(part for part in parts if part)


@dataclass(frozen=True)
class Job:
    """One model under one configuration."""

    config: Config
    model: str
    settings: Settings = field(default_factory=Settings, compare=False)

    def __hash__(self) -> int:
        # Hashing the whole configuration for each job would take much of the time of a large run's gate.
        return hash((self.model, self.config.stack, self.config.stem))

    @property
    def id(self) -> str:
        return f"{self.config.stack}/{self.config.stem}/{self.model}"

    @property
    def file(self) -> str:
        return file_of(self.model)

    def settings_as(self, kind: type[SettingsKind]) -> SettingsKind:
        """Its settings, for a caller that knows which harness it belongs to."""
        if not isinstance(self.settings, kind):
            raise TypeError(f"{self.id} has {type(self.settings).__name__}, not {kind.__name__}")
        return self.settings


def file_of(model: str) -> str:
    """The file of a test, whose name is pytest's node id. Empty for any other name."""
    file, separator, _ = model.partition("::")
    return file if separator else ""


def on_stack(job: Job, name: str) -> Job:
    return replace(job, config=replace(job.config, stack=name))


@dataclass(frozen=True)
class Metric:
    """A measured quantity with every sample taken of it.

    Names with a shared meaning: `latency` (of the code under test) and `eager_latency` in ms, `speedup`,
    `compilation_latency` in s, `eager_peak_mem` and `dynamo_peak_mem` in GB, `compression_ratio`, the
    accuracy `score`, and `COUNTERS`. What was not measured is absent, never zero.
    """

    samples: tuple[float, ...]
    unit: str = ""
    better: Literal["lower", "higher"] | None = None

    @property
    def value(self) -> float:
        return statistics.median(self.samples)


@dataclass(frozen=True, slots=True)
class Interval:
    """A stretch of time, in seconds since the epoch, for which a job used its GPU."""

    hold: Literal["shared", "alone"]
    start: float
    end: float


@dataclass(frozen=True)
class Result:
    """One attempt at a job."""

    job: Job
    status: str
    reason: str = ""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    details: Details = field(default_factory=Details)
    void: bool = False
    """The attempt says nothing about the job, as when a neighbour took the memory."""
    started: float | None = None
    finished: float | None = None
    host: str = ""
    gpu: str = ""
    """The place on that host, such as `cuda:0` or `cpu`."""
    hardware: str = ""
    """The model of the GPU or processor. Timings are only comparable where it is equal."""
    log: str = ""
    """Relative to the run folder."""
    intervals: tuple[Interval, ...] = ()

    @property
    def status_class(self) -> StatusClass:
        return _STATUS_CLASSES.get(self.status, StatusClass.FAILED)

    @property
    def seconds(self) -> float:
        """How long it took, or 0 if that was not recorded."""
        return self.finished - self.started if self.started and self.finished else 0

    def value(self, metric: str) -> float | None:
        return self.metrics[metric].value if metric in self.metrics else None


def copy_with(record: Copied, **changes: object) -> Copied:
    """As `dataclasses.replace`, but many times quicker, for what is done to each result of a large run."""
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", vars(record) | changes)
    return copy


def lean(details: Details) -> Details:
    """Equal details that leave their defaults to the class, so that copies take a fifth of the memory."""
    copy = copy_with(details)
    own = {name: value for name, value in vars(copy).items() if value is not getattr(Details, name, MISSING)}
    copy.__dict__ = own
    return copy


@dataclass(frozen=True)
class Outcome:
    """A planned job with all its attempts, oldest first."""

    job: Job
    attempts: tuple[Result, ...] = ()
    result: Result = field(init=False, repr=False, compare=False)
    """The attempt that counts: the first failure, else the first skip, else the last pass.

    So a later pass never hides a failure, but makes the job flaky, and nor does an earlier skip.
    """

    def __post_init__(self) -> None:
        is_plain = len(self.attempts) == 1 and not self.attempts[0].void
        object.__setattr__(self, "result", self.attempts[0] if is_plain else self._deciding_attempt())

    @property
    def counted_attempts(self) -> list[Result]:
        """The attempts that say something about the job."""
        return [
            attempt
            for attempt in self.attempts
            if not attempt.void and attempt.status_class is not StatusClass.MISSING
        ]

    def _deciding_attempt(self) -> Result:
        counted = self.counted_attempts
        for status_class in (StatusClass.FAILED, StatusClass.SKIPPED):
            for attempt in counted:
                if attempt.status_class is status_class:
                    return attempt
        if counted:
            return counted[-1]
        lost = [attempt for attempt in self.attempts if attempt.status_class is StatusClass.MISSING]
        return lost[-1] if lost else Result(self.job, NOT_RUN, "the job was planned but has no result")

    @property
    def flaky(self) -> bool:
        return len(self.attempts) > 1 and {StatusClass.PASSED, StatusClass.FAILED} <= {
            attempt.status_class for attempt in self.counted_attempts
        }
