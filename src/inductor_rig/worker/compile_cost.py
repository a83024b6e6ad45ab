"""The CPU time that compiling takes, which load on the host moves far less than it moves wall time."""

from __future__ import annotations

import contextlib
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from .report import JobReport

_TICKS = os.sysconf("SC_CLK_TCK")


class CpuUse(NamedTuple):
    own: float
    ran: float
    waited: float
    """How long the calling thread has had a core, and has been waiting for one."""

    @classmethod
    def now(cls) -> CpuUse:
        ran = waited = 0.0
        # Kernels without scheduler statistics have no such file.
        with contextlib.suppress(OSError, ValueError):
            ran, waited = (
                int(ns) / 1e9 for ns in Path("/proc/thread-self/schedstat").read_text().split()[:2]
            )
        return cls(time.process_time(), ran, waited)

    def since(self, earlier: CpuUse) -> CpuUse:
        return CpuUse(*(after - before for before, after in zip(earlier, self)))


def descendant_seconds() -> float:
    """The CPU time of all descendants, running or ended: Inductor's pool, the C++ compiler, ptxas."""
    # A process's fields 14 to 17 include the children that it has waited for. See proc_pid_stat(5).
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append((int(folder.name), sum(map(int, fields[11:15]))))
    ticks, parents = 0, [os.getpid()]
    while parents:
        for pid, used in children.pop(parents.pop(), ()):
            ticks += used
            parents.append(pid)
    ended = os.times()
    return ticks / _TICKS + ended.children_user + ended.children_system


def record(report: JobReport, eager: CpuUse, compiled: CpuUse, threads: int) -> None:
    """Record what compiling has cost, from the same number of steps on each side, as upstream does.

    The pool starts while the model loads, so it counts whole: any part of it would depend on the load.
    """
    if (seconds := compiled.own - eager.own + descendant_seconds()) > 0:
        report.measure("compile_cpu_time", seconds, "s", "lower")
    report.details.compile_threads = threads
    if compiled.ran:
        report.details.compile_wait_share = round(compiled.waited / (compiled.ran + compiled.waited), 3)
