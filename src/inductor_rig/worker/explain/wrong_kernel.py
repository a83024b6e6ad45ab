"""From the first kernel that the audit finds wrong to its two reproducers."""

from __future__ import annotations

import operator
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import torch

from .. import torch_names
from ..audit.evaluation import Computation, is_symbolic
from ..audit.kernel_scores import KernelScore, WrongLaunch
from ..compare import computable
from ..corpus.records import KernelRecord
from ..job import RunningJob
from .from_fx import graph_of
from .graph import Graph
from .kernel_script import kernel_evidence
from .protocol import KERNEL_FILE, Evidence, ExplainParameters
from .reducer import Reducer
from .settings import current_settings


class WrongKernel:
    """Keeps the first wrong launch that the audit reports, and makes its evidence afterwards."""

    def __init__(self, job: RunningJob, wanted: ExplainParameters) -> None:
        self._job, self._wanted = job, wanted
        self.scored: KernelScore | None = None
        self._graphs: list[Graph] = []
        self._record: KernelRecord | None = None

    def keep(self, wrong: WrongLaunch) -> None:
        """The audit calls this in the middle of a step, so it only takes copies."""
        if self.scored:
            return
        self.scored = wrong.scored
        computation = Computation(wrong.graph_module, wrong.nodes, wrong.inputs, wrong.symbols)
        # The kernel's name is worth reporting, whatever else goes wrong.
        try:
            with torch.no_grad(), torch.autocast(self._job.device, enabled=False):
                eager = computation.run([wrong.scored.node], eager=True)[1][wrong.scored.node]
                # Then the graph hangs on one rounding, as when it compares a recomputed value with a saved
                # one. A cut of it would stay wrong after the fix, so the search starts from Dynamo's graph.
                is_finite = computable(eager).isfinite().to(wrong.expected.device)
                if (is_finite & ~wrong.expected.isfinite()).any():
                    return
                self._graphs.append(_graph_of(computation))
                # The job's own record may have given a script already.
                if wrong.capture and not Path(self._wanted.folder, KERNEL_FILE).exists():
                    self._record = wrong.capture.record_of(wrong.scored.node)
        except Exception:
            traceback.print_exc()

    def evidence(self) -> Evidence:
        if not (scored := self.scored):
            return Evidence()
        record = self._record
        # The audit saw the kernel go wrong outside any CUDA graph, whose memory pool could hide a stale read.
        torch_names.CUDAGRAPHS.set(False)
        reducer = Reducer(self._job, self._wanted, current_settings(self._job), "inductor")
        with ThreadPoolExecutor() as pool:
            alone = pool.submit(
                _or_nothing,
                lambda: kernel_evidence(record, self._job.device, self._wanted) if record else None,
            )
            cut = _or_nothing(lambda: reducer.among(graph.portable() for graph in self._graphs))
        return Evidence.merged(alone.result(), cut, Evidence.of(vars(scored)))


def _or_nothing(step: Callable[[], Evidence | None]) -> Evidence:
    try:
        return step() or Evidence()
    except Exception:
        traceback.print_exc()
        return Evidence()


def _graph_of(computation: Computation) -> Graph:
    values = {node: tensor.detach() for node, tensor in computation.inputs.items()}
    for node in computation.nodes:
        if is_symbolic(node):
            values[node] = computation.size(node.meta["val"])
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(computation.module)
    return graph_of(computation.nodes, values)
