"""A model of four blocks, and the slowdowns that `PLANTED_SLOWDOWN` puts into it."""

import os
import time

import torch
from torch import nn
from torch._inductor import lowering
from torch._inductor.virtualized import ops

PLANTED = os.environ.get("PLANTED_SLOWDOWN", "")
# On a busy machine, threads spend their time waiting for each other.
torch.set_num_threads(1)


def slow_tanh(value):
    """The same result to within rounding, after 60 needless sines and cosines."""
    waste = value
    for _ in range(30):
        waste = ops.cos(ops.sin(waste))
    return ops.add(ops.tanh(value), ops.mul(waste, ops.constant(1e-12, torch.float32)))


if PLANTED == "kernel":
    lowering.register_lowering(torch.ops.aten.tanh.default)(lowering.make_pointwise(slow_tanh))


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(128, 128) for _ in range(4))

    def forward(self, values):
        for number, layer in enumerate(self.layers):
            values = layer(values).tanh() if number == 2 else layer(values).relu()
        return self.on_the_host(values)

    @torch.compiler.disable
    def on_the_host(self, values):
        if PLANTED == "host":
            time.sleep(0.03)
        return values

    def get_example_inputs(self):
        return (torch.randn(512, 128),)
