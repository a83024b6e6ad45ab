"""When two inputs overlap and one is updated, a returned row of the other is taken from the wrong offset.

https://github.com/pytorch/pytorch/pull/198097
"""

import torch
from torch import nn


class UpdateAndPeek(nn.Module):
    def forward(self, whole, tail):
        whole.mul_(2)
        return tail[0]

    def get_example_inputs(self):
        whole = torch.randn(5, 8)
        return whole, whole[2:]
