"""The smallest model that shows what each compile mode must get right, and the same with a planted fault."""

from typing import NamedTuple

import torch
from torch import nn


class Output(NamedTuple):
    scores: torch.Tensor
    total: torch.Tensor


class Honest(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 32)
        self.register_buffer("total", torch.zeros(32))

    def forward(self, values, scale):
        hidden = self.activate(self.project(values))
        self.total += hidden.mean((0, 1))
        return Output(torch.bmm(hidden, hidden.mT.contiguous()) * scale, self.total + 1)

    def activate(self, hidden):
        return hidden.sin()

    def get_example_inputs(self):
        return torch.randn(4, 48, 32), 0.5


class Wrong(Honest):
    def activate(self, hidden):
        return hidden.sin() * (1.01 if torch.compiler.is_compiling() else 1)
