"""Operators whose Triton kernels are wrong in ways that a careless check would miss."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, out, factor, length, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(out + index, tl.load(x + index, index < length) * factor, index < length)


class Double:
    check_shapes = ((100,),)
    shapes = ((64,), (128,))
    factor, left_out = 2.0, 0

    def inputs(self, shape, **where):
        return (torch.randn(shape, **where),)

    def flops(self, shape):
        return shape[0] * 10**6

    def eager(self, x):
        return 2 * x

    def kernel(self, x):
        out = torch.empty_like(x)
        scale[(1,)](x, out, self.factor, len(x) - self.left_out, BLOCK=128)
        return out


class SlightlyOff(Double):
    factor = 2.001


class SkipsTheLast(Double):
    left_out = 1
