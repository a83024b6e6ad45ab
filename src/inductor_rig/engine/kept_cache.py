"""A compile cache that is kept from run to run, and is used only as far as it is known to be whole.

The compilers take any file that exists for finished. So the files that a command leaves are listed with
their checksums, and the next command checks them before a compiler sees the folder.
"""

import fcntl
import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

from inductor_rig.files import MIB, write_atomically
from inductor_rig.worker.protocol import UNFINISHED_SUFFIX

_CHECKSUMS = "checksums.json"


class KeptCache:
    def __init__(self, folder: Path) -> None:
        """Open the cache in `folder`, and remove what cannot be trusted."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._is_trusted = True
        # It is mostly held shared, which filelock cannot do on a plain file.
        self._lock = folder.with_name(f"{folder.name}.lock").open("a+")
        is_alone = self._try_to_have_alone()
        if not is_alone:
            fcntl.flock(self._lock, fcntl.LOCK_SH)
        listed = self._listed()
        if any(_checksum(folder / name) != checksum for name, checksum in listed.items()):
            # Its files belong together, as a precompiled header does with its source.
            self._remove_all_but(set())
        elif is_alone:
            # While another command uses it, a file that is not listed yet may be that one's.
            self._remove_all_but({*listed, _CHECKSUMS})
            self._write(listed)
        fcntl.flock(self._lock, fcntl.LOCK_SH)

    def distrust(self) -> None:
        """Have the next command start it anew."""
        self._is_trusted = False
        with suppress(OSError):
            (self.folder / _CHECKSUMS).unlink()

    def close(self, files_may_change: bool = False) -> None:
        """List the new files, if no other command is still writing. A changed one is else seen as damaged."""
        if self._is_trusted and self._try_to_have_alone():
            listed = {} if files_may_change else self._listed()
            new = {name for name in self._names() - listed.keys() if _is_worth_keeping(name)}
            if new:
                self._write(listed | {name: _checksum(self.folder / name) for name in new})
        self._lock.close()

    def _try_to_have_alone(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _listed(self) -> dict[str, str]:
        """The checksums of the listed files. One that is gone is no damage: it is built again."""
        try:
            listed = json.loads((self.folder / _CHECKSUMS).read_bytes())
            return {name: listed[name] for name in self._names() if name in listed}
        except (OSError, ValueError, TypeError):
            return {}

    def _names(self) -> set[str]:
        walk = os.walk(self.folder)
        return {
            os.path.relpath(Path(folder, name), self.folder) for folder, _, names in walk for name in names
        }

    def _write(self, checksums: dict[str, str]) -> None:
        # On a full disk the files are simply not kept.
        with suppress(OSError):
            write_atomically(self.folder / _CHECKSUMS, json.dumps(checksums))

    def _remove_all_but(self, trusted: set[str]) -> None:
        for name in self._names() - trusted:
            (self.folder / name).unlink(missing_ok=True)


def _is_worth_keeping(name: str) -> bool:
    is_temporary = name.startswith("tmp") or name.endswith((UNFINISHED_SUFFIX, ".lock"))
    return name != _CHECKSUMS and not is_temporary


def _checksum(path: Path) -> str:
    """The size and CRC, which is quick for large precompiled headers. Empty if the file cannot be read."""
    checksum = 0
    try:
        with path.open("rb") as file:
            while piece := file.read(MIB):
                checksum = zlib.crc32(piece, checksum)
            return f"{file.tell()} {checksum:08x}"
    except OSError:
        return ""
