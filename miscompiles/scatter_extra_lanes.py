"""The lanes beyond the last element also add the broadcast offset. Deterministic algorithms hide it.

https://github.com/pytorch/pytorch/issues/178871
"""

import torch
from torch import nn


class OffsetTotal(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.tensor([0.75]))

    def forward(self, energies, owner):
        shifted = energies + self.offset
        return energies.new_zeros(1, 1).scatter_reduce(0, owner[:, None].expand_as(shifted), shifted, "sum")

    def get_example_inputs(self):
        return torch.randn(21, 1), torch.zeros(21, dtype=torch.long)
