"""Adding a line before and after each launch in Inductor's wrapper code. The kernels stay as they are."""

from __future__ import annotations

import builtins
import contextlib
import traceback
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, Protocol

import torch

from .. import torch_names
from ..caches import always_generate_code
from ..fingerprints import fingerprint
from .buffers import BufferMap

_HOOKS = "inductor_rig_audit"
_STATE = "inductor_rig_graph"


class Hooks(Protocol):
    """What the added lines call."""

    @property
    def active(self) -> bool: ...

    def before(self, number: int, variables: dict[str, Any]) -> None: ...

    def after(self, number: int, variables: dict[str, Any]) -> None: ...


@dataclass(eq=False)
class CompiledLaunch:
    """One call of a generated kernel or of a library. The buffers are named as in Inductor's scheduler."""

    graph: LoweredGraph
    first_line: int
    allocated: int
    """How many buffers the wrapper had allocated before it."""
    number: int = 0
    """Launches of one graph run in the order of their numbers."""
    operations: list[Any] = field(default_factory=list)
    kernels: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each generated kernel, by name. Empty for a library call."""
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    stores: list[str] = field(default_factory=list)
    """Those of `writes` that outlast the kernel."""
    is_library_call: bool = False
    has_unknown_kernel: bool = False
    """It is no library call, and yet none of its lines was recognised as the launch of a kernel."""


@dataclass(eq=False)
class LoweredGraph:
    """One graph that Inductor has compiled."""

    module: Any
    backward: bool
    is_subgraph: bool
    """Such as a branch of `torch.cond`, which may never run."""
    buffers: BufferMap = field(default_factory=BufferMap)
    launches: list[CompiledLaunch] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """What the wrapper code calls a mutated buffer."""
    constants: dict[str, Any] = field(default_factory=dict)
    open: CompiledLaunch | None = None
    """The launch whose code is being generated."""

    def mutates(self, name: str) -> bool:
        """Whether any launch writes over this buffer."""
        return self.variables.get(name, name) in self.variables.values()


class Instrumentation:
    """Patches of Inductor that add the lines, and record what each launch reads and writes.

    Each passes its call on as it came. An error in our own part is kept in `problem` and never raised, since
    it would look like Inductor's.
    """

    def __init__(self, hooks: Hooks) -> None:
        self.launches: list[CompiledLaunch] = []
        self.problem = ""
        """Why what has been recorded cannot be trusted."""
        self._hooks = hooks
        self._fingerprints: dict[str, str] = {}
        self._patches = contextlib.ExitStack()

    def install(self) -> None:
        for name in torch_names.TABLE:
            if name.feature == torch_names.AUDIT and name.is_expected and not name.exists:
                self.problem = name.absence()
                return
        setattr(builtins, _HOOKS, self._hooks)
        always_generate_code()
        for name, wrapper in (
            (torch_names.RUN_NODE, self._run_node),
            (torch_names.CODEGEN, self._codegen),
            (torch_names.COPY_INPUT, self._copy_input),
            (torch_names.MARK_RUN, self._mark_run),
            (torch_names.FREE_BUFFERS, self._free_buffers),
            (torch_names.DEFINE_KERNEL, self._define_kernel),
            (torch_names.CUDAGRAPHIFY, self._cudagraphify),
            (torch_names.IS_STATIC_GRADIENT, _is_static_gradient),
        ):
            if not self._patches.enter_context(name.wrapped(wrapper)):
                self.problem = name.absence()

    def uninstall(self) -> None:
        self._patches.close()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Keep an error in the block as the `problem`."""
        try:
            yield
        except Exception as error:
            if not self.problem:
                traceback.print_exc()
                self.problem = f"it could not follow Inductor: {type(error).__name__}: {error!s:.200}"

    def _run_node(self, run_node: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self.guarded():
            lowering, node = (*args, *kwargs.values())[:2]
            known = len(lowering.buffers)
        result = run_node(*args, **kwargs)
        with self.guarded():
            _graph_of(lowering).buffers.lowered(node, result, lowering.buffers[known:])
        return result

    def _copy_input(self, copy_input: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        copy = copy_input(*args, **kwargs)
        with self.guarded():
            source = (*args, *kwargs.values())[-1]
            _graph_of(torch_names.CURRENT_LOWERING.get()).buffers.copied(source, copy)
        return copy

    def _codegen(self, codegen: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self.guarded():
            lowering = args[0]
            graph = _graph_of(lowering)
            graph.buffers.finish(lowering)
            graph.constants = lowering.constants
        return codegen(*args, **kwargs)

    def _define_kernel(self, define_kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self.guarded():
            name = kwargs.get("kernel_name") or args[1]
            self._fingerprints[name] = fingerprint(name, kwargs.get("kernel_body") or args[2])
        return define_kernel(*args, **kwargs)

    def _mark_run(self, mark_run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Inductor calls this for each operation of a launch, to allocate its outputs."""
        is_whole_launch = False
        with self.guarded():
            operation, lowering = args[0], torch_names.CURRENT_LOWERING.get()
            graph, wrapper = _graph_of(lowering), lowering.wrapper_code
            if not lowering.cpp_wrapper:
                # A concatenation whose parts were written in place launches nothing, but completes a buffer.
                is_whole_launch = graph.open is None and torch_names.NOP_NODE.is_class_of(operation)
                graph.open = graph.open or CompiledLaunch(graph, len(wrapper.lines), len(wrapper.allocated))
                graph.open.operations.append(operation)
        result = mark_run(*args, **kwargs)
        if is_whole_launch:
            self._close_launch()
        return result

    def _free_buffers(self, free_buffers: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Inductor calls this after each launch, whatever its kind."""
        self._close_launch()
        return free_buffers(*args, **kwargs)

    def _close_launch(self) -> None:
        with self.guarded():
            lowering = torch_names.CURRENT_LOWERING.get()
            graph, wrapper = _graph_of(lowering), lowering.wrapper_code
            launch, graph.open = graph.open, None
            if launch is None:
                return
            _find_buffers(launch, lowering)
            launch.is_library_call = launch.operations[0].is_extern()
            if not launch.is_library_call:
                for line in wrapper.lines[launch.first_line :]:
                    if torch_names.KERNEL_CALL_LINE.is_class_of(line):
                        name = line.kernel_name
                        launch.kernels[name] = self._fingerprints.get(name, name)
                computes = not all(map(torch_names.NOP_NODE.is_class_of, launch.operations))
                launch.has_unknown_kernel = computes and not launch.kernels
            launch.operations = []
            graph.variables = lowering.scheduler.mutation_real_name
            graph.launches.append(launch)
            number = launch.number = len(self.launches)
            self.launches.append(launch)
            # Before the allocations, which rename an input that is overwritten in place.
            wrapper.lines.insert(launch.first_line, _call_of("before", number))
            wrapper.writeline(_call_of("after", number))

    def _cudagraphify(self, cudagraphify: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """An audited step launches the same kernels outside the CUDA graph and its memory pool."""
        direct = None
        with self.guarded():
            model, inputs = args[:2]
            tensors = [index for index, value in enumerate(inputs) if torch.is_tensor(value)]
            direct = torch_names.ALIGN_INPUTS.call(model, tensors, set(kwargs.get("mutated_input_idxs", ())))
        graphed = cudagraphify(*args, **kwargs)
        with self.guarded():
            # A backward graph expects the forward one to have made this.
            torch_names.CUDAGRAPH_MANAGER.call(kwargs["device_index"])
        return lambda given: direct(given) if direct and self._hooks.active else graphed(given)


def _is_static_gradient(is_static: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Dynamo asks this of an optimizer's gradients, only to print a hint.

    It asserts that a CUDA graph has run, and in an audited step none has.
    """
    try:
        return is_static(*args, **kwargs)
    except AssertionError:
        return True


def is_compiling() -> bool:
    """Whether Inductor is at work. Its autotuning then runs graphs of its own, on made-up inputs."""
    return hasattr(torch_names.CURRENT_LOWERING.get(), "wrapper_code")


def _call_of(hook: str, number: int) -> str:
    return f"{_HOOKS}.active and {_HOOKS}.{hook}({number}, locals())"


def _graph_of(lowering: Any) -> LoweredGraph:
    if _STATE not in vars(lowering):
        is_subgraph = torch_names.SUBGRAPH_LOWERING.is_class_of(lowering)
        vars(lowering)[_STATE] = LoweredGraph(lowering.module, bool(lowering.is_backward), is_subgraph)
    graph: LoweredGraph = vars(lowering)[_STATE]
    return graph


def _find_buffers(launch: CompiledLaunch, lowering: Any) -> None:
    """Fill in what the launch reads, writes and stores."""
    operations = launch.operations
    fused = lowering.scheduler.name_to_fused_node.get(operations[0].get_name())
    is_mixed = torch_names.MIXED_REDUCTIONS.is_class_of(fused)
    # A template's prologue, and the sums that the wrapper finishes itself, are given no `mark_run`.
    if fused and (is_mixed or fused.is_template()) and operations[0] in fused.get_nodes():
        operations = [*operations, *fused.get_nodes()]
    launch.writes = {name for operation in operations for name in operation.get_buffer_names()}
    if is_mixed:
        for name in list(lowering.wrapper_code.allocated)[launch.allocated :]:
            if torch_names.COMPUTED_BUFFER.is_class_of(lowering.try_get_buffer(name)):
                launch.writes.add(name)
    reads = (read for operation in operations for read in operation.read_writes.reads)
    real_reads = {read.name for read in reads if not torch_names.WEAK_DEPENDENCY.is_class_of(read)}
    launch.reads = real_reads - launch.writes
    unwritten = (lowering.removed_buffers, lowering.inplaced_to_remove, _only_for_epilogue(operations))
    launch.stores = sorted(launch.writes.difference(*unwritten))


def _only_for_epilogue(operations: list[Any]) -> set[str]:
    """The buffers of C++ templates that only a fused epilogue uses, which are allocated but never written."""
    return {
        output.get_name()
        for operation in operations
        if torch_names.CPP_TEMPLATE_BUFFER.is_class_of(operation.node)
        for output in operation.get_outputs()
        if output.users and all(user.node in operations for user in output.users)
    }
