"""Compile an empty kernel for one target: python known_target.py sm_90

The compiler may abort at a target that it does not know, so this is a script of its own.
"""

from __future__ import annotations

import sys
from typing import Any


def target_named(name: str) -> Any:
    """Triton's target for a name such as `sm_90` or `gfx942`."""
    from triton.backends.compiler import GPUTarget

    if name.startswith("sm_"):
        return GPUTarget("cuda", int(name[3:]), 32)
    generation = int(name[3:-2])
    return GPUTarget("hip", name, 32 if generation >= 10 else 64)


def empty_kernel():  # type: ignore[no-untyped-def]
    pass


if __name__ == "__main__":
    import triton

    triton.compile(triton.compiler.ASTSource(triton.jit(empty_kernel), {}), target_named(sys.argv[1]))
