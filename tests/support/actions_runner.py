"""How the runner of GitHub Actions reads a step's output, after the source of actions/runner."""

import re
from pathlib import Path
from types import SimpleNamespace

_DATA = {"%0D": "\r", "%0A": "\n", "%25": "%"}
_PROPERTY = {"%3A": ":", "%2C": ",", **_DATA}


def _unescaped(text, codes):
    for code, character in codes.items():
        text = text.replace(code, character)
    return text


def commands_in(*streams):
    """Every workflow command, in either syntax. Any name counts, also one that the runner lacks today."""
    commands = []
    for line in re.split(r"\r\n?|\n", "\n".join(streams)):
        if found := re.match(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line):
            pairs = (each.split("=", 1) for each in (found[2] or "").split(",") if "=" in each)
            properties = {key: _unescaped(value, _PROPERTY) for key, value in pairs}
            commands.append(SimpleNamespace(name=found[1], data=_unescaped(found[3], _DATA), **properties))
        elif found := re.search(r"##\[([\w-]+)[^\]]*\](.*)", line):
            commands.append(SimpleNamespace(name=found[1], data=found[2]))
    return commands


def outputs_in(path):
    """The outputs that the file sets. A later value replaces an earlier one."""
    outputs, lines = {}, iter(Path(path).read_bytes().decode().split("\n"))
    for line in filter(None, lines):
        name, style, value = re.split("(=|<<)", line, maxsplit=1)
        outputs[name] = "\n".join(iter(lines.__next__, value)) if style == "<<" else value
    return outputs
