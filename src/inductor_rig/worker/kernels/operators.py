"""The built-in operators that are bound by memory. Each kernel reads its input once and computes in float32.

A copy of this file is a valid `--suite FILE.py`; docs/kernels.md says what it must define.
"""
# Triton gives a kernel's annotations a meaning of its own, so only its constants have any.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

from typing import Any, Tuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

Tensor = Any
Shape = Tuple[int, ...]

LAYER_NORM_EPSILON = 1e-5
RMS_NORM_EPSILON = 1e-6
SUM_BLOCK = 16384


def tuned(*choices: Tuple[int, int]) -> Any:
    """A decorator that tunes a kernel over pairs of a block size and a number of warps."""
    configs = [triton.Config({"BLOCK": block}, num_warps=warps) for block, warps in choices]
    return triton.autotune(configs, key=["length"])


def tuned_by_rows(kernel: Any) -> Any:
    """The kernel, tuned over the numbers of warps that give a thread 16 to 64 elements of a row."""

    def fitting(configs: Any, arguments: Any, **constants: Any) -> Any:
        block = triton.next_power_of_2(arguments["length"])
        fair = [config for config in configs if 16 <= block // (32 * config.num_warps) <= 64]
        return fair or [configs[0] if block < 4096 else configs[-1]]

    # AMD's warps are twice as wide, and a block has 1024 threads at most.
    configs = [
        triton.Config({}, num_warps=warps) for warps in (4, 8, 16, 32)[: 3 if torch.version.hip else 4]
    ]
    if torch.version.cuda:
        # Fewer registers let two long rows share a multiprocessor, so that one loads while the other stores.
        configs.insert(1, triton.Config({}, num_warps=16, maxnreg=64))
    return triton.autotune(configs, key=["length"], prune_configs_by={"early_config_prune": fitting})(kernel)


def launch_by_rows(kernel: Any, x: Tensor, *others: Any) -> Tensor:
    out = torch.empty_like(x)
    kernel[(x.shape[0],)](x, out, *others, x.shape[1], BLOCK=triton.next_power_of_2(x.shape[1]))
    return out


@tuned((1024, 4), (2048, 8), (4096, 8))
@triton.jit
def add_kernel(x, y, out, length, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    total = tl.load(x + index, inside).to(tl.float32) + tl.load(y + index, inside).to(tl.float32)
    tl.store(out + index, total, inside)


@tuned((1024, 4), (2048, 8), (4096, 8))
@triton.jit
def exp_kernel(x, out, length, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    tl.store(out + index, tl.exp(tl.load(x + index, inside).to(tl.float32)), inside)


@triton.jit
def partial_sums_kernel(x, out, length, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + index, index < length, other=0.0).to(tl.float32)
    tl.store(out + tl.program_id(0), tl.sum(values, 0))


@tuned_by_rows
@triton.jit
def layer_norm_kernel(x, out, weight, bias, epsilon, length, BLOCK: tl.constexpr):
    start, column = tl.program_id(0).to(tl.int64) * length, tl.arange(0, BLOCK)
    inside = column < length
    row = tl.load(x + start + column, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / length, 0.0)
    normal = centred * (1 / tl.sqrt(tl.sum(centred * centred, 0) / length + epsilon))
    scaled = normal * tl.load(weight + column, inside).to(tl.float32)
    tl.store(out + start + column, scaled + tl.load(bias + column, inside).to(tl.float32), inside)


@tuned_by_rows
@triton.jit
def softmax_kernel(x, out, length, BLOCK: tl.constexpr):
    start, column = tl.program_id(0).to(tl.int64) * length, tl.arange(0, BLOCK)
    inside = column < length
    row = tl.load(x + start + column, inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + start + column, powers * (1 / tl.sum(powers, 0)), inside)


@tuned_by_rows
@triton.jit
def rms_norm_kernel(x, out, weight, epsilon, length, BLOCK: tl.constexpr):
    start, column = tl.program_id(0).to(tl.int64) * length, tl.arange(0, BLOCK)
    inside = column < length
    row = tl.load(x + start + column, inside, other=0.0).to(tl.float32)
    normal = row * (1 / tl.sqrt(tl.sum(row * row, 0) / length + epsilon))
    tl.store(out + start + column, normal * tl.load(weight + column, inside).to(tl.float32), inside)


@tuned((2048, 4), (4096, 8), (8192, 16))
@triton.jit
def cross_entropy_kernel(logits, classes, out, length: tl.constexpr, BLOCK: tl.constexpr):
    row = logits + tl.program_id(0).to(tl.int64) * length
    top = tl.full((), -float("inf"), tl.float32)
    total = tl.full((), 0.0, tl.float32)
    for start in range(0, length, BLOCK):
        column = start + tl.arange(0, BLOCK)
        part = tl.load(row + column, column < length, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(part, 0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(part - new_top), 0)
        top = new_top
    chosen = tl.load(row + tl.load(classes + tl.program_id(0))).to(tl.float32)
    tl.store(out + tl.program_id(0), top - chosen + tl.log(total))


class VectorAdd:
    check_shapes = ((3,), (5001,))
    shapes = ((1 << 12,), (1 << 20,), (1 << 24,), (1 << 27,))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return torch.randn(shape, **where), torch.randn(shape, **where)

    def eager(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def kernel(self, x: Tensor, y: Tensor) -> Tensor:
        out = torch.empty_like(x)
        add_kernel[lambda chosen: (triton.cdiv(x.numel(), chosen["BLOCK"]),)](x, y, out, x.numel())
        return out


class VectorExp:
    check_shapes = VectorAdd.check_shapes
    shapes = VectorAdd.shapes

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return (torch.randn(shape, **where),)

    def eager(self, x: Tensor) -> Tensor:
        return torch.exp(x)

    def kernel(self, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        exp_kernel[lambda chosen: (triton.cdiv(x.numel(), chosen["BLOCK"]),)](x, out, x.numel())
        return out


class Sum:
    check_shapes = ((3,), (20001,))
    shapes = VectorAdd.shapes

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        # Where terms cancel, no relative error means anything.
        return (torch.rand(shape, **where),)

    def eager(self, x: Tensor) -> Tensor:
        return x.sum(dtype=torch.promote_types(x.dtype, torch.float32))

    def kernel(self, x: Tensor) -> Tensor:
        block = min(SUM_BLOCK, triton.next_power_of_2(x.numel()))
        sums = torch.empty(triton.cdiv(x.numel(), block), dtype=torch.float32, device=x.device)
        partial_sums_kernel[(len(sums),)](x, sums, x.numel(), BLOCK=block, num_warps=16)
        return sums[0] if len(sums) == 1 else self.kernel(sums)


class LayerNorm:
    check_shapes = ((3, 37), (5, 1000))
    shapes = ((4096, 1024), (4096, 4096), (4096, 8192), (4096, 15872))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return torch.randn(shape, **where) + 1, torch.randn(shape[1], **where), torch.randn(shape[1], **where)

    def eager(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x, weight.shape, weight, bias, LAYER_NORM_EPSILON)

    def kernel(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return launch_by_rows(layer_norm_kernel, x, weight, bias, LAYER_NORM_EPSILON)


class Softmax:
    check_shapes = LayerNorm.check_shapes
    shapes = ((4096, 256), (4096, 2048), (4096, 8192), (4096, 12672))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        # Large enough to overflow unless the maximum is taken off first.
        return (torch.randn(shape, **where) + 100,)

    def eager(self, x: Tensor) -> Tensor:
        return torch.softmax(x, 1)

    def kernel(self, x: Tensor) -> Tensor:
        return launch_by_rows(softmax_kernel, x)


class RmsNorm:
    check_shapes = LayerNorm.check_shapes
    shapes = ((2048, 1024), (2048, 4096), (2048, 16384), (2048, 32768))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return 3 * torch.randn(shape, **where), torch.randn(shape[1], **where)

    def eager(self, x: Tensor, weight: Tensor) -> Tensor:
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return (wide * torch.rsqrt(wide.square().mean(1, keepdim=True) + RMS_NORM_EPSILON) * weight).to(
            x.dtype
        )

    def kernel(self, x: Tensor, weight: Tensor) -> Tensor:
        return launch_by_rows(rms_norm_kernel, x, weight, RMS_NORM_EPSILON)


class CrossEntropy:
    check_shapes = ((3, 37), (5, 9001))
    shapes = ((2048, 4096), (2048, 16384), (2048, 65536), (2048, 131072))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return torch.randn(shape, **where), torch.randint(shape[1], shape[:1], device=where["device"])

    def eager(self, logits: Tensor, classes: Tensor) -> Tensor:
        # A mean would hide one wrong row among thousands.
        return F.cross_entropy(logits, classes, reduction="none")

    def kernel(self, logits: Tensor, classes: Tensor) -> Tensor:
        out = logits.new_empty(len(logits))
        cross_entropy_kernel[(len(logits),)](logits, classes, out, logits.shape[1])
        return out
