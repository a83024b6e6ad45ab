"""From the graphs that may be wrong to one small, confirmed reproducer."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Iterable, Sequence

import torch

from .. import torch_names
from ..job import RunningJob, load_file
from ..parameters.protocol import ModelParameters, WorkerRecipe
from .graph import Graph, Operation
from .protocol import ALWAYS, SOMETIMES, Evidence, ExplainParameters
from .reduce import Reduction
from .reproducer import RUNS, Reproducer
from .settings import Setting, apply
from .standalone.compiled import Fault, find_faults
from .standalone.conclusion import WRONG_RESULTS, is_same_symptom

_SECONDS_ON_A_GPU = 20
_SECONDS_ON_THE_CPU = 40
_SHARE_FOR_CUTTING = 0.6
_LONG_GRAPH = 100
# For the copies of a cut's tensors, and for the processes that confirm the scripts.
_GPU_MEMORY = 4 << 30


@dataclass
class Reducer:
    """Finds a graph that shows a job's fault, cuts it down, and has its reproducer confirmed."""

    job: RunningJob
    wanted: ExplainParameters
    settings: Sequence[Setting]
    backend: str
    """Compiles the cuts. It may stop earlier than the reproducer's own backend does, to save time."""
    _is_steady: bool = True

    def reproducer(self, symptom: str) -> Reproducer:
        recipe = WorkerRecipe.of(ModelParameters.of(self.job.parameters).recipe)
        return Reproducer(self.wanted, recipe, self.wanted.reproducer_backend, self.settings, symptom)

    def among(self, graphs: Iterable[Graph]) -> Evidence | None:
        """The evidence from the first of `graphs` that shows the fault on its own."""
        torch_names.GRAPH_CACHE.set(False)
        self.job.need_gpu_memory(self.job.gpu_lock.memory.needed + _GPU_MEMORY)
        deadline = time.time() + _SHARE_FOR_CUTTING * (self.wanted.deadline - time.time())
        seconds = _SECONDS_ON_THE_CPU if self.job.device == "cpu" else _SECONDS_ON_A_GPU
        for graph in graphs:
            if time.time() > deadline:
                break
            fault = self._judge(graph) if graph.operations else None
            if fault and is_same_symptom(fault.symptom, self.wanted.symptom):
                return self._reduced(Reduction(graph, fault, self._judge, seconds, deadline))
            print(f"a graph of {len(graph.operations)} operations does not show the fault")
        return None

    def _reduced(self, reduction: Reduction[Graph]) -> Evidence | None:
        is_steady = self._is_steady
        reduction.drop_operations()
        # A race needs its many threads, and would only become rarer.
        if is_steady and not self.wanted.isolated:
            reduction.shrink_inputs()
            self._drop_settings(reduction)
        graph, fault = reduction.graph, reduction.fault
        reproducer = replace(self.reproducer(fault.symptom), is_steady=is_steady)
        if (evidence := reproducer.confirmed_cut(graph)) is None:
            return None
        module, source = _centre_of(graph.operations)
        return replace(
            evidence,
            operators=[operation.operator for operation in graph.operations],
            module=module,
            source=source,
            kind=ALWAYS if is_steady else SOMETIMES,
            description=fault.description if fault.symptom in WRONG_RESULTS else "",
        )

    def _drop_settings(self, reduction: Reduction[Graph]) -> None:
        for setting in [setting for setting in self.settings if setting.undo]:
            if reduction.has_time:
                apply(setting.undo)
                if reduction.survives(reduction.graph):
                    self.settings = [other for other in self.settings if other is not setting]
                else:
                    apply(setting.code)

    def _judge(self, graph: Graph) -> Fault | None:
        if self.wanted.isolated:
            return self._judge_in_a_child(graph)
        torch_names.DYNAMO_RESET.call()
        path, _, name = self.backend.rpartition(":")
        backend = getattr(load_file(path), name) if path else name

        def compiler(function: Any) -> Any:
            return torch.compile(function, backend=backend, dynamic=graph.dynamic or None)

        runs = RUNS
        if self.job.device == "cpu":
            runs = 2 if len(graph.operations) < _LONG_GRAPH else 1
        try:
            faults = find_faults(graph.case(), compiler, runs, self.wanted.symptom)
        except Exception as error:
            print(f"eager refuses this cut: {error!r:.200}")
            return None
        if faults and faults[0].symptom in WRONG_RESULTS:
            self._is_steady = len(faults) == runs and len({fault.description for fault in faults}) == 1
        return faults[0] if faults else None

    def _judge_in_a_child(self, graph: Graph) -> Fault | None:
        """Judge in a child process, for a fault that ends the process, or leaves its GPU unusable."""
        script = self.reproducer(self.wanted.symptom).for_graph(graph, with_files=True)
        run = script.run(self.wanted.deadline)
        script.remove()
        return Fault(self.wanted.symptom, float("inf"), run.output) if run.code == 1 else None


def _centre_of(operations: Sequence[Operation]) -> tuple[str | None, str | None]:
    """The module that has most of these operations, and the line of its last."""
    last_first = operations[::-1]
    counts = Counter(operation.module for operation in last_first if operation.module is not None)
    module = counts.most_common(1)[0][0] if counts else None
    sources = (operation.source for operation in last_first if operation.module == module)
    return module, next(filter(None, sources), None)
