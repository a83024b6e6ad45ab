"""The compiler raises TypeError when a split scan reads a broadcast vector.

https://github.com/pytorch/pytorch/issues/180221
"""

import torch
from torch import nn


class RunningLevel(nn.Module):
    def __init__(self):
        super().__init__()
        self.drift = nn.Parameter(torch.randn(64))

    def forward(self, steps):
        return (steps + self.drift).cumsum(1)

    def get_example_inputs(self):
        return (torch.randn(1, 200, 64),)
