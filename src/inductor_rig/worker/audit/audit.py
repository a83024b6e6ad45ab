"""Copying the inputs and outputs of each launch while a step runs, and having them judged."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator

import torch

from .. import torch_names
from ..corpus.additions import Additions
from ..corpus.capture import Capture
from ..corpus.recorder import KernelRecorder
from .counts import UNNAMED, GraphsThatRan, KernelCounts, UncheckedKernel
from .evaluation import Computation, is_known_kind, name_of
from .judging import CopiedLaunch, Judge
from .kernel_scores import WrongLaunch
from .launches import CompiledLaunch, Instrumentation, LoweredGraph, is_compiling
from .regions import Region, regions_of

# Launches wait until this many bytes of their tensors are held: on a shared GPU, each synchronisation waits
# for every other job's turn.
_BATCH_BYTES = 256 << 20
# In each step a kernel is judged once on large tensors, and more often on small ones, where it costs little.
_LARGE_ELEMENTS = 1 << 18
_LAUNCHES_IF_LARGE = 1
_LAUNCHES_IF_SMALL = 4
_MOST_WRONG = 20
_SIZE_SYMBOL = re.compile(r"(s|u|z[fu]*)\d+")


@dataclass
class _GraphPlan:
    """What to copy and what to judge at each launch of one graph."""

    regions: dict[CompiledLaunch, Region] = field(default_factory=dict)
    needed: dict[CompiledLaunch, set[str]] = field(default_factory=dict)
    """The buffers to keep, of those that each launch reads."""
    last_use: dict[CompiledLaunch, CompiledLaunch] = field(default_factory=dict)
    """After which launch those copies can go."""

    @classmethod
    def of(cls, regions: dict[CompiledLaunch, Region]) -> _GraphPlan:
        plan = cls()
        for launch, region in regions.items():
            if not region.outputs:
                continue
            plan.regions[launch] = region
            for reader, name in region.inputs.values():
                plan.needed.setdefault(reader, set()).add(name)
            plan.needed.setdefault(launch, set()).update(region.unread.values())
            plan.last_use.update(dict.fromkeys(region.launches, launch))
        return plan


class Audit:
    """Judges the kernels that run inside `watching`. It must exist before they are compiled."""

    def __init__(
        self,
        device: str,
        on_wrong: Callable[[WrongLaunch], None] | None = None,
        alone: bool = True,
        additions: Additions | None = None,
    ) -> None:
        """Install the hooks. Unless the job is `alone` on its GPU, the engine retries a lack of memory."""
        self.judge = Judge(alone)
        self.recorder = KernelRecorder(alone, additions)
        self.fingerprints: dict[str, str] = {}
        """By fingerprint, a name of each kernel that it has seen run."""
        self.seconds = 0.0
        self._device = device
        self._on_wrong = on_wrong
        self._is_watching = False
        self._names_seen: set[str] = set()
        self._unknown_launches: set[CompiledLaunch] = set()
        self._unknown_nodes: dict[str, Any] = {}
        """By fingerprint, a node of an unknown kind in a kernel, which then counts as missed."""
        self._plans: dict[LoweredGraph, _GraphPlan] = {}
        self._sizes: dict[LoweredGraph, dict[str, Any]] = {}
        self._inputs: dict[CompiledLaunch, dict[str, Any]] = {}
        self._captures: list[Capture] = []
        self._waiting: list[CopiedLaunch] = []
        self._waiting_bytes = 0
        self._repeats: Counter[Any] = Counter()
        self._instrumentation = Instrumentation(self)
        self._instrumentation.install()
        self._graphs: GraphsThatRan | None = None
        guarded = self._instrumentation.guarded
        if not self.problem:
            with guarded():
                self._graphs = GraphsThatRan(lambda: self.active and not is_compiling(), guarded)

    @property
    def problem(self) -> str:
        """Why it has stopped working, if it has."""
        return self._instrumentation.problem

    @property
    def active(self) -> bool:
        return self._is_watching and not self.problem

    @property
    def has_changed_code(self) -> bool:
        """Whether any wrapper has been given its lines."""
        return bool(self._instrumentation.launches)

    def uninstall(self) -> None:
        """Leave whatever is compiled from now on untouched."""
        self._instrumentation.uninstall()

    def withdraw(self, problem: str) -> None:
        """Stop for good, because of a problem that was seen from outside."""
        self.uninstall()
        self._instrumentation.problem = problem

    def counts(self) -> KernelCounts:
        unseen = len(self._unseen_kernels())
        return KernelCounts(
            generated=len(self.fingerprints) + unseen,
            seen=len(self.fingerprints),
            checked=len(self.judge.checked - self._unknown_nodes.keys()),
            exempt=sum(kernel.is_exempt for kernel in self._seen_but_unchecked()),
            unrecognised=unseen + len(self._unknown_nodes.keys() & self.fingerprints.keys()),
        )

    def unchecked_kernels(self) -> list[UncheckedKernel]:
        """The kernels that ran and were not judged, or not wholly, each with the reason."""
        unseen = [UncheckedKernel(name, "its launch was not recognised") for name in self._unseen_kernels()]
        return unseen + self._seen_but_unchecked()

    def _seen_but_unchecked(self) -> list[UncheckedKernel]:
        judge, found = self.judge, []
        for fingerprint, name in self.fingerprints.items():
            if node := self._unknown_nodes.get(fingerprint):
                found.append(UncheckedKernel(name, f"its node {node} is of an unknown kind"))
            elif fingerprint in judge.checked:
                if fingerprint in judge.missed:
                    found.append(UncheckedKernel(name, f"in part, as {judge.missed[fingerprint]}"))
            elif fingerprint in judge.exempt:
                found.append(UncheckedKernel(name, judge.exempt[fingerprint], is_exempt=True))
            else:
                reason = judge.missed.get(fingerprint, "no node of the graph was found for what it stores")
                found.append(UncheckedKernel(name, reason))
        return found

    def _unseen_kernels(self) -> list[str]:
        """The names of the kernels that ran without the hooks seeing them."""
        accounted_for = set(self._names_seen)
        if self._plans:
            # The hooks do work, so a kernel of a subgraph that they never met is in a branch not taken.
            for launch in self._instrumentation.launches:
                if launch.graph.is_subgraph:
                    accounted_for.update(launch.kernels)
        in_code = []
        if self._graphs:
            with self._instrumentation.guarded():
                in_code = self._graphs.kernels_other_than(accounted_for, hooks_ran=bool(self._plans))
        # The code's count is the better one, since it takes the copies of a kernel as one.
        return in_code or [UNNAMED] * len(self._unknown_launches)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Judge the kernels that run inside. They run outside any CUDA graph."""
        self._repeats.clear()
        self._is_watching = True
        try:
            with torch_names.TRITON_LAUNCH.wrapped(self.recorder.launch):
                yield
        finally:
            self._is_watching = False
            self._inputs, self._waiting, self._captures = {}, [], []
            self.recorder.end_step()

    def before(self, number: int, variables: dict[str, Any]) -> None:
        """The wrapper code calls this before a launch, with its local variables."""
        launch = self._instrumentation.launches[number]
        with self._at_work(launch, variables):
            if not is_compiling():
                self._keep_inputs(launch, variables)

    def after(self, number: int, variables: dict[str, Any]) -> None:
        """The wrapper code calls this after a launch."""
        launch = self._instrumentation.launches[number]
        with self._at_work(launch, variables):
            if not is_compiling():
                self._keep_outputs(launch, variables)
        # A graph's parameters are not copied, and the code after it may change them.
        ends_graph = launch is launch.graph.launches[-1]
        is_time = ends_graph or self._on_wrong or self._waiting_bytes > _BATCH_BYTES
        if is_time and (self._waiting or self._captures):
            self._judge_waiting(launch)

    @contextlib.contextmanager
    def _at_work(self, launch: CompiledLaunch, variables: dict[str, Any]) -> Iterator[None]:
        began = time.perf_counter()
        try:
            no_autocast = torch.autocast(self._device, enabled=False)
            with self.judge.unchecked_on_error(launch.kernels), torch.no_grad(), no_autocast:
                yield
        finally:
            # The frame keeps what `locals()` gave, and with it every buffer that the wrapper has freed.
            variables.clear()
            self.seconds += time.perf_counter() - began

    def _keep_inputs(self, launch: CompiledLaunch, variables: dict[str, Any]) -> None:
        graph = launch.graph
        self.fingerprints.update({fingerprint: name for name, fingerprint in launch.kernels.items()})
        self._names_seen.update(launch.kernels)
        if launch.has_unknown_kernel:
            self._unknown_launches.add(launch)
        if graph not in self._plans:
            self._plans[graph] = self._plan_for(graph)
        if launch is graph.launches[0] or graph not in self._sizes:
            self._sizes[graph] = {}
        plan = self._plans[graph]
        is_audited = launch in plan.needed and (
            plan.last_use[launch] is not launch or self._is_due(plan.regions[launch], variables)
        )
        is_captured = self.recorder.before(launch, is_audited, lambda name: _tensor(graph, name, variables))
        if not (is_audited or is_captured):
            return
        for name, value in variables.items():
            # A large graph has thousands of variables, and the first letter rules most of them out cheaply.
            if name[0] in "suz" and _SIZE_SYMBOL.fullmatch(name):
                self._sizes[graph][name] = value
        if not is_audited:
            return
        tensors = {name: _tensor(graph, name, variables) for name in plan.needed[launch]}
        self._inputs[launch] = {
            name: self._copy(tensor, graph, name) for name, tensor in tensors.items() if tensor is not None
        }

    def _plan_for(self, graph: LoweredGraph) -> _GraphPlan:
        """Plan the graph's launches, and record which of their kernels cannot be evaluated."""
        regions = regions_of(graph)
        for region in regions.values():
            for node in region.obstacles:
                if is_known_kind(node):
                    self.judge.excuse(region.kernels, f"eager cannot repeat its {name_of(node)}")
                else:
                    self._unknown_nodes.update(dict.fromkeys(region.kernels.values(), node))
        self.recorder.plan(graph, regions)
        return _GraphPlan.of(regions)

    def _is_due(self, region: Region, variables: dict[str, Any]) -> bool:
        """Whether to judge this launch, which may repeat one that this step has judged already."""
        if len(self.judge.wrong) >= _MOST_WRONG:
            self.judge.miss(region.kernels, f"{_MOST_WRONG} wrong launches had been found already")
            return False
        graph = region.launches[-1].graph
        tensors = (_tensor(graph, name, variables) for _, name in region.inputs.values())
        shapes = tuple(tensor.shape for tensor in tensors if tensor is not None)
        key = (*region.kernels.values(), shapes, tuple(node.target for node in region.nodes))
        self._repeats[key] += 1
        is_large = any(shape.numel() > _LARGE_ELEMENTS for shape in shapes)
        most = _LAUNCHES_IF_LARGE if is_large else _LAUNCHES_IF_SMALL
        return self._repeats[key] <= most

    def _keep_outputs(self, launch: CompiledLaunch, variables: dict[str, Any]) -> None:
        graph = launch.graph
        plan = self._plans[graph]
        captures = self.recorder.after(
            launch, lambda name: _tensor(graph, name, variables), self._sizes[graph]
        )
        self._captures += captures
        self._waiting_bytes += sum(capture.copied_bytes for capture in captures)
        if (region := plan.regions.get(launch)) is None:
            return
        try:
            if all(part in self._inputs for part in region.launches if part in plan.needed):
                capture = next((capture for capture in captures if capture.region is region), None)
                self._waiting.append(self._copied(region, variables, capture))
        finally:
            self._inputs = {
                held: tensors
                for held, tensors in self._inputs.items()
                if plan.last_use.get(held) is not launch
            }

    def _copied(self, region: Region, variables: dict[str, Any], capture: Capture | None) -> CopiedLaunch:
        launch = region.launches[-1]
        graph = launch.graph
        inputs = {node: self._inputs[reader][name] for node, (reader, name) in region.inputs.items()}
        computation = Computation(graph.module, region.nodes, inputs, dict(self._sizes[graph]))
        made_up = []
        for node, name in region.unread.items():
            if name in self._inputs[launch]:
                inputs[node] = self._inputs[launch][name]
            else:
                inputs[node] = computation.stand_in(node)
                made_up.append(node)
        # A C++ kernel of several loops may write over one of its own buffers, which then has another name.
        stored = {name: _tensor(graph, name, variables) for name in region.outputs}
        outputs = {
            region.outputs[name]: self._copy(tensor, graph, name)
            for name, tensor in stored.items()
            if tensor is not None
        }
        if not outputs:
            self.judge.miss(region.kernels, "the wrapper holds no dense tensor for what it stores")
        return CopiedLaunch.of(region, computation, outputs, capture, made_up)

    def _copy(self, tensor: Any, graph: LoweredGraph, name: str) -> Any:
        if isinstance(tensor, torch.nn.Parameter) and not graph.mutates(name):
            return tensor.detach()
        self._waiting_bytes += tensor.numel() * tensor.element_size()
        return tensor.detach().clone()

    def _judge_waiting(self, last: CompiledLaunch) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        captures, self._captures = self._captures, []
        wrong_launches: list[WrongLaunch] = []
        with self._at_work(last, {}):
            wrong_launches = self.judge.wrong_among(waiting)
            wrong_captures = [launch.capture for launch in waiting if launch.is_wrong]
            self.recorder.add(captures, wrong_captures, wrong_launches)
        if not self._on_wrong:
            return
        # Whatever the callback launches is not audited.
        self._is_watching = False
        try:
            for wrong in wrong_launches:
                self._on_wrong(wrong)
        finally:
            self._is_watching = True


def _tensor(graph: LoweredGraph, name: str, variables: dict[str, Any]) -> Any:
    """The dense tensor that the wrapper holds for a buffer, or None."""
    variable = graph.variables.get(name, name)
    value = variables.get(variable, graph.constants.get(variable))
    return value if isinstance(value, torch.Tensor) and value.layout == torch.strided else None
