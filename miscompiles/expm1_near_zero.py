"""expm1 is computed as exp(x) - 1, so small arguments lose their digits.

https://github.com/pytorch/pytorch/pull/190533 https://github.com/pytorch/pytorch/issues/189803
"""

import torch
from torch import nn


class SmallRate(nn.Module):
    def forward(self, rate):
        return torch.expm1(rate)

    def get_example_inputs(self):
        return (torch.rand(32) * 1e-6,)
