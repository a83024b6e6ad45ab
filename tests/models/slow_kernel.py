"""Models that `PLANTED_SLOWDOWN=1` slows, and models that break the profiler."""

import os
import signal
import sys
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


if PLANTED:
    lowering.register_lowering(torch.ops.aten.tanh.default)(lowering.make_pointwise(slow_tanh))


class Blocks(nn.Module):
    """Only the third of its four blocks has a tanh."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(16, 16) for _ in range(4))

    def forward(self, values):
        for number, layer in enumerate(self.layers):
            values = layer(values).tanh() if number == 2 else layer(values).relu()
        return values

    def get_example_inputs(self):
        return (torch.randn(4096, 16),)


class Sleeps(nn.Module):
    def forward(self, values):
        return self.on_the_host(values @ values)

    @torch.compiler.disable
    def on_the_host(self, values):
        time.sleep(0.02 if PLANTED else 0.001)
        return values

    def get_example_inputs(self):
        return (torch.randn(16, 16),)


class ProfilerRaises(Sleeps):
    def __init__(self):
        super().__init__()
        torch.profiler.profile.start_trace = self.start_trace

    def start_trace(self):
        raise RuntimeError("CUPTI_ERROR_NOT_INITIALIZED")


class ProfilerCrashes(ProfilerRaises):
    def start_trace(self):
        os.kill(os.getpid(), signal.SIGSEGV)


class ProfilerHangs(ProfilerRaises):
    def __init__(self):
        super().__init__()
        [module] = (each for name, each in sys.modules.items() if name.endswith("profiling.kernel_times"))
        module._PATIENCE_SECONDS = 1

    def start_trace(self):
        time.sleep(3600)
