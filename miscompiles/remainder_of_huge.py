"""A remainder is far outside [0, period) when the quotient is huge.

https://github.com/pytorch/pytorch/issues/194345
"""

import torch
from torch import nn


class PhaseOfLongTime(nn.Module):
    def forward(self, time, period):
        return torch.remainder(time, period)

    def get_example_inputs(self):
        return (1 + torch.rand(64)) * 1e10, (1 + torch.rand(64)) * 1e-20
