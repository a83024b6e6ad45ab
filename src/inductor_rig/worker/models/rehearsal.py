"""Trying a user's model eagerly on a copy, to learn how it has to be run and checked.

A file does not say whether its step runs backward itself, writes state, or is meant to raise.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..protocol import EAGER_FAIL_TO_RUN
from ..report import Failure, failure_of, may_be_out_of_memory
from ..state import reachable
from ..tensors import comparable, named_tensors, named_values, unwrapped
from .inputs import Inputs
from .load import CALLS_WITHOUT_STATE, LoadedModel, RefusedCall
from .model_state import buffers_and_inputs, changed, gradient_leaves, python_values, quiet_state
from .step import PRECISIONS, Precision, forward_of, seed_call

_MOST_DRIFT = 0.1
"""Between the outputs of two eager runs, as a share of their size. Atomic sums move them far less."""
_SAMPLE = 4096


@dataclass
class _Seen:
    """What one run of the calls has shown. It ends at the first call that raises."""

    error: Exception | None = None
    failed_call: int = 0
    runs_backward: bool = False
    """The step itself has stored a gradient."""
    takes_gradients: bool = False
    """It has differentiated by a weight or an input, whether or not it has stored the result."""
    writes_weights: bool = False
    has_differentiable_output: bool = False
    backward_works: bool = True
    writes_state: bool = False
    python_state: list[dict[str, Any]] = field(default_factory=list)
    """The outputs and the state after each call, other than tensors."""
    samples: list[Any] = field(default_factory=list)
    """Some values of each floating-point output."""


@dataclass(frozen=True)
class Rehearsal:
    precision: Precision
    device: str
    training: bool
    """The job's mode."""

    def settled(self, loaded: LoadedModel) -> LoadedModel:
        """The model with all that its runs have shown."""
        loaded = replace(loaded, keeps_autograd=self.training)
        loaded, seen = self._without_refused_calls(loaded)
        if not loaded.calls or _fails_in_a_given_call(loaded, seen):
            return loaded
        again = self._run(loaded)
        _require_repeatable_outputs(seen, again)
        loaded = _without_unrepeatable_values(loaded, seen, again)
        if self.training:
            loaded = self._with_something_to_differentiate(loaded, seen)
        if seen.writes_state:
            return replace(loaded, writes_state=True)
        return loaded.first_calls(max(len(loaded.calls), CALLS_WITHOUT_STATE))

    def _without_refused_calls(self, loaded: LoadedModel) -> tuple[LoadedModel, _Seen]:
        seen = self._run(loaded)
        while _fails_in_a_given_call(loaded, seen):
            if not loaded.keeps_autograd:
                # A step that differentiates something itself cannot run under `no_grad`.
                with_autograd = replace(loaded, keeps_autograd=True)
                again = self._run(with_autograd)
                if again.error is None or again.failed_call > seen.failed_call:
                    loaded, seen = with_autograd, again
                    continue
            if not self._is_refusal(loaded, seen):
                break
            loaded = _without_call(loaded, seen)
            if not loaded.calls:
                break
            seen = self._run(loaded)
        return loaded, seen

    def _is_refusal(self, loaded: LoadedModel, seen: _Seen) -> bool:
        """Whether eager rejects the call itself, and does not merely lack the memory or a kernel for it."""
        error = seen.error
        assert error is not None
        lacks_kernel = isinstance(error, NotImplementedError) or "not implemented for" in str(error)
        if lacks_kernel or may_be_out_of_memory(error):
            return False
        if self.precision.name == "float32":
            return True
        in_float32 = replace(self, precision=PRECISIONS["float32"])._run(loaded, widened_to=torch.float32)
        return type(in_float32.error) is type(error) and in_float32.failed_call == seen.failed_call

    def _with_something_to_differentiate(self, loaded: LoadedModel, seen: _Seen) -> LoadedModel:
        """The model as it is trained: the job runs backward unless the step does, or there is no gradient."""
        if seen.runs_backward:
            return replace(loaded, needs_backward=False)
        if seen.has_differentiable_output:
            return loaded
        if gradient_leaves(loaded, loaded.inputs):
            has_optimizer = any(isinstance(value, torch.optim.Optimizer) for value in reachable(loaded.state))
            trains_itself = has_optimizer or seen.takes_gradients or seen.writes_weights
            return replace(loaded, needs_backward=not trains_itself)
        inputs = [
            tensor for tensor in named_tensors(loaded.all_calls, "").values() if tensor.is_floating_point()
        ]
        for tensor in inputs:
            tensor.requires_grad_()
        again = self._run(loaded)
        if again.error is None and again.has_differentiable_output and again.backward_works:
            return loaded
        for tensor in inputs:
            tensor.requires_grad_(False)
        note = "It has no weights and its inputs get no gradient, so training checks only its forward pass."
        return replace(loaded, needs_backward=False, notes=(*loaded.notes, note))

    def _run(self, loaded: LoadedModel, widened_to: Any = None) -> _Seen:
        seen, copy = _Seen(), loaded.copy(widened_to)
        for index, inputs in enumerate(copy.all_calls):
            seed_call(index)
            try:
                with copy.scope.entered():
                    output = self._call(copy, inputs, seen)
            except Exception as error:
                seen.error, seen.failed_call = error.with_traceback(None), index
                break
            state = _whole_state(copy, inputs)
            written = changed(_whole_state(loaded, loaded.all_calls[index]), state)
            seen.writes_state |= bool(written)
            seen.writes_weights |= any(name.endswith(".parameter") for name in written)
            outputs = unwrapped(named_values(output, "output"))
            values = {**state, **outputs, **python_values(copy, inputs, output)}
            seen.python_state.append(
                {name: value for name, value in values.items() if not torch.is_tensor(value)}
            )
            seen.samples += [
                _sample(value)
                for value in outputs.values()
                if torch.is_tensor(value) and value.is_floating_point()
            ]
        return seen

    def _call(self, copy: LoadedModel, inputs: Inputs, seen: _Seen) -> Any:
        stored: list[Any] = []
        taken: list[Any] = []
        leaves = [
            leaf for leaf in gradient_leaves(copy, inputs).values() if not torch.nn.parameter.is_lazy(leaf)
        ]
        hooks = [leaf.register_post_accumulate_grad_hook(stored.append) for leaf in leaves]
        hooks += [leaf.register_hook(taken.append) for leaf in leaves]
        with torch.set_grad_enabled(copy.keeps_autograd):
            output = forward_of(copy.model, self.precision, self.device)(*inputs[0], **inputs[1])
        for hook in hooks:
            hook.remove()
        seen.takes_gradients |= bool(taken)
        if stored:
            seen.runs_backward = seen.writes_state = True
        ends = [tensor for tensor in named_tensors(output, "").values() if tensor.requires_grad]
        seen.has_differentiable_output |= bool(ends)
        if self.training and ends and not seen.runs_backward:
            try:
                torch.autograd.backward(ends, [torch.ones_like(end) for end in ends])
            except RuntimeError:
                seen.backward_works = False
        return output


def _sample(tensor: Any) -> Any:
    values = comparable(tensor).flatten()
    return values[:: len(values) // _SAMPLE | 1].cpu().double().nan_to_num(0, 0, 0)


def _require_repeatable_outputs(first: _Seen, second: _Seen) -> None:
    """Fail a model whose eager outputs differ between two runs.

    A reference that differs from eager by chance would excuse any error of the compiler.
    """
    these, those = (torch.cat([torch.zeros(0), *seen.samples]) for seen in (first, second))
    if these.shape == those.shape and (these - those).norm() <= _MOST_DRIFT * these.norm():
        return
    raise Failure(
        EAGER_FAIL_TO_RUN,
        "two eager runs from the same state and seed give different outputs, so there is nothing to compare "
        "with. Does the model use a generator function, the time, or random numbers without a seed?",
    )


def _without_unrepeatable_values(loaded: LoadedModel, first: _Seen, second: _Seen) -> LoadedModel:
    """Leave out the Python values that differ between two eager runs, such as the time that a call took."""
    names: set[str] = set()
    for these, those in zip(first.python_state, second.python_state):
        names |= changed(these, those) | changed(those, these)
    if not names:
        return loaded
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    note = f"Not compared, as eager does not repeat them: {min(names).replace('.attribute', '')}{others}."
    return replace(loaded, unrepeatable=frozenset(names), notes=(*loaded.notes, note))


def _whole_state(loaded: LoadedModel, inputs: Inputs) -> dict[str, Any]:
    return {
        **buffers_and_inputs(loaded, inputs),
        **quiet_state(loaded, inputs),
        **python_values(loaded, inputs),
    }


def _fails_in_a_given_call(loaded: LoadedModel, seen: _Seen) -> bool:
    return seen.error is not None and seen.failed_call < len(loaded.calls)


def _without_call(loaded: LoadedModel, seen: _Seen) -> LoadedModel:
    """The model with the failed call set apart. The added calls are like the last one, and go with it."""
    assert seen.error is not None
    index = seen.failed_call
    refused = RefusedCall(
        loaded.calls[index], index, loaded.call_number(index), failure_of(seen.error, "").reason
    )
    return replace(
        loaded,
        calls=[*loaded.calls[:index], *loaded.calls[index + 1 :]],
        added_calls=() if index + 1 == len(loaded.calls) else loaded.added_calls,
        refused_calls=(*loaded.refused_calls, refused),
    )
