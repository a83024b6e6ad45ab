"""Running in float64. It imports only torch, so that a reproducer can carry a copy of it."""

from __future__ import annotations

import functools
from typing import Any

import torch


@functools.lru_cache(maxsize=None)
def float64_device(device: Any) -> Any:
    """The device itself, or the CPU for those of Intel's GPUs that have no float64."""
    if device.type == "xpu" and not getattr(torch.xpu.get_device_properties(device), "has_fp64", False):
        return torch.device("cpu")
    return device


def widened(value: Any) -> Any:
    """An operator's argument for a run in float64: a tensor, a dtype, a device, or a list of them."""
    if isinstance(value, torch.dtype):
        if value.is_complex:
            return torch.complex128
        return torch.float64 if value.is_floating_point else value
    if isinstance(value, torch.device):
        return float64_device(value)
    if isinstance(value, torch.Tensor):
        return value.to(float64_device(value.device)).to(widened(value.dtype))
    if type(value) in (tuple, list):
        return type(value)(map(widened, value))
    return value


def is_rounded_float(eager: Any, exact: Any) -> bool:
    """Whether a Python float has only a tensor's digits, as `loss.item()` has. Both are tensors here.

    Python's own arithmetic gives the same number at every precision. `exact` is None if that is unknown.
    """
    return exact is None or bool(exact.item() != eager.item())
