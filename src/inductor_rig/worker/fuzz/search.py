"""From a failing program to its causes, each with a name, a stage and a reproducer."""

from __future__ import annotations

import hashlib
import time
from dataclasses import replace
from typing import Iterator, Mapping, Sequence

from ..protocol import FAIL_ACCURACY, FAIL_TO_RUN
from . import source
from .cutting import BackendTrials, Cutter, ProgramCut
from .known_causes import KnownCauses
from .protocol import FOR_SMALL_INTEGERS, PLAIN_OPERATORS, SECONDS_TO_CUT, ProgramCause, RandomProgram
from .traits import of_values, traits_of, without
from .trials import DEVICE_ERROR, Trial

_INDUCTOR = "inductor"
_EARLIER_STAGES = {
    "eager": "dynamo",
    "aot_eager": "aot_autograd",
    "aot_eager_decomp_partition": "decompositions",
}
"""By the backend that stops after it, in the order in which Inductor goes through them."""
_LONGEST_NAME = 100


class CauseSearch:
    def __init__(
        self, trials: BackendTrials, known: KnownCauses, names_for_exceptions: Mapping[str, str]
    ) -> None:
        self._names_for_exceptions = names_for_exceptions
        self._trials, self._known = trials, known
        self._deadline = time.time() + SECONDS_TO_CUT

    def causes_in(self, program: RandomProgram, failure: Trial) -> Iterator[ProgramCause]:
        """Each cause in turn. What one needs is left out to look for the next."""
        waiting = [(program, failure)]
        while waiting:
            program, failure = waiting.pop()
            failing = until_failure(program, failure)
            cause, guilty = self._known_cause(failing, failure) or self._new_cause(failing, failure)
            yield cause
            for rest in self._hidden_by(cause, guilty, program, failure):
                if (trial := self._trials.of(rest)).has_failed:
                    waiting.append((rest, trial))

    def _hidden_by(
        self, cause: ProgramCause, guilty: set[str], program: RandomProgram, failure: Trial
    ) -> Iterator[RandomProgram]:
        """The parts of a program that a cause may have hidden: its other statements, and its later calls.

        Past the deadline nothing is cut, so every statement is guilty of what still fails.
        """
        if not cause.operators and cause.traits and (others := without(program, cause.traits[0])):
            # It may be in every statement, so it is one of its traits that has to go.
            yield from others
            return
        rest = [statement.name for statement in program.statements if statement.name not in guilty]
        if rest and guilty:
            cut = ProgramCut(program, self._trials)
            if not cut.runs_in_eager:
                cut = ProgramCut(until_failure(program, failure), self._trials)
            yield cut.keeping(rest).program
        later_calls = program.calls[failure.call + 1 :]
        if later_calls and of_values(cause.traits):
            yield replace(program, calls=later_calls)

    def accepted_cause(self, accepted: ProgramCause, program: RandomProgram, failure: Trial) -> ProgramCause:
        """The cause of an accepted program that still fails as it did."""
        cause = _cause(accepted.name, program, failure, accepted.traits, self._stage(program, failure))
        return self._completed(cause, program, failure)

    def _known_cause(self, program: RandomProgram, failure: Trial) -> tuple[ProgramCause, set[str]] | None:
        """A cause whose operators, alone and with its traits, fail in this way here too."""
        whole = ProgramCut(program, self._trials)
        for cause in self._known.failing_as(failure.signature):
            suspects = [each for each in program.statements if each.operator in cause.operators]
            if {each.operator for each in suspects} != set(cause.operators):
                continue
            names = {statement.name for statement in suspects or program.statements}
            alone = (whole.keeping(names) if suspects else whole.with_one_plain_statement()).program
            if not (traits_of(alone).issuperset(cause.traits) and self._fails_alike(alone, failure)):
                continue
            # The values of a call that has passed explain nothing.
            failing_call = replace(alone, calls=[alone.calls[self._trials.of(alone).call]])
            if of_values(cause.traits) <= traits_of(failing_call):
                return cause, names
        return None

    def _fails_alike(self, program: RandomProgram, failure: Trial) -> bool:
        return self._trials.of(program).signature == failure.signature

    def _new_cause(self, program: RandomProgram, failure: Trial) -> tuple[ProgramCause, set[str]]:
        backend = self._trials.backend
        # A fault before Inductor is cut down without it, in a tenth of the time.
        quicker = ["aot_eager"] if backend == _INDUCTOR else []
        cut, traits = program, sorted(traits_of(program))
        for trials in map(self._trials.for_cuts, [*quicker, backend]):
            if trials.backend == backend or trials.of(program).signature == failure.signature:
                cutter = Cutter(program, failure, trials, self._deadline)
                cutter.cut()
                if self._fails_alike(cutter.program, failure):
                    cut, traits = cutter.program, cutter.needed_traits
                    break
        failure = self._trials.of(cut) if self._fails_alike(cut, failure) else failure
        cut = until_failure(cut, failure)
        stage = self._stage(cut, failure)
        if failure.status == FAIL_TO_RUN and _operators(cut):
            # An exception says for itself what it is about, and traits would split one fault into several.
            traits = []
        name = self._name(_operators(cut), failure, traits, stage)
        cause = self._known.named(name) or self._completed(
            _cause(name, cut, failure, traits, stage), cut, failure
        )
        return cause, {statement.name for statement in cut.statements}

    def _name(self, operators: Sequence[str], failure: Trial, traits: Sequence[str], stage: str) -> str:
        has_raised = failure.status == FAIL_TO_RUN
        if has_raised and failure.signature != DEVICE_ERROR:
            families = {self._names_for_exceptions.get(operator, operator) for operator in operators}
            operators = sorted(families - {""}) or operators
        ending = [failure.symptom, _digest(failure.signature) if has_raised else stage]
        name = "-".join(["+".join(operators) or "any", *traits, *ending])
        return f"{name[:_LONGEST_NAME]}-{_digest(name)}" if len(name) > _LONGEST_NAME else name

    def _stage(self, program: RandomProgram, failure: Trial) -> str:
        own = self._trials.backend
        stages = list(_EARLIER_STAGES)
        earlier = stages if own == _INDUCTOR else stages[: stages.index(own) if own in stages else 1]
        for backend in earlier:
            if self._trials.for_cuts(backend).of(program).signature == failure.signature:
                return _EARLIER_STAGES[backend]
        return _EARLIER_STAGES.get(own, _INDUCTOR if own == _INDUCTOR else "backend")

    def _completed(self, cause: ProgramCause, program: RandomProgram, failure: Trial) -> ProgramCause:
        """The cause with its reproducer. Other jobs learn of it first, as that takes a while."""
        self._known.add(cause)
        scripts = (self._script(*each, cause.name) for each in self._forms_for_script(program, failure))
        cause = replace(cause, reproducer=next(filter(None, scripts), ""))
        self._known.add(cause)
        return cause

    def _forms_for_script(
        self, program: RandomProgram, failure: Trial
    ) -> Iterator[tuple[RandomProgram, Trial]]:
        """The program, and then the same with other values: unwritten memory differs in a new process."""
        yield program, failure
        if failure.status == FAIL_ACCURACY and "small_integer" in traits_of(program):
            for kind in FOR_SMALL_INTEGERS:
                other = replace(program, calls=[replace(call, values=kind) for call in program.calls])
                if other != program and self._fails_alike(other, failure):
                    yield other, self._trials.of(other)

    def _script(self, program: RandomProgram, failure: Trial, title: str) -> str:
        script = self._trials.sandbox.reproducer(program, failure, title, self._trials.seconds)
        print(self._trials.sandbox.output())
        return script


def until_failure(program: RandomProgram, failure: Trial) -> RandomProgram:
    return replace(program, calls=program.calls[: failure.call + 1])


def uncut_cause(program: RandomProgram, failure: Trial) -> ProgramCause:
    """The cause of a failure that no new process repeats. No other program shares its name."""
    cause = _cause("", until_failure(program, failure), failure, (), stage="")
    return replace(cause, name=f"intermittent-{failure.symptom}-{_digest(cause.program)}")


def _operators(program: RandomProgram) -> list[str]:
    return sorted({statement.operator for statement in program.statements} - PLAIN_OPERATORS.keys())


def _cause(
    name: str, program: RandomProgram, failure: Trial, traits: Sequence[str], stage: str
) -> ProgramCause:
    return ProgramCause(
        name,
        failure.status,
        replace(program, statements=[replace(each, stand_ins=()) for each in program.statements]).to_text(),
        failure.signature,
        failure.description,
        source.readable(program),
        _operators(program),
        traits,
        stage,
        failure.kernels if stage == _INDUCTOR else (),
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
