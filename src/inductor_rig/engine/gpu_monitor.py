"""The state of our GPUs, and the other programs on them."""

import time
from collections.abc import Collection

import psutil

from inductor_rig.devices.discovery import read_gpu
from inductor_rig.devices.gpus import Gpu, Reading
from inductor_rig.engine.forkserver import MARKER

_SECONDS_BETWEEN_READINGS = 1.0


class GpuMonitor:
    def __init__(self) -> None:
        self._last: dict[Gpu, tuple[float, Reading]] = {}
        self._counted: dict[Gpu, tuple[Reading, int]] = {}

    def reading(self, gpu: Gpu) -> Reading:
        """A recent reading. Some vendors' tools take a second, in which the engine serves nothing."""
        if gpu not in self._last or time.monotonic() >= self._last[gpu][0]:
            began, reading = time.monotonic(), read_gpu(gpu)
            pause = max(_SECONDS_BETWEEN_READINGS, 20 * (time.monotonic() - began))
            self._last[gpu] = (time.monotonic() + pause, reading)
        return self._last[gpu][1]

    def count(self, gpu: Gpu, known_jobs: int) -> int:
        """How many processes on the GPU belong to no command of ours."""
        reading = self.reading(gpu)
        # Counted when it is read: later, a job that has ended would pass for another program.
        if gpu not in self._counted or self._counted[gpu][0] is not reading:
            self._counted[gpu] = (reading, _foreign_processes(reading.pids or (), known_jobs))
        return self._counted[gpu][1]


def _foreign_processes(pids: Collection[int], known_jobs: int) -> int:
    ours = foreign_processes = unseen = 0
    for pid in pids:
        try:
            variables = psutil.Process(pid).environ()
        except psutil.Error:
            variables = {}
        if not variables:
            # It is ending, or is another user's.
            unseen += 1
        elif MARKER in variables:
            ours += 1
        else:
            foreign_processes += 1
    # In a container the driver gives the host's pids, and only counting is left.
    return foreign_processes + max(0, unseen - max(0, known_jobs - ours))
