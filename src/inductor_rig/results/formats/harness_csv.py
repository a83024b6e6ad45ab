"""The CSVs of upstream's harness, and the expected-accuracy tables of PyTorch, Intel and `accept`."""

import difflib
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Literal

from inductor_rig.credentials import masked, redact
from inductor_rig.results.formats.accepted_columns import OPTIONAL_COLUMNS, with_accepted_cells
from inductor_rig.results.formats.csv_columns import STATUS_COLUMNS, Row, named_rows
from inductor_rig.results.formats.tolerant_csv import CsvTable
from inductor_rig.results.records import (
    ACCURACY,
    COUNTERS,
    DTYPES,
    PERFORMANCE,
    Config,
    Job,
    Metric,
    Result,
    StatusClass,
    copy_with,
)
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import FAIL_TO_RUN, NOT_COMPILED, NOT_RUN, OOM, PASS

FLAKY = "flaky"
"""In an expected table: the model may pass or fail."""

NOTED_COUNTERS = ("fallbacks_to_eager", "recompiles")
"""Of upstream's newest harness. A rise in one is noted, and decides nothing."""

Columns = Mapping[str, tuple[str, str, Literal["lower", "higher"] | None]]
FOLLOWED: Columns = {
    "speedup": ("speedup", "x", "higher"),
    "abs_latency": ("latency", "ms", "lower"),
    "compilation_latency": ("compilation_latency", "s", "lower"),
    "compression_ratio": ("compression_ratio", "x", "higher"),
    "dynamo_peak_mem": ("dynamo_peak_mem", "GB", "lower"),
    **{name: (name, "", None) for name in ("calls_captured", *NOTED_COUNTERS)},
}
"""What is read of each run of a history."""
MEASUREMENTS: Columns = {
    **FOLLOWED,
    "eager_peak_mem": ("eager_peak_mem", "GB", "lower"),
    **{name: (name, "", None) for name in COUNTERS},
}
"""By column: the metric, its unit and its direction."""

_RENAMED = {"eager_variation": "eager_two_runs_differ"}
_ZEROS = {"0", "0.0", "0.00", "0,0", "0,00"}
_BLANKS = {"", "-", "na", "n/a", "#n/a", "none", "null"}
# These backends do not go through Dynamo, so its counters stay at zero when all is well.
_WITHOUT_DYNAMO = re.compile(r"aot_inductor|export|torchscript|^eager$")
_LIKE_PASS = re.compile(r"p[as]{2,5}(ed|es|ing)?|ok|yes|true|success")
_LIMITING = ("expires", "graph_breaks", "calls_captured")
_LIKE_EXPIRES = re.compile(r"^exp(?!ect|l|o|erim)|expir|until|deadline|^due|^end")
_SAME_WITHIN = 0.05
"""The share by which a repeated row may be worse, and still be one more sample."""
_WORST_FIRST = (StatusClass.FAILED, StatusClass.MISSING, StatusClass.SKIPPED, StatusClass.PASSED)


def is_measurement(value: object) -> bool:
    """A positive number, of a size that leaves any ratio of two of them finite."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 1e-30 < value < 1e30


def read_harness_csv(path: Path, config: Config) -> list[Result]:
    """One result for each model in the file. The file fills in what `config` leaves empty."""
    return without_duplicates(results_in(CsvTable(path), config))[0]


def results_in(sheet: CsvTable, config: Config, columns: Columns = MEASUREMENTS) -> Iterator[Result]:
    """One result for each row, or for each cell of a table with a column for each dtype."""
    rows = list(named_rows(sheet, config.scenario))
    devices = {
        cell: _word(cell.partition(":")[0]) for cell in {row.get("dev", "") for _, row in rows} if cell
    }
    # The name of the file comes first where it can, because ROCm's rows say `cuda`.
    usual_device = config.device or min(devices.values(), default="")
    names_devices = bool(devices)
    if len(set(devices.values())) == 1:
        devices = {}
    usual_scenario = config.scenario or (
        PERFORMANCE if any("speedup" in row for _, row in rows) else ACCURACY
    )
    expected: dict[object, list[Result]] = {}
    for line, row in rows:
        if not row.get("name"):
            raise sheet.error(line, "the row names no model", "Complete the row, or remove it.")
        if names_devices and row.get("dev") == row.get("batch_size") == "":
            # A row of totals under a label that is not known would count as one more model that passed.
            cause = f"{row['name'][:80]!r} has neither a device nor a batch size"
            raise sheet.error(line, cause, "Complete the row, or remove it.")
        if row.keys() & {"batch_size", "dev", "speedup"} and "expires" not in row:
            scenario = PERFORMANCE if "speedup" in row else ACCURACY if "accuracy" in row else usual_scenario
            if config.scenario == ACCURACY and row.keys() & STATUS_COLUMNS:
                scenario = ACCURACY
            device = devices.get(row.get("dev", ""), usual_device)
            yield _measured(
                sheet, line, row, _job(config, config.dtype, device, scenario, row["name"]), columns
            )
            continue
        # Most rows of a large table differ only in their names.
        cells = tuple((row | {"name": ""}).items())
        if cells not in expected:
            expected[cells] = list(_expected(sheet, line, row, config))
        for alike in expected[cells]:
            yield copy_with(alike, job=Job(alike.job.config, row["name"]))


@lru_cache(maxsize=4096)
def _job(config: Config, dtype: str, device: str, scenario: str, model: str) -> Job:
    return Job(replace(config, dtype=dtype, device=device, scenario=scenario), model)


def _measured(sheet: CsvTable, line: int, row: Row, job: Job, columns: Columns) -> Result:
    # Every column that gives a status counts, so that a timing never hides a failure beside it.
    deciding = [name for name in (*STATUS_COLUMNS, "speedup") if name in row]
    if job.config.scenario == ACCURACY and deciding[1:] and not row.get("speedup"):
        deciding = [name for name in deciding if name != "speedup"]
    statuses = [_status_and_reason(sheet, line, row, name) for name in deciding or ["status"]]
    status, reason = min(statuses, key=lambda found: _WORST_FIRST.index(StatusClass.of(found[0])))
    if status != PASS:
        # The other cells of a failure are padding, and so is its batch size of 0.
        return Result(job, status, reason)
    uncounted = {row.get("unique_graphs"), row.get("calls_captured")} <= _ZEROS
    if uncounted and not _WITHOUT_DYNAMO.search(job.config.variant):
        return Result(job, NOT_COMPILED, "the harness reported a pass, but captured no graph")
    details = Details(batch_size=_batch_size(sheet, line, row.get("batch_size", "")))
    return Result(job, PASS, "", _metrics(sheet, line, row, columns), details)


def _status_and_reason(sheet: CsvTable, line: int, row: Row, column: str) -> tuple[str, str]:
    cell, scenario = row.get(column, ""), PERFORMANCE if column == "speedup" else ACCURACY
    if cell == PASS and scenario == ACCURACY:
        return PASS, ""
    number = sheet.number(cell, line)
    if "tag" in row and row.get("batch_size") == "0" and not number and not re.match(r"[a-zA-Z]", cell):
        # Failure rows leave the tag out, so their status lands in its column.
        cell = row["tag"]
        number = sheet.number(cell, line)
    if not cell:
        return NOT_RUN, "the row has no result"
    if number is None:
        if scenario == PERFORMANCE and (cell[0].isdigit() or _status(cell) == PASS):
            raise sheet.error(line, f"the speedup {cell[:40]!r} is not a number", "Correct the cell.")
        return (status, "") if (status := _status(cell)) else (FAIL_TO_RUN, f"the cell reads {cell[:80]!r}")
    if scenario == ACCURACY:
        return FAIL_TO_RUN, "the harness wrote a number in place of a status"
    latency = sheet.number(row.get("abs_latency", ""), line)
    if is_measurement(number) and (latency is None or is_measurement(latency)):
        return PASS, ""
    return FAIL_TO_RUN, "the harness recorded no valid timing"


def _word(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", cell).lower().rstrip("."))


def _status(cell: str) -> str | None:
    """The status in a cell. None for text that cannot be one, such as a number or a spreadsheet's error."""
    status = _word(cell)
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,60}", status):
        return None
    return _RENAMED.get(status) or re.sub(r"(?<![a-z])oom$", OOM, status)


def _batch_size(sheet: CsvTable, line: int, cell: str) -> int | str | None:
    """The batch size in a cell. Modified harnesses write lists of shapes there, which are kept as text."""
    size = None if cell.startswith(("[", "(")) else sheet.count(cell, line)
    if size is None:
        return None if cell.lower() in _BLANKS else cell
    return int(size) if is_measurement(size) else None


def _metrics(sheet: CsvTable, line: int, row: Row, columns: Columns) -> dict[str, Metric]:
    metrics = {}
    for column, (name, unit, better) in columns.items():
        cell = row.get(column, "")
        number = (sheet.number if unit else sheet.count)(cell, line) if cell else None
        if number is None and cell.lower() not in _BLANKS:
            raise sheet.error(line, f"the {column} {cell[:40]!r} is not a number", "Correct the cell.")
        # Only a counter can truly be zero. Elsewhere zero is how the harness writes "not measured".
        if number is not None and math.isfinite(number) and (number or not unit):
            metrics[name] = Metric((number,), unit, better)
    if columns is MEASUREMENTS and "latency" in metrics and "speedup" in metrics:
        eager = metrics["latency"].value * metrics["speedup"].value
        metrics["eager_latency"] = Metric((eager,), "ms", "lower")
    return metrics


def _expected(sheet: CsvTable, line: int, row: Row, config: Config) -> Iterator[Result]:
    try:
        expires = date.fromisoformat(row["expires"]) if row.get("expires") else None
    except ValueError:
        raise sheet.error(line, f"{row['expires'][:40]!r} is not a date", "Write it as YYYY-MM-DD.") from None
    details = Details(
        expected=True,
        batch_size=_batch_size(sheet, line, row.get("batch_size", "")),
        link=redact(row.get("link", "")),
        expires=expires,
    )
    _refuse_misspelt_columns(sheet, line, row)
    by_dtype = [(dtype, row[dtype]) for dtype in DTYPES if row.get(dtype)]
    dtypes = [dtype for dtype, _ in by_dtype] or [config.dtype]
    for_all = [(dtype, row[name]) for name in STATUS_COLUMNS if row.get(name) for dtype in dtypes]
    for dtype, cell in dict.fromkeys([*by_dtype, *for_all] or [(config.dtype, "")]):
        status = FAIL_TO_RUN if sheet.number(cell, line) == 0 else _status(cell)
        if not status or (status != PASS and _LIKE_PASS.fullmatch(status)):
            cause = f"{cell[:40]!r} is no status for {row['name'][:80]}"
            raise sheet.error(line, cause, "Write pass, pass_due_to_skip, flaky, or the failure's status.")
        job = _job(config, dtype, config.device, config.scenario or ACCURACY, row["name"])
        metrics = _metrics(sheet, line, row, MEASUREMENTS if status in (PASS, FLAKY) else FOLLOWED)
        yield with_accepted_cells(
            Result(job, status, masked(row.get("reason", "")), metrics, details), sheet, line, row
        )


def _refuse_misspelt_columns(sheet: CsvTable, line: int, row: Row) -> None:
    """A column of the user's own is kept, but one that was meant to limit an excuse must not be ignored."""
    lacking = [name for name in _LIMITING if name not in row]
    known = {*MEASUREMENTS, *DTYPES, *STATUS_COLUMNS, *_LIMITING, *OPTIONAL_COLUMNS, "name", "reason", "link"}
    for name in row.keys() - known:
        meant = difflib.get_close_matches(name, lacking, n=1, cutoff=0.7)
        if row[name] and _LIKE_EXPIRES.search(name) and not row.get("expires"):
            meant = ["expires"]
        if row[name] and meant:
            raise sheet.error(line, f"the column {name[:40]!r} is not known", f"Did you mean {meant[0]}?")


def as_expected(status: str) -> str:
    """What a table can say of a result with this status."""
    readable = _status(status) == status and (status == PASS or not _LIKE_PASS.fullmatch(status))
    return status if readable and status not in ("nan", "inf", "infinity") else FAIL_TO_RUN


def without_duplicates(results: Iterable[Result]) -> tuple[list[Result], list[str]]:
    """One result for each job, and a note on each job that had several rows."""
    by_job: defaultdict[Job, list[Result]] = defaultdict(list)
    for result in results:
        by_job[result.job].append(result)
    merged, notes = [], []
    for job, rows in by_job.items():
        if len(rows) == 1:
            merged += rows
            continue
        result, note = _merged(rows)
        merged.append(result)
        notes.append(f"{job.config.label}: {job.model} has {note}.")
    return merged, notes


def _merged(rows: Sequence[Result]) -> tuple[Result, str]:
    if len(statuses := dict.fromkeys(row.status for row in rows)) > 1:
        worst = min(rows, key=lambda row: _WORST_FIRST.index(row.status_class))
        conflict = f"{len(rows)} duplicate rows that conflict ({', '.join(statuses)})"
        details = replace(worst.details, conflict=list(statuses))
        return replace(worst, reason=conflict, details=details), f"{conflict}; {worst.status} counts"
    last = rows[-1]
    alike = [row for row in rows if row.details.batch_size == last.details.batch_size]
    metrics = {
        name: replace(metric, samples=_samples([row.metrics[name] for row in alike if name in row.metrics]))
        for name, metric in last.metrics.items()
    }
    which = "" if len(alike) == len(rows) else ", of which those with the last batch size count"
    return replace(last, metrics=metrics), f"{len(rows)} duplicate rows{which}"


def _samples(repeats: Sequence[Metric]) -> tuple[float, ...]:
    """The values of repeated rows, or only the worst that got worse, which a median would hide."""
    values, better = [metric.value for metric in repeats], repeats[0].better
    if better is None:
        return (values[-1],)
    sign = 1 if better == "lower" else -1
    best_so_far = accumulate((sign * value for value in values), min)
    worsened = [
        value
        for value, best in zip(values[1:], best_so_far, strict=False)
        if sign * value - best > _SAME_WITHIN * abs(best)
    ]
    return (max(worsened, key=lambda value: sign * value),) if worsened else tuple(values)
