"""A random program, and the cause that it is cut down to. Both sides import it, so it needs no torch."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence

from ..protocol import Record, to_json

SUITE = "fuzz"
SECONDS_TO_CUT = 600.0
"""After this long, a failing program is cut no further."""

# What a statement does with the memory of its first operand.
NEW, VIEW, WRITE = "new", "view", "write"
RESHAPE = "reshape"
"""It gives a view or a copy, as the strides allow, and torch leaves open which."""

FLOATS = ("float32", "bfloat16", "float16", "float64")
FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
SMALL_INTEGERS = ("int8", "uint8", "int16")
INTEGERS = ("int64", "int32", *SMALL_INTEGERS)

# What the inputs of a call can be filled with.
WHOLE, SPECIAL, FRACTIONS, WIDE = "whole", "special", "fractions", "wide"
TINY, SMALL, HUGE = "tiny", "small", "huge"
POSITIVE, NEGATIVE = "positive", "negative"
FOR_SMALL_INTEGERS = (WIDE, POSITIVE, NEGATIVE)
"""The kinds that are tried while cutting down, as zeros and ties let a kernel be right by luck."""
CONTIGUOUS = "contiguous"
LAYOUTS = (CONTIGUOUS, "transposed", "strided", "offset", "expanded", "channels_last")

PLAIN_OPERATORS = {"clone": "{a}.clone()", "add_one": "{a} + 1"}
"""They stand in for a statement whose own operator does not matter, and are left out of a cause's name."""
PLAIN_WITNESS = "{a}.masked_fill({a} == 2, 1)"


@dataclass(frozen=True)
class ProgramInput(Record):
    name: str
    dtype: str
    needs_gradient: bool = False
    view_of: str = ""
    """The earlier input whose memory it shares."""
    view: str = ""
    """What follows that input's name, such as `[1:]`."""

    omits_defaults = True


@dataclass(frozen=True)
class ProgramCall(Record):
    number: int
    """It decides which numbers are drawn, which therefore stay when another call is dropped."""
    shapes: Mapping[str, Sequence[int]]
    layouts: Mapping[str, str] = field(default_factory=dict)
    """Of the inputs that are not contiguous."""
    values: str = WHOLE

    omits_defaults = True

    def values_of(self, tensor: ProgramInput) -> str:
        """The kind of values that this input gets. Only floats can take every kind."""
        if tensor.dtype in (*FLOATS, *FLOAT8S):
            return self.values
        signs = (POSITIVE,) if tensor.dtype == "uint8" else (POSITIVE, NEGATIVE)
        return self.values if tensor.dtype in INTEGERS and self.values in (WIDE, *signs) else WHOLE

    def resized(self, sizes: Mapping[int, int]) -> ProgramCall:
        """The call with each of these sizes replaced, in every input."""
        shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in self.shapes.items()}
        return replace(self, shapes=shapes)


@dataclass(frozen=True)
class StandIn(Record):
    """A plainer operator, which takes a statement's place if the fault does not depend on its operator."""

    operator: str
    code: str
    witness: str
    """The code of an unrelated operator, which has to fail as well. Otherwise the plain one may have a
    fault of its own, which would hide the first. Empty where the plain one is a part of the statement."""


@dataclass(frozen=True)
class ProgramStatement(Record):
    name: str
    """The variable that it assigns. A write assigns none, and has the name only to be told apart."""
    operator: str
    code: str
    operands: Sequence[str]
    selectors: Sequence[str] = ()
    """The indices and masks that it reads beside its operands."""
    effect: str = NEW
    is_returned: bool = False
    """Even if a later statement reads it."""
    stand_ins: Sequence[StandIn] = ()
    """The plainest first."""

    omits_defaults = True

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.operands, *self.selectors)


@dataclass(frozen=True)
class RandomProgram(Record):
    inputs: Sequence[ProgramInput]
    statements: Sequence[ProgramStatement]
    calls: Sequence[ProgramCall]
    is_dynamic: bool = False
    has_cudagraphs: bool = False
    """It is compiled into CUDA graphs, if the job has them."""

    omits_defaults = True

    def to_text(self) -> str:
        return json.dumps(to_json(self), separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> RandomProgram:
        """Raises ValueError, KeyError or TypeError if `to_text` did not write it."""
        stored = json.loads(text)
        statements = [
            ProgramStatement.of({**each, "stand_ins": list(map(StandIn.of, each.get("stand_ins", ())))})
            for each in stored["statements"]
        ]
        inputs, calls = (
            list(map(ProgramInput.of, stored["inputs"])),
            list(map(ProgramCall.of, stored["calls"])),
        )
        return cls.of({**stored, "inputs": inputs, "statements": statements, "calls": calls})


@dataclass(frozen=True)
class ProgramCause(Record):
    """One fault, as the smallest program that shows it."""

    name: str
    status: str
    program: str
    """A `RandomProgram` as text."""
    signature: str = ""
    """How it fails, without what differs from one program to the next."""
    description: str = ""
    code: str = ""
    """The program's inputs and statements, for people to read."""
    operators: Sequence[str] = ()
    traits: Sequence[str] = ()
    """What the fault needs beside those operators, such as `small_integer` or `gradient`."""
    stage: str = ""
    kernels: Sequence[str] = ()
    reproducer: str = ""
    """The text of a script that was seen to show the fault. Empty if none did."""

    omits_defaults = True


@dataclass(frozen=True)
class FuzzParameters(Record):
    program: str
    """A `RandomProgram` as text."""
    seconds: float
    """After this long, one run of the program is a hang."""
    configuration: str
    """The same for the jobs that can share the causes which they find."""
    accepted: Mapping[str, Any] | None = None
    """The fields of the accepted `ProgramCause` whose program this is."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that a reproducer has to set. None of them is a secret."""
    users_operators: Sequence[str] = ()
    names_for_exceptions: Mapping[str, str] = field(default_factory=dict)
    """The operators that an exception is not named after, each with its family or else with no name."""
