"""Adding zeros is dropped, so -0.0 survives and its reciprocal is -inf instead of +inf.

https://github.com/pytorch/pytorch/issues/189799
"""

import torch
from torch import nn


class InverseCeiling(nn.Module):
    def forward(self, x):
        steps = x.ceil()
        return (steps + torch.zeros_like(steps)).reciprocal()

    def get_example_inputs(self):
        return (torch.linspace(-2.9, 2.9, 32),)


class InverseCeilingKept(nn.Module):
    """The same, but the infinities go to a buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rate", torch.zeros(32))

    def forward(self, x):
        steps = x.ceil()
        self.rate.copy_((steps + torch.zeros_like(steps)).reciprocal())
        return steps

    def get_example_inputs(self):
        return (torch.linspace(-2.9, 2.9, 32),)
