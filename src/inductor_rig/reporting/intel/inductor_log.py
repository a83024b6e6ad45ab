"""The `inductor_log` folder of Intel's nightly workflow: upstream's CSVs, their logs, and two summaries."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from inductor_rig.analysis.totals import Totals
from inductor_rig.files import write_atomically
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.text import file_name, one_line
from inductor_rig.results.formats.csv_columns import Row, named_rows
from inductor_rig.results.formats.harness_csv import MEASUREMENTS, NOTED_COUNTERS
from inductor_rig.results.formats.tolerant_csv import CsvTable, guarded
from inductor_rig.results.records import ACCURACY, COUNTERS, MODES, Config, Result, StatusClass
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.results.runs import Run, StackRecord
from inductor_rig.stacks.description import modifications_of, versions_of

NAME = "inductor_log"

_ACCURACY_COLUMNS = ("dev", "name", "batch_size", "accuracy")
_ACCURACY_EXTRAS = (*COUNTERS, "compilation_latency")
_PERFORMANCE_COLUMNS = ("dev", "name", "batch_size", "speedup", "abs_latency")
_PERFORMANCE_EXTRAS = (
    "compilation_latency",
    "compression_ratio",
    "eager_peak_mem",
    "dynamo_peak_mem",
    *COUNTERS,
)
_COUNTS = (*COUNTERS, *NOTED_COUNTERS)


def write_all(run: Run, totals: Sequence[Totals], folder: Path, *, only_models: bool = False) -> None:
    """Write everything but the workbooks into the `inductor_log` at `folder`. `totals` are one stack's.

    With `only_models`, a configuration that has no dtype gets no CSV and no log. Intel's scripts read none.
    """
    write_tables(run, [own for own in totals if own.config.dtype or not only_models], folder)
    _write_pass_counts(totals, folder, run.plan.rules.count_skips)
    names = {config_totals.config.stack for config_totals in totals}
    _write_software(next((stack for stack in run.stacks if stack.name in names), None), folder)


def write_tables(run: Run, totals: Sequence[Totals], folder: Path, *, add: bool = False) -> None:
    """Write each configuration's CSV and log into the `inductor_log` at `folder`.

    With `add`, other models' rows and earlier logs are kept, so that several runs can share the folder.
    The caller must then keep other writers out.
    """
    for config_totals in totals:
        table = table_path(folder, config_totals.config)
        _write_csv(config_totals, table, add)
        _write_log(run, config_totals, table.with_suffix(".log"), add)


def table_path(folder: Path, config: Config) -> Path:
    """Where the `inductor_log` at `folder` has a configuration's CSV. Its log is beside it."""
    return _dtype_folder(folder, config) / f"{file_name(config.stem)}.csv"


def _dtype_folder(folder: Path, config: Config) -> Path:
    return folder / file_name(config.suite) / file_name(config.dtype)


def _write_csv(config_totals: Totals, path: Path, add: bool) -> None:
    accuracy = config_totals.config.scenario == ACCURACY
    columns = _ACCURACY_COLUMNS if accuracy else _PERFORMANCE_COLUMNS
    extras = _ACCURACY_EXTRAS if accuracy else _PERFORMANCE_EXTRAS
    by_model = _earlier_rows(path, config_totals.config.scenario) if add and path.exists() else {}
    kept = [name for rows in by_model.values() for row in rows for name in row]
    for outcome in config_totals.outcomes:
        row = _row(outcome.result, extras)
        by_model[row["name"]] = [row]
    rows = [row for rows in by_model.values() for row in rows]
    # A column that nothing measured is left out, since zeros in it would read as measurements.
    recorded = {name for outcome in config_totals.outcomes for name in outcome.result.metrics}
    measured = [name for name in extras if name in kept or name in recorded]
    text = io.StringIO()
    writer = csv.DictWriter(
        text,
        dict.fromkeys([*columns, *measured, *kept]),
        extrasaction="ignore",
        lineterminator="\n",
    )
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue())


def _earlier_rows(path: Path, scenario: str) -> dict[str, list[Row]]:
    """The rows of a table that may have been through a spreadsheet, by model, spelled as ours are."""
    sheet = CsvTable(path)
    result_column = "accuracy" if scenario == ACCURACY else "speedup"
    by_model = defaultdict(list)
    for line, row in named_rows(sheet, scenario):
        if not ("dev" in row and row.get("name") and result_column in row):
            raise sheet.error(line, "this is not a row that --export can add to", "Move the file away.")
        cells = {name: _earlier_cell(sheet, line, name, cell) for name, cell in row.items() if name}
        by_model[cells["name"]].append(cells)
    return by_model


def _earlier_cell(sheet: CsvTable, line: int, column: str, cell: str) -> str:
    number = None
    if column in _COUNTS:
        number = sheet.count(cell, line)
    elif column in MEASUREMENTS:
        number = sheet.number(cell, line)
    return _cell(cell) if number is None else _number_cell(column, number)


def _number_cell(column: str, value: float) -> str:
    return f"{value:.0f}" if column in _COUNTS else f"{value:.6f}"


def _row(result: Result, extras: Sequence[str]) -> Row:
    """A result's cells. A performance row has no status: a latency of zero says that the model failed."""
    passed = result.status_class is StatusClass.PASSED
    row = {
        "dev": _cell(result.job.config.device),
        "name": _cell(result.job.model),
        "batch_size": _cell(str(result.details.batch_size or 0)),
        "accuracy": _cell(result.status),
    }
    for column, metric in (("speedup", "speedup"), ("abs_latency", "latency")):
        value = result.value(metric) if passed else 0
        row[column] = "" if value is None else f"{value:.6f}"
    for name in extras:
        if (value := result.value(name)) is not None:
            row[name] = _number_cell(name, value)
        else:
            # Only failures are padded with zeros: a pass with 0 graphs was never compiled.
            row[name] = "" if passed else "0"
    return row


def _cell(text: str) -> str:
    """One line, as scripts count lines, and nothing that a spreadsheet would run as a formula."""
    return guarded(one_line(text, limit=1000))


def _write_log(run: Run, config_totals: Totals, path: Path, add: bool) -> None:
    scrubber = stored_scrubber(run)
    with path.open("ab" if add else "wb") as file:
        for outcome in config_totals.outcomes:
            for attempt in outcome.attempts or (outcome.result,):
                status = f"{attempt.status} ({attempt.reason})" if attempt.reason else attempt.status
                file.write(f"==== {one_line(f'{attempt.job.model}: {status}', limit=1000)}\n".encode())
                if source := log_path(run, attempt):
                    with source.open("rb") as log:
                        scrubber.copy_text(log, file)
                    file.write(b"\n")


def _write_pass_counts(totals: Sequence[Totals], folder: Path, count_skips: bool) -> None:
    """Write `e2e_summary.log` beside the accuracy CSVs.

    Each key appears exactly once in a file: the shell gates that read it pass when a key is absent or
    repeated. So a mode that did not run gets zeros, and a second device or variant gets its own file.
    """
    groups: defaultdict[tuple[Path, str, str], dict[str, Totals]] = defaultdict(dict)
    for config_totals in totals:
        if (config := config_totals.config).scenario == ACCURACY:
            groups[_dtype_folder(folder, config), config.variant, config.device][config.mode] = config_totals
    named = set()
    for key in sorted(groups, key=lambda key: (key[1], key[2] == "cpu", key[2])):
        place, variant, device = key
        words = ("e2e_summary", variant, device) if place in named else ("e2e_summary",)
        named.add(place)
        lines = _pass_counts(groups[key], count_skips)
        write_atomically(place / file_name("_".join(filter(None, words)) + ".log"), _as_lines(lines))


def _pass_counts(by_mode: Mapping[str, Totals], count_skips: bool) -> Iterator[str]:
    config = next(iter(by_mode.values())).config
    dtype = config.dtype
    suite = "HF" if config.suite == "huggingface" else config.suite
    yield f"============ Acc Check for {suite} {dtype} ============"
    yield f"num_total_{dtype}: {max(config_totals.total for config_totals in by_mode.values())}"
    for mode in MODES:
        config_totals = by_mode.get(mode) or Totals(config, ())
        passed = config_totals.count(StatusClass.PASSED)
        if count_skips:
            passed += config_totals.count(StatusClass.SKIPPED)
        yield f"num_passed_{dtype}_{mode[:3]}: {passed}"
        yield f"num_failed_{dtype}_{mode[:3]}: {config_totals.total - passed}"
        yield f"{dtype}_{mode[:3]}_acc_pass_rate: {passed / max(config_totals.total, 1):.2%}"


def _write_software(stack: StackRecord | None, folder: Path) -> None:
    """Write `sw_info.log`, whose first line is Triton's commit."""
    facts = {"triton_commit": "unknown"}
    if stack:
        facts |= {f"{name}_commit": commit for name, commit in stack.commits.items() if commit}
        facts |= {f"{name}_version": version for name, version in versions_of(stack).items() if version}
        facts |= {"stack": stack.name, "stack_digest": stack.digest}
        facts |= {name.replace(" ", "_"): text for name, text in modifications_of(stack).items()}
    write_atomically(folder / "sw_info.log", _as_lines(f"{key}: {value}" for key, value in facts.items()))


def _as_lines(lines: Iterator[str]) -> str:
    return "".join(f"{one_line(line)}\n" for line in lines)
