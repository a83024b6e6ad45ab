"""Adding a line before and after each launch in Inductor's wrapper code. The kernels stay as they are."""

from __future__ import annotations

import builtins
import importlib
from dataclasses import dataclass, field
from typing import Any, Callable, Protocol

import torch

from ..caches import always_generate_code
from ..fingerprints import fingerprint
from ..patches import patch
from .buffers import BufferMap

_HOOKS = "inductor_rig_audit"
_STATE = "inductor_rig_graph"


class Hooks(Protocol):
    active: bool

    def before(self, number: int, variables: dict[str, Any]) -> None: ...

    def after(self, number: int, variables: dict[str, Any]) -> None: ...


@dataclass(eq=False)
class Launch:
    """One call of a generated kernel or of a library. The buffers are named as in Inductor's scheduler."""

    graph: Graph
    first_line: int
    allocated: int
    operations: list[Any] = field(default_factory=list)
    kernels: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each generated kernel, by name. None for a library call."""
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    stores: list[str] = field(default_factory=list)
    """Those of `writes` that outlast the kernel."""


@dataclass(eq=False)
class Graph:
    """One graph that Inductor has compiled."""

    module: Any
    backward: bool
    buffers: BufferMap = field(default_factory=BufferMap)
    launches: list[Launch] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """What the wrapper code calls a mutated buffer."""
    constants: dict[str, Any] = field(default_factory=dict)
    open: Launch | None = None

    def mutates(self, name: str) -> bool:
        """Whether any launch writes over this buffer."""
        return self.variables.get(name, name) in self.variables.values()


class Instrumentation:
    def __init__(self, hooks: Hooks) -> None:
        self.launches: list[Launch] = []
        self._hooks = hooks
        self._fingerprints: dict[str, str] = {}

    def install(self) -> str:
        """Gives the reason if this torch cannot be audited."""
        try:
            wrapper = importlib.import_module("torch._inductor.codegen.wrapper")
            found = hasattr(wrapper, "KernelCallLine") and hasattr(wrapper, "KernelDefinitionLine")
        except ImportError:
            found = False
        if not found:
            return f"torch {torch.__version__} is too old; it needs 2.8 or later"
        setattr(builtins, _HOOKS, self._hooks)
        undo: list[Callable[[], None]] = []
        replacements: dict[str, Callable[..., Any]] = {
            "torch._inductor.graph:GraphLowering.run_node": _run_node,
            "torch._inductor.graph:GraphLowering.codegen": self._codegen,
            "torch._inductor.ir:ExternKernel.copy_input": _copy_input,
            "torch._inductor.scheduler:BaseSchedulerNode.mark_run": self._mark_run,
            "torch._inductor.scheduler:Scheduler.free_buffers": self._free_buffers,
            "torch._inductor.codegen.wrapper:PythonWrapperCodegen.define_kernel": self._define_kernel,
            "torch._inductor.cudagraph_trees:cudagraphify_impl": self._cudagraphify,
        }
        for target, replacement in replacements.items():
            if (patched := patch(target, replacement)) is None:
                for each in undo:
                    each()
                return f"torch {torch.__version__} has no {target.partition(':')[2]}"
            undo.append(patched)
        always_generate_code()
        return ""

    def _codegen(self, codegen: Callable[..., Any], lowering: Any, *args: Any, **kwargs: Any) -> Any:
        graph = _graph_of(lowering)
        graph.buffers.finish(lowering)
        graph.constants = lowering.constants
        return codegen(lowering, *args, **kwargs)

    def _define_kernel(self, define: Callable[..., Any], wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        name, source = (*args, *(kwargs[key] for key in ("kernel_name", "kernel_body") if key in kwargs))[:2]
        self._fingerprints[name] = fingerprint(name, source)
        return define(wrapper, *args, **kwargs)

    def _mark_run(self, mark_run: Callable[..., None], operation: Any) -> None:
        """Inductor calls this for each operation of a launch, to allocate its outputs."""
        lowering = _current_lowering()
        graph, wrapper = _graph_of(lowering), lowering.wrapper_code
        if lowering.cpp_wrapper:
            return mark_run(operation)
        alone = graph.open is None
        graph.open = graph.open or Launch(graph, len(wrapper.lines), len(wrapper.allocated))
        graph.open.operations.append(operation)
        mark_run(operation)
        # A concatenation whose parts were written in place launches nothing, but completes a buffer.
        if alone and type(operation).__name__ == "NopKernelSchedulerNode":
            self._close(graph.open, lowering)
        return None

    def _free_buffers(self, free_buffers: Callable[..., None], scheduler: Any) -> None:
        """Inductor calls this after each launch, whatever its kind."""
        lowering = _current_lowering()
        if launch := _graph_of(lowering).open:
            self._close(launch, lowering)
        free_buffers(scheduler)

    def _close(self, launch: Launch, lowering: Any) -> None:
        graph, wrapper = launch.graph, lowering.wrapper_code
        _find_buffers(launch, lowering)
        if not launch.operations[0].is_extern():
            calls = (
                each for each in wrapper.lines[launch.first_line :] if type(each).__name__ == "KernelCallLine"
            )
            launch.kernels = {
                each.kernel_name: self._fingerprints.get(each.kernel_name, "") for each in calls
            }
        graph.variables, graph.open, launch.operations = lowering.scheduler.mutation_real_name, None, []
        graph.launches.append(launch)
        # Before the allocations, which rename an input that is overwritten in place.
        wrapper.lines.insert(
            launch.first_line, f"{_HOOKS}.active and {_HOOKS}.before({len(self.launches)}, locals())"
        )
        wrapper.writeline(f"{_HOOKS}.active and {_HOOKS}.after({len(self.launches)}, locals())")
        self.launches.append(launch)

    def _cudagraphify(
        self, cudagraphify: Callable[..., Any], model: Any, inputs: list[Any], *args: Any, **kwargs: Any
    ) -> Callable[[list[Any]], Any]:
        """An audited step launches the same kernels outside the CUDA graph and its memory pool."""
        from torch._inductor import cudagraph_trees, utils

        tensors = [index for index, each in enumerate(inputs) if torch.is_tensor(each)]
        direct = utils.align_inputs_from_check_idxs(model, tensors, set(kwargs.get("mutated_input_idxs", ())))
        graphed = cudagraphify(model, inputs, *args, **kwargs)
        # A backward graph expects the forward one to have made this.
        cudagraph_trees.get_manager(kwargs["device_index"])
        return lambda given: direct(given) if self._hooks.active else graphed(given)


def is_compiling() -> bool:
    """Autotuning runs graphs of its own, on made-up inputs."""
    return hasattr(_current_lowering(), "wrapper_code")


def _current_lowering() -> Any:
    from torch._inductor.virtualized import V

    return V.graph


def _graph_of(lowering: Any) -> Graph:
    if _STATE not in vars(lowering):
        vars(lowering)[_STATE] = Graph(lowering.module, bool(getattr(lowering, "is_backward", False)))
    graph: Graph = vars(lowering)[_STATE]
    return graph


def _run_node(run_node: Callable[..., Any], lowering: Any, node: Any) -> Any:
    known = len(lowering.buffers)
    result = run_node(lowering, node)
    _graph_of(lowering).buffers.lowered(node, result, lowering.buffers[known:])
    return result


def _copy_input(copy_input: Callable[..., Any], source: Any) -> Any:
    copy = copy_input(source)
    _graph_of(_current_lowering()).buffers.copied(source, copy)
    return copy


def _find_buffers(launch: Launch, lowering: Any) -> None:
    operations, fused = launch.operations, lowering.scheduler.current_node
    mixed = type(fused).__name__ == "FusedMixOrderReductions"
    # A template's prologue, and the sums that the wrapper finishes itself, are given no `mark_run`.
    if fused and (mixed or fused.is_template()) and operations[0] in fused.get_nodes():
        operations = [*operations, *fused.get_nodes()]
    launch.writes = {name for each in operations for name in each.get_buffer_names()}
    if mixed:
        new = list(lowering.wrapper_code.allocated)[launch.allocated :]
        launch.writes |= {
            each for each in new if type(lowering.try_get_buffer(each)).__name__ == "ComputedBuffer"
        }
    reads = (read for each in operations for read in each.read_writes.reads)
    launch.reads = {read.name for read in reads if type(read).__name__ != "WeakDep"} - launch.writes
    unwritten = (lowering.removed_buffers, lowering.inplaced_to_remove, _only_for_epilogue(operations))
    launch.stores = sorted(launch.writes.difference(*unwritten))


def _only_for_epilogue(operations: list[Any]) -> set[str]:
    """A C++ template's own buffer is allocated, but never written, if only its fused epilogue uses it."""
    return {
        output.get_name()
        for each in operations
        if type(each.node).__name__ == "CppTemplateBuffer"
        for output in each.get_outputs()
        if output.users and all(user.node in operations for user in output.users)
    }
