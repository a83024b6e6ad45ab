"""The gradient of slice_scatter's input is wrong where the slice has left it as it was.

https://github.com/pytorch/pytorch/issues/180771
"""

import torch
from torch import nn


class PatchedTotal(nn.Module):
    def forward(self, base, patch):
        return base.slice_scatter(patch, 0, 0, 3).sum()

    def get_example_inputs(self):
        return torch.randn(8, requires_grad=True), torch.randn(3, requires_grad=True)
