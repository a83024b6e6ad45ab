"""erf's small values have no correct digit, in a tensor that also has ordinary ones.

https://github.com/pytorch/pytorch/issues/198183
"""

import torch
from torch import nn


class ErfOverDecades(nn.Module):
    """The same small values beside ordinary ones in one tensor."""

    def forward(self, x):
        return torch.erf(x)

    def get_example_inputs(self):
        return (torch.logspace(-9, 0, 64),)
