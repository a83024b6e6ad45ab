"""One round of scheduling: whose lease grows, which jobs start, and for which room is reserved.

It reads no clock and starts no process, so that a recorded run can be replayed through it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from inductor_rig.devices.gpus import Gpu
from inductor_rig.devices.leases import Lease
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.suites.launch import EVERYTHING

Placement = tuple[QueueEntry, Gpu, JobLease]

_SOONEST_END = 1e-3
"""The seconds that a job is taken to have left once it has outlasted its estimate."""


@dataclass
class _Reservation:
    """Room for a job that does not fit yet. Others may start only if they will not delay it."""

    gpu: str
    seconds: float
    """Until the running jobs are expected to have made the room."""
    spare_memory: float
    spare_gpu_memory: float
    """What will then be left over, of the host's memory and of the GPU's."""

    def allows(self, lease: JobLease) -> bool:
        return lease.seconds_left <= self.seconds or (
            lease.held.memory <= self.spare_memory
            and (lease.held.gpu != self.gpu or lease.compiling <= self.spare_gpu_memory)
        )

    def make_way_for(self, lease: JobLease) -> None:
        if lease.seconds_left > self.seconds:
            self.spare_memory -= lease.held.memory
            self.spare_gpu_memory -= lease.compiling if lease.held.gpu == self.gpu else 0


class SchedulingRound:
    def __init__(self, capacity: Capacity, running: Sequence[JobLease]) -> None:
        """`running` are this command's jobs, whose leases `capacity` already counts."""
        self._capacity = capacity
        self._running = list(running)
        self._by_gpu: defaultdict[str, list[JobLease]] = defaultdict(list)
        for lease in running:
            self._by_gpu[lease.held.gpu].append(lease)
        self._reservations: dict[QueueEntry, _Reservation] = {}

    def grants(self, gpus: Sequence[Gpu]) -> list[JobLease]:
        """Grow the waiting leases that fit, oldest first.

        The job that grew last can always grow as far again, since the others have only shrunk. So all jobs on
        a GPU can be waiting only if one asks for more than before. The smallest request then goes ahead:
        at worst it runs out of memory, and is run again alone.
        """
        granted = []
        for gpu in gpus:
            waiting = [lease for lease in self._on(gpu) if lease.waiting_since is not None]
            for lease in sorted(waiting, key=lambda lease: lease.waiting_since or 0):
                if lease.shortfall <= max(0, self._capacity.free_memory(gpu)):
                    granted.append(self._grow(lease))
            waiting = [lease for lease in waiting if lease.waiting_since is not None]
            if waiting and len(waiting) == len(self._on(gpu)):
                smallest = min(waiting, key=lambda lease: lease.shortfall)
                if self._capacity.others_wait_for_more(gpu, smallest.shortfall):
                    granted.append(self._grow(smallest))
                    waiting.remove(smallest)
            self._capacity.note_shortfalls(gpu, [lease.shortfall for lease in waiting])
        return granted

    def _grow(self, lease: JobLease) -> JobLease:
        self._capacity.remove(lease.held)
        lease.grant()
        self._capacity.add(lease.held)
        return lease

    def placements(self, queue: Queue, gpus_for: Callable[[JobRequest], list[Gpu]]) -> Iterator[Placement]:
        """Take jobs off the queue while cores are free."""
        while queue and self._capacity.has_turn():
            found = queue.take(lambda entry: self._place(entry, gpus_for(entry.request)))
            if not found:
                return
            entry, (gpu, lease) = found
            self._capacity.add(lease.held)
            self._running.append(lease)
            self._on(gpu).append(lease)
            for reservation in self._reservations.values():
                reservation.make_way_for(lease)
            yield entry, gpu, lease

    def _place(self, entry: QueueEntry, gpus: Sequence[Gpu]) -> tuple[Gpu, JobLease] | None:
        # A job that only waits for others to go back to compiling would get no core from one that ends.
        cores_reserved = sum(not reservation.seconds for reservation in self._reservations.values())
        if entry in self._reservations or (cores_reserved and cores_reserved >= self._capacity.free_slots):
            return None
        leases = {gpu: _first_lease(entry, gpu) for gpu in gpus}
        allowed = [gpu for gpu in gpus if self._may_start(leases[gpu], gpu)]
        if allowed:
            wanted = leases[allowed[0]].held
            if gpu := self._capacity.gpu_for(wanted.memory, wanted.gpu_memory, allowed):
                return gpu, leases[gpu]
        reserved = {reservation.gpu for reservation in self._reservations.values()}
        if options := [self._reserve(leases[gpu], gpu) for gpu in gpus if gpu.id not in reserved]:
            self._reservations[entry] = min(options, key=lambda reservation: reservation.seconds)
        return None

    def _may_start(self, lease: JobLease, gpu: Gpu) -> bool:
        neighbours = self._on(gpu)
        return all(reservation.allows(lease) for reservation in self._reservations.values()) and (
            not neighbours or self._spare_gpu_memory(gpu, neighbours, lease) >= 0
        )

    def _spare_gpu_memory(self, gpu: Gpu, neighbours: Sequence[JobLease], lease: JobLease) -> float:
        """What is left when all of them compile, but for the one that takes most to compute."""
        together = [*neighbours, lease]
        taken = sum(job.compiling for job in together)
        taken += max(job.computing - job.compiling for job in together)
        held = sum(job.held.gpu_memory for job in self._on(gpu))
        return self._capacity.free_memory(gpu) + held - taken

    def _reserve(self, lease: JobLease, gpu: Gpu) -> _Reservation:
        """A reservation for when the job first fits, or else for when this command's jobs have all ended."""
        spare_memory = self._capacity.free_host_memory - lease.held.memory
        neighbours, seconds = self._on(gpu), 0.0
        for ending in sorted(self._running, key=lambda lease: lease.seconds_left):
            if spare_memory >= 0 and (not neighbours or self._spare_gpu_memory(gpu, neighbours, lease) >= 0):
                break
            neighbours = [neighbour for neighbour in neighbours if neighbour is not ending]
            spare_memory += ending.held.memory
            seconds = max(ending.seconds_left, _SOONEST_END)
        return _Reservation(gpu.id, seconds, spare_memory, self._spare_gpu_memory(gpu, neighbours, lease))

    def _on(self, gpu: Gpu) -> list[JobLease]:
        return self._by_gpu[gpu.id]


def _first_lease(entry: QueueEntry, gpu: Gpu) -> JobLease:
    estimate, request = entry.estimate, entry.request
    computing = EVERYTHING if request.alone else estimate.gpu_memory
    compiling = (
        computing if computing >= EVERYTHING else min(computing, estimate.kept_gpu_memory or computing)
    )
    held = Lease(gpu.id, EVERYTHING if request.whole_host else estimate.memory, computing)
    return JobLease(held, computing, compiling, estimate.seconds)
