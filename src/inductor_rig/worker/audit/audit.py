"""Judging each launch of a step, while the step runs."""

from __future__ import annotations

import contextlib
import copy
import math
import re
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterator

import torch

from ..patches import wrapped
from ..report import is_out_of_memory
from . import errors
from .errors import LIMIT, Errors
from .evaluation import Computation, Noise
from .findings import KernelFinding, WrongLaunch, finding_for
from .launches import Graph, Instrumentation, Launch, is_compiling
from .regions import Region, regions_of

# Launches wait until this many bytes of their tensors are held: on a shared GPU, each synchronisation waits
# for every other job's turn.
_BATCH_BYTES = 256 << 20
# In each step a kernel is judged once on large tensors, and more often on small ones, where it costs little.
_LARGE, _MOST_LARGE, _MOST_SMALL = 1 << 18, 1, 4
_NOISY_RUNS = 12
_CLEARLY_RIGHT = 2.0
_FEW_ELEMENTS = 256
_MOST_FINDINGS = 20
_SYMBOL = re.compile(r"(s|u|z[fu]*)\d+")
_TRITON_LAUNCH = "torch._inductor.runtime.triton_heuristics:CachingAutotuner.run"


@dataclass(eq=False)
class _Launched:
    """A launch that has run, and waits to be judged."""

    region: Region
    computation: Computation
    outputs: dict[Any, Any]
    triton_calls: list[Any]
    made_up: list[Any]
    """Inputs that no kernel read and that were not at hand. No result that depends on one blames a kernel."""
    errors: dict[Any, Errors] = field(default_factory=dict)

    def doubtful(self) -> list[Any]:
        return [node for node, each in self.errors.items() if each.score > _CLEARLY_RIGHT]


@dataclass(frozen=True)
class _GraphPlan:
    regions: dict[Launch, Region]
    needed: dict[Launch, set[str]]
    """The buffers to keep, of those that each launch reads."""
    last_use: dict[Launch, Launch]

    @classmethod
    def of(cls, graph: Graph) -> _GraphPlan:
        plan = cls(regions_of(graph), {}, {})
        for launch, region in plan.regions.items():
            for reader, name in region.inputs.values():
                plan.needed.setdefault(reader, set()).add(name)
            plan.needed.setdefault(launch, set()).update(region.unread.values())
            plan.last_use.update(dict.fromkeys(region.launches, launch))
        return plan


class Audit:
    """Make it before anything is compiled."""

    def __init__(
        self, device: str, on_wrong: Callable[[WrongLaunch], None] | None = None, alone: bool = True
    ) -> None:
        """Unless the job is `alone` on its GPU, running out of memory is left to the engine's retry."""
        self.active = False
        self.findings: list[KernelFinding] = []
        """The wrong kernels, in the order in which they ran."""
        self.worst: KernelFinding | None = None
        self.ran: set[str] = set()
        """The fingerprints of the kernels."""
        self.checked: set[str] = set()
        self.seconds = 0.0
        self._device, self._on_wrong, self._alone = device, on_wrong, alone
        self._instrumentation = Instrumentation(self)
        self.unavailable = self._instrumentation.install()
        """Why this torch cannot be audited."""
        self._plans: dict[Graph, _GraphPlan] = {}
        self._symbols: dict[Graph, dict[str, Any]] = {}
        self._held: dict[Launch, dict[str, Any]] = {}
        self._triton_calls: list[Any] = []
        self._waiting: list[_Launched] = []
        self._waiting_bytes = 0
        self._repeats: Counter[Any] = Counter()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Judge the kernels that run inside. They run outside any CUDA graph."""
        self._repeats.clear()
        self.active = not self.unavailable
        keeping = wrapped(_TRITON_LAUNCH, self._keep_arguments)
        try:
            with keeping if self._on_wrong else contextlib.nullcontext():
                yield
        finally:
            self.active = False
            self._held, self._waiting, self._triton_calls = {}, [], []

    def before(self, number: int, variables: dict[str, Any]) -> None:
        launch = self._instrumentation.launches[number]
        graph = launch.graph
        with self._guarded(launch, variables) as wanted:
            if not wanted:
                return
            if graph not in self._plans:
                self._plans[graph] = _GraphPlan.of(graph)
            if launch is graph.launches[0] or graph not in self._symbols:
                self._symbols[graph] = {}
            plan, self._triton_calls = self._plans[graph], []
            self.ran.update(launch.kernels.values())
            if launch in plan.needed and (
                plan.last_use[launch] is not launch or self._is_due(plan.regions[launch], variables)
            ):
                self._symbols[graph].update(
                    {
                        key: each
                        for key, each in variables.items()
                        if key[0] in "suz" and _SYMBOL.fullmatch(key)
                    }
                )
                found = {name: _tensor(graph, name, variables) for name in plan.needed[launch]}
                self._held[launch] = {
                    name: self._copy(each, graph, name) for name, each in found.items() if each is not None
                }

    def after(self, number: int, variables: dict[str, Any]) -> None:
        launch = self._instrumentation.launches[number]
        with self._guarded(launch, variables) as wanted:
            if not wanted:
                return
            plan = self._plans[launch.graph]
            if region := plan.regions.get(launch):
                try:
                    if all(each in self._held or each not in plan.needed for each in region.launches):
                        self._queue(region, variables)
                finally:
                    self._held = {
                        key: each for key, each in self._held.items() if plan.last_use[key] is not launch
                    }
        # A graph's inputs are not copied, and the code after it may change them.
        if wanted and (
            self._on_wrong or self._waiting_bytes > _BATCH_BYTES or launch is launch.graph.launches[-1]
        ):
            self._judge_waiting()

    @contextlib.contextmanager
    def _guarded(self, launch: Launch, variables: dict[str, Any]) -> Iterator[bool]:
        """Trouble of the audit's own leaves a kernel unchecked, and never fails a model."""
        began = time.perf_counter()
        try:
            with torch.no_grad(), torch.autocast(self._device, enabled=False):
                yield not is_compiling()
        except Exception as error:
            if is_out_of_memory(error) and not self._alone:
                raise
            print(f"not audited: {', '.join(launch.kernels) or 'a library call'}: {error!r:.300}")
        finally:
            # The frame keeps what `locals()` gave, and with it every buffer that the wrapper has freed.
            variables.clear()
            self.seconds += time.perf_counter() - began

    def _is_due(self, region: Region, variables: dict[str, Any]) -> bool:
        graph = region.launches[-1].graph
        tensors = (_tensor(graph, name, variables) for _, name in region.inputs.values())
        shapes = tuple(each.shape for each in tensors if each is not None)
        key = (*region.kernels.values(), shapes, tuple(node.target for node in region.nodes))
        self._repeats[key] += 1
        most = _MOST_LARGE if any(shape.numel() > _LARGE for shape in shapes) else _MOST_SMALL
        return self._repeats[key] <= most and len(self.findings) < _MOST_FINDINGS

    def _copy(self, tensor: Any, graph: Graph, name: str) -> Any:
        if isinstance(tensor, torch.nn.Parameter) and not graph.mutates(name):
            return tensor.detach()
        self._waiting_bytes += tensor.numel() * tensor.element_size()
        return tensor.detach().clone()

    def _keep_arguments(self, launch: Callable[..., Any], kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if self.active:
            # Unlike clones, deep copies keep their strides, and share memory where the arguments do.
            copies = copy.deepcopy([each.detach() if torch.is_tensor(each) else each for each in args])
            self._triton_calls.append((kernel, copies, args))
        return launch(kernel, *args, **kwargs)

    def _queue(self, region: Region, variables: dict[str, Any]) -> None:
        launch = region.launches[-1]
        inputs = {node: self._held[reader][name] for node, (reader, name) in region.inputs.items()}
        computation = Computation(
            launch.graph.module, region.nodes, inputs, dict(self._symbols[launch.graph])
        )
        made_up = [node for node, name in region.unread.items() if name not in self._held[launch]]
        for node, name in region.unread.items():
            like = node.meta["val"]
            if (value := self._held[launch].get(name)) is None:
                shape, fill = (
                    list(map(computation.size, like.shape)),
                    math.nan if like.is_floating_point() else 0,
                )
                value = torch.full(shape, fill, dtype=like.dtype, device=like.device)
            inputs[node] = value
        stored = {name: _tensor(launch.graph, name, variables) for name in region.outputs}
        outputs = {
            region.outputs[name]: self._copy(each, launch.graph, name)
            for name, each in stored.items()
            if each is not None and each.numel()
        }
        outputs = computation.without_blanks(outputs)
        found = {node: Errors(errors.floor_of(each.dtype)) for node, each in outputs.items()}
        self._waiting.append(_Launched(region, computation, outputs, self._triton_calls, made_up, found))

    def _judge_waiting(self) -> None:
        """Most buffers are within one rounding of float64. Only the rest are set against eager."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        began = time.perf_counter() - self.seconds
        for run in range(2 + _NOISY_RUNS):
            rows = {}
            for launched in waiting:
                rows.update(self._figures(launched, run))
            if not rows:
                break
            for device in {row.device for row in rows.values()}:
                here = {key: row for key, row in rows.items() if row.device == device}
                for (launched, node), row in zip(here, torch.stack(list(here.values())).tolist()):
                    launched.errors[node].add(row)
        for launched in waiting:
            self._conclude(launched)
        self.seconds = time.perf_counter() - began

    def _figures(self, launched: _Launched, run: int) -> dict[tuple[_Launched, Any], Any]:
        if not (nodes := launched.doubtful()):
            return {}
        integers = any(not launched.outputs[node].is_floating_point() for node in nodes)
        few = any(launched.outputs[node].numel() < _FEW_ELEMENTS for node in nodes)
        noise = Noise(run, half=integers or few, ties=integers) if run > 1 else None
        with self._guarded(launched.region.launches[-1], {}):
            expected, eager = launched.computation.run(nodes, eager=run > 0, noise=noise)
            for node in nodes:
                if expected[node].shape != launched.outputs[node].shape:
                    del launched.errors[node]
            return {
                (launched, node): errors.figures(launched.outputs[node], expected[node], eager.get(node))
                for node in launched.doubtful()
            }
        for node in nodes:
            launched.errors.pop(node, None)
        return {}

    def _rests_on_made_up_inputs(self, launched: _Launched) -> bool:
        if not (launched.made_up and launched.doubtful()):
            return False
        with self._guarded(launched.region.launches[-1], {}):
            return launched.computation.depends_on(launched.made_up, launched.doubtful())
        return True

    def _conclude(self, launched: _Launched) -> None:
        if not launched.errors or self._rests_on_made_up_inputs(launched):
            return
        region, computation = launched.region, launched.computation
        if any(not each.is_blind for each in launched.errors.values()):
            self.checked.update(region.kernels.values())
        # Of several wrong outputs, the later ones are most likely computed from the first.
        order = {node: index for index, node in enumerate(region.nodes)}
        node = max(
            launched.errors,
            key=lambda each: (min(launched.errors[each].score, LIMIT + 1e-9), -order.get(each, 0)),
        )
        found = launched.errors[node]
        is_known = any(each.node is node for each in self.findings)
        if is_known or (found.score <= LIMIT and self.worst and found.score <= self.worst.score):
            return
        finding = finding_for(
            list(region.kernels)[-1], found.score, node, region.nodes, region.launches[-1].graph.backward
        )
        if found.score > LIMIT:
            self.checked.update(region.kernels.values())
            with torch.no_grad(), torch.autocast(self._device, enabled=False):
                actual, expected = launched.outputs[node], computation.run([node])[0][node]
                finding = replace(finding, description=errors.describe(actual, expected, found))
            self.findings.append(finding)
            if self._on_wrong:
                arguments = (computation.module, region.nodes, computation.inputs, computation.symbols)
                self._report(
                    WrongLaunch(finding, *arguments, expected, actual, found.allowed, launched.triton_calls)
                )
        if not self.worst or finding.score > self.worst.score:
            self.worst = finding

    def _report(self, wrong: WrongLaunch) -> None:
        """Whatever the callback launches is not audited."""
        assert self._on_wrong is not None
        self.active, self._triton_calls = False, []
        try:
            self._on_wrong(wrong)
        finally:
            self.active = True


def _tensor(graph: Graph, name: str, variables: dict[str, Any]) -> Any:
    variable = graph.variables.get(name, name)
    value = variables.get(variable, graph.constants.get(variable))
    return value if isinstance(value, torch.Tensor) and value.layout == torch.strided else None
