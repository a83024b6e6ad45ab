"""Under an activation memory budget, the backward pass draws a new dropout mask.

https://github.com/pytorch/pytorch/issues/190758
"""

import torch
import torch._functorch.config
import torch.nn.functional as F
from torch import nn

torch._functorch.config.activation_memory_budget = 0.0


class BudgetedBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.second = nn.Linear(16, 32), nn.Dropout(0.5), nn.Linear(32, 8)

    def forward(self, x):
        return self.second(self.drop(self.first(x)))

    def get_example_inputs(self):
        return (torch.randn(8, 16),)


class BudgetedFunctional(nn.Module):
    """The same with a literal rate, which cannot be set to 0."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 32), nn.Linear(32, 8)

    def forward(self, x):
        return self.second(F.dropout(self.first(x), 0.5, self.training))

    def get_example_inputs(self):
        return (torch.randn(8, 16),)
