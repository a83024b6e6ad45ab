"""A deep model in which one block alone uses sin. Inductor lowers the operator in PLANT 1% wrong."""

import os

import torch
from torch import nn
from torch._inductor import lowering

if name := os.environ.get("PLANT"):
    operator = getattr(torch.ops.aten, name).default
    honest = lowering.lowerings[operator]
    lowering.lowerings[operator] = lambda *args: lowering.mul(honest(*args), 1.01)


class Sine(nn.Module):
    def forward(self, x):
        # The forward kernel computes sin, and the backward one cos.
        return x.sin()


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(nn.Linear(32, 32, bias=False), Sine() if index == 5 else nn.ReLU())
                for index in range(12)
            )
        )
        for block in self.blocks:
            nn.init.kaiming_normal_(block[0].weight)

    def forward(self, x):
        return self.blocks(x)

    def get_example_inputs(self):
        return (torch.randn(64, 32),)
