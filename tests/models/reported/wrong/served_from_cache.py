"""If jobs share Inductor's graph cache, the second gets the first one's code and its compiler never runs.

Options: --dtypes float32 --modes inference --jobs 1
AHonest must pass and BWrong must fail, in either order.
"""

import torch
from torch import nn


class AHonest(nn.Module):
    def forward(self, x):
        return x.tanh() + 1

    def get_example_inputs(self):
        return (torch.randn(64, 64),)


class BWrong(AHonest):
    def __init__(self):
        super().__init__()
        from torch._inductor.lowering import lowerings

        lowerings[torch.ops.aten.tanh.default] = lowerings[torch.ops.aten.sin.default]
