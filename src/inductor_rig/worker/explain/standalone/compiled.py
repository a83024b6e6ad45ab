"""Setting `torch.compile` against eager, for a function or a model."""

from __future__ import annotations

import contextlib
import copy
import math
import traceback
from typing import Any, Callable, Iterator, NamedTuple

import torch
import torch._dynamo
import torch._inductor.config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from .compare import Fault, compare
from .supervise import mark_compiling


class Case(NamedTuple):
    subject: Any
    """A function or a module."""
    calls: list[tuple[Any, Any]]
    """Positional and keyword arguments. The calls are made in order, and a module keeps its state."""
    training: bool = False
    autocast: Any = None


def find_faults(case: Case, compiler: Callable[[Any], Any], runs: int, aliasing: bool = False) -> list[Fault]:
    """The worst fault of each compiled run that is wrong. A race may spare some runs."""
    if torch._inductor.config.triton.cudagraphs:
        # They warm up in the first call and record in the second.
        case = case._replace(calls=[each for _ in range(3) for each in copy.deepcopy(case.calls)])
    eager, sharing = observe(case)
    exact = in_float64(case, eager)
    floats = [each.dtype for each in eager.values() if each.is_floating_point()] + [case.autocast]
    floor = 0.0 if exact else max([1e-4] + [torch.finfo(each).eps for each in floats if each])
    faults = []
    mark_compiling()
    for _ in range(runs):
        try:
            actual, shared = observe(case, compiler)
        except Exception as error:
            cause = getattr(error, "inner_exception", None) or error
            return [Fault(type(cause).__name__, math.inf, traceback.format_exc())]
        if odd := sorted(actual.keys() ^ eager.keys()):
            return [Fault("form", math.inf, f"{odd[0]} is {'extra' if odd[0] in actual else 'missing'}")]
        found = (compare(name, actual[name], eager[name], (exact or eager)[name], floor) for name in eager)
        if worst := max(filter(None, found), key=lambda fault: fault.score, default=None):
            faults.append(worst)
        elif aliasing and (odd := sorted(shared ^ sharing)):
            only = (
                "when compiled, but not in eager" if odd[0] in shared else "in eager, but not when compiled"
            )
            faults.append(Fault("aliasing", math.inf, f"{odd[0]} {only}"))
    return faults


def observe(
    case: Case, compiler: Callable[[Any], Any] | None = None, widen: bool = False
) -> tuple[dict[str, Any], set[str]]:
    """Every tensor that the calls return or may change, and which share an output's memory."""
    dirty_free_memory(case)
    subject, calls = copy.deepcopy((case.subject, case.calls))
    for _, tensor in tensors_in((subject, calls), "") if widen else ():
        if tensor.is_floating_point():
            tensor.data = tensor.data.double()
    calls = as_views(calls)
    function = UnderAutocast(subject, case) if case.autocast else subject
    function = compiler(function) if compiler else function
    seen, sharing = {}, set()
    for number, (args, kwargs) in enumerate(calls):
        call = f"call {number + 1}, " if len(calls) > 1 else ""
        torch.manual_seed(number)
        getattr(getattr(torch, "compiler", None), "cudagraph_mark_step_begin", int)()
        with torch.set_grad_enabled(case.training):
            outputs = dict(tensors_in(function(*args, **kwargs), "output", numbers=True))
        given = dict(
            [
                *tensors_in(args, "input"),
                *tensors_in(kwargs, "input"),
                *tensors_in(subject, "model", numbers=True),
            ]
        )
        sharing |= {
            f"{call}{name} shares memory with {other}"
            for name, output in outputs.items()
            for other, tensor in {**outputs, **given}.items()
            if memory_of(output) == memory_of(tensor) != 0 and other != name
        }
        seen.update({call + name: dense_copy(each) for name, each in {**outputs, **given}.items()})
        if case.training:
            seen.update({call + name: each for name, each in gradients(outputs, given).items()})
    for device in {each.device.type for each in seen.values()} - {"cpu"}:
        getattr(torch, device).synchronize()
    return seen, sharing


def as_views(calls: Any) -> Any:
    """Copies of views only share memory, and the compiler treats the views of one tensor in another way."""
    bases: dict[Any, Any] = {}
    for _, tensor in sorted(tensors_in(calls, ""), key=lambda pair: -pair[1].numel()):
        if memory_of(tensor) and not tensor.requires_grad:
            bases.setdefault((memory_of(tensor), tensor.dtype), tensor)

    def viewed(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.requires_grad:
            return value
        base = bases.get((memory_of(value), value.dtype), value)
        return (
            value if base is value else base.as_strided(value.shape, value.stride(), value.storage_offset())
        )

    shared = any(viewed(each) is not each for _, each in tensors_in(calls, ""))
    return tree_map(viewed, calls) if shared else calls


def gradients(outputs: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    ends = [each for each in outputs.values() if each.requires_grad]
    leaves = {name: each for name, each in given.items() if each.requires_grad and each.is_leaf}
    if not ends or not leaves:
        return {}
    generator = torch.Generator().manual_seed(0)
    # These are exact at every precision.
    weights = [(torch.randint(-64, 64, each.shape, generator=generator).to(each) + 0.5) / 32 for each in ends]
    found = torch.autograd.grad(ends, list(leaves.values()), weights, allow_unused=True)
    return {
        f"{name}.grad": dense_copy(torch.zeros_like(leaf) if gradient is None else gradient)
        for (name, leaf), gradient in zip(leaves.items(), found)
    }


def in_float64(case: Case, eager: dict[str, Any]) -> dict[str, Any]:
    """Empty where that would be another computation: inputs that overlap, or other random numbers."""
    memories = [memory_of(each) for each in {id(t): t for _, t in tensors_in(case.calls, "")}.values()]
    if len(set(memories)) < len(memories):
        return {}
    before = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float64)
        with Float64() as mode:
            exact, _ = observe(case, widen=True)
    except Exception:
        return {}
    finally:
        torch.set_default_dtype(before)
    if {name: each.shape for name, each in exact.items()} != {
        name: each.shape for name, each in eager.items()
    }:
        return {}
    outputs = [name for name in eager if "output" in name and eager[name].is_floating_point()]
    far = any((eager[name] - exact[name]).norm() > 0.05 * exact[name].norm() for name in outputs)
    return {} if mode.drew_numbers and far else exact


class Float64(TorchDispatchMode):  # type: ignore[misc]
    """Turns every conversion to a floating-point type into one to float64."""

    drew_numbers = False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(value: Any) -> Any:
            return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value

        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in getattr(function, "tags", ()) and not kwargs.get("generator"):
            self.drew_numbers = True
        return function(*tree_map(widened, args), **tree_map(widened, kwargs))


class UnderAutocast(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, case: Case) -> None:
        super().__init__()
        self.model, self.dtype = model, case.autocast
        self.device = next(each.device.type for _, each in tensors_in((model, case.calls), ""))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(self.device, dtype=self.dtype):
            return self.model(*args, **kwargs)


def tensors_in(value: Any, name: str, numbers: bool = False, depth: int = 0) -> Iterator[tuple[str, Any]]:
    parts: Any = ()
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, (int, float)) and numbers:
        yield name, torch.tensor(value if abs(value) < 2**63 else float(value))
    elif isinstance(value, torch.nn.Module):
        parts = [(f".{key}", each) for key, each in (*value.named_parameters(), *value.named_buffers())]
        for path, module in value.named_modules():
            own = {key: each for key, each in vars(module).items() if not key.startswith("_")}
            parts += [(f".{path}.{key}".replace("..", "."), each) for key, each in own.items()]
    elif isinstance(value, (tuple, list)):
        parts = [(f"[{index}]", each) for index, each in enumerate(value)]
    elif not callable(value):
        members = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = [(f".{key}", each) for key, each in members.items()]
    for suffix, part in parts if depth < 8 else ():
        yield from tensors_in(part, name + suffix, numbers, depth + 1)


def dense_copy(tensor: Any) -> Any:
    tensor = tensor.detach().to_dense() if tensor.is_sparse else tensor.detach()
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).clone()


def memory_of(tensor: Any) -> int:
    with contextlib.suppress(RuntimeError):
        return int(tensor.untyped_storage().data_ptr()) if tensor.numel() else 0
    return 0


def dirty_free_memory(case: Case) -> None:
    """A GPU's allocator hands back blocks that hold the last run's right answer, which hides a stale read."""
    tensors = [each for _, each in tensors_in(case.calls, "") if each.device.type != "cpu"]
    if tensors:
        device = tensors[0].device
        getattr(torch, device.type).empty_cache()
        large = min(8 * sum(each.numel() * each.element_size() for each in tensors) + 2**26, 2**31)
        sizes = [large] + [2**19] * 32
        blocks = [torch.full((size,), 0x47, dtype=torch.uint8, device=device) for size in sizes]
        del blocks
