"""Indexing with randperm crashes the compiler.

https://github.com/pytorch/pytorch/issues/183988 https://github.com/pytorch/pytorch/issues/158457
"""

import torch
from torch import nn


class ShuffledRows(nn.Module):
    def forward(self, x):
        return x[torch.randperm(x.shape[0])] * 2

    def get_example_inputs(self):
        return (torch.randn(6, 4),)
