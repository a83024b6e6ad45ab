"""Telling a miscompile from a kink, by how often it comes back with other weights.

Where a ReLU's input is within rounding of 0, either side may rightly get the other slope, and a whole row of
a gradient changes. So may an argmax near a tie. That depends on the very weights, and seldom comes back.

If the trials are independent, a fault that shows with two sets of weights in three is missed 3% of the time,
and a flip that shows with one set in ten fails the job about 3 times in 100,000.
"""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any

import torch

from ..compare import LIMIT
from ..roundings import Chance

_WEIGHT_SHIFT = 0.05
_FEWEST_WRONG = 8
_FEWEST_RIGHT = 3
_CLEAR_LEAD = 4
# Whichever count gets here first is the majority of all the trials that there may be.
_MAJORITY = 14


def movable_weights(model: Any) -> list[Any]:
    """The parameters that a retrial can move: not those that are quantised, as float8 or in a subclass."""
    plain = (weight.detach() for weight in model.parameters())
    return [
        weight
        for weight in plain
        if type(weight) is torch.Tensor and weight.is_floating_point() and weight.element_size() > 1
    ]


def move_weights(model: Any, seed: int, keeps_edges: bool = True) -> None:
    """Move each weight by up to 5% of itself, in place.

    A weight that is exactly at a tie or at a clamp's bound is there by design, and a wrong gradient for it is
    no chance. So with `keeps_edges`, equal weights stay equal, and whole numbers and constant tensors stay as
    they are. An index at a tie may rightly go either way, and needs the tie broken.
    """
    chance = Chance(seed)
    for weight in movable_weights(model):
        if not keeps_edges:
            weight.copy_(weight * (1 + _WEIGHT_SHIFT * chance.uniform(weight.shape, weight.device)))
            continue
        is_by_design = (weight == weight.round()) | (weight == weight.flatten()[:1]).all()
        moved = weight * (1 + _WEIGHT_SHIFT * chance.by_value(weight))
        weight.copy_(torch.where(is_by_design, weight, moved))


@dataclass(frozen=True)
class Trials:
    """One tensor's score with each set of weights, from the first, which was not clearly right."""

    scores: tuple[float, ...]

    @property
    def wrong(self) -> int:
        return sum(score > LIMIT for score in self.scores)

    @property
    def right(self) -> int:
        return len(self.scores) - self.wrong

    @property
    def is_fault(self) -> bool:
        return self.wrong >= max(_FEWEST_WRONG, min(self.right + _CLEAR_LEAD, _MAJORITY))

    @property
    def is_chance(self) -> bool:
        """Whether it is right far more often than wrong. Or a short run of luck would erase a fault."""
        return self.right >= max(_FEWEST_RIGHT, min(2 * self.wrong + 2, _MAJORITY))

    @property
    def typical_score(self) -> float:
        return statistics.median_low(self.scores)
