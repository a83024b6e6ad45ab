"""`summary.md`, and GitHub's job summary."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from inductor_rig.analysis.causes import Cause
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.files import MIB
from inductor_rig.reporting import kernel_table
from inductor_rig.reporting.findings import OFFER, StoredFindings
from inductor_rig.reporting.slowdowns import WHY_SLOWER, slowdown_lines
from inductor_rig.reporting.stack_differences import stack_differences
from inductor_rig.reporting.summary_model import Line, Summary, model_names, never_ran
from inductor_rig.reporting.text import counted, joined, one_line

STEP_SUMMARY_LIMIT = MIB
"""GitHub drops the whole of a step's summary that is any larger."""
CAUSES_SHOWN = 30
JOBS_PER_CAUSE = 10
ROWS_SHOWN = 100

_MARKS = {"passed": "✅ ", "failed": "❌ ", "missing": "⚠️ ", "neutral": ""}
_CUT_SHORT = b"\n\n*Cut short here. The rest is in summary.md and report.html.*\n"
# An underscore inside a word means nothing to Markdown, and most names here have one.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?![\d.])")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")


def summary(gate_report: GateReport) -> str:
    summary = Summary(gate_report)
    headings, *rows = ([_MARKS[tone] + escaped(text) for text, tone in row] for row in summary.table())
    differences = stack_differences(gate_report.run)
    blocks = [
        f"## {_MARKS[summary.tone]}{gate_report.verdict.title()}: {summary.headline}",
        *_stacks(gate_report),
        *table(headings, rows),
        *_lines("What is new", summary.news),
        *(b for title, lines in differences.items() for b in _lines(escaped(title), lines)),
        *_lines(WHY_SLOWER, slowdown_lines(gate_report)),
        *_failures(summary),
        *_findings(StoredFindings(summary)),
        *_kernels(gate_report),
        *_lines("Gates", summary.gates),
        *(f"Note: {escaped(note)}" for note in summary.notes[:ROWS_SHOWN]),
    ]
    return "\n\n".join(blocks) + "\n"


def append_step_summary(gate_report: GateReport) -> None:
    """Add the summary to the file that `GITHUB_STEP_SUMMARY` names, if it is set, as far as there is room."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    content = f"\n{summary(gate_report)}".encode()
    try:
        with Path(path).open("ab") as file:
            room = STEP_SUMMARY_LIMIT - os.fstat(file.fileno()).st_size
            if len(content) > room:
                content = content[: max(room - len(_CUT_SHORT), 0)].rpartition(b"\n\n")[0] + _CUT_SHORT
            file.write(content if len(content) <= room else b"")
    except OSError as error:
        # The verdict must still reach the exit code.
        print(f"warning: cannot add to GITHUB_STEP_SUMMARY ({path}): {error.strerror}.", file=sys.stderr)


def _stacks(gate_report: GateReport) -> Iterator[str]:
    for stack in gate_report.run.stacks[:ROWS_SHOWN]:
        versions = ", ".join(f"{name} {version}" for name, version in stack.versions.items())
        yield f"Stack {_code(one_line(stack.name))}" + (f": {escaped(versions)}" if versions else "")


def _kernels(gate_report: GateReport) -> Iterator[str]:
    for title, rows in kernel_table.last_shapes(gate_report.run):
        yield f"### {escaped(title)}"
        yield from table(kernel_table.HEADINGS, [map(escaped, row) for row in rows])


def _failures(summary: Summary) -> Iterator[str]:
    if summary.causes:
        yield "### Failures"
    for cause in summary.causes[:CAUSES_SHOWN]:
        title = f"{counted(len(cause.outcomes), 'job')}: {escaped(cause.status)}"
        yield f"**{title}** {escaped(cause.reason)}".rstrip()
        yield "\n".join(_jobs(summary, cause))
    if rest := [outcome for cause in summary.causes[CAUSES_SHOWN:] for outcome in cause.outcomes]:
        yield f"{counted(len(rest), 'job')} with other causes: {escaped(model_names(rest))}"


def _findings(stored: StoredFindings) -> Iterator[str]:
    if stored.causes:
        yield "### Findings"
    for cause in stored.causes[:CAUSES_SHOWN]:
        yield f"**{escaped(cause.finding.model)}** ({escaped(cause.finding.config.label)})"
        facts = [(name, escaped(fact)) for name, fact in (*cause.facts, ("what", cause.values))]
        files = [
            (name, _code(one_line(str(path.relative_to(cause.run_folder))))) for name, path in cause.files
        ]
        yield "\n".join(f"- {name}: {fact}" for name, fact in (*facts, *files))
    if len(stored.causes) > CAUSES_SHOWN:
        yield f"And {len(stored.causes) - CAUSES_SHOWN:,} more."
    yield from (f"Note: {escaped(note)}" for note in stored.notes[:ROWS_SHOWN])
    if stored.offers:
        yield OFFER + "".join(map(_below, stored.offers))


def _jobs(summary: Summary, cause: Cause) -> Iterator[str]:
    shown = () if never_ran(cause) else cause.outcomes[:JOBS_PER_CAUSE]
    for outcome in shown:
        result = outcome.result
        reason = result.reason if result.reason != cause.reason else ""
        facts = joined("; ", summary.label(outcome.job.config), summary.remark(outcome), reason)
        yield f"- {escaped(outcome.job.model)} ({escaped(facts)})" + _below(
            summary.commands.next_for(outcome)
        )
    if rest := cause.outcomes[len(shown) :]:
        names = escaped(model_names(rest))
        yield (
            f"- {len(rest):,} more: {names}"
            if shown
            else f"- {names}{_below(summary.commands.next_for(rest[0]))}"
        )


def _below(command: str) -> str:
    return f"<br>{_code(command)}" if command else ""


def _lines(title: str, lines: Sequence[Line]) -> Iterator[str]:
    if lines:
        yield f"### {title}"
    rows = [[_MARKS[line.tone] + line.tag, escaped(line.about), escaped(line.detail)] for line in lines]
    yield from table(["", "About", "Detail"], rows)


def table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> Iterator[str]:
    if rows:
        shown = (headings, ["---"] * len(headings), *rows[:ROWS_SHOWN])
        yield "\n".join(f"| {' | '.join(row)} |" for row in shown)
    if len(rows) > ROWS_SHOWN:
        yield f"And {len(rows) - ROWS_SHOWN:,} more."


def escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _SPECIAL.sub(r"\\\g<0>", one_line(text, 600)))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
