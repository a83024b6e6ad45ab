"""Running some nodes of the final graph eagerly: in float64, at their own precision, or with added noise."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, replace
from typing import Any, Collection, Mapping, Sequence

import torch

_FLOAT32_NOISE = 1e-5
"""About 100 roundings: enough for the approximate functions of a GPU, and for a long sum in any order."""
_ACCUMULATING = {
    *(
        "sum",
        "mean",
        "var",
        "var_mean",
        "prod",
        "cumsum",
        "cumprod",
        "logcumsumexp",
        "prepare_softmax_online",
    ),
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
# The bits of their arguments matter, so they cannot be widened.
_BITWISE = {"nextafter", "frexp", "view.dtype"}
# Their results depend on strides or on a seed, which differ in a second run.
_UNREPEATABLE = ("as_strided", "inductor_rand", "inductor_seed", "inductor_lookup_seed", "set_", "resize")


def name_of(node: Any) -> str:
    """Such as `index_put`, for every overload and for the in-place form."""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0].rstrip("_")


def is_symbolic(node: Any) -> bool:
    return isinstance(node.meta.get("val"), (torch.SymInt, torch.SymFloat, torch.SymBool))


def can_evaluate(node: Any) -> bool:
    """Whether running it a second time gives the same result, and has no other effect."""
    target, value = node.target, node.meta.get("val")
    if is_symbolic(node) or node.op == "get_attr" or target is operator.getitem:
        return True
    if not isinstance(target, torch._ops.OpOverload):
        return name_of(node) == "flex_attention"
    if torch.Tag.nondeterministic_seeded in target.tags or target.__name__.startswith(_UNREPEATABLE):
        return False
    if name_of(node) == "sort" and not node.kwargs.get("stable"):
        return False
    return target.namespace in ("aten", "prims") and not (torch.is_tensor(value) and value.is_complex())


@functools.lru_cache(maxsize=None)
def float64_device(device: Any) -> Any:
    """Some of Intel's GPUs have no float64."""
    if device.type == "xpu" and not getattr(torch.xpu.get_device_properties(device), "has_fp64", False):
        return torch.device("cpu")
    return device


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
        own = {node: each.clone() if mutates else each for node, each in self.inputs.items()} if eager else {}
        wide = {node: _widened(each.clone() if mutates else each) for node, each in self.inputs.items()}
        last_use = {source: node for node in self.nodes for source in node.all_input_nodes}
        perturb = _Perturbation(noise) if noise else None
        for node in self.nodes:
            if is_symbolic(node):
                wide[node] = own[node] = self.size(node.meta["val"])
            elif node.op == "get_attr":
                own[node] = operator.attrgetter(node.target)(self.module)
                wide[node] = _widened(own[node])
            else:
                if eager:
                    own[node] = _call(node, perturb(node, own, wide) if perturb else own)
                wide[node] = _call_in_float64(node, wide)
                if _is_empty(node):
                    # Whatever then stays NaN is not judged.
                    for each in (wide[node], own[node]) if eager else (wide[node],):
                        each.fill_(float("nan") if each.is_floating_point() else self.blank)
            for source in node.all_input_nodes:
                if last_use[source] is node and source not in wanted:
                    wide.pop(source, None)
                    own.pop(source, None)
        return wide, own

    def depends_on(self, inputs: Collection[Any], wanted: Collection[Any]) -> bool:
        """Whether the values of these inputs matter. A pool's backward, for example, takes only a shape."""
        if not all(self.inputs[node].is_floating_point() for node in inputs):
            return True
        expected = self.run(wanted)[0]
        for value in (float("inf"), float("-inf"), 0.0):
            filled = {node: torch.full_like(self.inputs[node], value) for node in inputs}
            other = replace(self, inputs={**self.inputs, **filled}).run(wanted)[0]
            if not all(torch.allclose(expected[n], other[n], 1e-9, 0, equal_nan=True) for n in wanted):
                return True
        return False

    def without_blanks(self, outputs: dict[Any, Any]) -> dict[Any, Any]:
        """With the expected values in the elements that come from unwritten integers, which have no NaN."""
        if not any(_is_empty(node) and not node.meta["val"].is_floating_point() for node in self.nodes):
            return outputs
        expected, other = (each.run(outputs)[0] for each in (self, replace(self, blank=1)))
        return {
            node: torch.where((expected[node] != other[node]).to(each.device), expected[node].to(each), each)
            for node, each in outputs.items()
        }

    def size(self, value: Any) -> Any:
        if isinstance(value, (int, float)):
            return value
        expression = value.node.expr
        number = expression.xreplace({each: self.symbols[each.name] for each in expression.free_symbols})
        return {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}[type(value)](number)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    if isinstance(value, torch.device):
        return float64_device(value)
    if isinstance(value, torch.Tensor):
        value = value.to(float64_device(value.device))
        return value.double() if value.is_floating_point() else value
    if type(value) in (tuple, list):
        return type(value)(map(_widened, value))
    return value


def _call(node: Any, values: Mapping[Any, Any], widen: bool = False) -> Any:
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    if widen:
        args, kwargs = _widened(tuple(args)), {key: _widened(each) for key, each in kwargs.items()}
    result = node.target(*_within_bounds(name_of(node), list(args)), **kwargs)
    # An in-place foreach operator returns nothing, yet the graph takes its results by index.
    return args[0] if result is None and name_of(node).startswith("_foreach") else result


def _is_empty(node: Any) -> bool:
    return name_of(node).startswith("empty")


def _call_in_float64(node: Any, values: Mapping[Any, Any]) -> Any:
    def converted(dtype: Any = None) -> dict[Any, Any]:
        return {
            each: values[each].to(dtype or each.meta["val"].dtype)
            if torch.is_tensor(values[each])
            else values[each]
            for each in node.all_input_nodes
        }

    if _BITWISE & {name_of(node), getattr(node.target, "__name__", "")}:
        return _widened(_call(node, converted()))
    result = _call(node, values, widen=True)
    if torch.is_tensor(result) and result.dtype == torch.float32 and _is_pointwise(node):
        # A function of integers alone, such as their quotient, is computed in float32.
        result = _call(node, converted(torch.float64 if name_of(node) != "where" else None), widen=True)
    return _widened(result)


def _is_pointwise(node: Any) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or name_of(node) == "fma"


def _within_bounds(name: str, args: list[Any]) -> list[Any]:
    """Noise may push an index out of bounds, and the assertion would cost the GPU's context."""
    if name in ("index", "_unsafe_index", "index_put", "_unsafe_index_put"):
        if all(each is None or each.dtype in (torch.int32, torch.int64) for each in args[1]):
            args[1] = [
                each if each is None else each.clamp(-size, size - 1)
                for each, size in zip(args[1], args[0].shape)
            ]
    elif name == "embedding":
        args[1] = args[1].clamp(0, len(args[0]) - 1)
    elif name in ("gather", "index_select", "scatter", "scatter_add", "scatter_reduce") and args[0].dim():
        args[2] = args[2].clamp(0, args[0].shape[args[1]] - 1)
    return args


class _Perturbation:
    def __init__(self, noise: Noise) -> None:
        self._noise = noise
        self._generators: dict[Any, Any] = {}

    def __call__(self, node: Any, own: Mapping[Any, Any], wide: Mapping[Any, Any]) -> dict[Any, Any]:
        """The arguments of `node`, each element moved by about as much as it may have been rounded."""
        name, values = name_of(node), {each: own[each] for each in node.all_input_nodes}
        ties = self._noise.ties and name in _CHOOSING
        always = ties or name in _ACCUMULATING or name in _SCATTERING
        if not (always or _is_pointwise(node) or name == "convert_element_type"):
            return values
        mutated = node.args[0] if node.target._schema.is_mutable else None
        for source, value in values.items():
            if source is mutated or not torch.is_tensor(value):
                continue
            if value.dtype == torch.float32:
                share = _FLOAT32_NOISE
            elif value.dtype in (torch.float16, torch.bfloat16) and (self._noise.half or name in _SCATTERING):
                # Atomic additions in half precision round every partial sum.
                share = torch.finfo(value.dtype).eps * (4 if name in _SCATTERING else 1)
            else:
                continue
            moved = (value * self._factors(value, share)).to(value.dtype)
            # What eager has computed exactly, such as a mask or a small integer, the kernel has too.
            exact = value.to(wide[source].device) == wide[source]
            moved = moved if always else torch.where(exact.to(value.device), value, moved)
            values[source] = torch.where(moved.isfinite(), moved, value)
        return values

    def _factors(self, like: Any, share: float) -> Any:
        if like.device not in self._generators:
            self._generators[like.device] = torch.Generator(like.device).manual_seed(self._noise.seed)
        factors = torch.empty(like.shape, dtype=torch.float32, device=like.device)
        return factors.uniform_(1 - share, 1 + share, generator=self._generators[like.device])
