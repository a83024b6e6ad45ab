"""A value made from a view of an input in another dtype is computed after the input has been overwritten.

https://github.com/pytorch/pytorch/issues/198101
"""

import torch
from torch import nn


class PackedCounters(nn.Module):
    def forward(self, packed):
        halves = packed.view(torch.int32) * 3
        halves.add_(1)
        packed[:, :4] = 7
        return halves.view(torch.int64)

    def get_example_inputs(self):
        return (torch.randint(100, (3, 8)),)
