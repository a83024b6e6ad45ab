"""Deep models with a fault in one block. Importing this file plants the faults in torch itself."""

import torch
import torch._inductor.config
from torch import nn
from torch._inductor import decomposition, lowering

aten = torch.ops.aten
DEPTH = 12
FAULTY_BLOCK = 7


def _wrong_softplus(x, beta=1, threshold=20):
    return (x.exp() + 1).log() * 1.05


def _wrong_pass(graph):
    for node in graph.find_nodes(op="call_function", target=aten.sin.default):
        node.target = aten.cos.default
    if graph.find_nodes(op="call_function", target=aten.asinh.default):
        raise NotImplementedError("the planted pass cannot rewrite this")


def _wrong_atan(x, honest=lowering.lowerings[aten.atan.default]):
    return lowering.mul(honest(x), 1.05)


decomposition.decompositions[aten.softplus.default] = _wrong_softplus
decomposition.fast_random_decomps.cache_clear()
torch._inductor.config.post_grad_custom_post_pass = _wrong_pass
lowering.lowerings[aten.atan.default] = _wrong_atan


class Activation(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Block(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(32, 64), Activation(function), nn.Linear(64, 32)

    def forward(self, x):
        return x + self.down(self.act(self.up(x)))


class WrongDecomposition(nn.Module):
    function = staticmethod(nn.functional.softplus)

    def __init__(self):
        super().__init__()
        functions = [self.function if index == FAULTY_BLOCK else torch.relu for index in range(DEPTH)]
        self.blocks = nn.Sequential(*map(Block, functions))

    def forward(self, x):
        return self.blocks(x)

    def get_example_inputs(self):
        return (torch.randn(16, 32),)


class WrongPass(WrongDecomposition):
    function = staticmethod(torch.sin)


class WrongLowering(WrongDecomposition):
    function = staticmethod(torch.atan)


class PassRaises(WrongDecomposition):
    function = staticmethod(torch.asinh)


class PassRaisesToo(PassRaises):
    pass
