"""What a while_loop's condition writes to a buffer is not written back.

https://github.com/pytorch/pytorch/issues/195327
"""

import torch
from torch import nn


class CountedChecks(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("checks", torch.zeros(()))

    def forward(self, x):
        checks = self.checks
        checks.add_(0.5)

        def more(i):
            checks.add_(1)
            return i < 3

        (steps,) = torch.while_loop(more, lambda i: (i + 1,), (torch.zeros((), dtype=torch.long),))
        return steps, checks.clone()

    def get_example_inputs(self):
        return (torch.randn(4),)
