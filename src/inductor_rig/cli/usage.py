"""What Invoke's parser does not do: our help, suggestions, and noticing an option that has lost its value."""

import os
import shlex
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NoReturn

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.parser.context import to_flag
from invoke.program import Program

from inductor_rig.cli.arguments import Option
from inductor_rig.cli.commands import Command
from inductor_rig.cli.help_text import program_help, task_help
from inductor_rig.credentials import masked
from inductor_rig.errors import ExitCode, InputError, unknown


def check_usage(program: Program, typed_as: str = "") -> None:
    """Make `program` show our help and refuse misused options, once it has loaded its tasks.

    `typed_as` is what stands for the program and the task in a task's help, as for a Nox session.
    """
    parse_tasks, print_help = program.parse_tasks, program.print_help

    def parse_checked_tasks() -> None:
        _check_first_task(program)
        _check_options(program, typed_as)
        everything, program.collection = program.collection, _tasks_to_parse(program)
        try:
            parse_tasks()
        finally:
            program.collection = everything

    def print_our_help() -> None:
        tasks = _our_tasks(program)
        if tasks.keys() == program.collection.task_names.keys():
            print(program_help(program.binary_names[0], tasks))
        else:
            print_help()

    # Invoke's own program is running already when it imports tasks.py, so it cannot be subclassed.
    vars(program).update(parse_tasks=parse_checked_tasks, print_help=print_our_help)


def _our_tasks(program: Program) -> dict[str, Command]:
    """The tasks by name, without the plain tasks of Invoke that a team has added."""
    tasks = {name: program.collection[name] for name in program.collection.task_names}
    return {name: task for name, task in tasks.items() if isinstance(task, Command)}


def _task_names(program: Program) -> set[str]:
    return {each for name, aliases in program.collection.task_names.items() for each in (name, *aliases)}


def _tasks_to_parse(program: Program) -> Collection:
    """Only the tasks that are named, if they are ours. Invoke takes a tenth of a second to prepare all."""
    tasks, named = _our_tasks(program), _task_names(program).intersection(program.core.unparsed)
    if program.args.help.value or not named <= tasks.keys() or any("." in name for name in named):
        return program.collection
    return Collection(
        **{name: tasks[name] for name in named}, auto_dash_names=program.collection.auto_dash_names
    )


def _valued_flags_of_others(program: Program) -> set[str]:
    """The flags that take a value, in the tasks that are not ours."""
    others = program.collection.task_names.keys() - _our_tasks(program).keys()
    arguments = (argument for name in others for argument in program.collection[name].get_arguments())
    return {to_flag(name) for argument in arguments if argument.takes_value for name in argument.names}


def _check_first_task(program: Program) -> None:
    asked, names = program.args.help.value, _task_names(program)
    for word in [asked] if isinstance(asked, str) else program.core.unparsed[:1]:
        if word not in names:
            raise _usage_error(_unknown_task(word, names, program.binary_names[0]))


def _check_options(program: Program, typed_as: str) -> None:
    tasks, names, words = _our_tasks(program), _task_names(program), program.core.unparsed

    def show_help(name: str) -> NoReturn:
        print(task_help(typed_as or f"{program.binary_names[0]} {name}", tasks[name]))
        raise Exit

    if (asked := program.args.help.value) in tasks:
        show_help(asked)
    core, valued_flags = set(program.initial_context.flag_names()), _valued_flags_of_others(program)
    name, flags, seen, skip = "", dict[str, Option[Any]](), set[str](), False
    for previous, word, following in zip_longest(["", *words][:-1], words, words[1:]):
        flag, equals, attached = word.partition("=")
        if skip:
            skip = False
        elif word in tasks:
            name, flags, seen = word, tasks[word].flags, set()
        elif word in names or not name:
            # The words of a task of Invoke's own go unchecked, but one of ours may follow it.
            name, skip = "", word in valued_flags
        elif word in ("--help", "-h"):
            show_help(name)
        elif (option := flags.get(flag)) and not option.is_switch:
            _check_value(option, flag, attached if equals else following, bool(equals), flags, core)
            if option.name in seen and not option.may_repeat:
                raise _usage_error(InputError(f"{flag} is given twice.", f"{flag}: {option.description}"))
            seen.add(option.name)
            skip = not equals
        elif flag.startswith("--") and flag not in flags and flag not in core:
            raise _usage_error(unknown(f"option of {name}", flag, flags))
        elif not word.startswith("-") and previous not in core:
            raise _stray_word(word, name, flags)


def _unknown_task(word: str, names: set[str], program: str) -> InputError:
    if word.startswith("-"):
        return InputError(
            f"{word.partition('=')[0]} comes before any task.", f"Write `{program} TASK [OPTIONS]`."
        )
    error = unknown("task", word, names)
    return InputError(error.cause, f"{error.remedy}\n`{program} --help` says what each task does.")


def _stray_word(word: str, task: str, flags: Mapping[str, Option[Any]]) -> Exception:
    """The error for a word that belongs to no option. A path most likely lacks --run or --suite."""
    flag = next((flag for flag in ("--run", "--suite") if flag in flags), "")
    if flag and (word.endswith(".py") or os.path.lexists(word)):
        remedy = f"Write `{task} {flag} {shlex.quote(word)}`."
        error = InputError(f"{word} is given without {flag}.", remedy)
        return _bad_input(error) if word.endswith(".py") else _usage_error(error)
    remedy = f"Join the items of a list with commas. `{task} --help` lists the options."
    return _usage_error(InputError(f"{masked(word)[:80]!r} belongs to no option of {task}.", remedy))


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
