"""Whether a tensor is right. It imports only torch, so that a reproducer can carry a copy of it.

`Expected.measure` gives a tensor's errors against the exact values. `score` sets them against a yardstick,
which is the errors of eager. `compare` does both for one tensor. Callers differ only in their `Tolerance`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence

import torch

LIMIT = 3.0
"""A score above this is wrong."""
CLEARLY_RIGHT = 2.0
"""A score above this is worth more eager runs, for a better yardstick."""
BLIND = 0.05
"""Where eager's own relative error is above this, a pass says little."""


class ErrorFloors(NamedTuple):
    """The relative errors that one dtype is always allowed, even where eager happens to have none."""

    model: float
    """The floor of a whole model: about one rounding, and in float32 also room for faster functions."""
    kernel: float
    """The floor of one generated kernel, whose approximate functions are not averaged with anything."""
    against_eager: float
    """The floor where there is no higher precision, and eager's own result stands for the exact one."""
    operator: float
    """The limit for each element of a hand-written kernel: a few roundings, or the error of a long sum."""


_ERROR_FLOORS = {
    torch.float64: ErrorFloors(1e-13, 1e-13, 1e-10, 1e-12),
    torch.float32: ErrorFloors(2e-6, 2e-5, 1e-4, 2e-5),
    torch.float16: ErrorFloors(2.5e-4, 2.5e-4, 2e-3, 2e-3),
    torch.bfloat16: ErrorFloors(2e-3, 2e-3, 8e-3, 1.6e-2),
}
_PEAK_ALLOWANCE = 4.0
_LARGE_ALLOWANCE = 2.0
_BULK_ALLOWANCE = 2.0
_UPDATE_FLOOR = 4e-3
# As shares of an element's update: how far off it is when it counts as wrong, and when it counts as inexact.
_WRONG_UPDATE, _INEXACT_UPDATE = 0.1, 0.025
_LEAST_FILL = 900.0
_LARGEST = 1e38
_CHUNK = 1 << 24
# Elements are counted at relative errors that grow eightfold from one rung to the next.
_RUNGS, _RUNG_STEP = 6, 8
_INEXACT = tuple(f"inexact_{rung}" for rung in range(_RUNGS))
# Over the chunks of a tensor, the first five are maxima, the next two are norms, and the rest are sums.
_FIGURES = (
    *("size", "integers", "values_peak", "update_peak", "large_peak", "values_norm", "update_norm"),
    *("values_signal", "update_signal", "judged", "mismatches", "departures", *_INEXACT),
    *("bulk_logarithms", "nonzero", "overshoots", "undershoots", "inexact_updates"),
)

# The rules by which a tensor can be wrong.
MISMATCHES, VALUES, LARGE, DIGITS, BULK = "mismatches", "values", "large", "digits", "bulk"
UPDATE, RATE = "update", "rate"
_REMARKS = {
    DIGITS: ", whose digits eager keeps",
    UPDATE: ", which is far off for so small an update",
    RATE: ", and no rounding of the right update gives that",
}


def error_floors(*dtypes: Any) -> ErrorFloors:
    """The floors of the least precise of these dtypes. Integers have none."""
    rows = [ErrorFloors(0.0, 0.0, 0.0, 0.0)]
    for dtype in dtypes:
        if _is_float8(dtype):
            # Some elements may be rounded to the neighbouring number, and none further.
            step = torch.finfo(dtype).eps
            floor = step / LIMIT / _PEAK_ALLOWANCE
            rows.append(ErrorFloors(floor, floor, floor, step))
        elif has_rounding(dtype):
            rows.append(_ERROR_FLOORS[getattr(torch, torch.finfo(dtype).dtype)])
    return max(rows)


def has_rounding(dtype: Any) -> bool:
    """False for integers, booleans and packed numbers such as float4, which are compared bit by bit."""
    return dtype in _ERROR_FLOORS or dtype.is_complex or _is_float8(dtype)


def _is_float8(dtype: Any) -> bool:
    return str(dtype).startswith("torch.float8")


def computable(tensor: Any) -> Any:
    """The same numbers in a dtype that has every operator. A complex number becomes a last dimension of 2."""
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    if _is_float8(tensor.dtype):
        return tensor.float()
    if has_rounding(tensor.dtype) or tensor.dtype == torch.bool or tensor.dtype == torch.uint8:
        return tensor
    signed = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.view(signed[tensor.element_size()])


def identical(these: Any, those: Any) -> Any:
    """For each element, whether the two are equal or both NaN."""
    these, those = computable(these), computable(those)
    return (these == those) | (these.isnan() & those.isnan())


class Tolerance(NamedTuple):
    """How strict a caller of the comparer is."""

    floor: float
    """The relative error that counts as eager's, where eager's own is less."""
    peak_allowance: float = _PEAK_ALLOWANCE
    """The largest error is noisier than the root mean square, so its score is divided by this."""
    digits: bool = True
    """Small elements must keep their digits. That takes exact values which are better than eager's."""
    integer_floor: float = 0.0
    """The share of integers that counts as wrong in eager, where fewer are."""
    by_rows: bool = False
    """Each row of the last dimension has its own typical size."""
    nan_is_unknown: bool = False
    """Where the exact value is NaN, as in memory that is not written yet, any value is right."""
    is_fixed: bool = False
    """Eager's rounding errors do not widen it."""

    @property
    def update_floor(self) -> float:
        """The error of an update, as a share of the update, that counts as eager's where that is less."""
        return max(_UPDATE_FLOOR, 4 * self.floor)

    @property
    def judges_bulk(self) -> bool:
        """Whether the bulk rule applies. It does in the half precisions, where the digits rule is coarse."""
        return self.digits and not self.is_fixed and self.floor >= _ERROR_FLOORS[torch.float16].model


class Spread(NamedTuple):
    """Relative errors: the root mean square as a share of the values' own, and the largest."""

    rms: float
    peak: float

    def at_least(self, other: Spread) -> Spread:
        return Spread(max(self.rms, other.rms), max(self.peak, other.peak))


class Errors(NamedTuple):
    """One tensor's errors against the exact values."""

    judged: float = 0
    """How many elements were compared."""
    mismatches: float = 0
    """How many integers, NaNs, infinities and fill values are neither the exact ones nor eager's."""
    departures: float = 0
    """How many of those are not the exact ones, whatever eager has there."""
    size: float = 0.0
    """The size of a typical exact element."""
    values: Spread = Spread(0.0, 0.0)
    update: Spread = Spread(0.0, 0.0)
    """The errors as shares of what the step has changed."""
    large: float = 0.0
    """The largest error among the elements that dwarf the rest, such as a mask's fill values."""
    inexact: Sequence[float] = (0,) * _RUNGS
    """For each rung, how many elements are further off than that, relative to themselves."""
    bulk: float = 0.0
    """The mean of log(1 + an element's own relative error in floors), which a few elements hardly move."""
    are_integers: bool = False
    wrong_updates: float = 0
    """How many elements the step has moved clearly too far or too little, even allowing for rounding."""
    one_sided_updates: float = 0
    """How many more of those are off to one side than to the other."""
    inexact_updates: float = 0
    """How many elements it has moved even slightly too far or too little."""

    @classmethod
    def of(cls, row: Sequence[float]) -> Errors:
        """The errors for the figures that `Expected.measure` gives."""
        found = dict(zip(_FIGURES, row))

        def spread(name: str) -> Spread:
            peak = found[f"{name}_peak"]
            return Spread(peak * found[f"{name}_norm"] / math.sqrt(found[f"{name}_signal"] or 1), peak)

        return cls(
            judged=found["judged"],
            mismatches=found["mismatches"],
            departures=found["departures"],
            size=found["size"],
            values=spread("values"),
            update=spread("update"),
            large=found["large_peak"],
            inexact=[found[name] for name in _INEXACT],
            bulk=found["bulk_logarithms"] / (found["nonzero"] or 1),
            are_integers=bool(found["integers"]),
            wrong_updates=found["overshoots"] + found["undershoots"],
            one_sided_updates=abs(found["overshoots"] - found["undershoots"]),
            inexact_updates=found["inexact_updates"],
        )

    def widened(self, other: Errors) -> Errors:
        """The larger of each error of two eager runs."""
        return other._replace(
            departures=max(self.departures, other.departures),
            values=self.values.at_least(other.values),
            update=self.update.at_least(other.update),
            large=max(self.large, other.large),
            inexact=list(map(max, self.inexact, other.inexact)),
            bulk=max(self.bulk, other.bulk),
            one_sided_updates=max(self.one_sided_updates, other.one_sided_updates),
            inexact_updates=max(self.inexact_updates, other.inexact_updates),
        )

    @property
    def is_blind(self) -> bool:
        """Whether these errors, as a yardstick, would excuse nearly anything."""
        flipped = self.departures / self.judged if self.judged and self.are_integers else 0.0
        return not self.judged or max(self.values.rms, flipped) > BLIND


class RuleScore(NamedTuple):
    """A score, and the rule that gave it."""

    value: float
    rule: str
    allowed: Spread
    """The relative errors that would score 1 by that rule."""


def score(
    errors: Errors, yardstick: Errors, tolerance: Tolerance, at_least: Spread | None = None
) -> RuleScore:
    """`errors` in units of the yardstick, by the worst rule. `at_least` raises the tolerance's floor."""
    if errors.are_integers:
        return RuleScore(_integer_score(errors, yardstick, tolerance), MISMATCHES, Spread(0.0, 0.0))
    least = Spread(tolerance.floor, tolerance.floor).at_least(at_least or Spread(0.0, 0.0))
    allowed = least if tolerance.is_fixed else least.at_least(yardstick.values)
    if errors.mismatches:
        return RuleScore(math.inf, MISMATCHES, allowed)
    scores = [RuleScore(_ratio(errors.values, allowed, tolerance), VALUES, allowed)]
    large = allowed.rms * min(tolerance.peak_allowance, _LARGE_ALLOWANCE)
    if not tolerance.is_fixed:
        large = max(large, yardstick.large)
    scores.append(RuleScore(errors.large / large, LARGE, Spread(large, large)))
    # Where eager itself cannot tell the update from rounding, the size of its error says nothing.
    if scores[0].value <= LIMIT and yardstick.update.rms <= _WRONG_UPDATE:
        allowed = Spread(tolerance.update_floor, tolerance.update_floor).at_least(yardstick.update)
        scores.append(RuleScore(_ratio(errors.update, allowed, tolerance), UPDATE, allowed))
    if scores[0].value <= LIMIT:
        scores += _lost_digits(errors, yardstick, tolerance)
        scores += _bulk_score(errors, yardstick, tolerance, least.rms)
    if max(scores).value <= LIMIT:
        scores.append(_rate_score(errors, yardstick))
    return max(scores)


def _ratio(errors: Spread, allowed: Spread, tolerance: Tolerance) -> float:
    # The mean hides a few wrong elements among millions. The largest error does not.
    return max(errors.rms / allowed.rms, errors.peak / allowed.peak / tolerance.peak_allowance)


def _integer_score(errors: Errors, yardstick: Errors, tolerance: Tolerance) -> float:
    """The score of integers. Near a tie either side may flip, so they may be wrong as often as eager's."""
    if not errors.mismatches:
        return 0.0
    if errors.mismatches == errors.judged:
        return math.inf
    flips = yardstick.departures
    allowed = max(flips + 1 if flips else 0, tolerance.integer_floor * errors.judged)
    # However many eager has wrong, at least half as many must be right as in eager.
    allowed = min(allowed, (errors.judged + flips) / 2 / LIMIT)
    return errors.mismatches / allowed if allowed else math.inf


def _rungs(tolerance: Tolerance) -> list[float]:
    """The relative errors at which the digits rule counts elements."""
    if not tolerance.digits:
        return []
    rungs = (LIMIT * tolerance.floor * _RUNG_STEP**index for index in range(_RUNGS))
    return [rung for rung in rungs if rung < 1]


def _lost_digits(errors: Errors, yardstick: Errors, tolerance: Tolerance) -> list[RuleScore]:
    """A score for each rung that more elements exceed than eager's exceed a 64th of it.

    An element that is small because a sum has cancelled is inexact in eager too, and so are many more
    beside it. Counting them needs no luck of eager's at any one element.
    """
    scores = []
    for rung, lost, eagers in zip(_rungs(tolerance)[2:], errors.inexact[2:], yardstick.inexact):
        # Of ordinary numbers, this many are so near 0 that an error at the floor takes them past the rung.
        by_chance = errors.judged * tolerance.floor / rung
        if lost > eagers + by_chance:
            scores.append(RuleScore(rung / tolerance.floor, DIGITS, Spread(rung / LIMIT, rung / LIMIT)))
    return scores


def _bulk_score(errors: Errors, yardstick: Errors, tolerance: Tolerance, least: float) -> list[RuleScore]:
    """A score for the ordinary elements, where a few make most of eager's error and would excuse them all.

    A constant row in a normalisation does that, as it divides a rounding by almost nothing.
    """
    ours, eagers = (tolerance.floor * math.expm1(found.bulk) for found in (errors, yardstick))
    allowed = _BULK_ALLOWANCE * max(eagers, least)
    if not tolerance.judges_bulk or yardstick.values.rms <= allowed:
        return []
    return [RuleScore(ours / allowed, BULK, Spread(allowed, allowed))]


def _rate_score(errors: Errors, yardstick: Errors) -> RuleScore:
    """A score for an update that is too large or too small throughout, even if it is below one rounding.

    A wrong rate takes elements to the neighbouring number, all on one side. Noise takes them to both sides.
    """
    eagers = max(yardstick.one_sided_updates, yardstick.inexact_updates / LIMIT)
    by_chance = math.sqrt(1 + errors.wrong_updates - errors.one_sided_updates)
    allowed = Spread(_WRONG_UPDATE / LIMIT, _WRONG_UPDATE / LIMIT)
    return RuleScore(errors.one_sided_updates / (eagers + by_chance), RATE, allowed)


class _Deviations(NamedTuple):
    """How far each element of one chunk is off. The errors are 0 where an element is a departure."""

    departures: Any
    mismatches: Any
    judged: Any
    errors: Any = None
    sizes: Any = None


class Expected:
    """What one tensor should hold."""

    def __init__(self, exact: Any, dtype: Any, tolerance: Tolerance, eager: Any = None, before: Any = None):
        """`dtype` is that of the tensors to be judged, and `exact` has that or a higher precision.

        Where `eager` has another integer, a NaN, an infinity or another fill value, that is right too.
        `before` is what a tensor held before the step wrote to it.
        """
        self.exact, self.eager, self.before = exact, eager, before
        self.dtype, self.tolerance = dtype, tolerance

    def move(self, device: Any) -> None:
        self.exact, self.eager, self.before = (
            None if tensor is None else tensor.to(device) for tensor in (self.exact, self.eager, self.before)
        )

    def measure(self, values: Any, start: Any = None) -> Any:
        """The figures for `Errors.of`. They stay on the device, so that many cost one synchronisation.

        `start` is what `values` held before the step, where the roundings of earlier steps have made that
        differ from `before`.
        """
        rows = [self._figures(*chunk) for chunk in self._chunks(values, start)]
        if len(rows) == 1:
            return rows[0]
        table = torch.stack(rows)
        maxima = table[:, :5].amax(0)
        # Each chunk's norms are in units of its own peaks.
        norms = (table[:, 5:7] * table[:, 2:4].div(maxima[2:4]).nan_to_num(0)).square().sum(0).sqrt()
        return torch.cat([maxima, norms, table[:, 7:].sum(0)])

    def worst(self, values: Any, found: RuleScore, start: Any = None) -> list[Any]:
        """The fields of a `Difference`, as tensors on the device, for values whose score is too high."""
        chunks = self._chunks(values, start)
        badness = torch.cat([self._badness(found.rule, *chunk).flatten() for chunk in chunks])
        beyond_rms = (badness > LIMIT * found.allowed.rms / 2).sum()
        beyond_peak = (badness > LIMIT * found.allowed.peak).sum()
        if found.rule == MISMATCHES:
            beyond_rms = beyond_peak = (badness > 0).sum()
        # Honest rounding leaves a few elements beyond the usual error, which must not add to a lone fault.
        is_lone = (beyond_peak > 0) & (beyond_rms - beyond_peak < len(badness) / 20 + 3)
        count = beyond_peak if found.rule in (DIGITS, RATE) else torch.where(is_lone, beyond_peak, beyond_rms)
        place = badness.argmax(0, keepdim=True)

        def element(tensor: Any) -> Any:
            return computable(tensor).to(place.device).flatten()[place][0]

        wanted = element(self.exact)
        if self.eager is not None and has_rounding(self.dtype):
            wanted = torch.where(element(self.eager).isfinite(), wanted, element(self.eager))
        return [count.clamp(min=1), place[0], element(values), wanted]

    def _chunks(self, values: Any, start: Any) -> list[Any]:
        """Matching parts of the five tensors, as matrices. A language model's embedding takes gigabytes."""
        exact = computable(self.exact)
        by_rows = self.tolerance.by_rows and exact.dim() and exact.numel()
        shape = (-1, exact.shape[-1]) if by_rows else (1, exact.numel())
        count = max(1, math.ceil(exact.numel() / _CHUNK))

        def parts(tensor: Any) -> Any:
            if tensor is None:
                return [None] * count
            return computable(tensor).to(exact.device).reshape(shape).tensor_split(count, 0 if by_rows else 1)

        chunks = zip(*map(parts, (values, exact, self.eager, self.before, start)))
        return [chunk for index, chunk in enumerate(chunks) if chunk[0].numel() or index == 0]

    def _figures(self, values: Any, exact: Any, eager: Any, before: Any, start: Any) -> Any:
        found = self._deviations(values, exact, eager)
        wide = torch.float64 if exact.dtype == torch.float64 else torch.float32
        zero = exact.new_zeros((), dtype=wide)
        figures = dict.fromkeys(_FIGURES, zero)
        figures["judged"] = zero + exact.numel() if found.judged is None else found.judged.sum(dtype=wide)
        figures["mismatches"] = found.mismatches.sum(dtype=wide)
        figures["departures"] = found.departures.sum(dtype=wide)
        if found.errors is None:
            figures["integers"] = zero + 1
        elif exact.numel():
            typical, largest = _typical_size(found.sizes)
            figures["size"], sizes = typical.mean(), found.sizes + self.least
            is_ordinary = found.sizes <= largest
            figures.update(_spread("values", found.errors, sizes, typical, is_ordinary))
            if before is not None:
                figures.update(_spread("update", *self._update(found, exact, before)))
                overshoot = self._overshoot(values, exact, before, start)
                figures["overshoots"] = (overshoot > _WRONG_UPDATE).sum(dtype=wide)
                figures["undershoots"] = (overshoot < -_WRONG_UPDATE).sum(dtype=wide)
                figures["inexact_updates"] = (overshoot.abs() > _INEXACT_UPDATE).sum(dtype=wide)
            own_errors = _own_errors(found, sizes)
            figures["large_peak"] = own_errors.masked_fill(is_ordinary, 0).amax()
            for name, rung in zip(_INEXACT, _rungs(self.tolerance)):
                figures[name] = (own_errors > rung).sum(dtype=wide)
            if self.tolerance.judges_bulk:
                in_floors = own_errors.clamp_(max=1).div_(self.tolerance.floor)
                figures["bulk_logarithms"] = in_floors.log1p_().sum(dtype=wide)
                figures["nonzero"] = (found.sizes > 0).sum(dtype=wide)
        return torch.stack(list(figures.values()))

    def _badness(self, rule: str, values: Any, exact: Any, eager: Any, before: Any, start: Any) -> Any:
        """Each element's error, as that rule measures it."""
        found = self._deviations(values, exact, eager)
        if rule == MISMATCHES:
            return found.mismatches.float()
        sizes = found.sizes + self.least
        typical, largest = _typical_size(found.sizes)
        if rule in (DIGITS, BULK):
            return _own_errors(found, sizes)
        if rule == LARGE:
            return _own_errors(found, sizes) * (found.sizes > largest)
        if rule == RATE:
            return self._overshoot(values, exact, before, start).abs()
        if rule == UPDATE:
            errors, sizes, typical, is_changed = self._update(found, exact, before)
            return errors / (sizes + typical) * is_changed
        return found.errors / (sizes + typical) * (found.sizes <= largest)

    def _deviations(self, values: Any, exact: Any, eager: Any) -> _Deviations:
        if not has_rounding(self.dtype):
            departures = values != exact
            return _Deviations(departures, departures & ~_as_near_as(eager, values, exact), None)
        if _is_float8(self.dtype):
            # Its steps are so wide that the rounding of the result would hide a real error.
            largest = torch.finfo(self.dtype).max
            exact = computable(exact.clamp(-largest, largest).to(self.dtype)).where(exact.isfinite(), exact)
        exact = exact.to(torch.promote_types(exact.dtype, torch.float32))
        values = values.to(exact.dtype)
        errors, sizes = (values - exact).abs_(), exact.abs()
        # A fill such as `finfo(dtype).min` is another number at each precision.
        is_number = (errors < math.inf) & ((sizes < _LARGEST) | (errors < sizes / 2))
        departures = ~(is_number | identical(values, exact))
        judged = ~exact.isnan() if self.tolerance.nan_is_unknown else None
        if judged is not None:
            departures &= judged
        mismatches = departures
        if eager is not None:
            eager = eager.to(exact.dtype)
            is_near = (values / eager - 1).abs() <= LIMIT * _PEAK_ALLOWANCE * self.tolerance.floor
            mismatches = departures & ~(is_near | identical(values, eager))
        return _Deviations(
            departures, mismatches, judged, errors.masked_fill_(~is_number, 0), sizes.nan_to_num_(0, 0)
        )

    @property
    def least(self) -> float:
        """The size below which a number is rounded coarsely, or may be flushed to 0."""
        smallest = float(torch.finfo(self.dtype).tiny)
        if smallest > 1e-30:
            return smallest
        if self.exact.dtype not in (torch.float64, torch.complex128):
            smallest = max(smallest, torch.finfo(torch.float32).tiny)
        return smallest / error_floors(self.dtype).model

    def _update(self, found: _Deviations, exact: Any, before: Any) -> list[Any]:
        """The arguments of `_spread`, for the elements whose change is more than their rounding."""
        rounding = found.sizes * torch.finfo(self.dtype).eps
        changes = (exact.to(rounding) - before.to(rounding)).abs_().nan_to_num_(0, 0)
        is_changed = changes > rounding
        # One rounding of the new value is as much as the floor allows, however small the change is.
        sizes = changes + rounding / (2 * self.tolerance.update_floor) + self.least
        return [found.errors, sizes, _typical_size(changes)[0], is_changed]

    def _overshoot(self, values: Any, exact: Any, before: Any, start: Any) -> Any:
        """The error of each element's change beyond one rounding, as a share of it. A lag is below 0."""
        epsilon, wide = torch.finfo(self.dtype).eps, torch.promote_types(exact.dtype, torch.float32)
        is_exact_rounded_too = torch.finfo(exact.dtype).eps >= epsilon
        values, exact = values.to(wide), exact.to(wide)
        sizes = torch.maximum(values.abs(), exact.abs()).clamp_(min=self.least)
        spacing = sizes.log2_().floor_().exp2_() * epsilon
        rounding = spacing * (1.5 if is_exact_rounded_too else 0.5) + self.least * self.tolerance.floor
        change = (exact - before.to(wide)).nan_to_num_(0, 0, 0)
        error = values - (before if start is None else start).to(wide) - change
        shares = (error.abs() - rounding).clamp_(min=0) * error.sign() / change
        # An element that should stay as it is, once rounded, has only the others' change to be set against.
        strays = (error.abs() - LIMIT * spacing - rounding).clamp_(min=0) / _typical_size(change.abs())[0]
        strays = torch.where(change == 0, strays, strays * error.sign() * change.sign())
        return torch.where(change.abs() <= spacing / 4, strays, shares).nan_to_num_(0, 0, 0)


def _as_near_as(eager: Any, values: Any, exact: Any) -> Any:
    """Whether each integer is eager's, or is a large one that is about as near the exact one."""
    if eager is None:
        return torch.zeros_like(values, dtype=torch.bool)
    error, eagers = ((tensor.long() - exact.long()).abs() for tensor in (values, eager))
    return (values == eager) | ((error <= LIMIT * eagers) & (eagers < exact.long().abs() // 100))


def _typical_size(sizes: Any) -> tuple[Any, Any]:
    """For each row, a typical size, and the largest one that is not a mask's fill value.

    Each element is weighted by its size, so that the zeros of a sparse gradient do not count.
    """
    largest = sizes.amax(1, keepdim=True)
    # Twice, since a tensor may have passed through two masks.
    for _ in range(2):
        next_largest = sizes.masked_fill(sizes > largest / 8, 0).amax(1, keepdim=True)
        is_fill = (largest >= _LEAST_FILL) & (next_largest > 0) & (next_largest < largest / 100)
        largest = torch.where(is_fill, next_largest, largest)
    # In units of the largest, as squares would leave the dtype's range.
    shares = (sizes / largest).nan_to_num_(0, 0)
    shares.masked_fill_(shares > 1, 0)
    total = shares.sum(1, keepdim=True).clamp(min=1)
    return shares.square_().sum(1, keepdim=True) / total * largest, largest


def _spread(name: str, errors: Any, sizes: Any, typical: Any, counted: Any) -> dict[str, Any]:
    """The largest relative error, the norm of all in units of that, and the values' own sum of squares.

    An error is relative to its element plus a typical one, as those that happen to be near 0 are no better.
    """
    scale = (sizes + typical).clamp_(max=torch.finfo(sizes.dtype).max)
    relative = (errors / scale).clamp_(max=_LARGEST).mul_(counted)
    peak = relative.amax()
    norm = relative.div_(peak.clamp(min=1 / _LARGEST)).square_().sum().sqrt()
    signal = (sizes / scale).mul_(counted).square_().sum()
    return {f"{name}_peak": peak, f"{name}_norm": norm, f"{name}_signal": signal}


def _own_errors(found: _Deviations, sizes: Any) -> Any:
    """Each error relative to its own element. An exact 0 has no digits to keep."""
    return (found.errors / sizes).masked_fill_(found.sizes == 0, 0)


class Difference(NamedTuple):
    """Where a wrong tensor is wrong."""

    wrong: int
    """How many elements are wrong."""
    place: int
    """The index of the worst one in the flattened tensor."""
    found: Any
    wanted: Any

    def position(self, shape: Sequence[int]) -> list[int]:
        return [self.place // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]

    def texts(self, rule: str) -> list[str]:
        """Both values, with enough digits to show what the rule has found."""
        digits = ".9g" if rule in (UPDATE, RATE) else ".7g"
        values = (self.found, self.wanted)
        return [
            str(value) if isinstance(value, int) else format(value, digits).replace("nan", "NaN")
            for value in values
        ]

    def describe(self, shape: Sequence[int], rule: str, subject: str, source: str) -> str:
        """The words after "differs", as " in 2 of 6 elements: at [1] `subject` gives 5, and `source`..."."""
        found, wanted = self.texts(rule)
        values = f"{subject} gives {found}, and {source} gives {wanted}{_REMARKS.get(rule, '')}"
        if math.prod(shape) == 1:
            return f": {values}"
        return f" in {self.wrong:,} of {math.prod(shape):,} elements: at {self.position(shape)} {values}"


class Judgement(NamedTuple):
    score: float
    description: str = ""
    """For a wrong tensor, the words that follow its name. Empty for a right one."""

    @property
    def is_wrong(self) -> bool:
        return self.score > LIMIT


def other_form(values: Any, eager: Any) -> str:
    """How the shape or dtype differs from eager's, in words that follow the tensor's name."""
    if values.shape != eager.shape:
        return f"has shape {list(values.shape)}; eager gives {list(eager.shape)}"
    if values.dtype != eager.dtype:
        return f"is {values.dtype}; eager gives {eager.dtype}"
    return ""


def compare(values: Any, eager: Any, exact: Any, tolerance: Tolerance, before: Any = None) -> Judgement:
    """Judge one tensor against the exact values, with one eager run as the yardstick."""
    if form := other_form(values, eager):
        return Judgement(math.inf, form)
    expected = Expected(exact, eager.dtype, tolerance, eager, before)
    errors, yardstick = (Errors.of(expected.measure(tensor).tolist()) for tensor in (values, eager))
    # Exact values that are eager's very own say nothing about which elements have cancelled.
    found = score(errors, yardstick, tolerance if yardstick.values.peak else tolerance._replace(digits=False))
    if found.value <= LIMIT:
        return Judgement(found.value)
    difference = Difference(*(fact.item() for fact in expected.worst(values, found)))
    where = difference.describe(computable(values).shape, found.rule, "it", "the reference")
    return Judgement(found.value, f"differs{where}{score_remark(found.value)}")


def score_remark(value: float) -> str:
    """The end of a wrong tensor's description."""
    digits = f"{value:,.1f}" if value < 1e9 else f"{value:.2g}"
    return f" (score {digits}, limit {LIMIT:g})" if math.isfinite(value) else ""
