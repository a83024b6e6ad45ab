"""Findings on the screen."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from inductor_rig.reporting.findings import OFFER, Explained, StoredFindings
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.text import one_line, printable

_LINES_OF_VALUES = 4
_CAUSES_SHOWN = 20


def show_stored_findings(console: Console, stored: StoredFindings) -> None:
    """For a run's final screen."""
    if stored.causes:
        console.print(Text("\nFindings", "bold"))
    show_findings(console, stored.causes[:_CAUSES_SHOWN])
    if hidden := len(stored.causes[_CAUSES_SHOWN:]):
        console.print(Text(f"\nAnd {hidden:,} more, in report.html."))
    for note in stored.notes:
        console.print(Text(f"\nnote: {one_line(note, 4096)}"))
    if stored.offers:
        console.print(Text.assemble(f"\n{OFFER}", *((f"\n  {each}", "cyan") for each in stored.offers)))


def show_findings(console: Console, causes: Sequence[Explained]) -> None:
    for cause in causes:
        finding = cause.finding
        place = one_line(f"{finding.config.label}: {finding.status}")
        console.print(Text.assemble("\n", (one_line(finding.model), "bold"), "  ", place))
        values = printable(cause.values).splitlines()[:_LINES_OF_VALUES]
        rows = [
            *cause.facts,
            *(("" if index else "what", line) for index, line in enumerate(values)),
            *((name, shown_path(path)) for name, path in cause.files),
        ]
        width = max(len(name) for name, _ in rows)
        for name, fact in rows:
            style = "bold" if name == "stage" else "cyan" if name in dict(cause.files) else ""
            console.print(
                Text.assemble("  ", (name.ljust(width), "dim"), "  ", (one_line(fact, 4096), style))
            )
