"""Taking a compiled model through its calls, and judging each against the reference."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, field, replace
from typing import Any, Callable, ContextManager

from ..compare import CLEARLY_RIGHT, LIMIT, score_remark
from ..models.load import LoadedModel
from ..models.model_state import changed, checksums, quiet_state
from ..snapshot import Snapshot
from ..tensors import comparable
from .behaviour import (
    plain_name,
    require_same_gradients_missing,
    require_same_overlaps,
    require_same_python_values,
)
from .calls import Observation, take_calls
from .reference import EagerRuns, ExpectedCall, Reference
from .retrials import Trials, movable_weights, move_weights
from .scores import Mismatch, Score, Tensors
from .yardstick import MOST_RUNS, MOST_RUNS_IN_A_RETRIAL, Scores, doubtful, with_other_roundings

# After the first round, which the audit runs outside any CUDA graph, cudagraphs warm up in one step and
# record in the next. Only the third is a pure replay.
_CUDAGRAPH_STEPS = 3
_ORDINALS = {2: "second", 3: "third"}


@dataclass(frozen=True)
class WorstTensor:
    """The tensor with the highest score, which decides the job."""

    score: float
    tensor: str
    call: int
    reason: str = ""
    """Empty for a pass."""
    symptom: str = ""

    @classmethod
    def of(cls, mismatch: Mismatch) -> WorstTensor:
        return cls(math.inf, mismatch.tensor, mismatch.call, mismatch.reason, mismatch.symptom)


@dataclass
class CompiledCheck:
    """The check of one compiled model against its eager runs.

    `forward` calls `eager.loaded.model` itself, whose state is put back after each round of the calls.
    """

    eager: EagerRuns
    forward: Callable[..., Any]
    cudagraphs: bool = False
    first_execution: Callable[[int], ContextManager[object]] = contextlib.nullcontext
    """Entered around the first compiled step of each call, with that call's index."""
    before_retrial: Callable[[], None] = lambda: None
    """Called once the weights have moved, and before the reference is run again."""
    before_eager_runs: Callable[[], None] = lambda: None
    """Called before eager is run again with other roundings."""
    notes: list[str] = field(default_factory=list)
    """Differences that do not fail."""
    trials: int = 1

    def verdict(self, reference: Reference) -> WorstTensor:
        """`scores` and then `judge`, with a Mismatch as a verdict too."""
        try:
            return self.judge(reference, self.scores(reference))
        except Mismatch as mismatch:
            return WorstTensor.of(mismatch)

    def scores(self, reference: Reference) -> Scores:
        """Each tensor's worst score over rounds of the calls. What no rounding explains is a Mismatch."""
        rounds: list[Scores] = []
        try:
            self._take_rounds(reference, rounds)
        except Mismatch as mismatch:
            # Whatever went wrong before it may be its cause.
            rounds[-1] = self._with_better_yardstick(reference, rounds[-1])
            raise self._first_fault(reference, rounds) or mismatch from None
        worst = {
            key: max((found[key] for found in rounds), key=lambda score: score.value) for key in rounds[0]
        }
        print(_table(reference, worst))
        if any(_is_unsteady(key, rounds) for key in worst):
            raise self._first_fault(reference, rounds) or AssertionError("an unsteady score is a fault")
        return worst

    def _take_rounds(self, reference: Reference, rounds: list[Scores]) -> None:
        """Add each round's scores to `rounds` as they come, so that a Mismatch leaves those before it."""
        loaded = self.eager.loaded
        written = {name for call in reference.calls for name in call.written}
        untouched = checksums(quiet_state(loaded, loaded.inputs), written)

        def take(**options: Any) -> None:
            rounds.append({})
            self._round(reference, scores=rounds[-1], **options)
            rounds[-1] = self._with_better_yardstick(reference, rounds[-1])

        take(is_first=True, untouched=untouched)
        if self.cudagraphs:
            # An added call takes the graph of the call before it, so each round is then two steps of that.
            steps = 2 if len(reference.calls) > len(loaded.calls) else 1
            for _ in range(math.ceil(_CUDAGRAPH_STEPS / steps)):
                take()
        if any(score.value > LIMIT for score in rounds[-1].values()):
            take()
        if len(rounds) > 1:
            self._require_untouched(untouched, 0)

    def _first_fault(self, reference: Reference, rounds: list[Scores]) -> Mismatch | None:
        """The first call that was wrong, in the order in which they ran, unless retrials might excuse it.

        A later round is no fresh start: it meets the graphs that the compiler made for the later calls.
        """
        for found in rounds:
            faults = {
                key: score
                for key, score in found.items()
                if score.value > LIMIT
                and (_is_unsteady(key, rounds) or not self._may_be_chance(reference, key, score))
            }
            if faults:
                worst = self._worst(faults)
                remark = _how_often((worst.call, worst.tensor), rounds)
                return Mismatch(worst.tensor, worst.reason + remark, worst.call)
        return None

    def judge(self, reference: Reference, scores: Scores) -> WorstTensor:
        """The worst tensor, after retrials of those that may be off by chance.

        Retrials move the model's weights, and leave every reference that was made before them stale.
        """
        unclear = {key: score for key, score in scores.items() if score.value > CLEARLY_RIGHT}
        shown = {key: score for key, score in unclear.items() if self._may_be_chance(reference, key, score)}
        certain = {key: score for key, score in unclear.items() if key not in shown and score.value > LIMIT}
        if certain or not shown:
            return self._worst(certain or scores)
        history = {key: Trials((score.value,)) for key, score in shown.items()}
        while suspects := [key for key, trials in history.items() if not trials.is_chance]:
            again = self._retrial(reference, suspects)
            for key in suspects:
                # A tensor that these weights do not give at all counts as wrong.
                score = again.get(key, Score(math.inf, shown[key].errors, f"{key[1]} is missing"))
                history[key] = Trials((*history[key].scores, score.value))
                # A failure is described by the first trial that was wrong.
                if shown[key].value <= LIMIT:
                    shown[key] = score
            if faults := {key: shown[key] for key in suspects if history[key].is_fault}:
                verdict = self._worst(faults)
                count = f"{history[verdict.call, verdict.tensor].wrong} of {self.trials}"
                return replace(verdict, reason=f"{verdict.reason}. It is wrong with {count} sets of weights")
        typical = {key: replace(shown[key], value=trials.typical_score) for key, trials in history.items()}
        return self._worst({**scores, **typical})

    def _may_be_chance(self, reference: Reference, key: tuple[int, str], score: Score) -> bool:
        call, name = key
        loaded = self.eager.loaded
        # Nobody has chosen the values of the second call, so they may lie at any kind of edge.
        may_jump = call >= len(loaded.calls) or reference.calls[call].scorer.may_jump(name)
        return may_jump and not score.is_beyond_rounding and bool(movable_weights(loaded.model))

    def _worst(self, scores: Scores) -> WorstTensor:
        """The highest score. In a failure it is of the first wrong call, whose state the others inherit."""
        if wrong_calls := [call for (call, _), score in scores.items() if score.value > LIMIT]:
            first = min(wrong_calls)
            scores = {(call, name): score for (call, name), score in scores.items() if call == first}
        (call, name), score = max(scores.items(), key=lambda item: item[1].value)
        if score.value <= LIMIT:
            return WorstTensor(score.value, name, call)
        reason = self._mismatch(name, score.difference + score_remark(score.value), call).reason
        return WorstTensor(score.value, name, call, reason)

    def _mismatch(self, name: str, reason: str, call: int, symptom: str = "") -> Mismatch:
        loaded = self.eager.loaded
        number = loaded.call_number(call)
        if call >= len(loaded.calls):
            reason = f"in a {_ORDINALS.get(number, 'further')} call with other values, {reason}"
        elif len(loaded.calls) + len(loaded.refused_calls) > 1:
            reason = f"in call {number}, {reason}"
        return Mismatch(name, reason, call, symptom)

    def _retrial(self, reference: Reference, suspects: list[tuple[int, str]]) -> Scores:
        print(f"trying {len(suspects)} tensors again, with other weights")
        has_integers = any(
            reference.calls[call].scorer.eager_errors[name].are_integers for call, name in suspects
        )
        move_weights(self.eager.loaded.model, seed=-self.trials, keeps_edges=not has_integers)
        self.trials += 1
        self.before_retrial()
        needed = self.eager.loaded.first_calls(1 + max(call for call, _ in suspects))
        again = replace(self.eager, loaded=needed).reference(reference.loss_scale, reference.like)
        scores = {key: score for key, score in self._round(again).items() if key in suspects}
        return self._with_better_yardstick(again, scores, MOST_RUNS_IN_A_RETRIAL)

    def _round(
        self,
        reference: Reference,
        is_first: bool = False,
        untouched: dict[str, Any] | None = None,
        scores: Scores | None = None,
    ) -> Scores:
        """Take all the calls once, and put the state back. The scores also go into `scores`."""
        scores = {} if scores is None else scores
        loaded = self.eager.loaded.first_calls(len(reference.calls))
        snapshot = _snapshot(loaded, reference)
        around = self.first_execution if is_first else contextlib.nullcontext
        steps = take_calls(
            loaded, self.forward, self.eager.training, reference.loss_scale, self.cudagraphs, around
        )
        starts: Tensors = {}
        try:
            for index, seen in enumerate(steps):
                try:
                    found = self._compare(reference.calls[index], seen, starts, is_first)
                except Mismatch as mismatch:
                    raise self._mismatch(mismatch.tensor, mismatch.reason, index, mismatch.symptom) from None
                scores.update({(index, name): score for name, score in found.items()})
                starts = reference.starts_after(index, seen)
                is_last = index + 1 == len(reference.calls)
                if untouched and (is_last or loaded.policy.checks_state_after_each_call):
                    self._require_untouched(untouched, index)
                if self.cudagraphs:
                    snapshot.copy_new_tensors()
        finally:
            snapshot.restore()
        return scores

    def _with_better_yardstick(
        self, reference: Reference, scores: Scores, most_runs: int = MOST_RUNS
    ) -> Scores:
        if doubtful(reference, scores, most_runs):
            self.before_eager_runs()
        return with_other_roundings(self.eager, reference, scores, most_runs)

    def _compare(
        self, expected: ExpectedCall, seen: Observation, starts: Tensors, take_notes: bool
    ) -> dict[str, Score]:
        written = {
            name: comparable(seen.quiet[name]) for name in sorted(expected.written) if name in seen.quiet
        }
        tensors = {**seen.tensors, **written}
        # The job's loss leaves out a model's other outputs, and torch gives zeros for what only they use.
        allows_zeros = self.eager.loaded.has_loss
        require_same_gradients_missing(seen.behaviour, expected.eager, allows_zeros)
        require_same_python_values(seen.behaviour, expected.eager, expected.reference)
        scores = expected.scorer.score(tensors, starts)
        # Wrong values say more than the overlap that may have caused them.
        if all(score.value <= LIMIT or expected.scorer.may_jump(name) for name, score in scores.items()):
            require_same_overlaps(seen.behaviour, expected.eager, expected.reference)
        if take_notes:
            strides = seen.behaviour.strides
            other = [name for name in strides if strides[name] != expected.eager.strides[name]]
            self._note(other, "has other strides than in eager")
            self._note(expected.scorer.other_zeros(tensors), "has zeros of the other sign")
        return scores

    def _require_untouched(self, untouched: dict[str, Any], call: int) -> None:
        loaded = self.eager.loaded
        state = quiet_state(loaded, loaded.inputs)
        if names := changed(untouched, checksums(state, state.keys() - untouched.keys())):
            name = min(names)
            raise self._mismatch(
                name, f"the compiled model changes {plain_name(name)}, and eager does not", call
            )

    def _note(self, names: list[str], text: str) -> None:
        others = f", as do {len(names) - 1} more" if len(names) > 1 else ""
        if names and not any(text in note for note in self.notes):
            self.notes.append(f"{plain_name(names[0])} {text}{others}.")


def _snapshot(loaded: LoadedModel, reference: Reference) -> Snapshot:
    written = {name for call in reference.calls for name in call.written}
    weights = loaded.model.named_parameters()
    return loaded.snapshot([weight for name, weight in weights if f"{name}.parameter" not in written])


def _values_of(key: tuple[int, str], rounds: list[Scores]) -> list[float]:
    return [found[key].value for found in rounds if key in found]


def _is_unsteady(key: tuple[int, str], rounds: list[Scores]) -> bool:
    """Whether a tensor is wrong in one round, and much nearer to right in another."""
    values = _values_of(key, rounds)
    return max(values) > LIMIT and min(values) < max(values) / 2


def _how_often(key: tuple[int, str], rounds: list[Scores]) -> str:
    """A remark where identical steps gave different results, as in a race.

    A step is identical only if the calls before it were right, since it starts from their state.
    """
    identical = [
        found
        for found in rounds
        if key in found and all(score.value <= LIMIT for (call, _), score in found.items() if call < key[0])
    ]
    if not (identical and _is_unsteady(key, identical)):
        return ""
    values = _values_of(key, identical)
    wrong = sum(value >= max(values) / 2 for value in values)
    return f". It is wrong in only {wrong} of {len(values)} identical steps"


def _table(reference: Reference, scores: Scores) -> str:
    """The log's table of scores. The errors are relative, and `allowed` is the largest of any eager run."""
    columns = (
        "score",
        "size",
        "error",
        "eager",
        "allowed",
        "peak",
        "eager peak",
        "allowed peak",
        "runs",
        "call",
    )
    lines = [
        f"against {reference.name}, loss scale {reference.loss_scale:g}, worst first:",
        "".join(f"{column:>13}" for column in columns) + "  tensor",
    ]
    for (call, name), score in sorted(scores.items(), key=lambda item: -item[1].value):
        scorer = reference.calls[call].scorer
        spreads = [
            errors.values for errors in (score.errors, scorer.eager_errors[name], scorer.yardsticks[name])
        ]
        figures = [score.value, score.errors.size]
        figures += [spread.rms for spread in spreads] + [spread.peak for spread in spreads]
        figures += [1 + scorer.other_runs[name], call + 1]
        lines.append("".join(f"{figure:13.3g}" for figure in figures) + f"  {name}")
    return "\n".join(lines)
