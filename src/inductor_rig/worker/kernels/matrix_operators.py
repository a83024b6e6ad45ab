"""The built-in operators that are bound by matrix products, and so check `tl.dot`.

They use plain loads and stores, which every vendor's Triton has. Autotuning passes over a configuration that
needs more shared memory than the GPU has, and the last of each list fits in 64 KiB.
"""
# Triton gives a kernel's annotations a meaning of its own, so only its constants have any.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import math
from types import MappingProxyType
from typing import Any, Tuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

Tensor = Any
Shape = Tuple[int, ...]


@triton.autotune(
    [
        triton.Config({"ROWS": 128, "COLUMNS": 256, "STEP": 64}, num_warps=8, num_stages=3),
        triton.Config({"ROWS": 256, "COLUMNS": 128, "STEP": 64}, num_warps=8, num_stages=4),
        triton.Config({"ROWS": 128, "COLUMNS": 128, "STEP": 64}, num_warps=4, num_stages=3),
        triton.Config({"ROWS": 128, "COLUMNS": 128, "STEP": 32}, num_warps=8, num_stages=2),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul_kernel(a, b, out, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    # Tiles are taken in bands of 8 rows, so that those in flight share their operands in the L2 cache.
    tiles_in_band = 8 * tl.cdiv(n, COLUMNS)
    band_start = tl.program_id(0) // tiles_in_band * 8
    band_height = tl.minimum(tl.cdiv(m, ROWS) - band_start, 8)
    place = tl.program_id(0) % tiles_in_band
    row = ((band_start + place % band_height) * ROWS + tl.arange(0, ROWS))[:, None]
    column = (place // band_height * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inner = tl.arange(0, STEP)
    a += row * k + inner[None, :]
    b += inner[:, None] * n + column
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, STEP):
        left = tl.load(a, (row < m) & (inner[None, :] < k - done), other=0.0)
        right = tl.load(b, (inner[:, None] < k - done) & (column < n), other=0.0)
        total = tl.dot(left, right, total)
        a += STEP
        b += STEP * n
    tl.store(out + row * n + column, total.to(out.dtype.element_ty), (row < m) & (column < n))


@triton.jit
def attend(state, queries, k, v, row, start, end, length, scale, KEYS: tl.constexpr, MASKED: tl.constexpr):
    """Fold the keys from `start` to `end` into a running softmax, which is kept in powers of 2."""
    top, weight, total = state
    width: tl.constexpr = queries.shape[1]
    for first in range(start, end, KEYS):
        key = first + tl.arange(0, KEYS)
        offsets = key[:, None] * width + tl.arange(0, width)[None, :]
        if MASKED:
            keys = tl.load(k + offsets, key[:, None] < length, other=0.0)
            values = tl.load(v + offsets, key[:, None] < length, other=0.0)
        else:
            keys = tl.load(k + offsets)
            values = tl.load(v + offsets)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        if MASKED:
            scores = tl.where(key[None, :] <= row[:, None], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        powers = tl.exp2(scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        weight = weight * shrink + tl.sum(powers, 1)
        total = tl.dot(powers.to(values.dtype), values, total * shrink[:, None])
        top = new_top
    return top, weight, total


@triton.autotune(
    [
        triton.Config({"ROWS": 128, "KEYS": 64}, num_warps=8, num_stages=3),
        triton.Config({"ROWS": 64, "KEYS": 64}, num_warps=4, num_stages=2),
        triton.Config({"ROWS": 64, "KEYS": 32}, num_warps=4, num_stages=1),
    ],
    key=["length", "WIDTH"],
)
@triton.jit
def attention_kernel(
    q, k, v, out, length, scale, WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr
):
    head = tl.program_id(0).to(tl.int64) * length * WIDTH
    # The last rows see the most keys, and go first.
    first = (tl.num_programs(1) - 1 - tl.program_id(1)) * ROWS
    row = first + tl.arange(0, ROWS)
    offsets = head + row[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + offsets, row[:, None] < length, other=0.0)
    state = (
        tl.full((ROWS,), -float("inf"), tl.float32),
        tl.zeros((ROWS,), tl.float32),
        tl.zeros((ROWS, WIDTH), tl.float32),
    )
    state = attend(state, queries, k + head, v + head, row, 0, first, length, scale, KEYS, False)
    state = attend(state, queries, k + head, v + head, row, first, first + ROWS, length, scale, KEYS, True)
    _, weight, total = state
    tl.store(out + offsets, (total / weight[:, None]).to(out.dtype.element_ty), row[:, None] < length)


class Matmul:
    """A shape is M, N and K."""

    dtypes = ("float16", "bfloat16")
    check_shapes = ((3, 5, 7), (1100, 300, 70))
    shapes = ((1024, 1024, 1024), (2048, 2048, 2048), (4096, 4096, 4096), (8192, 8192, 8192))

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        m, n, k = shape
        return torch.randn(m, k, **where), torch.randn(k, n, **where)

    def flops(self, shape: Shape) -> int:
        return 2 * math.prod(shape)

    def eager(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def kernel(self, a: Tensor, b: Tensor) -> Tensor:
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n)
        matmul_kernel[lambda chosen: (triton.cdiv(m, chosen["ROWS"]) * triton.cdiv(n, chosen["COLUMNS"]),)](
            a, b, out, m, n, k
        )
        return out


class FlashAttention:
    """The causal forward pass. A shape is the batch, the heads, the length and a head's width."""

    dtypes = ("float16", "bfloat16")
    check_shapes = ((2, 3, 37, 64), (1, 2, 300, 64))
    shapes = ((2, 8, 512, 128), (2, 8, 1024, 128), (2, 8, 2048, 128), (2, 8, 4096, 128))
    # The first rows average few values, and so are many times the size of the last.
    compare_by_rows = True
    # The probabilities are rounded too, before they are multiplied.
    tolerance = MappingProxyType({"float16": 4e-3, "bfloat16": 3.2e-2})

    def inputs(self, shape: Shape, **where: Any) -> Tuple[Tensor, ...]:
        return tuple(torch.randn(shape, **where) for _ in range(3))

    def flops(self, shape: Shape) -> int:
        """Two products, over the half of the scores that the mask leaves."""
        return 2 * math.prod(shape) * shape[2]

    def eager(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def kernel(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, heads, length, width = q.shape
        out = torch.empty_like(q)
        attention_kernel[lambda chosen: (batch * heads, triton.cdiv(length, chosen["ROWS"]))](
            q, k, v, out, length, math.log2(math.e) / math.sqrt(width), WIDTH=width
        )
        return out
