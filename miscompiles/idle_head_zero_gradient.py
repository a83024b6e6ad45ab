"""A head that the loss leaves out gets zeros for a gradient, where eager leaves None.

https://github.com/pytorch/pytorch/issues/131794 https://github.com/pytorch/pytorch/pull/177764
"""

import torch
from torch import nn


class IdleHead(nn.Module):
    """The gradient is zeros where eager leaves None, so an optimizer decays the idle head."""

    def __init__(self):
        super().__init__()
        self.used, self.idle = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        main, side = self.used(x), self.idle(x)
        torch._dynamo.graph_break()
        return main, side.detach()

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
