"""Compile together, time alone: a job's hold on its GPU, among all commands on the host.

A job holds its GPU `shared` while it computes, `alone` while anything is timed, and is `away` while it
only compiles. The kernel keeps the locks, so a job that dies holds nothing.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

from .gpu_memory import GpuMemory
from .protocol import HoldChanged


class _Lock:
    """A readers-writer lock with a turnstile, so that a stream of readers cannot starve a writer."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._files = [os.open(path, os.O_RDONLY | os.O_NOFOLLOW) for path in paths]
        self._mode = fcntl.LOCK_UN

    def set(self, mode: int) -> None:
        if self._files and mode != self._mode:
            lock, turnstile = self._files
            # Two holders that both waited to upgrade would wait for each other.
            fcntl.flock(lock, fcntl.LOCK_UN)
            if mode != fcntl.LOCK_UN:
                fcntl.flock(turnstile, fcntl.LOCK_EX)
                fcntl.flock(lock, mode)
                fcntl.flock(turnstile, fcntl.LOCK_UN)
        self._mode = mode


class GpuLock:
    def __init__(
        self,
        send: Callable[[HoldChanged], None],
        memory: GpuMemory,
        machine: Sequence[str] = (),
        gpu: Sequence[str] = (),
        timing_cpus: Sequence[int] = (),
    ) -> None:
        """Without CPUs set aside for timing, being alone means having the whole machine."""
        self._send = send
        self.memory = memory
        self._machine = _Lock(machine)
        self._gpu = _Lock(gpu)
        self._timing_cpus = timing_cpus
        self._hold = "away"
        self.waited = 0.0
        """Seconds that went into sharing the GPU, and that a job by itself would not have spent."""
        self.settle: Callable[[], None] = lambda: None
        """Waits for the work already sent to the GPU."""

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self._while("alone"):
            yield

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self._while("alone" if self._hold == "alone" else "shared"):
            yield

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        with self._while("alone" if self._hold == "alone" else "away"):
            yield

    @contextlib.contextmanager
    def between_jobs(self) -> Iterator[None]:
        """Let go of the locks for a moment. Unlike `away`, it keeps the GPU's memory."""
        self._gpu.set(fcntl.LOCK_UN)
        self._machine.set(fcntl.LOCK_UN)
        yield
        self._machine.set(fcntl.LOCK_SH)
        self._gpu.set(fcntl.LOCK_SH)

    @contextlib.contextmanager
    def _while(self, hold: str) -> Iterator[None]:
        before = self._hold
        self.change_to(hold)
        try:
            yield
        finally:
            self.change_to(before)

    def need_memory(self, size: int) -> None:
        # A timed section is never interrupted, and a job that compiles asks when it comes back.
        if self._hold == "shared" and size > self.memory.leased:
            self.memory.needed = size
            self._take("shared")
        else:
            self.memory.revise(size, is_computing=self._hold != "away")

    def change_to(self, hold: str) -> None:
        if hold != self._hold:
            self._take(hold)

    def _take(self, hold: str) -> None:
        if self._hold != "away":
            self.settle()
        began = time.time()
        if self._hold != "away" and (hold == "away" or self.memory.is_short):
            # Still under the lock, as freeing and copying are work for the GPU too.
            self.memory.give_back(to_compile=hold == "away")
        self._send(HoldChanged("waiting", time.time()))
        if self._hold == "alone" and self._timing_cpus:
            _pin(os.sched_getaffinity(os.getppid()))
        # The machine is always taken before the GPU, so no two jobs wait for each other.
        self._gpu.set(fcntl.LOCK_UN)
        if hold != "away" and self.memory.is_short:
            # With no lock held: the job that has the memory may need the GPU or the machine to finish.
            self._machine.set(fcntl.LOCK_UN)
            self.memory.take()
        self._machine.set(fcntl.LOCK_EX if hold == "alone" and not self._timing_cpus else fcntl.LOCK_SH)
        self._gpu.set({"away": fcntl.LOCK_UN, "shared": fcntl.LOCK_SH, "alone": fcntl.LOCK_EX}[hold])
        self._hold = hold
        now = time.time()
        self.waited += now - began
        self._send(HoldChanged(hold, now))
        if hold == "alone" and self._timing_cpus:
            _pin(set(self._timing_cpus))


def _pin(cpus: set[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cpus)
