"""One private name of torch: finding it, changing it, and telling whether it has moved."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from dataclasses import dataclass
from typing import Any, Callable, Iterator

from . import patches
from .protocol import INFRA_ERROR
from .report import Failure

OLDEST_TORCH = (2, 8)
"""Older releases run without the audit, and their names are not checked."""

_MISSING = object()


def torch_is_at_least(release: tuple[int, int]) -> bool:
    """Whether the torch in use has all that `release` has. A nightly that leads up to it may not."""
    version = str(importlib.import_module("torch").__version__)
    major, minor = map(int, re.findall(r"\d+", version)[:2])
    is_prerelease = re.match(r"[\d.]+(a|dev)", version) is not None
    return (major, minor) > release or ((major, minor) == release and not is_prerelease)


@dataclass(frozen=True)
class PrivateName:
    """A row of `torch_names`. Nothing is imported until it is used."""

    feature: str
    """What suffers if it moves."""
    path: str
    """`module` or `module:name`."""
    since: tuple[int, int] | None = OLDEST_TORCH
    """The first release that must have it. None if only some builds have it."""
    formerly: tuple[str, ...] = ()
    """Its paths in older releases."""
    attributes: str = ""
    """What we read from the instances of a class, separated by spaces."""

    @property
    def module(self) -> str:
        return self.path.partition(":")[0]

    @property
    def dotted(self) -> str:
        """Its name as Python code spells it."""
        return self.path.replace(":", ".")

    @property
    def is_expected(self) -> bool:
        return self.since is not None and torch_is_at_least(self.since)

    @property
    def exists(self) -> bool:
        return self.find(_MISSING) is not _MISSING

    def find(self, default: Any = None) -> Any:
        """Its value, or `default` if this torch lacks it."""
        for path in (self.path, *self.formerly):
            with contextlib.suppress(ImportError, AttributeError):
                return _value_at(path)
        return default

    def get(self) -> Any:
        """Its value. If this torch lacks it, the job is `infra_error`, since the fault is not the model's."""
        value = self.find(_MISSING)
        if value is _MISSING:
            raise Failure(INFRA_ERROR, self.absence())
        return value

    def call(self, *args: Any, **kwargs: Any) -> Any:
        return self.get()(*args, **kwargs)

    def set(self, value: Any) -> None:
        self.get()
        module, _, name = self.path.partition(":")
        owner, _, last = name.rpartition(".")
        setattr(_value_at(f"{module}:{owner}"), last, value)

    def is_class_of(self, value: Any) -> bool:
        """Whether the value is an instance of this class. False if this torch has no such class."""
        return isinstance(value, self.find(()))

    def patch(self, wrapper: Callable[..., Any]) -> Callable[[], None] | None:
        """Send its calls to `wrapper`, as `patches.patch` does."""
        for path in (self.path, *self.formerly):
            if undo := patches.patch(path, wrapper):
                return undo
        return None

    def wrapped(self, wrapper: Callable[..., Any]) -> contextlib.AbstractContextManager[bool]:
        """Patch it for the length of a block, as `patches.wrapped` does."""
        return patches.wrapped(self.path, wrapper)

    def absence(self) -> str:
        """Why it cannot be had."""
        if package := self._missing_package():
            return f"{self.module} needs the package {package}, which is not installed"
        return f"torch {sys.modules['torch'].__version__} has no {self.dotted}"

    def _missing_package(self) -> str:
        """A package other than torch that its module fails to import, or an empty string."""
        try:
            importlib.import_module(self.module)
        except ImportError as error:
            is_outside_torch = (error.name or "torch").partition(".")[0] != "torch"
            if isinstance(error, ModuleNotFoundError) and is_outside_torch:
                return str(error.name)
        return ""

    def missing(self) -> Iterator[str]:
        """Yields its own name, or those of its attributes, where this torch should have them and does not."""
        if not self.is_expected:
            return
        if not self.exists:
            yield self.dotted
            return
        for attribute in self.attributes.split():
            if not _instances_have(self.get(), attribute):
                yield f"{self.dotted}.{attribute}"


def _value_at(path: str) -> Any:
    module, _, name = path.partition(":")
    return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))


def _instances_have(owner: type, attribute: str) -> bool:
    """Whether the class's instances have this attribute.

    No instance is at hand, so an attribute also counts if the class declares it or a method names it.
    """
    if hasattr(owner, attribute):
        return True
    for base in owner.__mro__:
        if attribute in getattr(base, "__annotations__", ()):
            return True
        methods = [inspect.unwrap(member) for member in vars(base).values() if inspect.isfunction(member)]
        if any(attribute in method.__code__.co_names for method in methods):
            return True
    return False
