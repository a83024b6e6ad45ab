"""With two threads, the atomic adds of a fold after a permute write outside their buffer.

https://github.com/pytorch/pytorch/issues/191837 https://github.com/pytorch/pytorch/pull/191861
"""

import torch
import torch.nn.functional as F
from torch import nn


class Unpatch(nn.Module):
    def forward(self, patches):
        columns = patches.permute(0, 4, 2, 3, 1).reshape(1, 64, 64)
        return F.fold(columns, (16, 16), 2, stride=2)

    def get_example_inputs(self):
        return (torch.randn(1, 64, 2, 2, 16),)
