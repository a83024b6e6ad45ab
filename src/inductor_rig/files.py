"""Reading the text files that people write, and writing files that are never seen half done."""

import os
import shutil
import tomllib
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError

MIB = 1024 * 1024
TOML_LIMIT = MIB

_ENCODINGS = {"utf_32": 0, "utf_16": 1, "utf_8": 2, "cp1252": 3, "utf_16_le": 4, "utf_16_be": 4}
"""Each with its rank among those that can decode a file."""


def read_bytes(path: Path, limit: int) -> bytes:
    data = bytearray()
    try:
        with path.open("rb") as file:
            # In pieces, as one read of `limit` bytes would first set that much memory aside.
            while len(data) <= limit and (piece := file.read(MIB)):
                data += piece
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", "Check the path.") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / MIB:g} MiB.", "Is it the right file?")
    return bytes(data)


def read_text(path: Path, limit: int) -> str:
    """The text of a file in any encoding that editors save, with `\\n` line ends."""
    from charset_normalizer import from_bytes

    data = read_bytes(path, limit)
    # Wide encodings spell a line end with a zero byte.
    possible = [*_ENCODINGS] if b"\0" in data else ["utf_8", "cp1252"]
    found = from_bytes(data, cp_isolation=possible, threshold=99, preemptive_behaviour=False)
    # Its ranking is made for prose, and takes a short UTF-8 file with an arrow in it for cp1252.
    texts = [str(each) for each in sorted(found, key=lambda each: _ENCODINGS[each.encoding])]
    if (text := next((each for each in texts if "\0" not in each), None)) is None:
        raise InputError(f"{path} is not a text file.", "Save it as plain text in UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, TOML_LIMIT))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct that line.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.", "Is it the right file?") from error


def read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path, TOML_LIMIT))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}", "Correct that line.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a reader or a crash finds the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
