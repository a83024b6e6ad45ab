"""What a compiler may rightly do otherwise than eager, done in the reference so that both ways pass."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..roundings import HALVES

_CASTS = ("to", "type", "type_as", "half", "bfloat16")


class CompilersLiberties(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While it is entered, casts to a half precision are skipped, and a dropout never returns its input.

    Inductor computes in float32 across such a cast, unless `emulate_precision_casts` is set.
    A dropout that is switched off also gives a copy once it is compiled, where eager gives its very input.
    """

    def __init__(self) -> None:
        super().__init__()
        self.dropped_casts: set[str] = set()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name, source = getattr(function, "__name__", ""), args[0] if args else None
        if not (isinstance(result, torch.Tensor) and isinstance(source, torch.Tensor)):
            return result
        if name in _CASTS and result.dtype in HALVES and source.dtype in (torch.float32, torch.float64):
            self.dropped_casts.add(str(result.dtype).replace("torch.", ""))
            return source.to(result.device, copy=True)
        return result.clone() if "dropout" in name and result is source else result

    def notes(self) -> list[str]:
        return [
            f"The model casts to {name}, which Inductor may skip, so it is checked at that precision."
            for name in sorted(self.dropped_casts)
        ]
