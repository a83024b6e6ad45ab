"""Every kind of job, behind one protocol, and the plan that a selection makes of them."""

import importlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, cast

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.records import Job
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.launch import Launch, ResourceEstimate
from inductor_rig.suites.selection import Selection, Target

MODEL_HARNESSES = ("builtin", "upstream")
_MODULES = (
    "models.builtin",
    "models.upstream",
    "models.userbenchmark",
    "kernels.tritonbench",
    "kernels.helion",
    "pytest_benchmarks",
)
HARNESSES = {name.rpartition(".")[2]: f"inductor_rig.suites.{name}" for name in _MODULES}
HARNESSES["kernels"] = "inductor_rig.suites.kernels.builtin"


class Harness(Protocol):
    def requirements(self, suite: str, selection: Selection) -> Sequence[str]:
        """The files in `requirements/` that the suite needs in its stack."""

    def jobs(self, suite: str, selection: Selection, target: Target) -> list[Job] | None:
        """Every job of the suite, or None if only the built stack can tell."""

    def prepare(self, jobs: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
        """Fetch or install whatever the chosen jobs need beyond the stack."""

    def launch(self, job: Job, environment: Environment) -> Launch: ...


def harness(name: str) -> Harness:
    if name not in HARNESSES:
        raise unknown("harness", name, MODEL_HARNESSES)
    return cast(Harness, importlib.import_module(HARNESSES[name]))


def requirements_for(selection: Selection) -> tuple[str, ...]:
    chosen = harness(selection.harness)
    return tuple(
        sorted({name for suite in selection.suites for name in chosen.requirements(suite, selection)})
    )


def prepare(jobs: Sequence[Job], environments: Mapping[str, Environment], say: Callable[[str], None]) -> None:
    grouped = defaultdict(list)
    for job in jobs:
        grouped[job.settings["harness"], job.config.stack].append(job)
    for (name, stack), group in grouped.items():
        harness(name).prepare(group, environments[stack], say)


def launch_for(job: Job, environment: Environment) -> Launch:
    return harness(job.settings["harness"]).launch(job, environment)


def make_plan(selection: Selection, targets: Sequence[Target]) -> Plan | None:
    """The fixed list of jobs, or None if some of it can only be known once the stacks are built."""
    chosen = harness(selection.harness)
    listings = [chosen.jobs(suite, selection, target) for target in targets for suite in selection.suites]
    if None in listings:
        return None
    common = {
        "harness": selection.harness,
        "requirements": requirements_for(selection),
        "timeout": selection.timeout,
        "variables": dict(selection.variables),
    }
    listed = [replace(job, settings={**common, **job.settings}) for jobs in listings for job in jobs or ()]
    for job, count in Counter(listed).items():
        if count > 1:
            raise InputError(f"Two suites are both called {job.config.suite}.", "Rename one of them.")
    plan = Plan(_narrowed(listed, selection), selection.plan, selection.rules)
    return plan if selection.shard is None else _shard(plan, *selection.shard)


def _narrowed(jobs: Sequence[Job], selection: Selection) -> tuple[Job, ...]:
    names = {job.model for job in jobs}
    for name in (*selection.models, *selection.skip):
        if name not in names:
            error = unknown("model", name, names)
            raise InputError(f"{error.cause[:-1]} in {', '.join(selection.suites)}.", error.remedy)
    wanted = set(selection.models or names).difference(selection.skip)
    if not wanted:
        raise InputError(
            f"There is nothing to run in {', '.join(selection.suites)}.", "Check what is skipped."
        )
    return tuple(job for job in jobs if job.model in wanted)


def _shard(plan: Plan, index: int, count: int) -> Plan:
    """Dealt out longest first, by the shipped guesses: what a host has learnt would differ between hosts."""

    def rank(job: Job) -> tuple[float, str, str]:
        return (-ResourceEstimate(**job.settings.get("demand", {})).seconds, job.config.stem, job.model)

    # A job stays with its twins on the other stacks of a matrix, so that they share their hardware.
    ranks = sorted(set(map(rank, plan.jobs)))
    mine = set(ranks[index::count])
    whole = Counter(stem for _, stem, _ in ranks)
    return replace(
        plan,
        jobs=tuple(job for job in plan.jobs if rank(job) in mine),
        shard=Shard(index, count, dict(whole)),
    )
