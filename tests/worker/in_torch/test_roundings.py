"""Runs with other roundings compute what eager does, and nothing more than rounding differs."""

import pytest
import torch
import torch.nn.functional as F

from inductor_rig.worker.accuracy.other_roundings import OtherRoundings

ROWS = torch.tensor([3, 0, 3, 1, 3, 2])
FUNCTIONS = {
    "sum": lambda x: x.sum((0, -1), keepdim=True) + x.sum() + x[0, 0, 0].sum() + x[:0].sum(0),
    "mean": lambda x: x.mean(1) + x.mean(dtype=x.dtype),
    "index_add": lambda x: x.index_add(0, ROWS, x.cos(), alpha=2),
    "index_add_": lambda x: x.clone().transpose(0, 1).index_add_(1, ROWS, x.transpose(0, 1)),
    "scatter_add": lambda x: x.scatter_add(0, ROWS.view(6, 1, 1).expand(6, 2, 3), x[:, :2, :3].sin()),
    "scatter_reduce": lambda x: sum(
        x.scatter_reduce(0, ROWS.view(6, 1, 1), x[:, :1, :1], kind, include_self=own)
        for kind, own in (("sum", True), ("sum", False), ("amax", True))
    ),
    "index_put": lambda x: x.index_put((ROWS,), x[0, 0], accumulate=True) + x[:, ROWS % 2, 1:2].sum(1, True),
    "index_put by a mask": lambda x: x.index_put((x > 0,), x[0, 0, 0], accumulate=True),
    "embedding": lambda x: F.embedding(ROWS.view(2, 3), x[:, 0], padding_idx=1),
    "batch_norm": lambda x: F.batch_norm(x, None, None, x[0, :, 0], x[1, :, 0], training=True),
    "batch_norm in eval": lambda x: F.batch_norm(x, x[0, :, 0].detach(), x[1, :, 0].detach().abs() + 1),
    "other norms": lambda x: F.layer_norm(x.transpose(0, 1), (8,)).sum(0)[:, None] + F.group_norm(x, 2),
    "fused sums": lambda x: (
        x.softmax(-1) + x.cumsum(1) + x.var() + x.logsumexp(0) + x.norm() + F.mse_loss(x, -x)
    ),
    "products": lambda x: F.conv1d(x, x[:4, :, :1]) @ x[0].T @ x[1],
    "added products": lambda x: torch.baddbmm(F.linear(x, x[0], x[0, :, 0]), x, x.mT, beta=0.5, alpha=2),
    "masked": lambda x: (lambda y: y - y.amax(-1, True))(x.masked_fill(x[0, 0] > 0, -torch.inf)).exp(),
}


@pytest.mark.parametrize("dtype_name", ["float64", "float32", "bfloat16"])
def test_results_and_gradients_differ_from_eagers_only_by_rounding(dtype_name):
    dtype = getattr(torch, dtype_name)

    def run(function):
        torch.manual_seed(0)
        x = torch.randn(6, 4, 8).to(dtype).requires_grad_()
        result = function(x)
        result.backward(torch.randn_like(result))
        return result.detach(), x.grad, torch.rand(1)

    for name, function in FUNCTIONS.items():
        wanted = run(function)
        for seed in (1, 2):
            with OtherRoundings(seed, dtype):
                found = run(function)
            for ours, eagers in zip(found, wanted, strict=True):
                allowed = (12 if dtype == torch.bfloat16 else 200) * torch.finfo(ours.dtype).eps
                assert (ours.dtype, ours.stride()) == (eagers.dtype, eagers.stride()), name
                assert (ours - eagers).abs().max() <= allowed * eagers.abs().max(), name


def test_each_seed_rounds_otherwise_and_exact_numbers_stay():
    torch.manual_seed(0)
    x, results = torch.randn(16, 16), set()
    counts = (x * 9).round()
    for seed in range(1, 5):
        with OtherRoundings(seed, torch.float32):
            results.add(tuple((x @ x).flatten().tolist()))
            exact = (counts @ counts * 3).sum(0)
        assert torch.equal(exact, (counts @ counts * 3).sum(0))
    assert len(results) == 4
