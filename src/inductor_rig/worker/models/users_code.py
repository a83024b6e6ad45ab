"""Telling the user's own code from libraries, and running it without letting it compile anything itself.

What a file has compiled would run compiled on the eager side too, and a miscompile would agree with itself.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import torch

StandIn = Callable[[Any, Mapping[str, Any]], Any]
"""From what is to be compiled and the keyword arguments of `torch.compile`, to what the file gets back.

A module must be given back itself.
"""


@functools.lru_cache(maxsize=None)
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_paths()["stdlib"], Path(torch.__file__).parent, Path(__file__).parents[1])
    return tuple(f"{folder}/" for folder in folders)


def is_users_file(path: str) -> bool:
    """Whether a source file belongs to neither Python, an installed package nor this worker."""
    parts = path.split("/")
    is_installed = "site-packages" in parts or "dist-packages" in parts
    return not (is_installed or path.startswith(("<", *_library_folders())))


def is_users_module(module: Any) -> bool:
    return is_users_file(getattr(module, "__dict__", {}).get("__file__") or "<none>")


def is_users_class(kind: type) -> bool:
    return is_users_module(sys.modules.get(kind.__module__))


def _unchanged(subject: Any, options: Mapping[str, Any]) -> Any:
    return subject


@contextlib.contextmanager
def compile_replaced(stand_in: StandIn = _unchanged) -> Iterator[None]:
    """Meanwhile, `torch.compile` and `Module.compile` call `stand_in` when the user's code calls them."""
    real_compile, real_method = torch.compile, torch.nn.Module.compile
    is_active = True

    def is_called_by_user() -> bool:
        return is_active and is_users_file(sys._getframe(2).f_code.co_filename)

    def compile(subject: Any = None, **options: Any) -> Any:
        if not is_called_by_user():
            return real_compile(subject, **options)
        if subject is None:
            return lambda decorated: stand_in(decorated, options)
        return stand_in(subject, options)

    def compile_in_place(module: Any, **options: Any) -> None:
        if is_called_by_user():
            stand_in(module, options)
        else:
            real_method(module, **options)

    torch.compile, torch.nn.Module.compile = compile, compile_in_place
    try:
        yield
    finally:
        # A module that has imported `compile` by name keeps ours, which from now on is the real one.
        is_active = False
        torch.compile, torch.nn.Module.compile = real_compile, real_method
