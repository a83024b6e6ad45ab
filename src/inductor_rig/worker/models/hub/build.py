"""Loading a pretrained model, with random inputs and labels of the kind that it takes."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from ...parameters.protocol import HubModel, WorkerRecipe
from ..load import LoadedModel, added_call_count
from .download import IMAGE_CLASSIFIER, auto_class_of, files_of

_TOKENS = 256
_IMAGE_SIZE = 224


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    wanted = HubModel.of(vars(recipe))
    folder = files_of(wanted)
    auto_class = auto_class_of(folder, wanted)
    model, loading = getattr(transformers, auto_class).from_pretrained(
        _in_plain_utf8(folder),
        dtype=torch.float32,
        trust_remote_code=wanted.trust_remote_code,
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}")
    config = model.config
    config.use_cache = False
    make = _images if auto_class == IMAGE_CLASSIFIER else _tokens
    first, *added = (
        ((), {name: tensor.to(device) for name, tensor in make(config, recipe.batch).items()})
        for _ in range(1 + added_call_count(model, training))
    )
    revision = None if wanted.folder else folder.name
    return LoadedModel(model.to(device), [first], added, has_loss=True, revision=revision)


def _in_plain_utf8(folder: Path) -> Path:
    """The folder, or a stand-in where an editor has saved its JSON in a way that transformers cannot read."""
    encodings = {file: json.detect_encoding(file.read_bytes()) for file in folder.glob("*.json")}
    if set(encodings.values()) == {"utf-8"}:
        return folder
    stand_in = Path(tempfile.mkdtemp())
    for file in folder.iterdir():
        if file in encodings:
            (stand_in / file.name).write_bytes(file.read_bytes().decode(encodings[file]).encode())
        else:
            (stand_in / file.name).symlink_to(file)
    return stand_in


def _tokens(config: Any, batch: int) -> dict[str, Any]:
    # Some models start counting positions at 2. One without a limit states none, or -1.
    limit = (getattr(config, "max_position_embeddings", None) or 0) - 2
    shape = (batch, limit if 0 < limit < _TOKENS else _TOKENS)
    return {
        name: torch.randint(config.get_text_config().vocab_size, shape) for name in ("input_ids", "labels")
    }


def _images(config: Any, batch: int) -> dict[str, Any]:
    vision = getattr(config, "vision_config", config)
    size = getattr(vision, "image_size", _IMAGE_SIZE)
    sides = (size, size) if isinstance(size, int) else size
    # Otherwise it is guessed from the labels, and written to the config in the middle of the graph.
    config.problem_type = "single_label_classification"
    return {
        "pixel_values": torch.randn(batch, getattr(vision, "num_channels", 3), *sides),
        "labels": torch.randint(config.num_labels, (batch,)),
    }
