"""How far a buffer is from its float64 value, in units of what rounding explains."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Iterator

import torch

LIMIT = 3.0
BLIND = 0.05
"""Where eager's own relative error is above this, a pass says nothing."""
_FLOAT32_FLOOR = 2e-5
_PEAK_ALLOWANCE = 4.0
_CHUNK = 1 << 24
_FIGURES = ("error", "eager", "signal", "judged", "mismatches", "eager_mismatches", "peak", "eager_peak")


def floor_of(dtype: Any) -> float:
    """The relative error that is always allowed: that of rounding the result once."""
    return max(torch.finfo(dtype).eps / 4, _FLOAT32_FLOOR) if dtype.is_floating_point else 0.0


def figures(actual: Any, expected: Any, eager: Any = None) -> Any:
    """The sums that `Errors.add` takes, left on the device so that many buffers cost one synchronisation."""
    typical = _typical_size(expected, eager, actual.dtype) if actual.is_floating_point() else None
    rows = [_chunk_figures(*chunk, typical) for chunk in _chunks(actual, expected, eager)]
    if len(rows) == 1:
        return rows[0]
    stacked = torch.stack(rows)
    return torch.cat([stacked[:, :-2].sum(0), stacked[:, -2:].amax(0)])


def _chunks(actual: Any, expected: Any, eager: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Bounded temporaries: a language model's embedding takes gigabytes in float64."""
    tensors = [each if each is None else each.to(expected.device) for each in (actual, expected, eager)]
    if actual.numel() <= _CHUNK:
        yield tensors[0], tensors[1], tensors[2]
        return
    flat = [each if each is None else each.reshape(-1) for each in tensors]
    for start in range(0, actual.numel(), _CHUNK):
        first, second, third = (each if each is None else each[start : start + _CHUNK] for each in flat)
        yield first, second, third


def _typical_size(expected: Any, eager: Any, dtype: Any) -> Any:
    """Of an element, leaving out a mask's fill value, whose rounding would hide every real error."""
    step = max(1, expected.numel() // _CHUNK) | 1
    sample = expected if step == 1 else expected.reshape(-1)[::step]
    sizes = sample.abs().nan_to_num_(0, 0)
    ordinary = sizes <= sizes.max() / 2
    if eager is not None:
        rounded = (eager if step == 1 else eager.reshape(-1)[::step]).to(sample.device).double()
        sizes += (rounded - sample).abs_().nan_to_num_(0, 0)
    # Below the smallest normal number, a value is rounded coarsely or flushed to 0.
    least = torch.finfo(dtype).tiny * (1 if dtype == torch.float16 else 1 / floor_of(dtype))
    return sizes.mul_(ordinary).sum() / ordinary.sum().clamp(min=1) + least


def _relative(value: Any, expected: Any, scale: Any) -> Any:
    return (value.double() - expected).div_(scale).abs_().nan_to_num_(0, 0)


def _mismatches(actual: Any, expected: Any, eager: Any) -> Any:
    """The integers, NaNs and infinities that are neither the expected ones nor eager's."""
    if not actual.is_floating_point():
        wrong = actual != expected
        return wrong if eager is None else wrong & (actual != eager)
    found, wanted = actual.double(), expected.to(actual.dtype).double()
    # Where the graph itself gives NaN, as for a fully masked softmax, a kernel may give anything.
    wrong = (found != wanted) & ~(found.isfinite() & expected.isfinite()) & ~expected.isnan()
    return (
        wrong
        if eager is None
        else wrong & (found != eager.double()) & ~(found.isnan() & eager.double().isnan())
    )


def _chunk_figures(actual: Any, expected: Any, eager: Any, typical: Any) -> Any:
    zero = expected.new_zeros((), dtype=torch.float64)
    found = dict.fromkeys(_FIGURES, zero)
    found["mismatches"] = _mismatches(actual, expected, eager).sum(dtype=torch.float64)
    if typical is None:
        found["judged"] = zero + actual.numel()
        if eager is not None:
            found["eager_mismatches"] = (eager != expected).sum(dtype=torch.float64)
        return torch.stack(list(found.values()))
    sizes = expected.abs()
    scale = sizes + typical
    found["judged"] = (sizes >= 0).sum(dtype=torch.float64)
    found["signal"] = sizes.div_(scale).nan_to_num_(0, 0).square_().sum()
    for name, peak, value in (("error", "peak", actual), ("eager", "eager_peak", eager)):
        if value is not None:
            relative = _relative(value, expected, scale)
            found[peak] = relative.max()
            found[name] = relative.square_().sum()
    return torch.stack(list(found.values()))


@dataclass
class Errors:
    """One buffer's error, against the largest that eager has shown in any run so far."""

    floor: float
    score: float = math.inf
    judged: int = 0
    relative: float = 0.0
    """The kernel's error as a share of the values."""
    allowed: float = 0.0
    """Eager's, or the floor."""
    _peak_allowed: float = 0.0
    _mismatches: float = math.inf
    _eager_mismatches: float = 0.0

    def add(self, row: list[float]) -> None:
        found = dict(zip(_FIGURES, row))
        self.judged = int(found["judged"])
        # For a result that is 0 on paper, the typical size of an element stands in for its own.
        signal = max(found["signal"], self.judged / 16, 1e-300)
        self.relative = math.sqrt(found["error"] / signal)
        self.allowed = max(self.allowed, self.floor, math.sqrt(found["eager"] / signal))
        self._peak_allowed = max(self._peak_allowed, self.floor, found["eager_peak"])
        self._mismatches = min(self._mismatches, found["mismatches"])
        self._eager_mismatches = max(self._eager_mismatches, found["eager_mismatches"])
        # Near a tie either side may flip, so integers may differ about as often as eager's do.
        score = self._mismatches and (
            self._mismatches / self._eager_mismatches if self._eager_mismatches else math.inf
        )
        if self.floor:
            # The mean hides a few wrong elements among millions. The largest error does not.
            score = max(
                score, self.relative / self.allowed, found["peak"] / self._peak_allowed / _PEAK_ALLOWANCE
            )
        self.score = score

    @property
    def is_blind(self) -> bool:
        return not self.judged or max(self.allowed, self._eager_mismatches / self.judged) > BLIND


def describe(actual: Any, expected: Any, errors: Errors) -> str:
    """How many elements are wrong, and the worst of them."""
    actual = actual.to(expected.device)
    badness = _mismatches(actual, expected, None).double() * 1e300
    if actual.is_floating_point():
        scale = expected.abs() + _typical_size(expected, None, actual.dtype)
        badness += _relative(actual, expected, scale) / errors.allowed
    count = max(1, int((badness > min(LIMIT, float(badness.max()) / 2)).sum()))
    position = int(badness.argmax())
    index: list[int] = []
    for size in reversed(actual.shape):
        position, place = divmod(position, size)
        index.insert(0, place)
    values = [
        f"{each[tuple(index)].item():{'.6g' if each.is_floating_point() else ''}}"
        for each in (actual, expected)
    ]
    text = f"{count:,} of {actual.numel():,} elements differ; at {index} it gives {values[0]} for {values[1]}"
    if errors.relative > errors.allowed > 0:
        error = f"{errors.relative:,.0%}" if errors.relative >= 0.1 else f"{100 * errors.relative:.2g}%"
        text += f"; its error is {error} where rounding explains {100 * errors.allowed:.2g}%"
    return text
