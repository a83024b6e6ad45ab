"""Finding the tensors in whatever a model takes or returns."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import logging
import sys
import types
from collections import defaultdict, deque
from typing import Any, Callable, Iterable, Iterator, Mapping, TypeVar

import torch

_DEEPEST = 12
_LEAST_ADDRESS = 2**22
_LARGEST_PRIME_OF_INT64 = 2**63 - 25
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))
STATE_SUFFIXES = (".buffer", ".parameter", ".attribute")
"""These end the names of what a step leaves behind, as `.grad` does a gradient's. The rest are outputs."""

Key = TypeVar("Key")


def is_data(value: Any) -> bool:
    """Whether an object, such as a cache or a distribution, stands for what its attributes hold."""
    return not callable(value) or dataclasses.is_dataclass(value)


def is_data_or_module(value: Any) -> bool:
    return is_data(value) or isinstance(value, torch.nn.Module)


def walk(
    value: Any, name: str, enters: Callable[[Any], bool] = is_data, owners: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """`value` and all that it holds, each under the path that leads to it.

    It goes into every container, and into the other objects for which `enters` is true.
    """
    yield name, value
    is_leaf = isinstance(value, (torch.Tensor, int, float, str, type(None)))
    if is_leaf or len(owners) > _DEEPEST or id(value) in owners:
        return
    if isinstance(value, Mapping):
        keys = (key if _has_stable_text(key) else f"#{index}" for index, key in enumerate(value))
        parts = {_path(name, key): part for key, part in zip(keys, value.values())}
    elif isinstance(value, (tuple, list, deque)):
        parts = {f"{name}[{index}]": part for index, part in enumerate(value)}
    elif enters(value):
        parts = {_path(name, key): part for key, part in _members(value).items()}
    else:
        return
    for path, part in parts.items():
        yield from walk(part, path, enters, (*owners, id(value)))


def _has_stable_text(key: Any) -> bool:
    """Whether a key reads the same in every copy of the model, as a tensor or an `id` does not."""
    if isinstance(key, tuple):
        return all(map(_has_stable_text, key))
    if isinstance(key, int):
        return key < _LEAST_ADDRESS
    return isinstance(key, (str, float, type(None), enum.Enum))


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, torch.optim.Optimizer):
        return _optimizer_members(value)
    if isinstance(value, torch.nn.Module):
        return {**value._parameters, **value._buffers, **value._modules, **plain_attributes(value)}
    return attributes(value)


def _optimizer_members(optimizer: Any) -> dict[str, Any]:
    """An optimizer's weights, state and rates.

    Dynamo rightly sets flags on it, and moves each `step` to the GPU.
    """
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    states = [dict(optimizer.state.get(parameter, {})) for parameter in parameters]
    for state in states:
        if torch.is_tensor(state.get("step")):
            state["step"] = state["step"].cpu()
    rates = [group.get("lr") for group in optimizer.param_groups]
    return {"params": parameters, "state": states, "lr": rates}


def plain_attributes(module: Any) -> dict[str, Any]:
    """A module's attributes other than its parameters, buffers, children and hooks."""
    return {name: vars(module)[name] for name in sorted(vars(module).keys() - _OF_EVERY_MODULE)}


def named_values(value: Any, name: str, enters: Callable[[Any], bool] = is_data) -> dict[str, Any]:
    """The tensors and Python's own numbers that `walk` finds.

    NumPy's arrays, whose operations are compiled too, are copied into tensors.
    """
    numpy, found = sys.modules.get("numpy"), {}
    for path, part in walk(value, name, enters):
        if numpy and isinstance(part, (numpy.ndarray, numpy.generic)):
            # Torch has no tensors of strings or objects, for example.
            with contextlib.suppress(TypeError, ValueError):
                found[path] = torch.from_numpy(numpy.array(part))
        elif isinstance(part, (torch.Tensor, int, float)):
            found[path] = part
    return found


def inner_tensors(tensor: Any) -> dict[str, Any]:
    """The tensors that a subclass such as torchao's wraps, by name. Empty for any other tensor."""
    if not hasattr(tensor, "__tensor_flatten__"):
        return {}
    # A jagged tensor also caches its longest and shortest row, once anything has asked for them.
    names = ["_values", "_offsets"] if tensor.is_nested else tensor.__tensor_flatten__()[0]
    return {name: getattr(tensor, name) for name in names if torch.is_tensor(getattr(tensor, name))}


def unwrapped(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same values, with the inner tensors of each subclass in its place."""
    found = {}
    for name, value in values.items():
        if inner := inner_tensors(value):
            suffix = next((suffix for suffix in (".grad", *STATE_SUFFIXES) if name.endswith(suffix)), "")
            stem = name[: len(name) - len(suffix)]
            found.update(unwrapped({f"{stem}.{part}{suffix}": tensor for part, tensor in inner.items()}))
        else:
            found[name] = value
    return found


def _path(name: str, key: Any) -> str:
    """The name of a part. One that the model calls `grad` gets brackets, as it is no gradient."""
    path = f"{name}.{key}"
    return f"{name}[{key!r}]" if path.endswith((".grad", *STATE_SUFFIXES)) else path


def named_tensors(value: Any, name: str) -> dict[str, Any]:
    return {path: part for path, part in named_values(value, name).items() if torch.is_tensor(part)}


def attributes(value: Any) -> dict[str, Any]:
    """The attributes in an object's `__dict__` and in its slots."""
    if isinstance(value, (type, types.ModuleType, logging.Logger)):
        return {}
    found = dict(getattr(value, "__dict__", ()))
    for kind in type(value).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if not name.startswith("__") and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def comparable(value: Any) -> Any:
    """A tensor or a number as a dense, real tensor outside autograd."""
    if isinstance(value, float):
        return torch.tensor(value, dtype=torch.float64)
    if not isinstance(value, torch.Tensor):
        # A seed or a hash may be too large for any integer tensor. Any change to it shows in the remainder.
        return torch.tensor(value if abs(value) < 2**63 else value % _LARGEST_PRIME_OF_INT64)
    tensor = value.detach()
    if tensor.is_nested:
        tensor = torch.nested.to_padded_tensor(tensor, 0)
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    elif type(tensor) is not torch.Tensor and not inner_tensors(tensor):
        tensor = tensor.as_subclass(torch.Tensor)
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def is_float8(tensor: Any) -> bool:
    """Whether it holds floating-point numbers of 8 bits or fewer, which few operators take."""
    return bool(tensor.is_floating_point() and tensor.dtype.itemsize == 1)


def fetch(tensors: Mapping[Key, Any]) -> dict[Key, Any]:
    """Small tensors of one shape as Python values. On a GPU, each transfer waits for every other job."""
    groups = defaultdict(list)
    for key, tensor in tensors.items():
        groups[tensor.device, tensor.dtype].append(key)
    found: dict[Key, Any] = {}
    for keys in groups.values():
        found.update(zip(keys, torch.stack([tensors[key] for key in keys]).tolist()))
    return {key: found[key] for key in tensors}


def those_true(flags: Iterable[tuple[Key, Any]]) -> list[Key]:
    return [key for key, flag in fetch(dict(flags)).items() if flag]
