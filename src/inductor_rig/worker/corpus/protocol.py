"""A stored corpus, and a replay job's parameters. The tool imports this too, so it needs no torch.

A corpus is an index and a folder of objects. Each object is compressed, and is named by the hash of its
content. The index lists them all and is replaced last, in one step, so whatever is missing shows.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from ..protocol import UNFINISHED_SUFFIX, Record

FORMAT = 1
INDEX_FILE = "index.json"
OBJECTS_FOLDER = "objects"
LARGEST_INDEX = 256 << 20
"""A corpus's index.json."""
CHOSEN_CONFIG, ALL_CONFIGS = "chosen", "all"
TARGET = re.compile(r"sm_\d{2,3}|gfx\d{1,2}[\da-f]{2}")
REGISTERS, SPILLS = "registers", "spills"
"""The ends of the names of a compiled kernel's metrics, which begin with the config."""

_LOCK_FILE = "lock"
_DIGEST = re.compile(r"[\da-f]{64}")


class CorpusError(Exception):
    """The corpus is damaged, or is none. The message is a whole sentence."""


@dataclass(frozen=True)
class ReplayParameters(Record):
    corpus: str
    kernel: str
    """Its key in the index."""
    records: Sequence[str]
    configs: str = ALL_CONFIGS
    target: str = ""
    """With one, the kernel is only compiled."""
    timed: bool = False


@dataclass
class IndexedKernel:
    name: str
    operators: list[str] = field(default_factory=list)
    configs: int = 1
    memory: int = 0
    """The bytes that its arguments take."""
    records: dict[str, str] = field(default_factory=dict)
    """The object of each record. It has several if later kernels finish some of its outputs."""
    was_wrong: bool = False
    """The audit failed it, and the record is of that launch."""
    launches: dict[str, int] = field(default_factory=dict)
    """How often each model launched it."""


@dataclass
class Index:
    kernels: dict[str, IndexedKernel] = field(default_factory=dict)
    """By a hash of the source, the signature and the compiler's options."""
    objects: dict[str, int] = field(default_factory=dict)
    """The size of each one's file."""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(content: Mapping[str, Any]) -> str:
    return digest_of(json.dumps(content, sort_keys=True).encode())


def unpacked(digest: str, packed: bytes) -> bytes:
    """An object's content. Raises ValueError if that does not have its digest."""
    try:
        content = zlib.decompress(packed)
    except zlib.error as error:
        raise ValueError(error) from error
    if digest_of(content) != digest:
        raise ValueError("it has other content")
    return content


@dataclass(frozen=True)
class Corpus:
    folder: Path

    def index(self) -> Index:
        path = self.folder / INDEX_FILE
        try:
            if not path.is_file():
                raise CorpusError(f"{self.folder} is not a corpus: it has no {INDEX_FILE}.")
            if path.stat().st_size > LARGEST_INDEX:
                raise CorpusError(f"{path} is larger than the limit of {LARGEST_INDEX >> 20} MiB.")
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise CorpusError(
                    f"{path} has format {stored['format']!r:.20}, and this release reads {FORMAT}."
                )
            content = stored["content"]
            if stored["checksum"] != _checksum(content) or not all(
                map(_DIGEST.fullmatch, content["objects"])
            ):
                raise ValueError("its checksum does not fit")
            kernels = {key: IndexedKernel(**kernel) for key, kernel in content["kernels"].items()}
            return Index(kernels, content["objects"])
        except OSError as error:
            raise CorpusError(f"{path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise CorpusError(f"{path} is damaged.") from error

    def whole_index(self) -> Index:
        """The index, if every object is there and has its size. Their content is checked when it is read."""
        index = self.index()
        lost = [digest for digest, size in index.objects.items() if self._size_of(digest) != size]
        if lost:
            raise CorpusError(
                f"The corpus {self.folder} is damaged: {len(lost):,} of its {len(index.objects):,} files are "
                f"missing or have another size, such as {OBJECTS_FOLDER}/{lost[0]}."
            )
        return index

    def read(self, digest: str) -> bytes:
        try:
            return unpacked(digest, self._path_of(digest).read_bytes())
        except (OSError, ValueError) as error:
            raise CorpusError(
                f"The corpus is damaged: {self._path_of(digest)} cannot be read ({error})."
            ) from error

    def create(self) -> None:
        """Begin a corpus in a new or empty folder. One that is there already must be whole."""
        self.folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.folder.iterdir()} - {_LOCK_FILE, INDEX_FILE + UNFINISHED_SUFFIX}
        if not names:
            with self._locked():
                if not (self.folder / INDEX_FILE).exists():
                    self._write_index(Index())
        self.whole_index()

    @contextlib.contextmanager
    def changing(self) -> Iterator[Index]:
        """The latest index, which is stored again after the block. Other processes wait meanwhile."""
        with self._locked():
            index = self.index()
            yield index
            self._write_index(index)

    def add(self, objects: Mapping[str, bytes], index: Index) -> None:
        """Store the compressed objects that are new. Only call this while `changing`."""
        (self.folder / OBJECTS_FOLDER).mkdir(exist_ok=True)
        for digest, packed in objects.items():
            if digest not in index.objects:
                index.objects[digest] = self._path_of(digest).write_bytes(packed)

    def _path_of(self, digest: str) -> Path:
        return self.folder / OBJECTS_FOLDER / digest

    def _size_of(self, digest: str) -> int | None:
        with contextlib.suppress(OSError):
            return self._path_of(digest).stat().st_size
        return None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with (self.folder / _LOCK_FILE).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _write_index(self, index: Index) -> None:
        content = {
            "kernels": {key: vars(kernel) for key, kernel in index.kernels.items()},
            "objects": index.objects,
        }
        draft = self.folder / (INDEX_FILE + UNFINISHED_SUFFIX)
        with draft.open("w", encoding="utf-8") as file:
            file.write(json.dumps({"format": FORMAT, "checksum": _checksum(content), "content": content}))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / INDEX_FILE)
