"""Finding the first error in a parallel build's log, which goes on for long after it."""

import re
from collections.abc import Iterable
from itertools import islice, takewhile

from inductor_rig.devices.faults import without_quoted_source

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_NEXT_STEP = re.compile(r"\[ *\d+(/\d+|%)\] |FAILED: |ninja: |g?make(\[\d+\])?: ")
_ERROR = re.compile(
    # gcc, clang and TableGen say "a.cc:7:1: error:", nvcc "a.cu(7): error:", and the drivers "c++: error:".
    r"\S+: (fatal error|error|internal compiler error)( #[\w-]+)?: |CMake Error"
    r"|\S.*: (undefined reference to|multiple definition of|cannot find -l)"
)
_REMEDIES = {
    "No space left on device": "The disk is full: `invoke clean` frees some of it.",
    r"\bKilled\b|signal:? 9\b|[Oo]ut of memory|Cannot allocate memory|code=137": (
        "The build seems to have run out of memory: lower MAX_JOBS."
    ),
    "urlopen error|Could not resolve host|Failed to clone": (
        "A download failed. Check the network and the proxy, or see docs/stacks.md for an offline build."
    ),
}
"""By pattern, the remedies for failures that are the host's, and say nothing about the sources."""
_LINES_BEFORE, _LINES_AFTER = 5, 9
_LONGEST_STEP = 100_000


def first_error(log: Iterable[str]) -> list[str]:
    """The first error with the lines around it. Empty if no compiler, linker or CMake reported one."""
    lines = (_COLOUR.sub("", line).rstrip() for line in log)
    found: list[str] = []
    for line in lines:
        if line.startswith("FAILED: "):
            # ninja's word outranks an earlier error, which may be that of a probe. Its command comes next.
            output = _within_step(islice(lines, 1, None), _LONGEST_STEP)
            return [line, *_around_error(output)]
        if not found and _ERROR.match(line):
            found = [line]
        elif 0 < len(found) <= _LINES_AFTER:
            found.append(line)
    return [*found[:1], *_within_step(found[1:], _LINES_AFTER)]


def remedy_for(error: Iterable[str]) -> str:
    """The remedy if the host is to blame for these lines of a log. Otherwise it is empty."""
    text = without_quoted_source("\n".join(error))
    return next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, text)), "")


def _around_error(output: list[str]) -> list[str]:
    """The lines around the first error, which may follow pages of warnings. Without one, the last lines."""
    for position, line in enumerate(output):
        if _ERROR.match(line):
            return output[max(0, position - _LINES_BEFORE) : position + 1 + _LINES_AFTER]
    return output[-_LINES_AFTER:]


def _within_step(lines: Iterable[str], most: int) -> list[str]:
    return [line for line in takewhile(lambda text: not _NEXT_STEP.match(text), islice(lines, most)) if line]
