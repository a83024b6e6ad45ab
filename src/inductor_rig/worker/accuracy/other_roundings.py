"""Eager with other roundings: results that a right compiler could give as well.

One eager run is a poor yardstick where eager happens to be lucky, or where the compiler rightly works in
another way. These runs show how far a right result can be off.
"""

from __future__ import annotations

import contextlib
import math
from typing import Any, Iterator, Sequence

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .. import torch_names
from ..roundings import (
    HALVES,
    Chance,
    chained_sum,
    in_another_order,
    is_plain_float,
    is_short,
    named_arguments,
    operator_name,
    terms_by_result,
)

_ROUNDINGS_OF_A_FUNCTION = 4
_MOST_DRIFT = 800
"""How many roundings the sum inside a fused operator may lose by its order."""

# Their results are rounded in ways that a compiler may change, by a reciprocal or a fused multiply-add.
_FUNCTIONS = {
    *("mul", "div", "reciprocal", "sqrt", "rsqrt", "pow", "exp", "exp2", "expm1", "log", "log2", "log1p"),
    *("sin", "cos", "tan", "tanh", "erf", "sigmoid", "gelu", "silu", "softplus", "mish", "elu"),
    *("gelu_backward", "silu_backward", "tanh_backward", "sigmoid_backward"),
}
_MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
_PRODUCTS = {*_MATRIX_PRODUCTS, "mv", "addmv", "convolution", "convolution_backward"}
_BATCH_NORMS = {"native_batch_norm", "_native_batch_norm_legit", "cudnn_batch_norm", "miopen_batch_norm"}
_NORMS = {*_BATCH_NORMS, "native_layer_norm", "native_group_norm"}
_SOFTMAXES = {"_softmax", "_safe_softmax", "_log_softmax"}
_VARIANCES = {"var", "std", "var_mean", "std_mean"}
# Each holds a sum whose order cannot be changed from outside.
_FUSED_SUMS = {
    *_SOFTMAXES,
    *("linalg_vector_norm", "logsumexp", "dot", "prod", "nansum"),
    *("cumsum", "cumprod", "logcumsumexp", "mse_loss", "smooth_l1_loss", "huber_loss", "nll_loss_forward"),
    *("binary_cross_entropy", "binary_cross_entropy_with_logits", "nll_loss2d_forward"),
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "_embedding_bag"),
    *("native_batch_norm_backward", "cudnn_batch_norm_backward", "miopen_batch_norm_backward"),
    *("native_layer_norm_backward", "native_group_norm_backward"),
}
_ALONG_A_DIMENSION = {*_SOFTMAXES, "cumsum", "cumprod", "logcumsumexp"}


@contextlib.contextmanager
def other_bias_corrections(seed: int) -> Iterator[None]:
    """While it is entered, the steps of Adam and its kin are off by what a compiled optimizer's may be.

    Eager computes `1 - beta ** step` with Python's numbers. Compiled, torch.optim keeps `step` a float32
    tensor, and the subtraction then magnifies one rounding a thousandfold for a beta of 0.999.
    """
    rounding = torch.finfo(torch.float32).eps / 2 * (-1) ** seed
    rates: list[tuple[dict[str, Any], Any]] = []

    def move_rates(optimizer: Any, *_: Any) -> None:
        for group in optimizer.param_groups:
            if "betas" in group:
                rates.append((group, group["lr"]))
                group["lr"] = group["lr"] * (1 + rounding / (1 - float(max(group["betas"]))))

    def restore_rates(*_: Any) -> None:
        while rates:
            group, rate = rates.pop()
            group["lr"] = rate

    with register_optimizer_step_pre_hook(move_rates), register_optimizer_step_post_hook(restore_rates):
        yield


def _product(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of a product. On a CPU, matrices in a half precision are multiplied in float32.

    torch's own kernels add in float32 too, and then round once. But on a CPU without instructions for the
    dtype they are tens of times as slow, and a check makes up to twelve of these runs.
    """
    dtype = args[0].dtype
    is_matrix_product = operator_name(operator) in _MATRIX_PRODUCTS
    are_halves_on_cpu = dtype in HALVES and all(
        is_plain_float(matrix) and matrix.dtype == dtype and matrix.device.type == "cpu" for matrix in args
    )
    if is_matrix_product and are_halves_on_cpu:
        with torch.autocast("cpu", enabled=False):
            return operator(*(matrix.float() for matrix in args), **kwargs).to(dtype)
    return operator(*args, **kwargs)


class OtherRoundings(torch_names.DISPATCH_MODE.get()):  # type: ignore[misc]
    """While it is entered, operators round otherwise and sums take another order, forward and backward.

    Short numbers, such as small integers, stay exact, and so do comparisons and plain additions.
    """

    def __init__(self, seed: int, lowest: Any) -> None:
        """`lowest` is the least precise dtype that the model computes in."""
        super().__init__()
        self._chance, self._lowest = Chance(seed), lowest

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Eager's `scan` calls Dynamo itself, which would skip it here and in every later run."""
        return True

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not torch.Tensor for kind in types):
            # The subclass then calls operators on its plain tensors, and those come back here.
            return NotImplemented
        name, kwargs = operator_name(operator), kwargs or {}
        if name in _NORMS:
            return self._normalised(operator, args, kwargs)
        if name in _PRODUCTS and not operator._schema.is_mutable:
            return _product(operator, [self._moved(argument) for argument in args], kwargs)
        if name in _FUNCTIONS and not operator._schema.is_mutable:
            return self._moved(operator(*args, **kwargs))
        if name in _VARIANCES and is_plain_float(args[0]) and args[0].dim() and "out" not in kwargs:
            return self._variance(operator, (self._moved(args[0]), *args[1:]), kwargs)
        if (name in ("sum", "mean") or name in _FUSED_SUMS) and not operator._schema.is_mutable:
            args = (self._moved(args[0]), *args[1:])
        result = in_another_order(operator, args, kwargs, self._chance)
        if name in _FUSED_SUMS:
            self._drift(result, name, named_arguments(operator, args, kwargs))
        elif name == "sub" and self._lowest in HALVES:
            self._centre_otherwise(result, *args[:2])
        return result

    def _moved(self, tensor: Any) -> Any:
        """A copy in which inexact elements are rounded otherwise."""
        if not is_plain_float(tensor):
            return tensor
        noise = self._chance.by_value(tensor)
        epsilon = torch.finfo(tensor.dtype).eps
        if tensor.dtype in HALVES:
            # A few elements take one step, which changes every later rounding and adds little error.
            share = min(max(64 / tensor.numel(), 1 / 32), 1 / 2)
            noise = noise.sign().mul_(noise.abs() < share).mul_(0.75 * epsilon)
        else:
            noise *= _ROUNDINGS_OF_A_FUNCTION * epsilon
        moved = (tensor + tensor * noise).to(tensor.dtype)
        return torch.empty_like(tensor).copy_(
            torch.where(is_short(tensor) | ~moved.isfinite(), tensor, moved)
        )

    def _drift(self, results: Any, name: str, given: dict[str, Any]) -> None:
        """Move each result of a fused sum by what adding its terms one after another could lose."""
        source = next(iter(given.values()))
        for result in results if isinstance(results, tuple) else [results]:
            if is_plain_float(result) and result.dtype not in HALVES and source.dim():
                is_along = name in _ALONG_A_DIMENSION
                terms = source.shape[given["dim"]] if is_along else source.numel() / result.numel()
                share = min(terms / 8, _MOST_DRIFT) * torch.finfo(result.dtype).eps
                noise = self._chance.by_value(result) * share
                is_exact = is_short(result) | ~result.isfinite()
                result.copy_(torch.where(is_exact, result, result + result * noise))

    def _variance(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A variance or a standard deviation whose two sums add their terms one after another."""
        results, source = operator(*args, **kwargs), args[0]
        if source.dtype in HALVES:
            return results

        def chained_mean(terms: Any) -> Any:
            return chained_sum(terms.mean(0), "mean", {"self": terms, "dim": [0]}, self._chance)

        terms = terms_by_result(source, named_arguments(operator, args, kwargs).get("dim"))
        mean, other_mean = terms.mean(0), chained_mean(terms)
        # Where the terms have a trend, Welford's method takes the error of its running mean into the result.
        trend = terms[: len(terms) // 2 + 1].mean(0) - mean
        other_variance = chained_mean((terms - other_mean).square()) + (other_mean - mean) * trend
        factor = (other_variance / (terms - mean).square().mean(0)).abs().nan_to_num(1, 1)
        if operator_name(operator).startswith("std"):
            factor = factor.sqrt()
        if isinstance(results, tuple):
            return results[0] * factor.view_as(results[0]), other_mean.view_as(results[1])
        return results * factor.view_as(results)

    def _normalised(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A normalisation whose statistics are not quite those of the values which it normalises.

        In float32 eager's mean is often the better one. In a half precision Inductor may take the mean and
        the variance before the values are rounded, and a bias that was added to all the values of a channel
        makes their roundings alike. Eager's result has the right variance however its input was rounded.
        """
        given = named_arguments(operator, args, kwargs)
        source, is_batch_norm = args[0], operator_name(operator) in _BATCH_NORMS
        results = operator(self._moved(source), *args[1:], **kwargs)
        if not (is_plain_float(source) and given.get("training", True)):
            return results
        output, mean, inverse_deviation = results[:3]
        shape = (len(source) if is_batch_norm else 1, mean.numel(), -1)
        sizes = source.reshape(shape).abs().mean((0, 2), keepdim=True, dtype=inverse_deviation.dtype).float()
        terms = min(source.numel() / mean.numel(), 4096)
        share = torch.finfo(source.dtype).eps * (1 / 3 if source.dtype in HALVES else math.sqrt(terms) / 2)
        if self._lowest in HALVES:
            share = max(share, torch.finfo(self._lowest).eps / 3)
        error = self._chance.uniform(sizes.shape, source.device) * sizes * share
        mean += error.view(mean.shape).to(mean.dtype)
        if is_batch_norm and self._lowest in HALVES:
            stretch = self._chance.uniform(sizes.shape, source.device) * torch.finfo(self._lowest).eps / 3
            error = error + stretch * (source.reshape(shape) - mean.view(sizes.shape))
        gain = 1 if given.get("weight") is None else given["weight"].abs().mean()
        shift = -error * inverse_deviation.view(sizes.shape) * gain
        self._shift(output, shift.expand(source.reshape(shape).shape).reshape(source.shape))
        return results

    def _centre_otherwise(self, result: Any, values: Any, centre: Any) -> None:
        """Move `result`, which is `values - centre`, as a slightly different mean would."""
        if is_plain_float(values) and is_plain_float(centre) and centre.numel() < values.numel():
            noise = self._chance.uniform(centre.shape, result.device) * torch.finfo(self._lowest).eps / 3
            self._shift(result, (noise * result.abs()).nan_to_num(0, 0, 0).masked_fill(is_short(result), 0))

    def _shift(self, tensor: Any, shift: Any) -> None:
        """Add `shift` in place. A half precision would round it away, so there it is added on average."""
        if tensor.dtype in HALVES:
            step = torch.finfo(tensor.dtype).eps * tensor.float().abs().log2().floor().exp2()
            dither = self._chance.uniform(tensor.shape, tensor.device) * step / 2
            shift = shift + dither.nan_to_num(0, 0, 0)
        shifted = (tensor + shift).to(tensor.dtype)
        tensor.copy_(torch.where(shifted.isfinite(), shifted, tensor))
