"""Making a wrong graph or random program as small as it can be while it stays wrong in the same way.

It cuts lines of Python and not FX graphs, as PyTorch's own minifier does, so that each cut is the
very text of its reproducer, and goes through Dynamo again.
"""

from __future__ import annotations

import re
import time
from typing import Callable, Collection, Generic, Protocol, Sized, TypeVar

import torch

from ..compare import LIMIT
from .graph import Graph
from .standalone.compiled import Fault

Cut = TypeVar("Cut", bound="Reducible")

_READABLE_OPERATIONS = 15
_READABLE_ELEMENTS = 4096
_PATIENCE = 8
_CLEARLY_WRONG = 100.0
_INDEXING = re.compile("index|gather|scatter|embedding|loss|entropy|take|one_hot|max_pool")


class Reducible(Protocol):
    """Operations that each have a name, and any of which can be left out."""

    @property
    def operations(self) -> Sized: ...

    @property
    def names(self) -> list[str]: ...

    def keeping(self: Cut, names: Collection[str]) -> Cut: ...


class Reduction(Generic[Cut]):
    """`graph` is the smallest so far, and `fault` is what is wrong with it."""

    def __init__(
        self, graph: Cut, fault: Fault, judge: Callable[[Cut], Fault | None], seconds: float, deadline: float
    ) -> None:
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
        """Drop runs of halving length, the last run first, so that the earliest of several faults stays."""
        length = len(self.graph.operations)
        while length > 1:
            length = (min(length, len(self.graph.operations)) + 1) // 2
            names = self.graph.names
            for start in reversed(range(0, len(names), length)):
                rest = set(self.graph.names) - set(names[start : start + length])
                if rest and self.has_time:
                    self.attempt(self.graph.keeping(rest))

    def shrink_inputs(self: Reduction[Graph]) -> None:
        """Cut each long dimension short, the longest first, until the inputs are small enough to read."""
        # An index could come to lie out of bounds, and on a GPU that assertion ends the process's context.
        if _has_indices(self.graph) and any(tensor.device.type != "cpu" for tensor in self.graph.tensors):
            return
        sizes = {size for tensor in self.graph.tensors for size in tensor.shape if size > 8}
        for size in sorted(sizes, reverse=True):
            for smaller in sorted({4, max(size // 8, 4)}):
                is_large = sum(tensor.numel() for tensor in self.graph.tensors) > _READABLE_ELEMENTS
                if is_large and self.has_time and self.attempt(self.graph.resized(size, smaller)):
                    break

    def survives(self, graph: Cut) -> Fault | None:
        """The fault of a cut, if it is still the same. A new one or an unlucky rounding does not count."""
        fault = self._judge(graph)
        if fault is None or _signature(fault) != _signature(self.fault):
            return None
        return fault if fault.score > max(LIMIT, min(self.fault.score / 3, _CLEARLY_WRONG)) else None

    def attempt(self, graph: Cut) -> bool:
        """Take this cut if the fault survives it."""
        fault = self.survives(graph)
        print(f"{len(graph.operations)} operations: {'still wrong' if fault else 'not wrong'}")
        self._misses = 0 if fault else self._misses + 1
        if fault:
            self.graph, self.fault = graph, fault
        return fault is not None


def _has_indices(graph: Graph) -> bool:
    if any(_INDEXING.search(operation.operator) for operation in graph.operations):
        return True
    return any(tensor.dtype in (torch.int32, torch.int64) for tensor in graph.tensors)


def _signature(fault: Fault) -> str:
    """The symptom, and for an exception the beginning of its message."""
    message = re.search(rf"\b{re.escape(fault.symptom)}: (.*)", fault.description)
    return fault.symptom + (re.sub(r"\d+", "", message[1])[:24] if message else "")
