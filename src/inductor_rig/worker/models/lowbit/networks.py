"""The two networks, with ordinary linear layers for a format to replace."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

WIDTH = 256
"""The products in float8 need multiples of 16, and those with int4 weights multiples of 128."""
_HIDDEN = 768
_HEADS = 4
_LAYERS = 2


class _FeedForward(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.gate, self.up = (nn.Linear(WIDTH, _HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(_HIDDEN, WIDTH, bias=False)

    def forward(self, tokens: Any) -> Any:
        normed = self.norm(tokens)
        return tokens + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class _Attention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.projections = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, tokens: Any) -> Any:
        projected = self.projections(self.norm(tokens)).unflatten(-1, (3, _HEADS, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return tokens + self.out(mixed.transpose(1, 2).flatten(2))


def transformer() -> Any:
    """Decoder blocks as in Llama, on embedded tokens."""
    return nn.Sequential(*(kind() for _ in range(_LAYERS) for kind in (_Attention, _FeedForward)))


def mlp() -> Any:
    return nn.Sequential(*(_FeedForward() for _ in range(_LAYERS)))


def tokens(batch: int, length: int, device: str) -> Any:
    """Embedded tokens of different sizes, so that a scale which is taken from the wrong row shows."""
    sizes = torch.rand(batch, length, 1, device=device).mul(3).sub(2).exp()
    return torch.randn(batch, length, WIDTH, device=device) * sizes
