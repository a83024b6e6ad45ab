"""Folders that are named by their content, built under a lock, and marked ready last."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from inductor_rig.errors import InputError, StackError
from inductor_rig.files import write_atomically
from inductor_rig.locations import home
from inductor_rig.programs import this_command
from inductor_rig.stacks.build_log import Say, UnavailableError, quiet

ENVIRONMENTS, WHEELS, CHECKOUTS, MIRRORS = "envs", "wheels", "checkouts", "mirrors"
RESOLUTIONS, BYTECODE, DOWNLOADS = "resolutions", "bytecode", "downloads"
COMPILE_CACHES, LOGS, BUNDLES = "caches", "logs", "bundles"
OF_A_STACK = (ENVIRONMENTS, COMPILE_CACHES, BYTECODE)
"""The kinds whose entries are named by a stack's digest."""
QUICK_TO_REMAKE = (*OF_A_STACK, CHECKOUTS, BUNDLES, RESOLUTIONS)
SLOW_TO_REMAKE = (WHEELS, MIRRORS, DOWNLOADS)
DIGEST = "[0-9a-f]{16}"
MARKER = "ready.json"

Facts = Mapping[str, Any]


class MissingInputError(InputError):
    """This host lacks a file, folder or tool that a stack is made from or with, or has a changed one.

    That says nothing about the stack's commits, so a search stops at it and skips none.
    """


def changed_input(what: str) -> MissingInputError:
    return MissingInputError(
        f"{what} has changed since the stack was locked.", "Put it back, or start a new run."
    )


def digest_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise MissingInputError(f"{path}: {error.strerror}.", "Check the path.") from error


@dataclass(frozen=True)
class Entry:
    """One folder in the home, such as an environment or a wheel, with its locks."""

    kind: str
    name: str
    other_home: Path | None = None
    """Its home, where that need not be this command's."""

    @classmethod
    def all(cls, kind: str) -> list["Entry"]:
        """The entries of a kind. Any other folder there is the user's, whose home may have an `envs`."""
        folders = sorted((home() / kind).glob("*/"))
        return [cls(kind, path.name) for path in folders if re.fullmatch(f"(.+-)?{DIGEST}", path.name)]

    @property
    def digest(self) -> str:
        return self.name.rpartition("-")[2]

    @property
    def _home(self) -> Path:
        return self.other_home or home()

    @property
    def path(self) -> Path:
        return self._home / self.kind / self.name

    @property
    def _marker(self) -> Path:
        return self.path / MARKER

    def facts(self) -> Facts | None:
        """What its build left in the marker. None unless it is ready."""
        try:
            facts = json.loads(self._marker.read_bytes())
        except (OSError, ValueError):
            return None
        return facts if isinstance(facts, dict) else None

    def last_used(self) -> float:
        try:
            return self.path.stat().st_mtime
        except OSError:
            return 0

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep `clean` away from it."""
        with self._lock_file("use") as file:
            fcntl.flock(file, fcntl.LOCK_SH)  # filelock has no shared lock on a plain file.
            with suppress(OSError):
                os.utime(self.path)
            yield

    @contextmanager
    def changing(self, say: Say = quiet) -> Iterator[None]:
        """Be the only one who writes to it."""
        from filelock import lock_descriptor

        with self._lock_file("build") as file:
            if not lock_descriptor(file.fileno(), blocking=False):
                holder = Path(file.name).read_text(errors="replace")[:200]
                say(f"Waiting for another command that is building {self.path}: {holder}".rstrip(": "))
                lock_descriptor(file.fileno())
            with suppress(OSError):
                Path(file.name).write_text(this_command(), errors="replace")
            yield

    @contextmanager
    def ready(
        self,
        build: Callable[[Path], Facts],
        say: Say = quiet,
        intact: Callable[[Facts], bool] = lambda _: True,
        keep_failed: bool = False,
    ) -> Iterator[Facts]:
        """Hold it, having built it if need be. `keep_failed` leaves a failed build's files, unmarked."""
        with self.held():
            if (facts := self.facts()) is None or not intact(facts):
                with self.changing(say):
                    if (facts := self.facts()) is None or not intact(facts):
                        facts = self.build(build, keep_failed)
            yield facts

    @contextmanager
    def if_unused(self) -> Iterator[bool]:
        """Whether nobody holds it. If so, nobody can until the block ends."""
        from filelock import lock_descriptor

        with self._lock_file("use") as file:
            yield lock_descriptor(file.fileno(), blocking=False)

    def is_in_use(self) -> bool:
        with self.if_unused() as unused:
            return not unused

    def erase(self) -> None:
        # The marker goes first, so that an interrupted removal leaves nothing that looks ready.
        self._marker.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def build(self, build: Callable[[Path], Facts], keep_failed: bool = False) -> Facts:
        """Fill it anew, and mark it ready. The caller must be `changing` it."""
        try:
            self.erase()
            self.path.mkdir(parents=True, exist_ok=True)
            facts = build(self.path)
            write_atomically(self._marker, json.dumps(facts))
        except BaseException as error:
            if not (keep_failed and isinstance(error, StackError)):
                self.erase()
            if isinstance(error, OSError):
                raise UnavailableError(
                    f"Building {self.path} failed: {error}.", "Is the disk full?"
                ) from error
            raise
        return facts

    def _lock_file(self, purpose: str) -> IO[str]:
        """The open file to lock. Closing it releases the lock."""
        # Lock files live apart and are never removed: a waiter would be left holding a deleted one.
        path = self._home / "locks" / f"{self.kind}-{self.name}.{purpose}"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return path.open("a+")
        except OSError as error:
            raise MissingInputError(
                f"Cannot write in {home()}: {error.strerror}.", "Set INDUCTOR_RIG_HOME to a folder of yours."
            ) from error
