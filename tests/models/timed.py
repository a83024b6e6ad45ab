"""Models for performance jobs, and a backend that is wrong for one of them."""

import itertools

import torch
from torch import nn
from torch._inductor.runtime.benchmarking import benchmarker

wrong = False


def backend(graph, example_inputs):
    benchmarker.benchmark_cpu(lambda: None, warmup=1, rep=1)
    return (lambda *inputs: [each * 1.3 for each in graph(*inputs)]) if wrong else graph.forward


class Steady(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Dropout(0.1), nn.Linear(64, 64))

    def forward(self, values):
        return self.layers(values)

    def get_example_inputs(self):
        return (torch.randn(32, 64),)


class Attends(Steady):
    def forward(self, values):
        heads = self.layers(values).view(1, 2, 32, 32)
        # Upstream's setting keeps the unfused form in half precision.
        assert half_precision_attention()
        return nn.functional.scaled_dot_product_attention(heads, heads, heads)


@torch.compiler.assume_constant_result
def half_precision_attention():
    return torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()


class PlainlyWrong(Steady):
    def __init__(self):
        super().__init__()
        global wrong
        wrong = True


class Stateful(Steady):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, values):
        return self.layers(values) + self.steps.add_(1)


class Recompiles(Steady):
    calls = itertools.count()

    def forward(self, values):
        return self.inner(values, self.phase())

    @torch.compiler.disable
    def phase(self):
        return "late" if next(self.calls) > 30 else "early"

    def inner(self, values, phase):
        return self.layers(values) * (1.0 if phase == "early" else 1.000001)


class NeverCompiled(Steady):
    @torch.compiler.disable
    def forward(self, values):
        return self.layers(values)
