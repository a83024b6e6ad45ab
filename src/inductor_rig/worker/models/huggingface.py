"""Building a model of the `huggingface` suite from its config, with random tokens."""

from __future__ import annotations

from typing import Any

import torch
import transformers

from ..parameters.protocol import WorkerRecipe
from .load import LoadedModel, vary_constants


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    model_class = getattr(transformers, recipe.class_name)
    config = model_class.config_class(use_cache=False, **recipe.config)
    with torch.device(device):
        model = model_class(config)
    if hasattr(config, "use_cache"):
        config.use_cache = False
    if recipe.class_name.endswith("SequenceClassification"):
        # The first call would otherwise set it, and the second be compiled anew.
        config.problem_type = "single_label_classification"
    _exempt_from_autocast(model, recipe.no_autocast)
    vary_constants(model.to(device))
    first, second = (((), _token_inputs(recipe, config, device)) for _ in range(2))
    return LoadedModel(model, [first], has_loss=True, added_calls=[second])


def _token_inputs(recipe: WorkerRecipe, config: Any, device: str) -> dict[str, Any]:
    def below(limit: int, *shape: int) -> Any:
        return torch.randint(limit, (recipe.batch, *shape), device=device)

    length = recipe.length
    inputs = {"input_ids": below(config.vocab_size, length)}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = below(config.vocab_size, length)
    if recipe.class_name.endswith("QuestionAnswering"):
        return {**inputs, "start_positions": below(length), "end_positions": below(length)}
    if recipe.class_name.endswith("SequenceClassification"):
        return {**inputs, "labels": below(config.num_labels)}
    return {**inputs, "labels": below(config.vocab_size, length)}


class _WithoutAutocast(torch.nn.Module):  # type: ignore[misc]
    """Runs a layer without autocast, which it cannot take, so that the rest of its model still can."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, values: Any, *args: Any, **kwargs: Any) -> Any:
        weights = list(self.inner.parameters())
        dtype = weights[0].dtype if weights else torch.promote_types(values.dtype, torch.float32)
        with torch.autocast(values.device.type, enabled=False):
            first, *rest = self.inner(values.to(dtype), *args, **kwargs)
        return (first.to(values.dtype), *rest)


def _exempt_from_autocast(model: Any, class_name: str) -> None:
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child).__name__ == class_name:
                setattr(module, name, _WithoutAutocast(child))
