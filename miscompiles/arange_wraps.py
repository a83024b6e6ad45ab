"""An int64 range times a constant wraps at 32 bits.

https://github.com/pytorch/pytorch/issues/183901
"""

import torch
from torch import nn


class Nanoseconds(nn.Module):
    def forward(self, samples):
        tick = torch.tensor([10**9], device=samples.device)
        return torch.arange(samples.shape[0], device=samples.device) * tick

    def get_example_inputs(self):
        return (torch.zeros(16),)
