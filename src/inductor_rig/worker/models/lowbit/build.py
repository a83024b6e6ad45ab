"""Building a model of the `lowbit` suite, or skipping it on a device that lacks its format."""

from __future__ import annotations

from typing import Any

import torch

from ...parameters.protocol import WorkerRecipe
from ...protocol import SKIP
from ...report import Failure, failure_of, may_be_out_of_memory
from ..load import LoadedModel, vary_constants
from . import networks
from .layers import LowBitLinear, layer_maker

_NETWORKS = {"transformer": networks.transformer, "mlp": networks.mlp}
_TRIAL_ROWS = 32
_LARGEST_ERROR = 0.15
"""Of one product, as a share of its size. Rounding both operands to float8 gives about 0.04."""


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    format_name, uses_torchao = recipe.format, recipe.library == "torchao"
    # torchao's integer weights are turned back into floats before the product, so any device has those.
    if format_name.startswith("float8") or not uses_torchao:
        _require_format(format_name, device, training)
    with torch.device(device):
        model = _NETWORKS[recipe.class_name]()
    vary_constants(model)
    if uses_torchao:
        from . import with_torchao

        try:
            with_torchao.convert(model, format_name, training)
        except AssertionError as error:
            # This is how torchao refuses a device.
            raise Failure(SKIP, f"torchao refuses {format_name}: {failure_of(error, '').reason}") from error
        stop_rounding = with_torchao.stop_rounding
    else:
        _replace_linear_layers(model, format_name, training)
        stop_rounding = _make_exact
    first, second = (networks.tokens(recipe.batch, recipe.length, device) for _ in range(2))
    return LoadedModel(model, [((first,), {})], [((second,), {})], stop_rounding=stop_rounding)


def _require_format(format_name: str, device: str, training: bool) -> None:
    """Try one small layer eagerly, since only torch knows for which devices it has a kernel."""
    weight, rows = (
        torch.randn(count, networks.WIDTH, device=device) for count in (networks.WIDTH, _TRIAL_ROWS)
    )
    try:
        layer = layer_maker(format_name, training)(weight)
        result = layer(rows)
        if training:
            result.square().sum().backward()
    except (RuntimeError, ValueError, AttributeError) as error:
        if may_be_out_of_memory(error):
            raise
        reason = failure_of(error, "").reason
        raise Failure(SKIP, f"torch cannot run {format_name} on this device: {reason}") from error
    # A kernel that reads the weights in another layout would make eager so wrong that it excuses anything.
    exact = rows @ layer.weight_values(rows.dtype).t()
    if not (result - exact).norm() < _LARGEST_ERROR * exact.norm():
        raise Failure(SKIP, f"torch's {format_name} kernel for this device gives other values even in eager")


def _replace_linear_layers(model: Any, format_name: str, training: bool) -> None:
    make_layer = layer_maker(format_name, training)
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, make_layer(child.weight.detach()))


def _make_exact(model: Any) -> None:
    for layer in model.modules():
        if isinstance(layer, LowBitLinear):
            layer.is_exact = True
