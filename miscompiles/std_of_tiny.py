"""The deviation of very small numbers is 0, as the squares underflow.

https://github.com/pytorch/pytorch/issues/197089
"""

import torch
from torch import nn


class TinySpread(nn.Module):
    def forward(self, x):
        return x.std(1)

    def get_example_inputs(self):
        return (torch.randn(4, 48) * 1e-30,)
