"""Attention normalised over the queries is rewritten as ordinary attention over the keys.

https://github.com/pytorch/pytorch/issues/196468
"""

import torch
from torch import nn


class SlotCompetition(nn.Module):
    def forward(self, slots, keys, values):
        affinity = (slots @ keys.transpose(-2, -1)).div(4.0)
        return affinity.softmax(dim=-2) @ values

    def get_example_inputs(self):
        return tuple(torch.randn(2, 2, 6, 16) for _ in range(3))
