"""An optimizer-style foreach update of a weight from its own mirror image reads what it has just written.

https://github.com/pytorch/pytorch/issues/198033
"""

import torch
from torch import nn


class SymmetriseWeight(nn.Module):
    """The output is computed first; only the parameter is left wrong."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(8, 16))

    def forward(self, x):
        result = x @ self.weight
        with torch.no_grad():
            torch._foreach_add_([self.weight], [self.weight.flip(0)])
        return result

    def get_example_inputs(self):
        return (torch.randn(4, 8),)


class SymmetriseInput(nn.Module):
    def forward(self, state):
        torch._foreach_add_([state], [state.flip(0)])
        return state

    def get_example_inputs(self):
        return (torch.randn(8, 16),)
