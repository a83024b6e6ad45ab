"""The backward pass of two chained scans overwrites a saved tensor.

https://github.com/pytorch/pytorch/issues/153679 https://github.com/pytorch/pytorch/pull/193787
"""

import torch
from torch import nn
from torch._higher_order_ops.scan import scan

torch._dynamo.config.capture_scalar_outputs = True


def recurrence(steps, decay, phase):
    def advance(state, x):
        state = state * decay + torch.sin(x + phase) * torch.cos(state)
        return state, state.clone()

    return scan(advance, steps.new_zeros(2, 4), steps)[1]


class TwoRecurrences(nn.Module):
    def __init__(self):
        super().__init__()
        self.decay = nn.Parameter(torch.rand(2, 4))
        self.phase = nn.Parameter(torch.randn(2, 4))

    def forward(self, steps):
        for layer in range(2):
            steps = recurrence(steps, self.decay[layer].clone(), self.phase[layer].clone())
        return steps

    def get_example_inputs(self):
        return (torch.randn(5, 2, 4),)
