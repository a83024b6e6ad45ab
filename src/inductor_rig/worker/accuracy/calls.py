"""Taking a model through its calls, and seeing all that a caller could see after each."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, Callable, ContextManager, Iterator

import torch

from ..models.inputs import Inputs
from ..models.load import LoadedModel
from ..models.model_state import (
    buffers_and_inputs,
    gradient_leaves,
    public_variables,
    python_values,
    quiet_state,
)
from ..models.step import ModelStep, begin_step, projection, seed_call
from ..tensors import comparable
from .aliasing import overlapping_pairs
from .behaviour import EARLIER, Behaviour
from .scores import kind_of

_MOST_OF_A_LATER_GRADIENT = 2**18
"""How many elements are kept. Whole gradients for each call would not fit beside the largest models."""


@dataclass(frozen=True)
class Observation:
    """All that a caller can see after one step."""

    tensors: dict[str, Any]
    """The outputs, buffers and inputs themselves, which the next call may change, and the gradients."""
    quiet: dict[str, Any]
    """The rest of the state, as `quiet_state` gives it."""
    numbers: frozenset[str]
    """The outputs that are Python's own numbers."""
    floats: frozenset[str]
    """The state that is Python's own floats."""
    behaviour: Behaviour


def take_calls(
    loaded: LoadedModel,
    forward: Callable[..., Any],
    training: bool,
    loss_scale: float = 1.0,
    cudagraphs: bool = False,
    around: Callable[[int], ContextManager[object]] = contextlib.nullcontext,
) -> Iterator[Observation]:
    """What each step leaves. It runs inside `around(index)`, and with `training` has a backward pass."""
    step = ModelStep(loaded, forward, training, projection, loss_scale)
    earlier: dict[str, Any] = {}
    for index, inputs in enumerate(loaded.all_calls):
        seed_call(index)
        begin_step()
        is_cut = training and index >= len(loaded.calls) and not loaded.policy.compares_whole_later_gradients
        with around(index), _cutting_gradients(loaded.model) if is_cut else contextlib.nullcontext():
            output = step(inputs)
        observation = _observe(step, inputs, output, earlier)
        # A CUDA graph overwrites its outputs in the next step, as documented.
        if loaded.policy.keeps_previous_outputs and not cudagraphs:
            outputs = step.outputs(output)
            earlier = {
                EARLIER + name: value.detach() for name, value in outputs.items() if torch.is_tensor(value)
            }
        del output
        if training:
            # Nor may a copy of the model take along gradients that live in a CUDA graph's memory.
            for leaf in gradient_leaves(loaded, inputs).values():
                leaf.grad = None
        if is_cut:
            # The zeros that stand for a missing gradient are still whole.
            tensors = observation.tensors
            tensors.update(
                {name: _first_columns(tensors[name]) for name in observation.behaviour.missing_gradients}
            )
        yield observation
        observation.tensors.clear()


def _observe(step: ModelStep, inputs: Inputs, output: Any, earlier: dict[str, Any]) -> Observation:
    loaded = step.loaded
    outputs, gradients = step.outputs(output), step.gradients(inputs)
    found = {**outputs, **gradients, **buffers_and_inputs(loaded, inputs)}
    quiet = quiet_state(loaded, inputs)
    everything = {
        name: value for name, value in {**found, **quiet, **earlier}.items() if torch.is_tensor(value)
    }
    tensors = {name: comparable(value) for name, value in found.items()}
    if not step.training:
        # These are the step's own, and its next call may add to them.
        tensors.update({name: tensors[name].clone() for name in gradients})
    behaviour = Behaviour(
        overlapping_pairs(everything),
        {name: _telling_strides(tensor) for name, tensor in tensors.items() if kind_of(name) == "output"},
        frozenset(name for name, leaf in gradient_leaves(loaded, inputs).items() if leaf.grad is None),
        python_values(loaded, inputs, output),
        public_variables(loaded),
    )
    numbers = frozenset(name for name, value in outputs.items() if not torch.is_tensor(value))
    floats = frozenset(name for name, value in quiet.items() if isinstance(value, float))
    return Observation(tensors, quiet, numbers, floats, behaviour)


@contextlib.contextmanager
def _cutting_gradients(model: Any) -> Iterator[None]:
    """Cut each large gradient as soon as it is stored, so that the whole ones are never all held at once."""

    def cut(weight: Any) -> None:
        # A compiled graph calls this hook for a weight that it does not use, too.
        if weight.grad is not None:
            weight.grad.data = _first_columns(weight.grad).clone()

    large = [weight for weight in model.parameters() if weight.numel() > _MOST_OF_A_LATER_GRADIENT]
    with contextlib.ExitStack() as hooks:
        for weight in large:
            if weight.requires_grad:
                hooks.enter_context(weight.register_post_accumulate_grad_hook(cut))
        yield


def _first_columns(gradient: Any) -> Any:
    """All of a small gradient. A large one keeps all its rows, since most of an embedding's are zero."""
    if gradient.dim() < 2 or gradient.numel() <= _MOST_OF_A_LATER_GRADIENT:
        return gradient
    return gradient[:, : max(gradient.shape[1] * _MOST_OF_A_LATER_GRADIENT // gradient.numel(), 1)]


def _telling_strides(tensor: Any) -> tuple[int, ...]:
    return tuple(stride for size, stride in zip(tensor.shape, tensor.stride()) if size > 1)
