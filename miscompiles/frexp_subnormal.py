"""frexp gives a mantissa of 0 for subnormal numbers.

https://github.com/pytorch/pytorch/issues/195007
"""

import torch
from torch import nn


class TinyMantissa(nn.Module):
    def forward(self, x):
        return torch.frexp(x).mantissa

    def get_example_inputs(self):
        return (torch.cat([torch.randn(28), torch.tensor([3e-39, -7e-40, 2e-41, 5e-43])]),)
