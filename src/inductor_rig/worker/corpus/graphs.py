"""The nodes that a kernel computes, as plain data, and back."""

from __future__ import annotations

import functools
import operator
from typing import Any, Collection, Mapping, Sequence

import torch

from .. import torch_names
from ..audit.evaluation import TORCHS_NAMESPACES, Computation, is_symbolic, name_of
from .convolutions import bias_of

_GETITEM = "getitem"
_NAMED_BY_TORCH = (torch.dtype, torch.layout, torch.memory_format)


class NotStorableError(Exception):
    """A node has no stored form. The message completes "its values are not judged, as"."""


def stored_nodes(
    computation: Computation, inputs: Collection[Any], unbiased: Collection[Any]
) -> list[dict[str, Any]]:
    """The nodes other than `inputs`, with the dynamic sizes of this call written out.

    Each of the convolutions `unbiased` becomes the sum of its bias and an input with its `unbiased_name`.
    """

    def stored(value: Any) -> Any:
        if isinstance(value, torch.fx.Node):
            return computation.size(value.meta["val"]) if is_symbolic(value) else {"node": value.name}
        if isinstance(value, (list, tuple)):
            return list(map(stored, value))
        if isinstance(value, _NAMED_BY_TORCH):
            return {"torch": name_in_torch(value)}
        if isinstance(value, torch.device):
            return {"device": True}
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        raise NotStorableError(f"its graph has an argument of the type {type(value).__name__}")

    nodes = []
    for node in computation.nodes:
        if node in inputs or is_symbolic(node):
            continue
        dtype = stored(getattr(node.meta.get("val"), "dtype", None))
        if node in unbiased:
            bias, shape = f"{node.name}_bias", [-1, *[1] * (node.meta["val"].dim() - 2)]
            terms = [{"node": unbiased_name(node)}, {"node": bias}]
            nodes.append(
                _stored_node(bias, "aten.reshape.default", [stored(bias_of(node)), shape], {}, dtype)
            )
            nodes.append(_stored_node(node.name, "aten.add.Tensor", terms, {}, dtype))
        else:
            kwargs = {key: stored(value) for key, value in node.kwargs.items()}
            nodes.append(_stored_node(node.name, _stored_target(node), stored(node.args), kwargs, dtype))
    return nodes


def _stored_node(name: str, target: str, args: Any, kwargs: Any, dtype: Any) -> dict[str, Any]:
    return {"name": name, "target": target, "args": args, "kwargs": kwargs, "dtype": dtype}


def unbiased_name(convolution: Any) -> str:
    return f"{convolution.name}_without_bias"


def name_in_torch(value: Any) -> str:
    return str(value).rpartition(".")[2]


def _stored_target(node: Any) -> str:
    if node.target is operator.getitem:
        return _GETITEM
    if not torch_names.OP_OVERLOAD.is_class_of(node.target):
        raise NotStorableError(f"its {name_of(node)} is not one of torch's plain operators")
    return str(node.target)


def restored(
    nodes: Sequence[Mapping[str, Any]], inputs: Mapping[str, Any], device: Any
) -> tuple[Computation, dict[str, Any]]:
    """The computation on the tensors `inputs`, and its nodes by name."""
    # Importing it defines operators such as prims.fma.
    torch_names.INDUCTOR_PRIMS.get()
    graph = torch.fx.Graph()
    by_name = {name: graph.placeholder(name) for name in inputs}
    for name, tensor in inputs.items():
        by_name[name].meta["val"] = torch.empty(0, dtype=tensor.dtype)

    def value_of(stored: Any) -> Any:
        if isinstance(stored, list):
            return list(map(value_of, stored))
        if not isinstance(stored, dict):
            return stored
        if "node" in stored:
            return by_name[stored["node"]]
        return getattr(torch, stored["torch"]) if "torch" in stored else torch.device(device)

    for stored in nodes:
        kwargs = {key: value_of(value) for key, value in stored["kwargs"].items()}
        node = graph.call_function(_target_named(stored["target"]), tuple(value_of(stored["args"])), kwargs)
        if stored["dtype"]:
            node.meta["val"] = torch.empty(0, dtype=value_of(stored["dtype"]))
        by_name[stored["name"]] = node
    computed = [by_name[stored["name"]] for stored in nodes]
    return Computation(
        None, computed, {by_name[name]: tensor for name, tensor in inputs.items()}, {}
    ), by_name


def _target_named(name: str) -> Any:
    if name == _GETITEM:
        return operator.getitem
    if name.partition(".")[0] not in TORCHS_NAMESPACES:
        raise ValueError(f"{name} is not one of torch's operators")
    return functools.reduce(getattr, name.split("."), torch.ops)
