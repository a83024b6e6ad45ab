"""The public import, for a team's own `tasks.py` and `noxfile.py`. Later releases keep these names working.

    def signoff(run: Path, floor: str = "100%") -> None:
        '''Judge a night by our own floor.'''
        call("gate", "--run", run, "--min-pass", floor)

    namespace = invoke_tasks(signoff)  # in tasks.py
    nox_sessions(signoff)  # in noxfile.py

Each parameter of such a function is an option, which is required if it has no default. Its type is `str`,
`Path`, `int`, `float`, `bool` for a switch, or a `list` of one of the first four for an option that may be
repeated. `Annotated[Path, "The run's folder."]` adds its help. The function returns an exit code or None,
and raises `InputError(cause, remedy)` to exit with 2.
"""

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from invoke.collection import Collection
from invoke.main import program
from invoke.tasks import Task

from inductor_rig.cli.github_actions import calling_task
from inductor_rig.cli.own_commands import own_command
from inductor_rig.cli.program import main, namespace
from inductor_rig.cli.usage import check_usage
from inductor_rig.errors import ExitCode, InputError

__all__ = ["InputError", "call", "invoke_tasks", "nox_sessions"]

_VERDICTS = (ExitCode.GATE_FAILED, ExitCode.INCOMPLETE, ExitCode.STACK_FAILED)


def invoke_tasks(*functions: Callable[..., int | None]) -> Collection:
    """Our tasks and one for each function, for the variable `namespace` of a `tasks.py`.

    A function takes the place of our task of the same name. A task of Invoke's own is added as it is.
    """
    own = (function if isinstance(function, Task) else own_command(function) for function in functions)
    check_usage(program)
    return Collection(*namespace.tasks.values(), *own)


def nox_sessions(*functions: Callable[..., int | None]) -> None:
    """Register our sessions and one for each function, which takes the place of ours of the same name."""
    # Nox takes a tenth of a second to import, which `invoke` should not pay.
    from inductor_rig.cli.nox_sessions import register_sessions

    register_sessions([own_command(function) for function in functions])


@dataclass(frozen=True)
class CalledTask:
    """What `call` returns."""

    exit_code: int
    json: Any
    """What the task printed for `--json`, or None if that was not among the words."""


def call(*words: str | os.PathLike[str] | float, check: bool = True) -> CalledTask:
    """Run one of our tasks, as `inductor-rig` would with these words.

    If the task does not exit with 0, the calling command ends with its exit code. With `check=False` a
    verdict of 4, 5 or 6 is returned instead, unless it came without the JSON that was asked for.
    """
    texts = [_as_typed(word) for word in words]
    wants_json, output, code = "--json" in texts, io.StringIO(), 0
    try:
        with calling_task(), redirect_stdout(output if wants_json else sys.stdout):
            main(texts)
    except SystemExit as stop:
        code = int(stop.code or 0)
    printed = output.getvalue()
    is_returned = not check and code in _VERDICTS and (printed or not wants_json)
    if code and not is_returned:
        print(printed, end="")
        raise SystemExit(code)
    return CalledTask(code, json.loads(printed) if wants_json else None)


def _as_typed(word: object) -> str:
    # None, as from a variable that is not set, is refused as the shell's empty word is.
    if word is None:
        return ""
    if not isinstance(word, str | os.PathLike | int | float):
        raise TypeError(f"call takes each word on its own, not {word!r:.80}. Put * before a list.")
    return os.fspath(word) if isinstance(word, os.PathLike) else str(word)
