"""Making a wrong graph as small as it can be while it stays wrong in the same way."""

from __future__ import annotations

import re
import time
from typing import Callable, Optional

import torch

from .graph import Graph
from .standalone.compare import LIMIT, Fault

Judge = Callable[[Graph], Optional[Fault]]

_READABLE_OPERATIONS = 15
_READABLE_ELEMENTS = 4096
_PATIENCE = 8
_CLEARLY_WRONG = 100.0
_INDEXING = re.compile("index|gather|scatter|embedding|loss|entropy|take|one_hot|max_pool")


class Reduction:
    """`graph` is the smallest so far, and `fault` is what is wrong with it."""

    def __init__(self, graph: Graph, fault: Fault, judge: Judge, seconds: float, deadline: float) -> None:
        """After `seconds` it goes on only while a long graph still shrinks, and never past `deadline`."""
        self.graph, self.fault = graph, fault
        self._judge = judge
        self._hurry, self._deadline = time.time() + seconds, deadline
        self._misses = 0

    @property
    def has_time(self) -> bool:
        worthwhile = len(self.graph.operations) > _READABLE_OPERATIONS and self._misses < _PATIENCE
        return time.time() < (self._deadline if worthwhile else min(self._hurry, self._deadline))

    def drop_operations(self) -> None:
        """In runs of halving length, the last run first, so that the earliest of several faults stays."""
        length = len(self.graph.operations)
        while length > 1:
            length = (min(length, len(self.graph.operations)) + 1) // 2
            names = [each.name for each in self.graph.operations]
            for start in reversed(range(0, len(names), length)):
                rest = {each.name for each in self.graph.operations} - {*names[start : start + length]}
                if rest and self.has_time:
                    self._attempt(lambda graph: graph.keeping(rest))  # noqa: B023

    def shrink_inputs(self) -> None:
        # An index could come to lie out of bounds, and on a GPU that assertion ends the process's context.
        has_indices = any(_INDEXING.search(each.operator) for each in self.graph.operations) or any(
            each.dtype in (torch.int32, torch.int64) for each in self.graph.tensors
        )
        if has_indices and any(each.device.type != "cpu" for each in self.graph.tensors):
            return
        for size in sorted({size for each in self.graph.tensors for size in each.shape if size > 8})[::-1]:
            for smaller in dict.fromkeys((4, max(size // 8, 4))):
                large = sum(each.numel() for each in self.graph.tensors) > _READABLE_ELEMENTS
                if large and self.has_time and self._attempt(lambda graph: graph.resized(size, smaller)):  # noqa: B023
                    break

    def survives(self, graph: Graph) -> Fault | None:
        """A cut can be wrong for a new reason, or by an unlucky rounding, and must not be followed there."""
        fault = self._judge(graph)
        if fault is None or _signature(fault) != _signature(self.fault):
            return None
        return fault if fault.score > max(LIMIT, min(self.fault.score / 3, _CLEARLY_WRONG)) else None

    def _attempt(self, change: Callable[[Graph], Graph]) -> bool:
        graph = change(self.graph)
        fault = self.survives(graph)
        print(f"{len(graph.operations)} operations: {'still wrong' if fault else 'not wrong'}")
        self._misses = 0 if fault else self._misses + 1
        if fault:
            self.graph, self.fault = graph, fault
        return fault is not None


def _signature(fault: Fault) -> str:
    """The symptom, and for an exception the beginning of its message."""
    message = re.search(rf"\b{fault.symptom}: (.*)", fault.description)
    return fault.symptom + (re.sub(r"\d+", "", message[1])[:24] if message else "")
