"""Shifting rows in place through a clone reads the rows that it has just written.

https://github.com/pytorch/pytorch/pull/198010
"""

import torch
from torch import nn


class DelayLine(nn.Module):
    def forward(self, history):
        history[1:] = history[:-1].clone()
        return history

    def get_example_inputs(self):
        return (torch.randn(6, 16),)
