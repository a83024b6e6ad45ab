"""The variables outside a model that its code can reach: globals, closures and attributes of classes.

Copying a model does not copy its functions, so a lambda that closes over `self`, or a method that appends to
a global list, would go on using the original's objects. A copy therefore gets its own values of these
variables, and they are put in place for as long as it runs.
"""

from __future__ import annotations

import contextlib
import dis
import sys
import types
import weakref
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Iterable, Iterator, Sequence

import torch

from ..state import reachable
from .users_code import compile_replaced, is_users_class, is_users_file, is_users_module

_UNSET = type("Unset", (), {})
"""The value of a variable that does not exist yet. As a class, it is never copied or compared."""
_RUN_ONLY_AT_THE_START = ("__init__", "get_example_inputs", "get_example_calls")
_CODE = (type, types.FunctionType, types.ModuleType, staticmethod, classmethod, property)
_PLAIN_DATA = ("builtins", "collections", "itertools", "functools", "types", "argparse", "random", "numpy")
_TORCH_STATE = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer, weakref.ref)
# Before torch 2.3 there was only CUDA's.
_GRAD_SCALER = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
_OTHER_STATE = (torch.Generator, torch.optim.lr_scheduler.LRScheduler, _GRAD_SCALER)


@dataclass(frozen=True)
class Variable:
    """An attribute of a module, a class, a function or a closure's cell."""

    name: str
    """For messages."""
    owner: Any
    attribute: str
    is_users: bool = True
    """Otherwise it is in a library's closure, and its value is not compared."""

    def get(self) -> Any:
        if isinstance(self.owner, (type, types.ModuleType)):
            return vars(self.owner).get(self.attribute, _UNSET)
        try:
            return getattr(self.owner, self.attribute)
        except (AttributeError, ValueError):
            return _UNSET

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if value is _UNSET:
            delattr(self.owner, self.attribute)
        else:
            setattr(self.owner, self.attribute, value)


class Scope:
    """The variables, with the values that one model or copy has for them."""

    def __init__(self, variables: Sequence[Variable] = (), values: list[Any] | None = None) -> None:
        """Without `values` it is the original's, whose values are always in place."""
        self.variables = variables
        self._waiting = values

    @classmethod
    def of(cls, root: Any) -> Scope:
        """The scope of all the code that the objects in `root` can run."""
        return cls(_Search().variables_of(root))

    def values(self) -> list[Any]:
        if self._waiting is not None:
            return list(self._waiting)
        return [variable.get() for variable in self.variables]

    def named_values(self) -> dict[str, Any]:
        """The values of the user's own variables."""
        pairs = zip(self.variables, self.values())
        return {
            variable.name: value for variable, value in pairs if variable.is_users and value is not _UNSET
        }

    def assign(self, values: Iterable[Any]) -> None:
        if self._waiting is not None:
            self._waiting = list(values)
            return
        for variable, value in zip(self.variables, values):
            variable.set(value)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Put this copy's values in place, and afterwards keep what it has made of them.

        A copy only ever runs eagerly, so meanwhile its code cannot compile anything either.
        """
        own, self._waiting = self._waiting, None
        if own is None:
            yield
            return
        originals = self.values()
        self.assign(own)
        try:
            with compile_replaced():
                yield
        finally:
            own = self.values()
            self.assign(originals)
            self._waiting = own


class _Search:
    """Follows objects to their functions, and functions to the variables that they name.

    A global that only other code names, such as a backend's count of graphs, is no state of the model.
    """

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], Variable] = {}
        self._seen: dict[int, Any] = {}
        self._waiting: list[Any] = []
        self._names: Counter[str] = Counter()
        libraries = (module for module in list(sys.modules.values()) if not is_users_module(module))
        self._of_libraries = {
            id(value) for module in libraries for value in list(getattr(module, "__dict__", {}).values())
        }

    def variables_of(self, root: Any) -> list[Variable]:
        self._waiting.append(root)
        while self._waiting:
            for value in reachable(self._waiting.pop(0), with_code=True):
                self._visit(value)
                self._visit(type(value))
        return list(self._found.values())

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, type) and is_users_class(value):
            self._visit_class(value)

    def _visit_class(self, kind: type) -> None:
        self._waiting += kind.__bases__
        for name, value in vars(kind).items():
            if issubclass(kind, torch.nn.Module) and name in _RUN_ONLY_AT_THE_START:
                continue
            if isinstance(value, property):
                self._waiting.append([value.fget, value.fset])
            elif isinstance(value, _CODE):
                self._waiting.append(getattr(value, "__func__", value))
            elif _is_ordinary_attribute(kind, name):
                self._consider(Variable(f"{kind.__name__}.{name}", kind, name))

    def _visit_function(self, function: types.FunctionType) -> None:
        is_users = is_users_file(function.__code__.co_filename)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self._consider(Variable(f"{function.__name__}.{name}", cell, "cell_contents", is_users))
        if not is_users:
            return
        for attribute in ("__defaults__", "__kwdefaults__", *vars(function)):
            if getattr(function, attribute) is not None:
                self._consider(Variable(f"{function.__name__}.{attribute.strip('_')}", function, attribute))
        if module := sys.modules.get(function.__globals__.get("__name__", "")):
            codes = list(_with_inner_code(function.__code__))
            steps = (step for code in codes for step in dis.get_instructions(code))
            names = {step.argval for step in steps if step.opname.endswith("_GLOBAL")}
            self._visit_globals(module, names, {name for code in codes for name in code.co_names}, "")

    def _visit_globals(
        self, module: types.ModuleType, names: set[str], attributes: set[str], path: str
    ) -> None:
        """`attributes` may name the globals of a neighbouring file that the code has imported."""
        for name in sorted(names):
            # One that does not exist yet may be made by a `global` statement.
            value = vars(module).get(name)
            if not isinstance(value, types.ModuleType):
                self._consider(Variable(path + name, module, name))
            elif is_users_module(value) and name not in path.split("."):
                self._visit_globals(value, attributes, attributes, f"{path}{name}.")

    def _consider(self, variable: Variable) -> None:
        key, value = (id(variable.owner), variable.attribute), variable.get()
        if key in self._found:
            return
        if value is _UNSET or self._is_state(value, variable.is_users):
            self._found[key] = self._uniquely_named(variable)
            self._waiting.append(value)
        elif isinstance(value, _CODE):
            self._waiting.append(value)

    def _is_state(self, value: Any, in_users_code: bool) -> bool:
        if isinstance(value, (str, int, float, type(None))):
            return in_users_code
        if isinstance(value, _CODE) or id(value) in self._of_libraries:
            return False
        if isinstance(value, _TORCH_STATE) or not in_users_code:
            return isinstance(value, _TORCH_STATE)
        kind = type(value)
        is_data = kind.__module__.partition(".")[0] in _PLAIN_DATA or is_users_class(kind)
        if is_data or isinstance(value, _OTHER_STATE):
            return True
        # A library's object, such as a KV cache, is state if it holds tensors. An operator is not.
        return not callable(value) and any(map(torch.is_tensor, reachable(value)))

    def _uniquely_named(self, variable: Variable) -> Variable:
        self._names[variable.name] += 1
        count = self._names[variable.name]
        return variable if count == 1 else replace(variable, name=f"{variable.name}#{count}")


def _is_ordinary_attribute(kind: type, name: str) -> bool:
    """An enum's members and a named tuple's fields can be neither changed nor replaced."""
    is_fixed = type(kind).__module__ == "enum" or issubclass(kind, tuple)
    is_slot = isinstance(vars(kind)[name], types.MemberDescriptorType)
    return not (is_fixed or is_slot or name.startswith(("__", "_abc_")))


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner_code(constant)
