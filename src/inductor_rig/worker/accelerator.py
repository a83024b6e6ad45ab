"""The few things that differ between torch's devices."""

from __future__ import annotations

import contextlib
import gc
import random
import re
import sys
from pathlib import Path

import torch

SEED = 1337


def reseed() -> None:
    torch.manual_seed(SEED)
    random.seed(SEED)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(SEED)


class Accelerator:
    _earlier_peak = 0
    """Of the process, before the last `reset_peak`."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._api = None if device == "cpu" else getattr(torch, device)

    def identity(self) -> str:
        """The GPU that this process really sees."""
        if self._api is None:
            return "cpu"
        properties = self._api.get_device_properties(0)
        return f"{properties.name} {getattr(properties, 'uuid', '')}".strip()

    def synchronize(self) -> None:
        if self._api:
            self._api.synchronize()

    def random_state(self) -> list[list[int]]:
        return [source.get_rng_state().tolist() for source in (torch, self._api) if source]

    def release_memory(self) -> None:
        gc.collect()
        if self._api:
            self._api.empty_cache()

    def empty_cache(self) -> int:
        """Free torch's cache. Unlike `release_memory` it collects no garbage, which is slow here."""
        if not self._api:
            return 0
        self._api.empty_cache()
        return int(self._api.memory_reserved())

    def reset_peak(self) -> None:
        Accelerator._earlier_peak = self.most_reserved()
        self.release_memory()
        if self._api:
            self._api.reset_peak_memory_stats()
        else:
            # See proc(5): this resets the peak resident set size. Some sandboxes refuse it.
            with contextlib.suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")

    def peak(self) -> int:
        """Bytes since `reset_peak`: allocated on a GPU, resident on the processor."""
        if self._api:
            return int(self._api.max_memory_allocated())
        found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def peak_reserved(self) -> int:
        """What the allocator has taken from the GPU at most since `reset_peak`."""
        return int(self._api.max_memory_reserved()) if self._api else 0

    def most_reserved(self) -> int:
        """The most that the allocator has taken from the GPU over the life of the process."""
        return max(self._earlier_peak, self.peak_reserved())
