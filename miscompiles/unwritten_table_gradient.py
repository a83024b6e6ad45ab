"""Part of the table's gradient is never written.

https://github.com/pytorch/pytorch/issues/193061
"""

import torch
import torch.nn.functional as F
from torch import nn


class SharedModulationTable(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(1, 4, 1024) / 32)

    def forward(self, tokens):
        shift_a, scale_a, shift_b, scale_b = self.table.chunk(4, dim=1)
        tokens = F.layer_norm(tokens, (1024,)) * (scale_a + 1) + shift_a
        return F.layer_norm(tokens, (1024,)) * (scale_b + 1) + shift_b

    def get_example_inputs(self):
        return (torch.randn(1, 32768, 1024, requires_grad=True),)
