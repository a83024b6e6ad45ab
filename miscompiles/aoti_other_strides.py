"""An AOTInductor package reads a transposed input as if it were contiguous.

https://github.com/pytorch/pytorch/issues/122784
"""

import torch
from torch import nn


class RowEnergy(nn.Module):
    def forward(self, m):
        return (m * m).sum(1)

    def get_example_inputs(self):
        return (torch.randn(6, 6),)

    def get_example_calls(self):
        return [(torch.randn(6, 6),), (torch.randn(6, 6).t(),)]
