"""Running a model eagerly, at its own precision and a higher one, to learn what the compiler must give."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any, Collection, Iterator, Sequence

import torch

from ..accelerator import Accelerator
from ..compare import computable, error_floors, identical
from ..float64 import is_rounded_float
from ..models.load import LoadedModel
from ..models.model_state import buffers_and_inputs, changed, quiet_state
from ..models.step import PRECISIONS, Precision, forward_of, seed_call
from ..protocol import EAGER_FAIL_TO_RUN
from ..report import Failure, blamed_as, failure_of, may_be_out_of_memory
from ..state import reachable, tensors_in
from ..tensors import comparable, those_true
from .behaviour import Behaviour
from .calls import Observation, take_calls
from .liberties import CompilersLiberties
from .scores import ErrorScorer, Tensors, kind_of, not_finite

_LOSS_SCALES = [2.0**power for power in range(18, -12, -2)]
_MOST_KEPT_WIDE = 1 << 16
"""A reference tensor with more elements is kept in float32."""
_LEAST_DTYPE_FILL = 6e4
"""Below the largest number of float16, which is the least that `finfo` gives a mask as its fill."""


@dataclass(frozen=True)
class ExpectedCall:
    scorer: ErrorScorer
    written: frozenset[str]
    """The parameters and attributes that eager has written to."""
    eager: Behaviour
    reference: Behaviour


@dataclass(frozen=True)
class Reference:
    """All that the compiled side is compared with. No tensor of it is read during a compiled step."""

    calls: Sequence[ExpectedCall]
    name: str
    """`float64`, `float32` or `eager`."""
    loss_scale: float
    like: Reference | None = None
    notes: Sequence[str] = ()
    reserved: int = 0
    """The most memory that the allocator had taken when the reference was done."""
    eager_peak: int = 0

    def move(self, to_host: bool) -> None:
        """Take every tensor to the host's memory, or back. They must be back before anything is scored."""
        for call in self.calls:
            call.scorer.move(to_host)

    def starts_after(self, index: int, seen: Observation) -> Tensors:
        """Copies of what call `index` has left in the state that the next call changes further."""
        if index + 1 == len(self.calls):
            return {}
        return self.calls[index + 1].scorer.starts_in({**seen.quiet, **seen.tensors})


@dataclass(frozen=True)
class _Run:
    """What each call left, in copies that no later call changes."""

    name: str
    calls: list[Observation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    random_calls: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class EagerRuns:
    """The eager runs of one model. Each is on a copy of the whole state, so `loaded` stays as it is."""

    loaded: LoadedModel
    precision: Precision
    training: bool
    device: str
    alone: bool = True
    """Whether the job has the GPU alone. If not, running out of memory does not lower the reference."""

    @blamed_as(EAGER_FAIL_TO_RUN)
    def reference(self, loss_scale: float | None = None, like: Reference | None = None) -> Reference:
        """What each call should give. `like` is the reference of the same calls without dropout."""
        accelerator, higher_runs = Accelerator(self.device), self._higher_runs()
        # The widest run comes first, while nothing else is held.
        higher = next(higher_runs, None)
        reserved = accelerator.peak_reserved()
        accelerator.reset_peak()
        scale = loss_scale or self._loss_scale()
        eager = self._run(self.precision, scale)
        peak = accelerator.peak()
        for index in range(len(self.loaded.calls)):
            self._require_something_to_compare(eager.calls[index], index)
        while higher:
            if calls := self._against(higher, eager, scale, like):
                return Reference(calls, higher.name, scale, like, eager.notes + higher.notes, reserved, peak)
            higher.calls.clear()
            higher = next(higher_runs, None)
        unscaled = [replace(seen, tensors=_unscaled(seen.tensors, scale)) for seen in eager.calls]
        calls = self._expected(_Run("eager", unscaled), eager, scale, like)
        return Reference(calls, "eager", scale, like, eager.notes, reserved, peak)

    def _run(self, precision: Precision, loss_scale: float = 1.0, widens_complex: bool = True) -> _Run:
        is_higher = precision is not self.precision
        copy = self.loaded.copy(precision.weights if is_higher else None, widens_complex)
        run, accelerator = _Run(precision.name), Accelerator(self.device)
        steps = take_calls(copy, forward_of(copy.model, precision, self.device), self.training, loss_scale)
        state = quiet_state(copy, copy.inputs)
        first = {name: (value, value._version) for name, value in state.items() if torch.is_tensor(value)}
        written: set[str] = set()
        for index, inputs in enumerate(self.loaded.all_calls):
            try:
                seen = next(steps)
            except Exception as error:
                if index < len(self.loaded.calls) or may_be_out_of_memory(error):
                    raise
                number, reason = self.loaded.call_number(index), failure_of(error, "").reason
                run.notes.append(f"There is no call {number}, as eager refuses it: {reason}")
                break
            random_state = accelerator.random_state()
            seed_call(index)
            if accelerator.random_state() != random_state:
                run.random_calls.append(index)
            # A value that a later call changes back is still compared.
            written |= changed(quiet_state(self.loaded, inputs), seen.quiet) | _rewritten(first, seen.quiet)
            run.calls.append(_kept(seen, written & seen.quiet.keys(), is_higher))
        return run

    def _higher_runs(self) -> Iterator[_Run]:
        """A run at each precision above the job's at which the model works, the highest first."""
        for name in ("float64",) if self.precision.name == "float32" else ("float64", "float32"):
            liberties = CompilersLiberties()
            context = liberties if self.loaded.policy.allows_liberties else contextlib.nullcontext()
            if run := self._try(name, context):
                run.notes.extend(liberties.notes())
                yield run
            if liberties.dropped_casts and (run := self._try(name, contextlib.nullcontext())):
                yield run

    def _try(self, name: str, context: Any) -> _Run | None:
        # A model that casts its activations to complex64 runs only with weights of that type.
        has_complex = any(tensor.is_complex() for tensor in tensors_in(self.loaded.state))
        for widens_complex in (True, False) if has_complex else (True,):
            try:
                with context:
                    return self._run(PRECISIONS[name], widens_complex=widens_complex)
            except Exception as error:
                if may_be_out_of_memory(error) and not self.alone:
                    raise
                print(f"no {name} reference: {failure_of(error, '').reason}")
        return None

    def _loss_scale(self) -> float:
        """The factor for the loss, without which small gradients would vanish in float16."""
        if self.training and self.precision.lowest == torch.float16:
            for scale in _LOSS_SCALES:
                if self._survives(self.loaded.copy(), scale):
                    # Less than eager survives, so that the compiled side has room to round differently.
                    return scale / 4
        return 1.0

    def _survives(self, copy: LoadedModel, loss_scale: float) -> bool:
        steps = take_calls(copy, forward_of(copy.model, self.precision, self.device), True, loss_scale)
        for index in range(len(copy.all_calls)):
            try:
                seen = next(steps)
            except Exception:
                # The job does without an added call that eager refuses.
                if index < len(copy.calls):
                    raise
                break
            if "grad" in map(kind_of, not_finite(seen.tensors)):
                return False
        return True

    def _against(self, higher: _Run, eager: _Run, scale: float, like: Reference | None) -> list[ExpectedCall]:
        """What each call should give, or nothing if `higher` cannot serve as the reference."""
        for theirs, ours in zip(higher.calls, eager.calls):
            if _shapes(theirs) != _shapes(ours):
                print(f"no {higher.name} reference: it gives other shapes")
                return []
            odd = not_finite(theirs.tensors)
            if those_true((name, _loses_numbers(theirs.tensors[name], ours.tensors[name])) for name in odd):
                print(f"no {higher.name} reference: it is not finite where eager is")
                return []
        calls = self._expected(higher, eager, scale, like)
        if self._draws_other_numbers(eager, [call.scorer for call in calls]):
            print(f"no {higher.name} reference: it draws other random numbers")
            return []
        return calls

    def _draws_other_numbers(self, eager: _Run, scorers: list[ErrorScorer]) -> bool:
        """Whether the reference has drawn other random numbers than eager, and so would excuse any error."""
        loaded, floor = self.loaded, error_floors(self.precision.lowest).against_eager
        held = reachable(loaded.state) if loaded.policy.may_draw_own_numbers else ()
        if not (eager.random_calls or any(isinstance(value, torch.Generator) for value in held)):
            return False
        if max(scorer.relative_error("output") for scorer in scorers) >= 4 * floor:
            return True
        # The numbers may reach only one result of several, as the sample beside its mean and variance.
        errors = (
            error
            for scorer in scorers
            for kind in ("output", "state")
            for error in scorer.relative_errors(kind)
        )
        return loaded.policy.may_draw_own_numbers and any(error >= 16 * floor for error in errors)

    def _expected(
        self, reference: _Run, eager: _Run, scale: float, like: Reference | None
    ) -> list[ExpectedCall]:
        calls: list[ExpectedCall] = []
        previous: Tensors = {}
        for index, (theirs, ours) in enumerate(zip(reference.calls, eager.calls)):
            first = quiet_state(self.loaded, self.loaded.all_calls[index])
            # What only one side has changed still has its first value on the other.
            wanted, found = {**first, **theirs.quiet}, {**first, **ours.quiet}
            written = frozenset(
                name
                for name in (*theirs.quiet, *ours.quiet)
                if name in wanted
                and name in found
                and comparable(wanted[name]).shape == comparable(found[name]).shape
            )
            # What the reference has written is a copy already.
            exact = {
                name: theirs.quiet[name] if name in theirs.quiet else comparable(first[name]).clone()
                for name in sorted(written)
            }
            exact = {**theirs.tensors, **exact}
            eagers = {**ours.tensors, **{name: comparable(found[name]) for name in sorted(written)}}
            rounded_floats = {
                name for name in ours.floats & written if is_rounded_float(eagers[name], exact[name])
            }
            before, carried_over = self._before(exact, rounded_floats, calls)
            scorer = ErrorScorer(
                exact,
                eagers,
                self.precision.lowest,
                precision=reference.name,
                loss_scale=scale,
                before=before,
                starts={name: previous[name] for name in carried_over},
                like=self._similar_scorer(like, calls),
                rounded_floats=rounded_floats,
            )
            calls.append(ExpectedCall(scorer, written, ours.behaviour, theirs.behaviour))
            previous = eagers
        return calls

    def _similar_scorer(self, like: Reference | None, done: list[ExpectedCall]) -> ErrorScorer | None:
        """The scorer whose errors are also allowed in the call after those that are `done`, if any."""
        index = len(done)
        if like:
            # The same call without dropout.
            return like.calls[index].scorer if index < len(like.calls) else None
        is_added_call = index >= len(self.loaded.calls)
        return done[0].scorer if is_added_call else None

    def _before(
        self, exact: Tensors, rounded_floats: Collection[str], done: list[ExpectedCall]
    ) -> tuple[Tensors, set[str]]:
        """What the floating-point state that a call changes held after the calls that are `done`.

        With it come the names of the tensors that it takes over from the last of those calls.
        """

        def state_for(inputs: Any) -> dict[str, Any]:
            return {**quiet_state(self.loaded, inputs), **buffers_and_inputs(self.loaded, inputs)}

        untouched = state_for(self.loaded.all_calls[len(done)])
        carried_over = {}
        if done:
            # An input that the call before did not share starts afresh.
            earlier = state_for(self.loaded.all_calls[len(done) - 1])
            for name, expected in done[-1].scorer.expected.items():
                if kind_of(name) == "state" and untouched.get(name) is earlier.get(name):
                    carried_over[name] = expected.exact
        before = {}
        for name, value in {**untouched, **carried_over}.items():
            is_exact_float = isinstance(value, float) and name not in rounded_floats
            if name in exact and (torch.is_tensor(value) or is_exact_float):
                tensor = comparable(value)
                if tensor.is_floating_point() and tensor.shape == exact[name].shape:
                    before[name] = tensor
        names = changed(before, {name: exact[name] for name in before})
        copies = {name: before[name] if name in carried_over else before[name].clone() for name in names}
        return copies, carried_over.keys() & names

    def _require_something_to_compare(self, seen: Observation, index: int) -> None:
        def require(is_met: object, reason: str) -> None:
            if not is_met:
                place = f" in call {self.loaded.call_number(index)}" if len(self.loaded.calls) > 1 else ""
                raise Failure(EAGER_FAIL_TO_RUN, f"there is nothing to compare{place}: {reason}")

        results = {name: tensor for name, tensor in seen.tensors.items() if kind_of(name) == "output"}
        results = {name: tensor for name, tensor in results.items() if name not in seen.numbers} or results
        if not results:
            state = changed(buffers_and_inputs(self.loaded, self.loaded.calls[index]), seen.tensors)
            results = {**{name: seen.tensors[name] for name in state}, **seen.quiet}
        require(results, "the model returns no tensor and changes none")
        results = {name: tensor for name, tensor in results.items() if tensor.numel()}
        require(results, "what the model returns has no elements")
        floats = {name: tensor for name, tensor in results.items() if tensor.is_floating_point()}
        finite = those_true((name, computable(tensor).isfinite().any()) for name, tensor in floats.items())
        require(finite or not floats, f"eager gives only NaN or infinity in {next(iter(floats), '')}")
        gradients = {name: tensor for name, tensor in seen.tensors.items() if kind_of(name) == "grad"}
        if odd := not_finite(gradients):
            numbers = (
                (name, computable(tensor).nan_to_num(0, 0, 0).any()) for name, tensor in gradients.items()
            )
            require(those_true(numbers), f"eager gives only NaN or infinity in {odd[0]}")


def _loses_numbers(higher: Any, eager: Any) -> Any:
    """Whether the reference is not finite where eager has a number that is no mask's fill."""
    return ((computable(eager).abs() < _LEAST_DTYPE_FILL) & ~computable(higher).isfinite()).any()


def _rewritten(first: dict[str, tuple[Any, int]], state: dict[str, Any]) -> set[str]:
    """The names of the tensors that were written to, even with the very values that were there."""
    kept = ((name, *first[name]) for name in state.keys() & first.keys())
    return {name for name, tensor, version in kept if state[name] is not tensor or tensor._version != version}


def _kept(seen: Observation, written: Collection[str], is_higher: bool) -> Observation:
    """A copy that no later call changes.

    It empties `seen` as it goes, so that the wide and the narrow gradients are never all held at once.
    """

    def copy(name: str, tensor: Any) -> Any:
        narrow = _narrowed(name, tensor) if is_higher else tensor
        return narrow if narrow is not tensor or kind_of(name) == "grad" else tensor.clone()

    tensors = {name: copy(name, seen.tensors.pop(name)) for name in list(seen.tensors)}
    return replace(
        seen, tensors=tensors, quiet={name: copy(name, comparable(seen.quiet[name])) for name in written}
    )


def _shapes(seen: Observation) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in seen.tensors.items()}


def _narrowed(name: str, tensor: Any) -> Any:
    """A large float64 tensor in float32, which halves the memory and rounds far below the job's floor.

    State that a step has changed stays as it is, since the change may be below one such rounding.
    """
    if tensor.dtype != torch.float64 or tensor.numel() <= _MOST_KEPT_WIDE:
        return tensor
    narrow = tensor.float()
    if kind_of(name) == "state" and not identical(narrow, tensor).all():
        return tensor
    return narrow


def _unscaled(tensors: dict[str, Any], scale: float) -> dict[str, Any]:
    return {
        name: tensor.float() / scale if kind_of(name) == "grad" and scale != 1 else tensor
        for name, tensor in tensors.items()
    }
