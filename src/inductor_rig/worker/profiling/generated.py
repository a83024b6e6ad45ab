"""What the loaded wrapper code says about its kernels. A cached graph has such code too."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import torch

from ..fingerprints import fingerprint

_DEFINITION = re.compile(r"^(\w+) = async_compile\.(?:triton|cpp_pybinding)\(.*?'''(.*?)'''", re.M | re.S)
_FUSED_NAME = re.compile(r"((?:triton|cpp)_\w*?fused_)(\w+?)(_\d+)")
# The extents of a Triton kernel's loops or of a matrix template, unless they are dynamic.
_EXTENT = re.compile(r"^    ([xyz]numel|r\d*_?numel|[MNK]) = (\d+)$", re.M)


@dataclass(frozen=True)
class Kernel:
    name: str
    size: str = ""
    code: str = ""


def triton_kernels() -> dict[str, Kernel]:
    """By name, which is all that a GPU's trace gives. Two graphs may share a name, and so an entry."""
    sources: dict[str, set[str]] = {}
    for _, name, source in _definitions():
        sources.setdefault(name, set()).add(source)
    return {
        name: Kernel(name, _joined(map(_elements, found)), _joined(fingerprint(name, each) for each in found))
        for name, found in sources.items()
    }


def _joined(values: Iterable[str]) -> str:
    return " or ".join(sorted(set(values) - {""}))


def _elements(source: str) -> str:
    extents = dict(_EXTENT.findall(source))
    return str(math.prod(map(int, extents.values()))) if extents else ""


@contextlib.contextmanager
def cpp_kernels_labelled() -> Iterator[dict[str, Kernel]]:
    """Have each C++ kernel show in the profiler, which Inductor itself offers only by generating other code.

    Gives the kernels by their labels, as they are called.
    """
    labels: dict[str, Kernel] = {}

    def call(function: Callable[..., Any], name: str, code: str, *args: Any) -> Any:
        size = max((each.numel() for each in args if isinstance(each, torch.Tensor)), default=0)
        label = f"{name} {size} {code}"
        if label not in labels:
            labels[label] = Kernel(name, str(size), code)
        with torch._C._profiler._RecordFunctionFast(label):
            return function(*args)

    with contextlib.ExitStack() as undo:
        for module, name, source in _definitions():
            if name.startswith("cpp_") and (function := getattr(module, name, None)):
                undo.callback(setattr, module, name, function)
                setattr(module, name, functools.partial(call, function, name, fingerprint(name, source)))
        yield labels


def _definitions() -> Iterator[tuple[Any, str, str]]:
    from torch._inductor.codecache import PyCodeCache

    modules = PyCodeCache.modules if hasattr(PyCodeCache, "modules") else PyCodeCache.cache.values()
    for module in {id(each): each for each in modules if hasattr(each, "call")}.values():
        for name, source in _DEFINITION.findall(Path(module.__file__).read_text(encoding="utf-8")):
            yield module, name, source


def with_operators_apart(name: str) -> str:
    """`cpp_fused_add_native_layer_norm_3` becomes `cpp_fused_add+native_layer_norm_3`."""
    if not (parts := _FUSED_NAME.fullmatch(name)):
        return name
    rest, operators = parts[2], []
    while rest:
        ends = [found.start() for found in re.finditer(r"(?<=[^_])_", rest)] + [len(rest)]
        end = max((each for each in ends if rest[:each] in _operator_names()), default=ends[0])
        operators.append(rest[:end])
        rest = rest[end + 1 :]
    return parts[1] + "+".join(operators) + parts[3]


@functools.lru_cache(maxsize=None)
def _operator_names() -> frozenset[str]:
    names = (each.partition("::")[2].partition(".")[0] for each in torch._C._dispatch_get_all_op_names())
    return frozenset(names) | {"flex_attention", "flex_attention_backward"}
