"""A run: the plan that was fixed before it began, and every attempt made since."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from inductor_rig.results.records import Config, Job, Outcome, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import Budget, LeftOut, Purpose
from inductor_rig.results.settings import Settings
from inductor_rig.worker.protocol import stored_as

LARGE = 10_000
"""A plan of more jobs is stored in a compact form."""


@dataclass(frozen=True)
class GpuRecord:
    """What a run remembers of one of its GPUs."""

    label: str
    name: str
    id: str = ""
    memory: int | None = None
    driver: str = ""


@dataclass(frozen=True)
class HostRecord:
    """What a run remembers of the host that it was started on. The memory is in bytes."""

    name: str = ""
    processor: str = ""
    cores: int = 0
    memory: int = 0
    gpus: tuple[GpuRecord, ...] = field(default=(), metadata=stored_as("cards"))


@dataclass(frozen=True)
class StackRecord:
    """What a run remembers of a stack."""

    name: str
    digest: str
    device: str
    source: Mapping[str, Any] = field(default_factory=dict)
    """Enough to get the same environment again. Only `stacks` looks inside."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """As seen from inside: `python`, `torch`, `triton`, `ipex`, `oneapi`, `transformers`, `driver`, ..."""
    commits: Mapping[str, str] = field(default_factory=dict)
    """By component, where known."""
    packages: Mapping[str, str] = field(default_factory=dict)
    """By installed package, its version, a space and a digest of its files. Empty up to release 0.2.0."""
    failure: str = ""
    """Why it could not be built, if it could not."""
    left_out_of_patches: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By component, the files that its patches change and its wheel does not have."""


@dataclass(frozen=True)
class Shard:
    index: int
    count: int
    whole: Mapping[str, int] = field(default_factory=dict)
    """The number of jobs in the whole plan, by `Config.stem`."""
    digest: str = ""
    """Of the whole plan's jobs. A large plan stores it in the place of `other_shards`."""


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Job, ...]
    name: str = ""
    rules: Rules = field(default_factory=Rules)
    shard: Shard | None = None
    purpose: Purpose = Purpose.NIGHT
    left_out: LeftOut = field(default_factory=LeftOut)
    budget: Budget | None = None
    other_shards: tuple[Job, ...] = ()
    """The rest of the whole plan. Their settings are not stored."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The digest of each of the user's files that its jobs run or import, by path."""
    awaits_baseline: bool = False
    """Its file names a baseline that nobody had accepted yet."""
    unused_skips: tuple[str, ...] = ()
    """The entries of skip lists that match no test."""
    inferred: bool = False
    """It was stored without `purpose` and `left_out`, so they say only what the rest of it shows."""
    optional_rules: Rules | None = None
    """Rules that may have been meant for jobs which were left out, and so may have nothing to judge."""
    project: str = ""
    """The folder in which the command was given. The paths below it are found again in another checkout."""

    @cached_property
    def settings(self) -> tuple[Settings, ...]:
        """Those of its jobs, once for all the jobs that share them."""
        return tuple({id(job.settings): job.settings for job in self.jobs}.values())

    @property
    def is_large(self) -> bool:
        """Whether it has more than `LARGE` jobs, with those of its other shards."""
        return len(self.jobs) + len(self.other_shards) > LARGE or bool(self.shard and self.shard.digest)

    @property
    def origin(self) -> str:
        """Its name, if the plan alone chose the configurations, so that its next run should have them too."""
        return "" if self.inferred or self.left_out.only.keys() - {"scenario", "device"} else self.name


@dataclass(frozen=True)
class Run:
    """One of our runs, or results read from outside files, which have no stacks and no host."""

    path: Path
    plan: Plan
    results: tuple[Result, ...] = ()
    stacks: tuple[StackRecord, ...] = ()
    started: float | None = None
    host: HostRecord | None = None
    notes: tuple[str, ...] = ()
    """What a reader of the run should be told about how it was read, such as a torn last line."""
    is_torn: bool = False
    """The last line of its journal was half written, and was left out."""
    collected: bool = False
    """The user named a folder of runs or files, so no one plan says what it should hold."""
    written: int | None = None
    """When the last of its outside files was written, in nanoseconds."""
    opened_from: tuple[Path, ...] = ()
    """The paths that the user gave for it."""

    @property
    def is_ours(self) -> bool:
        return bool(self.stacks or self.host)

    @property
    def gpus(self) -> tuple[GpuRecord, ...]:
        return self.host.gpus if self.host else ()

    @cached_property
    def is_table(self) -> bool:
        """Whether it was read from tables of expected statuses, which are no night's results."""
        return bool(self.results) and all(result.details.expected for result in self.results)

    @property
    def is_lone_shard(self) -> bool:
        """Whether it is one of several shards, without the others."""
        return self.plan.shard is not None and self.plan.shard.count > 1

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """An outcome for each planned job, whether or not it ran."""
        attempts: dict[Job, tuple[Result, ...]] = {}
        for result in self.results:
            attempts[result.job] = (*attempts.get(result.job, ()), result)
        return tuple(Outcome(job, attempts.get(job, ())) for job in self.plan.jobs)

    @cached_property
    def models(self) -> Mapping[Config, Mapping[str, Outcome]]:
        """The outcomes by configuration and model."""
        return {config: {each.job.model: each for each in own} for config, own in self.by_config.items()}

    @cached_property
    def by_config(self) -> Mapping[Config, tuple[Outcome, ...]]:
        grouped: defaultdict[Config, list[Outcome]] = defaultdict(list)
        for config, outcomes in groupby(self.outcomes, attrgetter("job.config")):
            grouped[config] += outcomes
        return {config: tuple(grouped[config]) for config in sorted(grouped)}
