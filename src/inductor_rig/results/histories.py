"""A history: a folder of runs or a `data.js`, in order, with each run read only when it is wanted."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError, unknown
from inductor_rig.files import read_bytes
from inductor_rig.results.formats import data_js
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.formats.harness_csv import FOLLOWED
from inductor_rig.results.journal import MANIFEST, read_manifest, read_run
from inductor_rig.results.load import may_hold_results, open_run, result_files
from inductor_rig.results.merging import merge
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run

_DATA_JS = ("data.js", "dev/bench/data.js")
_NEEDED = (
    *(metric for metric, _, _ in FOLLOWED.values()),
    *("eager_latency", "value", "compile_cpu_time", "calls_captured", "graph_breaks"),
)
_NOT_RUNS = ("expected", "__MACOSX")
_NO_COUNT = re.compile(
    r"(?<![0-9a-z])g?(?=[0-9]*[a-f])[0-9a-f]{7,40}(?![0-9a-z])|(?<![0-9])[0-9]{1,2}[-_.][0-9]{1,2}[-_.]20[0-9]{2}\b"
)


@dataclass(frozen=True, eq=False)
class PastRun:
    path: Path
    started: float | None
    read: Callable[[], Run]
    series: str = ""
    """Its title in a data.js."""
    measured: float | None = None
    """When the run that was published there started. The entry's own date may be later."""
    source: str = ""
    """Of the outside files that were published there."""

    @property
    def name(self) -> str:
        return self.path.name


def open_history(path: Path, defaults: Config = UNSPECIFIED, series: str | None = None) -> list[PastRun]:
    """The runs at `path`, oldest first: those that record no time by name, then the others by time."""
    if not path.exists():
        raise InputError(f"{path} does not exist.", "Give a folder of runs, or a data.js.")
    file = next((place for place in (path, *(path / name for name in _DATA_JS)) if place.is_file()), None)
    if file:
        runs = list(_entries(file, series))
    elif series:
        raise InputError(f"{path} is not a data.js, so it has no series.", "Leave --series out.")
    elif (path / MANIFEST).exists():
        raise InputError(f"{path} is one run, not a history.", "Give the folder above it, or use --baseline.")
    else:
        runs = list(_children(path.resolve(), defaults))
    return sorted(runs, key=lambda run: (run.started or 0, natural_key(str(run.path))))


def natural_key(name: str) -> list[int | str]:
    """A sort key by which `run_9` comes before `run_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,30})", name))]


def names_tell_order(one: str, other: str) -> bool:
    """Whether the names first differ in a number that is no commit, and no date with its year last."""
    keys = (natural_key(_NO_COUNT.sub(_as_letters, name)) for name in (one, other))
    differing = next((pair for pair in zip(*keys, strict=False) if pair[0] != pair[1]), (0, 0))
    return isinstance(differing[0], int) or "" in differing


def _as_letters(found: re.Match[str]) -> str:
    return found[0].translate(str.maketrans("0123456789", "ghijklmnop"))


def _entries(file: Path, series: str | None) -> Iterator[PastRun]:
    by_series = data_js.read_document(file)["entries"]
    if series and series not in by_series:
        raise unknown("series", series, by_series)
    chosen = {series: by_series[series]} if series else by_series
    for name, config in data_js.series_configs(chosen, file).items():
        for entry in by_series[name]:
            commit, started = data_js.entry_time(entry, name, file)
            read = partial(data_js.entry_run, entry, name, config, file)
            yield PastRun(file / commit, started, read, name, *data_js.entry_origin(entry, name, file))


def _children(folder: Path, defaults: Config) -> Iterator[PastRun]:
    try:
        children = [
            child for child in folder.iterdir() if child.name[0] != "." and child.name not in _NOT_RUNS
        ]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.", "Give a folder of runs.") from error
    if len(children) > limits.FOLDER_ENTRIES:
        cause = f"{folder} holds more than {limits.FOLDER_ENTRIES:,} entries."
        raise InputError(cause, "Is it the right folder?")
    # Resolved, so that `latest` is not a second copy of the run that it points at.
    resolved = dict.fromkeys(child.resolve() for child in children)
    for child in resolved:
        if any(parent in resolved for parent in child.parents):
            continue
        if child.is_dir() or (child.is_file() and may_hold_results(child)):
            yield from _runs_in(child, defaults)


def _runs_in(child: Path, defaults: Config) -> Iterator[PastRun]:
    files = list(result_files(child))
    nights = list(_nights(child, [file for file in files if file.is_dir()]))
    others = [file for file in files if not file.is_dir()]
    if others and [night.path for night in nights] == [child]:
        # Outside CSVs beside our runs are a part of the same night.
        yield replace(nights[0], read=partial(open_run, [child], defaults, FOLLOWED))
        return
    yield from nights
    if others:
        # pytest-benchmark saves each of its runs as one file, in a folder for each interpreter.
        timed = all(file.suffix == ".json" for file in others)
        for path in others if timed and len(others) > 1 else [child]:
            started = _pytest_time(path, defaults) if timed else None
            yield PastRun(path, started, partial(open_run, [path], defaults, FOLLOWED))


def _nights(folder: Path, runs: Sequence[Path]) -> Iterator[PastRun]:
    """The nights among a folder's runs. Runs that make one whole, as shards do, are one night."""
    if list(runs) == [folder]:
        yield PastRun(folder, _recorded_time(folder / MANIFEST), partial(read_run, folder, _NEEDED))
    elif len(runs) == 1 or _belong_together(runs):
        times = filter(None, (_recorded_time(run / MANIFEST) for run in runs))
        yield PastRun(folder, min(times, default=None), partial(_read_night, folder, runs))
    else:
        below = defaultdict(list)
        for run in runs:
            # A link may lead out of the folder.
            below[next((parent for parent in run.parents if parent.parent == folder), run)].append(run)
        for inner, own in below.items():
            yield from _nights(inner, own)


def _belong_together(runs: Sequence[Path]) -> bool:
    try:
        plans = [read_manifest(run) for run in runs]
        # Runs of several stacks stay apart, or they would be followed as a matrix, by the stacks' names.
        stacks = {frozenset(stack.name for stack in plan.stacks) for plan in plans if plan.stacks}
        return len(stacks) == 1 and bool(merge(plans))
    except InputError:
        return False


def _read_night(folder: Path, runs: Sequence[Path]) -> Run:
    return replace(merge([read_run(run, _NEEDED) for run in runs]), path=folder)


def _recorded_time(manifest: Path) -> float | None:
    """When a run started. Only that field is checked, so a damaged night still has its place in the order."""
    try:
        return float(json.loads(read_bytes(manifest, limits.JSON))["started"])
    except (InputError, ValueError, KeyError, TypeError, RecursionError, OverflowError):
        return None


def _pytest_time(path: Path, defaults: Config) -> float | None:
    try:
        return open_run([path], defaults).started
    except InputError:
        return None
