"""What folders take on the disk, counted as `du` does."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_BLOCK = 512
"""The unit of `st_blocks` on Linux, whatever the file system's own is."""


class DiskCounter:
    """Counts bytes over several calls. A file that has several names is counted once."""

    def __init__(self) -> None:
        self._names_left: dict[tuple[int, int], int] = {}
        """By device and inode, how many names of a file have not been met yet."""

    def taken_by(self, *paths: Path, but: Iterable[Path] = ()) -> int:
        """The bytes of the files that no earlier call has met, outside the paths in `but`."""
        return sum(size for size, is_first, _ in self._meet(paths, set(map(str, but))) if is_first)

    def freed_by(self, *paths: Path) -> int:
        """The bytes of the files that have no name left once these paths, and the earlier ones, are gone."""
        return sum(size for size, _, is_last in self._meet(paths, ()) if is_last)

    def _meet(self, paths: Iterable[Path], but: Collection[str]) -> Iterator[tuple[int, bool, bool]]:
        """Each file's size, and whether this is the first and the last of its names."""
        for status in (found for path in paths for found in _statuses(str(path), but)):
            key, size = (status.st_dev, status.st_ino), status.st_blocks * _BLOCK
            is_first = key not in self._names_left
            names = 1 if stat.S_ISDIR(status.st_mode) else status.st_nlink
            self._names_left[key] = self._names_left.get(key, names) - 1
            yield size, is_first, self._names_left[key] == 0


def _statuses(path: str, but: Collection[str]) -> Iterator[os.stat_result]:
    """The status of `path` and of all below it. No link is followed."""
    if path in but:
        return
    # Jobs may be writing their caches meanwhile.
    with suppress(OSError):
        yield (status := os.lstat(path))
        for name in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():  # noqa: PTH208
            yield from _statuses(f"{path}/{name}", but)
