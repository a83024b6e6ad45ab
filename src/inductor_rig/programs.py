"""Running a short outside program for its answer. Builds and jobs have supervisors of their own."""

import errno
import os
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_TIMEOUT = 120
"""Seconds."""
_MACHINE_IS_EXHAUSTED = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Reply:
    """What a program printed, and how it ended."""

    code: int | None
    """Its exit code. None if it could not be started, or ran out of time."""
    stdout: bytes = b""
    stderr: bytes = b""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def text(self) -> str:
        """Its standard output."""
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """Why it failed: its standard error, or else its exit code."""
        return self.stderr.decode(errors="replace").strip() or f"exit code {self.code}"


def ask(
    command: Sequence[str | Path],
    variables: Mapping[str, str] | None = None,
    *,
    folder: str | Path | None = None,
    given: str = "",
    timeout: float | None = DEFAULT_TIMEOUT,
    descriptors: Collection[int] = (),
) -> Reply:
    """The reply of `command`, with `given` as its input. The program's failure is a reply too.

    Only a machine that can start no program at all raises OSError, since that says nothing of this one.
    `variables` is its whole environment, by default ours. `descriptors` stay open in it.
    """
    try:
        done = subprocess.run(
            command,
            env=variables,
            cwd=folder,
            input=given.encode(errors="replace"),
            capture_output=True,
            pass_fds=descriptors,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Reply(None, stderr=f"no answer within {timeout} s".encode(), timed_out=True)
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) in _MACHINE_IS_EXHAUSTED:
            raise
        return Reply(None, stderr=str(error).encode(errors="replace"))
    return Reply(done.returncode, done.stdout, done.stderr)


def this_command() -> str:
    """How to name this command to one that waits for it. Its options may hold secrets, and are left out."""
    task = [word for word in sys.argv[1:2] if word.replace("-", "").isalpha() and not word.startswith("-")]
    return f"`{' '.join([Path(sys.argv[0]).name, *task])}` (process {os.getpid()})"
