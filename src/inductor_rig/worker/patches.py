"""Stepping in front of private functions of torch, Triton and Helion, in the versions that have them."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any, Callable, ContextManager, Iterator


def patch(target: str, wrapper: Callable[..., Any]) -> Callable[[], None]:
    """Send calls of `module:name` to `wrapper`, with the original in front. Gives the way to undo that."""
    module, _, path = target.partition(":")
    *owners, name = path.split(".")
    try:
        owner = functools.reduce(getattr, owners, importlib.import_module(module))
        original = vars(owner)[name]
    except (ImportError, AttributeError, KeyError):
        return lambda: None
    # A class method or a static one is a box around its function.
    function = getattr(original, "__func__", original)
    patched = functools.wraps(function)(lambda *args, **kwargs: wrapper(function, *args, **kwargs))
    setattr(owner, name, patched if function is original else type(original)(patched))
    return lambda: setattr(owner, name, original)


@contextlib.contextmanager
def wrapped(target: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    undo = patch(target, wrapper)
    try:
        yield
    finally:
        undo()


def within(context: Callable[[], ContextManager[None]]) -> Callable[..., Any]:
    """A wrapper that makes each call inside `context`."""

    def wrapper(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    return wrapper
