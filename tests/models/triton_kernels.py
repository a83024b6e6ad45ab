"""Small models that give each kind of Triton kernel, through real Inductor and Triton's interpreter.

Options: --env TRITON_INTERPRET=1 --dtypes float32. With PLANTED_FAULT=1, Inductor's `neg` is wrong.
"""

import os

import torch
import torch._inductor.scheduler
import torch.utils._triton
from torch._inductor import config, lowering
from torch._inductor.runtime import triton_helpers, triton_heuristics

# These would ask for a driver, or compile.
triton_helpers.set_driver_to_cpu = lambda: None
torch.utils._triton.triton_hash_with_backend = lambda: "interpreter"
torch._inductor.scheduler.has_triton = lambda: True
triton_heuristics.CachingAutotuner.precompile = lambda *args, **kwargs: None
config.cpu_backend, config.compile_threads = "triton", 1

if os.environ.get("PLANTED_FAULT"):
    negate = lowering.lowerings[torch.ops.aten.neg.default]
    lowering.lowerings[torch.ops.aten.neg.default] = lambda x: lowering.mul(negate(x), 1.25)

convolution = lowering.lowerings[torch.ops.aten.convolution.default]


def convolution_as_on_a_gpu(x, weight, bias, *others):
    """As in torch/_inductor/kernel/conv.py, which leaves the bias to the library only on the CPU."""
    result = convolution(x, weight, None, *others)
    return lowering.add(result, lowering.view(bias, [result.get_size()[1], 1, 1]))


lowering.lowerings[torch.ops.aten.convolution.default] = convolution_as_on_a_gpu


class Patches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 6, 2, 2), torch.nn.Conv2d(6, 4, 2)

    def forward(self, x):
        return self.second(self.first(x).relu()).flatten(2).amax(2)

    def get_example_inputs(self):
        return (torch.randn(2, 3, 8, 8),)


class RowTotals(torch.nn.Module):
    def forward(self, x, y):
        both = x + y
        return both, (-both).sum(1)

    def get_example_inputs(self):
        return torch.randn(6, 40), torch.randn(40)


class Kinds(torch.nn.Module):
    def forward(self, large, tile, index):
        return (
            # Its input is larger than a record keeps.
            large[::50, ::50] * 2,
            (tile - tile.mean(1, keepdim=True)).sum(1),
            tile.t().contiguous() + 1,
            torch.zeros(5, 24).index_add(0, index, tile),
            torch.cat([index * 2, (index + 1).cumsum(0)]),
            (tile @ tile.t()).relu(),
            tile.as_strided((7, 9), (5, 2)) * 3,
        )

    def get_example_inputs(self):
        return torch.randn(600, 600), torch.randn(40, 24), torch.randint(5, (40,))
