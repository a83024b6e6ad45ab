"""Setting `torch.compile` against eager, for a function or a model."""

from __future__ import annotations

import contextlib
import copy
import math
import traceback
from typing import Any, Callable, NamedTuple

import torch
import torch._dynamo
import torch._inductor.config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from ...compare import Tolerance, compare, error_floors, identical, other_form
from ...float64 import is_rounded_float, widened
from ...tensors import comparable, is_data_or_module, named_values, unwrapped, walk
from .supervise import mark_compiling


class Case(NamedTuple):
    subject: Any
    """A function or a module."""
    calls: list[tuple[Any, Any]]
    """Positional and keyword arguments. The calls are made in order, and a module keeps its state."""
    training: bool = False
    autocast: Any = None
    keeps_autograd: bool = False
    """The subject runs backward itself."""
    may_raise: bool = False
    """Eager raises in some of the calls."""


class Fault(NamedTuple):
    symptom: str
    score: float
    description: str


class Observed(NamedTuple):
    """What a caller can see of all the calls."""

    tensors: dict[str, Any]
    """Every one that the calls return or may change."""
    before: dict[str, Any]
    """What those that a call has changed held until then."""
    facts: set[tuple[str, str]]
    """All else in words, such as which tensors share memory. Each comes after the symptom that it shows."""
    floats: set[str]
    """The names of the tensors that stand for Python's floats."""


class TensorYardstick(NamedTuple):
    """The comparer's arguments for one tensor."""

    eager: Any
    exact: Any
    tolerance: Tolerance


def find_faults(case: Case, compiler: Callable[[Any], Any], runs: int, symptom: str = "") -> list[Fault]:
    """The worst fault of each compiled run that is wrong. A race may spare some runs.

    Besides the tensors, it compares the facts that can show `symptom`.
    """
    if torch._inductor.config.triton.cudagraphs:
        # They warm up in the first call and record in the second.
        case = case._replace(calls=[call for _ in range(3) for call in copy.deepcopy(case.calls)])
    eager = observe(case)
    exact = in_float64(case, eager.tensors)
    faults = []
    mark_compiling()
    for _ in range(runs):
        try:
            compiled = observe(case, compiler, eager)
        except Exception as error:
            cause = getattr(error, "inner_exception", None) or error
            return [Fault(type(cause).__name__, math.inf, traceback.format_exc())]
        if odd := sorted(fact for fact in compiled.facts ^ eager.facts if fact[0] == symptom):
            is_new = odd[0] in compiled.facts
            only = "when compiled, but not in eager" if is_new else "in eager, but not when compiled"
            faults.append(Fault(symptom, math.inf, f"{odd[0][1]} {only}"))
        elif fault := worst_fault(compiled, eager, exact, case.autocast):
            faults.append(fault)
    return faults


def worst_fault(compiled: Observed, eager: Observed, exact: dict[str, Any], autocast: Any) -> Fault | None:
    """The fault of the tensor with the highest score. `exact` is empty where there is no run in float64."""
    if odd := sorted(compiled.tensors.keys() ^ eager.tensors.keys()):
        return Fault("form", math.inf, f"{odd[0]} is {'extra' if odd[0] in compiled.tensors else 'missing'}")
    faults = []
    for name, yardstick in yardsticks(eager, exact, autocast).items():
        found, wanted = compiled.tensors[name], eager.tensors[name]
        if form := other_form(found, wanted):
            faults.append(Fault("form", math.inf, f"{name} {form}"))
            continue
        found = found.to(yardstick.eager.dtype)
        outcome = compare(found, *yardstick, eager.before.get(name))
        if outcome.is_wrong:
            faults.append(Fault("values", outcome.score, f"{name} {outcome.description}"))
    return max(faults, key=lambda fault: fault.score, default=None)


def yardsticks(eager: Observed, exact: dict[str, Any], autocast: Any) -> dict[str, TensorYardstick]:
    """What each of eager's tensors is judged by. `exact` is empty where there is no run in float64."""
    floors = error_floors(*(tensor.dtype for tensor in eager.tensors.values()))
    # Where all tensors are float64, eager is as exact as any run, and float32's floor would hide a fault.
    is_all_float64 = floors == error_floors(torch.float64)
    lowest = autocast or (torch.float64 if is_all_float64 else torch.float32)
    floors = max(floors, error_floors(lowest))
    found = {}
    for name, wanted in eager.tensors.items():
        if exact and not is_all_float64:
            reference, tolerance = exact[name], Tolerance(error_floors(lowest, wanted.dtype).model)
        else:
            reference, tolerance = wanted, Tolerance(floors.against_eager, digits=False)
        if name in eager.floats and not is_all_float64 and is_rounded_float(wanted, exact.get(name)):
            wanted = wanted.float()
        found[name] = TensorYardstick(wanted, reference, tolerance)
    return found


def observe(
    case: Case,
    compiler: Callable[[Any], Any] | None = None,
    eager: Observed | None = None,
    widen: bool = False,
) -> Observed:
    """Make the calls on a copy of the case. Given `eager`, only a call that raised there may raise."""
    dirty_free_memory(case)
    subject, calls = copy.deepcopy((case.subject, case.calls))
    if widen:
        for tensor in tensors_in((subject, calls)):
            tensor.data = widened(tensor.data)
    calls = as_views(calls)
    function = UnderAutocast(subject, case) if case.autocast else subject
    function = compiler(function) if compiler else function
    observed = Observed({}, {}, set(), set())
    for number, (args, kwargs) in enumerate(calls):
        call = f"call {number + 1}, " if len(calls) > 1 else ""
        before = copies(state_of(subject, args, kwargs))
        torch.manual_seed(number)
        with contextlib.suppress(AttributeError):
            torch.compiler.cudagraph_mark_step_begin()
        try:
            with torch.set_grad_enabled(case.training or case.keeps_autograd):
                output = function(*args, **kwargs)
        except Exception:
            raised = ("lost_exception", f"call {number + 1} raises an error")
            if not case.may_raise or (eager and raised not in eager.facts):
                raise
            observed.facts.add(raised)
            continue
        outputs, given = named_values(output, "output"), state_of(subject, args, kwargs)
        found = gradients(outputs, given) if case.training else {}
        observed.facts.update(("aliasing", call + pair) for pair in shared_memory(outputs, given))
        observed.facts.update(("python_state", call + fact) for fact in python_facts(output, subject))
        observed.facts.update(
            ("missing_gradient", f"{call}{name} is None") for name in found if found[name] is None
        )
        zeros = {
            name: torch.zeros_like(given[name[: -len(".grad")]]) for name in found if found[name] is None
        }
        after = copies({**outputs, **given, **found, **zeros})
        observed.tensors.update({call + name: tensor for name, tensor in after.items()})
        observed.floats.update(
            call + name for name, value in {**outputs, **given}.items() if isinstance(value, float)
        )
        for name in before.keys() & after.keys():
            if not other_form(after[name], before[name]) and not identical(after[name], before[name]).all():
                observed.before[call + name] = before[name]
    for device in {tensor.device.type for tensor in observed.tensors.values()} - {"cpu"}:
        getattr(torch, device).synchronize()
    return observed


def state_of(subject: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The tensors and numbers in the arguments and the model, by name."""
    found = {**named_values(args, "input"), **named_values(kwargs, "input")}
    found.update(named_values(subject, "model", is_data_or_module))
    # `torch.compile` leaves this mark on a module.
    return {name: value for name, value in found.items() if not name.endswith("._is_torch_compile")}


def tensors_in(value: Any) -> list[Any]:
    """The tensors in `value`, each once."""
    found = named_values(value, "", is_data_or_module).values()
    return list({id(tensor): tensor for tensor in found if torch.is_tensor(tensor)}.values())


def copies(values: dict[str, Any]) -> dict[str, Any]:
    return {name: comparable(value).clone() for name, value in unwrapped(values).items()}


def shared_memory(outputs: dict[str, Any], given: dict[str, Any]) -> list[str]:
    everything = {**outputs, **given}
    return [
        f"{name} shares memory with {other}"
        for name, output in outputs.items()
        for other, value in everything.items()
        if other != name and memory_of(output) and memory_of(output) == memory_of(value)
    ]


def python_facts(output: Any, subject: Any) -> list[str]:
    """The texts, and the lengths of the containers, in the output and the model."""
    facts = []
    for name, value in (*walk(output, "output"), *walk(subject, "model", is_data_or_module)):
        if isinstance(value, (str, type(None))):
            facts.append(f"{name} is {value!r}")
        elif isinstance(value, (list, dict, set, tuple)):
            facts.append(f"{name} has {len(value)} items")
    return facts


def as_views(calls: Any) -> Any:
    """The calls, with the tensors that share memory made views of one base again.

    Copies of views only share memory, and the compiler treats the views of one tensor in another way.
    """
    bases: dict[Any, Any] = {}
    for tensor in sorted(tensors_in(calls), key=torch.numel, reverse=True):
        if memory_of(tensor) and not tensor.requires_grad:
            bases.setdefault((memory_of(tensor), tensor.dtype), tensor)

    def viewed(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.requires_grad:
            return value
        base = bases.get((memory_of(value), value.dtype), value)
        if base is value:
            return value
        return base.as_strided(value.shape, value.stride(), value.storage_offset())

    has_views = any(viewed(tensor) is not tensor for tensor in tensors_in(calls))
    return tree_map(viewed, calls) if has_views else calls


def gradients(outputs: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    def needs_gradient(value: Any) -> bool:
        return torch.is_tensor(value) and bool(value.requires_grad)

    ends = list(filter(needs_gradient, outputs.values()))
    leaves = {name: value for name, value in given.items() if needs_gradient(value) and value.is_leaf}
    if not ends or not leaves:
        return {}
    generator = torch.Generator().manual_seed(0)
    # These are exact at every precision.
    weights = [(torch.randint(-64, 64, end.shape, generator=generator).to(end) + 0.5) / 32 for end in ends]
    found = torch.autograd.grad(ends, list(leaves.values()), weights, allow_unused=True)
    return {f"{name}.grad": gradient for name, gradient in zip(leaves, found)}


def in_float64(case: Case, eager: dict[str, Any]) -> dict[str, Any]:
    """The tensors of a run in float64.

    There are none where that would be another computation: inputs that overlap, or other random numbers.
    """
    memories = list(filter(None, map(memory_of, tensors_in(case.calls))))
    if len(set(memories)) < len(memories):
        return {}
    default_dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float64)
        with Float64() as mode:
            exact = observe(case, widen=True).tensors
    except Exception:
        return {}
    finally:
        torch.set_default_dtype(default_dtype)
    if exact.keys() != eager.keys() or any(exact[name].shape != eager[name].shape for name in eager):
        return {}
    outputs = [name for name in eager if "output" in name and eager[name].is_floating_point()]
    if mode.drew_numbers:
        for name in outputs:
            if (eager[name].to(exact[name]) - exact[name]).norm() > 0.05 * exact[name].norm():
                return {}
    return exact


class Float64(TorchDispatchMode):  # type: ignore[misc]
    """Turns every conversion to a floating-point type into one to float64."""

    drew_numbers = False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def converted(value: Any) -> Any:
            return value if torch.is_tensor(value) else widened(value)

        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in getattr(function, "tags", ()) and not kwargs.get("generator"):
            self.drew_numbers = True
        return function(*tree_map(converted, args), **tree_map(converted, kwargs))


class UnderAutocast(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, case: Case) -> None:
        super().__init__()
        self.model, self.dtype = model, case.autocast
        self.device = tensors_in((case.calls, model))[0].device.type

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(self.device, dtype=self.dtype):
            return self.model(*args, **kwargs)


def memory_of(value: Any) -> int:
    """The address of a tensor's storage, or 0 where there is none."""
    with contextlib.suppress(RuntimeError):
        if torch.is_tensor(value) and value.numel():
            return int(value.untyped_storage().data_ptr())
    return 0


def dirty_free_memory(case: Case) -> None:
    """Overwrite the GPU's free blocks, which hold the last run's right answer and would hide a stale read."""
    tensors = [tensor for tensor in tensors_in(case.calls) if tensor.device.type != "cpu"]
    if tensors:
        device = tensors[0].device
        getattr(torch, device.type).empty_cache()
        large = min(8 * sum(tensor.numel() * tensor.element_size() for tensor in tensors) + 2**26, 2**31)
        sizes = [large] + [2**19] * 32
        blocks = [torch.full((size,), 0x47, dtype=torch.uint8, device=device) for size in sizes]
        del blocks
