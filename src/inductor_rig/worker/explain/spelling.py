"""Spelling a call's real inputs as a few statements: value by value, or as random numbers of their kind."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from typing import Any, Callable, Mapping

import torch

from .. import torch_names
from ..compare import computable
from .standalone.compiled import memory_of

Values = Callable[[Any], str]
"""Gives the expression for a contiguous tensor."""

_MOST_SPELLED_OUT = 256
_WIDTH = 100


class CannotSpell(Exception):
    """The value has no short expression."""


def assignments(inputs: Mapping[str, Any], values: Values) -> list[str]:
    """The statements that give each name its value, with the same strides and the same shared memory."""
    leaves = torch_names.PYTREE.get().tree_flatten(dict(inputs))[0]
    users = Counter(memory_of(leaf) for leaf in leaves if memory_of(leaf))
    bases: dict[int, tuple[str, Any]] = {}
    lines = []

    def tensor_code(tensor: Any) -> str:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise CannotSpell(type(tensor).__name__)
        memory, data = memory_of(tensor), tensor.detach()
        layout = f"{tuple(data.shape)}, {data.stride()}"
        if users[memory] > 1:
            if memory not in bases:
                bases[memory] = f"base{len(bases)}", _base_of(data, leaves)
                lines.append(f"{bases[memory][0]} = {values(bases[memory][1].detach())}")
            code, base = bases[memory]
            if base.dtype != data.dtype:
                raise CannotSpell("one memory in two dtypes")
            if tensor is not base:
                code += f".as_strided({layout}, {data.storage_offset()})"
        elif data.is_contiguous():
            code = values(data)
        else:
            extent = 1 + sum((size - 1) * stride for size, stride in zip(data.shape, data.stride()))
            code = f"{values(data.as_strided((extent,), (1,)))}.as_strided({layout})"
        return code + (".requires_grad_()" if tensor.requires_grad else "")

    for name, value in inputs.items():
        statement = f"{name} = {_spelled(value, tensor_code)}"
        lines += (
            textwrap.wrap(statement, _WIDTH, subsequent_indent="    ") if "[" in statement else [statement]
        )
    return lines


def _base_of(tensor: Any, inputs: list[Any]) -> Any:
    """The input that is all of the tensor's memory, or else that memory as a row."""
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    sharing = (other for other in inputs if memory_of(other) == memory_of(tensor))
    whole = (other for other in sharing if other.is_contiguous() and other.numel() == size)
    return next(whole, tensor.as_strided((size,), (1,), 0))


def _spelled(value: Any, tensor_code: Callable[[Any], str]) -> str:
    if torch.is_tensor(value):
        return tensor_code(value)
    if type(value) in (list, tuple):
        parts = ", ".join(_spelled(part, tensor_code) for part in value)
        return f"[{parts}]" if type(value) is list else f"({parts}{',' if len(value) == 1 else ''})"
    if type(value) is float:
        return _number(value, torch.float64)
    if value is None or type(value) in (bool, int, torch.dtype):
        return repr(value)
    raise CannotSpell(type(value).__name__)


def spelled_out(tensor: Any) -> str:
    """The very values."""
    if tensor.numel() > _MOST_SPELLED_OUT or tensor.is_complex():
        raise CannotSpell("too many values")
    numbers = [_number(number, tensor.dtype) for number in tensor.flatten().tolist()]
    if len(set(numbers)) == 1:
        return f"torch.full({tuple(tensor.shape)}, {numbers[0]}{_placement(tensor)})"
    code = f"torch.tensor([{', '.join(numbers)}]{_placement(tensor)})"
    return code if tensor.dim() == 1 else f"{code}.view({tuple(tensor.shape)})"


def random_like(tensor: Any) -> str:
    """Random values of the same range or spread. A constant tensor keeps its value."""
    shape, placement = tuple(tensor.shape), _placement(tensor)
    numbers = computable(tensor.cpu()).flatten()
    numbers = numbers[numbers.isfinite()] if numbers.isfinite().any() else numbers
    if not tensor.numel() or tensor.is_complex():
        return f"torch.{'randn' if tensor.numel() else 'empty'}({shape}{placement})"
    least, most = numbers.min().item(), numbers.max().item()
    if not least < most:
        return f"torch.full({shape}, {_number(least, tensor.dtype)}{placement})"
    if not tensor.is_floating_point():
        return f"torch.randint({int(least)}, {min(most + 1, 2**63 - 1)}, {shape}{placement})"
    mean, deviation = numbers.double().mean().item(), numbers.double().std().item()
    if least >= 0 or most <= 0:
        code = f"torch.empty({shape}).uniform_({least:.2g}, {most:.2g})"
    elif 0.7 < deviation < 1.4 and abs(mean) < 0.5:
        code = f"torch.randn({shape})"
    else:
        code = f"torch.normal({mean:.2g}, {deviation:.2g}, {shape})"
    return f"{code}.to({placement[2:]})" if placement else code


def _placement(tensor: Any) -> str:
    """The keyword arguments for its device and dtype, each after a comma, unless they are the defaults."""
    device = "" if tensor.device.type == "cpu" else f', device="{tensor.device.type}"'
    return device + ("" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}")


def _number(number: float, dtype: Any) -> str:
    """The shortest text that gives this very number in the dtype."""
    if not isinstance(number, float):
        return repr(number)
    if not math.isfinite(number):
        return "torch.nan" if math.isnan(number) else f"{'-' if number < 0 else ''}torch.inf"
    shorter = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    return repr(next((each for each in shorter if torch.tensor(each, dtype=dtype).item() == number), number))
