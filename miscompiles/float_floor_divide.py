"""Floor division of floats lands one bin too high when the quotient is just under a whole number.

https://github.com/pytorch/pytorch/issues/197895
"""

import torch
from torch import nn


class Binning(nn.Module):
    def forward(self, seconds, width):
        return seconds // width

    def get_example_inputs(self):
        return torch.arange(1, 65) * 0.5, torch.full((64,), 0.1)


class BinningByConstant(nn.Module):
    def forward(self, seconds):
        return seconds // 0.1

    def get_example_inputs(self):
        return (torch.arange(1, 65) * 0.5,)
