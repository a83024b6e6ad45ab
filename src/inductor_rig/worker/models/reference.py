"""Running a model eagerly, at its own precision and a higher one, to learn what the compiler must give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator

import torch

from ..accelerator import Accelerator, reseed
from ..job import RunningJob
from ..protocol import EAGER_FAIL_TO_RUN
from ..report import blamed_as, failure_of, may_be_out_of_memory
from .load import LoadedModel
from .scores import ErrorScorer, all_finite, require_finite, sizes
from .step import PRECISIONS, ModelStep, Precision, forward_of, fresh_inputs, projection, twin

# The error that is always allowed, relative to a tensor's size: about one rounding in the half
# precisions. In float32, kernels that sum in another order or use faster functions differ by more.
_FLOORS = {torch.bfloat16: 2e-3, torch.float16: 2.5e-4, torch.float32: 2e-6}
_FLOORS_AGAINST_EAGER = {torch.bfloat16: 8e-3, torch.float16: 2e-3, torch.float32: 1e-4}
_LOSS_SCALES = [2.0**power for power in range(18, -12, -2)]
_TELLING_OUTPUT = 64
_NUDGED_RUNS = 4


@dataclass(frozen=True)
class Reference:
    scorer: ErrorScorer
    reference: str
    loss_scale: float
    eager_peak: int


@dataclass(frozen=True)
class EagerRuns:
    job: RunningJob
    loaded: LoadedModel
    precision: Precision
    training: bool

    @blamed_as(EAGER_FAIL_TO_RUN)
    def expectation(self) -> Reference:
        accelerator = Accelerator(self.job.device)
        name, reference = self._reference()
        self.job.report.details["card_memory"] = accelerator.peak_reserved()
        accelerator.reset_peak()
        scale = self._loss_scale()
        reseed()
        untouched = accelerator.random_state()
        eager = self._run(self.precision, scale)
        peak, draws_numbers = accelerator.peak(), accelerator.random_state() != untouched
        require_finite(sizes(eager), EAGER_FAIL_TO_RUN, "eager")

        lowest = self.precision.lowest
        if reference:
            scorer = ErrorScorer(reference, eager, scale, _FLOORS[lowest], self._nudged(eager, scale))
            # A seed gives other random numbers at another precision. Such a reference is far from both
            # sides, and would excuse any error.
            if not draws_numbers or scorer.relative_error("output") < 4 * _FLOORS_AGAINST_EAGER[lowest]:
                return Reference(scorer, name, scale, peak)
        unscaled = {
            key: each.float() / scale if key.endswith(".grad") else each for key, each in eager.items()
        }
        scorer = ErrorScorer(
            _narrowed(unscaled), eager, scale, _FLOORS_AGAINST_EAGER[lowest], self._nudged(eager, scale)
        )
        return Reference(scorer, "eager", scale, peak)

    def _run(self, precision: Precision, loss_scale: float = 1.0, seed: int = 0) -> dict[str, Any]:
        copy = twin(self.loaded, precision)
        if seed:
            nudge(copy.model, torch.finfo(precision.lowest).eps / 2, seed)
        forward = forward_of(copy.model, precision, self.job.device)
        step = ModelStep(copy, forward, self.training, projection, loss_scale)
        inputs = fresh_inputs(copy)
        reseed()
        return step.observed(step(inputs), inputs)

    def _reference(self) -> tuple[str, dict[str, Any]]:
        """From the highest precision at which the model runs; empty if there is none above its own."""
        for name in ("float64",) if self.precision.name == "float32" else ("float64", "float32"):
            try:
                if all_finite(tensors := _narrowed(self._run(PRECISIONS[name]))):
                    return name, tensors
                print(f"no {name} reference: it is not finite")
            except Exception as error:
                if may_be_out_of_memory(error) and not self.job.alone:
                    raise
                print(f"no {name} reference: {failure_of(error, '').reason}")
        return "eager", {}

    def _loss_scale(self) -> float:
        """Small gradients vanish in float16 unless the loss is scaled up."""
        if self.training and self.precision.lowest == torch.float16:
            for scale in _LOSS_SCALES:
                if all_finite(self._run(self.precision, scale)):
                    # Less than eager survives, so that the compiled side has room to round differently.
                    return scale / 4
        return 1.0

    def _nudged(self, eager: dict[str, Any], loss_scale: float) -> Iterator[dict[str, Any]]:
        """Eager again with other roundings, where it gives too few numbers to show what its error is."""
        outputs = (each for name, each in eager.items() if not name.endswith((".grad", ".buffer")))
        if all(each.numel() < _TELLING_OUTPUT for each in outputs):
            yield from (self._run(self.precision, loss_scale, seed) for seed in range(1, _NUDGED_RUNS + 1))


def nudge(model: Any, share: float, seed: int) -> None:
    """Move each weight by up to `share` of itself, in place."""
    torch.manual_seed(seed)
    for weights in (each.detach() for each in model.parameters() if each.is_floating_point()):
        weights.copy_(weights * (1 + share * (2 * torch.rand_like(weights, dtype=torch.float32) - 1)))


def _narrowed(tensors: dict[str, Any]) -> dict[str, Any]:
    """Kept in float32, which halves the memory and rounds far below every floor."""
    return {name: each.float() if each.is_floating_point() else each for name, each in tensors.items()}
