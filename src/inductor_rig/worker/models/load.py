"""A model with its calls, and building one from a recipe."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

import torch
from torch.nn.parameter import is_lazy

from .. import torch_names
from ..accelerator import reseed
from ..parameters.protocol import WorkerRecipe
from ..snapshot import Snapshot
from ..state import TensorCopier, deep_copy, reachable, replace_tensors, tensors_in
from ..tensors import named_tensors
from .inputs import Inputs
from .policy import SHIPPED_MODEL, CheckPolicy
from .scope import Scope

CALLS_WITHOUT_STATE = 2
"""The second call has other values, which show what the compiler has wrongly made a constant."""
CALLS_WITH_STATE = 3
"""Dynamo compiles again for the second call when a number has changed, and the third reuses that graph."""

_BUILDERS = {
    "huggingface": "huggingface",
    "timm": "timm_models",
    "file": "files.build",
    "llm": "llm.build",
    "hub": "hub.build",
    "lowbit": "lowbit.build",
}
"""The module whose `build` makes the models of each source. Each needs its own packages."""


@dataclass(frozen=True)
class RefusedCall:
    """A call in which eager raises. It is tried on its own, and the other calls are compared without it."""

    inputs: Inputs
    after: int
    """How many of the other calls come before it."""
    number: int
    """Its place among all the calls that the file gives, from 1."""
    reason: str


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    calls: Sequence[Inputs]
    """One model takes them in order, with its state carried over. They may share objects, such as a cache."""
    added_calls: Sequence[Inputs] = ()
    """They follow, and are like the last of `calls` with other values. Eager may refuse them."""
    has_loss: bool = False
    """Whether the first output is a loss."""
    policy: CheckPolicy = SHIPPED_MODEL
    scope: Scope = field(default_factory=Scope)
    refused_calls: Sequence[RefusedCall] = ()
    needs_backward: bool = True
    """In training, whether the job runs a backward pass after each call."""
    keeps_autograd: bool = False
    """Whether a call that the job does not differentiate still runs with gradients enabled."""
    writes_state: bool = False
    """Whether its rehearsal has seen a step change anything."""
    is_class_with_inputs: bool = True
    """The job converts such a model as `Module.to` does. Of any other it converts the variables in the scope
    too, but leaves the floating-point types other than float32, which its author has chosen."""
    unrepeatable: frozenset[str] = frozenset()
    """The names of the Python values in its outputs and state that differ between two eager runs."""
    stop_rounding: Callable[[Any], None] | None = None
    """Makes a copy of the model compute without rounding its activations to 8 bits."""
    compile_options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments for `torch.compile`."""
    compiling_calls: int | None = None
    """How many of the first calls may compile anything. Default: all."""
    notes: Sequence[str] = ()
    revision: str | None = None
    """The hub's commit of a pretrained model."""

    @property
    def inputs(self) -> Inputs:
        return self.calls[0]

    @property
    def all_calls(self) -> list[Inputs]:
        return [*self.calls, *self.added_calls]

    @property
    def state(self) -> list[Any]:
        """All that a step can change."""
        return [self.model, self.calls, self.added_calls, self.scope.values()]

    @property
    def batch_size(self) -> int:
        shapes = (
            tensor.shape for tensor in named_tensors(self.calls[:1], "").values() if not tensor.is_nested
        )
        return next((int(shape[0]) for shape in shapes if shape), 1)

    def first_calls(self, count: int) -> LoadedModel:
        added = max(count - len(self.calls), 0)
        return replace(self, calls=self.calls[:count], added_calls=self.added_calls[:added])

    def call_number(self, index: int) -> int:
        """The place of `all_calls[index]` among the calls as the user counts them, from 1."""
        return index + 1 + sum(refused.after <= index for refused in self.refused_calls)

    def snapshot(self, left_out: Sequence[Any] = (), device: str | None = None) -> Snapshot:
        refused = [call.inputs for call in self.refused_calls]
        return Snapshot([self.model, self.all_calls, refused], self.scope, left_out, device)

    def copy(self, at_least: Any = None, widens_complex: bool = True) -> LoadedModel:
        """A copy of the whole state, whose steps leave this one alone.

        With the dtype `at_least` it is a more exact model: narrower tensors are widened, and a quantized
        model keeps its weights' values but no longer rounds its activations.
        """

        def widen(dtype: Any) -> Any:
            return dtype if dtype.is_complex and not widens_complex else torch.promote_types(dtype, at_least)

        state = self.state
        copier = TensorCopier(state, widen if at_least else None, dequantizes=bool(at_least))
        model, calls, added_calls, values = deep_copy(state, copier)
        copier.update_labels([calls, added_calls])
        if at_least and self.stop_rounding:
            self.stop_rounding(model)
        scope = Scope(self.scope.variables, values)
        return replace(self, model=model, calls=calls, added_calls=added_calls, scope=scope)

    def converted(self, dtype: Any = None, device: str | None = None) -> LoadedModel:
        """The model and its inputs, converted in place. Integer, complex and float8 types stay."""

        def new_dtype(old: Any) -> Any:
            return dtype if self.is_class_with_inputs or old == torch.float32 else old

        state = self.state
        copier = TensorCopier(state, new_dtype if dtype else None, device)
        optimizers = [part for part in reachable(state) if isinstance(part, torch.optim.Optimizer)]
        holders = [self.model, self.scope.values()] if self.is_class_with_inputs else self.model
        staying = _not_to_convert(holders, self.all_calls, optimizers)
        trained = {
            id(tensor)
            for optimizer in optimizers
            for group in optimizer.param_groups
            for tensor in group["params"]
        }

        def convert(tensor: Any) -> Any:
            new = tensor if id(tensor) in staying else copier.converted(tensor)
            if new is tensor or not (id(tensor) in trained or isinstance(tensor, torch.nn.Parameter)):
                return new
            # An optimizer or a hook knows a weight by its identity.
            tensor.grad, tensor.data = None, new.detach()
            tensor.grad = new.grad
            return tensor

        self.model._apply(copier.converted)
        staying |= {id(tensor) for tensor in (*self.model.parameters(), *self.model.buffers())}
        calls, added_calls, values, _ = replace_tensors((*state[1:], optimizers), convert)
        self.scope.assign(values)
        copier.update_labels([calls, added_calls])
        return replace(self, calls=calls, added_calls=added_calls)


def _not_to_convert(holders: Any, inputs: Any, optimizers: Sequence[Any]) -> set[int]:
    """The ids of the optimizers' counters, and of the other tensors that only `holders` have."""
    states = [state for optimizer in optimizers for state in optimizer.state.values()]
    counters = [state.get("step") for state in states]
    rates = [group.get("lr") for optimizer in optimizers for group in optimizer.param_groups]
    moving = set(map(id, tensors_in([inputs, optimizers])))
    return (set(map(id, tensors_in(holders))) - moving) | set(map(id, [*counters, *rates]))


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    builder = importlib.import_module(f".{_BUILDERS[recipe.source]}", __package__)
    reseed()
    loaded: LoadedModel = builder.build(recipe, device, training)
    loaded.model.train(training)
    for module in loaded.model.modules():
        # In training these branch on a random number before each layer, even at a rate of 0, and Dynamo
        # answers by leaving the whole stack of layers uncompiled. Their children stay in training mode.
        if hasattr(module, "layerdrop"):
            module.training = False
    return loaded


def switch_off_dropout(model: Any) -> list[tuple[Any, str, float]]:
    """Set every dropout rate to 0. Returns the owner, the name and the value of each rate that was not."""
    rates = []
    for module in model.modules():
        if isinstance(module, torch_names.DROPOUT.get()):
            rates.append((module, "p", module.p))
        for owner in (module, getattr(module, "config", None)):
            found = getattr(owner, "__dict__", {}).items()
            rates += [
                (owner, name, rate) for name, rate in found if "drop" in name and isinstance(rate, float)
            ]
    for owner, name, _ in rates:
        setattr(owner, name, 0.0)
    return [(owner, name, rate) for owner, name, rate in rates if rate]


def vary_constants(model: Any) -> None:
    """Add noise to each constant weight.

    Fresh biases are 0 and scales 0 or 1, so a compiler could drop them, or whole branches, unnoticed.
    """
    floats = (weight for weight in model.parameters() if weight.is_floating_point())
    parameters = [weight.detach() for weight in floats if not is_lazy(weight) and weight.numel() > 1]
    if not parameters:
        return
    constant = torch.stack([weight.min() == weight.max() for weight in parameters]).tolist()
    for parameter, is_constant in zip(parameters, constant):
        if is_constant:
            parameter.add_(torch.randn_like(parameter), alpha=0.02)


def batch_norms(model: Any) -> list[Any]:
    return [layer for layer in model.modules() if isinstance(layer, torch_names.BATCH_NORM.get())]


def added_call_count(model: Any, training: bool) -> int:
    """How many calls to add to a shipped model's one. Its only state is what batch norms keep in training."""
    return (CALLS_WITH_STATE if training and batch_norms(model) else CALLS_WITHOUT_STATE) - 1
