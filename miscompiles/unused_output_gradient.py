"""An output that the loss leaves out gets a zero gradient instead of none, which can become NaN.

https://github.com/pytorch/pytorch/issues/131794 https://github.com/pytorch/pytorch/pull/177764
"""

import torch
from torch import nn


class LoggedDistance(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(8, 8)

    def forward(self, x):
        hidden = self.mix(x)
        loss, distances = hidden.square().mean(), (hidden[:, None] - hidden).square().sum(-1).sqrt()
        torch._dynamo.graph_break()
        return loss, distances.detach()

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
