"""index_add on an expanded tensor writes to every row.

https://github.com/pytorch/pytorch/issues/183986
"""

import torch
from torch import nn


class BroadcastThenAdd(nn.Module):
    def forward(self, row, rows, extra):
        return (row * 2).expand(6, 8).index_add(0, rows, extra)

    def get_example_inputs(self):
        return torch.randn(1, 8), torch.tensor([1, 4]), torch.randn(2, 8)
