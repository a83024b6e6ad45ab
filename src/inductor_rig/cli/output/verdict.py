"""The final screen of a run, which ends with its verdict."""

import textwrap

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.cli.output.screen import WIDTH, show, wrapped_lines
from inductor_rig.reporting.blocks import Cell, Paragraph
from inductor_rig.reporting.findings import StoredFindings
from inductor_rig.reporting.last_screen import next_step, reminder
from inductor_rig.reporting.run_layout import report_blocks
from inductor_rig.reporting.summary_model import Summary
from inductor_rig.reporting.text import one_line

_HEIGHT = 24
"""The lines of a small terminal. A report with more repeats what failed at its end."""


def show_gate_report(gate_report: GateReport) -> None:
    summary = Summary(gate_report)
    findings = StoredFindings(summary)
    report = wrapped_lines(report_blocks(summary, findings))
    ending = wrapped_lines([*next_step(summary, findings), _verdict(summary)])
    if len(report) + len(ending) > _HEIGHT:
        report += wrapped_lines(reminder(summary))
    show([*report, *ending])


def _verdict(summary: Summary) -> Paragraph:
    """The last line, which says why in as much detail as it has room for."""
    lead = Cell(f"{summary.gate_report.verdict.upper()}:", summary.tone)
    if not summary.why:
        return Paragraph(f"{summary.headline}.", lead)
    room, worst = WIDTH - len(lead.text) - 1, one_line(summary.brief_why)
    wordings = [f"{summary.headline}. Why: {summary.why}."]
    # One configuration's count would be taken for the whole run's.
    if len(summary.gate_report.totals) == 1 or not summary.is_failing_by_count:
        wordings.append(f"{summary.headline}. Why: {worst}.")
    if summary.is_failing_by_count:
        wordings.append(f"{summary.headline}.")
    briefest = f"{summary.passes}. Why: {worst}."
    wordings.append(textwrap.shorten(briefest, room, placeholder=" …", break_on_hyphens=False))
    return Paragraph(next(text for text in wordings if len(text) <= room), lead)
