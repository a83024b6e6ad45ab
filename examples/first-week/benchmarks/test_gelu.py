"""A pytest benchmark for `bench`."""

import torch


def test_compiled_gelu(benchmark):
    gelu, x = torch.compile(torch.nn.functional.gelu), torch.randn(256, 1024)
    gelu(x)
    benchmark(gelu, x)
