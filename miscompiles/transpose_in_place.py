"""The write back races with the transposed read.

https://github.com/pytorch/pytorch/issues/198280
"""

import torch
from torch import nn


class TransposeInPlace(nn.Module):
    def forward(self, blocks):
        blocks.copy_(blocks.mT.clone())
        return blocks

    def get_example_inputs(self):
        return (torch.randn(90000, 5, 5),)
