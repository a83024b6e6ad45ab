"""Blocks on a terminal or in a log.

Lines are left for the terminal to wrap, so that a command can be copied in one piece.
No text is read as markup.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inductor_rig.reporting.blocks import Block, Cell, Heading, Listing, Paragraph, Subject, Table, toned_row
from inductor_rig.reporting.text import joined, one_line, printable

STYLES = {"passed": "green", "failed": "red", "missing": "yellow", "neutral": ""}
_LONGEST_LINE = 2000


def show_blocks(blocks: Iterable[Block]) -> None:
    show(line for block in blocks for line in lines_of(block))


def show_table(rows: Sequence[Sequence[str]], headings: Sequence[str] = ()) -> None:
    show(aligned([toned_row(row) for row in rows], headings, indent=0))


def show(lines: Iterable[Text]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        # A name that the locale cannot spell must not cost the command its exit code.
        line.plain = line.plain.encode(console.encoding, "replace").decode(console.encoding)
        console.print(line)


def styled(text: str, style: str = "", indent: int = 0) -> Text:
    """One line."""
    return Text("  " * indent + one_line(text, _LONGEST_LINE), style)


def aligned(rows: Sequence[Sequence[Cell]], headings: Sequence[str] = (), indent: int = 1) -> list[Text]:
    """A line for each row, in columns that stay whole on a narrow screen. Figures go to the right."""
    if not rows:
        return []
    table = [[styled(cell.text, STYLES[cell.tone]) for cell in row] for row in rows]
    is_figure = [_holds_figures(column) for column in zip(*rows, strict=True)]
    if headings:
        table.insert(0, [styled(heading, "dim") for heading in headings])
    for index, column in enumerate(zip(*table, strict=True)):
        width = max(cell_len(cell.plain) for cell in column)
        for cell in column:
            cell.align("right" if index and is_figure[index] else "left", width)
    lines = [Text("  " * indent) + Text("  ").join(row) for row in table]
    for line in lines:
        line.rstrip()
    return lines


def lines_of(block: Block) -> Iterator[Text]:
    match block:
        case Heading():
            yield Text()
            yield styled(block.text, "bold")
        case Paragraph():
            yield Text()
            yield from _paragraph(block)
        case Table():
            if block.rows:
                yield Text()
                yield from aligned(block.rows, block.headings, indent=0)
        case Listing():
            rows = [
                [Cell(entry.tag, entry.tone), Cell(joined(": ", entry.about, entry.detail))]
                for entry in block.entries
            ]
            yield from aligned(rows)
        case Subject():
            yield from _item(block)
        case _:
            assert_never(block)


def _holds_figures(column: Sequence[Cell]) -> bool:
    """Whether every cell is empty, or short and starts like a number."""
    return all(not cell.text or (cell.text[0] in "+-0123456789" and len(cell.text) <= 32) for cell in column)


def _paragraph(paragraph: Paragraph) -> Iterator[Text]:
    parts = [styled(paragraph.lead.text, f"bold {STYLES[paragraph.lead.tone]}")] if paragraph.lead else []
    if paragraph.text:
        parts.append(styled(paragraph.text))
    yield Text(" ").join(parts)
    for command in paragraph.commands:
        yield Text("  ") + _verbatim(command)


def _item(item: Subject) -> Iterator[Text]:
    title = Text("  - ") + styled(item.title, "bold")
    yield title + Text("  ") + styled(item.place) if item.place else title
    width = max((len(fact.name) for fact in item.facts), default=0) + 1
    for fact in item.facts:
        name = f"{fact.name}:" if fact.name else ""
        value = _verbatim(fact.text) if fact.verbatim else styled(fact.text)
        yield Text.assemble("    ", (name.ljust(width), "dim"), " ", value)


def _verbatim(text: str) -> Text:
    return Text(printable(text).replace("\n", " "), "cyan")
