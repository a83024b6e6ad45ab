"""Reading TOML and YAML. In both, a few bytes can describe more than any memory holds."""

import re
import tomllib
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import check_size, read_text

# No group is possessive, since Python before 3.11.5 matches those wrongly. Each ending is optional instead.
_TOML_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]+|\\.|"(?!""))*"{0,5}|"(?:[^"\\\n]+|\\.)*"?'''
    r"""|'''(?:[^']+|'(?!''))*'{0,5}|'[^'\n]*'?|#[^\n]*""",
    re.DOTALL,
)

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_FRACTION = re.compile(r"[+-]?[0-9]{0,18}\.?[0-9]{1,18}([eE][+-]?[0-9]{1,3})?")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(read_text(path, limits.SETTINGS_FILE), path)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """The table in `text`, or a ValueError. `source` names it if it is past a limit."""
    # The parser's memory grows with the square of the number of a key's parts, so those are counted first.
    keys_and_numbers = re.split(r"[=,\n]", _TOML_STRING_OR_COMMENT.sub("", text))
    if any(piece.count(".") > limits.NESTING for piece in keys_and_numbers):
        raise _too_deep(source)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(source) from None
    if _is_deeper(table, limits.NESTING):
        raise _too_deep(source)
    return table


def unquoted(value: Any) -> Any:
    """The number or the switch that `value` spells in quotes, or else `value`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text, value)


def pop_format(table: dict[str, Any], path: Path, newest: int) -> int:
    """Take the version of its format out of a file's `table`. A file that names none has the first."""
    version = unquoted(table.pop("format", 1))
    if version not in range(1, newest + 1):
        is_newer = isinstance(version, int) and version > newest
        remedy = "Upgrade inductor-rig to read it." if is_newer else f"Write format = {newest}."
        raise InputError(f"{path} has format {version!r:.40}; this release reads up to {newest}.", remedy)
    return int(version)


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in inner)


def read_yaml(path: Path) -> Any:
    import yaml

    text = read_text(path, limits.SETTINGS_FILE)
    try:
        _check_yaml(text, path)
        return yaml.load(text, yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}", "Correct that line.") from error
    except RecursionError:
        raise _too_deep(path) from None


def _check_yaml(text: str, path: Path) -> None:
    """Measure the document as if each alias were spelled out, without building it."""
    import yaml

    size = 0
    anchored_sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []  # Each collection's anchor, and the size at its start.
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            anchored_sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            anchored_sizes[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unclosed):
                raise _too_deep(path)
            size += anchored_sizes.get(event.anchor, 1)
            check_size(f"{path}, with its aliases spelled out,", size, limits.SETTINGS_FILE)
        if len(unclosed) > limits.NESTING:
            raise _too_deep(path)


def _too_deep(source: object) -> InputError:
    return InputError(
        f"{source} is nested too deeply: the limit is {limits.NESTING} levels.", "Is it the right file?"
    )
