"""What a program has beside its operators, and the same program without each of those traits."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Callable, Iterable, Iterator, Mapping, Sequence

from .protocol import (
    CONTIGUOUS,
    FLOAT8S,
    FRACTIONS,
    HUGE,
    INTEGERS,
    NEGATIVE,
    POSITIVE,
    SMALL,
    SMALL_INTEGERS,
    SPECIAL,
    TINY,
    WHOLE,
    WIDE,
    ProgramCall,
    ProgramInput,
    RandomProgram,
)

GRADIENT, DYNAMIC, LATER_CALL, CUDAGRAPHS = "gradient", "dynamic", "later_call", "cudagraphs"
_SHARED, _LONG, _EMPTY, _SIZE_ONE, _SCALAR = "shared_memory", "long", "empty", "size_one", "scalar"
_STRIDED, _EXPANDED, _OFFSET = "noncontiguous", "expanded", "offset"
_MEDIUM = "medium"
_LONG_SIZE, _MANY_ELEMENTS, _MEDIUM_ELEMENTS = 65, 2048, 256
_DTYPE_TRAITS = {
    **dict.fromkeys(INTEGERS, "integer"),
    **dict.fromkeys(SMALL_INTEGERS, "small_integer"),
    **dict.fromkeys(FLOAT8S, "float8"),
    "bool": "bool",
    "float16": "half",
    "bfloat16": "half",
    "float64": "float64",
}

PLAINER_VALUES = {
    WHOLE: (),
    FRACTIONS: (WHOLE,),
    WIDE: (WHOLE, FRACTIONS),
    POSITIVE: (WHOLE,),
    NEGATIVE: (WHOLE,),
    SMALL: (WHOLE, FRACTIONS),
    SPECIAL: (WHOLE,),
    TINY: (WHOLE, FRACTIONS, SMALL),
    HUGE: (WHOLE, FRACTIONS, WIDE),
}
"""Each kind of values with those that are tried in its place. The plainest come first."""

Simplification = Callable[[RandomProgram], Iterator[RandomProgram]]
"""Gives forms of a program that lack a trait, the plainest first."""


def traits_of(program: RandomProgram) -> set[str]:
    operands = _operands(program)
    found = {
        GRADIENT: any(tensor.needs_gradient for tensor in program.inputs),
        DYNAMIC: program.is_dynamic,
        LATER_CALL: len(program.calls) > 1,
        CUDAGRAPHS: program.has_cudagraphs,
        _SHARED: any(tensor.view_of for tensor in program.inputs),
    }
    traits = {name for name, is_there in found.items() if is_there}
    traits.update(_DTYPE_TRAITS.get(tensor.dtype, "") for tensor in operands)
    for call in program.calls:
        traits.update(_values_trait(tensor, call) for tensor in operands)
        traits.update(_layout_trait(call, name) for name in call.layouts)
        for shape in (call.shapes[tensor.name] for tensor in operands):
            is_long = max(shape, default=0) > _LONG_SIZE or math.prod(shape) > _MANY_ELEMENTS
            of_shape = {_LONG: is_long, _EMPTY: 0 in shape, _SIZE_ONE: 1 in shape, _SCALAR: not shape}
            of_shape[_MEDIUM] = is_long or math.prod(shape) > _MEDIUM_ELEMENTS
            traits.update(name for name, is_there in of_shape.items() if is_there)
    return traits - {""}


def of_values(traits: Iterable[str]) -> set[str]:
    """Those of these traits that are a kind of values."""
    return {trait for trait in traits if trait.endswith("_values")}


def narrowest(traits: set[str]) -> set[str]:
    """These traits without one that another implies."""
    return traits - {_MEDIUM} if _LONG in traits else traits


def without(program: RandomProgram, trait: str) -> list[RandomProgram]:
    """What can still be run of a program without this trait. Empty if it has none to take away."""
    if trait not in traits_of(program):
        return []
    if trait == LATER_CALL:
        return [replace(program, calls=[call]) for call in program.calls]
    forms = (form for name, simplify in (*COSTLY, *OTHERS) if name == trait for form in simplify(program))
    return [form for form in forms if trait not in traits_of(form)][:1]


def _operands(program: RandomProgram) -> list[ProgramInput]:
    """The inputs that are not only indices and masks, whose dtypes say nothing."""
    names = {name for statement in program.statements for name in statement.operands}
    names |= {tensor.view_of for tensor in program.inputs}
    return [tensor for tensor in program.inputs if tensor.name in names and not tensor.view_of]


def _values_trait(tensor: ProgramInput, call: ProgramCall) -> str:
    values = call.values_of(tensor)
    return "" if values == WHOLE else f"{values}_values"


def _layout_trait(call: ProgramCall, name: str) -> str:
    layout = call.layouts[name]
    if math.prod(call.shapes[name]) < 2:
        return ""
    return layout if layout in (_EXPANDED, _OFFSET) else _STRIDED


def _with_calls(program: RandomProgram, change: Callable[[ProgramCall], ProgramCall]) -> RandomProgram:
    return replace(program, calls=list(map(change, program.calls)))


def _without_cudagraphs(program: RandomProgram) -> Iterator[RandomProgram]:
    yield replace(program, has_cudagraphs=False)


def _with_one_call(program: RandomProgram) -> Iterator[RandomProgram]:
    first, last = program.calls[0], program.calls[-1]
    yield replace(program, calls=[last])
    if first.shapes != last.shapes:
        # Dynamo has opened the sizes that changed.
        yield replace(program, calls=[last], is_dynamic=True)


def _with_like_calls(program: RandomProgram) -> Iterator[RandomProgram]:
    alike = [replace(program.calls[0], number=call.number) for call in program.calls]
    yield replace(program, calls=alike[:2])
    yield replace(program, calls=[program.calls[0], program.calls[-1]][: len(alike)])


def _static(program: RandomProgram) -> Iterator[RandomProgram]:
    yield replace(program, is_dynamic=False)


def _without_gradients(program: RandomProgram) -> Iterator[RandomProgram]:
    yield replace(program, inputs=[replace(tensor, needs_gradient=False) for tensor in program.inputs])


def _apart(program: RandomProgram) -> Iterator[RandomProgram]:
    dtypes = {tensor.name: tensor.dtype for tensor in program.inputs}
    inputs = [
        ProgramInput(each.name, dtypes[each.view_of]) if each.view_of else each for each in program.inputs
    ]
    yield replace(program, inputs=inputs)
    views = {each.name: _OFFSET for each in program.inputs if each.view_of}
    yield _with_calls(
        replace(program, inputs=inputs), lambda call: replace(call, layouts={**call.layouts, **views})
    )


def _with_layouts(old: Sequence[str], *new: str) -> Simplification:
    def simplification(program: RandomProgram) -> Iterator[RandomProgram]:
        for layout in new:
            yield _with_calls(program, lambda call, to=layout: _relaid(call, old, to))  # type: ignore[misc]

    return simplification


def _relaid(call: ProgramCall, old: Sequence[str], new: str) -> ProgramCall:
    layouts = {name: new if layout in old else layout for name, layout in call.layouts.items()}
    return replace(call, layouts={name: layout for name, layout in layouts.items() if layout != CONTIGUOUS})


def _with_values(old: str) -> Simplification:
    def simplification(program: RandomProgram) -> Iterator[RandomProgram]:
        for new in PLAINER_VALUES[old]:
            calls = [replace(call, values=new) if call.values == old else call for call in program.calls]
            yield replace(program, calls=calls)

    return simplification


def _with_dtypes(trait: str, *new: str) -> Simplification:
    def simplification(program: RandomProgram) -> Iterator[RandomProgram]:
        old = [each for each in _operands(program) if _DTYPE_TRAITS.get(each.dtype) == trait]
        for dtype in new:
            changes = {each: replace(each, dtype=dtype) for each in old}
            yield replace(program, inputs=[changes.get(each, each) for each in program.inputs])

    return simplification


def _resized(program: RandomProgram, sizes: Mapping[int, int]) -> RandomProgram:
    return _with_calls(program, lambda call: call.resized(sizes))


def _shorter(*limits: int) -> Simplification:
    """Sizes that were equal stay equal, and those that differed keep their order."""

    def simplification(program: RandomProgram) -> Iterator[RandomProgram]:
        sizes = sorted({size for call in program.calls for shape in call.shapes.values() for size in shape})
        for least in limits:
            longer = (size for size in sizes if size > least)
            yield _resized(program, {size: least + rank for rank, size in enumerate(longer)})

    return simplification


def _with_size(old: int) -> Simplification:
    def simplification(program: RandomProgram) -> Iterator[RandomProgram]:
        for new in (4, 17):
            yield _resized(program, {old: new})

    return simplification


def _with_a_dimension(program: RandomProgram) -> Iterator[RandomProgram]:
    def lifted(call: ProgramCall) -> ProgramCall:
        return replace(call, shapes={name: shape or [4] for name, shape in call.shapes.items()})

    yield _with_calls(program, lifted)


COSTLY: Sequence[tuple[str, Simplification]] = (
    (CUDAGRAPHS, _without_cudagraphs),
    (LATER_CALL, _with_one_call),
    (LATER_CALL, _with_like_calls),
    (DYNAMIC, _static),
    (GRADIENT, _without_gradients),
)
"""Each trait with the way to be rid of it. These make every trial slower, and so go first."""
OTHERS: Sequence[tuple[str, Simplification]] = (
    (_SHARED, _apart),
    (_EXPANDED, _with_layouts([_EXPANDED], CONTIGUOUS, "strided")),
    (_OFFSET, _with_layouts([_OFFSET], CONTIGUOUS, "strided")),
    (_STRIDED, _with_layouts(["transposed", "strided", "channels_last"], CONTIGUOUS)),
    ("float8", _with_dtypes("float8", "float32")),
    ("half", _with_dtypes("half", "float32")),
    ("float64", _with_dtypes("float64", "float32")),
    ("bool", _with_dtypes("bool", "float32", "int64", "int8")),
    ("small_integer", _with_dtypes("small_integer", "float32", "int64")),
    ("integer", _with_dtypes("integer", "float32")),
    *((f"{name}_values", _with_values(name)) for name in reversed(PLAINER_VALUES)),
    (_EMPTY, _with_size(0)),
    (_SCALAR, _with_a_dimension),
    (_SIZE_ONE, _with_size(1)),
    (_LONG, _shorter(5, 17, 33)),
    (_MEDIUM, _shorter(2, 4, 8)),
)
