"""Multiplying by ones hands back the caller's own memory, not a new tensor.

In torch 2.13 the report's scalar forms are right.
https://github.com/pytorch/pytorch/issues/197893
"""

import torch
from torch import nn


class NeutralGate(nn.Module):
    def forward(self, scores):
        return scores * torch.ones_like(scores)

    def get_example_inputs(self):
        return (torch.randn(4, 16),)
