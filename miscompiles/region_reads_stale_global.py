"""A reused region keeps reading the object of its first use.

https://github.com/pytorch/pytorch/issues/191821
"""

import torch
from torch import nn


class Slot:
    def __init__(self, value):
        self.value = value


current = Slot(torch.zeros(8))


@torch.compiler.nested_compile_region
def block():
    return current.value.sin() + 1


class ThreeBlocks(nn.Module):
    def forward(self, x):
        global current
        for _ in range(3):
            current = Slot(x)
            x = block()
        return x

    def get_example_inputs(self):
        return (torch.randn(8),)
