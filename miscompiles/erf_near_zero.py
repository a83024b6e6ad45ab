"""erf of a tiny number has no correct digit.

https://github.com/pytorch/pytorch/issues/198183
"""

import torch
from torch import nn


class TinyErf(nn.Module):
    def forward(self, x):
        return torch.erf(x)

    def get_example_inputs(self):
        return (torch.rand(32) * 1e-7,)


class TinyErfBesideLarge(nn.Module):
    """The small values are an output of their own, beside a large output."""

    def forward(self, small, large):
        return torch.erf(small), large * 1000

    def get_example_inputs(self):
        return torch.rand(16) * 1e-7, torch.randn(64, 64)
