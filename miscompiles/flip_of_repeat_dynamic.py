"""With open sizes, a flip after repeat_interleave reads before its buffer.

https://github.com/pytorch/pytorch/issues/190765
"""

import torch
from torch import nn


class MirroredUpsample(nn.Module):
    def forward(self, grid):
        return (grid * 3).reshape(-1).repeat_interleave(2).flip(0)

    def get_example_inputs(self):
        return (torch.randn(3, 3),)


class MirroredUpsampleLater(nn.Module):
    """The sizes open by themselves on the second call, so this needs no --shapes."""

    def forward(self, grid):
        return (grid * 3).reshape(-1).repeat_interleave(2).flip(0)

    def get_example_inputs(self):
        return (torch.randn(3, 3),)

    def get_example_calls(self):
        return [(torch.randn(n, n),) for n in (3, 2, 4)]
