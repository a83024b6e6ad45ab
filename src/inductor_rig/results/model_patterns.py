"""The models that `--models` and `--skip` name."""

import fnmatch
from collections.abc import Collection, Iterable

from inductor_rig.errors import InputError, unknown


def matching(patterns: Iterable[str], names: Collection[str], place: str) -> set[str]:
    """Each pattern is a name or a glob, and must fit some model of `place`."""
    found: set[str] = set()
    for pattern in patterns:
        # A name comes first, since the brackets of a pytest id would read as a glob.
        if not (fitting := [pattern] if pattern in names else fnmatch.filter(names, pattern)):
            error = unknown("model", pattern, names)
            raise InputError(f"{error.cause[:-1]} in {place}.", error.remedy)
        found.update(fitting)
    return found


def is_named(model: str, patterns: Iterable[str]) -> bool:
    return any(model == pattern or fnmatch.fnmatchcase(model, pattern) for pattern in patterns)
