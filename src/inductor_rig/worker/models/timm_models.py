"""Building a model of the `timm_models` suite, with random images."""

from __future__ import annotations

from typing import Any

import timm
import timm.data
import torch

from ..parameters.protocol import WorkerRecipe
from .load import LoadedModel, added_call_count, batch_norms, vary_constants


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    with torch.device(device):
        model = timm.create_model(recipe.class_name, pretrained=False)
    vary_constants(model.to(device))
    size = timm.data.resolve_data_config({}, model=model, use_test_size=not training)["input_size"]
    images = torch.randn(recipe.batch, *size, device=device)
    _calibrate_batch_norms(model, images[:8])
    count = added_call_count(model, training)
    return LoadedModel(model, [((images,), {})], [((torch.randn_like(images),), {}) for _ in range(count)])


def _calibrate_batch_norms(model: Any, images: Any) -> None:
    """Set the running statistics from `images`. With untrained ones, activations vanish or explode."""
    norms = batch_norms(model)
    momenta = [norm.momentum for norm in norms]
    model.eval()
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        with torch.no_grad():
            model(images)
    for norm, momentum in zip(norms, momenta):
        norm.momentum = momentum
