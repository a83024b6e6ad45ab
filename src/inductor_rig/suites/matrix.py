"""A plan's `matrix`: rows of settings, for a plan that is not every combination of its lists."""

from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
"""Fields of a Selection."""

ROW_KEYS = (
    "scenarios",
    "modes",
    "compile_modes",
    "dtypes",
    "shapes",
    "cudagraphs",
    "freezing",
    "skip_suites",
)
"""In the order in which options pick rows."""


def with_options(rows: Sequence[Row], plan: Row, given: Row) -> tuple[Row, ...]:
    """The rows, completed from the plan, and changed by the options.

    An option picks from the rows if they have all its values, and otherwise replaces that key in each.
    The command's scenarios always pick.
    """
    chosen = [{key: {**plan, **row}[key] for key in ROW_KEYS} for row in rows]
    for key in ROW_KEYS:
        if key not in given:
            continue
        in_rows = {value for row in chosen for value in _values(row[key])}
        if key == "scenarios" or set(_values(given[key])) <= in_rows:
            chosen = _picked(chosen, key, given[key])
        else:
            chosen = [{**row, key: given[key]} for row in chosen]
    return tuple(chosen)


def _picked(rows: Sequence[dict[str, Any]], key: str, wanted: Any) -> list[dict[str, Any]]:
    """The rows that have a `wanted` value under `key`, each without its other values."""
    if not isinstance(wanted, tuple):
        return [row for row in rows if row[key] == wanted]
    narrowed = ({**row, key: tuple(value for value in row[key] if value in wanted)} for row in rows)
    return [row for row in narrowed if row[key]]


def _values(setting: Any) -> tuple[Any, ...]:
    return setting if isinstance(setting, tuple) else (setting,)
