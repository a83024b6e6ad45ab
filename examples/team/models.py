"""The team's models: each class with `get_example_inputs` is one."""

import torch
from torch import nn


class GatedUnit(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 128)

    def forward(self, features):
        value, gate = self.project(features).chunk(2, dim=-1)
        return value * nn.functional.silu(gate)

    def get_example_inputs(self):
        return (torch.randn(8, 32),)
