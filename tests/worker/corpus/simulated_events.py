"""The replay job with simulated device events, by which every launch takes 2 ms."""

import importlib
from types import SimpleNamespace

import torch


def run(job):
    replay = importlib.import_module("inductor_rig_worker.corpus.replay")
    replay.FLUSH_BYTES = 1024
    torch.cpu.Event = lambda enable_timing: SimpleNamespace(record=lambda: None, elapsed_time=lambda end: 2.0)
    replay.run(job)
