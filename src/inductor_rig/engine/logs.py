"""A job's log: its beginning and its end, however much it prints in between."""

import hashlib
import io
import itertools
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from inductor_rig.errors import InfrastructureError
from inductor_rig.results.records import Job
from inductor_rig.scrubbing import Scrubber

_HEAD = 256 * 1024
_TAIL = 512 * 1024
_LONGEST_LINE = 16 * 1024
_LONGEST_NAME = 120


class JobLog:
    def __init__(self, run_folder: Path, job: Job, scrubber: Scrubber, in_memory: bool = False) -> None:
        """Begin the log of one attempt. One that is `in_memory` gets no file unless it is saved."""
        self._run_folder, self._job = run_folder, job
        self._file: BinaryIO = io.BytesIO()
        self.relative_path = ""
        self._scrubber = scrubber
        self._unfinished = b""
        self._size = 0
        self._tail = bytearray()
        if not in_memory:
            self.save()

    def save(self) -> None:
        """Give it a new file, unless it has one."""
        if not isinstance(self._file, io.BytesIO):
            return
        so_far = self._file.getvalue()
        folder = self._run_folder / "logs" / self._job.config.stack / self._job.config.stem
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for attempt in itertools.count(1):
                path = folder / f"{_file_name(self._job.model)}.{attempt}.log"
                with suppress(FileExistsError):
                    self._file = path.open("xb", buffering=0)
                    break
        except OSError as error:
            raise InfrastructureError(
                f"Cannot write a log in {folder}: {error.strerror}.",
                "Earlier results are safe. Free some space, then resume the run.",
            ) from error
        self.relative_path = str(path.relative_to(self._run_folder))
        self._store(so_far)

    def write(self, data: bytes) -> None:
        """Add output. A line is held back until it ends, since a secret may arrive in two pieces."""
        data = self._unfinished + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > _LONGEST_LINE:
            data = self._scrubber.data(data)
            end = max(0, len(data) - _LONGEST_LINE // 2)
        self._unfinished = data[end:]
        self._keep(self._scrubber.data(data[:end]))

    def _keep(self, data: bytes) -> None:
        room = max(0, _HEAD - self._size)
        self._store(data[:room])
        self._size += len(data)
        self._tail += data
        del self._tail[:-_TAIL]

    def ending(self) -> str:
        return (self._tail[-8192:] + self._scrubber.data(self._unfinished))[-8192:].decode(errors="replace")

    def close(self, postscript: str = "") -> None:
        self._keep(self._scrubber.data(self._unfinished))
        if (unwritten := self._size - _HEAD) > _TAIL:
            self._store(f"\n[{unwritten - _TAIL} bytes of output left out]\n".encode())
        if unwritten > 0:
            self._store(bytes(self._tail[-unwritten:]))
        self._store(self._scrubber.text(postscript).encode(errors="replace"))
        self._file.close()

    def _store(self, data: bytes) -> None:
        # On a full disk it is the journal that stops the run, with a message.
        with suppress(OSError):
            self._file.write(data)


def _file_name(model: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", model)[:_LONGEST_NAME]
    return (
        safe if safe == model else f"{safe}-{hashlib.sha256(model.encode(errors='replace')).hexdigest()[:8]}"
    )
