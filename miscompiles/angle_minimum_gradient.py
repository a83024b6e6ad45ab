"""The gradient of the smallest angle is lost, as the backward pass recomputes the angles with other rounding.

https://github.com/pytorch/pytorch/issues/186799
"""

import torch
from torch import nn


class SmallestAngle(nn.Module):
    def forward(self, rise, run):
        return torch.atan2(rise, run).amin(dim=1)

    def get_example_inputs(self):
        return torch.randn(32, 5, requires_grad=True), torch.randn(32, 5, requires_grad=True)


class SmallestLearnedAngle(nn.Module):
    """The same behind weights. Only two in three draws of the weights show it."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(2)
            self.rise, self.run = nn.Linear(6, 5), nn.Linear(6, 5)
            self.points = torch.randn(8, 6)

    def forward(self, points):
        return torch.atan2(self.rise(points), self.run(points)).amin(dim=1)

    def get_example_inputs(self):
        return (self.points,)
