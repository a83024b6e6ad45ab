"""The backward pass recomputes a value from a buffer that the forward pass has since updated.

https://github.com/pytorch/pytorch/pull/197039
"""

import torch
from torch import nn


class RunningScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(16))
        self.register_buffer("level", torch.rand(16) + 1)

    def forward(self, x):
        result = (x * self.weight * (self.level + 1)).sin()
        with torch.no_grad():
            self.level.mul_(0.5).add_(x.abs().mean(0))
        return result

    def get_example_inputs(self):
        return (torch.randn(8, 16),)
