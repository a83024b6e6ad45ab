"""What every kind of job declares. `registry` lists them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from inductor_rig.results.records import MODES, Job
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.selection import PlanOptions, Selection, Target

MODEL_DEFAULTS = PlanOptions(suites=("huggingface",), dtypes=("amp_bf16",), modes=MODES)


def _nothing_to_prepare(jobs: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    """The stack is all that these jobs need."""


def _all_are_used(selection: Selection) -> Mapping[str, str]:
    return {}


def _all_can_exist(selection: Selection) -> Iterable[str]:
    return ()


def _is_python_file(suite: str) -> bool:
    return ".py" in suite


def _no_typical_job(selection: Selection, target: Target) -> Job | None:
    return None


def _no_unused_skips(selection: Selection, jobs: Sequence[Job]) -> Iterable[str]:
    return ()


def _own_process(job: Job) -> str | None:
    return None


@dataclass(frozen=True, kw_only=True)
class Harness:
    name: str
    options: frozenset[str]
    """The fields of a Selection that it heeds, beyond those that every harness does."""
    defaults: PlanOptions
    """For a plan of this harness that does not say."""
    requirements: Callable[[str, Selection], Sequence[str]]
    """The files in `requirements/` that a suite needs in its stack."""
    jobs: Callable[[str, Selection, Target], list[Job] | None]
    """Every job of a suite, or None if only the built stack can tell."""
    launch: Callable[[Job, Environment], Launch]
    prepare: Callable[[Sequence[Job], Environment, Callable[[str], None]], None] = _nothing_to_prepare
    """Fetches or installs whatever the chosen jobs need beyond the stack."""
    unused: Callable[[Selection], Mapping[str, str]] = _all_are_used
    """Those of `options` that have no effect on this selection, each with the reason."""
    impossible: Callable[[Selection], Iterable[str]] = _all_can_exist
    """A note for each kind of job that the selection asks for, but that cannot exist."""
    batch: Callable[[Job], str | None] = _own_process
    """The name of a job's batch. One process may run the jobs of a configuration that have the same name.

    Their launches may differ only in the parameters.
    """
    is_path: Callable[[str], bool] = _is_python_file
    """Whether a suite's name is a path, which a plan gives from its own folder."""
    typical_job: Callable[[Selection, Target], Job | None] = _no_typical_job
    """A job like those that take long to list, so that the fork servers can import meanwhile."""
    unused_skips: Callable[[Selection, Sequence[Job]], Iterable[str]] = _no_unused_skips
    """The entries of the selection's skip lists that match none of the listed jobs."""
    times_on_cpu: bool = True
