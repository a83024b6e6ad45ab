"""acosh of a large finite number is infinite.

https://github.com/pytorch/pytorch/issues/183768
"""

import torch
from torch import nn


class HyperbolicDistance(nn.Module):
    def forward(self, x):
        return torch.acosh(x)

    def get_example_inputs(self):
        return (torch.logspace(1, 25, 32),)
