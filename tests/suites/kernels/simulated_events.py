"""The kernel job with simulated device events: eager takes 4 ms, torch.compile 2 ms and Triton 1 ms."""

import importlib
import itertools

import torch

TICKS = itertools.accumulate(itertools.cycle([100, 4, 100, 2, 100, 1]))


class Event:
    def __init__(self, enable_timing):
        self.at = None

    def record(self):
        self.at = next(TICKS)

    def elapsed_time(self, end):
        return float(end.at - self.at)


def run(job):
    kernels = importlib.import_module("inductor_rig_worker.kernels.check")
    kernels.FLUSH_BYTES = 1024
    torch.cpu.Event = Event
    # Inductor's part is tested on the CPU's own path, and would take ten seconds here.
    compile_with = torch.compile
    torch.compile = lambda function, **options: compile_with(function, backend="eager", **options)
    kernels.run(job)
