"""What stands for `torch.compile` in the reproducer of a job that was exported."""

from __future__ import annotations

import os
from typing import Any

import torch
import torch._inductor


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def exported(function: Any, package: bool) -> Any:
    """Each call is exported, and with `package` also compiled by AOTInductor."""

    def call(*args: Any, **kwargs: Any) -> Any:
        program = torch.export.export(Wrapper(function), args, kwargs, strict=not package)
        if not package:
            return program.module()(*args, **kwargs)
        path = torch._inductor.aoti_compile_and_package(program)
        return torch._inductor.aoti_load_package(path)(*args, **kwargs)

    return function if os.environ.get("TORCHDYNAMO_DISABLE") == "1" else call
