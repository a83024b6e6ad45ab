"""Running some nodes of the final graph eagerly: in float64, at their own precision, or with added noise."""

from __future__ import annotations

import math
import operator
import random
from dataclasses import dataclass, replace
from typing import Any, Collection, Mapping, Sequence

import torch

from .. import torch_names
from ..compare import computable
from ..float64 import widened
from ..roundings import Chance, in_another_order, is_short, operator_name

_NOISE = {torch.float32: 1e-5, torch.float64: 2e-14}
"""About 100 roundings, which is enough for the approximate functions of a GPU."""
_HALVES = (torch.float16, torch.bfloat16)
_ACCUMULATING = {
    *("sum", "mean", "var", "var_mean", "prod", "cumsum", "cumprod", "logcumsumexp"),
    "prepare_softmax_online",
    *("mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward"),
    *("avg_pool2d", "avg_pool3d", "avg_pool2d_backward", "avg_pool3d_backward"),
    *("_adaptive_avg_pool2d", "_adaptive_avg_pool2d_backward"),
}
_SCATTERING = {
    "index_put",
    "_unsafe_index_put",
    "_unsafe_masked_index_put_accumulate",
    "scatter_add",
    "scatter_reduce",
}
_CHOOSING = {
    "argmax",
    "argmin",
    "max",
    "min",
    "sort",
    "topk",
    "cummax",
    "cummin",
    "_low_memory_max_pool_with_offsets",
}
RESHAPES = {"view", "reshape", "permute", "expand", "squeeze", "unsqueeze", "alias"}
"""The operators that show a whole tensor in another shape."""
_KEEPING_VALUES = {*RESHAPES, "slice", "select", "convert_element_type", "_to_copy", "clone"}
# The bits of their arguments matter, or they exist only for float8, so they cannot be widened.
_OWN_PRECISION_ONLY = {"nextafter", "frexp", "view.dtype", "_scaled_mm"}
# Their results depend on strides or on a seed, which differ in a second run.
_UNREPEATABLE = (
    *("as_strided", "set_", "resize", "_reinterpret_tensor", "_alloc_from_pool", "accumulate_grad"),
    *("inductor_rand", "inductor_seed", "inductor_lookup_seed"),
)
TORCHS_NAMESPACES = ("aten", "prims", "inductor")


def name_of(node: Any) -> str:
    """The operator's name, such as `index_put`, for every overload and for the in-place form."""
    return operator_name(node.target)


def is_symbolic(node: Any) -> bool:
    return isinstance(node.meta.get("val"), (torch.SymInt, torch.SymFloat, torch.SymBool))


def can_evaluate(node: Any) -> bool:
    """Whether running it a second time gives the same result, and has no other effect."""
    target, value = node.target, node.meta.get("val")
    if is_symbolic(node) or node.op == "get_attr" or target is operator.getitem:
        return True
    if not torch_names.OP_OVERLOAD.is_class_of(target):
        return name_of(node) == "flex_attention"
    if torch.Tag.nondeterministic_seeded in target.tags or target.__name__.startswith(_UNREPEATABLE):
        return False
    if name_of(node) == "sort" and not node.kwargs.get("stable"):
        return False
    return target.namespace in TORCHS_NAMESPACES and not (torch.is_tensor(value) and value.is_complex())


def is_known_kind(node: Any) -> bool:
    """Whether the node calls what final graphs are known to call: an operator, or a pattern's lowering."""
    is_operator = torch_names.OPERATOR.is_class_of(node.target)
    is_packet = torch_names.OP_OVERLOAD_PACKET.is_class_of(node.target)
    is_lowering = hasattr(node.target, torch_names.PATTERN_LOWERING_MARK)
    return node.op != "call_function" or is_operator or is_packet or is_lowering


@dataclass(frozen=True)
class Noise:
    """What else a right kernel could have computed: sums in another order, other roundings, other ties."""

    seed: int
    half: bool
    """Also round half-precision values otherwise. Among many elements, eager's own roundings show that."""
    ties: bool


@dataclass(frozen=True)
class Computation:
    module: Any
    nodes: Sequence[Any]
    inputs: Mapping[Any, Any]
    symbols: Mapping[str, Any]
    """The dynamic sizes of this call, by name."""
    blank: int = 0
    """What an `empty` tensor of integers or booleans holds."""

    def run(
        self, wanted: Collection[Any], eager: bool = False, noise: Noise | None = None
    ) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The `wanted` nodes' final values, in float64 and, if `eager`, at their own precision."""
        mutates = any(
            getattr(getattr(node.target, "_schema", None), "is_mutable", False) for node in self.nodes
        )

        def inputs() -> dict[Any, Any]:
            return {node: tensor.clone() if mutates else tensor for node, tensor in self.inputs.items()}

        own = inputs() if eager else {}
        wide = {node: widened(tensor) for node, tensor in inputs().items()}
        last_use = {source: node for node in self.nodes for source in node.all_input_nodes}
        perturbation = _Perturbation(noise, self.inputs) if noise else None
        for node in self.nodes:
            if is_symbolic(node):
                wide[node] = own[node] = self.size(node.meta["val"])
            elif node.op == "get_attr":
                own[node] = operator.attrgetter(node.target)(self.module)
                wide[node] = widened(own[node])
            else:
                if eager:
                    own[node] = perturbation.call(node, own, wide) if perturbation else _call(node, own)
                wide[node] = _call_in_float64(node, wide)
                if _is_empty(node):
                    self._fill_blank(wide[node], own.get(node))
            for source in node.all_input_nodes:
                if last_use[source] is node and source not in wanted:
                    wide.pop(source, None)
                    own.pop(source, None)
        return wide, own

    def _fill_blank(self, *tensors: Any) -> None:
        """Fill the results of `empty`. Whatever then stays NaN is not judged."""
        for tensor in tensors:
            if tensor is not None:
                tensor.fill_(float("nan") if tensor.is_floating_point() else self.blank)

    def depends_on(self, inputs: Collection[Any], wanted: Collection[Any]) -> bool:
        """Whether the values of these inputs matter. A pool's backward, for example, takes only a shape."""
        if not all(self.inputs[node].is_floating_point() for node in inputs):
            return True
        expected = self.run(wanted)[0]
        for value in (float("inf"), float("-inf"), 0.0):
            filled = {node: torch.full_like(computable(self.inputs[node]), value) for node in inputs}
            other = replace(self, inputs={**self.inputs, **filled}).run(wanted)[0]
            if not all(torch.allclose(expected[n], other[n], 1e-9, 0, equal_nan=True) for n in wanted):
                return True
        return False

    def without_blanks(self, outputs: dict[Any, Any]) -> dict[Any, Any]:
        """The outputs, with the expected value wherever one comes from an unwritten integer."""
        if not any(_is_empty(node) and not node.meta["val"].is_floating_point() for node in self.nodes):
            return outputs
        expected, other = self.run(outputs)[0], replace(self, blank=1).run(outputs)[0]
        filled = {}
        for node, output in outputs.items():
            is_blank = (expected[node] != other[node]).to(output.device)
            filled[node] = torch.where(is_blank, expected[node].to(output), output)
        return filled

    def stand_in(self, node: Any) -> Any:
        """A tensor in the shape of the node's value. It holds NaN, so that any use of its values shows."""
        like = node.meta["val"]
        fill = math.nan if like.is_floating_point() else 0
        return torch.full(
            [self.size(size) for size in like.shape], fill, dtype=like.dtype, device=like.device
        )

    def size(self, value: Any) -> Any:
        if isinstance(value, (int, float)):
            return value
        expression = value.node.expr
        number = expression.xreplace({free: self.symbols[free.name] for free in expression.free_symbols})
        return {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)](number)


def _call(node: Any, values: Mapping[Any, Any], widen: bool = False, chance: Chance | None = None) -> Any:
    """Run the node. With `chance`, a sum takes another order."""
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    if widen:
        args, kwargs = widened(tuple(args)), {key: widened(value) for key, value in kwargs.items()}
    args = _within_bounds(name_of(node), list(args))
    if chance and torch_names.OP_OVERLOAD.is_class_of(node.target):
        result = in_another_order(node.target, args, dict(kwargs), chance)
    else:
        result = node.target(*args, **kwargs)
    # An in-place foreach operator returns nothing, yet the graph takes its results by index.
    return args[0] if result is None and name_of(node).startswith("_foreach") else result


def _is_empty(node: Any) -> bool:
    return name_of(node).startswith("empty")


def _call_in_float64(node: Any, values: Mapping[Any, Any]) -> Any:
    def converted(dtype: Any = None) -> dict[Any, Any]:
        found = {source: values[source] for source in node.all_input_nodes}
        for source, value in found.items():
            if torch.is_tensor(value):
                found[source] = value.to(dtype or source.meta["val"].dtype)
        return found

    if _OWN_PRECISION_ONLY & {name_of(node), getattr(node.target, "__name__", "")}:
        return widened(_call(node, converted()))
    result = _call(node, values, widen=True)
    if torch.is_tensor(result) and result.dtype == torch.float32 and _is_pointwise(node):
        # A function of integers alone, such as their quotient, is computed in float32.
        result = _call(node, converted(torch.float64 if name_of(node) != "where" else None), widen=True)
    return widened(result)


def _is_pointwise(node: Any) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or name_of(node) == "fma"


def _within_bounds(name: str, args: list[Any]) -> list[Any]:
    """The arguments with their indices clamped. Noise may push one out, which costs the GPU's context."""
    if name in ("index", "_unsafe_index", "index_put", "_unsafe_index_put"):
        if all(index is None or index.dtype in (torch.int32, torch.int64) for index in args[1]):
            args[1] = [
                None if index is None else index.clamp(-size, size - 1)
                for index, size in zip(args[1], args[0].shape)
            ]
    elif name == "embedding":
        args[1] = args[1].clamp(0, len(args[0]) - 1)
    elif name in ("gather", "index_select", "scatter", "scatter_add", "scatter_reduce") and args[0].dim():
        args[2] = args[2].clamp(0, args[0].shape[args[1]] - 1)
    return args


def _dtype_of(node: Any) -> Any:
    return getattr(node.meta.get("val"), "dtype", None)


def _only_widens_or_moves(node: Any) -> bool:
    """Whether the node gives the very values of its first argument, in float32."""
    return name_of(node) in _KEEPING_VALUES and _dtype_of(node) == torch.float32


class _Perturbation:
    """Calls each node in a way that a right kernel might compute it."""

    def __init__(self, noise: Noise, inputs: Collection[Any]) -> None:
        self._noise, self._inputs = noise, inputs
        self._chance = Chance(noise.seed)
        self._coin = random.Random(noise.seed)

    def call(self, node: Any, own: Mapping[Any, Any], wide: Mapping[Any, Any]) -> Any:
        name, values = name_of(node), {source: own[source] for source in node.all_input_nodes}
        is_choosing = self._noise.ties and name in _CHOOSING
        moves_all = is_choosing or name in _ACCUMULATING or name in _SCATTERING
        is_elementwise = _is_pointwise(node) or name == "convert_element_type"
        if moves_all or is_elementwise:
            mutated = node.args[0] if node.target._schema.is_mutable else None
            for source, value in values.items():
                if source is mutated or not torch.is_tensor(value):
                    continue
                if self._skips_rounding(source, node):
                    values[source] = wide[source].to(value.device, torch.float32)
                else:
                    values[source] = self._moved(name, value, None if moves_all else wide[source])
        return _call(node, values, chance=self._chance)

    def _skips_rounding(self, source: Any, reader: Any) -> bool:
        """Whether `reader` takes a half-precision value as it was before it was rounded.

        Inductor keeps such a value in float32 inside a kernel, and rounds it only to store it. So one reader
        may take its mean unrounded while another subtracts that from the stored values.
        """
        if _only_widens_or_moves(reader):
            # Each of its own readers chooses.
            return False
        half = source
        while half not in self._inputs and _dtype_of(half) not in _HALVES and _only_widens_or_moves(half):
            half = half.args[0]
        if half in self._inputs or _dtype_of(half) not in _HALVES:
            return False
        reads_it_widened = half is not source or (
            _is_pointwise(reader) and _dtype_of(reader) == torch.float32
        )
        return reads_it_widened and self._coin.random() < 0.5

    def _moved(self, name: str, value: Any, exact: Any) -> Any:
        """Each element moved by about as much as it may have been rounded, unless it equals `exact`'s."""
        if value.dtype in _NOISE:
            share = _NOISE[value.dtype]
        elif value.dtype in _HALVES and (self._noise.half or name in _SCATTERING):
            # Atomic additions in half precision round every partial sum.
            share = torch.finfo(value.dtype).eps * (4 if name in _SCATTERING else 1)
        else:
            return value
        moved = (value + value * (self._chance.uniform(value.shape, value.device) * share)).to(value.dtype)
        stays = ~moved.isfinite()
        if exact is not None:
            # What eager has computed exactly, such as a mask or a small integer, the kernel has too.
            is_exact = is_short(value) if value.dtype == torch.float64 else value.to(exact.device) == exact
            stays |= is_exact.to(value.device)
        return torch.where(stays, value, moved)
