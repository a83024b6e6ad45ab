"""A margin behind each buffer of Inductor's CPU kernels, which shows a write past the buffer's end.

Without it such a write spoils the heap, and ends the process only by chance, later, and often in another
program. A reproducer carries the same text.
"""

from __future__ import annotations

from typing import Any

import torch

from .. import torch_names

OVERRUN = "overrun"
SOURCE = f"""\
def padded(size, stride, dtype):  # Each of Inductor's buffers gets a margin, which no kernel may write to.
    end = (1 + sum((n - 1) * step for n, step in zip(size, stride))) * dtype.itemsize * all(size)
    memory = torch.full([3 * end + 4096], 90, dtype=torch.uint8)
    padded.margins.append(memory[end:])
    return torch.empty(0, dtype=dtype).set_(memory.untyped_storage(), 0, size, stride)
padded.margins, {torch_names.CPU_BUFFER.dotted} = [], padded"""
TEST = "all(bool((margin == 90).all()) for margin in padded.margins)"


class Margins:
    def __init__(self) -> None:
        """They are in the code that Inductor generates from now on."""
        self._scope: dict[str, Any] = {"torch": torch}
        exec(SOURCE, self._scope)

    def are_intact(self) -> bool:
        """Whether no kernel has written to one since this was last asked."""
        is_intact = bool(eval(TEST, self._scope))
        self._scope["padded"].margins.clear()
        return is_intact
