"""Finding lasting steps in a noisy series."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

LASTING = 3
SMALLEST = math.log(1.05)


def noise(values: Sequence[float]) -> float:
    """The standard deviation of one run. Differences between neighbours keep steps out of it."""
    jumps = [abs(after - before) for before, after in pairwise(values)]
    return median(jumps) * 1.4826 / math.sqrt(2) if jumps else 0.0


def find_steps(values: Sequence[float]) -> list[tuple[int, float, float]]:
    """The first index of each new level, with the levels before and after. `values` are logarithms."""
    limit = max(SMALLEST, 3 * noise(values))
    steps, start = [], 0
    for index in range(LASTING, len(values) - LASTING + 1):
        if index - start >= LASTING:
            before, after = median(values[max(start, index - 5) : index]), values[index : index + LASTING]
            if min(after) > before + limit or max(after) < before - limit:
                steps.append((index, before, median(after)))
                start = index
    return steps
