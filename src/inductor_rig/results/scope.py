"""Why a run was made, and what its user chose not to run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from inductor_rig.results.model_patterns import is_named
from inductor_rig.results.records import Config, Job


class Purpose(StrEnum):
    NIGHT = "night"
    """Every model of the configurations that were chosen."""
    NARROWED = "narrowed"
    """By `--models`, `--skip` or one of `LeftOut.options`."""
    BUDGET = "budget"
    REPRO = "repro"
    SEARCH = "search"
    PR = "pr"

    @property
    def is_experiment(self) -> bool:
        """Whether such a run is kept out of a history."""
        return self in (Purpose.REPRO, Purpose.SEARCH, Purpose.PR)


@dataclass(frozen=True)
class LeftOut:
    """The user's choices as they were given, so that they also say which unplanned jobs were wanted."""

    only: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By field of `Config`, the values that were chosen. Every other value was left out."""
    models: tuple[str, ...] = ()
    """The names or globs of `--models`. If there are any, every other model was left out."""
    skip: tuple[str, ...] = ()
    jobs: tuple[Job, ...] = ()
    """Left out one by one, as those that do not fit a budget are. Their settings are not stored."""
    skip_listed: tuple[Job, ...] = ()
    """Those that a skip list leaves out. The run still stands for a whole night."""
    options: tuple[str, ...] = ()
    """`keyword` and `unskip`, if they were given. What the first left out is in `skip_listed`."""

    @property
    def chooses_models(self) -> bool:
        """Whether the run is of some chosen models or jobs, and so stands for no whole night."""
        return bool(self.models or self.jobs or self.options)

    def has_config(self, config: Config) -> bool:
        """Whether `config` was left out. A field that it does not state, as in a table, fits any choice."""
        return any(getattr(config, name) not in ("", *values) for name, values in self.only.items())

    def has_model(self, config: Config, model: str) -> bool:
        unwanted = bool(self.models) and not is_named(model, self.models)
        return unwanted or is_named(model, self.skip) or (config.series, model) in self._jobs

    def has(self, job: Job) -> bool:
        return self.has_config(job.config) or self.has_model(job.config, job.model)

    @cached_property
    def _jobs(self) -> set[tuple[tuple[str, ...], str]]:
        return {(job.config.series, job.model) for job in (*self.jobs, *self.skip_listed)}


@dataclass(frozen=True)
class Budget:
    """How the jobs of a run were chosen to fit `--budget`, by the figures on record before it ran."""

    seconds: float
    estimated_seconds: float
    kernels_covered: int
    kernels_known: int
    """Distinct kernels, over the jobs that were chosen and those that were left out."""
    jobs_without_kernels: int
    """Those with no kernels on record, which were chosen for their models and configurations instead."""
    failures_left_out: int


def values_of(fields: Iterable[str], jobs: Iterable[Job]) -> dict[str, tuple[str, ...]]:
    """For `LeftOut.only`: the values that these fields of the configuration have among `jobs`."""
    configs = {job.config for job in jobs}
    return {name: tuple(sorted({getattr(config, name) for config in configs})) for name in fields}
