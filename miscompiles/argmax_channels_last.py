"""A flat argmax over a channels-last tensor counts in memory order.

https://github.com/pytorch/pytorch/issues/193751 https://github.com/pytorch/pytorch/pull/195063
"""

import torch
from torch import nn


class BestCell(nn.Module):
    def forward(self, maps):
        return (maps * 1.5).argmax()

    def get_example_inputs(self):
        return (torch.randn(2, 6, 5, 7).contiguous(memory_format=torch.channels_last),)
