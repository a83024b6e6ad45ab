"""The report of a run as blocks, for the screen and for `summary.md`. What needs attention comes first."""

from collections.abc import Iterator, Sequence

from inductor_rig.analysis.causes import Cause
from inductor_rig.analysis.stack_facts import main_versions, toolchain_facts
from inductor_rig.reporting import kernel_table
from inductor_rig.reporting.blocks import (
    Block,
    Cell,
    Fact,
    Heading,
    Listing,
    ListingEntry,
    Paragraph,
    Subject,
    Tone,
    plain_table,
)
from inductor_rig.reporting.comparisons import stack_differences
from inductor_rig.reporting.findings import Explained, StoredFindings
from inductor_rig.reporting.last_screen import next_step
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.miscompiles import miscompile_sections
from inductor_rig.reporting.program_causes import cause_blocks
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.slowdowns import WHY_SLOWER, slowdown_entries
from inductor_rig.reporting.summary_model import Summary, config_label, model_names, never_ran
from inductor_rig.reporting.text import counted, joined, printable
from inductor_rig.results.records import Outcome, StatusClass

CAUSES_SHOWN = 20
JOBS_SHOWN = 24
"""How many failed jobs are shown in full. The causes share them, but each gets `JOBS_PER_CAUSE`."""
JOBS_PER_CAUSE = 2
ROWS_SHOWN = 60
_LINES_OF_VALUES = 4
_NAMES_OF_UNRUN = 4


def run_blocks(summary: Summary) -> Iterator[Block]:
    """Everything but the verdict, which is last on the screen and first in Markdown."""
    findings = StoredFindings(summary)
    yield from report_blocks(summary, findings)
    yield from next_step(summary, findings)


def report_blocks(summary: Summary, findings: StoredFindings) -> Iterator[Block]:
    """Everything but the verdict and the next step."""
    gate_report = summary.gate_report
    for title, rows in kernel_table.last_shapes(gate_report.run):
        yield Heading(f"{title} (all of it: {kernel_table.NAME})")
        yield plain_table(kernel_table.HEADINGS, rows[:ROWS_SHOWN])
    yield from cause_blocks(gate_report)
    yield from _failures(summary)
    for title, entries in miscompile_sections(gate_report.run).items():
        yield from _section(title, entries)
    yield from _section("What is new", summary.news)
    yield summary.table()
    yield from _what_ran(summary)
    yield from _section("Gates", summary.gates_beside_totals)
    for title, entries in stack_differences(gate_report.run).items():
        yield from _section(title, entries)
    yield from _section(WHY_SLOWER, slowdown_entries(gate_report))
    yield from _section("Notes", [ListingEntry("neutral", "note", "", note) for note in summary.notes])
    yield from _findings(findings, summary.is_matrix)
    is_next_step = any(summary.accept_line in step.commands for step in next_step(summary, findings))
    if summary.accept_line and not is_next_step:
        yield Paragraph(summary.accept_offer, commands=[summary.accept_line])


def finding_item(cause: Explained, is_matrix: bool) -> Subject:
    """What `explain` found out about one cause, with the files that it wrote."""
    facts = [Fact(name, text) for name, text in cause.facts]
    for index, line in enumerate(printable(cause.values).splitlines()[:_LINES_OF_VALUES]):
        facts.append(Fact("" if index else "what", line))
    facts += [Fact(name, shown_path(path), verbatim=True) for name, path in cause.files]
    finding = cause.finding
    return Subject(finding.model, f"{config_label(finding.config, is_matrix)}: {finding.status}", facts)


def _what_ran(summary: Summary) -> Iterator[Block]:
    """The main versions, the host's toolchain and the audit. Compiler variables are among the notes."""
    run = summary.gate_report.run
    # A matrix lists what differs between its stacks in a section of its own.
    facts = list(map(main_versions, run.stacks[:1]))
    facts += [f"{name}: {value}" for name, value in toolchain_facts(run).items()]
    if text := joined(". ", "; ".join(facts), summary.audit):
        yield Paragraph(f"{text}.")


def _section(title: str, entries: Sequence[ListingEntry]) -> Iterator[Block]:
    if entries:
        yield Heading(title)
        yield Listing(entries[:ROWS_SHOWN])
    if len(entries) > ROWS_SHOWN:
        yield Paragraph(f"And {len(entries) - ROWS_SHOWN:,} more, in report.html and with --json.")


def _failures(summary: Summary) -> Iterator[Block]:
    causes = summary.causes[:CAUSES_SHOWN]
    for cause in causes:
        yield from _cause(summary, cause, max(JOBS_PER_CAUSE, JOBS_SHOWN // len(causes)))
    if rest := [outcome for cause in summary.causes[CAUSES_SHOWN:] for outcome in cause.outcomes]:
        yield Paragraph(f"{counted(len(rest), 'job')} with other causes: {model_names(rest)}")


def _cause(summary: Summary, cause: Cause, most_jobs: int) -> Iterator[Block]:
    tone: Tone = "failed" if StatusClass.of(cause.status) is StatusClass.FAILED else "missing"
    lead = f"{counted(len(cause.outcomes), 'job')}: {cause.status}"
    yield Paragraph(cause.reason, Cell(f"{lead}:" if cause.reason else lead, tone))
    if never_ran(cause):
        yield Subject(
            model_names(cause.outcomes, _NAMES_OF_UNRUN),
            facts=list(_next_command(summary, cause.outcomes[0])),
        )
        return
    for outcome in cause.outcomes[:most_jobs]:
        yield _job(summary, outcome, cause)
    if rest := cause.outcomes[most_jobs:]:
        yield Subject(f"{len(rest):,} more: {model_names(rest)}")


def _job(summary: Summary, outcome: Outcome, cause: Cause) -> Subject:
    place = summary.label(outcome.job.config)
    if remark := summary.remark(outcome):
        place += f" ({remark})"
    result = outcome.result
    facts = []
    if result.reason and result.reason != cause.reason:
        facts.append(Fact("why", result.reason))
    if log := log_path(summary.gate_report.run, result):
        facts.append(Fact("log", shown_path(log), verbatim=True))
    return Subject(outcome.job.model, place, [*facts, *_next_command(summary, outcome)])


def _next_command(summary: Summary, outcome: Outcome) -> Iterator[Fact]:
    if command := summary.commands.next_for(outcome):
        yield Fact("run", command, verbatim=True)


def _findings(stored: StoredFindings, is_matrix: bool) -> Iterator[Block]:
    if stored.causes:
        yield Heading("Findings")
    yield from (finding_item(cause, is_matrix) for cause in stored.causes[:CAUSES_SHOWN])
    if len(stored.causes) > CAUSES_SHOWN:
        yield Paragraph(f"And {len(stored.causes) - CAUSES_SHOWN:,} more, in report.html.")
    for note in stored.notes[:ROWS_SHOWN]:
        yield Paragraph(note, Cell("note:"))
