"""logsigmoid's subnormal results become 0, so a strict comparison flips.

https://github.com/pytorch/pytorch/issues/188541
"""

import torch
import torch.nn.functional as F
from torch import nn


class ConfidentLogLikelihood(nn.Module):
    def forward(self, logits):
        likelihood = F.logsigmoid(logits)
        return likelihood, likelihood < 0

    def get_example_inputs(self):
        return (torch.linspace(82, 98, 32),)
