"""Models that end their process, never end, or get past the compiler."""

import ctypes
import os
import sys
import time

import torch
from torch import nn


class Fine(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(16, 16)
        self.norm = nn.BatchNorm1d(16)

    def forward(self, values):
        return self.norm(self.layer(values)).relu()

    def get_example_inputs(self):
        return (torch.randn(8, 16),)


class Segfaults(Fine):
    def forward(self, values):
        return ctypes.string_at(0)


class ExitsZero(Fine):
    def forward(self, values):
        sys.exit(0)


class Hangs(Fine):
    def forward(self, values):
        time.sleep(600)


class Floods(Fine):
    def __init__(self):
        super().__init__()
        for _ in range(100):
            os.write(2, b"noise " * 200_000)


class ReturnsNaN(Fine):
    def forward(self, values):
        return super().forward(values) * float("nan")


class ReturnsNothing(Fine):
    def forward(self, values):
        return None


class NeverCompiled(Fine):
    @torch.compiler.disable
    def forward(self, values):
        return super().forward(values)


class FailsToLoad(Fine):
    def __init__(self):
        raise NotImplementedError("no such layer")


class LayerDrop(Fine):
    """As in Bart and OPT."""

    layerdrop = 0.0

    def forward(self, values):
        for _ in range(4):
            if self.training and torch.rand([]) < self.layerdrop:
                continue
            values = self.layer(values).relu()
        return values
