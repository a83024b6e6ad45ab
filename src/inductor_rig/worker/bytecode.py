"""Compiling an interpreter's bytecode on the idle cores, while its first fork server imports.

An interpreter that is used as it is may have no bytecode, and compiling it takes two thirds of the imports.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator

# In about the order in which they are imported.
_PACKAGES = (
    *("torch", "numpy", "transformers", "huggingface_hub", "sympy", "mpmath", "triton", "networkx"),
    *("torchvision", "accelerate", "scipy", "sklearn", "pandas"),
)
_HARDLY_IMPORTED = {"tests", "testing", "benchmarks", "onnx", "models"}
# Half of what they compile is never imported, so a few cores would only lose by it.
_LEAST_CORES = 6
_MOST_PROCESSES = 15
_MARKER = "compiled-ahead"


@contextlib.contextmanager
def compiling_ahead(cores: int) -> Iterator[None]:
    """Compile bytecode in other processes during the block, once for each folder of bytecode.

    The processes end with the block, before any job is timed.
    """
    compilers = []
    if cores >= _LEAST_CORES and _is_first():
        files, count = list(_sources()), min(cores - 1, _MOST_PROCESSES)
        compilers = [_start(files[index::count]) for index in range(count)]
    try:
        yield
    finally:
        for compiler in compilers:
            compiler.wait()


def _is_first() -> bool:
    if not sys.pycache_prefix:
        return False
    # A user's own folder may serve several interpreters.
    marker = Path(sys.pycache_prefix, *Path(sys.prefix).parts[1:], _MARKER)
    try:
        marker.mkdir(parents=True)
    except OSError:
        return False
    return True


def _sources() -> Iterator[str]:
    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        for root in spec.submodule_search_locations or ():
            for folder, folders, names in os.walk(root):
                folders[:] = set(folders) - _HARDLY_IMPORTED
                yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def _start(files: list[str]) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile("w+") as listing:
        listing.write("\n".join(files))
        listing.seek(0)
        return subprocess.Popen([sys.executable, "-Wignore", "-m", "compileall", "-qq", "-i-"], stdin=listing)
