"""A plan's `matrix`: rows of settings, for a plan that is not every combination of its lists."""

from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
"""Fields of a Selection."""

ROW_KEYS = ("scenarios", "modes", "compile_modes", "dtypes", "shapes", "cudagraphs", "freezing")
"""In the order in which options pick rows."""


def with_options(rows: Sequence[Row], plan: Row, given: Row) -> tuple[Row, ...]:
    """The rows, completed from the plan, once the options have had their say.

    An option picks from the rows if they have all its values, and otherwise replaces that key in each.
    The command's scenarios always pick.
    """
    chosen = [{key: {**plan, **row}[key] for key in ROW_KEYS} for row in rows]
    for key in (each for each in ROW_KEYS if each in given):
        wanted = _values(given[key])
        if key == "scenarios" or set(wanted) <= {value for row in chosen for value in _values(row[key])}:
            picks = ((row, tuple(each for each in _values(row[key]) if each in wanted)) for row in chosen)
            chosen = [{**row, key: kept if wanted is given[key] else kept[0]} for row, kept in picks if kept]
        else:
            chosen = [{**row, key: given[key]} for row in chosen]
    return tuple(chosen)


def _values(setting: Any) -> tuple[Any, ...]:
    return setting if isinstance(setting, tuple) else (setting,)
