"""The sizes and arguments that the generator draws, and the expressions of the table that use them."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import CodeType
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.worker.fuzz.protocol import FLOAT8S, FLOATS, INTEGERS

Shape = tuple[int, ...]

# Around the widths of vectors and warps.
_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 8, 9, 16, 17, 21, 32, 33, 64, 65)
# Long enough for a looped reduction, and then for a split one.
_LONG_SIZES = (129, 300, 1025, 1025, 2048, 2049, 4099, 4099, 8200, 9000, 20000, 33001, 70001)
_MOST_ELEMENTS = 20_000
_PROMOTION_ORDER = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)
_NEITHER_HOLDS_THE_OTHER = {("uint8", "int8"): "int16", ("float16", "bfloat16"): "float32"}


def random_shape(chance: random.Random) -> Shape:
    rank, kind = chance.choices(range(5), (2, 15, 38, 27, 18))[0], chance.random()
    if rank and kind < 0.26:
        shape = [chance.choice(_LONG_SIZES)]
        for _ in range(rank - 1):
            size = chance.choice((1, 2, 2, 3, 4, 17))
            fitting = size if size * math.prod(shape) < 4 * _MOST_ELEMENTS else 1
            shape.insert(0 if chance.random() < 0.75 else len(shape), fitting)
        return tuple(shape)
    shape = [chance.choice(_SIZES) for _ in range(rank)]
    while math.prod(shape) > _MOST_ELEMENTS:
        shape[shape.index(max(shape))] = chance.choice(_SIZES)
    if rank and kind > 0.965:
        shape[chance.randrange(rank)] = 0
    elif rank > 1 and kind > 0.85:
        shape[-2] = shape[-1] = min(shape[-2:])
    return tuple(shape)


def draw_arguments(chance: random.Random, shape: Shape, dtype: str) -> dict[str, Any]:
    """All that a statement may need beside tensors, for a first operand of this shape and dtype."""
    rank = len(shape)
    d = chance.randrange(rank or 1)
    if rank and max(shape) > max(_SIZES) and chance.random() < 0.75:
        d = shape.index(max(shape))
    size = shape[d] if rank else 1
    start, step = chance.randrange(min(size, 3) or 1), chance.choice((1, 1, 2, 3))
    stop = max(size - chance.choice((0, 0, 1, size // 2)), start + 1) if size else 0
    numbers = (0, 1, 2, 3) if dtype == "uint8" else (0, 1, 2, 3, -1, -2)
    return {
        "s": shape,
        "r": rank,
        "d": d,
        "e": chance.choice([other for other in range(rank) if other != d] or [0]),
        "n": size,
        "m": chance.choice(_SIZES),
        "k": chance.randint(1, 3),
        "x": chance.randrange(min(size, 3) or 1),
        "keep": chance.random() < 0.5,
        "start": start,
        "stop": stop,
        "step": step,
        "cut": f"[{':, ' * d}{start}:{stop}:{step}]",
        "number": chance.choice((*numbers, 0.5, 1.0) if dtype in FLOATS else numbers),
        "dtype": chance.choice(
            [other for other in ("float32", *FLOATS, *INTEGERS, "bool") if other != dtype]
        ),
        "float8": chance.choice(FLOAT8S),
    }


def evaluate(expression: str, drawn: Mapping[str, Any], chance: random.Random) -> Any:
    """The value of one of the table's expressions. They were checked to name nothing else than this."""
    try:
        return eval(_compiled(expression), {**_FUNCTIONS, **drawn, "broadcast": partial(_broadcast, chance)})
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The expression {expression!r} of an operator fails for the shape {drawn['s']}: {error}.",
            "Correct it, or leave such shapes out with `where`.",
        ) from error


def evaluate_shape(expression: str, drawn: Mapping[str, Any], chance: random.Random) -> Shape:
    """The value of an expression that has to give a shape."""
    shape = evaluate(expression, drawn, chance)
    if not (isinstance(shape, tuple | list) and all(isinstance(size, int) and size >= 0 for size in shape)):
        raise InputError(
            f"The expression {expression!r} of an operator gives {shape!r} for the shape {drawn['s']}.",
            "Have it give a tuple of whole numbers from 0 up, such as (n,).",
        )
    return tuple(shape)


def promoted(dtypes: Sequence[str]) -> str:
    """The dtype that torch gives for tensors of these, if each has a dimension."""
    if len(set(dtypes)) == 1:
        return dtypes[0]
    ordered = tuple(sorted(set(dtypes), key=_PROMOTION_ORDER.index))
    return _NEITHER_HOLDS_THE_OTHER.get((ordered[-2], ordered[-1]), ordered[-1])


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<operators>", "eval")


def _put(shape: Shape, d: int, size: int) -> Shape:
    return (*shape[:d], size, *shape[d + 1 :])


def _drop(shape: Shape, d: int) -> Shape:
    return (*shape[:d], *shape[d + 1 :])


def _broadcast(chance: random.Random, shape: Shape) -> Shape:
    """A shape that broadcasts to this one, and is mostly the same."""
    if not shape or chance.random() < 0.7:
        return shape
    return _put(shape, chance.randrange(len(shape)), 1) if chance.random() < 0.5 else shape[1:]


_FUNCTIONS = {
    "__builtins__": {"len": len, "range": range, "min": min, "max": max},
    "prod": math.prod,
    "put": _put,
    "drop": _drop,
    "insert": lambda shape, d, size: (*shape[:d], size, *shape[d:]),
    "swap": lambda shape, d, e: _put(_put(shape, d, shape[e]), e, shape[d]),
    "reduced": lambda shape, d, keep: _put(shape, d, 1) if keep else _drop(shape, d),
}
