"""Which of Inductor's buffers holds the value of which node of the final graph.

Inductor's own `origin_node` is only a hint: it ignores mutation, and misses the copies that change a layout.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any


class BufferMap:
    """Filled in while one graph is lowered. A mutated buffer gets a new name, as in Inductor's scheduler."""

    def __init__(self) -> None:
        self.nodes: dict[str, list[Any]] = defaultdict(list)
        """By buffer, the nodes whose value it holds."""
        self.stored_in: dict[Any, str] = {}
        """The nodes that no kernel recomputes, since they were in a buffer before anything used them."""
        self.mutated_by: dict[str, Any] = {}
        """By a mutated buffer's new name, the node that changed it."""
        self._latest: dict[str, str] = {}
        self._inlined: list[tuple[Any, Any]] = []
        self._results: dict[int, tuple[Any, Any]] = {}

    def lowered(self, node: Any, result: Any, new_buffers: list[Any]) -> None:
        from torch._inductor import ir

        for buffer in new_buffers:
            for target in buffer.get_mutation_names():
                self._latest[target] = buffer.get_name()
                self.mutated_by[buffer.get_name()] = node
        if not isinstance(result, ir.TensorBox):
            return
        self._results.update({id(each): (each, node) for each in (result, result.data)})
        content = result.data.data if isinstance(result.data, ir.StorageBox) else None
        if isinstance(content, ir.Buffer):
            name = self._latest.get(content.get_name(), content.get_name())
            self.nodes[name].append(node)
            self.stored_in[node] = name
        elif isinstance(content, ir.Loops):
            self._inlined.append((content, node))

    def copied(self, source: Any, copy: Any) -> None:
        if id(source) in self._results:
            self.nodes[copy.get_name()].append(self._results[id(source)][1])

    def finish(self, lowering: Any) -> None:
        """Only now is it known which of the other nodes have been given a buffer."""
        # FlexAttention on the CPU registers buffers without a name, which `get_name` refuses.
        names = {id(each.data): each.name for each in lowering.buffers if hasattr(each, "data")}
        for loops, node in self._inlined:
            if name := names.get(id(loops)):
                self.nodes[name].append(node)
                if name in self._latest:
                    self.stored_in[node] = name
        self._inlined, self._results = [], {}
