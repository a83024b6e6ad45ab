"""If the three sides share an input object, eager's error is 100% and anything passes.

Options: --dtypes float32 --modes inference --backend shared_input_object.py:five_percent_off
With --backend eager it must pass.
"""

import torch
from torch import nn


class Cache:
    def __init__(self):
        self.keys = torch.zeros(8, 16)


class Accumulate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(16, 16)

    def forward(self, x, cache):
        cache.keys += self.project(x).to(cache.keys.dtype)
        return cache.keys * 2

    def get_example_inputs(self):
        return torch.randn(8, 16), Cache()


def five_percent_off(graph, inputs):
    return lambda *args: [each * 1.05 for each in graph(*args)]
