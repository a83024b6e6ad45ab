"""How long a plan will take on this host, from recorded or shipped figures."""

import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from inductor_rig.devices.gpus import CPU
from inductor_rig.engine.capacity import UNKNOWN_GPU_MEMORY, USABLE_SHARE
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.resources import Resources
from inductor_rig.results.records import PERFORMANCE, Job
from inductor_rig.results.runs import Plan
from inductor_rig.results.settings import ResourceEstimate

LEAST_ROUNDS = 3
"""In an A/B, each side of a timed job runs at least this often."""

_REPORT_SECONDS = 1.0
_LONGEST_COMMAND_START = 20.0
_TIMING_CORES = 2


@dataclass(frozen=True)
class Forecast:
    jobs: tuple[tuple[Job, float], ...]
    """Longest first, with their seconds."""
    slots: int
    seconds: float
    rounds: int
    """How often each timed job is counted."""


class Forecaster:
    def __init__(self, plan: Plan, resources: Resources) -> None:
        self._costs = Costs()
        self._resources = resources
        self._gpus = [gpu for gpu in resources.gpus if gpu.device != CPU]
        self._alternates = plan.rules.against is not None
        self._estimates = {job: self._costs.of(job) for job in plan.jobs}
        self._repeats = {job: self._costs.of_repeat(job) for job in plan.jobs if self._has_rounds(job)}

    def _has_rounds(self, job: Job) -> bool:
        return self._alternates and job.config.scenario == PERFORMANCE

    def forecast(self, jobs: Sequence[Job]) -> Forecast:
        listed = sorted(((job, self.job_seconds(job)) for job in jobs), key=lambda pair: -pair[1])
        rounds = LEAST_ROUNDS if any(map(self._has_rounds, jobs)) else 1
        return Forecast(tuple(listed), self._slots(jobs), self.wall_seconds(jobs), rounds)

    def job_seconds(self, job: Job) -> float:
        """The job's seconds over all its rounds."""
        repeats = (LEAST_ROUNDS - 1) * self._repeats[job].seconds if job in self._repeats else 0
        return self._estimates[job].seconds + repeats

    def wall_seconds(self, jobs: Sequence[Job]) -> float:
        """The time from the start of the command to its verdict, less the building of stacks."""
        slots = self._slots(jobs)
        seconds = self._together((self._estimates[job] for job in jobs if job not in self._repeats), slots)
        # The sides of an A/B take turns, and each turn waits for the last to end.
        repeated_stacks = {job.config.stack for job in jobs} if self._repeats else set()
        for stack in repeated_stacks:
            side = [job for job in jobs if job in self._repeats and job.config.stack == stack]
            seconds += self._together(map(self._estimates.__getitem__, side), slots)
            seconds += (LEAST_ROUNDS - 1) * self._together(map(self._repeats.__getitem__, side), slots)
        return self._costs.command_seconds + self._costs.start_up_seconds + seconds + _REPORT_SECONDS

    def _slots(self, jobs: Sequence[Job]) -> int:
        cores = self._resources.machine.cores
        if not self._resources.cluster and any(job.config.scenario == PERFORMANCE for job in jobs):
            cores -= min(_TIMING_CORES * len(self._gpus), cores // 2)
        return self._resources.jobs or cores

    def _together(self, given: Iterable[ResourceEstimate], slots: int) -> float:
        """The seconds that the jobs take together: on the cores, or in memory if that is tighter."""
        estimates = sorted(given, key=lambda estimate: -estimate.seconds)
        ends = [0.0] * max(1, min(slots, len(estimates)))
        for estimate in estimates:
            heapq.heapreplace(ends, ends[0] + estimate.seconds)
        room = USABLE_SHARE * self._resources.machine.memory
        on_host = (
            sum(estimate.seconds * min(estimate.memory / room, 1) for estimate in estimates) if room else 0
        )
        return max(*ends, on_host, self._on_gpus(estimates))

    def _on_gpus(self, estimates: Sequence[ResourceEstimate]) -> float:
        def share(estimate: ResourceEstimate, room: float) -> float:
            # In replays of a nightly, a job weighs about halfway between what it keeps and its peak.
            return min(
                (estimate.gpu_memory + (estimate.kept_gpu_memory or estimate.gpu_memory)) / 2 / room, 1
            )

        if not self._gpus:
            return 0.0
        room = USABLE_SHARE * min(gpu.memory or UNKNOWN_GPU_MEMORY for gpu in self._gpus)
        return sum(estimate.seconds * share(estimate, room) for estimate in estimates) / len(self._gpus)


@contextmanager
def recording_command_start() -> Iterator[None]:
    """How long the command took to get here. It is saved afterwards, so that this run matches its dry run."""
    seconds = time.time() - psutil.Process().create_time()
    yield
    # A process that is much older has done other work first, as nox may have.
    if 0 <= seconds < _LONGEST_COMMAND_START:
        costs = Costs()
        costs.learn_command(seconds)
        costs.save()


def forecast(plan: Plan, resources: Resources) -> Forecast:
    return Forecaster(plan, resources).forecast(plan.jobs)
