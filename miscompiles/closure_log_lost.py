"""A method of a local class appends to a list it closes over, and the append is lost.

https://github.com/pytorch/pytorch/issues/197896
"""

import torch
from torch import nn


def make_step(log):
    class Recorder:
        def note(self, rows):
            log.append(rows)

    def step(x):
        Recorder().note(x.shape[0])
        return x.tanh()

    return step


class RowLog(nn.Module):
    def __init__(self):
        super().__init__()
        self.log = []
        self.step = make_step(self.log)

    def forward(self, x):
        return self.step(x)

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
