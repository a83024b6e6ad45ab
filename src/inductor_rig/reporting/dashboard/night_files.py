"""Copying each night's report and findings into the site, so that its links hold wherever it is served."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from inductor_rig.analysis.nights.history import History
from inductor_rig.files import MIB
from inductor_rig.reporting.reports import PAGE

BUDGET = 250 * MIB
"""For the copies, newest first. GitHub Pages serves sites of up to 1 GB."""
_LARGEST_LOG = MIB


@dataclass(frozen=True)
class NightLinks:
    """Relative to the site."""

    report: str | None
    findings: Mapping[tuple[tuple[str, ...], str], str]
    """By `Config.series` and model."""


def copy_night_files(history: History, target: Path, address: str) -> dict[int, NightLinks]:
    """By the index of the night. `address` is where the site will find `target`."""
    links, room = {}, BUDGET
    for at, run in reversed(list(enumerate(history.nights))):
        files = list(_inside(run.path, [PAGE]))
        logs = _inside(run.path, run.failure_logs) if files else ()
        files += (each for each in logs if each.stat().st_size <= _LARGEST_LOG)
        if (room := room - sum(each.stat().st_size for each in files)) < 0:
            break
        for file in files:
            copy = target / str(at) / file.relative_to(run.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        if files:
            links[at] = NightLinks(quote(f"{address}/{at}/{PAGE}"), {})
    return links


def _inside(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A run may come from anywhere and the site gets published, so no file outside the run is taken."""
    for name in names if folder.is_dir() else ():
        path = folder / name
        if path.is_file() and path.resolve() == path and path.is_relative_to(folder):
            yield path
