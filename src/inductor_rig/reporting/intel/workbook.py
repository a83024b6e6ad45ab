"""The Excel report of Intel's nightly workflow. Its sheets and cells keep their places; ours follow them."""

import io
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas
from styleframe import StyleFrame, Styler

from inductor_rig.analysis.totals import Totals
from inductor_rig.files import write_atomically
from inductor_rig.reporting.text import file_name, one_line, times
from inductor_rig.results.records import ACCURACY, MODES, PERFORMANCE, Config, Result, StatusClass

Row = dict[str, Any]

_DTYPE_LABELS = {
    "amp_bf16": "AMP_BF16",
    "amp_fp16": "AMP_FP16",
    "bfloat16": "BF16",
    "float16": "FP16",
    "float32": "FP32",
}
# The misspelling and the trailing space are what existing readers of the workbook look for.
_SCENARIO = "Test Secnario"
_SUITE_COLUMNS = {"torchbench": "torchbench", "huggingface": "huggingface", "timm_models": "timm_models "}
_COVERED, _CLIPPED, _ACCURATE = "Models in geomean", "Geomean clipped at 1x", "Accuracy pass rate"

_SHEET_NAME_LIMIT = 31
_NUMBER_FORMATS = {
    "batch_size": "0",
    "inductor": "0.000000",
    "eager": "0.000000",
    "compile_s": "0.0",
    "other_programs": "0",
}
_WIDEST_COLUMN = 70
_HEADING = {"bold": True, "bg_color": "DCE6F1"}


def write_workbooks(totals: Iterable[Totals], folder: Path) -> list[Path]:
    """Write a workbook into the `inductor_log` at `folder` for each suite that has performance jobs."""
    by_suite = defaultdict(list)
    for config_totals in totals:
        by_suite[config_totals.config.stack, config_totals.config.suite].append(config_totals)
    # The summary has one row for a dtype and mode, so the stacks of a matrix cannot share a workbook.
    matrix = len({stack for stack, _ in by_suite}) > 1
    paths = []
    for (stack, suite), own in by_suite.items():
        if any(config_totals.config.scenario == PERFORMANCE for config_totals in own):
            parent = folder / "stacks" / file_name(stack or "unknown") if matrix else folder
            paths.append(parent / file_name(suite) / file_name(f"Inductor_{suite}_E2E_Test_Report.xlsx"))
            write_atomically(paths[-1], _workbook(suite, own))
    return paths


def _workbook(suite: str, totals: Sequence[Totals]) -> bytes:
    # Intel's layout has room for one device and variant. Any other is named in its sheets and rows.
    configs = [config_totals.config for config_totals in totals]
    main = min(_setting(config) for config in configs if config.is_timed)
    content = io.BytesIO()
    writer = pandas.ExcelWriter(content, engine="openpyxl")
    for config_totals in sorted(totals, key=lambda totals: not totals.config.is_timed):
        # A missing shard may have had all of a configuration's jobs.
        if config_totals.outcomes:
            name = _sheet_name(config_totals.config, main, writer.book.sheetnames)
            _add_details(writer, name, config_totals)
    rows = _summary_rows(suite, totals, main)
    sheet = _add_table(writer, "Summary", rows)
    for first in range(2, len(rows) + 2, 2):
        sheet.merge_cells(f"A{first}:A{first + 1}")
    writer.close()
    return content.getvalue()


def _setting(config: Config) -> tuple[str, bool, str]:
    """A key that sorts the preferred configuration first: the default variant, on a GPU."""
    return (config.variant, config.device == "cpu", config.device)


def _sheet_name(config: Config, main: tuple[str, bool, str], taken: Sequence[str]) -> str:
    words = [config.dtype, config.mode, "acc" if config.scenario == ACCURACY else ""]
    if _setting(config) != main:
        words += [config.device if config.device != main[-1] else "", config.variant]
    name = wanted = re.sub(r"[^\w+.-]", "_", "_".join(filter(None, words)) or "results")[:_SHEET_NAME_LIMIT]
    number = 1
    while name.lower() in {sheet.lower() for sheet in (*taken, "Summary")}:
        number += 1
        name = f"{wanted[: _SHEET_NAME_LIMIT - len(str(number)) - 1]}~{number}"
    return name


def _add_details(writer: Any, name: str, config_totals: Totals) -> None:
    results = [outcome.result for outcome in config_totals.outcomes]
    results.sort(key=lambda result: result.job.model.lower())
    row_of = _accuracy_row if config_totals.config.scenario == ACCURACY else _performance_row
    rows = [row_of(result) for result in results]
    # Intel's five columns keep their places. A later one is left out where no job has anything for it.
    columns = [key for at, key in enumerate(rows[0]) if at < 5 or any(row[key] for row in rows)]
    sheet = _add_table(writer, name, [{key: row[key] for key in columns} for row in rows], offset=1)
    last = sheet.cell(2, sheet.max_column).column_letter
    for cell in sheet[1]:
        cell.style = _style(**_HEADING).to_openpyxl_style()
    sheet["A1"], sheet["C1"] = "Model suite", "target"
    sheet.merge_cells("A1:A2")
    sheet.merge_cells("C1:F1")
    _set_text(sheet["B1"], one_line(f"{config_totals.config.device} {config_totals.config.variant}"))
    sheet.column_dimensions["A"].width = 13
    sheet.auto_filter.ref = f"B2:{last}{sheet.max_row}"
    sheet.freeze_panes = "C3"


def _performance_row(result: Result) -> Row:
    measured = result if result.status_class is StatusClass.PASSED else Result(result.job, result.status)
    speedup, latency, eager = (measured.value(name) for name in ("speedup", "latency", "eager_latency"))
    if eager is None and speedup and latency:
        eager = speedup * latency
    low, high = measured.details.speedup_interval or (None, None)
    return {
        "name": result.job.model,
        "batch_size": result.details.batch_size,
        "speedup": speedup,
        "inductor": latency and latency / 1000,
        "eager": eager and eager / 1000,
        "status": result.status,
        "speedup_low": low,
        "speedup_high": high,
        "compile_s": result.value("compilation_latency"),
        "compiled_under_load": "yes" if result.details.compiled_under_load else None,
        "other_programs": result.details.other_programs or None,
        "compression_ratio": measured.value("compression_ratio"),
        "reason": result.reason,
    }


def _accuracy_row(result: Result) -> Row:
    return {
        "name": result.job.model,
        "batch_size": result.details.batch_size,
        "status": result.status,
        "score": result.value("score"),
        "score_limit": result.details.score_limit,
        "worst_tensor": result.details.worst_tensor or None,
        "reference": result.details.reference or None,
        "reason": result.reason,
    }


def _summary_rows(suite: str, totals: Sequence[Totals], main: tuple[str, bool, str]) -> list[Row]:
    places: dict[str, dict[str, Totals]] = {
        f"{label} {mode.title()}": {} for label in _DTYPE_LABELS.values() for mode in MODES
    }
    for config_totals in totals:
        config = config_totals.config
        other = "" if _setting(config) == main else f"{config.device} {config.variant}"
        label = f"{_DTYPE_LABELS.get(config.dtype, config.dtype)} {config.mode.title()} {other}"
        places.setdefault(one_line(label), {})[config.scenario] = config_totals
    column = _SUITE_COLUMNS.get(suite, f"{one_line(suite)} suite")
    blank = dict.fromkeys([_SCENARIO, "Comp Item", "Date", "Compiler", *_SUITE_COLUMNS.values(), column])
    blank |= {"Compiler": "inductor", _COVERED: None, _CLIPPED: None, _ACCURATE: None}
    rows = []
    for label, found in places.items():
        timed = found.get(PERFORMANCE)
        rates = {column: _pass_rate(timed), _ACCURATE: _pass_rate(found.get(ACCURACY))}
        rows.append(blank | {_SCENARIO: label, "Comp Item": "Pass Rate"} | rates)
        rows.append(blank | {"Comp Item": "Geomean Speedup"} | (_geomeans(timed, column) if timed else {}))
    return rows


def _pass_rate(config_totals: Totals | None) -> str | None:
    if config_totals is None:
        return None
    passed = config_totals.count(StatusClass.PASSED)
    # Rounding must not turn 299 of 300 into a perfect score.
    percent = min(round(100 * passed / config_totals.total), 100 if passed == config_totals.total else 99)
    return f"{percent}%, {passed}/{config_totals.total}"


def _geomeans(config_totals: Totals, column: str) -> Row:
    clipped = [max(1.0, speedup) for speedup in config_totals.speedups]
    return {
        column: times(config_totals.geomean_speedup) or "0.0x",
        _COVERED: f"{len(clipped)} of {config_totals.total}",
        _CLIPPED: times(statistics.geometric_mean(clipped)) if clipped else "0.0x",
    }


def _add_table(writer: Any, name: str, rows: Sequence[Row], offset: int = 0) -> Any:
    """Write `rows` on a new sheet, `offset` cells from its top and left, and return the sheet."""
    cleaned = [{key: one_line(v) if isinstance(v, str) else v for key, v in row.items()} for row in rows]
    table = pandas.DataFrame(cleaned, dtype=object)
    frame = StyleFrame(table)
    for column in table:
        frame.apply_column_style(column, _column_style(column, table[column]), use_default_formats=False)
    if "status" in table:
        failed = frame.index[table["status"].map(StatusClass.of) != StatusClass.PASSED]
        frame.apply_style_by_indexes(failed, _style(bg_color="FBE3E1"), cols_to_style="status")
    frame.apply_headers_style(_style(**_HEADING))
    frame.to_excel(writer, sheet_name=name, startrow=offset, startcol=offset)
    sheet = writer.sheets[name]
    for cells in sheet.iter_cols(min_row=offset + 1, min_col=offset + 1):
        texts = [cell for cell in cells if isinstance(cell.value, str)]
        for cell in texts:
            _set_text(cell, cell.value)
        width = max(len(cell.value or "") for cell in texts) + 5
        sheet.column_dimensions[cells[0].column_letter].width = min(max(width, 11), _WIDEST_COLUMN)
    sheet.page_setup.orientation = "landscape"
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    sheet.page_setup.fitToHeight = 0
    return sheet


def _column_style(column: str, values: Iterable[object]) -> Any:
    if any(isinstance(value, int | float) for value in values):
        return _style(number_format=_NUMBER_FORMATS.get(column, "0.000"), horizontal_alignment="right")
    is_prose = column in (_SCENARIO, "name", "worst_tensor", "reason")
    return _style(horizontal_alignment="left" if is_prose else "center")


def _set_text(cell: Any, text: str) -> None:
    cell.value = text or None
    if text:
        cell.data_type = "s"  # openpyxl takes text that starts with `=` for a formula.


def _style(**changes: object) -> Any:
    plain = {"font": "Calibri", "font_size": 11, "border_type": None}
    return Styler(**plain | {"wrap_text": False, "shrink_to_fit": False} | changes)
