"""The result of select_scatter is kept in the input, and is lost when the input is cleared.

https://github.com/pytorch/pytorch/issues/198094
"""

import torch
from torch import nn


class FlushWindow(nn.Module):
    def forward(self, window, newest):
        flushed = window.select_scatter(newest, 0, 2)
        window.fill_(0.5)
        return flushed

    def get_example_inputs(self):
        return torch.randn(3, 8), torch.randn(8)
