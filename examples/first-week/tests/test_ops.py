"""Unit tests for `unit-tests`. On torch 2.13, the one that skips.txt names fails."""

import pytest
import torch


def check(function, dtype):
    x, y = torch.arange(1, 65, dtype=dtype) * 0.5, torch.full((64,), 0.1, dtype=dtype)
    torch.testing.assert_close(torch.compile(function)(x, y), function(x, y))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
def test_add(dtype):
    check(lambda x, y: x + y, dtype)


def test_floor_divide():
    check(lambda x, y: x // y, torch.float32)
