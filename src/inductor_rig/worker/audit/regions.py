"""The part of the final graph that a launch computes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .evaluation import can_evaluate, is_symbolic
from .launches import Graph, Launch

_MOST_LAUNCHES = 8


@dataclass(frozen=True)
class Region:
    launches: tuple[Launch, ...]
    """The launch itself, last. Before it, those that left it a buffer which is no node's value.

    The first half of a split reduction does that, and can only be judged together with the second.
    """
    inputs: dict[Any, tuple[Launch, str]]
    """By node, the launch that reads its value, and the buffer that it reads."""
    unread: dict[Any, str]
    """Nodes that the graph uses here and no launch reads, with their buffers."""
    nodes: tuple[Any, ...]
    """In the graph's order."""
    outputs: dict[str, Any]
    """By buffer, the node whose value it should hold."""

    @property
    def kernels(self) -> dict[str, str]:
        return {name: fingerprint for each in self.launches for name, fingerprint in each.kernels.items()}


def regions_of(graph: Graph) -> dict[Launch, Region]:
    """For each launch that there is something to judge by."""
    writers = {name: launch for launch in graph.launches for name in launch.writes}
    order = {node: index for index, node in enumerate(graph.module.graph.nodes)}
    constants = _constants(graph)
    groups: dict[Launch, tuple[Launch, ...]] = {}
    regions = {}
    for launch in graph.launches:
        unnamed = (writers.get(name) for name in sorted(launch.reads) if not graph.buffers.nodes.get(name))
        earlier = dict.fromkeys(each for writer in unnamed if writer for each in groups.get(writer, ()))
        group = groups[launch] = (*earlier, launch)[-_MOST_LAUNCHES - 1 :]
        if len(group) <= _MOST_LAUNCHES and any(each.kernels for each in group):
            region = _region(graph, group, order, constants)
            if region.outputs:
                regions[launch] = region
    return regions


def _constants(graph: Graph) -> set[Any]:
    """Such as a range of positions. A kernel computes these itself, even if they have a buffer too."""
    found: set[Any] = set()
    for node in graph.module.graph.nodes:
        if is_symbolic(node) or (node.op != "placeholder" and found.issuperset(node.all_input_nodes)):
            found.add(node)
    return found


def _region(graph: Graph, group: tuple[Launch, ...], order: dict[Any, int], constants: set[Any]) -> Region:
    buffers = graph.buffers
    written = {name for launch in group for name in launch.writes}
    available = {
        node: (launch, name)
        for launch in group
        for name in sorted(launch.reads - written)
        for node in buffers.nodes.get(name, ())
    }
    unread: dict[Any, str] = {}

    def needed_for(roots: list[Any]) -> set[Any]:
        found = set()
        while roots:
            if (node := roots.pop()) in found:
                continue
            found.add(node)
            if node in available or is_symbolic(node):
                continue
            if node in buffers.stored_in and buffers.stored_in[node] not in written and node not in constants:
                unread[node] = buffers.stored_in[node]
            else:
                roots += node.all_input_nodes
        return found

    # A later node may depend on a mutation without naming it.
    mutations = [buffers.mutated_by[name] for name in written if name in buffers.mutated_by]
    known = sorted(written.union(*(launch.reads for launch in group)))
    used: set[Any] = set()
    outputs = {}
    for name in group[-1].stores:
        # A buffer that was changed through a view holds what its earlier node holds after the mutation.
        versions = (
            each
            for each in (name, *known)
            if graph.variables.get(each, each) == graph.variables.get(name, name)
        )
        holders = next(filter(None, map(buffers.nodes.get, versions)), [])
        for node in sorted(holders, key=order.__getitem__)[-1:]:
            needed = needed_for([node, *mutations])
            if all(each in available or each in unread or can_evaluate(each) for each in needed):
                outputs[name] = node
                used |= needed
    return Region(
        group,
        {node: source for node, source in available.items() if node in used},
        {node: name for node, name in unread.items() if node in used},
        tuple(
            sorted(
                (node for node in used if node not in available and node not in unread), key=order.__getitem__
            )
        ),
        outputs,
    )
