"""Parsers of the values that several options take. A ValueError says what to give instead."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from inductor_rig.errors import unknown
from inductor_rig.locations import LATEST
from inductor_rig.results.model_patterns import split_names

Word = TypeVar("Word", bound=str)


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or len(text) > 12 or int(text) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(text)

    return parse


def positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("a number above 0")
    return number


def byte_count(text: str) -> int:
    """A size with its unit. As for `du`, 20GB is decimal, and 20G and 20GiB are binary."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(iB|B)?|B)", text.strip(), re.IGNORECASE)
    if not found:
        raise ValueError("a size with its unit, such as 20GB or 500MiB")
    number, prefix, ending = found.groups("")
    base = 1000 if ending.upper() == "B" else 1024
    return int(float(number) * base ** " KMGT".index(prefix.upper() or " "))


def one_of(what: str, *known: Word) -> Callable[[str], Word]:
    def parse(text: str) -> Word:
        for word in known:
            if word == text:
                return word
        raise unknown(what, text, known)

    return parse


def comma_list(text: str) -> tuple[str, ...]:
    if items := tuple(dict.fromkeys(item.strip() for item in text.split(",") if item.strip())):
        return items
    raise ValueError("names separated by commas")


def some_of(what: str, *known: str) -> Callable[[str], tuple[str, ...]]:
    return lambda text: tuple(map(one_of(what, *known), comma_list(text)))


def name_list(text: str) -> tuple[str, ...]:
    """Models' names or globs, which may hold commas themselves."""
    return split_names(text) or comma_list(text)


def absolute_path(text: str) -> Path:
    # Links are followed now, as `reports/latest` moves on when the next run starts.
    try:
        path = Path(text).expanduser().resolve()
        path.exists()  # Raises for a name that is too long, or in a folder that cannot be searched.
        return path
    except (OSError, RuntimeError):
        raise ValueError("a path that can be reached") from None


def folder_name(text: str) -> str:
    """An absolute path, as a job's settings store it."""
    return str(absolute_path(text))


def run_path(text: str) -> Path:
    """The run that a task is about. `reports/latest`, or a file in it, is refused as `latest_run` does."""
    if Path(text).absolute().is_relative_to(LATEST.absolute()):
        latest_run()
    return absolute_path(text)


def latest_run() -> Path:
    """The one way to find the latest run. It refuses to give the one before a run that has no folder."""
    from inductor_rig.workflows.run_dir import require_fresh_latest

    require_fresh_latest()
    return LATEST.resolve()
