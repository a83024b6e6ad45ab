"""Running a program's calls, and keeping all that a caller could see of each."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import linecache
import sys
import traceback
import types
from dataclasses import dataclass
from typing import Any, Callable, ContextManager, Iterator, Sequence

import torch

from ..accuracy.aliasing import overlapping_pairs
from ..float64 import float64_device
from . import source
from .liberties import InFloat64, wide_dtype
from .protocol import CONTIGUOUS, FRACTIONS, RESHAPE, SPECIAL, WIDE, WRITE, ProgramCall, RandomProgram

_MODULE = "random_program"
_LEAST_WIDE = 50


@dataclass(frozen=True)
class CallRecord:
    """What one call has left, each thing under the expression that gives it."""

    tensors: dict[str, Any]
    """Copies of the outputs, the inputs and their gradients."""
    python: dict[str, Any]
    shared: frozenset[tuple[str, str]]
    """The pairs of outputs and inputs that share memory."""
    outputs: Sequence[Any]
    """The very tensors that were returned."""

    def reuses_outputs_of(self, earlier: CallRecord) -> bool:
        """Whether this call has returned memory that an earlier call gave its caller."""
        pairs = itertools.product(self.outputs, earlier.outputs)
        return any(overlapping_pairs({"ours": ours, "theirs": theirs}) for ours, theirs in pairs)


@dataclass(frozen=True)
class TensorForm:
    """A statement's result in one call, as far as an input can stand in for it."""

    shape: tuple[int, ...]
    dtype: str
    layout: str
    needs_gradient: bool
    values: frozenset[str]
    """The kinds of values that it has beside small integers."""


class LoadedProgram:
    def __init__(self, program: RandomProgram, device: str, returned: Sequence[str] | None = None) -> None:
        self.program, self._device = program, device
        # Dynamo imports the module that a function is from, and reads its source.
        module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
        self._scope = vars(module)
        text, file = f"import torch\n{source.definitions(program, device, returned)}\n", f"<{_MODULE}>"
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        exec(compile(text, file, "exec", dont_inherit=True), self._scope)
        self._scope["uniform"] = functools.lru_cache(maxsize=None)(self._scope["uniform"])
        self.function: Callable[..., Any] = self._scope["forward"]

    def call(
        self, call: ProgramCall, function: Any = None, mode: ContextManager[Any] | None = None, **names: Any
    ) -> CallRecord:
        scope = {**self._scope, **names, "function": function or self.function}
        exec(source.inputs_source(self.program, call), scope)
        with mode or contextlib.nullcontext():
            exec(source.call_source(self.program), scope)
        return self._record(scope)

    def in_float64(self, call: ProgramCall) -> CallRecord:
        device = float64_device(torch.device(self._device))

        def tensor(values: Any, dtype: Any) -> Any:
            return values.to(dtype).to(wide_dtype(dtype)).to(device)

        with _float64_by_default():
            return self.call(call, mode=InFloat64(), tensor=tensor)

    def operator_that_raised(self, error: Exception) -> str:
        """Empty if the error is from none of the statements."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = {frame.line for frame in frames if frame.filename == f"<{_MODULE}>"}
        for statement in self.program.statements:
            if lines.intersection(map(str.strip, statement.code.splitlines())):
                return statement.operator
        return ""

    def _record(self, scope: dict[str, Any]) -> CallRecord:
        arguments = {name: scope[name] for name in source.arguments(self.program)}
        inputs = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
        tensors = {**{f"output[{index}]": each for index, each in enumerate(scope["output"])}, **inputs}
        has_open_aliases = any(statement.effect == RESHAPE for statement in self.program.statements)
        shared = frozenset() if has_open_aliases else overlapping_pairs(tensors)
        tensors.update({f"{name}.grad": each.grad for name, each in inputs.items() if each.requires_grad})
        return CallRecord(
            {name: each.detach().clone() for name, each in tensors.items() if each is not None},
            copy.deepcopy({name: value for name, value in arguments.items() if name not in inputs}),
            shared,
            scope["output"],
        )


@contextlib.contextmanager
def _float64_by_default() -> Iterator[None]:
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def result_forms(program: RandomProgram, device: str) -> dict[str, list[TensorForm]]:
    """The form of each statement's result in each call."""
    names = [statement.name for statement in program.statements if statement.effect != WRITE]
    loaded = LoadedProgram(program, device, names)
    forms: dict[str, list[TensorForm]] = {name: [] for name in names}

    def noting(*arguments: Any) -> list[Any]:
        for name, result in zip(names, loaded.function(*arguments)):
            dtype = str(result.dtype).replace("torch.", "")
            form = TensorForm(
                tuple(result.shape), dtype, _layout(result), result.requires_grad, _values(result)
            )
            forms[name].append(form)
        return []

    for call in program.calls:
        loaded.call(call, noting)
    return forms


def _values(tensor: Any) -> frozenset[str]:
    numbers = tensor.detach().cpu().double()
    finite = numbers.nan_to_num(0, 0, 0)
    found = {SPECIAL: ~numbers.isfinite(), FRACTIONS: finite.frac() != 0, WIDE: finite.abs() > _LEAST_WIDE}
    return frozenset(kind for kind, elements in found.items() if elements.any())


def _layout(tensor: Any) -> str:
    if tensor.is_contiguous():
        return "offset" if tensor.storage_offset() else CONTIGUOUS
    if tensor.stride(0) == 0:
        return "expanded"
    if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
        return "channels_last"
    return "transposed" if tensor.dim() > 1 and tensor.mT.is_contiguous() else "strided"
