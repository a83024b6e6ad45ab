"""The suite of the stored runs and of the stored corpus."""

import torch


class Steady(torch.nn.Linear):
    def __init__(self):
        super().__init__(16, 16)

    def forward(self, values):
        return super().forward(values).relu().sum(-1)

    def get_example_inputs(self):
        return (torch.randn(4, 16),)


class Miscompiled(Steady):
    def forward(self, values):
        return super().forward(values) * (2 if torch.compiler.is_compiling() else 1)
