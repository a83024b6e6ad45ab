"""Naming what a step may have changed: tensors, numbers and other Python values."""

from __future__ import annotations

import enum
import re
import types
from collections import deque
from typing import Any, Collection, Mapping

import torch

from ..compare import computable, identical
from ..tensors import (
    comparable,
    is_data_or_module,
    named_values,
    plain_attributes,
    those_true,
    unwrapped,
    walk,
)
from .inputs import Inputs, named_inputs
from .load import LoadedModel
from .users_code import is_users_class

_DECIMAL = re.compile(r"-?(\d+\.\d*(e[-+]?\d+)?|\d+e[-+]\d+)")
_LONGEST_TEXT = 10_000


def buffers_and_inputs(loaded: LoadedModel, inputs: Inputs) -> dict[str, Any]:
    """The tensors that steps commonly write to, and that are always compared."""
    given = {name: value for name, value in named_inputs(inputs).items() if torch.is_tensor(value)}
    tensors = {**dict(loaded.model.named_buffers()), **given}
    return unwrapped({f"{name}.buffer": tensor for name, tensor in tensors.items()})


def quiet_state(loaded: LoadedModel, inputs: Inputs) -> dict[str, Any]:
    """What few steps change: the parameters, attributes and variables, and the numbers in inputs."""
    found = {name: value for name, value in named_inputs(inputs).items() if not torch.is_tensor(value)}
    found.update(_outside_values(loaded))
    parameters = {f"{name}.parameter": weight for name, weight in loaded.model.named_parameters()}
    registered = set(map(id, parameters.values()))
    plain = {f"{name}.attribute": value for name, value in found.items() if id(value) not in registered}
    return unwrapped(
        {
            name: value
            for name, value in {**parameters, **plain}.items()
            if not torch.nn.parameter.is_lazy(value) and name not in loaded.unrepeatable
        }
    )


def _outside_values(loaded: LoadedModel) -> dict[str, Any]:
    """The tensors and numbers in the model's plain attributes and in its scope."""
    layers = set(map(id, loaded.model.modules()))

    def enters(value: Any) -> bool:
        return id(value) not in layers and (is_data_or_module(value) or is_users_class(type(value)))

    found = {}
    for name, value in _holders(loaded, list(loaded.model.named_modules())).items():
        found.update(named_values(value, name, enters))
    return found


def _holders(loaded: LoadedModel, layers: list[tuple[str, Any]]) -> dict[str, Any]:
    """The plain attributes of `layers`, and the variables of the model's scope."""
    if not loaded.policy.compares_attributes:
        return {}
    found = {
        f"{path}.{name}".lstrip("."): value
        for path, layer in layers
        for name, value in plain_attributes(layer).items()
    }
    for name, value in loaded.scope.named_values().items():
        found[f"global {name}" if name in found else name] = value
    return found


def _users_layers(loaded: LoadedModel) -> list[tuple[str, Any]]:
    return [(path, layer) for path, layer in loaded.model.named_modules() if is_users_class(type(layer))]


def public_variables(loaded: LoadedModel) -> frozenset[str]:
    """The names of the user's attributes and globals that exist now. Torch leaves private ones of its own."""
    names = _holders(loaded, _users_layers(loaded))
    return frozenset(name for name in names if not name.rpartition(".")[2].startswith("_"))


def python_values(loaded: LoadedModel, inputs: Inputs, output: Any = None) -> dict[str, str]:
    """In words, the texts, Nones, sets and lengths in the output and in the user's own objects."""
    if not loaded.policy.compares_attributes:
        return {}
    ids = set(map(id, loaded.model.modules()))

    def enters(value: Any) -> bool:
        is_users = isinstance(value, types.SimpleNamespace) or is_users_class(type(value))
        return is_users and id(value) not in ids

    roots = [("output", output), *(("input", arguments) for arguments in inputs if arguments)]
    found = {}
    for root_name, root in (*roots, *_holders(loaded, _users_layers(loaded)).items()):
        for name, value in walk(root, root_name, enters):
            if name not in loaded.unrepeatable and (words := _in_words(value)):
                found[name] = words
    return found


def _in_words(value: Any) -> str:
    """The value in words, or nothing for one that is compared in another way or not at all."""
    for kind in (Mapping, list, tuple, deque):
        if isinstance(value, kind):
            return f"a {'dict' if kind is Mapping else kind.__name__} of {len(value)}"
    if isinstance(value, (set, frozenset)):
        members = sorted(repr(member) for member in value if isinstance(member, (str, int)))
        return f"a set of {len(value)}: {', '.join(members)}"
    if isinstance(value, (str, bytes, enum.Enum, type(None))):
        # The digits of a loss in a log's line depend on rounding.
        return _DECIMAL.sub("#", repr(value)[:_LONGEST_TEXT])
    return ""


def gradient_leaves(loaded: LoadedModel, inputs: Inputs) -> dict[str, Any]:
    """The tensors in which a backward pass can store a gradient, each under its gradient's name."""
    leaves: dict[int, tuple[str, Any]] = {}
    for values in (dict(loaded.model.named_parameters()), named_inputs(inputs), _outside_values(loaded)):
        for name, value in values.items():
            if torch.is_tensor(value) and value.requires_grad and value.is_leaf:
                leaves.setdefault(id(value), (f"{name}.grad", value))
    return dict(leaves.values())


def changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> set[str]:
    """The names in `after` whose values are new. A tensor may have become wider."""
    names, flags = set(), []
    for name, new in after.items():
        old: Any = before.get(name)
        if not (torch.is_tensor(old) or torch.is_tensor(new)):
            if old != new and (old == old or new == new):
                names.add(name)
        elif (
            torch.is_tensor(old)
            and torch.is_tensor(new)
            and (old.shape, old.device) == (new.shape, new.device)
        ):
            flags.append((name, (~identical(comparable(old), comparable(new))).any()))
        else:
            names.add(name)
    return names | set(those_true(flags))


def checksums(state: Mapping[str, Any], left_out: Collection[str]) -> dict[str, Any]:
    """Each number, and the sums of each tensor's rows and columns, which show a change without a copy."""
    found = {}
    for name in state.keys() - set(left_out):
        if not torch.is_tensor(state[name]):
            found[name] = state[name]
        elif state[name].numel():
            found[name] = _checksum(computable(comparable(state[name])))
    return found


def _checksum(tensor: Any) -> Any:
    if tensor.dim() > 1:
        dtype = torch.promote_types(tensor.dtype, torch.float32)
        rest = list(range(1, tensor.dim()))
        tensor = torch.cat([tensor.sum(0, dtype=dtype).flatten(), tensor.sum(rest, dtype=dtype)])
    return tensor.nan_to_num() if tensor.is_floating_point() else tensor.clone()
