"""Finding a job's run folder and log, and the part of it worth showing."""

import os
from pathlib import Path

from inductor_rig.reporting.text import printable
from inductor_rig.results.journal import MANIFEST
from inductor_rig.results.records import Result
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.results.runs import Run

EXCERPT_LINES = 25
_EXCERPT_BYTES = 16 * 1024
_LINE_LIMIT = 240


def run_folder(run: Run, result: Result) -> Path | None:
    """The run that holds `result`, which for merged shards is its own shard. None for outside files."""
    folder = Path(result.details.run) if result.details.run else run.path
    return folder if (folder / MANIFEST).is_file() else None


def log_path(run: Run, result: Result) -> Path | None:
    """A result's log. None where there is none, as in a run that was copied without its logs.

    A run may come from anywhere and its reports get published, so no file outside it counts as a log.
    """
    if not result.log or not (folder := run_folder(run, result)):
        return None
    try:
        path = os.path.realpath(run.path / result.log, strict=True)
    except (OSError, ValueError):
        return None
    is_log = path.startswith(f"{folder}{os.sep}") and os.access(path, os.R_OK)
    return Path(path) if is_log and Path(path).is_file() else None


def excerpt(path: Path, run: Run) -> str:
    """The end of a log, where a traceback or a stack dump is."""
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _EXCERPT_BYTES))
        ending = stored_scrubber(run).data(file.read(_EXCERPT_BYTES))
    lines = printable(ending.decode(errors="replace")).strip("\n").split("\n")
    whole = lines[1:] if start and len(lines) > 1 else lines
    return "\n".join(line[:_LINE_LIMIT] for line in whole[-EXCERPT_LINES:])
