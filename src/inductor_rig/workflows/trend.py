"""Reading a whole history, to find its trend."""

import gc
import os
import signal
import sys
from collections.abc import Collection, Sequence
from itertools import starmap
from pathlib import Path

from inductor_rig.analysis.measures import Quantity
from inductor_rig.analysis.program_causes import by_cause
from inductor_rig.analysis.trends import Stretch, Trend, survey, trend
from inductor_rig.errors import InputError
from inductor_rig.results.histories import PastRun, open_history
from inductor_rig.results.records import Config
from inductor_rig.workflows.history import HISTORY_REMEDY, readable, runs_since, unreadable

STRETCH = 50
READERS = 4
"""Processes for a long history, most of whose time goes into parsing samples."""


def find_trend(
    path: Path,
    defaults: Config,
    series: str | None,
    since: str | None,
    metric: Quantity = "latency",
    models: Collection[str] = (),
) -> tuple[Trend, list[str]]:
    """The trend, and notes on the runs that could not be read whole."""
    stretches, notes = survey_history(path, runs_since(open_history(path, defaults, series), since))
    if not (found := trend(stretches, metric, models)).is_measured:
        scope = " for those models" if models else ""
        raise InputError(
            f"No run in {path} records {metric.replace('_', ' ')}{scope}.",
            "Performance runs and the harness's performance CSVs do. A data.js does not.",
        )
    return found, notes


def survey_history(path: Path, history: Sequence[PastRun]) -> tuple[list[Stretch], list[str]]:
    if not history:
        raise InputError(f"{path} holds no runs.", HISTORY_REMEDY)
    pieces = [(history[first : first + STRETCH], first) for first in range(0, len(history), STRETCH)]
    readers = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1, len(pieces) // 2, READERS)
    if readers > 1:
        import multiprocessing

        with multiprocessing.Pool(readers, _prepare_reader) as pool:
            surveyed = pool.starmap(_survey, pieces, chunksize=1)
    else:
        surveyed = list(starmap(_survey, pieces))
    notes = [note for _, own in surveyed for note in own]
    if not any(stretch.runs for stretch, _ in surveyed):
        raise unreadable(notes[0]) if notes else InputError(f"{path} holds only experiments.", HISTORY_REMEDY)
    return [stretch for stretch, _ in surveyed], notes


def _survey(history: Sequence[PastRun], first_position: int) -> tuple[Stretch, list[str]]:
    notes: list[str] = []
    return survey(map(by_cause, readable(history, notes)), first_position), notes


def _prepare_reader() -> None:
    """Signals are the parent's to handle, and records have no cycles for the collector to find."""
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
