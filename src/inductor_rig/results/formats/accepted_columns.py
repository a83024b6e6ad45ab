"""The columns in which an expected table keeps what a job measured, and under which conditions."""

import json
import shlex
from dataclasses import replace

from inductor_rig.results.formats.csv_columns import Row
from inductor_rig.results.formats.tolerant_csv import CsvTable
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Metric, Result, lean
from inductor_rig.worker.fuzz.protocol import SUITE, ProgramCause, RandomProgram

_METRICS = {
    "abs_latency": "latency",
    "speedup": "speedup",
    "compilation_latency": "compilation_latency",
    "compile_cpu_time": "compile_cpu_time",
    "dynamo_peak_mem": "dynamo_peak_mem",
    "compression_ratio": "compression_ratio",
}
"""By column, which has upstream's name where there is one."""
_COUNTS = ("graph_breaks", "calls_captured")
_CONDITIONS = ("batch_size", "hardware", "timing_protocol", "cache", "under_load", "compile_threads")

TIMING_COLUMNS = (*_METRICS, *_CONDITIONS)
FIGURE_COLUMNS = (*_COUNTS, "kernels_checked", *TIMING_COLUMNS)
OPTIONAL_COLUMNS = (
    "other_failures",
    "kernels_checked",
    *TIMING_COLUMNS,
    "compiler_variables",
    "signature",
    "traits",
    "program",
)
"""A table has only those that one of its rows fills."""


def figure_cells(result: Result, under_load: bool) -> Row:
    """The counts and measurements of a pass."""
    details = result.details
    cells = {name: f"{count:.0f}" for name in _COUNTS if (count := result.value(name)) is not None}
    if details.audit and details.audit.state != "off":
        cells["kernels_checked"] = str(details.audit.checked)
    # Our accuracy jobs share a compile cache, so their compile times mean nothing.
    if not result.job.config.is_timed and details.cache is not None:
        return cells
    measured = {column: f"{value:.6g}" for column, name in _METRICS.items() if (value := result.value(name))}
    if not measured:
        return cells
    conditions = (
        details.batch_size,
        result.hardware,
        details.timing_unchanged_since,
        details.cache,
        "yes" if under_load else None,
        details.compile_threads,
    )
    stated = {name: str(value) for name, value in zip(_CONDITIONS, conditions, strict=True) if value}
    return cells | measured | stated


def cause_cells(result: Result) -> Row:
    """What it takes to run the cause of a random program again."""
    if not result.details.causes:
        return {}
    cause = result.details.causes[0]
    return {"signature": cause.signature, "traits": " ".join(cause.traits), "program": cause.program}


def _causes_in(result: Result, sheet: CsvTable, line: int, row: Row) -> list[ProgramCause]:
    if not (program := row.get("program")) or result.job.config.suite != SUITE:
        return []
    try:
        parse(RandomProgram, json.loads(program))
    except (ValueError, RecursionError):
        raise sheet.error(
            line, "the program cannot be read", "Restore the cell, or remove the row."
        ) from None
    traits = row.get("traits", "").split()
    return [ProgramCause(result.job.model, result.status, program, row.get("signature", ""), traits=traits)]


def with_accepted_cells(result: Result, sheet: CsvTable, line: int, row: Row) -> Result:
    """The result of a table's row, with what the columns that only `accept` writes add to it."""

    def number(column: str) -> float | None:
        if not (cell := row.get(column)):
            return None
        if (value := sheet.number(cell, line)) is None or not 0 <= value < 1e30:
            raise sheet.error(line, f"the {column} {cell[:40]!r} is not a number", "Correct the cell.")
        return value

    try:
        variables = dict(word.split("=", 1) for word in shlex.split(row.get("compiler_variables", "")))
    except ValueError:
        raise sheet.error(
            line, "the compiler_variables cannot be read", "Write them as NAME=value."
        ) from None
    metrics = dict(result.metrics)
    for name, unit in (("compile_cpu_time", "s"), ("kernels_checked", "")):
        if (value := number(name)) is not None:
            metrics[name] = Metric((value,), unit, "lower" if unit else None)
    protocol, threads = number("timing_protocol"), number("compile_threads")
    details = replace(
        result.details,
        other_failures=row.get("other_failures", "").split(),
        compiler_variables=variables,
        causes=_causes_in(result, sheet, line, row) or (),
        timing_unchanged_since=int(protocol) if protocol else None,
        compile_threads=int(threads) if threads else None,
        cache=row.get("cache") or None,
        compiled_under_load=row.get("under_load") == "yes",
    )
    return replace(result, metrics=metrics, details=lean(details), hardware=row.get("hardware", ""))
