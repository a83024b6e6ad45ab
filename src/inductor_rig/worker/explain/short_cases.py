"""A cut of a graph, or a user's model, as the cases that a short reproducer can be written from.

Each comes in several forms, which differ in their inputs. The plainest is first.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import textwrap
from dataclasses import replace
from typing import Any, Iterator, Sequence

import torch

from ..job import load_file
from ..models.files.build import FunctionModel
from ..models.inputs import Inputs
from ..parameters.protocol import WorkerRecipe
from ..protocol import SNIPPET
from .excerpts import EXAMPLE_GETTERS, excerpt
from .graph import Graph
from .short_check import parts_of
from .short_script import ShortCase, backward
from .spelling import CannotSpell, Values, assignments, random_like, spelled_out
from .standalone.compiled import Case

_TAKEN = ("compiled", "function", "output", "model", "ends", "torch")
"""The script's own names."""


def graph_cases(base: ShortCase, graph: Graph) -> Iterator[ShortCase]:
    """`base` has all but the graph's function and its call."""
    base = replace(base, source=f"{base.source}\n\n{graph.source}")
    case = graph.case()
    for values in (random_like, spelled_out):
        with contextlib.suppress(CannotSpell):
            yield replace(base, calls=[_spelled_call(case, case.calls[0], list(graph.inputs), values)])


def model_cases(base: ShortCase, recipe: WorkerRecipe, case: Case, conversion: str) -> Iterator[ShortCase]:
    """For a model or a function in a user's file. `conversion` is what `to` needs to make it the job's."""
    is_function = isinstance(case.subject, FunctionModel)
    if not conversion and recipe.form != SNIPPET and (getter := _example_getter(recipe, case.subject)):
        own = with_model(base, recipe, case, conversion, getter.rpartition(".")[2])
        if getter.endswith("calls"):
            count = len((case.subject if "." in getter else load_file(recipe.path)).get_example_calls())
            own, first = replace(own, setup=f"{own.setup}\ncalls = iter({getter}())"), "inputs = next(calls)"
        else:
            count, first = len(case.calls), f"inputs = {getter}()"
        arguments = "**inputs" if case.calls[0][1] else "*inputs"
        yield replace(own, calls=[_call(case, [first], arguments)] * min(count, len(case.calls)))
    function = case.subject.function if is_function else case.subject.forward
    names = list(inspect.signature(function).parameters)
    own = with_model(base, recipe, case, conversion)
    for values in (random_like, spelled_out):
        with contextlib.suppress(CannotSpell):
            yield replace(own, calls=[_spelled_call(case, call, names, values) for call in case.calls])


def with_model(base: ShortCase, recipe: WorkerRecipe, case: Case, conversion: str, *more: str) -> ShortCase:
    """`base` with the file's model as its subject. `more` names what else it needs of the file."""
    name, is_function = recipe.class_name, isinstance(case.subject, FunctionModel)
    if is_function:
        found = excerpt(recipe.path, [name, *more], with_effects=recipe.form != SNIPPET)
        return replace(base, source=f"{found.source}\n\n{base.source}", setup=found.setup, subject=name)
    model = construction(recipe)
    found = excerpt(
        recipe.path, [name, *more, *(["get_init_inputs"] if "*" in model else [])], with_effects=True
    )
    model += (f".to({conversion})" if conversion else "") + ("" if case.subject.training else ".eval()")
    source = f"{found.source}\n\n{base.source}"
    return replace(base, source=source, setup=f"{found.setup}\nmodel = {model}", subject="model")


def construction(recipe: WorkerRecipe, prefix: str = "") -> str:
    """The expression for the model or function of a user's file. `prefix` leads to the file's names."""
    file = load_file(recipe.path)
    subject = getattr(file, recipe.class_name)
    if not isinstance(subject, type):
        return prefix + recipe.class_name
    if hasattr(file, "get_init_inputs") and not hasattr(subject, "get_example_inputs"):
        return f"{prefix}{recipe.class_name}(*{prefix}get_init_inputs())"
    return f"{prefix}{recipe.class_name}()"


def _example_getter(recipe: WorkerRecipe, model: Any) -> str:
    """The expression for the file's own function that gives the calls or the inputs."""
    has_own = hasattr(model, "get_example_inputs")
    owner, prefix = (model, "model.") if has_own else (load_file(recipe.path), "")
    return next((prefix + name for name in (*EXAMPLE_GETTERS, "get_inputs") if hasattr(owner, name)), "")


def _spelled_call(case: Case, call: Inputs, parameters: Sequence[str], values: Values) -> str:
    args, kwargs = call
    names = list(parameters) if len(args) <= len(parameters) else [f"x{place}" for place in range(len(args))]
    positional = {f"{name}_" if name in _TAKEN else name: value for name, value in zip(names, args)}
    named = {f"{name}_" if name in _TAKEN else name: value for name, value in kwargs.items()}
    arguments = [*positional, *(f"{key}={name}" for key, name in zip(kwargs, named))]
    return _call(case, assignments({**positional, **named}, values), ", ".join(arguments))


def _call(case: Case, inputs: Sequence[str], arguments: str) -> str:
    """The statements of one call, with its modes and its backward pass."""
    contexts = [] if case.training or case.keeps_autograd else ["torch.no_grad()"]
    if case.autocast:
        contexts.append(f"torch.autocast({_device_of(case)!r}, {case.autocast})")
    call = f"output = function({arguments})"
    if contexts:
        call = f"with {', '.join(contexts)}:\n{textwrap.indent(call, '    ')}"
    ends = _ends_of(case) if case.training else []
    return "\n".join([*inputs, call, *([backward(*ends)] if ends else [])])


def _device_of(case: Case) -> str:
    tensors = (part for _, part in parts_of("", case.calls) if torch.is_tensor(part))
    return next((str(tensor.device.type) for tensor in tensors), "cpu")


def _ends_of(case: Case) -> list[str]:
    """The expressions for the outputs that have a gradient."""
    subject, (args, kwargs) = copy.deepcopy((case.subject, case.calls[0]))
    with torch.enable_grad():
        output = subject(*args, **kwargs)
    return [name for name, part in parts_of("output", output) if getattr(part, "grad_fn", None) is not None]
