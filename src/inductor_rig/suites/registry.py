"""Every harness by name, and the way from a planned job back to its own."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.errors import unknown
from inductor_rig.results.records import Job
from inductor_rig.results.runs import StackRecord
from inductor_rig.results.settings import ModelSettings, ReplaySettings
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.install.variables import prepended
from inductor_rig.stacks.verification import inventory
from inductor_rig.suites import pytest_benchmarks, replay, reproducer, scripts
from inductor_rig.suites.fuzz import harness as fuzz
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.kernels import builtin as builtin_kernels
from inductor_rig.suites.kernels import helion, tritonbench
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.models import builtin, upstream, userbenchmark
from inductor_rig.suites.unit_tests import harness as unit_tests
from inductor_rig.worker.protocol import to_json

HARNESSES: dict[str, Harness] = {
    listed.name: listed
    for listed in (
        builtin.HARNESS,
        upstream.HARNESS,
        userbenchmark.HARNESS,
        builtin_kernels.HARNESS,
        tritonbench.HARNESS,
        helion.HARNESS,
        pytest_benchmarks.HARNESS,
        unit_tests.HARNESS,
        replay.HARNESS,
        reproducer.HARNESS,
        scripts.HARNESS,
        fuzz.HARNESS,
    )
}


def harness(name: str) -> Harness:
    if name not in HARNESSES:
        raise unknown("harness", name, HARNESSES)
    return HARNESSES[name]


def prepare(jobs: Sequence[Job], environments: Mapping[str, Environment], say: Callable[[str], None]) -> None:
    grouped = defaultdict(list)
    for job in jobs:
        grouped[job.settings.harness, job.config.stack].append(job)
    for (name, stack), group in grouped.items():
        harness(name).prepare(group, environments[stack], say)


def batch_of(job: Job) -> str | None:
    """The name of the job's batch within its configuration, or None if it needs a process of its own."""
    listed = HARNESSES.get(job.settings.harness)
    return listed.batch(job) if listed else None


def launch_for(job: Job, environment: Environment) -> Launch:
    launch = harness(job.settings.harness).launch(job, environment)
    if not (isinstance(job.settings, ModelSettings | ReplaySettings) and job.settings.explain):
        return launch
    request = replace(job.settings.explain, runner=launch.runner, imports=launch.imports)
    return replace(launch, runner="explain", parameters={**launch.parameters, **to_json(request)})


def record_for(jobs: Sequence[Job], environment: Environment) -> StackRecord:
    """The stack's record, with the packages that `prepare` has installed beside it, as for TorchBench."""
    record = environment.record
    one_of_each = {job.config: job for job in jobs if job.config.stack == record.name}.values()
    for folder in {launch_for(job, environment).packages for job in one_of_each}:
        if folder:
            seen = inventory(environment.python, prepended(environment.variables, "PYTHONPATH", Path(folder)))
            record = replace(record, packages={**record.packages, **seen.distributions})
    return record
