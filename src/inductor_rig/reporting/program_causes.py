"""The causes of a run of random programs, with which its reports begin, and their reproducers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.gates.programs import judged_causes
from inductor_rig.analysis.program_causes import FOLDER, FoundCause
from inductor_rig.files import write_atomically
from inductor_rig.reporting.blocks import Block, Fact, Heading, Paragraph, Subject
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.text import counted, joined

_CAUSES_SHOWN = 40
_LINES_SHOWN = 20


@dataclass(frozen=True)
class CauseEntry:
    """One cause, as the screen, the Markdown and the page all word it."""

    name: str
    is_new: bool
    place: str
    description: str
    facts: list[Fact]
    code: str
    reproducer: Path | None
    stack: str
    """One on which it was found."""


def cause_entries(gate_report: GateReport) -> list[CauseEntry]:
    return [_entry(gate_report, *pair) for pair in judged_causes(gate_report.run, gate_report.changes)]


def _entry(gate_report: GateReport, found: FoundCause, is_new: bool) -> CauseEntry:
    cause, reproducer = found.cause, found.reproducer_in(gate_report.run.path)
    is_matrix = len({config.stack for config in gate_report.run.by_config}) > 1
    stacks = sorted({outcome.job.config.stack for outcome in found.outcomes}) if is_matrix else []
    facts = {
        "what": cause.description,
        "stage": cause.stage,
        "kernel": ", ".join(cause.kernels),
        "stacks": ", ".join(stacks),
        "job": found.outcomes[0].job.model,
        "script": "" if reproducer else "none, as no script showed the fault in a new process",
    }
    place = joined(", ", "new" if is_new else "known", cause.status, counted(found.programs, "program"))
    shown = [Fact(name, text) for name, text in facts.items() if text]
    stack = found.outcomes[0].job.config.stack
    return CauseEntry(cause.name, is_new, place, cause.description, shown, cause.code, reproducer, stack)


def cause_blocks(gate_report: GateReport) -> Iterator[Block]:
    """The new causes in full, and a line or two for each known one."""
    entries = cause_entries(gate_report)
    if entries:
        yield Heading(f"Causes: {sum(entry.is_new for entry in entries):,} new of {len(entries):,}")
    for entry in entries[:_CAUSES_SHOWN]:
        lines = entry.code.splitlines()[:_LINES_SHOWN]
        code = [Fact("" if index else "code", line, verbatim=True) for index, line in enumerate(lines)]
        script = [Fact("script", shown_path(entry.reproducer), verbatim=True)] if entry.reproducer else []
        yield Subject(entry.name, entry.place, [*entry.facts, *code, *script] if entry.is_new else script)
    if len(entries) > _CAUSES_SHOWN:
        yield Paragraph(f"And {len(entries) - _CAUSES_SHOWN:,} more, in report.html and with --json.")


def write_reproducers(gate_report: GateReport, folder: Path) -> None:
    for found, _ in judged_causes(gate_report.run, gate_report.changes):
        if found.cause.reproducer:
            write_atomically(folder / FOLDER / found.file_name, found.cause.reproducer)
