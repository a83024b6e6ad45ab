"""Which of Inductor's caches a job may use. The engine's `Workspace` lays out the folders."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Callable

from .patches import patch
from .protocol import KERNELS_FOLDER

_GRAPH_CACHES = (
    ("torch._inductor.config", "fx_graph_cache"),
    ("torch._inductor.config", "fx_graph_remote_cache"),
    ("torch._functorch.config", "enable_autograd_cache"),
    ("torch._functorch.config", "enable_remote_autograd_cache"),
)


def keep_kernels_apart() -> None:
    """Put each file that is named by a hash of its source, and what is built from it, in one folder."""

    def get_path(original: Callable[..., Any], name: str, extension: str, specified_dir: str = "") -> Any:
        return original(name, extension, specified_dir or f"{KERNELS_FOLDER}/{name[1:3]}")

    # The first only names a kernel's file in a comment of the generated code.
    for module in ("torch._inductor.codegen.triton", "torch._inductor.codecache"):
        patch(f"{module}:get_path", get_path)


def always_generate_code() -> None:
    """A cached graph's key misses much that decides its code, and a hit runs none of the compiler."""
    for module, name in _GRAPH_CACHES:
        with contextlib.suppress(ImportError, AttributeError):
            setattr(importlib.import_module(module), name, False)
