"""The minimum of a short run of positive bytes is smaller than any of them.

https://github.com/pytorch/pytorch/issues/191499
"""

import torch
from torch import nn


class DarkestPixel(nn.Module):
    def forward(self, pixels):
        return pixels.amin()

    def get_example_inputs(self):
        return (torch.randint(10, 250, (21,), dtype=torch.uint8),)
