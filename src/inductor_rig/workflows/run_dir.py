"""Choosing the folder of a new run."""

import itertools
import os
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.locations import LATEST, REPORTS
from inductor_rig.reporting.intel import inductor_log
from inductor_rig.results.journal import MANIFEST, RESULTS, read_manifest
from inductor_rig.suites.selection import file_safe

COMMAND = "command.json"
_NOT_BEGUN = REPORTS / ".not-begun"


def require_free(out: Path | None) -> None:
    if out is None or _holds_failed_build(out):
        return
    if (out / MANIFEST).exists():
        raise InputError(
            f"{out} already holds a run.",
            f"Choose another --out. If that run was stopped: resume --run {out}",
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder.", "Choose another --out.")
    ancestor = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(
            f"Cannot create {out}: {ancestor} is not a writable folder.", "Choose another --out."
        )


def create_folder(out: Path | None, label: str, marker: str = "logs") -> Path:
    """A new run's folder. Only one command can make the folder `marker` in it, so no two share it."""
    require_free(out)
    if out and _holds_failed_build(out):
        _remove_failed_build(out)
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{file_safe(label)}"
    numbered = (REPORTS / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    for folder in [out] if out else numbered:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                (folder / marker).mkdir()
                return folder.resolve()
        except OSError as error:
            raise InputError(f"Cannot create {folder}: {error.strerror}.", "Choose another --out.") from error
    raise InputError(f"Another command has just taken {out}.", "Choose another --out.")


def _holds_failed_build(folder: Path) -> bool:
    """Whether it is a run in which no job ran, whose place the next try may take."""
    try:
        return any(stack.failure for stack in read_manifest(folder).stacks)
    except InputError:
        return False


def _remove_failed_build(folder: Path) -> None:
    """Remove what the next run would not overwrite. Files that the user has put there stay."""
    for name in ("logs", "stacks", inductor_log.NAME):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in (RESULTS, COMMAND, MANIFEST):
        (folder / name).unlink(missing_ok=True)


def note_new_run() -> None:
    """Mark `latest` as stale until the new run has a folder, so that the run before is not taken for it."""
    if LATEST.is_symlink():
        with suppress(OSError):
            _NOT_BEGUN.touch()


def require_fresh_latest() -> None:
    if _NOT_BEGUN.exists() and LATEST.is_symlink():
        raise InfrastructureError(
            "The latest run has no results: it stopped before any job, or has not begun.",
            f"{LATEST} is the run before it. For that one, give --run {os.path.relpath(LATEST.resolve())}.",
        )


def point_latest_at(folder: Path) -> None:
    """Link `latest` to the run, unless that cannot be written or is the user's own file."""
    draft = REPORTS / f".{uuid.uuid4().hex}"
    if LATEST.is_symlink() or not LATEST.exists():
        with suppress(OSError):
            REPORTS.mkdir(exist_ok=True)
            draft.symlink_to(folder.name if folder.parent == REPORTS.resolve() else folder)
            draft.replace(LATEST)
            _NOT_BEGUN.unlink(missing_ok=True)
