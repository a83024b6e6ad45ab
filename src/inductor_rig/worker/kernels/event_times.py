"""Timing short calls by the GPU's own events."""

from __future__ import annotations

from typing import Callable, Sequence

import torch

from ..accelerator import Accelerator

_WARM_UP_ROUNDS = 5
_TIMED_ROUNDS = 30
FLUSH_BYTES = 512 << 20
"""Larger than any GPU's cache. Clearing it also keeps the GPU busy while the next call is being queued."""


def event_times(
    calls: Sequence[Callable[[], object]], flush: Callable[[], object], device: str
) -> list[list[float]]:
    """Each call's milliseconds between device events. The calls take turns, so that drift is shared."""
    event = getattr(torch, device).Event
    rounds = range(_WARM_UP_ROUNDS + _TIMED_ROUNDS)
    events = [[(event(enable_timing=True), event(enable_timing=True)) for _ in rounds] for _ in calls]
    for pairs in zip(*events):
        for call, (start, end) in zip(calls, pairs):
            flush()
            start.record()
            call()
            end.record()
    Accelerator(device).synchronize()
    return [[start.elapsed_time(end) for start, end in pairs[_WARM_UP_ROUNDS:]] for pairs in events]
