"""A table of models by configuration for each suite."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.analysis.totals import Tally
from inductor_rig.reporting.text import figure, times
from inductor_rig.results.records import Config, Job, Outcome, Standing

_FAILED_FIRST = {Standing.FAILED: -3e18, Standing.MISSING: -2e18, Standing.SKIPPED: -1e18}


@dataclass(frozen=True)
class Cell:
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
    cells: Sequence[Cell | None]

    @property
    def troubled(self) -> bool:
        return any(
            cell and (cell.flag or cell.outcome.result.standing is not Standing.PASSED) for cell in self.cells
        )


@dataclass(frozen=True)
class Grid:
    suite: str
    headings: Sequence[Sequence[str]]
    rows: Sequence[Row]


def grids(judgement: Judgement) -> list[Grid]:
    slower = {Job(each.config, each.model) for each in judgement.timings if each.verdict == "slower"}
    by_suite = defaultdict(list)
    for each in sorted(judgement.tallies, key=lambda each: (each.config.scenario, each.config.series)):
        by_suite[each.config.suite].append(each)
    return [_grid(suite, own, slower) for suite, own in sorted(by_suite.items())]


def _grid(suite: str, tallies: Sequence[Tally], slower: Container[Job]) -> Grid:
    def marked(outcome: Outcome) -> Cell:
        cell = _cell(outcome)
        return (
            replace(cell, text=f"▼ {cell.text}", heat=18, flag="regressed") if outcome.job in slower else cell
        )

    columns = [{outcome.job.model: marked(outcome) for outcome in each.outcomes} for each in tallies]
    models = sorted({model for column in columns for model in column}, key=lambda name: (name.lower(), name))
    rows = [Row(model, [column.get(model) for column in columns]) for model in models]
    return Grid(suite, _headings([each.config for each in tallies]), rows)


def _headings(configs: Sequence[Config]) -> list[list[str]]:
    differing = [
        name for name in ("device", "variant", "stack") if len({getattr(c, name) for c in configs}) > 1
    ]
    lines = ("dtype", "mode", "scenario", *differing)
    return [[text for name in lines if (text := getattr(config, name))] for config in configs]


def _cell(outcome: Outcome) -> Cell:
    result = outcome.result
    if result.standing is not Standing.PASSED:
        return Cell(
            outcome, "flaky" if outcome.flaky else result.status, _FAILED_FIRST[result.standing], heat=18
        )
    if speedup := result.value("speedup"):
        heat = 8 + round(min(abs(math.log2(speedup)) * 8, 20))
        return Cell(outcome, times(speedup), speedup, heat, "slow" if speedup < 1 else "")
    if (latency := result.value("latency")) is not None:
        return Cell(outcome, figure(latency, result.metrics["latency"].unit), -latency)
    score = result.value("score")
    return Cell(outcome, "✓" if score is None else f"✓ {score:.2f}", -(score or 0))
