"""A write through an unfold whose windows have gaps sets the elements in the gaps to 0.

https://github.com/pytorch/pytorch/issues/198102
"""

import torch
from torch import nn


class DampOnsets(nn.Module):
    def forward(self, signal):
        signal.unfold(0, 2, 8).mul_(0.25)
        return signal

    def get_example_inputs(self):
        return (torch.randn(32),)
