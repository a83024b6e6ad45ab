"""The models that `--models` and `--skip` name."""

import bisect
import fnmatch
import glob
import re
from collections.abc import Collection, Iterable

from inductor_rig.errors import InputError, unknown

_NEIGHBOURS = 500


def split_names(text: str) -> tuple[str, ...]:
    r"""The names in a list. A comma inside brackets, as in a pytest id, or written `\,` is part of a name."""
    if "," not in text:
        return (text.strip(),) if text.strip() else ()
    names, depth = [""], 0
    for piece in re.findall(r"\\,|.", text, re.DOTALL):
        if piece == "," and depth <= 0:
            names.append("")
            depth = 0
            continue
        if piece in ("[", "]"):
            depth += 1 if piece == "[" else -1
        names[-1] += piece[-1]
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


def models_options(names: Iterable[str]) -> list[str]:
    """The words of a command that name exactly these models."""
    names = tuple(dict.fromkeys(map(_keeping_outer_spaces, names)))
    if names and split_names(",".join(names)) == names:
        return ["--models", ",".join(names)]
    return [word for name in names for word in ("--models", name.replace(",", "\\,"))]


def _keeping_outer_spaces(name: str) -> str:
    """The name, or a glob for it where `split_names` would strip a space from it."""
    return name if name == name.strip() else re.sub(r"^\s|\s\Z", r"[\g<0>]", glob.escape(name))


def matching(patterns: Iterable[str], names: Collection[str], place: str) -> set[str]:
    """Each pattern is a name or a glob, and must fit some model of `place`."""
    found: set[str] = set()
    for pattern in rejoined(patterns, names):
        # A name comes first, since the brackets of a pytest id would read as a glob.
        if not (fitting := [pattern] if pattern in names else fnmatch.filter(names, pattern)):
            error = unknown("model", pattern, _neighbours(pattern, names))
            raise InputError(f"{error.cause[:-1]} in {place}.", error.remedy)
        found.update(fitting)
    return found


def files_reached(patterns: Iterable[str], files: Collection[str]) -> set[str]:
    """The files, or classes in files, in which one of the patterns could name a test."""
    of_files = [_file_pattern(pattern) for pattern in patterns]
    return {name for name in files if is_named(name.partition("::")[0], of_files)}


def _file_pattern(pattern: str) -> str:
    file, separator, _ = pattern.partition("::")
    beginning, star, _ = pattern.partition("*")
    return file if separator else beginning + star


def _neighbours(pattern: str, names: Collection[str]) -> Collection[str]:
    """The names among which to look for the one that was meant. Comparing it with each could take minutes."""
    if len(names) <= 2 * _NEIGHBOURS:
        return names
    ordered = sorted(names)
    place = bisect.bisect(ordered, pattern)
    return ordered[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]


def rejoined(given: Iterable[str], names: Collection[str]) -> tuple[str, ...]:
    """The patterns, with a name that was typed with its commas made whole again."""
    patterns = list(given)
    if len(patterns) < 2:
        return tuple(patterns)
    for name in (name for name in names if "," in name):
        pieces = [piece.strip() for piece in name.split(",")]
        if all(piece in names for piece in pieces):
            continue
        for start in range(len(patterns)):
            if patterns[start : start + len(pieces)] == pieces:
                patterns[start : start + len(pieces)] = [name]
    return tuple(patterns)


class NameList:
    """The names and globs that `accept` has logged, of which there may be one for each job of a large run."""

    def __init__(self, patterns: Collection[str]) -> None:
        self._names = set(patterns)
        # A node id is always logged in full, and its brackets are its own.
        self._globs = [text for text in patterns if "::" not in text and re.search(r"[*?\[]", text)]

    def __contains__(self, model: str) -> bool:
        return model in self._names or is_named(model, self._globs)


def is_named(model: str, patterns: Iterable[str]) -> bool:
    return any(model == pattern or fnmatch.fnmatchcase(model, pattern) for pattern in patterns)
