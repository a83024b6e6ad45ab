"""Freeing the disk that old runs take. Each keeps its plan, its journal and its verdict."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from filelock import lock_descriptor

from inductor_rig.errors import InputError
from inductor_rig.reporting import kernel_table
from inductor_rig.reporting.intel import inductor_log
from inductor_rig.reporting.page.groups import JOBS_FILE
from inductor_rig.reporting.reports import PAGE
from inductor_rig.results.findings import FOLDER as FINDINGS
from inductor_rig.results.histories import open_history
from inductor_rig.results.journal import MANIFEST, RESULTS, read_manifest
from inductor_rig.results.load import result_files
from inductor_rig.stacks.disk_usage import DiskCounter
from inductor_rig.stacks.retention import Removable, Retention
from inductor_rig.workflows.bisect.state import SEARCH

_PRUNED = ("logs", FINDINGS, inductor_log.NAME, "stacks", PAGE, JOBS_FILE, kernel_table.NAME)
"""What a run holds that no gate, trend or dashboard decides anything by."""


def prune_runs(folder: Path, retention: Retention, dry_run: bool) -> Iterator[tuple[Path, int | None]]:
    """Prune the old runs in `folder`. Gives each with the bytes freed, or with None if it is in use."""
    if not folder.is_dir() or (folder / MANIFEST).exists():
        raise InputError(f"{folder} is not a folder of runs.", "Give --runs a folder such as reports.")
    nights = {}
    for night in open_history(folder):
        if night.path.is_dir() and (runs := _own_runs(night.path, folder)):
            paths = tuple(path for run in runs for path in _prunable(run))
            started = night.started or (runs[0] / MANIFEST).stat().st_mtime
            nights[night.path] = Removable(paths, started), runs
    expired = retention.expired([removable for removable, _ in nights.values()], [folder])
    counter = DiskCounter()
    for removable, runs in nights.values():
        if removable in expired:
            yield from ((run, _prune(run, counter, dry_run)) for run in runs if _prunable(run))


def _own_runs(night: Path, folder: Path) -> list[Path]:
    """The runs of a night, as its shards are. The steps of a search, and runs behind a link, stay whole."""
    runs = (path for path in result_files(night) if _is_ours(path))
    return [
        run
        for run in runs
        if run.is_relative_to(folder) and not any((above / SEARCH).exists() for above in run.parents)
    ]


def _is_ours(run: Path) -> bool:
    """Whether its plan can be read. Other tools also keep a run.json beside their logs."""
    try:
        read_manifest(run)
    except InputError:
        return False
    return True


def _prunable(run: Path) -> list[Path]:
    return [path for name in _PRUNED if (path := run / name).exists() and not path.is_symlink()]


def _prune(run: Path, counter: DiskCounter, dry_run: bool) -> int | None:
    try:
        with ExitStack() as held:
            # Whoever runs jobs locks the journal, and `explain` locks its folder.
            for path in filter(Path.exists, (run / RESULTS, run / FINDINGS)):
                descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
                held.callback(os.close, descriptor)
                if not lock_descriptor(descriptor, blocking=False):
                    return None
            paths = _prunable(run)
            freed = counter.freed_by(*paths)
            for path in () if dry_run else paths:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
            return freed
    except OSError as error:
        raise InputError(f"Cannot prune {run}: {error.strerror}.", "Make it writable.") from error
