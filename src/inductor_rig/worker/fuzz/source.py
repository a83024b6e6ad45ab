"""A program as Python. The very same text is run by the job and written into a reproducer."""

from __future__ import annotations

import re
import textwrap
import zlib
from typing import Sequence

from .protocol import (
    CONTIGUOUS,
    FLOAT8S,
    FRACTIONS,
    HUGE,
    INTEGERS,
    NEGATIVE,
    NEW,
    POSITIVE,
    SMALL,
    SPECIAL,
    TINY,
    WHOLE,
    WIDE,
    WRITE,
    ProgramCall,
    ProgramInput,
    RandomProgram,
)

# Python's own generator gives the same numbers on every release, device and host.
_UNIFORM = """\
def uniform(seed, *shape):
    draw = random.Random(seed).random
    return torch.tensor([draw() for _ in range(math.prod(shape))], dtype=torch.float64).reshape(shape)"""
_SPECIAL = "[math.nan, math.inf, -math.inf, -0.0, 0, 0, 1, 1, -1, 2, -2, 3, -3, 4, -4, 2]"
_WIDE_INTEGERS = {
    "uint8": "{} * 256",
    "int8": "{} * 255 - 127",
    "int16": "{} * 60000 - 30000",
    "int32": "({} - 0.5) * 2**26",
    "int64": "({} - 0.5) * 2**36",
}
_BACKWARD = """\
ends = [end for end in output if end.requires_grad]
torch.autograd.backward(ends, [(uniform(0, *end.shape) * 4 + 1).floor().to(end) for end in ends])"""
CALLS_WITH_OTHER_ARGUMENTS = 4
"""Calls whose numbers are this far apart have the same Python arguments."""
_PYTHON_ARGUMENTS = {
    "scale": ("0.5", "1.5", "4.0", "0.25"),
    "count": ("2", "3", "5", "4"),
    "log": ("[]", "[1]", "[]", "[1, 2]"),
    "state": ('{"step": 0}', '{"step": 1}', '{"step": 2}', '{"step": 3}'),
}
"""What a statement may use beside tensors, with its value in each call."""


def arguments(program: RandomProgram) -> list[str]:
    code = "\n".join(statement.code for statement in program.statements)
    read = {name for statement in program.statements for name in statement.reads}
    own = [name for name in _PYTHON_ARGUMENTS if re.search(rf"(?<![.\w]){name}\b(?!=)", code)]
    return [*(tensor.name for tensor in program.inputs if tensor.name in read), *own]


def outputs(program: RandomProgram) -> list[str]:
    """The results that no statement reads, or that are written to after their last use."""
    bases: dict[str, str] = {}
    unseen: set[str] = set()
    for statement in program.statements:
        unseen -= set(statement.reads)
        first = statement.operands[0]
        if statement.effect == WRITE:
            unseen.add(bases.get(first, first))
            continue
        unseen.add(statement.name)
        if statement.effect != NEW:
            bases[statement.name] = bases.get(first, first)
    results = (statement for statement in program.statements if statement.effect != WRITE)
    return [statement.name for statement in results if statement.name in unseen or statement.is_returned]


def function_source(program: RandomProgram, returned: Sequence[str] | None = None) -> str:
    names = outputs(program) if returned is None else returned
    body = [*(statement.code for statement in program.statements), f"return [{', '.join(names)}]"]
    return f"def forward({', '.join(arguments(program))}):\n" + textwrap.indent("\n".join(body), "    ")


def definitions(program: RandomProgram, device: str, returned: Sequence[str] | None = None) -> str:
    """All that the calls need beside torch."""
    function = function_source(program, returned)
    imports = "import math, random" + (", torch.nn.functional as F" if "F." in function else "")
    placing = f'tensor = lambda values, dtype: values.to(dtype).to("{device}")'
    return "\n\n".join([imports, _UNIFORM, placing, function])


def inputs_source(program: RandomProgram, call: ProgramCall) -> str:
    lines = [f"{tensor.name} = {_input(tensor, call)}" for tensor in program.inputs]
    for name in arguments(program):
        if name in _PYTHON_ARGUMENTS:
            lines.append(f"{name} = {_PYTHON_ARGUMENTS[name][call.number % CALLS_WITH_OTHER_ARGUMENTS]}")
    # A reproducer with several calls would not fit its 50 lines otherwise.
    return ("\n" if len(program.calls) == 1 else "; ").join(lines)


def call_source(program: RandomProgram) -> str:
    call = f"output = function({', '.join(arguments(program))})"
    return f"{call}\n{_BACKWARD}" if any(tensor.needs_gradient for tensor in program.inputs) else call


def readable(program: RandomProgram) -> str:
    """The function, below a comment on each of its inputs."""
    lines = []
    for tensor in program.inputs:
        forms = dict.fromkeys(_form(tensor, call) for call in program.calls)
        gradient = ", with a gradient" if tensor.needs_gradient else ""
        described = f"{tensor.dtype} {'; then '.join(forms)}{gradient}"
        lines.append(f"# {tensor.name}: {tensor.view_of + tensor.view or described}")
    return "\n".join([*lines, function_source(program)])


def _form(tensor: ProgramInput, call: ProgramCall) -> str:
    layout = _layout_of(tensor, call)
    words = [str(list(call.shapes[tensor.name])), *([] if layout == CONTIGUOUS else [layout])]
    return f"{' '.join(words)}, {call.values_of(tensor)} values"


def _layout_of(tensor: ProgramInput, call: ProgramCall) -> str:
    """The layout that the call asks for, or the nearest that an input of this rank can have."""
    layout, rank = call.layouts.get(tensor.name, CONTIGUOUS), len(call.shapes[tensor.name])
    if layout == "channels_last" and rank != 4:
        layout = "transposed"
    if layout == "transposed" and rank < 2:
        layout = "strided"
    return layout if rank else CONTIGUOUS


def _input(tensor: ProgramInput, call: ProgramCall) -> str:
    if tensor.view_of:
        return tensor.view_of + tensor.view
    shape, view = _laid_out(list(call.shapes[tensor.name]), _layout_of(tensor, call))
    seed = zlib.crc32(f"{tensor.name} {call.number}".encode()) % 1000
    drawn = f"uniform({', '.join(map(str, [seed, *shape]))})"
    values = _values(tensor.dtype, call.values_of(tensor)).format(drawn)
    gradient = ".requires_grad_()" if tensor.needs_gradient else ""
    return f"tensor({values}, torch.{tensor.dtype}){view}{gradient}"


def _laid_out(shape: list[int], layout: str) -> tuple[list[int], str]:
    """The shape to fill, and the view of that which has this shape and layout."""
    if layout == "channels_last":
        return [shape[0], *shape[2:], shape[1]], ".permute(0, 3, 1, 2)"
    if layout == "transposed":
        return [*shape[:-2], shape[-1], shape[-2]], ".mT"
    if layout == CONTIGUOUS:
        return shape, ""
    if layout == "offset":
        return [shape[0] + 1, *shape[1:]], "[1:]"
    if layout == "expanded":
        return [1, *shape[1:]], f".expand({shape})"
    return [*shape[:-1], 2 * shape[-1]], "[..., ::2]"


def _values(dtype: str, kind: str) -> str:
    """The expression for an input's values, in which `{}` stands for numbers from 0 to 1."""
    if dtype == "bool":
        return "{} < 0.5"
    if kind == WHOLE:
        return "{} * 9" if dtype == "uint8" else "({} * 9 - 4).floor()"
    if kind in (POSITIVE, NEGATIVE):
        return ("-" if kind == NEGATIVE else "") + "({} * 100 + 1).floor()"
    if dtype in INTEGERS:
        return _WIDE_INTEGERS[dtype]
    has_few_exponents = dtype in ("float16", *FLOAT8S)
    return {
        FRACTIONS: "{} * 6 - 3",
        SPECIAL: f"torch.tensor({_SPECIAL})[({{}} * 16).long()]",
        # Halves are ties for whatever rounds them.
        WIDE: "({} * 1200 - 600).round() / 2",
        TINY: "({} - 0.3) * " + ("1e-4" if has_few_exponents else "1e-30"),
        SMALL: "({} - 0.3) * " + ("1e-2" if has_few_exponents else "1e-7"),
        HUGE: "({} - 0.3) * " + ("6e4" if has_few_exponents else "1e25"),
    }[kind]
