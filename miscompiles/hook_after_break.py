"""A gradient hook on an intermediate, added after a graph break, is not applied.

https://github.com/pytorch/pytorch/issues/91468
"""

import torch
from torch import nn


class ReversedGradient(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(8, 8), nn.Linear(8, 2)

    def forward(self, x):
        features = self.body(x).tanh()
        out = self.head(features)
        torch._dynamo.graph_break()
        features.register_hook(lambda grad: None if grad is None else -grad)
        return out

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
