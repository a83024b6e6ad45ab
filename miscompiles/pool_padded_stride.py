"""The pool and the sum disagree on a padded stride, so every sample but the first is wrong.

https://github.com/pytorch/pytorch/issues/179931
"""

import torch
import torch.nn.functional as F
from torch import nn


class PooledTotal(nn.Module):
    def forward(self, maps):
        return F.adaptive_avg_pool2d(maps, 7).flatten(1).sum(1)

    def get_example_inputs(self):
        return (torch.randn(4, 65, 8, 8),)
