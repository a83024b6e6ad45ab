"""Setting up `torch.compile` for a job, and seeing what it did."""

from __future__ import annotations

import os
import re
from typing import Any, Callable

import torch

from . import torch_names
from .caches import always_generate_code, keep_kernels_apart
from .compile_locks import autotune_alone, release_gpu_while_compiling
from .exporting import ExportedModel
from .job import RunningJob, load_file
from .models.load import LoadedModel
from .parameters.protocol import CompileOptions
from .protocol import AOT_INDUCTOR, CPP_WRAPPER, EXPORT, MAX_AUTOTUNE, NOT_COMPILED
from .report import Failure
from .templates import TemplateChoice, count_triton_kernels


class Compiler:
    """Compiles a job's model in the job's mode, and counts what reached the compiler."""

    def __init__(self, job: RunningJob, timed: bool) -> None:
        self._job = job
        self.operations: set[str] = set()
        """The names of those that have reached the compiler."""
        self._exported: ExportedModel | None = None
        self._templates: TemplateChoice | None = None
        self.options = options = CompileOptions.of(job.parameters)
        self.dynamic = options.shapes == "dynamic"
        self.cudagraphs = options.cudagraphs and job.device == "cuda"
        torch_names.SUPPRESS_ERRORS.set(False)
        torch_names.CUDAGRAPHS.set(self.cudagraphs)
        torch_names.COMPILE_THREADS.set(job.compile_threads)
        if options.freezing:
            torch_names.FREEZING.set(True)
        keep_kernels_apart()
        if not timed:
            always_generate_code()
            _keep_triton_out_of_eager()
        self._enter_mode(timed)
        count_triton_kernels(job.report)
        release_gpu_while_compiling(job)
        if timed:
            autotune_alone(job)
        if job.device != "cpu" and torch_names.WARM_COMPILE_POOL.exists:
            # The pool's own imports then overlap the eager runs.
            torch_names.WARM_COMPILE_POOL.call()

    def _enter_mode(self, timed: bool) -> None:
        """Set the mode's one option, as PyTorch's dashboard does, and not `torch.compile`'s whole `mode`."""
        if self.options.compile_mode == CPP_WRAPPER:
            torch_names.CPP_WRAPPER.set(True)
        if self.options.compile_mode == MAX_AUTOTUNE:
            torch_names.MAX_AUTOTUNE.set(True)
            if not timed:
                self._templates = TemplateChoice(self._job.report)

    def compile(self, function: Callable[..., Any], loaded: LoadedModel) -> Callable[..., Any]:
        """The compiled form of `function`, which calls `loaded.model`."""
        if self.options.compile_mode in (AOT_INDUCTOR, EXPORT):
            package = self.options.compile_mode == AOT_INDUCTOR
            self._exported = ExportedModel(self._job, loaded.model, function, package, self._note_operations)
            return self._exported
        inner = backend_named(self.options.backend)

        def backend(graph: Any, example_inputs: list[Any]) -> Any:
            self._note_operations(graph)
            return inner(graph, example_inputs)

        # A batch of 1 is always specialised, so there the other sizes are left open instead.
        options = {"dynamic": True} if self.dynamic and loaded.batch_size == 1 else {}
        compiled: Callable[..., Any] = torch.compile(
            function, backend=backend, **{**options, **loaded.compile_options}
        )
        return compiled

    def _note_operations(self, graph: Any) -> None:
        # What runs under autocast is a graph of its own in an exported program.
        for module in graph.modules():
            if isinstance(module, torch.fx.GraphModule):
                self.operations.update(str(node.target) for node in module.graph.nodes if _computes(node))

    def compile_aside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile something other than the model. It does not count as the model having been compiled."""
        compiled: Callable[..., Any] = torch.compile(function, backend=backend_named(self.options.backend))
        return compiled

    def take_new_weights(self) -> None:
        """Forget compiled code that holds the old weights as constants, as after freezing or exporting."""
        if self._exported:
            self._exported.forget()
        if self.options.freezing:
            self.record_counters()
            torch_names.DYNAMO_RESET.call()

    def require_graph(self) -> None:
        if not self.operations:
            raise Failure(NOT_COMPILED, f"no operation of the model reached the compiler: {why_no_graph()}")
        if self._templates and self._job.device != "cpu":
            self._templates.require_one()

    def compilations(self) -> int:
        counters = torch_names.DYNAMO_COUNTERS.get()
        exports = self._exported.exports if self._exported else 0
        return int(counters["frames"]["total"] + counters["stats"]["unique_graphs"]) + exports

    def record_counters(self) -> None:
        """Record Dynamo's counters. Only the first call does, as compiling anew counts them twice."""
        if "calls_captured" in self._job.report.metrics:
            return
        counters = torch_names.DYNAMO_COUNTERS.get()
        breaks = +counters["graph_break"]
        for name, count in {
            "calls_captured": counters["stats"]["calls_captured"],
            "unique_graphs": counters["stats"]["unique_graphs"],
            "graph_breaks": sum(breaks.values()),
            "unique_graph_breaks": len(breaks),
            "autograd_captures": counters["compiled_autograd"]["captures"],
            "autograd_compiles": counters["compiled_autograd"]["compiles"],
            "cudagraph_skips": counters["inductor"]["cudagraph_skips"],
        }.items():
            self._job.report.measure(name, count)
        for reason, count in breaks.most_common(10):
            print(f"graph break x{count}:", str(reason).strip().partition("\n")[0])


def why_no_graph() -> str:
    """What has kept Dynamo from capturing anything."""
    counters = torch_names.DYNAMO_COUNTERS.get()
    # Dynamo counts a break after which it cannot resume, as in a loop, as unimplemented.
    if breaks := counters["graph_break"] + counters["unimplemented"]:
        [(reason, _)] = breaks.most_common(1)
        summary, _, rest = str(reason).strip().partition("\n")
        explanation = "".join(re.findall(r"Explanation:( .*)", rest)[:1])
        return f"graph break: {summary.rstrip('.')}.{explanation}"[:400]
    for name in ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE"):
        if os.environ.get(name) == "1":
            return f"{name}=1 switches it off"
    return "it computes nothing with tensors, or only in functions that torch.compile skips"


def backend_named(name: str) -> Any:
    """One of torch's backends, or the function of `FILE.py:FUNCTION`."""
    path, _, function = name.rpartition(":")
    return getattr(load_file(path), function) if path else torch_names.LOOKUP_BACKEND.call(name)


def _keep_triton_out_of_eager() -> None:
    """Switch off the Triton kernels that eager has from torch 2.13, which could spoil the reference."""
    if native := getattr(torch.backends, "python_native", None):
        native.triton.enabled = False


def _computes(node: Any) -> bool:
    """Whether a node does any work. Some of Dynamo's graphs only enter autocast or switch gradients off."""
    target = str(node.target)
    return node.op.startswith("call_") and "autocast" not in target and "grad_enabled" not in target
