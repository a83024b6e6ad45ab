"""Truncating division of exact multiples comes out one too low.

https://github.com/pytorch/pytorch/issues/184408
"""

import torch
from torch import nn


class WholeMultiples(nn.Module):
    def forward(self, total, each):
        return torch.div(total, each, rounding_mode="trunc")

    def get_example_inputs(self):
        each = torch.arange(1.0, 65).expand(64, 64).contiguous()
        return each * each.t(), each
