"""A job's lease on GPU memory: all that it needs while it computes, and what it keeps while it compiles.

The weights stay on the GPU. Dynamo's guards and CUDA graphs remember where they are, and the compiler may
read them.
"""

from __future__ import annotations

from typing import Callable, Protocol

from .details.protocol import Details
from .protocol import JobEvent, MemoryKept, MemoryNeeded


class TorchAllocator(Protocol):
    def empty_cache(self) -> int:
        """Return what no tensor uses to the driver, and say how many bytes remain."""

    def most_reserved(self) -> int:
        """The most bytes that the process has ever held."""


class GpuMemory:
    """The GPU memory that is leased to a job.

    `GpuLock` calls it as the job's hold changes. Until `follow_phases`, a job keeps its whole lease.
    """

    def __init__(
        self, send: Callable[[JobEvent], None], wait_for_answer: Callable[[], None], leased: int, on_gpu: bool
    ) -> None:
        self._send = send
        self._wait_for_answer = wait_for_answer
        self._on_gpu = on_gpu
        self._allocator: TorchAllocator | None = None
        self._kept: list[int] = []
        self.leased = self.needed = leased

    def follow_phases(self, allocator: TorchAllocator) -> None:
        self._allocator = allocator if self._on_gpu else None

    @property
    def is_short(self) -> bool:
        return self._on_gpu and self.leased < self.needed

    def revise(self, size: int, is_computing: bool) -> None:
        self.needed = size
        if is_computing and self._on_gpu:
            self.leased = size
            self._send(MemoryNeeded(size))

    def give_back(self, to_compile: bool) -> None:
        if self._allocator:
            self.leased = self._allocator.empty_cache()
            self._kept += [self.leased] if to_compile else []
            # Whatever the estimate was, the next step may take as much as any before it: the audit works in
            # float64, like the reference. It also takes something beyond what the last one left.
            self.needed = max(self.needed, self._allocator.most_reserved(), self.leased + self.leased // 4)
            self._send(MemoryKept(self.leased))

    def take(self) -> None:
        self._send(MemoryNeeded(self.needed, waits=True))
        self._wait_for_answer()
        self.leased = self.needed

    def record_in(self, details: Details) -> None:
        """The peak, and the least and most kept, from which the scheduler learns."""
        if self._allocator and self._kept:
            details.gpu_memory = self._allocator.most_reserved()
            details.kept_gpu_memory = [min(self._kept), max(self._kept)]
