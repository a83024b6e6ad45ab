"""Two small models. Only the encoder's GELU needs `erf`."""

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 64)
        self.activation = nn.GELU()

    def forward(self, features):
        return self.activation(self.project(features))

    def get_example_inputs(self):
        return (torch.randn(8, 32),)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(32, 16)

    def forward(self, features):
        return self.score(features).sigmoid()

    def get_example_inputs(self):
        return (torch.randn(8, 32),)
