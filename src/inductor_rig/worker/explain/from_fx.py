"""Spelling the nodes of an FX graph, Dynamo's or Inductor's, as lines of Python."""

from __future__ import annotations

import keyword
import math
import operator
import re
from typing import Any, Mapping, Sequence

import torch
import torch.fx

from ..audit.evaluation import name_of
from ..audit.kernel_scores import module_of, source_of
from .graph import Graph, Operation, snapshot

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and_": "&", "or_": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_HOMES = ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.fft", "operator", "math")
_MODULES = {"torch": torch, "operator": operator, "math": math}
_DYNAMOS_PREFIXES = re.compile(r"^[lg]_(self_|model_)?|(modules|parameters|buffers)_|_+$")


def graph_of(nodes: Sequence[Any], values: Mapping[Any, Any], training: bool = False) -> Graph:
    """`values` has whatever the nodes read from outside. The graph takes copies of them."""
    speller = _Speller(training)
    inputs = {speller.name(node): value for node, value in values.items() if _is_data(value)}
    speller.objects.update(
        {speller.name(node): value for node, value in values.items() if not _is_data(value)}
    )
    inside = [node for node in nodes if node.op.startswith("call_") and node not in values]
    operations = {node: operation for node in inside if (operation := speller.operation(node))}
    outputs = [
        operation.name
        for node, operation in operations.items()
        if operation.gives_tensors and any(user not in operations for user in node.users)
    ]
    symbolic = any(isinstance(_example(node), torch.SymInt) for node in values)
    return Graph(
        tuple(operations.values()), snapshot(inputs), tuple(outputs), training, symbolic, speller.objects
    )


def _is_data(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_data, value))
    return value is None or type(value) in (torch.Tensor, torch.nn.Parameter, int, float, bool)


def _example(node: Any) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


class _Speller:
    def __init__(self, training: bool) -> None:
        self.objects: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._taken = {*_MODULES, "float", "slice", "forward", *keyword.kwlist}
        self._training = self._gradients = training
        self._autocasts: list[str] = []
        self._reads: list[str] = []

    def name(self, node: Any) -> str:
        if node not in self._names:
            short = _DYNAMOS_PREFIXES.sub("", node.name) if node.op == "placeholder" else node.name
            self._names[node] = self._unused(short if short.isidentifier() else f"input_{short}")
        return self._names[node]

    def _unused(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def operation(self, node: Any) -> Operation | None:
        """None for a node that only changes the autocast or gradient mode of those after it."""
        label = getattr(node.target, "__name__", str(node.target))
        self._reads = []
        if label == "_enter_autocast":
            self._autocasts.append(f"torch.autocast({self._arguments(node.args[:3], {})})")
        elif label == "_exit_autocast":
            del self._autocasts[-1:]
        elif label == "_set_grad_enabled":
            self._gradients = bool(node.args[0])
        else:
            code = self._statement(node, label)
            contexts = tuple(self._autocasts)
            if self._gradients != self._training:
                contexts += ("torch.enable_grad()" if self._gradients else "torch.no_grad()",)
            example = _example(node)
            gives_tensors = (
                isinstance(example, (torch.Tensor, tuple, list)) and type(example) is not torch.Size
            )
            place = module_of(node), source_of(node)
            reads = tuple(dict.fromkeys(self._reads))
            return Operation(self.name(node), code, reads, name_of(node), contexts, gives_tensors, *place)
        return None

    def _statement(self, node: Any, label: str) -> str:
        if node.target is operator.setitem:
            whole, index, value = map(self._spelled, node.args)
            return f"{whole}[{index}] = {value}"
        if node.op == "call_method":
            call = f"{self._spelled(node.args[0])}.{label}({self._arguments(node.args[1:], node.kwargs)})"
        elif node.op == "call_module":
            module = node.graph.owning_module.get_submodule(node.target)
            call = f"{self._bound(module)}({self._arguments(node.args, node.kwargs)})"
        elif node.target is operator.getitem:
            call = f"{self._spelled(node.args[0])}[{self._spelled(node.args[1])}]"
        elif label in _SYMBOLS and node.target is getattr(operator, label):
            left, right = map(self._spelled, node.args)
            call = f"{f'({left})' if left.startswith('-') else left} {_SYMBOLS[label]} {right}"
        else:
            call = f"{self._function(node.target, label)}({self._arguments(node.args, node.kwargs)})"
        return f"{self.name(node)} = {call}"

    def _function(self, target: Any, label: str) -> str:
        if target is getattr:
            return "getattr"
        homes = (*_HOMES, getattr(target, "__module__", ""))
        for path in (f"torch.ops.{target}", *(f"{home}.{label}" for home in homes)):
            first, *rest = path.split(".")
            found: Any = _MODULES.get(first)
            for part in rest:
                found = getattr(found, part, None) if part.isidentifier() else None
            if found is target:
                return path
        return self._bound(target)

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        named = (f"{key}={self._spelled(value)}" for key, value in kwargs.items())
        return ", ".join([*map(self._spelled, args), *named])

    def _spelled(self, value: Any) -> str:
        if isinstance(value, torch.fx.Node):
            self._reads.append(self.name(value))
            return self.name(value)
        if isinstance(value, list):
            return f"[{self._arguments(value, {})}]"
        if isinstance(value, tuple):
            return f"({self._arguments(value, {})}{',' if len(value) == 1 else ''})"
        if isinstance(value, slice):
            return f"slice({self._arguments((value.start, value.stop, value.step), {})})"
        if isinstance(value, torch.device):
            return f"torch.device({str(value)!r})"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float({str(value)!r})"
        literals = (bool, int, float, complex, str, torch.dtype, torch.layout, torch.memory_format)
        return repr(value) if value is None or value is ... or type(value) in literals else self._bound(value)

    def _bound(self, value: Any) -> str:
        name = self._unused(f"object_{len(self.objects)}")
        self.objects[name] = value
        self._reads.append(name)
        return name
