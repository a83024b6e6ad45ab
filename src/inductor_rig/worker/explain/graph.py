"""A graph as lines of Python with real inputs, from which any subset of operations can be cut."""

from __future__ import annotations

import copy
import itertools
import math
import operator
import re
from dataclasses import dataclass, field, replace
from typing import Any, Collection, Mapping

import torch
from torch.utils._pytree import tree_flatten, tree_map

from .standalone.compiled import Case


@dataclass(frozen=True)
class Operation:
    name: str
    code: str
    """A statement that assigns `name`, unless it is only there for its effect."""
    reads: tuple[str, ...]
    operator: str
    contexts: tuple[str, ...] = ()
    """The autocast and gradient modes around it, as expressions for `with`."""
    gives_tensors: bool = True
    module: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Graph:
    operations: tuple[Operation, ...]
    inputs: Mapping[str, Any]
    outputs: tuple[str, ...]
    training: bool = False
    dynamic: bool = False
    objects: Mapping[str, Any] = field(default_factory=dict)
    """What operations read that no script could spell, such as a subgraph or a user's function."""

    @property
    def source(self) -> str:
        lines = [f"def forward({', '.join(self.inputs)}):"]
        for contexts, operations in itertools.groupby(self.operations, lambda each: each.contexts):
            lines += [f"    with {', '.join(contexts)}:"] if contexts else []
            lines += [("        " if contexts else "    ") + each.code for each in operations]
        return "\n".join([*lines, f"    return {', '.join(self.outputs)}".rstrip()]) + "\n"

    @property
    def calls(self) -> list[tuple[Any, Any]]:
        return [(tuple(self.inputs.values()), {})]

    @property
    def tensors(self) -> list[Any]:
        return [each for each in tree_flatten(dict(self.inputs))[0] if isinstance(each, torch.Tensor)]

    def case(self) -> Case:
        scope = self._scope()
        exec(self.source, scope)
        return Case(scope["forward"], self.calls, self.training)

    def portable(self) -> Graph:
        return self.keeping(
            {each.name for each in self.operations if not self.objects.keys() & {*each.reads}}
        )

    def keeping(self, names: Collection[str]) -> Graph:
        """Only these operations. What they read from the others becomes an input, with its value in eager."""
        kept = tuple(each for each in self.operations if each.name in names)
        wanted = dict.fromkeys(name for each in kept for name in each.reads if name not in names)
        values = {**self.inputs, **self._values(wanted.keys() - self.inputs.keys() - self.objects.keys())}
        used = {name for each in self.operations if each.name not in names for name in each.reads}
        outputs = [each.name for each in kept if each.gives_tensors and each.name in {*used, *self.outputs}]
        inputs = {name: values[name] for name in wanted if name in values}
        return replace(self, operations=kept, inputs=inputs, outputs=tuple(outputs))

    def resized(self, size: int, smaller: int) -> Graph:
        """Every dimension of that size is cut short, and so is the number wherever an operation names it."""

        def shorten(value: Any) -> Any:
            if not isinstance(value, torch.Tensor):
                return smaller if type(value) is int and value == size else value
            part = value.detach()[tuple(slice(smaller if each == size else None) for each in value.shape)]
            return part.clone().requires_grad_(value.requires_grad)

        number = re.compile(rf"(?<![\w.]){size}(?![\w.])")
        operations = tuple(
            replace(each, code=number.sub(str(smaller), each.code)) for each in self.operations
        )
        return replace(self, operations=operations, inputs=tree_map(shorten, dict(self.inputs)))

    def _values(self, names: set[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        scope = {**self._scope(), **copy.deepcopy(dict(self.inputs))} if names else {}
        torch.manual_seed(0)
        with torch.set_grad_enabled(self.training):
            for each in itertools.takewhile(lambda _: len(values) < len(names), self.operations):
                exec(f"with {', '.join(each.contexts)}: {each.code}" if each.contexts else each.code, scope)
                if each.name in names:
                    values[each.name] = snapshot(scope[each.name])
        return values

    def _scope(self) -> dict[str, Any]:
        # Dynamo imports the module that a function claims to be from, and this one has the same globals.
        return {"__name__": __name__, "torch": torch, "math": math, "operator": operator, **self.objects}


def snapshot(values: Any) -> Any:
    """Fresh leaves with the same strides, which share memory and need gradients where the old ones did."""
    memo: dict[int, Any] = {}

    def leaf(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return copy.deepcopy(value.detach(), memo).requires_grad_(value.requires_grad)

    return tree_map(leaf, values)
