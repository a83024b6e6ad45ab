"""What the audit says of a kernel, in the words of the model's source."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from .evaluation import RESHAPES, is_symbolic, name_of

_ONLY_VIEWS = {*RESHAPES, "getitem"}


@dataclass(frozen=True)
class KernelScore:
    """The score of one output of a kernel, and where in the model that output is computed."""

    kernel: str
    score: float
    operators: tuple[str, ...]
    module: str | None
    """As in `named_modules()`."""
    source: str | None
    """`FILE:LINE` in the model's code."""
    backward: bool
    node: Any
    """The node of the final graph that the kernel stored."""
    description: str = ""


@dataclass(frozen=True)
class WrongLaunch:
    """All that is needed to repeat a wrong launch."""

    scored: KernelScore
    graph_module: Any
    nodes: Sequence[Any]
    """The nodes that it computes, in order."""
    inputs: Mapping[Any, Any]
    """By node, the tensors that it was given."""
    symbols: Mapping[str, Any]
    expected: Any
    """In float64."""
    capture: Any
    """Its `Capture`, if its kernels are Triton's."""


def kernel_score_for(
    kernel: str, score: float, node: Any, nodes: Sequence[Any], backward: bool
) -> KernelScore:
    """The score of the output `node`. Of the kernel's `nodes`, only those that lead to it are named."""
    needed = {node}
    for earlier in reversed(nodes):
        if earlier in needed:
            needed.update(earlier.all_input_nodes)
    computing = [source for source in nodes if source in needed and _computes(source)] or [node]
    modules = Counter(filter(None, map(module_of, reversed(computing))))
    module = modules.most_common(1)[0][0] if modules else None
    lines = (source_of(source) for source in computing if module_of(source) == module)
    operators = tuple(dict.fromkeys(map(name_of, computing)))
    return KernelScore(kernel, score, operators, module, next(filter(None, lines), None), backward, node)


def operators_among(nodes: Sequence[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name_of(node) for node in nodes if _computes(node)))


def _computes(node: Any) -> bool:
    return node.op == "call_function" and not is_symbolic(node) and name_of(node) not in _ONLY_VIEWS


def module_of(node: Any) -> str | None:
    """The name in `named_modules()` of the module that a node comes from.

    Dynamo writes it as `L['model'].blocks[3]`, `L['self']._modules['act']` or `getattr(L['self'], '3')`.
    """
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return None
    path = re.sub(r"getattr\(|\._modules\b", "", list(stack.values())[-1][0])
    return ".".join(re.findall(r"\w+", re.sub(r"^[LG]\[[^\]]*\]", "", path)))


def source_of(node: Any) -> str | None:
    """The `FILE:LINE` that a node comes from, outside torch's own modules where possible."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [(path, line) for path, line in frames if "/torch/nn/" not in path] or frames
    return ":".join(own[-1]) if own else None
