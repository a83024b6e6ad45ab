"""Cutting a failing program down to the fewest statements, the plainest operators and the fewest traits.

Programs with one fault should all come to the same operators and traits, as those name the cause.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Collection, Sequence

from ..explain.protocol import WRONG_VALUES
from ..explain.reduce import Reduction
from ..explain.standalone.compiled import Fault
from ..protocol import SKIP
from . import traits
from .oracle import GRADIENT
from .protocol import (
    CONTIGUOUS,
    FOR_SMALL_INTEGERS,
    NEW,
    PLAIN_OPERATORS,
    PLAIN_WITNESS,
    SMALL_INTEGERS,
    ProgramInput,
    ProgramStatement,
    RandomProgram,
)
from .running import TensorForm
from .sandbox import Sandbox
from .source import CALLS_WITH_OTHER_ARGUMENTS
from .trials import Trial

_LEAST_SECONDS_FOR_A_HANG = 15.0
_DRAWS_OF_EACH_KIND = 4


class BackendTrials:
    """Runs programs with one backend, each only once."""

    def __init__(self, sandbox: Sandbox, backend: str, seconds: float) -> None:
        self.sandbox, self.backend, self.seconds = sandbox, backend, seconds
        self._done: dict[str, Trial] = {}

    def of(self, program: RandomProgram) -> Trial:
        text = program.to_text()
        if text not in self._done:
            self._done[text] = self.sandbox.trial(program, self.backend, self.seconds)
        return self._done[text]

    def for_cuts(self, backend: str) -> BackendTrials:
        """Trials that wait less long, since each cut that still hangs takes all the time it has."""
        return BackendTrials(
            self.sandbox, backend, min(self.seconds, max(self.seconds / 4, _LEAST_SECONDS_FOR_A_HANG))
        )


@dataclass(frozen=True)
class ProgramCut:
    """A program, as the reducer takes it."""

    program: RandomProgram
    trials: BackendTrials

    @property
    def operations(self) -> Sequence[ProgramStatement]:
        return self.program.statements

    @property
    def names(self) -> list[str]:
        return [statement.name for statement in self.operations]

    def keeping(self, names: Collection[str]) -> ProgramCut:
        """Only these statements. What they read from others becomes an input of the same form."""
        program = self.program
        kept = [replace(each, is_returned=False) if len(names) == 1 else each for each in self.operations]
        kept = [statement for statement in kept if statement.name in names]
        read = {name for statement in kept for name in statement.reads}
        read |= {tensor.view_of for tensor in program.inputs if tensor.name in read}
        inputs = [tensor for tensor in program.inputs if tensor.name in read]
        forms = {name: found for name, found in self._forms.items() if name in read and name not in names}
        inputs += [ProgramInput(name, own[0].dtype, own[0].needs_gradient) for name, own in forms.items()]
        calls = []
        for position, call in enumerate(program.calls):
            shapes = {**call.shapes, **{name: own[position].shape for name, own in forms.items()}}
            layouts = {**call.layouts, **{name: own[position].layout for name, own in forms.items()}}
            calls.append(
                replace(
                    call,
                    shapes={name: list(shape) for name, shape in shapes.items() if name in read},
                    layouts={
                        name: layout
                        for name, layout in layouts.items()
                        if name in read and layout != CONTIGUOUS
                    },
                )
            )
        return replace(self, program=replace(program, inputs=inputs, statements=kept, calls=calls))

    def with_one_plain_statement(self) -> ProgramCut:
        """The same calls of a program that only adds 1 to what this one reads first."""
        first = self.operations[0]
        plain = _plain_statement(first.name, first.operands[0], PLAIN_OPERATORS["add_one"])
        return replace(self, program=replace(self.program, statements=[plain])).keeping([first.name])

    @property
    def runs_in_eager(self) -> bool:
        return bool(self._forms)

    @property
    def kinds_of_values(self) -> list[str]:
        """Those that its statements read in the last call, and any that are plainer. The plainest first."""
        read = {name for statement in self.operations for name in statement.operands}
        own = self.program.calls[-1].values
        results = [forms[-1] for name, forms in self._forms.items() if name in read]
        kinds = {own, *traits.PLAINER_VALUES[own], *(kind for result in results for kind in result.values)}
        dtypes = {tensor.dtype for tensor in self.program.inputs} | {result.dtype for result in results}
        if dtypes.intersection(SMALL_INTEGERS):
            kinds.update(FOR_SMALL_INTEGERS)
        return [kind for kind in traits.PLAINER_VALUES if kind in kinds]

    @cached_property
    def _forms(self) -> dict[str, list[TensorForm]]:
        return self.trials.sandbox.forms(self.program, self.trials.seconds) or {}


class Cutter:
    """Cuts one failure down. Afterwards `program` is the smallest that fails in the same way."""

    def __init__(
        self, program: RandomProgram, failure: Trial, trials: BackendTrials, deadline: float
    ) -> None:
        self._trials = trials
        cut, fault = ProgramCut(program, trials), Fault(failure.signature, math.inf, "")
        self._reduction = Reduction(cut, fault, self._judge, math.inf, deadline)
        self._needed: set[str] = set()
        self._kinds_of_values = cut.kinds_of_values if failure.symptom in (WRONG_VALUES, GRADIENT) else []

    @property
    def program(self) -> RandomProgram:
        return self._telling_draw(self._program)[0]

    @property
    def _program(self) -> RandomProgram:
        return self._reduction.graph.program

    @property
    def needed_traits(self) -> list[str]:
        """Those without which it passed. What eager itself needs, as `&` needs integers, is none."""
        present = traits.traits_of(self.program)
        # Plainer values were tried first, in the draws or as simplifications.
        return sorted(traits.narrowest((self._needed & present) | traits.of_values(present)))

    def cut(self) -> None:
        self._simplify(traits.COSTLY)
        self._reduction.drop_operations()
        # Each of these can make another possible, as when a plainer operator takes any dtype.
        before = None
        while before != self._program and self._reduction.has_time:
            before = self._program
            self._needed.clear()
            self._attempt(
                self._with_statements([replace(each, is_returned=False) for each in before.statements])
            )
            self._bypass_statements()
            self._take_plainer_operators()
            self._simplify([*traits.COSTLY, *traits.OTHERS])
            self._reduction.drop_operations()
            self._take_plain_producers()

    def _judge(self, cut: ProgramCut) -> Fault | None:
        trial = self._trial(cut.program)
        return Fault(trial.signature, math.inf, "") if trial.has_failed else None

    def _trial(self, program: RandomProgram) -> Trial:
        return self._telling_draw(program)[1]

    def _telling_draw(self, program: RandomProgram) -> tuple[RandomProgram, Trial]:
        """The program with the plainest draw of its inputs that fails, and how it ends.

        A few small numbers can be right by luck, and a statement may only have supplied a fraction or a NaN.
        A name would then get an operator or a trait too many.
        """
        if len(program.calls) > 1 or not self._kinds_of_values:
            return program, self._trials.of(program)
        [call] = program.calls
        numbers = [call.number + draw * CALLS_WITH_OTHER_ARGUMENTS for draw in range(_DRAWS_OF_EACH_KIND)]
        calls = [
            replace(call, number=number, values=kind) for kind in self._kinds_of_values for number in numbers
        ]
        trial = self._trials.of(replace(program, calls=calls))
        if not trial.has_failed:
            return program, trial
        drawn = replace(program, calls=[calls[trial.call]])
        # A failure after the first draw may be one of later calls.
        return drawn, self._trials.of(drawn) if trial.call else trial

    def _attempt(self, program: RandomProgram) -> bool:
        is_worth_it = program != self._program and self._reduction.has_time
        return is_worth_it and self._reduction.attempt(ProgramCut(program, self._trials))

    def _with_statements(self, statements: Sequence[ProgramStatement]) -> RandomProgram:
        cut = ProgramCut(replace(self._program, statements=statements), self._trials)
        return cut.keeping(cut.names).program

    def _bypass_statements(self) -> None:
        """Let the readers of a result read its operand instead, as where a view of a view is not needed."""
        for name in reversed(ProgramCut(self._program, self._trials).names):
            statements = self._program.statements
            old = next(statement for statement in statements if statement.name == name)
            if any(name in statement.reads for statement in statements):
                others = (statement for statement in statements if statement is not old)
                self._attempt(
                    self._with_statements([_reading(each, name, old.operands[0]) for each in others])
                )

    def _take_plainer_operators(self) -> None:
        """First for all statements at once, since a fault may need two that are alike. Then for each."""
        names = ProgramCut(self._program, self._trials).names
        for operator in PLAIN_OPERATORS if len(names) > 1 else ():
            self._stand_in(operator, names)
        for statement in reversed(self._program.statements):
            for stand_in in statement.stand_ins:
                self._stand_in(stand_in.operator, [statement.name])

    def _stand_in(self, operator: str, names: Collection[str]) -> None:
        def changed(as_witness: bool) -> RandomProgram:
            statements = self._program.statements
            return self._with_statements(
                [
                    _as_operator(each, operator, as_witness) if each.name in names else each
                    for each in statements
                ]
            )

        self._attempt_with_witness(changed(as_witness=False), changed(as_witness=True))

    def _take_plain_producers(self) -> None:
        """A fault may need a tensor that the program has computed, and not care by which operator."""
        for statement in self._program.statements:
            is_read = any(statement.name in other.operands for other in self._program.statements)
            if is_read and statement.effect == NEW and statement.operator not in PLAIN_OPERATORS:
                cut = ProgramCut(self._program, self._trials)
                rest = cut.keeping(set(cut.names) - {statement.name}).program
                plain = _computing(rest, statement.name, PLAIN_OPERATORS["add_one"])
                self._attempt_with_witness(plain, _computing(rest, statement.name, PLAIN_WITNESS))

    def _attempt_with_witness(self, plainer: RandomProgram, witness: RandomProgram) -> None:
        if plainer == self._program or not self._reduction.has_time:
            return
        if not self._reduction.survives(ProgramCut(plainer, self._trials)):
            return
        if self._reduction.survives(ProgramCut(witness, self._trials)) or self._trial(witness).status == SKIP:
            self._attempt(plainer)

    def _simplify(self, simplifications: Sequence[tuple[str, traits.Simplification]]) -> None:
        for trait, simplification in simplifications:
            if trait not in traits.traits_of(self._program):
                continue
            for simpler in simplification(self._program):
                if simpler == self._program or not self._reduction.has_time:
                    continue
                if self._attempt(simpler):
                    break
                if self._trial(simpler).status != SKIP:
                    self._needed.add(trait)


def _as_operator(statement: ProgramStatement, operator: str, as_witness: bool) -> ProgramStatement:
    """The statement with this stand-in, if it has one. From there it can only get plainer still."""
    stand_in = next((each for each in statement.stand_ins if each.operator == operator), None)
    if stand_in is None:
        return statement
    code = stand_in.witness if as_witness and stand_in.witness else stand_in.code
    reads = set(re.findall(r"\bv\d+\b", code))
    return replace(
        statement,
        operator=operator,
        code=code,
        operands=[name for name in statement.operands if name in reads],
        selectors=[name for name in statement.selectors if name in reads],
        effect=NEW if operator in PLAIN_OPERATORS else statement.effect,
        stand_ins=statement.stand_ins[: statement.stand_ins.index(stand_in)],
    )


def _plain_statement(result: str, operand: str, code: str) -> ProgramStatement:
    """A statement with this code, whose operator is in no cause's name."""
    return ProgramStatement(result, "add_one", f"{result} = {code.format(a=operand)}", [operand])


def _computing(program: RandomProgram, name: str, code: str) -> RandomProgram:
    """The program with a first statement that reads this input, and whose result the others read instead."""
    # No statement of a generated program has so high a number.
    result = f"v{100 + int(name[1:])}"
    first = _plain_statement(result, name, code)
    return replace(
        program, statements=[first, *(_reading(each, name, result) for each in program.statements)]
    )


def _reading(statement: ProgramStatement, old: str, new: str) -> ProgramStatement:
    def renamed(text: str) -> str:
        return re.sub(rf"\b{old}\b", new, text)

    return replace(
        statement,
        code=renamed(statement.code),
        operands=list(map(renamed, statement.operands)),
        selectors=list(map(renamed, statement.selectors)),
        stand_ins=[
            replace(each, code=renamed(each.code), witness=renamed(each.witness))
            for each in statement.stand_ins
        ],
    )
