"""Which of Inductor's caches a job may use. The engine's `Workspace` lays out the folders."""

from __future__ import annotations

import contextlib
import importlib
import tempfile
import uuid
from pathlib import Path
from typing import Any, Callable

from .patches import patch
from .protocol import KERNELS_FOLDER

# Each cache of whole graphs: its config, the local and the remote switch, and what names its folder.
_GRAPH_CACHES = (
    (
        "torch._inductor.config",
        "fx_graph_cache",
        "fx_graph_remote_cache",
        "torch._inductor.codecache:FxGraphCache._get_tmp_dir",
    ),
    (
        "torch._functorch.config",
        "enable_autograd_cache",
        "enable_remote_autograd_cache",
        "torch._functorch._aot_autograd.autograd_cache:AOTAutogradCache._get_tmp_dir",
    ),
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
    for config, local, remote, folder in _GRAPH_CACHES:
        _switch(config, local, False)
        _switch(config, remote, False)
        # A variable such as TORCHINDUCTOR_FX_GRAPH_CACHE overrules the switch.
        _start_empty(folder)


def reuse_own_graphs() -> None:
    """Start with empty graph caches, as in a new installation.

    A wrong hit between two graphs of one process is a miscompile that users meet, as when a key misses a
    float argument.
    """
    for config, local, _, folder in _GRAPH_CACHES:
        _switch(config, local, _start_empty(folder))


def _start_empty(target: str) -> bool:
    folder = str(Path(tempfile.gettempdir(), f"graphs-{uuid.uuid4().hex}"))
    return patch(target, lambda *_: folder) is not None


def _switch(config: str, name: str, value: bool) -> None:
    with contextlib.suppress(ImportError, AttributeError):
        setattr(importlib.import_module(config), name, value)
