"""Building a model and its inputs, with random weights and no download."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Callable, Mapping

import torch

from ..accelerator import reseed
from ..job import load_file
from .tensors import map_tensors, named_tensors

Inputs = Any
"""Positional and keyword arguments, as a pair."""


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    inputs: Inputs
    has_loss: bool = False
    """Whether the first output is a loss."""
    make_another: Callable[[], Any] | None = None

    def copy_of_model(self) -> Any:
        attributes = (value for module in self.model.modules() for value in vars(module).values())
        # A copied closure would go on calling the original's layers, and weight norm cannot be copied.
        is_tied = any(
            getattr(each, "__closure__", None) or getattr(each, "grad_fn", None) for each in attributes
        )
        if not (is_tied and self.make_another):
            return copy.deepcopy(self.model)
        another = self.make_another()
        for new, old in zip(another.modules(), self.model.modules()):
            vars(new).update(
                {key: value for key, value in vars(old).items() if isinstance(value, (bool, float))}
            )
        another.load_state_dict(self.model.state_dict())
        return another

    @property
    def batch_size(self) -> int:
        shapes = (tensor.shape for tensor in named_tensors(self.inputs, "").values())
        return next((int(shape[0]) for shape in shapes if shape), 1)


def build(recipe: Mapping[str, Any], device: str, training: bool) -> LoadedModel:
    reseed()
    loaded = _BUILDERS[recipe["source"]](recipe, device, training)
    loaded.model.train(training)
    for module in loaded.model.modules():
        # In training these branch on a random number before each layer, even at a rate of 0, and Dynamo
        # answers by leaving the whole stack of layers uncompiled. Their children stay in training mode.
        if hasattr(module, "layerdrop"):
            module.training = False
    return loaded


def switch_off_dropout(model: Any) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            module.p = 0.0
        for owner in (module, getattr(module, "config", None)):
            for name, value in getattr(owner, "__dict__", {}).items():
                if "drop" in name and isinstance(value, float):
                    setattr(owner, name, 0.0)


def _huggingface(recipe: Mapping[str, Any], device: str, training: bool) -> LoadedModel:
    import transformers

    model_class = getattr(transformers, recipe["class"])
    config = model_class.config_class(use_cache=False, **recipe.get("config", {}))
    with torch.device(device):
        model = model_class(config)
    if hasattr(config, "use_cache"):
        config.use_cache = False
    _exempt_from_autocast(model, recipe.get("no_autocast"))
    _vary_constants(model.to(device))
    return LoadedModel(model, ((), _token_inputs(recipe, config, device)), has_loss=True)


def _token_inputs(recipe: Mapping[str, Any], config: Any, device: str) -> dict[str, Any]:
    def below(limit: int, *shape: int) -> Any:
        return torch.randint(limit, (recipe["batch"], *shape), device=device)

    length = recipe["length"]
    inputs = {"input_ids": below(config.vocab_size, length)}
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = below(config.vocab_size, length)
    if recipe["class"].endswith("QuestionAnswering"):
        return {**inputs, "start_positions": below(length), "end_positions": below(length)}
    if recipe["class"].endswith("SequenceClassification"):
        return {**inputs, "labels": below(config.num_labels)}
    return {**inputs, "labels": below(config.vocab_size, length)}


class _WithoutAutocast(torch.nn.Module):  # type: ignore[misc]
    """For a layer that cannot run under autocast, so that the rest of its model still can."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, values: Any, *args: Any, **kwargs: Any) -> Any:
        weights = list(self.inner.parameters())
        dtype = weights[0].dtype if weights else torch.promote_types(values.dtype, torch.float32)
        with torch.autocast(values.device.type, enabled=False):
            first, *rest = self.inner(values.to(dtype), *args, **kwargs)
        return (first.to(values.dtype), *rest)


def _exempt_from_autocast(model: Any, class_name: str | None) -> None:
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child).__name__ == class_name:
                setattr(module, name, _WithoutAutocast(child))


def _timm(recipe: Mapping[str, Any], device: str, training: bool) -> LoadedModel:
    import timm

    with torch.device(device):
        model = timm.create_model(recipe["class"], pretrained=False)
    _vary_constants(model.to(device))
    size = timm.data.resolve_data_config({}, model=model, use_test_size=not training)["input_size"]
    images = torch.randn(recipe["batch"], *size, device=device)
    _calibrate_batch_norms(model, images[:8])
    return LoadedModel(model, ((images,), {}))


def _vary_constants(model: Any) -> None:
    """Fresh biases are 0 and scales 0 or 1, so a compiler could drop them, or whole branches, unnoticed."""
    parameters = [
        each.detach() for each in model.parameters() if each.numel() > 1 and each.is_floating_point()
    ]
    if not parameters:
        return
    constant = torch.stack([each.min() == each.max() for each in parameters]).tolist()
    for parameter, is_constant in zip(parameters, constant):
        if is_constant:
            parameter.add_(torch.randn_like(parameter), alpha=0.02)


def _calibrate_batch_norms(model: Any, images: Any) -> None:
    """With untrained running statistics, activations vanish or explode on their way through."""
    norms = [each for each in model.modules() if isinstance(each, torch.nn.modules.batchnorm._BatchNorm)]
    momenta = [norm.momentum for norm in norms]
    model.eval()
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        with torch.no_grad():
            model(images)
    for norm, momentum in zip(norms, momenta):
        norm.momentum = momentum


def _file(recipe: Mapping[str, Any], device: str, training: bool) -> LoadedModel:
    model_class = getattr(load_file(recipe["path"]), recipe["class"])

    def make() -> Any:
        reseed()
        return model_class()

    model = make()
    given = model.get_example_inputs()
    if not isinstance(given, (tuple, list, dict)):
        raise TypeError(f"get_example_inputs() must return a tuple of arguments, not {type(given).__name__}")
    inputs = ((), given) if isinstance(given, dict) else (tuple(given), {})
    # Any other constant may be what the model's author wants tested.
    for norm in (each for each in model.modules() if type(each).__name__.rstrip("123d").endswith("Norm")):
        _vary_constants(norm)
    on_device = map_tensors(inputs, lambda tensor: tensor.to(device))
    return LoadedModel(model.to(device), on_device, make_another=lambda: make().to(device))


_BUILDERS = {"huggingface": _huggingface, "timm": _timm, "file": _file}
