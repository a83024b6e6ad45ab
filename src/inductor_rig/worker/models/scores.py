"""How far compiled tensors are from the reference, in units of eager's own distance from it."""

from __future__ import annotations

import itertools
import math
import statistics
from dataclasses import dataclass
from typing import Any, Iterable, Mapping

import torch

from ..protocol import EAGER_FAIL_TO_RUN, FAIL_ACCURACY
from ..report import Failure

LIMIT = 3.0
_FEW_ELEMENTS = 4096
_PEAK_ALLOWANCE = 4.0
_FILL = 9000.0

Tensors = Mapping[str, Any]


@dataclass(frozen=True)
class Size:
    rms: float
    peak: float

    @property
    def finite(self) -> bool:
        return math.isfinite(self.rms) and math.isfinite(self.peak)


def sizes(tensors: Tensors, less: Tensors | None = None, scale: float = 1) -> dict[str, Size]:
    """The size of each tensor, or of its difference from `less`. Gradients are first divided by `scale`."""
    pairs = []
    for name, tensor in tensors.items():
        if less is not None and not tensor.is_floating_point():
            # An index that is off by one is as wrong as any other.
            tensor = (tensor != less[name]).float()
        else:
            tensor = tensor.float() / scale if name.endswith(".grad") and scale != 1 else tensor.float()
            tensor = tensor if less is None else tensor - less[name]
        pairs.append(_rms_and_peak(tensor))
    # One transfer for all: each one waits for every other job's turn on the card.
    rows = torch.stack([pair.to(pairs[0].device) for pair in pairs]).tolist()
    return {name: Size(*row) for name, row in zip(tensors, rows)}


def _rms_and_peak(tensor: Any) -> Any:
    if not tensor.numel():
        return tensor.new_zeros(2)
    magnitudes = tensor.abs()
    peak = magnitudes.max()
    # Squares of very large or small values would leave float32's range.
    rms = magnitudes.div_(peak.clamp(min=1e-37)).square_().mean().sqrt() * peak
    return torch.stack([rms, peak])


class ErrorScorer:
    """The reference's tensors, with the error that each may have."""

    def __init__(
        self,
        reference: Tensors,
        eager: Tensors,
        scale: float,
        floor: float,
        more_runs: Iterable[Tensors] = (),
    ) -> None:
        """`floor` is the relative error that is allowed even where eager happens to have none."""
        require_same_shapes(eager, reference, EAGER_FAIL_TO_RUN, "the reference")
        self._fills = _fills_in(reference)
        self._reference = reference = self._without_fills(reference)
        self._dtypes = {name: tensor.dtype for name, tensor in eager.items()}
        self._scale = scale
        self.signals = sizes(reference)
        runs = [
            sizes(self._without_fills(each), reference, scale) for each in itertools.chain([eager], more_runs)
        ]
        self.eager_errors = {name: _pooled([run[name] for run in runs]) for name in eager}
        self._units = self._error_units(floor)

    def _without_fills(self, tensors: Tensors) -> Tensors:
        """A mask's fill value becomes 0 where it belongs. Anything else there becomes a huge error."""
        live = dict(tensors)
        for name, signs in self._fills.items():
            tensor = tensors[name].float()
            misplaced = (tensor * signs < _FILL / 2) * _FILL
            live[name] = torch.where(signs != 0, misplaced.float(), tensor)
        return live

    def may_jump(self, name: str) -> bool:
        """Whether a rounding can rightly make a large difference to it, as to a slope or an index."""
        return name.endswith(".grad") or not self._dtypes[name].is_floating_point

    def relative_error(self, kind: str) -> float:
        """Eager's typical error among the outputs, gradients or buffers, as a share of their size."""
        ratios = [
            self.eager_errors[name].rms / signal.rms
            for name, signal in self.signals.items()
            if _kind(name) == kind and signal.rms and self._dtypes[name].is_floating_point
        ]
        return statistics.median_high(ratios) if ratios else 0.0

    def _error_units(self, floor: float) -> dict[str, Size]:
        typical = {kind: self.relative_error(kind) for kind in ("output", "grad", "buffer")}
        units = {}
        for name, error in self.eager_errors.items():
            signal = self._natural_size(name)
            share = floor if self._dtypes[name].is_floating_point else 0.0
            # Among a few elements eager can be nearly exact by luck, so its peers speak for it.
            if share and self._reference[name].numel() < _FEW_ELEMENTS:
                share = max(share, typical[_kind(name)])
            units[name] = Size(max(error.rms, share * signal.rms), max(error.peak, share * signal.peak))
        return units

    def _natural_size(self, name: str) -> Size:
        signal = self.signals[name]
        # A bias before a softmax or a normalisation has a gradient of exactly 0 on paper. What is left
        # is the rounding of a sum whose terms are as large as those of the weight's gradient.
        if name.endswith("bias.grad"):
            weight = self.signals.get(name[: -len("bias.grad")] + "weight.grad")
            if weight and signal.rms < 1e-3 * weight.rms:
                return weight
        return signal

    def score(self, compiled: Tensors) -> dict[str, tuple[float, Size]]:
        """Each tensor's score and error. A wrong structure or a non-finite value is a Failure."""
        require_same_shapes(compiled, self._reference, FAIL_ACCURACY, "eager")
        for name, tensor in compiled.items():
            if tensor.dtype != self._dtypes[name]:
                raise Failure(FAIL_ACCURACY, f"{name} is {tensor.dtype}; eager gives {self._dtypes[name]}")
        errors = sizes(self._without_fills(compiled), self._reference, self._scale)
        require_finite(errors, FAIL_ACCURACY, "the compiled model")
        return {name: (_score(error, self._units[name]), error) for name, error in errors.items()}


def _fills_in(reference: Tensors) -> dict[str, Any]:
    """The sign of each element that holds a mask's fill value, whose rounding would hide every real error."""
    fills = {}
    for name, size in sizes(reference).items():
        tensor = reference[name]
        if size.peak >= _FILL and tensor.is_floating_point() and not name.endswith(".grad"):
            filled = tensor.abs() > size.peak / 2
            if 0 < tensor.masked_fill(filled, 0).abs().max() < size.peak / 100:
                fills[name] = tensor.sign() * filled
    return fills


def _pooled(errors: list[Size]) -> Size:
    usable = [each for each in errors if each.finite] or [Size(0, 0)]
    root = math.sqrt(len(usable))
    return Size(*(math.hypot(*values) / root for values in zip(*((each.rms, each.peak) for each in usable))))


def _score(error: Size, unit: Size) -> float:
    if not error.peak:
        return 0.0
    if not unit.rms:
        return math.inf
    # The mean hides a few wrong elements among millions. The largest error does not, but is noisier.
    return max(error.rms / unit.rms, error.peak / unit.peak / _PEAK_ALLOWANCE)


def _kind(name: str) -> str:
    return name.rpartition(".")[2] if name.endswith((".grad", ".buffer")) else "output"


def require_same_shapes(found: Tensors, wanted: Tensors, status: str, source: str) -> None:
    if odd := sorted(found.keys() ^ wanted.keys()):
        raise Failure(
            status, f"{odd[0]} is {'extra' if odd[0] in found else 'missing'}, compared with {source}"
        )
    for name, tensor in found.items():
        if tensor.shape != wanted[name].shape:
            shapes = f"{list(tensor.shape)}; {source} gives {list(wanted[name].shape)}"
            raise Failure(status, f"{name} has shape {shapes}")


def all_finite(tensors: Tensors) -> bool:
    return all(size.finite for size in sizes(tensors).values())


def require_finite(found: Mapping[str, Size], status: str, source: str) -> None:
    for name, size in found.items():
        if not size.finite:
            raise Failure(status, f"{source} gives NaN or infinity in {name}")
