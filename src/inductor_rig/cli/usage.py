"""What Invoke's parser does not do: grouped help, and noticing an option that has lost its value."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.program import Program

from inductor_rig.cli.arguments import Group, Option
from inductor_rig.cli.commands import Command
from inductor_rig.errors import ExitCode, InputError, unknown

FLAG_WIDTH = 30


def check_usage(program: Program, namespace: Collection) -> None:
    """Show a task's help, or refuse a misused option, before `program` parses the tasks' options."""
    tasks: Mapping[str, Command] = namespace.tasks
    if (asked := program.args.help.value) in tasks:
        _show_help(program, asked, tasks[asked])
    core = set(program.initial_context.flag_names())
    words = program.core.unparsed
    name, flags, seen, skip = "", dict[str, Option[Any]](), set[str](), False
    for previous, word, following in zip_longest(["", *words][:-1], words, words[1:]):
        flag, equals, attached = word.partition("=")
        if skip:
            skip = False
        elif word in tasks:
            name, flags, seen = word, tasks[word].flags, set()
        elif not name:
            return
        elif word in ("--help", "-h"):
            _show_help(program, name, tasks[name])
        elif (option := flags.get(flag)) and not option.is_switch:
            _check_value(option, flag, attached if equals else following, bool(equals), flags, core)
            if option.name in seen and not option.may_repeat:
                raise _usage_error(InputError(f"{flag} is given twice.", f"{flag}: {option.description}"))
            seen.add(option.name)
            skip = not equals
        elif flag.startswith("--") and flag not in flags and flag not in core:
            raise _usage_error(unknown(f"option of {name}", flag, flags))
        elif word.endswith(".py") and "--suite" in flags and previous not in core:
            remedy = f"Write `{name} --suite {shlex.quote(word)}`."
            raise _bad_input(InputError(f"{word} is given without --suite.", remedy))


def _check_value(
    option: Option[Any],
    flag: str,
    value: str | None,
    attached: bool,
    flags: Mapping[str, Option[Any]],
    core: set[str],
) -> None:
    """Refuse an option without a value. Invoke would drop a repeatable one, or take `--other=1` for it."""
    literal = attached or option.takes_flags
    if value is None or value in flags or (not literal and value.partition("=")[0] in {*flags, *core}):
        place = "it is the last word" if value is None else f"{value.partition('=')[0]} comes next"
        raise _bad_input(InputError(f"{flag} needs a value, but {place}.", "Is a shell variable unset?"))


def _bad_input(error: InputError) -> Exit:
    return Exit(f"error: {error}", int(ExitCode.BAD_INPUT))


def _usage_error(error: InputError) -> ParseError:
    """Exits 1, as Invoke's own usage errors do."""
    return ParseError(f"error: {error}")


def _show_help(program: Program, name: str, task: Command) -> None:
    width = min(max(shutil.get_terminal_size().columns, 70), 120)
    parts = [f"Usage: {program.binary} [--core-opts] {name} [--options]"]
    parts.append(textwrap.fill(task.__doc__ or "", width))
    for group in Group:
        if options := [option for option in task.options if option.group == group]:
            parts.append(
                "\n".join(
                    [f"{group.value}:", *(_described(option, task.options, width) for option in options)]
                )
            )
    sys.stdout.write("\n\n".join(parts) + "\n\n")
    raise Exit


def _described(option: Option[Any], others: Sequence[Option[Any]], width: int) -> str:
    spelling = "  " + ", ".join(option.spellings(others)) + ("" if option.is_switch else " VALUE")
    text = option.description + (" Required." if option.is_required else "")
    indent = " " * FLAG_WIDTH
    lines = textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return spelling + lines[len(spelling) :] if len(spelling) < FLAG_WIDTH - 1 else f"{spelling}\n{lines}"
