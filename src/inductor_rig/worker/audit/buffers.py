"""Which of Inductor's buffers holds the value of which node of the final graph.

Inductor's own `origin_node` is only a hint: it ignores mutation, and misses the copies that change a layout.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .. import torch_names


class BufferMap:
    """Filled in while one graph is lowered. A mutated buffer gets a new name, as in Inductor's scheduler."""

    def __init__(self) -> None:
        self.nodes: dict[str, list[Any]] = defaultdict(list)
        """By buffer, the nodes whose value it holds."""
        self.stored_in: dict[Any, str] = {}
        """The nodes that no kernel recomputes, since they were in a buffer before anything used them."""
        self.mutated_by: dict[str, Any] = {}
        """By a mutated buffer's new name, the node that changed it."""
        self.made_for: dict[str, Any] = {}
        """By buffer, the node that was being lowered when it was made."""
        self._latest: dict[str, str] = {}
        self._inlined: list[tuple[Any, Any]] = []
        self._results: dict[int, tuple[Any, Any]] = {}

    def lowered(self, node: Any, result: Any, new_buffers: list[Any]) -> None:
        """Record the `result` of lowering `node`, which has also made `new_buffers`."""
        for buffer in new_buffers:
            self.made_for[buffer.name] = node
            for target in buffer.get_mutation_names():
                self._latest[target] = buffer.get_name()
                self.mutated_by[buffer.get_name()] = node
        if not torch_names.TENSOR_BOX.is_class_of(result):
            return
        self._results.update({id(box): (box, node) for box in (result, result.data)})
        content: Any = result.data.data if torch_names.STORAGE_BOX.is_class_of(result.data) else None
        if torch_names.BUFFER.is_class_of(content):
            name = self._latest.get(content.get_name(), content.get_name())
            self.nodes[name].append(node)
            self.stored_in[node] = name
        elif torch_names.LOOPS.is_class_of(content):
            self._inlined.append((content, node))

    def copied(self, source: Any, copy: Any) -> None:
        """Record that `copy` holds the value of `source` in another layout."""
        if id(source) in self._results:
            self.nodes[copy.get_name()].append(self._results[id(source)][1])

    def finish(self, lowering: Any) -> None:
        """Record the nodes that were given a buffer after they were lowered, which is only known now."""
        # FlexAttention on the CPU registers buffers without a name, which `get_name` refuses.
        names = {id(buffer.data): buffer.name for buffer in lowering.buffers if hasattr(buffer, "data")}
        for loops, node in self._inlined:
            if name := names.get(id(loops)):
                self.nodes[name].append(node)
                if name in self._latest:
                    self.stored_in[node] = name
        self._inlined, self._results = [], {}
