"""How a function becomes an Invoke task, with its options parsed and its errors handled in one place.

Task modules are imported by `invoke --list`, so they import the layers below inside their functions.
"""

import errno
import gc
import inspect
import json
import signal
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from invoke.context import Context
from invoke.tasks import Task

from inductor_rig.cli import examples
from inductor_rig.cli.arguments import Arguments, DryRunArguments, Option
from inductor_rig.cli.github_actions import tell_verdict, workflow_commands
from inductor_rig.cli.streams import tolerate_closed_output
from inductor_rig.credentials import masked
from inductor_rig.errors import ExitCode, InfrastructureError, InputError, RigError, unknown
from inductor_rig.locations import current_folder, supply_home_variable

Parsed = TypeVar("Parsed", bound=Arguments)

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class Command(Task[Callable[..., None]]):
    """An Invoke task that also carries its options, of which Invoke keeps only the names and the help."""

    options: Sequence[Option[Any]]
    run_with: Callable[[dict[str, Any]], ExitCode]
    """Runs it with options as they were typed, by name."""
    examples: Sequence[str]

    @cached_property
    def flags(self) -> dict[str, Option[Any]]:
        return {flag: option for option in self.options for flag in option.spellings(self.options)}

    def arg_opts(self, name: str, default: str, taken_names: set[str]) -> dict[str, Any]:
        names = [flag.lstrip("-") for flag, option in self.flags.items() if option.name == name]
        return super().arg_opts(name, default, taken_names) | {"names": names}


def command(function: Callable[[Parsed], ExitCode]) -> Command:
    """Make a task, named after the function, that exits with what it returns.

    Its options are those of the class with which the function's parameter is annotated.
    """
    kind: type[Parsed] = function.__annotations__["arguments"]
    options = kind.options()

    def run(context: Context, given: dict[str, Any]) -> ExitCode:
        # Only a call from Python can name an option that the task lacks.
        for name in given.keys() - (known := {option.name for option in options}):
            raise unknown(f"option of {function.__name__}", name, known)
        if context.remainder:
            raise InputError(f"Unexpected words after `--`: {context.remainder}", "Leave the `--` out.")
        if context.config.run.dry:
            if not issubclass(kind, DryRunArguments):
                raise InputError(f"{function.__name__} has no dry run.", "Leave --dry out.")
            given[DryRunArguments.dry_run.name] = True
        return run_with(given)

    def run_with(given: dict[str, Any]) -> ExitCode:
        arguments = kind(given, function.__name__)
        for option in arguments.given_among(*options):
            if option.needs and not given.get(option.needs):
                print_notes([f"{option.flag} has no effect without --{option.needs.replace('_', '-')}."])
        return function(arguments)

    def body(context: Context, **given: Any) -> None:
        exit_on_failure(lambda: run(context, given))

    body.__doc__ = function.__doc__
    body.__name__ = function.__name__
    body.__signature__ = _signature(options)  # type: ignore[attr-defined]
    task = Command(
        body,
        help={option.name: option.help for option in options},
        iterable=[option.name for option in options if option.may_repeat],
        auto_shortflags=False,
    )
    task.options, task.run_with = options, run_with
    task.examples = examples.BY_TASK.get(function.__name__.replace("_", "-"), ())
    return task


def _signature(options: Sequence[Option[Any]]) -> inspect.Signature:
    # Invoke reads a task's flags, and which of them take a value, from its signature's defaults.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    flags = [
        inspect.Parameter(option.name, kind, default=False if option.is_switch else None)
        for option in options
    ]
    return inspect.Signature([inspect.Parameter("context", kind), *flags])


def exit_on_failure(action: Callable[[], ExitCode]) -> None:
    """Run `action`. SystemExit is the only way to get an exit code through both Invoke and Nox."""
    # By default these end the process without running `finally` blocks.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    # A parent that ignores this signal passes that on, and every program would then seem to exit with 0.
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    tolerate_closed_output()
    supply_home_variable()
    # A large run is millions of records with no cycles, which the collector would search again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with workflow_commands(allowed=False):
        try:
            code = _with_system_errors(action)
        except RigError as error:
            print(f"error: {masked(str(error))}", file=sys.stderr)
            tell_verdict("incomplete", str(error))
            code = error.exit_code
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            tell_verdict("incomplete", "Interrupted.")
            code = ExitCode.INTERRUPTED
    if code:
        raise SystemExit(int(code))


def _with_system_errors(action: Callable[[], ExitCode]) -> ExitCode:
    """Any step can meet a full disk or a forbidden folder, so what none has put into words is caught here."""
    try:
        return action()
    except MemoryError:
        raise InfrastructureError("Out of memory.", "Free some, or raise the limit of `ulimit -v`.") from None
    except OSError as error:
        if current_folder() is None:
            raise InfrastructureError("The current folder has been removed.", "Change to another.") from error
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise InputError(cause, "Make it writable, or choose another place.") from error
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space, then give the command again, or resume the run."
            raise InfrastructureError(cause, remedy) from error
        raise InfrastructureError(cause, _machines_fault_in(error)) from error
    except RuntimeError as error:
        # This is how Python reports that no thread can be started.
        if fault := _machines_fault_in(error):
            raise InfrastructureError(fault) from error
        raise


def _machines_fault_in(error: Exception) -> str:
    from inductor_rig.devices.faults import machine_fault

    return str(machine_fault(str(error)) or "")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
