"""What all commands on one host have leased of it, so that their budgets hold together.

Each command keeps one locked file in a folder that the whole host shares. The kernel drops the lock when
the command dies, and its leases go with it.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import lock_descriptor, unlock_descriptor

from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.programs import this_command

# Neither the home, which hosts may share and users do not, nor TMPDIR, which CI jobs set for themselves.
_DEFAULT_FOLDER = "/tmp/inductor-rig-leases"
# A stopped command must not keep its place in the line.
_PATIENCE_SECONDS = 3.0
# A transaction takes about a millisecond, and an engine serves no job while it waits.
_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Lease:
    """One job's share: a core, and bytes of the host's memory and of one GPU's."""

    gpu: str
    memory: int
    gpu_memory: int


@dataclass
class CommandLeases:
    """One command's entry."""

    name: str = ""
    leases: list[Lease] = field(default_factory=list)
    timing_cpus: dict[str, list[int]] = field(default_factory=dict)
    """By GPU. No job of any command compiles on them."""
    waiting_since: float | None = None
    """When it began to wait for a core."""
    starved_since: float | None = None
    """When it was left with no job running, for want of room on `starved_of`."""
    starved_of: list[str] = field(default_factory=list)
    shortfalls: dict[str, list[int]] = field(default_factory=dict)
    """By GPU: the bytes for which each of its waiting jobs has asked, beyond its lease."""
    written: float = 0.0

    @property
    def is_awake(self) -> bool:
        return time.time() - self.written < _PATIENCE_SECONDS


def lease_folder() -> Path:
    return Path(os.environ.get("INDUCTOR_RIG_LEASES") or _DEFAULT_FOLDER).absolute()


class LeaseTable:
    def __init__(self) -> None:
        self._folder = lease_folder()
        self._path = self._folder / f"{uuid.uuid4().hex}.leases"
        self.own = CommandLeases(name=this_command())
        try:
            # Every user's commands write here. A folder that was there already keeps its mode.
            with suppress(FileExistsError):
                self._folder.mkdir(parents=True)
                self._folder.chmod(0o777)
            self._guard = self._open(self._folder / "ledger.lock")
            with self._guarded():
                self._file = self._open(self._path)
                lock_descriptor(self._file)
        except OSError as error:
            raise InputError(
                f"Cannot keep leases in {self._folder}: {error.strerror}.",
                "Set INDUCTOR_RIG_LEASES to a local folder that every command on this host can write.",
            ) from error

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._file)
        os.close(self._guard)

    def lock_files(self, name: str) -> list[str]:
        """The lock and the turnstile by which workers hold a GPU or the machine."""
        paths = [self._folder / f"{name}.{suffix}" for suffix in ("lock", "turnstile")]
        for path in paths:
            os.close(self._open(path))
        return list(map(str, paths))

    @contextmanager
    def transaction(self) -> Iterator[Sequence[CommandLeases]]:
        """Give the other commands' entries, and publish `own` before any of them can change."""
        with self._guarded():
            paths = (path for path in self._folder.glob("*.leases") if path != self._path)
            yield [command for path in paths if (command := _live_command(path))]
            self.own.written = time.time()
            content = json.dumps(self.own, default=vars).encode()
            try:
                os.ftruncate(self._file, os.pwrite(self._file, content, 0))
            except OSError as error:
                raise InfrastructureError(
                    f"Cannot keep leases in {self._folder}: {error.strerror}.",
                    "Free some space there, or set INDUCTOR_RIG_LEASES to another folder.",
                ) from error

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        lock_descriptor(self._guard, poll_interval=_POLL_SECONDS)
        try:
            yield
        finally:
            unlock_descriptor(self._guard)

    @staticmethod
    def _open(path: Path) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o666)
        return descriptor


def _live_command(path: Path) -> CommandLeases | None:
    """The entry in a command's file. None if its command has died, and then the file is removed."""
    # In a sticky folder, another user's dead file cannot be removed. It holds nothing all the same.
    with suppress(FileNotFoundError, PermissionError, ValueError), path.open("rb") as file:
        if not lock_descriptor(file.fileno(), blocking=False):
            return _command_from(json.load(file))
        path.unlink()
    return None


def _command_from(stored: Mapping[str, Any]) -> CommandLeases:
    command = CommandLeases()
    vars(command).update(stored, leases=[Lease(**lease) for lease in stored["leases"]])
    return command
