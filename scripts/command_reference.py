#!/usr/bin/env python3
"""Write the tables of docs/commands.md anew: scripts/run python scripts/command_reference.py"""

import ast
import inspect
import json
import re
import runpy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import nox.registry

from inductor_rig import limits
from inductor_rig.cli.options.jobs import SELECTION_FIELDS
from inductor_rig.cli.program import namespace
from inductor_rig.errors import ExitCode
from inductor_rig.results.records import StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.stacks.spec.schema import Component, Stack
from inductor_rig.suites.selection import PlanOptions
from inductor_rig.validation import expected_value
from inductor_rig.worker import protocol
from inductor_rig.worker.corpus import protocol as corpus

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "commands.md"
RUNNING = ["accuracy", "perf", "nightly"]
"""They take the same options, so the page has one word for them."""


def sessions() -> Iterator[tuple[str, ...]]:
    runpy.run_path(str(ROOT / "noxfile.py"))
    for name, function in nox.registry.get().items():
        if "(" not in name:
            yield f"`{name}`", function.__doc__ or ""


def tasks() -> Iterator[tuple[str, ...]]:
    for name, task in namespace.tasks.items():
        required = " ".join(f"`{each.flag}`" for each in task.options if each.is_required)
        yield f"`{name}`", task.__doc__ or "", required


def options() -> Iterator[tuple[str, ...]]:
    takers = defaultdict(list)
    for name, task in namespace.tasks.items():
        for option in task.options:
            takers[option.flag, option.is_switch, option.description].append(name)
    for (flag, switch, meaning), names in sorted(takers.items(), key=lambda item: item[0][0]):
        shown = ["*running*", *names[len(RUNNING) :]] if names[: len(RUNNING)] == RUNNING else names
        yield f"`{flag}{'' if switch else ' X'}`", meaning, ", ".join(shown)


def docstrings(owner: Any) -> dict[str, str]:
    """By name, the text below each assignment of a module or class."""
    body = ast.parse(inspect.getsource(owner)).body
    if isinstance(body[0], ast.ClassDef):
        body = body[0].body
    found = {}
    for statement, following in pairwise(body):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(following, ast.Expr):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            found[ast.unparse(target)] = " ".join(ast.literal_eval(following.value).split())
    return found


def exit_codes() -> Iterator[tuple[str, ...]]:
    return ((str(code.value), docstrings(ExitCode)[code.name]) for code in ExitCode)


def statuses() -> Iterator[tuple[str, ...]]:
    meanings = docstrings(protocol)
    for name in takewhile("NEUTRAL_STATUSES".__ne__, meanings):
        if (status := getattr(protocol, name)) != protocol.FINISHED:
            yield f"`{status}`", StatusClass.of(status), meanings[name]


def keys_with_options(record: type) -> Iterator[tuple[str, ...]]:
    """The keys of a plan or of its gates. An option's row says what each one means."""
    flags = {
        SELECTION_FIELDS.get(option.name, option.name): option.flag
        for task in namespace.tasks.values()
        for option in task.options
    }
    for key in fields(record):
        # Only `pr` sets that rule.
        if key.name != "against":
            has_default = isinstance(key.default, str | float | tuple) and key.default != ()
            default = f"`{json.dumps(key.default)}`" if has_default or key.default is True else ""
            yield f"`{key.name}`", expected_value(record, key.name), default, f"`{flags[key.name]}`"


def keys_of(record: type) -> Iterator[tuple[str, ...]]:
    meanings = docstrings(record)
    return ((f"`{key.name}`", meanings[key.name]) for key in fields(record) if key.name != "name")


def input_limits() -> Iterator[tuple[str, ...]]:
    meanings = docstrings(limits)
    for name, value in vars(limits).items():
        if name.isupper() and name != "MIB":
            yield meanings[name], amount(value)
    yield docstrings(corpus)["LARGEST_INDEX"], amount(corpus.LARGEST_INDEX)


def amount(value: int) -> str:
    """A size or a count. Only the sizes are multiples of 1,024."""
    units = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))
    return next((f"{value // size} {unit}" for unit, size in units if not value % size), f"{value:,}")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def refreshed(page: str) -> str:
    tables = {
        "sessions": table(("Session", "Does"), sessions()),
        "tasks": table(("Task", "Does", "Needs"), tasks()),
        "options": table(("Option", "Meaning", "Tasks"), options()),
        "exit_codes": table(("Code", "Meaning"), exit_codes()),
        "statuses": table(("Status", "Counts as", "Meaning"), statuses()),
        "plan_keys": table(("Key", "Value", "Default", "Option"), keys_with_options(PlanOptions)),
        "gate_keys": table(("Key", "Value", "Default", "Option"), keys_with_options(Rules)),
        "stack_keys": table(("Key of a stack", "Meaning"), keys_of(Stack)),
        "component_keys": table(("Key of a component", "Meaning"), keys_of(Component)),
        "limits": table(("Input", "Limit"), input_limits()),
    }
    return re.sub(
        r"<!-- generated: (\w+) -->.*?<!-- end -->",
        lambda found: f"<!-- generated: {found[1]} -->\n{tables[found[1]]}\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
