"""Lines and columns of plain text, for output that must stay whole in a log."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from inductor_rig.analysis.compare import StackChange
from inductor_rig.reporting.text import one_line

STYLES = {
    "slower": "red",
    "larger": "red",
    "broke": "red",
    "faster": "green",
    "smaller": "green",
    "fixed": "green",
}

Line = tuple[str, str]
"""Text and its style. It is never read as markup, since names come from outside files."""


def show(lines: Iterable[Line]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for text, style in lines:
        # A job in the C locale cannot print every model's name, which is no reason to stop.
        console.print(Text(text.encode(console.encoding, "replace").decode(console.encoding), style))


def styled(text: str, style: str = "", indent: int = 0) -> Line:
    return "  " * indent + one_line(text, 2000), style


def aligned(rows: Sequence[tuple[Sequence[str], str]], indent: int = 1) -> list[Line]:
    """Columns that stay whole however narrow the terminal or the log is. Figures go to the right."""
    table = [[one_line(cell) for cell in cells] for cells, _ in rows]
    columns = list(zip(*table, strict=True))
    pads = [
        (str.rjust if column[-1][:1] in "+-0123456789" and index else str.ljust, max(map(len, column)))
        for index, column in enumerate(columns)
    ]
    texts = (
        "  ".join(pad(cell, width) for cell, (pad, width) in zip(cells, pads, strict=True)) for cells in table
    )
    return [("  " * indent + text.rstrip(), style) for text, (_, style) in zip(texts, rows, strict=True)]


def percent(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.1f}x" if ratio >= 3 else f"{ratio - 1:+.1%}"


def amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:,.0f} {unit}" if value >= 1000 else f"{value:.4g} {unit}"


def stack_lines(changes: Sequence[StackChange], indent: int) -> list[Line]:
    return [
        styled(f"{c.component}: {c.before or 'none'} -> {c.after or 'none'}", "cyan", indent) for c in changes
    ]
