"""This command's share of the host: each round, it renews its leases and takes new ones for queued jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inductor_rig.devices.discovery import read_gpu
from inductor_rig.devices.gpus import CPU, Gpu
from inductor_rig.devices.leases import Lease, LeaseTable
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.engine.resources import Resources
from inductor_rig.engine.scheduler import Placement, SchedulingRound
from inductor_rig.results.records import PERFORMANCE


@dataclass(frozen=True)
class Admission:
    """A job that may start, and its share."""

    entry: QueueEntry
    gpu: Gpu
    lease: JobLease
    compile_threads: int = 1


@dataclass(frozen=True)
class Allocation:
    """What one round has decided."""

    admissions: Sequence[Admission]
    compile_cpus: frozenset[int]
    leases: Sequence[Lease]
    """Those of every command on the host."""


class Allocator:
    def __init__(self, resources: Resources, lease_table: LeaseTable) -> None:
        self._resources = resources
        self._lease_table = lease_table
        self._foreign_memory: dict[str, int] = {}
        self.waiting_for = ""

    def allocate(
        self, queue: Queue, running: Sequence[Attempt], open_gpus: Callable[[JobRequest], list[Gpu]]
    ) -> Allocation:
        """Give running jobs the GPU memory that they wait for, and take the jobs that fit off the queue."""
        own = self._lease_table.own
        leases = [attempt.lease for attempt in running]
        own.leases = [lease.held for lease in leases]
        for attempt in running:
            attempt.lease_changed = False
            attempt.lease.seconds_left = max(0.0, attempt.estimate.seconds - attempt.seconds)
        self._read_foreign_memory()
        with self._lease_table.transaction() as others:
            capacity = Capacity(
                self._resources.machine, own, others, self._resources.jobs, self._foreign_memory
            )
            scheduling = SchedulingRound(capacity, leases)
            granted = scheduling.grants(self._resources.gpus)
            placed = self._place(queue, scheduling, capacity, open_gpus)
        self.waiting_for = capacity.waiting_for
        for attempt in running:
            if attempt.lease in granted:
                attempt.answer()
        seconds_of_work = queue.seconds + sum(lease.seconds_left for lease in leases)
        seconds_of_work += sum(entry.estimate.seconds for entry, _, _ in placed)
        admissions = []
        for entry, gpu, lease in placed:
            share_of_work = entry.estimate.seconds / max(seconds_of_work, 1e-9)
            admissions.append(Admission(entry, gpu, lease, capacity.compile_threads(share_of_work)))
        return Allocation(admissions, capacity.compile_cpus, capacity.leases)

    def _read_foreign_memory(self) -> None:
        """Note what other programs hold of each GPU, if it can be read while no job of ours is on it."""
        for gpu in self._resources.gpus:
            if gpu.device != CPU and gpu.id not in self._foreign_memory:
                with self._lease_table.transaction() as others:
                    in_use = any(lease.gpu == gpu.id for command in others for lease in command.leases)
                self._foreign_memory[gpu.id] = 0 if in_use else read_gpu(gpu).used_memory or 0

    def _place(
        self,
        queue: Queue,
        scheduling: SchedulingRound,
        capacity: Capacity,
        open_gpus: Callable[[JobRequest], list[Gpu]],
    ) -> list[Placement]:
        placed = []
        for entry, gpu, lease in scheduling.placements(queue, open_gpus):
            if entry.request.job.config.scenario == PERFORMANCE:
                capacity.set_cpus_aside(gpu, len(self._resources.gpus))
            placed.append((entry, gpu, lease))
        if not queue:
            self._lease_table.own.waiting_since = None
        capacity.note_starving(self._resources.gpus if queue else ())
        return placed
