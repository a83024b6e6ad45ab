"""A target above 1 raises in eager, and gives a number when compiled.

https://github.com/pytorch/pytorch/issues/193757
"""

import torch
import torch.nn.functional as F
from torch import nn


class BadTargetFirst(nn.Module):
    def forward(self, p, target):
        return F.binary_cross_entropy(p, target)

    def get_example_inputs(self):
        return torch.rand(4, 8), torch.rand(4, 8) + 1


class BadTargetLater(nn.Module):
    def forward(self, p, target):
        return F.binary_cross_entropy(p, target)

    def get_example_inputs(self):
        return torch.rand(4, 8), torch.rand(4, 8)

    def get_example_calls(self):
        return [self.get_example_inputs(), (torch.rand(4, 8), torch.rand(4, 8) + 1)]
