"""A mean that is taken before its values are rounded, as Inductor's kernels do for visformer_small.

A bias rounds the values of a channel alike. Their mean after the normalisation, which the next batch norm
takes, is then many times further off than eager's. The kernel here is a plain function that does the same.
"""

import pytest
import torch
import torch.nn.functional as F
from stand_ins import compare, judged
from torch.fx.experimental.proxy_tensor import make_fx

from inductor_rig.worker.audit.evaluation import Computation
from inductor_rig.worker.compare import CLEARLY_RIGHT, LIMIT


def inputs():
    torch.manual_seed(0)
    return (torch.randn(6272, 32) / 2).bfloat16(), (torch.randn(32) / 10).bfloat16(), torch.randn(32) / 50


def wide(tensor):
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def normalised(values, source, shift):
    variance, mean = torch.var_mean(source, 0, correction=0, keepdim=True)
    return ((values - mean) * (variance + 1e-5).rsqrt() + shift).mean(0)


def written_out(x, bias, shift):
    biased = x + bias
    return normalised(biased, wide(biased), shift)


def as_batch_norm(x, bias, shift):
    biased = wide(x + bias)
    return F.batch_norm(biased, None, None, bias=shift.to(biased), training=True).mean(0)


def kernel(x, bias, shift):
    return normalised(x + bias, wide(x) + wide(bias), shift)


@pytest.mark.parametrize("form", ["written_out", "as_batch_norm"])
def test_it_is_no_fault_of_the_model(form):
    x, bias, shift = inputs()

    def score(compiled):
        steps = (lambda _, x: globals()[form](x, bias, shift)), (lambda _, x: compiled(x))
        return compare(*steps, [(x,)], dtype="bfloat16")[0].score

    assert score(lambda x: kernel(x, bias, shift)) <= CLEARLY_RIGHT
    assert score(lambda x: kernel(x, bias, shift * 1.5)) > LIMIT


def test_it_is_no_fault_of_the_kernel():
    x, bias, shift = inputs()
    module = make_fx(written_out)(x, bias, shift)
    nodes = list(module.graph.nodes)
    computation = Computation(module, nodes[3:-1], dict(zip(nodes[:3], (x, bias, shift), strict=True)), {})
    assert judged(computation, kernel(x, bias, shift)).worst.score <= CLEARLY_RIGHT
    assert judged(computation, kernel(x, bias, shift * 1.2)).wrong


def test_the_audit_allows_it_where_the_mean_and_the_difference_read_one_conversion():
    """As in swin's first kernel, which stores the mean of a second layer norm. That mean has cancelled."""

    def mean_of_norm(for_mean, for_difference, weight):
        variance, mean = torch.var_mean(for_mean, 1, correction=0, keepdim=True)
        return ((for_difference - mean) * (variance + 1e-5).rsqrt() * weight).mean(1)

    def written_out(x, bias, weight):
        converted = (x + bias).float().clone()
        return mean_of_norm(converted, converted, weight)

    def kernel(x, bias, weight):
        return mean_of_norm(x.float() + bias.float(), (x + bias).float(), weight)

    torch.manual_seed(0)
    given = torch.randn(4096, 128).half(), torch.randn(128).half(), 1 + torch.randn(128) / 20
    module = make_fx(written_out)(*given)
    nodes = list(module.graph.nodes)
    computation = Computation(module, nodes[3:-1], dict(zip(nodes[:3], given, strict=True)), {})
    assert judged(computation, kernel(*given)).worst.score <= CLEARLY_RIGHT
    assert judged(computation, kernel(*given) * 1.05).wrong


@pytest.mark.parametrize(("momentum", "distance"), [(0.1, 0.02), (0.12, 0.1)])
def test_the_next_running_variance_may_show_it_and_is_still_judged_by_its_change(momentum, distance):
    """The variance is taken before the rounding too. Eager's is then ten times nearer to the exact one."""

    def fused(x, bias):
        return F.batch_norm(x + bias, None, None, torch.ones_like(wide(bias)), training=True)

    def unrounded(x, bias):
        variance, mean = torch.var_mean(wide(x) + wide(bias), 0, correction=0)
        return (x + bias - mean) * (variance + 1e-5).rsqrt()

    def step(first_norm, momentum):
        def two_norms(_, x, running_var):
            low = x if x.dtype == torch.float64 else x.bfloat16()
            normalised = wide(first_norm(low, bias.to(low)))
            F.batch_norm(normalised, torch.zeros_like(running_var), running_var, None, None, True, momentum)
            return x[0] * 2

        return two_norms

    torch.manual_seed(0)
    x, bias = (torch.randn(6272, 64) / 5 + torch.randn(64) / 3).bfloat16().float(), torch.randn(64) / 10
    calls = [(x, 1 + distance * torch.randn(64))]
    verdict, _ = compare(step(fused, 0.1), step(unrounded, momentum), calls, dtype="amp_bf16")
    assert verdict.score <= CLEARLY_RIGHT if momentum == 0.1 else verdict.score > LIMIT
