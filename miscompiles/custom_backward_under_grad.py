"""Under torch.func.grad, a Function's own backward is ignored.

https://github.com/pytorch/pytorch/issues/193279
"""

import torch
from torch import nn


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return grad


class QuantisedSlope(nn.Module):
    def forward(self, x):
        return torch.func.grad(lambda v: (StraightThrough.apply(v) * v).sum())(x)

    def get_example_inputs(self):
        return (torch.randn(16) * 3,)
