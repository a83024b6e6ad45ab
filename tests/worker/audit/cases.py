"""Run in the cpu stack by test_audit.py. It prints what the audit makes of each case, as one JSON object."""

import contextlib
import json
import sys
from unittest import mock

import torch
import torch.nn.functional as F
from torch import nn
from torch._inductor import config, lowering
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.utils import run_and_get_code

from inductor_rig.worker.audit import Audit, errors
from inductor_rig.worker.audit.evaluation import Computation

config.compile_threads, config.fallback_random = 1, True
aten = torch.ops.aten


@contextlib.contextmanager
def lowered_wrongly(operator, change):
    honest = lowering.lowerings[operator]
    lowering.lowerings[operator] = lambda *args, **kwargs: change(honest(*args, **kwargs))
    try:
        yield
    finally:
        lowering.lowerings[operator] = honest


def audited(function, *inputs, backward=False, **options):
    torch._dynamo.reset()
    audit.findings, audit.ran, audit.checked = [], set(), set()
    with torch.set_grad_enabled(backward), audit.watching():
        output = torch.compile(function, **options)(*inputs)
        if backward:
            output.backward(torch.randn_like(output))
    wrong = [
        {"kernel": each.kernel, "operators": each.operators, "text": each.description}
        for each in audit.findings
    ]
    return {"kernels": len(audit.ran), "checked": len(audit.checked), "wrong": wrong}


class Awkward(nn.Module):
    """Mutation through views, a concatenation, a graph break, ties, random numbers and a masked row."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(8, 64))
        self.linear = nn.Linear(64, 64)

    def forward(self, x, rows):
        self.cache[rows] = self.linear(x)[:2].sin()
        self.cache[:, :4] += 1
        joined = torch.cat([self.cache.cos(), x])
        torch._dynamo.graph_break()
        masked = joined.masked_fill(joined > 0.9, float("-inf"))
        ties = (joined.bfloat16() * 0.3).round().argmax(-1)
        return ties, masked.softmax(-1), masked, F.dropout(joined, 0.5) * 2


class Cancelling(nn.Module):
    """The first bias has a gradient of 0 on paper, and the ReLU's mask is recomputed in the backward pass."""

    def __init__(self):
        super().__init__()
        self.bias, self.norm = nn.Parameter(torch.randn(16)), nn.BatchNorm1d(16)

    def forward(self, x):
        return self.norm(x + self.bias).relu().square()


class Positions(nn.Module):
    """The positions are saved for the backward pass, yet the kernel that looks them up computes its own."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(20, 64), nn.Embedding(20, 64)
        self.norm, self.linear = nn.LayerNorm(64), nn.Linear(64, 64)

    def forward(self, tokens):
        words = self.words(tokens)
        return self.linear(self.norm(words) + self.places(torch.arange(len(tokens)) + 1))


def pooled(x, weights):
    """The pool's backward takes its input only for the shape, and it is freed before that kernel runs."""
    inner = x @ x
    return F.avg_pool2d(inner, 2) + (inner @ weights)[..., :4, :4]


def in_parts(x, rows, weights):
    """Half of `counts` is unwritten when the first kernel ends. The update is an optimizer's."""
    counts = torch.empty(8, 64, dtype=torch.long)
    counts[:4] = x[:4].long()
    counts[rows] = 7
    torch._foreach_add_(weights, [x.sin()], alpha=-0.1)
    return counts


def generated_code(function, *inputs):
    torch._dynamo.reset()
    [code] = run_and_get_code(torch.compile(function), *inputs)[1]
    return [line for line in code.splitlines() if "inductor_rig_audit" not in line and "AOT ID" not in line]


def small(x):
    return (x @ x.T).softmax(-1) + 1


def indices(x):
    return x.argmax(-1) + 1


def score(actual, expected, eager=None):
    found = errors.Errors(errors.floor_of(actual.dtype))
    found.add(errors.figures(actual, expected, eager).tolist())
    return min(found.score, 1e9)


def scores(seed):
    """Of made-up buffers, with no compiler."""
    torch.manual_seed(seed)
    dtype = (torch.float32, torch.float16, torch.bfloat16)[seed % 3]
    expected = torch.randn(40, 50, dtype=torch.float64) * 10.0 ** (seed % 5 - 2)
    masked = expected.masked_fill(torch.rand(40, 50) < 0.5, torch.finfo(dtype).min)
    infinite = expected.index_fill(1, torch.tensor([3]), float("-inf"))
    one_wrong, nan = expected.clone(), expected.clone()
    one_wrong[7, 7] += expected.std()
    nan[0, 0] = float("nan")
    right = [(each.to(dtype), each) for each in (expected, masked, infinite)]
    wrong = [
        (expected * 1.01, expected),
        (torch.where(masked == expected, expected * 1.02, masked), masked),
        (infinite.nan_to_num(neginf=float("inf"), posinf=0), infinite),
        (one_wrong, expected),
        (nan, expected),
    ]
    return {
        "right": max(score(*each) for each in right),
        "wrong": min(score(actual.to(dtype), wanted, wanted.to(dtype)) for actual, wanted in wrong),
    }


torch.manual_seed(0)
x = torch.randn(8, 64)
plain = generated_code(small, x)
audit = Audit("cpu")
found = {"same_code": generated_code(small, x) == plain}
found["awkward"] = audited(Awkward(), x, torch.tensor([1, 3]), dynamic=True)
found["cancelling"] = audited(Cancelling(), torch.randn(4096, 16), backward=True)
# Each loop is then a launch of its own, as on a GPU.
with mock.patch.object(CppScheduling, "MAX_FUSED_KERNEL_ARGS_NUM", 0):
    found["positions"] = audited(Positions(), torch.randint(20, (8,)), backward=True)
    with lowered_wrongly(aten.avg_pool2d_backward.default, lambda result: lowering.mul(result, 1.1)):
        found["pooled"] = audited(pooled, *torch.randn(2, 2, 3, 8, 8, requires_grad=True), backward=True)
# As in a job. Eager then fills an empty tensor with the largest integer.
torch.use_deterministic_algorithms(True)
found["in_parts"] = audited(in_parts, x, torch.arange(4, 8), [nn.Parameter(x.cos())])
torch.use_deterministic_algorithms(False)
with lowered_wrongly(aten.argmax.default, lambda result: lowering.floordiv(result, 2)):
    found["integers"] = audited(indices, x)
Computation.run = lambda *_, **__: 1 / 0
found["own_fault"] = audited(small, x)
found["scores"] = [scores(seed) for seed in range(30)]
json.dump(found, open(sys.argv[1], "w"))  # noqa: PTH123, SIM115
