"""Contexts: what the lines of a large run's journal have in common, stored once under a number.

The first line with a new context has all its fields, and the number as `context`. Later ones have only the
number. A resumed run counts from 0 again, so a number stands for the latest line that spelt it out.
"""

from typing import Any

_FIELDS = ("host", "card", "hardware")
_DETAILS = ("cache", "driver", "compiler", "compiler_variables")

Line = dict[str, Any]


def _split(line: Line) -> tuple[Line, Line]:
    """The line's context, and the rest of it."""
    rest = line | {"details": dict(line["details"])}
    context = {name: rest.pop(name) for name in _FIELDS}
    context["details"] = {name: rest["details"].pop(name) for name in _DETAILS if name in rest["details"]}
    return context, rest


def defines_context(line: Line) -> bool:
    return "context" in line and "host" in line


class ContextWriter:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def shortened(self, line: Line) -> Line:
        context, rest = _split(line)
        key = repr(context)
        is_known = key in self._numbers
        number = self._numbers.setdefault(key, len(self._numbers))
        return (rest if is_known else line) | {"context": number}


class ContextReader:
    def __init__(self) -> None:
        self._contexts: dict[int, Line] = {}

    def completed(self, line: Line) -> Line:
        """The line with all its fields. Raises ValueError if the line that had its context is gone."""
        if "context" not in line:
            return line
        is_new, number = defines_context(line), line.pop("context")
        if is_new:
            self._contexts[number], _ = _split(line)
            return line
        if number not in self._contexts:
            raise ValueError(f"no earlier line has the context {number}")
        context = self._contexts[number]
        return {**context, **line, "details": context["details"] | line["details"]}
