"""Finding the tensors in whatever a model takes or returns."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping

import torch


def named_tensors(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, torch.Tensor):
        return {name: value}
    if isinstance(value, Mapping):
        parts = {f"{name}.{key}": part for key, part in value.items()}
    elif isinstance(value, (tuple, list)):
        parts = {f"{name}[{index}]": part for index, part in enumerate(value)}
    elif dataclasses.is_dataclass(value):
        parts = {f"{name}.{each.name}": getattr(value, each.name) for each in dataclasses.fields(value)}
    else:
        return {}
    return {
        key: tensor for inner, part in parts.items() for key, tensor in named_tensors(part, inner).items()
    }


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same structure with fresh leaves, which need a gradient where the old ones did."""

    def leaf(each: Any) -> Any:
        if isinstance(each, torch.Tensor):
            return change(each.detach()).requires_grad_(each.requires_grad)
        return each

    return torch.utils._pytree.tree_map(leaf, value)
