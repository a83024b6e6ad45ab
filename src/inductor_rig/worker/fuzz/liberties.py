"""Eager runs that take each liberty which a right compiler may take. They show how far a result may move."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

from .. import torch_names
from ..accuracy.aliasing import overlapping_pairs
from ..float64 import widened
from ..roundings import HALVES, Chance, is_plain_float, operator_name


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MOVES = _names(
    "_to_copy _unsafe_view _local_scalar_dense copy clone cat stack flip roll repeat index index_select "
    "gather embedding where masked_fill fill zero constant_pad_nd tril triu scatter index_copy index_fill "
    "neg abs slice_scatter slice_backward select_backward diagonal_backward floor ceil trunc round "
    "copysign zeros zeros_like ones ones_like full full_like new_zeros new_full new_ones scalar_tensor "
    "arange empty empty_like new_empty new_empty_strided empty_strided lift_fresh"
)
"""Their results are exact, down to the sign of zero."""
_CHOICES = _names(
    "relu clamp clamp_min clamp_max hardtanh threshold maximum minimum fmax amax amin max min argmax "
    "argmin sort topk cummax cummin sign sgn frac nan_to_num gt ge lt le eq ne isnan isinf any all "
    "logical_and logical_not max_pool2d_with_indices threshold_backward hardtanh_backward "
    "reflection_pad1d replication_pad1d"
)
"""Exact, but for the sign of a zero."""
_DIVISIONS = _names("floor_divide remainder fmod")
"""They take their operands as they are. A rounding of those would change the result by a whole step."""
_RING = _names("add sub rsub mul")
_ATOMIC = _names(
    "scatter_add scatter_reduce index_add index_put _index_put_impl embedding_dense_backward col2im "
    "unfold_backward reflection_pad1d_backward replication_pad1d_backward cumsum"
)
"""They may round each partial sum to the result's own dtype."""
_SUMS = _ATOMIC | _names("sum mm bmm addmm mv dot _foreach_add")
"""Like `_RING`, they are exact for small integers."""
_BY_LIBRARY = ("convolution", "attention", "_norm", "gelu", "upsample", "_pool")
"""Parts of the names of those whose algorithm is open, so that an error may be as large as any element's."""
_HALF_PRECISION_LIMITS = {torch.bfloat16: 256, torch.float16: 2048}


class UndefinedProgram(Exception):
    """The program writes to memory that overlaps, so torch promises no result."""


def _tensors(value: Any) -> list[Any]:
    return list(filter(torch.is_tensor, torch_names.PYTREE.get().tree_flatten(value)[0]))


def _mapped(function: Any, value: Any) -> Any:
    return torch_names.PYTREE.get().tree_map(function, value)


def wide_dtype(dtype: Any) -> Any:
    """A compiler may skip a cast to a half precision, but none to float8."""
    return dtype if str(dtype).startswith("torch.float8") else widened(dtype)


class InFloat64(torch_names.DISPATCH_MODE.get()):  # type: ignore[misc]
    """Keeps a program whose inputs are in float64 there, and refuses a write that is undefined."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator._schema.is_mutable and _tensors(args):
            target, *others = _tensors((args, kwargs))
            if _overlaps_itself(target) or any(_overlap_in_part(target, other) for other in others):
                raise UndefinedProgram(f"{operator} writes to memory that overlaps")
        args, kwargs = _mapped(
            lambda x: wide_dtype(x) if isinstance(x, torch.dtype) else x, (args, kwargs or {})
        )
        return operator(*args, **kwargs)


def _overlaps_itself(tensor: Any) -> bool:
    reach = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride < reach:
            return bool(tensor.numel())
        reach += stride * (size - 1)
    return False


def _overlap_in_part(one: Any, other: Any) -> bool:
    is_same = (one.data_ptr(), one.shape, one.stride()) == (other.data_ptr(), other.shape, other.stride())
    return not is_same and bool(overlapping_pairs({"one": one, "other": other}))


class WithOtherRoundings(torch_names.DISPATCH_MODE.get()):  # type: ignore[misc]
    """Moves the operands and the result of each operator that rounds by a few roundings.

    Small integers that are only added and multiplied stay exact. What torch leaves undefined becomes noise.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._chance = Chance(seed)
        self._is_odd = bool(seed % 2)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator_name(operator), kwargs or {}
        if operator.is_view or (name in _MOVES and name != "_to_copy"):
            return operator(*args, **kwargs)
        if name == "_to_copy":
            return self._cast(args[0], operator(*args, **kwargs))
        if name in ("sort", "topk") and is_plain_float(args[0]):
            # NaN is the largest value, but eager's radix sort on a GPU takes one with a sign for the least.
            args = [args[0].masked_fill(args[0].isnan(), math.nan), *args[1:]]
        floats = list(filter(is_plain_float, _tensors(args)))
        if not floats and name in ("mul", "pow"):
            return self._product(operator, args, kwargs)
        is_open = name.endswith("_backward") or any(part in name for part in _BY_LIBRARY)
        is_undefined = is_open and not all(_stays_finite(name, tensor) for tensor in floats)
        if name in _CHOICES or _is_exact(name, operator, args, kwargs, floats):
            result = operator(*args, **kwargs)
            written = _tensors(result)
        else:
            result, written = self._rounded_otherwise(name, operator, args, kwargs, floats)
        for tensor in filter(is_plain_float, written):
            if name not in _RING:
                tensor.copy_(torch.where((tensor == 0) & (self._noise(tensor) < 0), -tensor, tensor))
            if is_undefined:
                tensor.copy_(self._noise(tensor) * 100 if self._is_odd else torch.full_like(tensor, math.nan))
        return result

    def _noise(self, tensor: Any) -> Any:
        return self._chance.uniform(tensor.shape, tensor.device)

    def _rounded_otherwise(
        self, name: str, operator: Any, args: Sequence[Any], kwargs: Any, floats: Sequence[Any]
    ) -> tuple[Any, list[Any]]:
        """The result, and the tensors that were made or written."""
        is_pointwise = torch.Tag.pointwise in getattr(operator, "tags", ())
        terms = 1 if is_pointwise else max((max(tensor.shape, default=1) for tensor in floats), default=1)

        def moved(value: Any) -> Any:
            if not (torch.is_tensor(value) and is_plain_float(value)):
                return value
            share = _rounding(value.dtype, terms, name in _ATOMIC)
            wide = value.to(torch.promote_types(value.dtype, torch.float32))
            return torch.empty_like(value).copy_(wide * (1 + self._noise(value).to(wide) * share))

        is_write = operator._schema.is_mutable
        # These accumulate a half precision in float32, and round to it only once.
        is_wide_sum = name in ("sum", "mean") and bool(floats) and floats[0].dtype in HALVES
        is_wide_sum &= kwargs.get("dtype") is None
        if is_wide_sum:
            args = [args[0].float(), *args[1:]]
        if name not in _DIVISIONS and not kwargs.get("rounding_mode"):
            args = [*args[:is_write], *_mapped(moved, list(args[is_write:]))]
        result = operator(*args, **kwargs)
        if is_wide_sum:
            result = result.to(floats[0].dtype)
        written = _tensors(args[0] if is_write else result)
        for tensor in filter(is_plain_float, written):
            other = moved(tensor)
            if any(part in name for part in _BY_LIBRARY):
                size = tensor.nan_to_num(0, 0, 0).abs().amax()
                size = size.clamp(min=1) if "gelu" in name else size
                other = other + self._noise(tensor) * size * _rounding(tensor.dtype, 1, False)
            if self._is_odd:
                # GPUs flush subnormal numbers to zero in their faster functions.
                other = other.masked_fill(other.abs() < torch.finfo(torch.float32).tiny, 0)
            tensor.copy_(other)
        return result, written

    def _cast(self, source: Any, result: Any) -> Any:
        """A float that its integer dtype cannot hold may become anything."""
        if not is_plain_float(source) or result.is_floating_point() or result.dtype == torch.bool:
            return result
        limits = torch.iinfo(result.dtype)
        return self._unless((source.float() >= limits.min) & (source.float() <= limits.max * 0.999), result)

    def _product(self, operator: Any, args: Sequence[Any], kwargs: Any) -> Any:
        """Bytes wrap round, but C++ leaves the overflow of a wider integer undefined."""
        sizes = [each.float() if torch.is_tensor(each) else each for each in args]
        result = operator(*args, **kwargs)
        if result.dtype not in (torch.int32, torch.int64):
            return result
        return self._unless(operator(*sizes).abs() < torch.iinfo(result.dtype).max * 0.999, result)

    def _unless(self, is_defined: Any, result: Any) -> Any:
        return result.copy_(
            torch.where(is_defined, result, (self._noise(result) * 100).int().to(result.dtype))
        )


def _stays_finite(name: str, operand: Any) -> bool:
    """Whether it is finite, and so are its squares if the operator sums such products."""
    if "_norm" in name or "attention" in name:
        operand = operand.to(torch.promote_types(operand.dtype, torch.float32)).square()
    return bool(operand.isfinite().all())


def _rounding(dtype: Any, terms: int, is_atomic: bool) -> float:
    """The relative error that one operator may make in a sum of so many terms."""
    accumulator = torch.finfo(torch.promote_types(dtype, torch.float32)).eps * (8 + 2 * math.sqrt(terms))
    if dtype in HALVES:
        return float(min(0.5, accumulator + torch.finfo(dtype).eps * (max(terms / 4, 1) if is_atomic else 1)))
    return float(accumulator)


def _is_exact(name: str, operator: Any, args: Sequence[Any], kwargs: Any, floats: Sequence[Any]) -> bool:
    """Whether it only adds and multiplies integers that are so small that no order of the terms rounds."""
    if name not in _RING and name not in _SUMS:
        return False
    numbers = [each for each in (*args, *kwargs.values()) if isinstance(each, float)]
    if not all(number.is_integer() for number in numbers):
        return False
    if not all((tensor.nan_to_num(0, 0, 0).frac() == 0).all() for tensor in floats):
        return False

    def size(value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        return value.nan_to_num(0, 0, 0).abs() if value.is_floating_point() else value.clone()

    sizes = _mapped(size, list(args))
    bounds = _tensors((operator(*sizes, **kwargs), sizes))
    floating = [tensor for tensor in bounds if is_plain_float(tensor)]
    # The difference of two numbers may be as large as their sum.
    margin = 2 if "sub" in name else 1
    limit = min((_HALF_PRECISION_LIMITS.get(tensor.dtype, 2**24) for tensor in floating), default=2**24)
    return all(tensor.abs().amax() * margin < limit for tensor in floating)
