"""Judging one tensor, by the accuracy job's rule in its simplest form."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

LIMIT = 3.0


class Fault(NamedTuple):
    symptom: str
    score: float
    description: str


def compare(name: str, actual: Any, eager: Any, exact: Any, floor: float = 0.0) -> Fault | None:
    """`actual` is wrong if it is over LIMIT times as far from `exact` as `eager` is, or as a rounding."""
    if (actual.shape, actual.dtype) != (eager.shape, eager.dtype):
        forms = [f"{each.dtype} {list(each.shape)}" for each in (actual, eager)]
        return Fault("form", math.inf, f"{name} is {forms[0]}, but {forms[1]} in eager")
    differs = (actual != eager) & ~(actual.isnan() & eager.isnan())
    if not differs.any():
        return None
    wrong, score = differs & (actual != exact), math.inf
    if actual.is_floating_point():
        finite = actual.isfinite() & eager.isfinite()
        if (wrong & ~finite).any():
            wrong &= ~finite
        else:
            usable = finite & exact.isfinite()
            truth = exact.where(usable, exact.new_zeros(()))
            error, own = ((each.to(truth) - truth).abs().masked_fill(~usable, 0) for each in (actual, eager))
            floor = max(floor, torch.finfo(actual.dtype).eps / 4, 2e-6)
            rms, peak = (max(size(own), floor * size(truth), 1e-300) for size in (_rms, _peak))
            # The mean hides a few wrong elements among millions. The largest error does not, but is noisier.
            score = max(_rms(error) / rms, _peak(error) / peak / 4)
            wrong = error >= min(_peak(error) / 2, LIMIT * peak)
    if score <= LIMIT or not wrong.any():
        return None
    lines = [f"{name}: {int(wrong.sum()):,} of {wrong.numel():,} elements are wrong"]
    if math.isfinite(score):
        lines[0] += f", with {score:,.1f} times eager's error"
    digits = ".9g" if actual.is_floating_point() else ""
    for index in map(tuple, wrong.nonzero()[:5].tolist()):
        expected, found = (format(each[index].item(), digits) for each in (eager, actual))
        lines.append(f"  {list(index)}: expected {expected}, actual {found}")
    return Fault("values", score, "\n".join(lines))


def _rms(tensor: Any) -> float:
    peak = _peak(tensor)
    return peak and peak * math.sqrt((tensor / peak).square().mean().item())


def _peak(tensor: Any) -> float:
    return float(tensor.abs().max().item())
