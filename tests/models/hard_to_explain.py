"""Models that a backend of the user's own gets wrong, in ways that are awkward to cut out."""

import os
import signal

import torch
from torch import nn


def backend(graph, example_inputs):
    for node in graph.graph.nodes:
        if node.target is torch.erf:
            os.kill(os.getpid(), signal.SIGSEGV)
        if node.target is torch.tanh:
            node.target = torch.sin
    graph.recompile()
    return graph


class UnderAutocast(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(24, 24), nn.Linear(24, 24)

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            x, y = self.first(x).split(12, dim=-1)
            with torch.no_grad():
                y = y[..., None, :].sum(-2).clamp(max=float("inf"))
            x = torch.tanh(torch.cat([x, -2 * y], -1))
        torch._dynamo.graph_break()
        return self.second(x.float())

    def get_example_inputs(self):
        return (torch.randn(300, 24),)


class KillsTheCompiler(nn.Module):
    def forward(self, x):
        return torch.erf(x.exp()) + 1

    def get_example_inputs(self):
        return (torch.randn(8),)


class FailsInEager(nn.Module):
    def forward(self, x):
        return x @ x

    def get_example_inputs(self):
        return (torch.randn(2, 3),)
