"""How a team's plain function becomes a task like ours. `extend.py` says what such a function may be."""

import inspect
import math
import os
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from inductor_rig.cli.arguments import Arguments, Form, Group, Option
from inductor_rig.cli.commands import Command, command
from inductor_rig.cli.github_actions import with_one_verdict, workflow_commands
from inductor_rig.errors import ExitCode

_EXIT_CODES = range(256)


def own_command(function: Callable[..., int | None]) -> Command:
    """A task that is named after `function`, with an option for each of its parameters."""
    parameters = inspect.signature(function, eval_str=True).parameters
    declared = [_option(parameter, function.__name__) for parameter in parameters.values()]

    class OwnArguments(Arguments):
        @classmethod
        def options(cls) -> list[Option[Any]]:
            return declared

    def run(arguments: OwnArguments) -> ExitCode:
        return with_one_verdict(function.__name__, lambda: exit_code_of(arguments))

    def exit_code_of(arguments: OwnArguments) -> ExitCode:
        values = {option.name: arguments.value_of(option) for option in arguments.given_among(*declared)}
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        switches = {option.name: False for option in declared if option.is_switch}
        with workflow_commands(allowed=True):
            code = function(**switches | values)
        # False would exit with 0, and so would 256.
        if code is not None and (isinstance(code, bool) or code not in _EXIT_CODES):
            raise TypeError(f"{function.__name__} returned {code!r:.80}, not an exit code or None.")
        return cast("ExitCode", code or 0)

    run.__name__, run.__doc__ = function.__name__, inspect.getdoc(function)
    task = command(run)
    task.examples = ()
    return task


def _option(parameter: inspect.Parameter, function: str) -> Option[Any]:
    has_default = parameter.default is not parameter.empty
    hint = parameter.annotation
    if hint is parameter.empty:
        hint = type(parameter.default) if has_default and parameter.default is not None else str
    kind, text = _type_and_help(hint)
    form = Form.ONCE
    if get_origin(kind) is list:
        form, [kind] = Form.REPEATED, get_args(kind)
    elif kind is bool and parameter.default is not True:
        form, kind = Form.SWITCH, str
    is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    if kind not in _PARSERS or not is_named:
        raise TypeError(
            f"The parameter `{parameter}` of {function} cannot be an option. "
            "Make it a str, Path, int or float, a list of one of those, or a bool that is False by default."
        )
    if has_default and parameter.default and form is Form.ONCE:
        text = f"{text} Default: {parameter.default}.".lstrip()
    is_required = not has_default and form is not Form.SWITCH
    return Option(text, _PARSERS[kind], form, Group.GENERAL, is_required, name=parameter.name)


def _type_and_help(hint: Any) -> tuple[Any, str]:
    """The type inside any `Annotated` and `| None`, and the text that the first holds."""
    if get_origin(hint) is Annotated:
        inner, *marks = get_args(hint)
        return _type_and_help(inner)[0], " ".join(mark for mark in marks if isinstance(mark, str))
    if get_origin(hint) in (Union, UnionType):
        kinds = [kind for kind in get_args(hint) if kind is not NoneType]
        if len(kinds) == 1:
            return _type_and_help(kinds[0])
    return hint, ""


def _path(text: str) -> Path:
    # Links stay: a virtual environment's python is one, and our tasks check `reports/latest` by its name.
    return Path(os.path.expanduser(text))  # noqa: PTH111 (it never raises)


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError("a whole number") from None


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError("a number")


_PARSERS: dict[type, Callable[[str], Any]] = {str: str, Path: _path, int: _integer, float: _number}
