"""Sums in another order, and the random numbers that choose it. The job and the audit share them."""

from __future__ import annotations

import math
from typing import Any, Sequence

import torch

HALVES = (torch.float16, torch.bfloat16)
_BITS = {torch.float32: torch.int32, torch.float64: torch.int64}
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_ODD_FACTOR = 0x2C1B3C6D
_LONGEST_CHAIN = 1 << 16
"""The most terms that are added one after another. The error of a longer chain would be a fault."""


def operator_name(operator: Any) -> str:
    """The name that all its overloads and its in-place form share, such as `index_put`."""
    return str(getattr(operator, "__name__", operator)).partition(".")[0].rstrip("_")


def named_arguments(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip((argument.name for argument in operator._schema.arguments), args)), **kwargs}


def is_plain_float(value: Any) -> bool:
    if not torch.is_tensor(value) or value.layout != torch.strided or value.is_nested:
        return False
    return bool((value.dtype in _BITS or value.dtype in HALVES) and value.numel())


def is_short(tensor: Any) -> Any:
    """For each element, whether it has so few digits that it is most likely exact, as a count is."""
    if tensor.dtype in HALVES:
        return tensor == tensor.round()
    return tensor.view(_BITS[tensor.dtype]) & 0xFF == 0


class Chance:
    """Random numbers that leave the model's own generators alone."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._generators: dict[Any, Any] = {}

    def uniform(self, shape: Sequence[int], device: Any) -> Any:
        """Random float32 numbers between -1 and 1."""
        numbers = torch.empty(shape, dtype=torch.float32, device=device)
        return numbers.uniform_(-1, 1, generator=self._generator(device))

    def by_value(self, tensor: Any) -> Any:
        """Such a number for each element. Equal elements get equal numbers, so that a tie stays a tie."""
        bits = tensor.view(_BITS.get(tensor.dtype, torch.int16)).int()
        mixed = (bits + 40503 * self.seed) * _ODD_FACTOR
        return ((mixed ^ (mixed >> 15)) * _ODD_FACTOR).float() / 2**31

    def order(self, count: int, device: Any) -> Any:
        """The positions below `count`: as they come for every other seed, and otherwise shuffled."""
        if self.seed % 2:
            return torch.arange(count, device=device)
        return torch.randperm(count, device=device, generator=self._generator(device))

    def _generator(self, device: Any) -> Any:
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self._generators[device]


def in_another_order(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], chance: Chance) -> Any:
    """The operator's result, with the terms of a sum or a scatter added one after another.

    Eager adds in a tree or at a higher precision. A loop, like atomic additions, rounds every partial sum,
    and where the terms are alike those roundings all go the same way.
    """
    name = operator_name(operator)
    if not (args and is_plain_float(args[0])) or "out" in kwargs:
        return operator(*args, **kwargs)
    if name in ("sum", "mean"):
        return chained_sum(operator(*args, **kwargs), name, named_arguments(operator, args, kwargs), chance)
    if name == "embedding_dense_backward":
        return _chained_embedding_gradient(operator, named_arguments(operator, args, kwargs), chance)
    if scattered := _scattered_terms(name, operator, args, kwargs):
        places, terms = scattered
        total = _added_one_by_one(args[0].flatten(), places, terms, chance).view(args[0].shape)
        return (args[0] if operator._schema.is_mutable else torch.empty_like(args[0])).copy_(total)
    return operator(*args, **kwargs)


def _added_one_by_one(start: Any, places: Any, terms: Any, chance: Chance) -> Any:
    order = chance.order(len(places), places.device)
    places, terms = places[order], terms[order]
    total = start.index_add(0, places, terms)
    # Like terms all round the same way, but how far depends on their last digits, and so is luck. In another
    # unit they have other digits.
    unit = 0.5 + 0.5 * (chance.seed * _GOLDEN_RATIO % 1)
    in_other_units = (start * unit).index_add(0, places, terms * unit) / unit
    return torch.where(is_short(terms).all() | (total == start), total, in_other_units)


def terms_by_result(source: Any, reduced: Sequence[int] | None) -> Any:
    """A matrix with a column for each result of a reduction over these dimensions, or else over all."""
    dims = list(reduced or range(source.dim()))
    count = math.prod(source.shape[dim] for dim in dims)
    return source.movedim(dims, list(range(len(dims)))).reshape(count, -1)


def chained_sum(result: Any, name: str, given: dict[str, Any], chance: Chance) -> Any:
    """`result`, overwritten with the `sum` or `mean` that a loop gives for the arguments in `given`."""
    source = given["self"]
    if not (source.dim() and is_plain_float(result)):
        return result
    # Inductor accumulates the half precisions in float32, as eager does.
    dtype = torch.promote_types(result.dtype, torch.float32)
    terms = terms_by_result(source, given.get("dim")).to(dtype)
    is_sorted = chance.seed % 4 == 3
    if is_sorted:
        # Neighbours are then alike, and so are their roundings.
        terms = terms.sort(0).values
    chains = math.ceil(len(terms) / _LONGEST_CHAIN)
    places = torch.arange(len(terms), device=terms.device) % chains
    # In one dimension, the CPU adds without the cost of a call for each term.
    terms = terms.squeeze(1)
    total = _added_one_by_one(terms.new_zeros(chains, *terms.shape[1:]), places, terms, chance).sum(0)
    if not is_sorted:
        # Where signs alternate, each lane of a vector adds terms of one sign, so its partial sums grow as
        # large as those of sorted terms. This is a little over the standard deviation of their roundings.
        deviation = terms.abs().sum(0) * (torch.finfo(dtype).eps / 12 * math.sqrt(len(terms)) / chains)
        deviation = deviation.nan_to_num(0, 0, 0).masked_fill(is_short(terms).all(0), 0)
        total += deviation if chance.seed % 2 else -deviation
    return result.copy_((total / len(terms) if name == "mean" else total).view(result.shape))


def _chained_embedding_gradient(operator: Any, given: dict[str, Any], chance: Chance) -> Any:
    result = operator(*given.values())
    if given["scale_grad_by_freq"]:
        return result
    rows = given["indices"].flatten()
    dtype = torch.promote_types(result.dtype, torch.float32)
    terms = given["grad_output"].reshape(len(rows), -1).to(dtype)
    terms = terms.masked_fill((rows == given["padding_idx"])[:, None], 0)
    return result.copy_(_added_one_by_one(terms.new_zeros(result.shape), rows, terms, chance))


def _scattered_terms(name: str, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """For an operator that adds terms into its first argument: their flat places there, and the terms."""
    if name not in ("index_add", "scatter_add", "scatter_reduce", "index_put", "_unsafe_index_put"):
        return None
    given, target = named_arguments(operator, args, kwargs), args[0]
    positions = torch.arange(target.numel(), device=target.device).view(target.shape)
    is_scattered_sum = given.get("reduce") == "sum" and given.get("include_self", True)
    if name == "index_add":
        places = positions.index_select(given["dim"], given["index"])
        terms = given["source"] * given.get("alpha", 1)
    elif name == "scatter_add" or is_scattered_sum:
        places = positions.gather(given["dim"], given["index"])
        terms = given["src"][tuple(map(slice, places.shape))]
    elif given.get("accumulate"):
        places = positions[tuple(slice(None) if index is None else index for index in given["indices"])]
        terms = given["values"]
    else:
        return None
    if terms.numel() != places.numel():
        terms = terms.expand(places.shape)
    return places.flatten(), terms.flatten().to(target)
