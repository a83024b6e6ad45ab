"""Corrections to Triton's interpreter, which checks kernels where there is no GPU."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Iterator

from ..patches import wrapped

_INTERPRETER = "triton.runtime.interpreter"


@contextlib.contextmanager
def interpreting() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        patches.enter_context(wrapped("triton.runtime.jit:JITFunction.__call__", _interpret))
        patches.enter_context(wrapped(f"{_INTERPRETER}:_patch_lang_tensor", _allow_variable_loops))
        patches.enter_context(wrapped(f"{_INTERPRETER}:InterpreterBuilder.create_dot", _dot_in_float32))
        yield


def _interpret(_call: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Interpret a function such as `tl.sum`, which was defined before the fork and so for the compiler."""
    return importlib.import_module(_INTERPRETER).InterpretedFunction(function.fn)(*args, **kwargs)


def _allow_variable_loops(prepare: Any, tensor: Any, *args: Any) -> None:
    """Let a tensor bound a loop. Triton 3.6 calls `int` on an array, which NumPy 2.4 refuses."""
    prepare(tensor, *args)
    tensor.__index__ = lambda self: int(self.handle.data.item())


def _dot_in_float32(dot: Any, builder: Any, a: Any, b: Any, *args: Any) -> Any:
    """The product with bfloat16 widened. NumPy lacks it, and would multiply its bits as integers."""
    wide = importlib.import_module("triton.language").float32
    operands = (builder.cast_impl(side, wide) if side.dtype.is_bf16() else side for side in (a, b))
    return dot(builder, *operands, *args)
