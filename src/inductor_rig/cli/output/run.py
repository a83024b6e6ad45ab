"""The final screen of a run. What needs attention comes first, and the verdict last."""

import io
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from inductor_rig.analysis.causes import Cause
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.cli.output.explain import show_stored_findings
from inductor_rig.reporting import kernel_table
from inductor_rig.reporting.findings import StoredFindings
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.slowdowns import WHY_SLOWER, slowdown_lines
from inductor_rig.reporting.stack_differences import stack_differences
from inductor_rig.reporting.summary_model import Line, Summary, model_names, never_ran
from inductor_rig.reporting.text import counted, joined, one_line
from inductor_rig.results.records import Outcome, StatusClass

CAUSES_SHOWN = 20
JOBS_SHOWN = 24
"""In full, shared among the causes. Each cause still gets `JOBS_PER_CAUSE`."""
JOBS_PER_CAUSE = 2
LINES_SHOWN = 60

_STYLES = {"passed": "green", "failed": "red", "missing": "yellow", "neutral": ""}
_LOG_WIDTH = 400


def show_gate_report(gate_report: GateReport) -> None:
    summary = Summary(gate_report)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot spell must not cost the run its exit code.
        sys.stdout.reconfigure(errors="replace")
    # Lines are left for the terminal to wrap, so that a command can be copied in one piece.
    console = Console(highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    _show_kernels(console, gate_report)
    _show_failures(console, summary)
    _show_lines(console, "What is new", summary.news)
    if gate_report.totals:
        console.print()
        console.print(_table(summary), soft_wrap=False)
    _show_lines(console, "Gates", summary.gates)
    for title, lines in stack_differences(gate_report.run).items():
        _show_lines(console, one_line(title), lines)
    _show_lines(console, WHY_SLOWER, slowdown_lines(gate_report))
    _show_lines(console, "Notes", [Line("neutral", "note", "", note) for note in summary.notes])
    show_stored_findings(console, StoredFindings(summary))
    verdict = (gate_report.verdict.upper(), f"bold {_STYLES[summary.tone]}")
    why = f" Why: {one_line(summary.why, 600)}." if summary.why else ""
    console.print(Text.assemble("\n", verdict, f": {summary.headline}.{why}"))


def _show_kernels(console: Console, gate_report: GateReport) -> None:
    for title, rows in kernel_table.last_shapes(gate_report.run):
        table = Table(*kernel_table.HEADINGS, box=None, pad_edge=False)
        for column in table.columns[3:]:
            column.justify = "right"
        for row in rows[:LINES_SHOWN]:
            table.add_row(*(Text(one_line(text)) for text in row))
        console.print(Text.assemble("\n", (one_line(title), "bold"), f"  (all of it: {kernel_table.NAME})"))
        console.print(table, soft_wrap=False)


def _show_failures(console: Console, summary: Summary) -> None:
    causes = summary.causes[:CAUSES_SHOWN]
    for cause in causes:
        _show_cause(console, summary, cause, max(JOBS_PER_CAUSE, JOBS_SHOWN // len(causes)))
    if rest := [outcome for cause in summary.causes[CAUSES_SHOWN:] for outcome in cause.outcomes]:
        console.print(
            Text(f"\n{counted(len(rest), 'job')} with other causes: {one_line(model_names(rest), 600)}")
        )


def _show_cause(console: Console, summary: Summary, cause: Cause, most: int) -> None:
    style = "bold red" if StatusClass.of(cause.status) is StatusClass.FAILED else "bold yellow"
    title = f"{counted(len(cause.outcomes), 'job')}: {one_line(cause.status)}"
    console.print(Text.assemble("\n", (title, style), f"  {one_line(cause.reason)}".rstrip()))
    shown = () if never_ran(cause) else cause.outcomes[:most]
    for outcome in shown:
        _show_job(console, summary, outcome, cause)
    if rest := cause.outcomes[len(shown) :]:
        lead = f"{len(rest):,} more: " if shown else ""
        console.print(Text(f"  - {lead}{one_line(model_names(rest), 600)}"))
    if not shown:
        _show_fact(console, "run", summary.commands.next_for(cause.outcomes[0]))


def _show_job(console: Console, summary: Summary, outcome: Outcome, cause: Cause) -> None:
    result, remark = outcome.result, summary.remark(outcome)
    place = one_line(summary.label(outcome.job.config)) + (f" ({remark})" if remark else "")
    console.print(Text.assemble("  - ", (one_line(outcome.job.model), "bold"), "  ", place))
    log = log_path(summary.gate_report.run, result)
    _show_fact(console, "why", one_line(result.reason) if result.reason != cause.reason else "")
    _show_fact(console, "log", one_line(shown_path(log), 4096) if log else "")
    _show_fact(console, "run", summary.commands.next_for(outcome))


def _show_fact(console: Console, name: str, text: str) -> None:
    if text:
        console.print(Text.assemble((f"    {name}: ", "dim"), (text, "cyan" if name == "run" else "")))


def _show_lines(console: Console, title: str, lines: Sequence[Line]) -> None:
    if not lines:
        return
    console.print(Text(f"\n{title}", "bold"))
    shown = lines[:LINES_SHOWN]
    width = max(len(line.tag) for line in shown)
    for line in shown:
        text = one_line(joined(": ", line.about, line.detail), 1000)
        console.print(Text.assemble("  ", (line.tag.ljust(width), _STYLES[line.tone]), "  ", text))
    if len(lines) > len(shown):
        console.print(Text(f"  and {len(lines) - len(shown):,} more; --json gives them all"))


def _table(summary: Summary) -> Table:
    headings, *rows = summary.table()
    table = Table(box=None, pad_edge=False)
    for position, (heading, _) in enumerate(headings):
        table.add_column(Text(one_line(heading)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(text), _STYLES[tone]) for text, tone in row))
    return table
