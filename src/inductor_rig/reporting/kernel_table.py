"""The metrics that kernels have for each shape and provider, as a table."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from inductor_rig.reporting.text import figure, one_line, times
from inductor_rig.results.formats.tolerant_csv import guarded
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import Run

NAME = "kernels.csv"
HEADINGS = (
    "Operator",
    "Last shape",
    "Provider",
    "ms",
    "GB/s",
    "TFLOP/s",
    "Speedup",
    "Time / compiled",
    "Correct",
)

_COLUMNS = {
    "accuracy": "accuracy",
    "latency": "latency_ms",
    "speedup": "speedup",
    "bandwidth": "gb_per_s",
    "tflops": "tflop_per_s",
}
_COMPILED = "torch_compile"


@dataclass(frozen=True)
class _Row:
    job: Job
    shape: str
    provider: str
    values: Mapping[str, float]


def _rows(result: Result) -> list[_Row]:
    grouped: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for name, metric in result.metrics.items():
        if name.count("/") == 2:
            provider, shape, quantity = name.split("/")
            grouped[shape, provider][quantity] = metric.value
    return [_Row(result.job, *place, values) for place, values in grouped.items()]


def kernels_csv(run: Run) -> str | None:
    """Every shape. None if the run has no kernels."""
    records = [
        {name: _inert(text) for name, text in asdict(row.job.config).items()}
        | {"operator": _inert(row.job.model), "shape": _inert(row.shape), "provider": _inert(row.provider)}
        | {column: row.values.get(quantity) for quantity, column in _COLUMNS.items()}
        for outcome in run.outcomes
        for row in _rows(outcome.result)
    ]
    if not records:
        return None
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def last_shapes(run: Run) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    """For each configuration that timed kernels: its title, and the rows that go under `HEADINGS`."""
    for config, outcomes in run.by_config.items():
        measured = (outcome.result for outcome in outcomes if outcome.result.metrics)
        if lines := [line for result in measured for line in _lines(result)]:
            yield f"{config.stack}: {config.label}", lines


def _lines(result: Result) -> Iterator[tuple[str, ...]]:
    timed = [row for row in _rows(result) if "latency" in row.values]
    last = {row.provider: row.values for row in timed if row.shape == timed[-1].shape}
    for position, (provider, values) in enumerate(last.items()):
        compiled = last[_COMPILED]["latency"] if _COMPILED in last and provider != _COMPILED else None
        yield (
            *(("", "") if position else (result.job.model, timed[-1].shape)),
            provider,
            figure(values["latency"]),
            *(figure(values[rate]) if rate in values else "" for rate in ("bandwidth", "tflops")),
            times(values.get("speedup")),
            f"{values['latency'] / compiled:.2f}" if compiled else "",
            {None: "", 1.0: "yes"}.get(values.get("accuracy"), "NO"),
        )


def _inert(text: str) -> str:
    return guarded(one_line(text))
