"""The error family and the exit codes. `cli.commands` is the one place that handles them."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path


class ExitCode(IntEnum):
    OK = 0
    """Complete, and every gate holds. `summary`, `compare`, `trend` and `publish` judge nothing."""
    BAD_INPUT = 2
    """Bad input, with its cause and remedy. Also a fault that `doctor` found."""
    GATE_FAILED = 4
    """A gate failed. A model that crashes or times out has a verdict: it failed."""
    INCOMPLETE = 5
    """A planned job has no verdict, a search was inconclusive, or an upload failed. It outranks 4."""
    STACK_FAILED = 6
    """The stack could not be built or verified."""
    INTERRUPTED = 130
    """Interrupted. `resume` goes on with the run."""


class RigError(Exception):
    """A failure that the user can act on: its cause, and what to try next."""

    exit_code: ExitCode
    stack: str = ""
    """The name of the stack that was being locked, built or verified, if any."""
    log: Path | None = None
    """The log of the step that failed, if it has one."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class InputError(RigError):
    """An option, a file or the machine does not allow what was asked."""

    exit_code = ExitCode.BAD_INPUT


class InfrastructureError(RigError):
    """The work could not be finished, through no fault of the stack under test."""

    exit_code = ExitCode.INCOMPLETE


class StackError(RigError):
    """A stack could not be built or verified."""

    exit_code = ExitCode.STACK_FAILED


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place`, such as a file, before the cause of an InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error.cause}", error.remedy) from None


def unknown(what: str, given: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest names as the remedy."""
    by_lower = {name.lower(): name for name in sorted(known)}
    shown = given[:80]
    near = [by_lower[name] for name in difflib.get_close_matches(shown.lower(), by_lower, n=3)]
    if near:
        return InputError(f"Unknown {what} {shown!r}.", f"Did you mean {' or '.join(near)}?")
    names = first_few(list(by_lower.values())) or "none"
    return InputError(f"Unknown {what} {shown!r}.", f"Choose from: {names}.")


def first_few(names: Sequence[str], most: int = 12) -> str:
    """The names by commas, with a count in place of those beyond `most`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
