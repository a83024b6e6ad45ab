"""Finding the tensors in whatever a model takes or returns."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping

import torch

_DEEPEST = 8


def named_tensors(value: Any, name: str, numbers: bool = False, depth: int = 0) -> dict[str, Any]:
    """With `numbers`, Python's own are among them, as tensors."""
    if isinstance(value, torch.Tensor):
        return {name: value}
    if isinstance(value, (int, float)):
        return {name: torch.tensor(value)} if numbers else {}
    if isinstance(value, Mapping):
        parts = {f"{name}.{key}": part for key, part in value.items()}
    elif isinstance(value, (tuple, list)):
        parts = {f"{name}[{index}]": part for index, part in enumerate(value)}
    elif dataclasses.is_dataclass(value):
        parts = {f"{name}.{each.name}": getattr(value, each.name) for each in dataclasses.fields(value)}
    else:
        # Any other object, such as a cache or a distribution, is what its attributes hold.
        attributes = {} if callable(value) else getattr(value, "__dict__", {})
        parts = {f"{name}.{key}": part for key, part in attributes.items()}
    inner = (named_tensors(part, key, numbers, depth + 1) for key, part in parts.items() if depth < _DEEPEST)
    return {key: tensor for found in inner for key, tensor in found.items()}


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same structure with fresh leaves, which need a gradient where the old ones did."""

    def leaf(each: Any) -> Any:
        if isinstance(each, torch.Tensor):
            return change(each.detach()).requires_grad_(each.requires_grad)
        return each

    return torch.utils._pytree.tree_map(leaf, value)
