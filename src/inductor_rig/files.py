"""Reading files within a limit, and writing files that are never seen half done."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from inductor_rig.errors import InputError

MIB = 1024 * 1024

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""What editors and spreadsheets save."""


def check_size(what: object, size: int, limit: int) -> None:
    """Refuse `what` if it has more than `limit` bytes."""
    if size > limit:
        raise InputError(f"{what} is larger than the limit of {limit / MIB:g} MiB.", "Is it the right file?")


@contextmanager
def opened(path: Path, limit: int) -> Iterator[BinaryIO]:
    """An input file to read from. One that is too large is refused before any of it is read."""
    try:
        with path.open("rb") as file:
            check_size(path, os.fstat(file.fileno()).st_size, limit)
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.", "Check the path.") from error


def read_bytes(path: Path, limit: int) -> bytes:
    data = bytearray()
    with opened(path, limit) as file:
        # A pipe or a device does not tell its size beforehand.
        while piece := file.read(MIB):
            data += piece
            check_size(path, len(data), limit)
    return bytes(data)


def read_text(path: Path, limit: int) -> str:
    return decoded(read_bytes(path, limit), path)


def decoded(data: bytes, source: object) -> str:
    """The text in `data`, with `\\n` line ends. `source` names it in an error."""
    import chardet

    detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = detected["encoding"] or "utf-8"
    not_text = InputError(f"{source} is not a text file.", "Save it as plain text in UTF-8.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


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


@contextmanager
def locked_folder(folder: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Be the one command that writes in `folder`, which is made if need be.

    The folder is its own lock, since a lock file would be published with it.
    """
    from filelock import lock_descriptor

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not lock_descriptor(descriptor, blocking=False):
            on_wait()
            lock_descriptor(descriptor)
        yield
    finally:
        os.close(descriptor)
