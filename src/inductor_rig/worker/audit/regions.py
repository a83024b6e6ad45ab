"""The part of the final graph that a launch computes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .evaluation import can_evaluate, is_symbolic
from .launches import CompiledLaunch, LoweredGraph

_MOST_LAUNCHES = 65
"""Inductor fuses up to 64 operations into a kernel, and each may finish another launch's split reduction."""


@dataclass(frozen=True)
class Region:
    """The nodes between what a launch reads and what it stores."""

    launches: tuple[CompiledLaunch, ...]
    """The launch itself, last. Before it, those that left it a buffer which is no node's value.

    The first half of a split reduction does that, and can only be judged together with the second.
    """
    inputs: dict[Any, tuple[CompiledLaunch, str]]
    """By node, the launch that reads its value, and the buffer that it reads."""
    unread: dict[Any, str]
    """Nodes that the graph uses here and no launch reads, with their buffers."""
    nodes: tuple[Any, ...]
    """In the graph's order."""
    outputs: dict[str, Any]
    """By buffer, the node whose value it should hold."""
    obstacles: tuple[Any, ...]
    """The nodes that cannot be evaluated. The outputs that need one are left out."""
    unbiased: dict[Any, tuple[CompiledLaunch, str]] = field(default_factory=dict)
    """In a corpus's region, each convolution whose result without the bias is read, as in `inputs`."""

    @property
    def kernels(self) -> dict[str, str]:
        return {name: fingerprint for launch in self.launches for name, fingerprint in launch.kernels.items()}


def regions_of(graph: LoweredGraph) -> dict[CompiledLaunch, Region]:
    """The region of each launch that runs a generated kernel, or finishes the work of one."""
    writers = {name: launch for launch in graph.launches for name in launch.writes}
    order = {node: index for index, node in enumerate(graph.module.graph.nodes)}
    constants = _constants(graph)
    groups: dict[CompiledLaunch, tuple[CompiledLaunch, ...]] = {}
    regions = {}
    for launch in graph.launches:
        earlier: list[CompiledLaunch] = []
        for name in sorted(launch.reads):
            if name in writers and not graph.buffers.nodes.get(name):
                earlier += groups.get(writers[name], ())
        group = groups[launch] = (*dict.fromkeys(earlier), launch)[-_MOST_LAUNCHES - 1 :]
        if len(group) <= _MOST_LAUNCHES and any(member.kernels for member in group):
            regions[launch] = _RegionFinder(graph, group, order, constants).region()
    return regions


def _constants(graph: LoweredGraph) -> set[Any]:
    """The nodes that depend on no input, such as a range of positions.

    A kernel computes these itself, even if they have a buffer too.
    """
    found: set[Any] = set()
    for node in graph.module.graph.nodes:
        if is_symbolic(node) or (node.op != "placeholder" and found.issuperset(node.all_input_nodes)):
            found.add(node)
    return found


class _RegionFinder:
    """Walks the graph back from what a group of launches stores to what it reads."""

    def __init__(
        self,
        graph: LoweredGraph,
        group: tuple[CompiledLaunch, ...],
        order: dict[Any, int],
        constants: set[Any],
    ) -> None:
        self._graph = graph
        self._group = group
        self._order = order
        self._constants = constants
        self._written = {name for launch in group for name in launch.writes}
        self._touched = sorted(self._written.union(*(launch.reads for launch in group)))
        self._inputs = {
            node: (launch, name)
            for launch in group
            for name in sorted(launch.reads - self._written)
            for node in graph.buffers.nodes.get(name, ())
        }
        self._unread: dict[Any, str] = {}

    def region(self) -> Region:
        mutated_by = self._graph.buffers.mutated_by
        # A later node may depend on a mutation without naming it.
        mutations = [mutated_by[name] for name in self._written if name in mutated_by]
        used: set[Any] = set()
        outputs = {}
        obstacles: set[Any] = set()
        for name in self._group[-1].stores:
            if (output := self._node_held_by(name)) is None:
                continue
            needed = self._needed_for([output, *mutations])
            in_the_way = {node for node in needed if not (self._is_given(node) or can_evaluate(node))}
            obstacles |= in_the_way
            if not in_the_way:
                outputs[name] = output
                used |= needed
        computed = [node for node in used if not self._is_given(node)]
        return Region(
            self._group,
            {node: source for node, source in self._inputs.items() if node in used},
            {node: name for node, name in self._unread.items() if node in used},
            tuple(sorted(computed, key=self._order.__getitem__)),
            outputs,
            tuple(sorted(obstacles, key=self._order.__getitem__)),
        )

    def _is_given(self, node: Any) -> bool:
        return node in self._inputs or node in self._unread

    def _node_held_by(self, name: str) -> Any:
        """The last node whose value the buffer holds, or None."""
        variables = self._graph.variables
        # A buffer that was changed through a view holds what its earlier node holds after the mutation.
        for version in (name, *self._touched):
            is_same_memory = variables.get(version, version) == variables.get(name, name)
            if is_same_memory and (nodes := self._graph.buffers.nodes.get(version)):
                return max(nodes, key=self._order.__getitem__)
        return None

    def _needed_for(self, roots: list[Any]) -> set[Any]:
        """The roots and their sources, back to the nodes that were in a buffer before the launch."""
        stored_in = self._graph.buffers.stored_in
        found = set()
        while roots:
            if (node := roots.pop()) in found:
                continue
            found.add(node)
            if node in self._inputs or is_symbolic(node):
                continue
            if node in stored_in and stored_in[node] not in self._written and node not in self._constants:
                self._unread[node] = stored_in[node]
            else:
                roots += node.all_input_nodes
        return found
