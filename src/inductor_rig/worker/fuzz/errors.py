"""What an exception of the compiler says, without what differs from one program to the next."""

from __future__ import annotations

import re
import traceback

_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>")
_PARTICULARS = (
    (re.compile(r"[(\[{].*"), ""),
    (re.compile(r"\S*/\S*"), ""),
    (re.compile(r"\b(triton|cpp)_\w*fused\w*"), "kernel"),
    (
        re.compile(
            r"\b(torch\.|tl\.|unsigned |signed )?"
            r"(u?int\d*(_t)?|b?float\d*\w*|[fb][pf]\d+\w*|[iu]\d+|bool|double|half|long|short|char|byte)\b",
            re.IGNORECASE,
        ),
        "T",
    ),
    (re.compile(r"0x[0-9a-f]+|[-_]?\d+"), ""),
    (re.compile(r"\W+"), " "),
)
_WORDS_KEPT = 12


def inner_error(error: BaseException) -> BaseException:
    """Dynamo's and Inductor's wrappers only say that something raised."""
    return getattr(error, "inner_exception", None) or error


def telling_line(error: BaseException) -> str:
    """The line of its message that says what is wrong. A compiler's first lines only say where."""
    error = inner_error(error)
    if found := re.search(r"\berror: (.*)", str(getattr(error, "output", ""))):
        return found[1]
    is_tritons = type(error).__name__ == "CompilationError"
    while is_tritons and error.__cause__:
        error = error.__cause__
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")] or [""]
    if type(error).__name__ != "CompilationError":
        return lines[0]
    # Triton ends with the `repr` of what it has caught.
    return re.sub(r"""^(\w+)\(['"](.*)['"]\)$""", r"\1: \2", lines[-1])


def signature_of(error: BaseException) -> str:
    """Its type, the function that raised it, and the first words of its message."""
    text, error = telling_line(error)[:2000], inner_error(error)
    while _BRACKETS.search(text):
        text = _BRACKETS.sub("", text)
    for pattern, stand_in in _PARTICULARS:
        text = pattern.sub(stand_in, text)
    frames = traceback.extract_tb(error.__traceback__)
    function = frames[-1].name if frames else ""
    return " ".join([type(error).__name__, function, *text.split()[:_WORDS_KEPT]])
