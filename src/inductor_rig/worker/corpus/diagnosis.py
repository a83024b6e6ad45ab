"""What kind of fault a kernel has, from its launches and its source."""

from __future__ import annotations

import itertools
import re
from typing import Sequence

from ..explain.protocol import ALWAYS, OUT_OF_BOUNDS, RACE, SOME_CONFIGS, UNWRITTEN_MEMORY
from ..explain.standalone.launches import Launches
from ..explain.standalone.triton_calls import KernelCall


def kind_of(tried: Sequence[Launches], reads_back: bool) -> str:
    """The kind of fault under the first config that is wrong."""
    first = next(launches for launches in tried if launches.wrong)
    if first.is_out_of_bounds:
        return OUT_OF_BOUNDS
    # Threads that lose a race in the same way every time still read what the buffer held before.
    if first.varies or (first.follows_fill and reads_back and not first.unwritten):
        return RACE
    if first.follows_fill or first.wrong < first.total:
        return UNWRITTEN_MEMORY
    return ALWAYS if all(launches.wrong for launches in tried) else SOME_CONFIGS


def hazard_in(source: str) -> str:
    """Describe a load after a store. Only a barrier makes one thread's store visible to another."""
    stored: set[str] = set()
    for line in source.splitlines():
        if again := stored.intersection(re.findall(r"tl\.load\((\w+)", line)):
            return f"it loads {min(again)} after storing to it, with no barrier in between"
        stored.update(re.findall(r"tl\.store\((\w+)", line))
        if "tl.debug_barrier" in line:
            stored.clear()
    return ""


def overlap_in(call: KernelCall) -> str:
    """Describe an input that is also an output."""
    for (read, one), (written, other) in itertools.permutations(call.tensors.items(), 2):
        if read.startswith("in_") and "out_" in written and one.block == other.block:
            return f"it reads {read} while it writes {written}, which is the same memory"
    return ""
