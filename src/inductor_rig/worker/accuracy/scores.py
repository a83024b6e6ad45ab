"""The accuracy job's use of the comparer: all the tensors of one call, and what they say about each other."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Collection, Iterable, Mapping

import torch

from .. import compare
from ..compare import BLIND, LIMIT, Difference, Errors, Expected, Spread, Tolerance, computable, error_floors
from ..protocol import FAIL_ACCURACY
from ..report import Failure
from ..tensors import STATE_SUFFIXES, comparable, fetch, those_true

_FEW_ELEMENTS = 4096
_ONLY_ROUNDING = 10.0
"""A tensor whose error is this many times its size is 0 on paper."""
_MOST_FROM_PEERS = 256
"""A peer that is off by more error floors than this has cancelled, and says nothing of the others."""
_MANY_PEERS = 8
"""The median of fewer tensors' errors may be that of one odd tensor."""
_MOST_GROWTH = 2.0

Tensors = Mapping[str, Any]


class Mismatch(Failure):
    """The compiled model is wrong, and this is where it shows."""

    def __init__(self, tensor: str, reason: str, call: int = 0, symptom: str = "") -> None:
        super().__init__(FAIL_ACCURACY, reason, symptom)
        self.tensor = tensor
        self.call = call
        """The index of the call that was wrong."""


@dataclass(frozen=True)
class Score:
    value: float
    errors: Errors
    difference: str = ""
    """For a score over the limit: how many elements differ, where, and both values."""

    @property
    def is_beyond_rounding(self) -> bool:
        """Whether a NaN, an infinity or a fill value is missing, extra or flipped."""
        return bool(self.errors.mismatches and not self.errors.are_integers)


def not_finite(tensors: Tensors) -> list[str]:
    """The names of the tensors that hold a NaN or an infinity."""
    floats = {name: computable(tensor) for name, tensor in tensors.items() if tensor.is_floating_point()}
    # A sum is the cheapest way to clear nearly all of them.
    sums = fetch({name: tensor.sum(dtype=torch.float32) for name, tensor in floats.items()})
    doubtful = (name for name, total in sums.items() if not math.isfinite(total))
    return those_true((name, ~floats[name].isfinite().all()) for name in doubtful)


def kind_of(name: str) -> str:
    """The kind of the tensor with this name: `output`, `grad` or `state`."""
    if name.endswith(".grad"):
        return "grad"
    return "state" if name.endswith(STATE_SUFFIXES) else "output"


class ErrorScorer:
    """The reference's tensors for one call, with the error that each may have."""

    def __init__(
        self,
        reference: Tensors,
        eager: Tensors,
        lowest: Any,
        *,
        precision: str = "float64",
        loss_scale: float = 1.0,
        before: Tensors | None = None,
        starts: Tensors | None = None,
        like: ErrorScorer | None = None,
        rounded_floats: Collection[str] = (),
    ) -> None:
        """`lowest` is the job's least precise dtype, and `precision` the reference's, or `eager`.

        Gradients other than the reference's are `loss_scale` times too large. `before` has what the
        tensors that the call writes to held until then. `starts` has the same from eager, for those that
        the previous call left. `like` scores a similar call, whose errors are allowed here too.
        `rounded_floats` are Python's floats such as `loss.item()`, which have only a tensor's digits.
        """
        self._precision, self._loss_scale, self._like = precision, loss_scale, like
        self._devices = {name: tensor.device for name, tensor in reference.items()}
        self._dtypes = {name: eager[name].dtype for name in reference}
        self.expected: dict[str, Expected] = {}
        for name, exact in reference.items():
            tolerance = self._tolerance(lowest, eager[name].dtype)
            dtype = torch.float32 if self._is_scaled(name) or name in rounded_floats else eager[name].dtype
            earlier = before.get(name) if before else None
            self.expected[name] = Expected(exact, dtype, tolerance, before=earlier)
        self._carried_over = frozenset(starts or ())
        self.eager_errors = self._errors(eager, starts or {})
        """Each tensor's errors in the plain eager run."""
        self.yardsticks = dict(self.eager_errors)
        """Each tensor's largest errors in any eager run."""
        self.other_runs: Counter[str] = Counter()
        """For each tensor, how many runs with other roundings its yardstick takes in."""
        # Eager's own tensor takes memory, and is needed only where it has other integers or infinities.
        for name, errors in self.eager_errors.items():
            if errors.departures:
                self.expected[name].eager = self._unscaled(name, eager[name]).clone()
        kinds = ("output", "grad", "state")
        self._typical = {kind: self.relative_error(kind) for kind in kinds}
        self._peers = {kind: self._names_of(kind) for kind in kinds}

    def _tolerance(self, lowest: Any, dtype: Any) -> Tolerance:
        floors = error_floors(lowest, dtype)
        if self._precision == "eager":
            return Tolerance(floors.against_eager, digits=False)
        return Tolerance(floors.model)

    def starts_in(self, previous: Tensors) -> Tensors:
        """Copies of those tensors of the previous call that this call changes further."""
        return {
            name: comparable(previous[name]).clone()
            for name in self._carried_over
            if torch.is_tensor(previous.get(name))
        }

    def add_eager_run(self, tensors: Tensors, starts: Tensors) -> None:
        """Widen the yardsticks of these tensors to the errors of a run with other roundings."""
        for name, errors in self._errors(tensors, starts).items():
            self.yardsticks[name] = self.yardsticks[name].widened(errors)

    def move(self, to_host: bool) -> None:
        """Take every tensor to the host's memory, or back."""
        for name, expected in self.expected.items():
            expected.move("cpu" if to_host else self._devices[name])

    def _is_scaled(self, name: str) -> bool:
        return self._loss_scale != 1 and kind_of(name) == "grad"

    def _unscaled(self, name: str, tensor: Any) -> Any:
        return tensor.float() / self._loss_scale if self._is_scaled(name) else tensor

    def _errors(self, tensors: Tensors, starts: Tensors) -> dict[str, Errors]:
        rows = {
            name: expected.measure(self._unscaled(name, tensors[name]), starts.get(name))
            for name, expected in self.expected.items()
            if name in tensors and tensors[name].shape == expected.exact.shape
        }
        return {name: Errors.of(row) for name, row in fetch(rows).items()}

    def may_jump(self, name: str) -> bool:
        """Whether a rounding can rightly make a large difference to it, as to a slope or an index."""
        return kind_of(name) == "grad" or self.eager_errors[name].are_integers

    def relative_error(self, kind: str) -> float:
        """Eager's typical error among the tensors of a kind, as a share of their size."""
        errors = self.relative_errors(kind)
        if errors and statistics.median_high(errors) > _ONLY_ROUNDING:
            errors = [error for error in errors if error <= _ONLY_ROUNDING]
        return statistics.median_high(errors) if errors else 0.0

    def relative_errors(self, kind: str) -> list[float]:
        """Eager's error on each floating-point tensor of a kind that is not all 0, as a share of its size."""
        return [self.eager_errors[name].values.rms for name in self._names_of(kind)]

    def _names_of(self, kind: str) -> list[str]:
        return [name for name, errors in self.eager_errors.items() if kind_of(name) == kind and errors.size]

    def _has_cancelled(self, name: str) -> bool:
        """Whether eager has lost so many of the tensor's digits that its terms must be far larger than it."""
        most = min(_MOST_FROM_PEERS * self.expected[name].tolerance.floor, BLIND)
        return self.eager_errors[name].values.rms > most

    def _may_be_zero_on_paper(self, name: str) -> bool:
        """Whether it may be 0 in exact arithmetic. One that is merely small has all its digits in eager."""
        is_too_small_to_tell = self.eager_errors[name].size <= self.expected[name].least
        return is_too_small_to_tell or self._precision == "eager" or self._has_cancelled(name)

    def _error_of_peers(self, name: str) -> float:
        """Eager's typical error on tensors of its kind. Of a few, no smaller or cancelled one counts."""
        peers = self._peers[kind_of(name)]
        if len(peers) >= _MANY_PEERS:
            return self._typical[kind_of(name)]
        errors = [
            self.eager_errors[peer].values.rms
            for peer in peers
            if self.eager_errors[peer].judged >= self.eager_errors[name].judged
            and not self._has_cancelled(peer)
        ]
        return statistics.median_high(errors) if errors else 0.0

    def _at_least(self, name: str) -> Spread:
        """What the other tensors say that this one's error may be, where eager's own is less by luck."""
        expected, size = self.expected[name], self.eager_errors[name].size
        share = expected.tolerance.floor
        if expected.exact.numel() < _FEW_ELEMENTS:
            share = max(share, min(self._error_of_peers(name), _MOST_FROM_PEERS * share))
        # A bias before a softmax or a normalisation has a gradient of exactly 0 on paper. What is left
        # is the rounding of a sum whose terms are as large as those of the weight's gradient.
        if name.endswith("bias.grad") and self._may_be_zero_on_paper(name):
            weight = self.eager_errors.get(name[: -len("bias.grad")] + "weight.grad")
            if weight and size < 1e-3 * weight.size:
                share *= weight.size / (size + expected.least)
        allowed = Spread(share, share)
        if self._like and name in self._like.expected and size:
            theirs = self._like.yardsticks[name].values.at_least(self._like._at_least(name))
            thinning = min(1.0, _MOST_GROWTH * self._like.eager_errors[name].size / size)
            allowed = allowed.at_least(Spread(theirs.rms * thinning, theirs.peak * thinning))
        return allowed

    def _score(self, name: str, errors: Errors) -> compare.RuleScore:
        return compare.score(
            errors, self.yardsticks[name], self.expected[name].tolerance, self._at_least(name)
        )

    def score(self, compiled: Tensors, starts: Tensors | None = None) -> dict[str, Score]:
        """Each tensor's score. Other names, shapes, dtypes or devices than eager's are a Mismatch."""
        starts = starts or {}
        forms = {
            name: torch.empty(expected.exact.shape, dtype=self._dtypes[name], device="meta")
            for name, expected in self.expected.items()
        }
        require_same_forms(compiled, forms)
        for name, tensor in compiled.items():
            if tensor.device != self._devices[name]:
                raise Mismatch(name, f"{name} is {tensor.device}; eager gives {self._devices[name]}")
        errors = self._errors(compiled, starts)
        scores = {name: self._score(name, errors[name]) for name in errors}
        wrong = {name: found for name, found in scores.items() if found.value > LIMIT}
        texts = self._describe(compiled, starts, wrong)
        return {name: Score(scores[name].value, errors[name], texts.get(name, "")) for name in scores}

    def rescored(self, name: str, score: Score) -> Score:
        """The same errors against the present yardstick, which can only have grown."""
        value = min(self._score(name, score.errors).value, score.value)
        return replace(score, value=value, difference=score.difference if value > LIMIT else "")

    def _describe(
        self, compiled: Tensors, starts: Tensors, wrong: Mapping[str, compare.RuleScore]
    ) -> dict[str, str]:
        facts = {}
        for name, found in wrong.items():
            worst = self.expected[name].worst(self._unscaled(name, compiled[name]), found, starts.get(name))
            facts.update({(name, field): fact for field, fact in zip(Difference._fields, worst)})
        known, texts = fetch(facts), {}
        for name, found in wrong.items():
            difference = Difference(*(known[name, field] for field in Difference._fields))
            is_eagers = self._precision == "eager" or not math.isfinite(difference.wanted)
            source = "eager" if is_eagers else f"eager in {self._precision}"
            where = difference.describe(compiled[name].shape, found.rule, "the compiled model", source)
            texts[name] = f"{name} differs{where}"
        return texts

    def other_zeros(self, compiled: Tensors) -> list[str]:
        """The outputs and state in which a zero has another sign than in the reference."""

        def flags() -> Iterable[tuple[str, Any]]:
            for name, tensor in compiled.items():
                if tensor.is_floating_point() and kind_of(name) != "grad":
                    ours, theirs = computable(tensor), computable(self.expected[name].exact)
                    yield name, ((ours == 0) & (theirs == 0) & (ours.signbit() != theirs.signbit())).any()

        return those_true(flags())


def require_same_forms(found: Tensors, wanted: Tensors) -> None:
    """Raise a Mismatch unless both have the same names, shapes and dtypes."""
    if odd := sorted(found.keys() ^ wanted.keys()):
        state = "extra" if odd[0] in found else "missing"
        raise Mismatch(odd[0], f"{odd[0]} is {state}, compared with eager")
    for name, tensor in found.items():
        if form := compare.other_form(tensor, wanted[name]):
            raise Mismatch(name, f"{name} {form}")
