"""Inductor's C++ builds: each output appears only once it is whole, and each failure is remembered."""

from __future__ import annotations

import functools
import os
import shlex
from pathlib import Path
from typing import Any, Callable

from . import torch_names
from .protocol import UNFINISHED_SUFFIX

failures: list[str] = []
"""What the compiler said in each build that failed. Inductor drops that for its trial builds."""


@functools.lru_cache(maxsize=None)
def supervise() -> None:
    """Watch over Inductor's C++ builds, so that none leaves an unfinished output.

    Inductor takes any output that exists for finished, even one that a killed compiler left.
    """
    torch_names.RUN_CPP_COMPILER.patch(_build_then_rename)


def _build_then_rename(build: Callable[..., Any], cmd_line: str, *args: Any, **kwargs: Any) -> Any:
    words = shlex.split(cmd_line)
    position = words.index("-o") + 1 if "-o" in words[:-1] else None
    if position is None or not Path(words[position]).is_absolute():
        return build(cmd_line, *args, **kwargs)
    output = words[position]
    draft = words[position] = f"{output}.{os.getpid()}{UNFINISHED_SUFFIX}"
    try:
        answer = build(shlex.join(words), *args, **kwargs)
    except Exception as error:
        failures.append(str(getattr(error, "output", error)))
        raise
    Path(draft).replace(output)
    return answer
