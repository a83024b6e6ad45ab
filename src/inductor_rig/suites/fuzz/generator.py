"""Growing a random program from a seed.

Shapes, dtypes and aliases follow from the table alone. Torch is never asked, so no stack, device or host can
change a program.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from inductor_rig.suites.fuzz.shapes import (
    Shape,
    draw_arguments,
    evaluate,
    evaluate_shape,
    promoted,
    random_shape,
)
from inductor_rig.suites.fuzz.table import DTYPE_CLASSES, INDICES, MASK, OperatorGroup, placeholders
from inductor_rig.worker.fuzz.protocol import (
    CONTIGUOUS,
    FLOAT8S,
    FLOATS,
    FRACTIONS,
    HUGE,
    LAYOUTS,
    NEW,
    PLAIN_OPERATORS,
    PLAIN_WITNESS,
    RESHAPE,
    SMALL,
    SPECIAL,
    TINY,
    VIEW,
    WHOLE,
    WIDE,
    WRITE,
    ProgramCall,
    ProgramInput,
    ProgramStatement,
    RandomProgram,
    StandIn,
)

_FEWEST_STATEMENTS, _MOST_STATEMENTS = 3, 15
_MOST_ELEMENTS, _MOST_DIMENSIONS, _MOST_INPUTS = 150_000, 5, 8
_MOST_PROPOSALS = 400
_CALLS = 4
_DTYPES = {
    "float32": 40,
    "bfloat16": 9,
    "float16": 7,
    "float64": 3,
    "float8_e4m3fn": 3,
    "float8_e5m2": 2,
    "int64": 7,
    "int32": 5,
    "int16": 2,
    "int8": 7,
    "uint8": 7,
    "bool": 8,
}
_LAYOUT_WEIGHTS = (52, 21, 9, 5, 5, 8)


@dataclass(eq=False)
class _Memory:
    """What a tensor shares with its views."""

    is_exact: bool
    """No rounding has gone into it."""
    is_writable: bool
    has_gradient: bool = False


@dataclass(frozen=True)
class _Variable:
    name: str
    shape: Shape
    dtype: str
    memory: _Memory
    overlaps: bool = False
    """Several of its elements may have one address."""


def generate(seed: int, index: int, groups: Sequence[OperatorGroup]) -> RandomProgram:
    return _Draft(random.Random(f"{seed} {index}"), groups).finished()


class _Draft:
    """A program while it grows."""

    def __init__(self, chance: random.Random, groups: Sequence[OperatorGroup]) -> None:
        self._chance, self._groups = chance, groups
        self._group_of = {name: group for group in groups for name in group.operators}
        self._codes = {name: code for group in groups for name, code in group.operators.items()}
        # Each program favours some groups, so that rare operators also meet each other.
        self._weights = [group.weight * chance.choice((0.3, 1, 1, 4)) for group in groups]
        self._variables: list[_Variable] = []
        self._inputs: list[ProgramInput] = []
        self._statements: list[ProgramStatement] = []
        self._shapes: dict[str, Shape] = {}
        self._layouts: dict[str, str] = {}
        dtype = self._any_dtype()
        self._has_gradients = dtype in FLOATS and self._happens(0.33)
        self._values = self._values_of_calls(dtype)
        first = self._new_input(random_shape(chance), dtype)
        if not self._has_gradients and first.shape and self._happens(0.07):
            self._add_overlapping_input(first)

    def finished(self) -> RandomProgram:
        # A write may bring a copy and a view with it.
        length = self._chance.randint(_FEWEST_STATEMENTS, _MOST_STATEMENTS - 2)
        for _ in range(_MOST_PROPOSALS):
            if len(self._statements) >= length:
                break
            self._propose(self._chance.choices(self._groups, self._weights)[0])
        has_cudagraphs = self._happens(0.05)
        calls = self._calls(has_cudagraphs)
        # A program with fewer kinds of values ends with its first call again.
        calls = [*calls, calls[0]][:_CALLS]
        return RandomProgram(self._inputs, self._statements, calls, self._happens(0.1), has_cudagraphs)

    def _happens(self, share: float) -> bool:
        return self._chance.random() < share

    def _any_dtype(self, among: Sequence[str] = tuple(_DTYPES)) -> str:
        return self._chance.choices(among, [_DTYPES[dtype] for dtype in among])[0]

    def _values_of_calls(self, dtype: str) -> list[str]:
        """The kind of values in each call. Other values cost no compilation, so a program meets several."""
        if dtype not in (*FLOATS, *FLOAT8S):
            return [WHOLE, WIDE, SPECIAL]
        if self._happens(0.3):
            # Sums and products then stay exact, and can go on to operators that need that.
            return [WHOLE, SPECIAL, WHOLE]
        return [WHOLE, FRACTIONS, SPECIAL, self._chance.choice((WIDE, WIDE, TINY, SMALL, HUGE))]

    def _next_name(self) -> str:
        return f"v{len(self._inputs) + len(self._statements)}"

    def _new_input(self, shape: Shape, dtype: str) -> _Variable:
        name, layout = self._next_name(), self._chance.choices(LAYOUTS, _LAYOUT_WEIGHTS)[0]
        has_gradient = self._has_gradients and dtype in FLOATS and (not self._inputs or self._happens(0.7))
        self._inputs.append(ProgramInput(name, dtype, has_gradient))
        self._shapes[name] = shape
        if layout != CONTIGUOUS:
            self._layouts[name] = layout
        memory = _Memory(is_exact=True, is_writable=not self._has_gradients, has_gradient=has_gradient)
        self._variables.append(_Variable(name, shape, dtype, memory, overlaps=layout == "expanded"))
        return self._variables[-1]

    def _add_overlapping_input(self, first: _Variable) -> None:
        views = {"": first.shape, "[:]": first.shape, "[1:]": (max(first.shape[0] - 1, 0), *first.shape[1:])}
        name, view = self._next_name(), self._chance.choice(list(views))
        self._inputs.append(ProgramInput(name, first.dtype, view_of=first.name, view=view))
        self._shapes[name] = views[view]
        self._variables.append(replace(first, name=name, shape=views[view]))

    def _calls(self, has_cudagraphs: bool) -> list[ProgramCall]:
        calls = [
            ProgramCall(number, self._shapes, self._layouts, values)
            for number, values in enumerate(self._values)
        ]
        # A CUDA graph is recorded in the second call, and replayed in the third.
        if has_cudagraphs or self._happens(0.8):
            return calls
        if self._happens(0.5):
            layout = "strided" if self._layouts.get("v0") == "transposed" else "transposed"
            calls[1] = replace(calls[1], layouts={**self._layouts, "v0": layout})
            return calls
        # The third call reuses the graph whose sizes the second has opened.
        longest = max((2, *self._shapes["v0"]))
        return [call.resized({longest: longest + 2 * call.number}) for call in calls]

    def _suits(self, variable: _Variable, group: OperatorGroup) -> bool:
        memory = variable.memory
        if variable.dtype not in DTYPE_CLASSES[group.takes]:
            return False
        return (memory.is_exact or not group.needs_exact) and (group.has_gradient or not memory.has_gradient)

    def _first_operand(self, group: OperatorGroup) -> _Variable | None:
        suited = [variable for variable in self._variables if self._suits(variable, group)]
        if group.effect == WRITE:
            writable = [each for each in suited if each.memory.is_writable and not each.overlaps]
            if suited and not writable and self._has_gradients:
                # Autograd has saved, or may have saved, all that there is.
                self._add(self._group_of["clone"], "clone", {"a": self._chance.choice(suited)}, {})
                writable = self._variables[-1:]
            if writable and self._happens(0.4):
                return self._view_of(self._chance.choice(writable))
            suited = writable
        # Indices and weights are made for one statement, and chains of results are what gets fused.
        made = {tensor.name for tensor in self._inputs[1:] if not tensor.view_of}
        preferred = [variable for variable in suited if variable.name not in made] or suited
        if not suited:
            return None
        return self._chance.choice(preferred[-2:] if self._happens(0.65) else preferred)

    def _view_of(self, base: _Variable) -> _Variable:
        """A new view to write through, or the tensor itself if none fits."""
        views = [group for group in self._groups if group.effect == VIEW and self._suits(base, group)]
        self._propose(self._chance.choices(views, [group.weight for group in views])[0], base)
        last = self._variables[-1]
        return last if last.memory is base.memory and not last.overlaps else base

    def _propose(self, group: OperatorGroup, first: _Variable | None = None) -> None:
        """Add a statement of this group, unless the arguments that are drawn for it do not fit."""
        if (first := first or self._first_operand(group)) is None:
            return
        operator = self._chance.choice(list(group.operators))
        drawn = draw_arguments(self._chance, first.shape, first.dtype)
        if not evaluate(group.where, drawn, self._chance):
            return
        used = set(placeholders(self._codes[operator]))
        shapes = {
            key: evaluate_shape(text, drawn, self._chance)
            for key, text in group.operands.items()
            if key in used
        }
        result = evaluate_shape(group.shape, drawn, self._chance)
        if any(
            math.prod(each) > _MOST_ELEMENTS or len(each) > _MOST_DIMENSIONS
            for each in (result, *shapes.values())
        ):
            return
        if len(self._inputs) + len(shapes) > _MOST_INPUTS + 2:
            return
        operands = {key: self._operand(key, shape, first, group) for key, shape in shapes.items()}
        self._add(group, operator, {"a": first, **operands}, drawn)

    def _operand(self, key: str, shape: Shape, first: _Variable, group: OperatorGroup) -> _Variable:
        """An earlier variable that fits, or a new input."""
        dtypes: Sequence[str] = [{INDICES: "int64", MASK: "bool"}.get(key, first.dtype)]
        # A tensor with no dimensions takes a lesser part in type promotion.
        if group.mixes_dtypes and shape and first.shape and self._happens(0.25):
            dtypes = DTYPE_CLASSES[group.takes]
        fitting = [
            variable
            for variable in self._variables
            if variable.shape == shape
            and variable.dtype in dtypes
            and (variable.memory.is_exact if key in (INDICES, MASK) else self._suits(variable, group))
            and not (group.effect == WRITE and variable.memory is first.memory)
        ]
        if fitting and (len(self._inputs) >= _MOST_INPUTS or self._happens(0.75)):
            return self._chance.choice(fitting)
        variable = self._new_input(shape, self._any_dtype(dtypes))
        if not group.has_gradient:
            self._inputs[-1] = replace(self._inputs[-1], needs_gradient=False)
            variable.memory.has_gradient = False
        return variable

    def _add(
        self, group: OperatorGroup, operator: str, operands: Mapping[str, _Variable], drawn: Mapping[str, Any]
    ) -> None:
        name, first = self._next_name(), operands["a"]
        fields = {**drawn, **{key: variable.name for key, variable in operands.items()}, "out": name}
        if drawn:
            size = f"{first.name}.shape[{drawn['d']}]"
            fields |= {"size": size, "order": f"torch.arange({size}, device={first.name}.device).flip(0)"}

        def spelt(code: str) -> str:
            is_whole = group.effect == WRITE or "{out}" in code
            return (code if is_whole else "{out} = " + code).format_map(fields)

        tensors = [variable for key, variable in operands.items() if key not in (INDICES, MASK)]
        statement = ProgramStatement(
            name,
            operator,
            spelt(self._codes[operator]),
            [variable.name for variable in tensors],
            [operands[key].name for key in (INDICES, MASK) if key in operands],
            group.effect,
            is_returned=self._happens(0.2),
            stand_ins=[
                StandIn(name, spelt(code), witness and spelt(witness))
                for name, code, witness in self._stand_ins(group, operator, fields.keys())
            ],
        )
        self._statements.append(statement)
        self._note_result(statement, group, tensors, drawn or {"s": first.shape})

    def _stand_ins(
        self, group: OperatorGroup, operator: str, fields: Set[str]
    ) -> Iterator[tuple[str, str, str]]:
        """The name, the code and the witness's code of each, the plainest first."""
        if group.effect != WRITE and operator not in PLAIN_OPERATORS:
            yield from ((name, code, PLAIN_WITNESS) for name, code in PLAIN_OPERATORS.items())
        if group.plain and group.plain[0] != operator:
            plain, *witnesses = (name for name in group.plain if name != operator)
            code, witness = self._codes[plain], self._codes[witnesses[0]] if witnesses else ""
            if fields >= {*placeholders(code), *placeholders(witness)}:
                yield plain, code, witness

    def _note_result(
        self,
        statement: ProgramStatement,
        group: OperatorGroup,
        tensors: Sequence[_Variable],
        drawn: Mapping[str, Any],
    ) -> None:
        first, dtype = tensors[0], _result_dtype(group, tensors, drawn)
        has_fractions = dtype in FLOATS and not {WHOLE, SPECIAL}.issuperset(self._values)
        rounds = group.rounds == "always" or (group.rounds == "fractions" and has_fractions)
        is_exact = not rounds and all(variable.memory.is_exact for variable in tensors)
        has_gradient = dtype in FLOATS and any(variable.memory.has_gradient for variable in tensors)
        # A write would be undefined after a reshape, and could spoil what autograd has saved.
        if group.effect == RESHAPE or (self._has_gradients and group.effect in (NEW, WRITE)):
            for variable in tensors:
                variable.memory.is_writable = False
        if self._has_gradients:
            for variable in self._variables:
                variable.memory.is_writable &= variable.name not in statement.selectors
        if group.effect == WRITE:
            first.memory.is_exact, first.memory.has_gradient = is_exact, has_gradient
            return
        shape = evaluate_shape(group.shape, drawn, self._chance)
        if group.effect == NEW:
            is_writable = not self._has_gradients or statement.operator == "clone"
            result = _Variable(statement.name, shape, dtype, _Memory(is_exact, is_writable, has_gradient))
        else:
            overlaps = first.overlaps or evaluate(group.overlaps, drawn, self._chance)
            result = _Variable(statement.name, shape, dtype, first.memory, overlaps)
        self._variables.append(result)


def _result_dtype(group: OperatorGroup, tensors: Sequence[_Variable], drawn: Mapping[str, Any]) -> str:
    dtype = promoted([variable.dtype for variable in tensors])
    if group.gives in ("dtype", "float8"):
        return str(drawn[group.gives])
    if group.gives == "sum":
        return dtype if dtype in FLOATS else "int64"
    return dtype if group.gives == "same" else group.gives
