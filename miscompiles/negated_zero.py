"""Negating +0 gives +0, so the angle is 0 where it should be pi.

https://github.com/pytorch/pytorch/issues/185696
"""

import torch
from torch import nn


class MirrorAngle(nn.Module):
    def forward(self, x):
        height = x.relu()
        return torch.atan2(height, -height)

    def get_example_inputs(self):
        return (torch.randn(128),)
