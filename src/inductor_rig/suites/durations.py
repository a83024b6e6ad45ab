"""Times as people write them, such as 90s, 10m and 1h30m."""

import re

_SECONDS = {"h": 3600, "m": 60, "min": 60, "s": 1}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *(h|min|m|s) *")
_EXPECTED = "a time above 0, such as 90s, 10m or 1h30m"


def seconds_in(text: str) -> float:
    """A bare number is in seconds. The ValueError says what to give instead."""
    text = text.strip().lower()
    if re.fullmatch(r"[0-9.]+", text):
        text += "s"
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if _PART.sub("", text) or not seconds:
        raise ValueError(_EXPECTED)
    return seconds
