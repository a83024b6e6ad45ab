"""index_add refuses a negative index in eager, and wraps it when compiled.

https://github.com/pytorch/pytorch/issues/185885
"""

import torch
from torch import nn


class PaddedBins(nn.Module):
    def forward(self, values, bins):
        return values.new_zeros(5, 4).index_add(0, bins, values)

    def get_example_inputs(self):
        return torch.randn(3, 4), torch.tensor([0, 2, 1])

    def get_example_calls(self):
        return [self.get_example_inputs(), (torch.randn(3, 4), torch.tensor([0, 2, -1]))]
