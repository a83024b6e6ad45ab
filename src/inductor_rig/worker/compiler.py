"""Setting up `torch.compile` for a job, and seeing what it did."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Callable

import torch
import torch._dynamo
import torch._inductor.config

from .compile_locks import autotune_alone, release_gpu_while_compiling
from .job import RunningJob, load_file
from .protocol import NOT_COMPILED, CompileOptions
from .report import Failure


class Compiler:
    def __init__(self, job: RunningJob, timed: bool) -> None:
        self._job = job
        self._operations = 0
        self.options = options = CompileOptions.of(job.parameters)
        self.dynamic = options.shapes == "dynamic"
        self.cudagraphs = options.cudagraphs and job.device == "cuda"
        torch._dynamo.config.suppress_errors = False
        config = torch._inductor.config
        config.triton.cudagraphs = self.cudagraphs
        config.compile_threads = job.compile_threads
        if options.freezing:
            config.freezing = True
        release_gpu_while_compiling(job)
        if timed:
            autotune_alone(job)
        if job.device != "cpu":
            # The pool's own imports then overlap the eager runs.
            with contextlib.suppress(ImportError, AttributeError):
                importlib.import_module("torch._inductor.async_compile").maybe_warm_pool()

    def compile(self, function: Callable[..., Any], batch_size: int) -> Callable[..., Any]:
        inner = self._backend()

        def backend(graph: Any, example_inputs: list[Any]) -> Any:
            self._operations += sum(map(_computes, graph.graph.nodes))
            return inner(graph, example_inputs)

        # A batch of 1 is always specialised, so there the other sizes are left open instead.
        options = {"dynamic": True} if self.dynamic and batch_size == 1 else {}
        compiled: Callable[..., Any] = torch.compile(function, backend=backend, **options)
        return compiled

    def compile_aside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For what is not the model, and so does not count as the model having been compiled."""
        compiled: Callable[..., Any] = torch.compile(function, backend=self._backend())
        return compiled

    def _backend(self) -> Any:
        name = self.options.backend
        path, _, function = name.rpartition(":")
        if path:
            return getattr(load_file(path), function)
        return importlib.import_module("torch._dynamo.backends.registry").lookup_backend(name)

    def take_new_weights(self) -> None:
        """Freezing has made constants of the old ones."""
        if self.options.freezing:
            self.record_counters()
            torch._dynamo.reset()

    def require_graph(self) -> None:
        if not self._operations:
            raise Failure(NOT_COMPILED, "no operation of the model reached the compiler")

    @staticmethod
    def compilations() -> int:
        counters = torch._dynamo.utils.counters
        return int(counters["frames"]["total"] + counters["stats"]["unique_graphs"])

    def record_counters(self) -> None:
        """Once: compiling the model anew would count its graphs and breaks twice."""
        if "calls_captured" in self._job.report.metrics:
            return
        counters = torch._dynamo.utils.counters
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


def _computes(node: Any) -> bool:
    """Dynamo also makes graphs that only enter autocast or switch gradients off."""
    target = str(node.target)
    return node.op.startswith("call_") and "autocast" not in target and "grad_enabled" not in target
