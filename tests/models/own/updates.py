"""Steps that write to their state. Those named `Wrong...` do it 20% too fast when they are compiled."""

import torch
import torch.nn.functional as F
from torch import nn


def rate(module, right):
    is_wrong = type(module).__name__.startswith("Wrong") and torch.compiler.is_compiling()
    return 1.2 * right if is_wrong else right


class TrainedNorm(nn.Module):
    """A batch norm whose running statistics are already near those of a batch."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(32, 64)
        self.register_buffer("running_mean", torch.zeros(64))
        self.register_buffer("running_var", torch.ones(64))
        with torch.no_grad():
            sample = self.first(*self.get_example_inputs())
            F.batch_norm(sample, self.running_mean, self.running_var, training=True, momentum=1.0)

    def forward(self, x):
        statistics = self.running_mean, self.running_var
        return F.batch_norm(self.first(x), *statistics, training=True, momentum=rate(self, 0.1))

    def get_example_inputs(self):
        return (torch.randn(256, 32) + 1,)


class WrongTrainedNorm(TrainedNorm):
    pass


class SmallSteps(nn.Module):
    """In bfloat16, nearly all of its updates are below one rounding of the weight."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(32, 32) / 2 + 0.25, requires_grad=False)

    def forward(self, gradient):
        self.weight.sub_(gradient, alpha=rate(self, 1e-3))
        return gradient + 1

    def get_example_inputs(self):
        return (torch.randn(32, 32),)


class WrongSmallSteps(SmallSteps):
    pass


class AdamFromZero(nn.Module):
    """Its weights are nothing but Adam's updates, so they show the rounding of the bias correction."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(16, 4))
        self.optimizer = torch.optim.Adam([self.weight], lr=1e-2, betas=(0.9, 0.9999))

    def forward(self, x, y):
        self.optimizer.zero_grad()
        loss = F.mse_loss(x @ self.weight, y)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def get_example_inputs(self):
        return torch.randn(8, 16), torch.randn(8, 4)
