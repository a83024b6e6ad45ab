"""Which column is which, in every layout that upstream's harness and the expected tables have had."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from inductor_rig.results.formats.config_names import DEVICES
from inductor_rig.results.formats.tolerant_csv import CsvTable
from inductor_rig.results.records import ACCURACY, COUNTERS, DTYPES, PERFORMANCE
from inductor_rig.worker.protocol import PASS

Row = dict[str, str]

STATUS_COLUMNS = ("accuracy", "status")

_RESULT_COLUMNS = {"accuracy", "speedup", "status", *DTYPES}
_EXPECTED = "Results have a `name` column, and `accuracy`, `speedup` or a column for each dtype."
_START = ("dev", "name", "batch_size")
_TIMES = ("speedup", "abs_latency", "compilation_latency", "compression_ratio")
_MEMORY = ("eager_peak_mem", "dynamo_peak_mem")
_TOTALS = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|count|overall|average|avg|median|min|max"
    r"|(?:geo(?:metric)?[ _.-]*|g)?mean)[.:]?(?: .*)?",
    re.IGNORECASE,
)
"""Such as `Total (45 models)`, `Avg.` or `geomean speedup`."""
_OPERATOR = "sum|count|median|min|max|mean"
_NAME_OF_A_JOB = re.compile(rf"{_OPERATOR}|(?i:(?:{_OPERATOR}|avg|average) (?!\(\d+ \w+\)$|of |speedup).+)")
"""Labels that may as well name a job, such as `mean` or `Max pool 2d`. So may `Mean`, above other jobs."""
_ZERO = re.compile(r"0+([.,]0+)?")
_NEWEST_COUNTERS = (*COUNTERS[:2], "fallbacks_to_eager", *COUNTERS[2:])


def _layouts(usual: Sequence[str], widths: Sequence[int], *others: Sequence[str]) -> dict[int, list[str]]:
    """By their number of columns: the `usual` columns cut to each of `widths`, and the `others` whole."""
    whole = [*_START, *usual]
    layouts = [*(whole[:width] for width in widths), *([*_START, *columns] for columns in others)]
    return {len(layout): layout for layout in layouts}


# Where a file has no header, the number of cells tells the version of the harness that wrote a row.
_LAYOUTS = {
    ACCURACY: _layouts(
        ("accuracy", *COUNTERS, "compilation_latency"),
        (2, 3, 4, 8, 10, 11, 12),
        ("accuracy", *_NEWEST_COUNTERS, "compilation_latency"),
    ),
    PERFORMANCE: _layouts(
        (*_TIMES, *_MEMORY, *COUNTERS),
        (2, 3, 4, 5, 7, 9, 13, 15, 16),
        ("speedup", "compilation_latency", "compression_ratio"),
        (*_TIMES, *_MEMORY, *_NEWEST_COUNTERS),
    ),
}


def holds_results(sheet: CsvTable) -> bool:
    headers = [cells for _, cells in sheet.rows if "name" in map(str.lower, cells)]
    return any(map(_as_header, headers)) if headers else any(_is_bare_row(cells) for _, cells in sheet.rows)


def named_rows(sheet: CsvTable, scenario: str) -> Iterator[tuple[int, Row]]:
    """Each row by column name, with its line, but for titles and totals. A header holds until the next."""
    header: list[str] = []
    started = False
    for index, (line, cells) in enumerate(sheet.rows):
        has_name_column = cells[0] not in DEVICES and "name" in map(str.lower, cells)
        if has_name_column and (not started or _as_header(cells)):
            header, started = _checked_header(sheet, line, cells), True
        elif started and _is_totals(sheet, index, header):
            continue
        elif header and len(cells) <= len(header):
            is_title = len(cells) == 1 and _precedes_header(sheet, index)
            if not is_title:
                blank_statuses = {name: "" for name in (*STATUS_COLUMNS, "expires") if name in header}
                yield line, blank_statuses | dict(zip(header, cells, strict=False))
        elif started or _is_bare_row(cells):
            if not started:
                _refuse_lost_rows(sheet, index)
            started = True
            scenario = scenario or _scenario_of(sheet, header)
            yield line, dict(zip(_layout(sheet, line, cells, header, scenario), cells, strict=True))
    if sheet.rows and not started:
        raise sheet.error(sheet.rows[0][0], "these are not harness results", _EXPECTED)


def _is_totals(sheet: CsvTable, index: int, header: Sequence[str]) -> bool:
    """Whether a spreadsheet's user has added the row to sum up the others. A failure is never such a row."""
    _, cells = sheet.rows[index]
    label = _label(cells)
    if label and not _TOTALS.fullmatch(label):
        return False
    row = dict(zip(header or (*_START, "status"), cells, strict=False))
    results = [row.get(name, "") for name in _RESULT_COLUMNS]
    statuses = {cell for cell in results if cell[:1].isalpha()}
    if label and row.get("dev") == label:
        return statuses <= {PASS}
    # Zero is how the harness writes that a timed job failed.
    if any(map(_ZERO.fullmatch, results)):
        return False
    name, lacks_device = row.get("name", ""), "dev" in row and not _is_device(row["dev"])
    if not label:
        return lacks_device and not name and not statuses
    if lacks_device:
        return statuses <= {PASS}
    has_another_name = name != label and name[:1].isalpha()
    is_operator = re.fullmatch(_OPERATOR, label, re.IGNORECASE)
    names_job = _NAME_OF_A_JOB.fullmatch(label) or (is_operator and _precedes_job(sheet, index))
    return not (statuses or row.get("batch_size") or has_another_name or names_job)


def _label(cells: Sequence[str]) -> str:
    return next((cell for cell in cells[:2] if cell and not _is_device(cell)), "")


def _precedes_job(sheet: CsvTable, index: int) -> bool:
    following = [cells for _, cells in sheet.rows[index + 1 : index + 2] if cells[1:]]
    return any(not (_TOTALS.fullmatch(_label(cells)) or _as_header(cells)) for cells in following)


def _is_device(cell: str) -> bool:
    return cell.lower().partition(":")[0] in DEVICES


def _refuse_lost_rows(sheet: CsvTable, first: int) -> None:
    """Refuse a result before the row `first`, which for its unknown device would be taken for a title."""
    for line, cells in sheet.rows[:first]:
        if cells[0].lower() == "dev" and _as_header(cells):
            raise sheet.error(line, "the header has no `name` column", _EXPECTED)
        if len(cells) >= 4 and cells[2].isdecimal():
            raise sheet.error(line, f"{cells[0][:40]!r} is not a known device", "Add the header line.")


def _as_header(cells: Sequence[str]) -> list[str]:
    names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
    return names if _RESULT_COLUMNS.intersection(names) else []


def _checked_header(sheet: CsvTable, line: int, cells: Sequence[str]) -> list[str]:
    if not (header := _as_header(cells)):
        raise sheet.error(line, "the header names no column of results", _EXPECTED)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise sheet.error(line, f"two columns are named {twice[0]!r}", "Remove one.")
    return header


def _precedes_header(sheet: CsvTable, index: int) -> bool:
    return any(_as_header(cells) for _, cells in sheet.rows[index + 1 : index + 2])


def _is_bare_row(cells: Sequence[str]) -> bool:
    # A title may begin with CUDA too, so a row that was cut short must spell it as the harness does.
    device = cells[0].lower() if len(cells) >= 4 else cells[0]
    return len(cells) > 1 and device.partition(":")[0] in DEVICES


def _scenario_of(sheet: CsvTable, header: Sequence[str]) -> str:
    if header:
        return PERFORMANCE if "speedup" in header else ACCURACY
    timed = any(
        sheet.number(cells[3], line) for line, cells in sheet.rows if cells[3:] and _is_bare_row(cells)
    )
    return PERFORMANCE if timed else ACCURACY


def _layout(sheet: CsvTable, line: int, cells: list[str], header: list[str], scenario: str) -> list[str]:
    # Old harnesses took the header from the first row, so a failure there left it too short for the rest.
    layout = _LAYOUTS[scenario].get(len(cells))
    # Decimal commas without quotes lengthen a row too, and leave whole numbers where timings belong.
    split_decimals = (
        header and scenario == PERFORMANCE and "".join(cells[3:5]).isdecimal() and cells[4:5] != ["0"]
    )
    if layout and layout[: len(header)] == header and not split_decimals:
        return layout
    if header:
        cause = f"{len(cells)} cells stand under a header of {len(header)}"
        raise sheet.error(line, cause, "Put quotes around a cell that holds the separator.")
    raise sheet.error(line, f"no known layout has {len(cells)} cells", "Add the header line.")
