"""The optional pass that batches subtractions drops their alpha.

https://github.com/pytorch/pytorch/issues/195442
"""

import torch
import torch._inductor.config
from torch import nn

torch._inductor.config.post_grad_fusion_options = {"batch_aten_sub": {}}


class DescentSteps(nn.Module):
    def forward(self, weights, slopes):
        return [torch.sub(weight, slope, alpha=0.25) for weight, slope in zip(weights, slopes, strict=True)]

    def get_example_inputs(self):
        return [torch.randn(4, 8) for _ in range(6)], [torch.randn(4, 8) for _ in range(6)]
