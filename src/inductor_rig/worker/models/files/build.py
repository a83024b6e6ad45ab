"""Building a user's model and its calls, from any of the forms that a file may have."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Callable

import torch

from ...accelerator import reseed
from ...compare import identical
from ...job import load_file
from ...parameters.protocol import WorkerRecipe
from ...protocol import SNIPPET
from ...state import tensors_in
from ...tensors import comparable, named_tensors, unwrapped
from ..inputs import LASTING, Inputs, copied_inputs, signature_of
from ..load import CALLS_WITH_STATE, LoadedModel, vary_constants
from ..policy import USERS_MODEL
from ..scope import Scope
from ..users_code import compile_replaced
from .snippets import compiled_subjects

# It keeps signs, zeros, order and symmetry, and stays within [0, 1].
_OTHER_SCALE = 0.8137
_COMPILE_OPTIONS_KEPT = ("dynamic", "fullgraph")


class FunctionModel(torch.nn.Module):  # type: ignore[misc]
    """A function as a model. The modules and parameters that it uses from outside are its children."""

    def __init__(self, function: Callable[..., Any], autocast: tuple[str, Any] | None = None) -> None:
        super().__init__()
        self.function, self.autocast = function, autocast
        used = {"self": getattr(function, "__self__", None), **Scope.of(function).named_values()}
        for name, value in used.items():
            if isinstance(value, (torch.nn.Module, torch.nn.Parameter)):
                child = name.rpartition(".")[2]
                setattr(self, f"{child}_" if hasattr(self, child) else child, value)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self.autocast is None:
            return self.function(*args, **kwargs)
        with torch.autocast(*self.autocast):
            return self.function(*args, **kwargs)

    def train(self, mode: bool = True) -> FunctionModel:
        """The children stay in the mode that the file has put them in."""
        self.training = mode
        return self


def build(recipe: WorkerRecipe, device: str, training: bool) -> LoadedModel:
    if recipe.form == SNIPPET:
        loaded = _from_snippet(recipe.path, recipe.class_name)
    else:
        with compile_replaced():
            loaded = _from_file(load_file(recipe.path), recipe.class_name)
    for tensor in tensors_in(loaded.model):
        # No copy can have the history of a result that the constructor has kept.
        if tensor.grad_fn is not None and tensor._base is None:
            tensor.detach_()
    scope = Scope.of([loaded.model, loaded.all_calls])
    return replace(loaded, scope=scope).converted(device=device)


def _from_snippet(path: str, name: str) -> LoadedModel:
    found = compiled_subjects(path, chosen=name)[name]
    model = FunctionModel(found.subject, found.autocast)
    return LoadedModel(
        model,
        found.calls,
        added_calls=_added_calls(model, found.calls, lambda: found.calls),
        policy=USERS_MODEL,
        is_class_with_inputs=False,
        compile_options={
            name: value for name, value in found.options.items() if name in _COMPILE_OPTIONS_KEPT
        },
    )


def _from_file(module: Any, name: str) -> LoadedModel:
    subject = getattr(module, name)
    has_own_inputs = hasattr(subject, "get_example_inputs")
    reseed()
    if not isinstance(subject, type):
        model = subject if isinstance(subject, torch.nn.Module) else FunctionModel(subject)
    elif has_own_inputs:
        model = subject()
    else:
        model = subject(*getattr(module, "get_init_inputs", tuple)())
    source = model if has_own_inputs else module
    calls = _example_calls(source)
    # Any other constant may be what the model's author wants tested.
    for layer in model.modules():
        if type(layer).__name__.rstrip("123d").endswith("Norm"):
            vary_constants(layer)
    return LoadedModel(
        model,
        calls,
        added_calls=_added_calls(model, calls, lambda: _example_calls(source)),
        policy=USERS_MODEL,
        is_class_with_inputs=has_own_inputs,
    )


def _example_calls(source: Any) -> list[Inputs]:
    """`source` is the model, or else its file."""
    if not hasattr(source, "get_example_calls"):
        getter = "get_example_inputs" if hasattr(source, "get_example_inputs") else "get_inputs"
        return [_as_inputs(getattr(source, getter)(), f"{getter}() must return")]
    calls = source.get_example_calls()
    if not (isinstance(calls, (list, tuple)) and calls):
        raise TypeError(f"get_example_calls() must return a list of one call or more, not {calls!r:.40}")
    return [_as_inputs(call, "each call of get_example_calls() must be") for call in calls]


def _as_inputs(given: Any, rule: str) -> Inputs:
    if not isinstance(given, (tuple, list, dict)):
        raise TypeError(f"{rule} a tuple of arguments, not {type(given).__name__}")
    return ((), given) if isinstance(given, dict) else (tuple(given), {})


def _added_calls(model: Any, calls: list[Inputs], examples: Callable[[], list[Inputs]]) -> list[Inputs]:
    """Calls like the last one but with other values, to make three in all. The rehearsal may drop one."""
    known = [calls[-1]]
    for _ in range(CALLS_WITH_STATE - len(calls)):
        known.append(_with_other_values(model, known, examples))
    return known[1:]


def _with_other_values(model: Any, known: list[Inputs], examples: Callable[[], list[Inputs]]) -> Inputs:
    """The file's own next example, since only it knows which values are valid. A fixed one is scaled."""
    first, candidate = known[0], known[0]
    with contextlib.suppress(Exception):
        again = _on_the_same_objects(examples()[-1], first)
        if signature_of(again) == signature_of(first):
            candidate = again
    if not _have_same_values(candidate, first):
        return candidate
    return copied_inputs(candidate, _OTHER_SCALE ** len(known), kept=model)


def _on_the_same_objects(inputs: Inputs, first: Inputs) -> Inputs:
    """The call with the modules and optimizers of the first one, so that their state is carried over."""
    args = tuple(old if isinstance(old, LASTING) else new for old, new in zip(first[0], inputs[0]))
    kwargs = {name: old if isinstance(old, LASTING) else inputs[1][name] for name, old in first[1].items()}
    return args, kwargs


def _have_same_values(these: Inputs, those: Inputs) -> bool:
    tensors = (map(comparable, unwrapped(named_tensors(call, "")).values()) for call in (these, those))
    return all(identical(this, that).all() for this, that in zip(*tensors))
