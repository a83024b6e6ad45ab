"""Outside text made harmless, and figures written the same way in every report."""

import re
from urllib.parse import quote

from inductor_rig.credentials import masked

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# What XML forbids, what a terminal obeys, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with its lines and tabs, and no other control character, nor the password of a URL."""
    if text.isprintable():
        return masked(text)
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\r\n?", "\n", masked(_TERMINAL_CODES.sub("", text))))


def one_line(text: str, limit: int = 300) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def file_name(text: str) -> str:
    """A name that stays in its folder, and is another for any other text."""
    return re.sub(r"^\.", "%2E", quote(text, safe="+=,@", errors="replace"))


def joined(separator: str, *parts: str) -> str:
    """Those of `parts` that are not empty."""
    return separator.join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count:,} {noun}s"


def figure(value: float, unit: str = "") -> str:
    """Four significant digits, and no exponent for a count."""
    digits = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return digits + unit if unit in ("", "x") else f"{digits} {unit}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
