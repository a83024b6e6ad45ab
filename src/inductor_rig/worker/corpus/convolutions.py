"""Regions whose kernels add a convolution's bias.

On a GPU, Inductor calls the library without the bias, so the buffer that a kernel reads is no node's value.
The audit evaluates the convolution too. A record begins at that buffer instead, which needs no library call.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..audit.evaluation import name_of
from ..audit.regions import Region


def bias_of(node: Any) -> Any:
    """The node of a convolution's bias. None for any other node."""
    return node.args[2] if name_of(node) == "convolution" else None


def after_convolutions(region: Region) -> Region | None:
    """The part of the region that follows its library calls. None if one of them is no such convolution."""
    buffers = region.launches[-1].graph.buffers
    launches, unbiased = [region.launches[-1]], {}
    for earlier in reversed(region.launches[:-1]):
        for name in sorted(earlier.writes):
            readers = [launch for launch in launches if name in launch.reads]
            if not readers or buffers.nodes.get(name):
                continue
            if earlier.is_library_call:
                if name not in buffers.made_for or bias_of(buffers.made_for[name]) is None:
                    return None
                unbiased[buffers.made_for[name]] = (readers[0], name)
            elif earlier not in launches:
                launches.insert(0, earlier)
    if launches[-1].is_library_call:
        return None

    computed = set(region.nodes)
    # A mutation is among the nodes although none of them names it.
    needed = {*region.outputs.values(), *(node for node in computed if computed.isdisjoint(node.users))}
    for node in reversed(region.nodes):
        if node in needed:
            needed.update([bias_of(node)] if node in unbiased else node.all_input_nodes)
    inputs = {node: source for node, source in region.inputs.items() if node in needed}
    if any(reader not in launches for reader, _ in inputs.values()):
        return None
    return replace(
        region,
        launches=tuple(launches),
        inputs=inputs,
        unread={node: name for node, name in region.unread.items() if node in needed},
        nodes=tuple(node for node in region.nodes if node in needed),
        unbiased={node: source for node, source in unbiased.items() if node in needed},
    )
