"""Scoring copied launches against the nodes that they compute, and naming the kernels that are wrong."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Any, Iterator, Mapping, Sequence

import torch

from ..compare import CLEARLY_RIGHT, LIMIT, has_rounding
from ..report import is_out_of_memory
from . import errors
from .errors import BufferErrors
from .evaluation import Computation, Noise
from .kernel_scores import KernelScore, WrongLaunch, kernel_score_for
from .regions import Region

BLIND = "eager is too far off on it, or gives only NaN"

_NOISY_RUNS = 12
_FEW_ELEMENTS = 256


@dataclass(frozen=True)
class _Yardstick:
    """One way to evaluate the nodes, in addition to float64."""

    eager: bool
    noise_seed: int | None = None


YARDSTICKS = (
    _Yardstick(eager=False),
    _Yardstick(eager=True),
    *(_Yardstick(eager=True, noise_seed=seed) for seed in range(2, 2 + _NOISY_RUNS)),
)
"""The cheapest first. Most buffers are within one rounding of float64, and need none of the others."""


@dataclass(eq=False)
class CopiedLaunch:
    """A launch that has run, and waits to be judged."""

    region: Region
    computation: Computation
    outputs: dict[Any, Any]
    """By node, what the kernel stored."""
    capture: Any
    """Its `Capture`, if its kernels are Triton's."""
    made_up: list[Any]
    """Inputs that no kernel read and that were not at hand. No result that depends on one blames a kernel."""
    errors: dict[Any, BufferErrors]
    """By node. An output that turns out to be beyond judging is removed."""
    is_empty: bool
    """It stored only tensors without elements."""

    @classmethod
    def of(
        cls,
        region: Region,
        computation: Computation,
        stored: dict[Any, Any],
        capture: Any,
        made_up: list[Any],
    ) -> CopiedLaunch:
        outputs = computation.without_blanks({node: value for node, value in stored.items() if value.numel()})
        found = {node: BufferErrors(errors.floor_of(value.dtype)) for node, value in outputs.items()}
        return cls(region, computation, outputs, capture, made_up, found, bool(stored) and not outputs)

    @property
    def is_wrong(self) -> bool:
        return any(error.score > LIMIT for error in self.errors.values())

    def doubtful(self) -> list[Any]:
        """The nodes whose outputs are not yet known to be right."""
        return [node for node, error in self.errors.items() if error.score > CLEARLY_RIGHT]


class Judge:
    """Scores launches, and keeps what it has found in all of them."""

    def __init__(self, alone: bool) -> None:
        self.wrong: list[KernelScore] = []
        """The wrong kernels, in the order in which they ran."""
        self.worst: KernelScore | None = None
        self.checked: set[str] = set()
        """The fingerprints of the kernels that it has judged."""
        self.exempt: dict[str, str] = {}
        """By fingerprint, why a kernel is of a kind that cannot be judged."""
        self.missed: dict[str, str] = {}
        """By fingerprint, what first kept a launch of a kernel, or one of its outputs, from being judged."""
        self._alone = alone

    def excuse(self, kernels: Mapping[str, str], reason: str) -> None:
        """Record that these kernels, given as fingerprints by name, are exempt."""
        self.exempt.update(dict.fromkeys(kernels.values(), reason))

    def miss(self, kernels: Mapping[str, str], reason: str) -> None:
        """Record that these kernels should have been judged, and were not."""
        for fingerprint in kernels.values():
            self.missed.setdefault(fingerprint, reason)

    @contextlib.contextmanager
    def unchecked_on_error(self, kernels: Mapping[str, str]) -> Iterator[None]:
        """An error of the audit's own leaves these kernels unchecked, and never fails a model."""
        try:
            yield
        except Exception as error:
            if is_out_of_memory(error) and not self._alone:
                raise
            print(f"not audited: {', '.join(kernels) or 'a library call'}: {error!r:.300}")
            self.miss(kernels, f"the audit raised {error!r:.200}")

    def wrong_among(self, launches: Sequence[CopiedLaunch]) -> list[WrongLaunch]:
        """Judge the launches, and return the wrong ones that were not known before."""
        self.score(launches)
        wrong_launches = []
        for launch in launches:
            with self.unchecked_on_error(launch.region.kernels):
                if wrong := self._conclude(launch):
                    wrong_launches.append(wrong)
        return wrong_launches

    def score(self, launches: Sequence[CopiedLaunch]) -> None:
        """Fill in the launches' errors, with as many yardsticks as each needs."""
        for yardstick in YARDSTICKS:
            self._score([launch for launch in launches if launch.doubtful()], yardstick)

    def _score(self, launches: Sequence[CopiedLaunch], yardstick: _Yardstick) -> None:
        rows = {
            (launch, node): row
            for launch in launches
            for node, row in self.figures(launch, yardstick, launch.doubtful()).items()
        }
        # The figures are fetched in one transfer from each device.
        for device in {row.device for row in rows.values()}:
            on_device = {key: row for key, row in rows.items() if row.device == device}
            for (launch, node), figures in zip(on_device, torch.stack(list(on_device.values())).tolist()):
                launch.errors[node].add(figures)

    def figures(self, launch: CopiedLaunch, yardstick: _Yardstick, nodes: list[Any]) -> dict[Any, Any]:
        """By node, a tensor of the figures that `BufferErrors.add` takes."""
        noise = None
        if yardstick.noise_seed is not None:
            has_integers = any(not has_rounding(launch.outputs[node].dtype) for node in nodes)
            has_few_elements = any(launch.outputs[node].numel() < _FEW_ELEMENTS for node in nodes)
            noise = Noise(yardstick.noise_seed, half=has_integers or has_few_elements, ties=has_integers)
        rows = {}
        with self.unchecked_on_error(launch.region.kernels):
            expected, eager = launch.computation.run(nodes, eager=yardstick.eager, noise=noise)
            rows = {
                node: errors.figures(launch.outputs[node], expected[node], eager.get(node))
                for node in nodes
                if expected[node].shape == launch.outputs[node].shape
            }
        for node in nodes:
            if node not in rows:
                self.miss(launch.region.kernels, f"its buffer does not have the shape of the node {node}")
                del launch.errors[node]
        return rows

    def _conclude(self, launch: CopiedLaunch) -> WrongLaunch | None:
        """Count the launch's kernels and keep its score. Returns the launch if it is newly found wrong."""
        region = launch.region
        if launch.is_empty:
            self.excuse(region.kernels, "it stores only empty tensors")
        if not launch.errors:
            return None
        if _rests_on_made_up_inputs(launch):
            self.miss(region.kernels, f"it needs {launch.made_up}, whose buffers were not at hand")
            return None
        node = output_to_report(launch)
        found = launch.errors[node]
        is_wrong = found.score > LIMIT
        if not is_wrong and all(error.is_blind for error in launch.errors.values()):
            self.excuse(region.kernels, BLIND)
        else:
            self.checked.update(region.kernels.values())
        is_known = any(scored.node is node for scored in self.wrong)
        is_worst = self.worst is None or found.score > self.worst.score
        if is_known or not (is_wrong or is_worst):
            return None
        kernel, backward = list(region.kernels)[-1], region.launches[-1].graph.backward
        scored = KernelScore(kernel, found.score, (), None, None, backward, node)
        wrong = None
        # A wrong kernel fails the job even if it cannot be described.
        with self.unchecked_on_error(region.kernels):
            scored = kernel_score_for(kernel, found.score, node, region.nodes, backward)
            if is_wrong:
                wrong = _described(scored, launch)
                scored = wrong.scored
        if is_wrong:
            self.wrong.append(scored)
        if is_worst:
            self.worst = scored
        return wrong


def _described(scored: KernelScore, launch: CopiedLaunch) -> WrongLaunch:
    node, computation = scored.node, launch.computation
    actual, expected, found = launch.outputs[node], computation.run([node])[0][node], launch.errors[node]
    return WrongLaunch(
        replace(scored, description=errors.describe(actual, expected, found)),
        computation.module,
        computation.nodes,
        computation.inputs,
        computation.symbols,
        expected,
        launch.capture,
    )


def _rests_on_made_up_inputs(launch: CopiedLaunch) -> bool:
    doubtful = launch.doubtful()
    return bool(launch.made_up and doubtful and launch.computation.depends_on(launch.made_up, doubtful))


def output_to_report(launch: CopiedLaunch) -> Any:
    """The first wrong output, from which the later ones are most likely computed. Or else the worst one."""
    order = {node: index for index, node in enumerate(launch.region.nodes)}
    nodes = sorted(launch.errors, key=lambda node: order.get(node, 0))
    wrong = [node for node in nodes if launch.errors[node].score > LIMIT]
    return wrong[0] if wrong else max(nodes, key=lambda node: launch.errors[node].score)
