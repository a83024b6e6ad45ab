"""A hand-written Adam step uses an old step size from call 3 on, at a rate that is tiny beside the weight.

https://github.com/pytorch/pytorch/issues/185382
"""

import torch
from torch import nn


def update(weight, grad, mean, square, count):
    count += 1
    mean.lerp_(grad, 0.1)
    square.mul_(0.99).addcmul_(grad, grad, value=0.01)
    n = count.item()
    scale = (square.sqrt() / (1 - 0.99**n) ** 0.5).add_(1e-8)
    weight.addcdiv_(mean, scale, value=-2e-6 / (1 - 0.9**n))


class FineTuneStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(32), requires_grad=False)
        for name, size in (("mean", 32), ("square", 32), ("count", ())):
            self.register_buffer(name, torch.zeros(size))

    def forward(self, grad):
        update(self.weight, grad, self.mean, self.square, self.count)
        return self.weight.clone()

    def get_example_inputs(self):
        return (torch.randn(32),)

    def get_example_calls(self):
        return [self.get_example_inputs() for _ in range(5)]
