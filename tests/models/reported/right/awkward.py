"""Correct models that a careless check fails.

Options: --dtypes float32 --modes inference --shapes static,dynamic
"""

import torch
from torch import nn


class MaskedLogits(nn.Module):
    """Banned tokens get -inf, as in constrained decoding."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(16, 24)

    def forward(self, x, banned):
        return self.head(x).masked_fill(banned, float("-inf"))

    def get_example_inputs(self):
        return torch.randn(4, 16), torch.arange(24) % 5 == 0


class MissingValuesIn(nn.Module):
    """The input marks gaps with NaN, and the output is finite."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(16, 24)

    def forward(self, x):
        return self.head(x.nan_to_num(0.0))

    def get_example_inputs(self):
        x = torch.randn(4, 16)
        x[1, 3] = float("nan")
        return (x,)


class CountsCalls(nn.Module):
    """Keeps its step in a plain attribute, and draws no random numbers. Also --shapes dynamic."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(16, 24)
        self.step = 0

    def forward(self, x):
        self.step += 1
        return self.head(x) * min(1.0, self.step / 10)

    def get_example_inputs(self):
        return (torch.randn(4, 16),)


class HalfRoundTrip(nn.Module):
    """Closed; dropping a cast down and up again is intended.

    https://github.com/pytorch/pytorch/issues/183761, 176565 and 181568
    """

    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(16, 24)), nn.Parameter(torch.randn(24))

    def forward(self, x):
        return (x @ self.weight).to(torch.bfloat16) + self.bias

    def get_example_inputs(self):
        return (torch.randn(8, 16),)
