"""Building a model of the `llm` suite from its config, with the calls of a prefill and of decoding."""

from __future__ import annotations

from typing import Any

import torch
import transformers

from ... import torch_names
from ...parameters.protocol import WorkerRecipe
from ...protocol import DECODE, PREFILL
from ..inputs import Inputs
from ..load import LoadedModel, vary_constants
from .decoding import SpeechDecoder, TextDecoder

_DECODING_STEPS = 8


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    model = _model(recipe, device)
    config, batch = model.config, recipe.batch

    def tokens(length: int) -> Any:
        return torch.randint(config.vocab_size, (batch, length), device=device)

    speaks = config.is_encoder_decoder
    frames = 2 * config.max_source_positions if speaks else 0
    audio = [torch.randn(batch, config.num_mel_bins, frames, device=device)] if speaks else []
    if training:
        names = ("decoder_input_ids" if speaks else "input_ids", "labels")
        heard = {"input_features": audio[0]} if speaks else {}
        first, second = (((), {**heard, **{name: tokens(recipe.length) for name in names}}) for _ in range(2))
        return LoadedModel(model, [first], has_loss=True, added_calls=[second])

    def call(length: int, start: int, *others: Any) -> Inputs:
        return (tokens(length), torch.tensor(start, device=device), *others), {}

    _let_inductor_write_the_cache()
    decoder = (SpeechDecoder if speaks else TextDecoder)(model, batch, recipe.positions, device).eval()
    prefill = call(recipe.prompt, 0, *audio)
    steps = [call(1, recipe.prompt + step) for step in range(_DECODING_STEPS)]
    if recipe.phase == PREFILL:
        return LoadedModel(decoder, [prefill])
    if recipe.phase == DECODE:
        with torch.no_grad():
            decoder(*prefill[0])
        return LoadedModel(decoder, steps[:1])
    return LoadedModel(decoder, [prefill, *steps], compiling_calls=2)


def _model(recipe: WorkerRecipe, device: str) -> Any:
    model_class = getattr(transformers, recipe.class_name)
    attention = recipe.attention
    if attention == "flex":
        from . import flex

        attention = flex.register()
    config = model_class.config_class(use_cache=False, attn_implementation=attention, **recipe.config)
    with torch.device(device):
        model = model_class(config)
    if hasattr(config, "num_local_experts"):
        from . import experts

        experts.make_checkable(model)
    vary_constants(model.to(device))
    return model


def _let_inductor_write_the_cache() -> None:
    """Switch deterministic algorithms off in any case, since they leave indexed writes to ATen.

    No two writes go to one place here, so nothing is lost. Inductor still tunes nothing that changes results.
    """
    was_deterministic = torch_names.DETERMINISTIC.find()
    torch.use_deterministic_algorithms(False)
    if was_deterministic:
        torch_names.DETERMINISTIC.set(True)
