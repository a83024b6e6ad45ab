"""Whatever the user points at, as a run: one of ours, a folder tree of CSVs, or one file."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from inductor_rig import limits
from inductor_rig.devices.discovery import torch_device
from inductor_rig.errors import InputError
from inductor_rig.results.formats.config_names import (
    UNSPECIFIED,
    completed,
    config_in_comments,
    config_in_name,
    plan_in_comments,
    stack_in_comments,
)
from inductor_rig.results.formats.csv_columns import holds_results, named_rows
from inductor_rig.results.formats.harness_csv import MEASUREMENTS, Columns, results_in, without_duplicates
from inductor_rig.results.formats.pytest_benchmark import is_pytest_benchmark, read_pytest_benchmark
from inductor_rig.results.formats.tolerant_csv import CsvTable
from inductor_rig.results.journal import MANIFEST, RESULTS, read_run
from inductor_rig.results.merging import MergedRun, merge
from inductor_rig.results.records import Config, Result, copy_with
from inductor_rig.results.runs import Plan, Run

SHEET_SUFFIXES = (".csv", ".tsv")

_SIDE_FILE = re.compile(r"_(compilation_metrics|graph_breaks(_deduped)?)$", re.IGNORECASE)
_WHAT_IS_READ = "Give a run folder, a folder of harness CSVs, one CSV, or a pytest-benchmark JSON file."


def open_run(paths: Sequence[Path], defaults: Config = UNSPECIFIED, columns: Columns = MEASUREMENTS) -> Run:
    """Everything at `paths` as one run. `defaults` says what the names of outside files do not."""
    found = [list(result_files(path)) for path in map(_existing, paths)]
    for path, files in zip(paths, found, strict=True):
        if not files:
            raise InputError(f"{path} holds no results.", _WHAT_IS_READ)
    files = [file for of_path in found for file in of_path]
    runs = [read_run(file) for file in files if file.is_dir()]
    runs += [read_pytest_benchmark(file, _named(file, defaults)) for file in files if _is_json(file)]
    if sheets := [file for file in files if not file.is_dir() and not _is_json(file)]:
        runs.append(_read_sheets(list(map(_existing, paths)), sheets, defaults, columns))
    run = merge(runs)
    if not run.plan.jobs and not run.stacks and not run.host:
        raise InputError(f"{', '.join(map(str, paths))} holds no results.", _WHAT_IS_READ)
    collected = any(path.is_dir() and path not in files for path in map(_existing, paths))
    written = max((file.stat().st_mtime_ns for file in files if not file.is_dir()), default=None)
    return replace(run, collected=collected, written=written, opened_from=tuple(map(_existing, paths)))


def is_vacant(path: Path) -> bool:
    """Nothing is there, or a folder that holds no results."""
    return not os.path.lexists(path) or (path.is_dir() and not any(result_files(path)))


def _existing(path: Path) -> Path:
    if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
        raise InputError(f"{path} does not exist.", _WHAT_IS_READ)
    path = path.resolve()
    return path.parent if path.name in (MANIFEST, RESULTS) else path


def result_files(path: Path) -> Iterator[Path]:
    """The folders of our runs under `path`, and the result files outside them."""
    if not path.is_dir():
        if path.suffix == ".js":
            raise InputError(f"{path} is a history, not one run.", "Give it as --history, to gate or trend.")
        if not path.is_file():
            raise InputError(f"{path} is not a regular file.", _WHAT_IS_READ)
        yield path
        return
    files = list(_walk(path))
    if all(map(_is_json, files)):
        yield from files
    else:
        # Beside other results, JSON of another kind is some tool's side file.
        yield from (file for file in files if not _is_json(file) or is_pytest_benchmark(file))


def _walk(top: Path) -> Iterator[Path]:
    entries = 0
    seen = set()
    for folder, folders, names in os.walk(top, onerror=_unreadable, followlinks=True):
        entries += len(folders) + len(names)
        if entries > limits.FOLDER_ENTRIES:
            raise InputError(
                f"{top} holds more than {limits.FOLDER_ENTRIES:,} files.", "Is it the right folder?"
            )
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        real = Path(folder).resolve()
        if real in seen:
            folders.clear()
        elif MANIFEST in names or RESULTS in names:
            folders.clear()
            yield real
        else:
            yield from (file for name in sorted(names) if may_hold_results(file := real / name))
        seen.add(real)


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.", "Make it readable.") from error


def may_hold_results(file: Path) -> bool:
    wanted = file.suffix.lower() in (*SHEET_SUFFIXES, ".json") and not file.name.startswith((".", "~$"))
    return wanted and not _SIDE_FILE.search(file.stem) and not file.is_fifo()


def _is_json(file: Path) -> bool:
    return file.suffix.lower() in (".json", ".jsonl") and not file.is_dir()


def _named(file: Path, defaults: Config) -> Config:
    return _config_for(file.stem, defaults)


@lru_cache(maxsize=1024)
def _config_for(stem: str, defaults: Config) -> Config:
    return completed(config_in_name(stem), defaults)


def _read_sheets(given: Sequence[Path], files: Sequence[Path], defaults: Config, columns: Columns) -> Run:
    found: list[Result] = []
    notes, gaps = [], []
    for file in dict.fromkeys(files):
        config = _named(file, defaults)
        if not config.suite and file not in given and len(files) > 1:
            # Nothing says that such files belong together, so each is a suite of its own.
            config = replace(config, suite=file.stem)
        sheet = CsvTable(file)
        comments = [text for _, text in sheet.comments]
        stated = config_in_comments(comments)
        if stated:
            config = replace(stated, stack=stack_in_comments(comments))
        elif defaults.device and not config_in_name(file.stem).device:
            config = replace(config, device=_labelled_device(sheet, config.scenario, defaults.device))
        if file not in given and not config.scenario and not holds_results(sheet):
            notes.append(f"{file} holds no harness results, and was passed over.")
        elif results := list(results_in(sheet, config, columns)):
            if stated:
                plan = plan_in_comments(comments)
                results = [_from_our_run(result, plan) for result in results]
            found += results
        else:
            gaps.append(f"{file} has no rows")
    results, duplicates = without_duplicates(found)
    jobs = tuple(result.job for result in results)
    return MergedRun(given[0], Plan(jobs), tuple(results), notes=(*notes, *duplicates), gaps=tuple(gaps))


def _labelled_device(sheet: CsvTable, scenario: str, label: str) -> str:
    """`label`, or nothing if the rows name another device, which then counts. ROCm's rows say `cuda`."""
    rows = named_rows(sheet, scenario) if holds_results(sheet) else ()
    in_rows = {row["dev"].lower().partition(":")[0] for _, row in rows if row.get("dev")}
    return label if not in_rows or in_rows & {label, torch_device(label)} else ""


def _from_our_run(result: Result, plan: str) -> Result:
    return copy_with(result, details=copy_with(result.details, from_our_run=True, plan=plan))
