"""Deciding whether one more job fits the host, and on which GPU."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from inductor_rig.devices.gpus import CPU, Gpu, Machine
from inductor_rig.devices.leases import CommandLeases, Lease

USABLE_SHARE = 0.92
_MOST_COMPILE_THREADS = 16
UNKNOWN_GPU_MEMORY = 16 << 30


class Capacity:
    """The host as one transaction of the lease table sees it."""

    def __init__(
        self,
        machine: Machine,
        own: CommandLeases,
        others: Sequence[CommandLeases],
        limit: int | None,
        foreign_memory: Mapping[str, int],
    ) -> None:
        self._machine = machine
        self._own = own
        self._others = others
        self._limit = limit
        self._foreign_memory = foreign_memory
        self.leases = [lease for command in (own, *others) for lease in command.leases]

    @property
    def _timing_cpus(self) -> dict[str, list[int]]:
        return {
            gpu: cpus for command in (self._own, *self._others) for gpu, cpus in command.timing_cpus.items()
        }

    @property
    def _awake_others(self) -> list[CommandLeases]:
        return [command for command in self._others if command.is_awake]

    @property
    def compile_cpus(self) -> frozenset[int]:
        usable = frozenset().union(*self._machine.cpu_groups)
        return usable.difference(*self._timing_cpus.values()) or usable

    @property
    def cores(self) -> int:
        return min(self._machine.cores, len(self.compile_cpus))

    @property
    def slots(self) -> int:
        """How many jobs this command may run at once."""
        return self._limit or self.cores

    @property
    def free_slots(self) -> int:
        """How many more it may start. Only a --jobs above the number of cores lets it overbook the host."""
        return min(self.slots - len(self._own.leases), max(self.slots, self.cores) - len(self.leases))

    @property
    def free_host_memory(self) -> float:
        return USABLE_SHARE * self._machine.memory - sum(lease.memory for lease in self.leases)

    def free_memory(self, gpu: Gpu) -> float:
        return self._room(gpu) - sum(lease.gpu_memory for lease in self.leases if lease.gpu == gpu.id)

    def compile_threads(self, share_of_work: float) -> int:
        """More than one only for a job that would otherwise still be running when the cores fall idle."""
        due = share_of_work * (self.cores - sum(len(command.leases) for command in self._others))
        # Only part of a compilation is parallel, so a job can use more threads than it has cores.
        threads = max(int(2 * due) if due > 1.2 else 1, self.cores // self.slots)
        return min(threads, self.cores, _MOST_COMPILE_THREADS)

    def has_turn(self) -> bool:
        """Whether a slot is free, and no command with fewer jobs is waiting for it."""
        if len(self._own.leases) >= self.slots:
            # It waits for its own jobs and not for a core, so it takes no place in the line.
            self._own.waiting_since = None
            return False
        since = self._own.waiting_since or time.time()
        place = (len(self._own.leases), since)
        ahead = any(
            (len(command.leases), command.waiting_since or 0) < place
            for command in self._awake_others
            if command.waiting_since
        )
        turn = self.free_slots > 0 and not ahead
        self._own.waiting_since = None if turn else since
        return turn

    def gpu_for(self, memory: int, gpu_memory: int, gpus: Sequence[Gpu]) -> Gpu | None:
        """The least busy GPU with room. What has nothing to share with always has room."""
        if self.leases and memory > self.free_host_memory:
            return None
        # GPUs drain for the command that has waited longest, or a job that needs one alone would never run.
        since = self._own.starved_since or time.time()
        earlier = (command for command in self._awake_others if (command.starved_since or since) < since)
        draining = {gpu for command in earlier for gpu in command.starved_of}
        gpus = [gpu for gpu in gpus if gpu.id not in draining]
        jobs = Counter(lease.gpu for lease in self.leases)
        taken = Counter[str]()
        for lease in self.leases:
            taken[lease.gpu] += lease.gpu_memory
        # Running jobs that wait for memory come before new ones.
        for command in (self._own, *self._awake_others):
            taken.update({gpu: sum(sizes) for gpu, sizes in command.shortfalls.items()})
        roomy = (gpu for gpu in gpus if not jobs[gpu.id] or taken[gpu.id] + gpu_memory <= self._room(gpu))
        return min(roomy, key=lambda gpu: (jobs[gpu.id], taken[gpu.id]), default=None)

    def _room(self, gpu: Gpu) -> float:
        return USABLE_SHARE * (gpu.memory or UNKNOWN_GPU_MEMORY) - self._foreign_memory.get(gpu.id, 0)

    def note_starving(self, gpus: Sequence[Gpu]) -> None:
        """After a round of placing: the GPUs that it still needs, or none."""
        # It keeps its place while it waits for a core. Otherwise three commands on an idle host would each
        # have either a core's turn or a GPU's, round after round, and none of them both.
        lacks_room = bool(self._own.starved_since) or not self._own.waiting_since
        starved = bool(gpus) and not self._own.leases and lacks_room
        self._own.starved_since = (self._own.starved_since or time.time()) if starved else None
        self._own.starved_of = [gpu.id for gpu in gpus] if starved else []

    @property
    def waiting_for(self) -> str:
        """After a round of placing that has left it no job: what it lacks, and which commands have that."""
        holders = sorted(command.name for command in self._others if command.leases)
        if self._own.leases or not holders or not (self._own.waiting_since or self._own.starved_since):
            return ""
        lacking = "a core" if self._own.waiting_since else "memory"
        return f"{lacking}, in use by {' and '.join(holders)}"

    def note_shortfalls(self, gpu: Gpu, sizes: list[int]) -> None:
        self._own.shortfalls[gpu.id] = sizes

    def others_wait_for_more(self, gpu: Gpu, size: int) -> bool:
        """Whether every other command's job on the GPU is stopped, or waits for at least `size`."""
        for command in self._awake_others:
            sizes = command.shortfalls.get(gpu.id, [])
            waiting_for_more = sum(shortfall >= size for shortfall in sizes)
            if waiting_for_more < sum(lease.gpu == gpu.id for lease in command.leases):
                return False
        return True

    def add(self, lease: Lease) -> None:
        self._own.leases.append(lease)
        self.leases.append(lease)

    def remove(self, lease: Lease) -> None:
        self._own.leases.remove(lease)
        self.leases.remove(lease)

    def set_cpus_aside(self, gpu: Gpu, gpus: int) -> None:
        """Whole cores near the GPU for its timed sections; none where that would take half the machine."""
        if gpu.device != CPU and gpu.id not in self._own.timing_cpus:
            self._own.timing_cpus[gpu.id] = self._timing_cpus.get(gpu.id) or self._spare_cpus(gpu, gpus)

    def _spare_cpus(self, gpu: Gpu, gpus: int) -> list[int]:
        total = sum(map(len, self._machine.cpu_groups))
        # Backward runs on a thread of its own, so two are better where they can be had.
        wanted = 2 if total >= 4 * gpus else 1
        free = [group for group in self._machine.cpu_groups if group <= self.compile_cpus]
        chosen: set[int] = set()
        for group in sorted(free, key=lambda group: (group <= gpu.near_cpus, min(group)), reverse=True):
            if len(chosen) < wanted:
                chosen |= group
        return sorted(chosen) if 2 * (len(self.compile_cpus) - len(chosen)) >= total else []
