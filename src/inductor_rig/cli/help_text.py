"""What `--help` prints, for the program and for a task. Each opens with its purpose and examples."""

import shutil
import textwrap
from collections.abc import Iterable, Mapping

from inductor_rig.cli import examples
from inductor_rig.cli.arguments import Group
from inductor_rig.cli.commands import Command

_PURPOSE = (
    "Check that PyTorch's Inductor and Triton compile models correctly and quickly on Intel, NVIDIA "
    "and AMD GPUs, and find the kernel and the commit at fault when they do not."
)
_NAME_WIDTH = 16
_FLAG_WIDTH = 30


def program_help(program: str, tasks: Mapping[str, Command]) -> str:
    return _paragraphs(
        textwrap.fill(_PURPOSE, _width()),
        _section("Examples", (f"  {program} {words}" for words in examples.OF_THE_PROGRAM)),
        f"Usage: {program} TASK [OPTIONS]",
        _section("Tasks", (_entry(name, task.__doc__ or "", _NAME_WIDTH) for name, task in tasks.items())),
        f"`{program} TASK --help` gives a task's examples and options.\n"
        f"`{program} --version` gives the release.",
    )


def task_help(command: str, task: Command) -> str:
    """`command` is what the user types before the task's options."""
    parts = [
        textwrap.fill(task.__doc__ or "", _width()),
        _section("Examples", (f"  {command} {words}" for words in task.examples)) if task.examples else "",
        f"Usage: {command} [OPTIONS]",
    ]
    for group in Group:
        entries = [
            _entry(
                ", ".join(option.spellings(task.options)) + ("" if option.is_switch else " VALUE"),
                (option.description + (" Required." if option.is_required else "")).lstrip(),
                _FLAG_WIDTH,
            )
            for option in task.options
            if option.group == group
        ]
        if entries:
            parts.append(_section(group.value, entries))
    return _paragraphs(*parts)


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 70), 100)


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _section(title: str, lines: Iterable[str]) -> str:
    return "\n".join([f"{title}:", *lines])


def _entry(name: str, text: str, column: int) -> str:
    """A name, with its text from `column` on: beside it if there is room, and else below."""
    name, indent = f"  {name}", " " * column
    lines = textwrap.fill(
        text, _width(), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return name + lines[len(name) :] if len(name) < column - 1 else f"{name}\n{lines}"
