"""A backup of one input into another is taken after the source has been updated.

https://github.com/pytorch/pytorch/issues/198131
"""

import torch
from torch import nn


class BackupThenDecay(nn.Module):
    def forward(self, backup, live):
        backup[0:, :] = live[0:, :]
        live.mul_(0.5)
        return live

    def get_example_inputs(self):
        return torch.zeros(5, 8), torch.randn(5, 8)
