"""A table of models by configuration for each suite."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.totals import Totals
from inductor_rig.reporting.nouns import noun_for
from inductor_rig.reporting.text import figure, times
from inductor_rig.results.records import Config, Job, Outcome, StatusClass

_FAILED_FIRST = {StatusClass.FAILED: -3e18, StatusClass.MISSING: -2e18, StatusClass.SKIPPED: -1e18}


@dataclass(frozen=True)
class GridCell:
    outcome: Outcome
    text: str
    rank: float
    """What its column sorts by. The worst is the lowest."""
    heat: int = 8
    """The strength of its colour, in percent."""
    flag: Literal["", "slow", "regressed"] = ""
    """For a pass: whether it is slower than eager, or than it used to be."""


@dataclass(frozen=True)
class Row:
    model: str
    cells: Sequence[GridCell | None]

    @property
    def troubled(self) -> bool:
        return any(
            cell and (cell.flag or cell.outcome.result.status_class is not StatusClass.PASSED)
            for cell in self.cells
        )


@dataclass(frozen=True)
class Grid:
    suite: str
    noun: str
    """What its rows are."""
    headings: Sequence[Sequence[str]]
    rows: Sequence[Row]


def grids(gate_report: GateReport) -> list[Grid]:
    slower = {
        Job(change.config, change.model) for change in gate_report.timings if change.direction == "slower"
    }
    by_suite = defaultdict(list)
    in_order = sorted(gate_report.totals, key=lambda totals: (totals.config.scenario, totals.config.series))
    for totals in in_order:
        by_suite[totals.config.suite].append(totals)
    return [_grid(suite, own, slower) for suite, own in sorted(by_suite.items())]


def _grid(suite: str, totals: Sequence[Totals], slower: Container[Job]) -> Grid:
    def marked(outcome: Outcome) -> GridCell:
        cell = _cell(outcome)
        return (
            replace(cell, text=f"▼ {cell.text}", heat=18, flag="regressed") if outcome.job in slower else cell
        )

    columns = [
        {outcome.job.model: marked(outcome) for outcome in config_totals.outcomes} for config_totals in totals
    ]
    models = sorted({model for column in columns for model in column}, key=lambda name: (name.lower(), name))
    rows = [Row(model, [column.get(model) for column in columns]) for model in models]
    configs = [config_totals.config for config_totals in totals]
    return Grid(suite, noun_for(configs[0], models), _headings(configs), rows)


def _headings(configs: Sequence[Config]) -> list[list[str]]:
    differing = [
        name for name in ("device", "variant", "stack") if len({getattr(c, name) for c in configs}) > 1
    ]
    lines = ("dtype", "mode", "scenario", *differing)
    return [[text for name in lines if (text := getattr(config, name))] for config in configs]


def _cell(outcome: Outcome) -> GridCell:
    result = outcome.result
    if result.status_class is not StatusClass.PASSED:
        return GridCell(
            outcome, "flaky" if outcome.flaky else result.status, _FAILED_FIRST[result.status_class], heat=18
        )
    if speedup := result.value("speedup"):
        heat = 8 + round(min(abs(math.log2(speedup)) * 8, 20))
        return GridCell(outcome, times(speedup), speedup, heat, "slow" if speedup < 1 else "")
    if (latency := result.value("latency")) is not None:
        return GridCell(outcome, figure(latency, result.metrics["latency"].unit), -latency)
    score = result.value("score")
    return GridCell(outcome, "✓" if score is None else f"✓ {score:.2f}", -(score or 0))
