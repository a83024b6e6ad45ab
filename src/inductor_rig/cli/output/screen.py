"""Blocks on a terminal or in a log.

Blocks are wrapped between words. A command or a path stays whole, so that it can be copied.
No text is read as markup.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import assert_never

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from inductor_rig.reporting.blocks import Block, Cell, Heading, Listing, Paragraph, Subject, Table, toned_row
from inductor_rig.reporting.text import joined, one_line, printable

STYLES = {"passed": "green", "failed": "red", "missing": "yellow", "neutral": ""}
WIDTH = 100
_LONGEST_LINE = 2000
_NARROWEST_COLUMN = 12
_GAP = "  "


def show_blocks(blocks: Iterable[Block]) -> None:
    show(wrapped_lines(blocks))


def wrapped_lines(blocks: Iterable[Block]) -> list[Text]:
    return [line for block in blocks for line in lines_of(block, WIDTH)]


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


def aligned(
    rows: Sequence[Sequence[Cell]], headings: Sequence[str] = (), indent: int = 1, width: int | None = None
) -> list[Text]:
    """The rows in columns, with figures to the right. The widest columns are wrapped to fit `width`."""
    if not rows:
        return []
    table = [[styled(cell.text, STYLES[cell.tone]) for cell in row] for row in rows]
    is_figure = [_holds_figures(column) for column in zip(*rows, strict=True)]
    if headings:
        table.insert(0, [styled(heading, "dim") for heading in headings])
    if width:
        table = _fitted(table, width - 2 * indent)
    for index, column in enumerate(zip(*table, strict=True)):
        widest = _widest(column)
        for cell in column:
            cell.align("right" if index and is_figure[index] else "left", widest)
    lines = [Text("  " * indent) + Text(_GAP).join(row) for row in table]
    for line in lines:
        line.rstrip()
    return lines


def _widest(column: Iterable[Text]) -> int:
    return max(cell_len(cell.plain) for cell in column)


def _fitted(table: Sequence[Sequence[Text]], width: int) -> list[list[Text]]:
    """The table with more rows, in which its long cells go on."""
    widths = [_widest(column) for column in zip(*table, strict=True)]
    room = width - len(_GAP) * (len(widths) - 1)
    limits = range(room, _NARROWEST_COLUMN, -1)
    limit = next((n for n in limits if sum(min(each, n) for each in widths) <= room), _NARROWEST_COLUMN)
    return [
        [piece or Text() for piece in pieces]
        for row in table
        for pieces in zip_longest(*(_pieces(cell, limit) for cell in row))
    ]


def _pieces(text: Text, width: int) -> list[Text]:
    """`text` cut into lines at its spaces, so that a name or a path stays whole."""
    lines, start = [], 0
    for line in textwrap.wrap(text.plain, width, break_long_words=False, break_on_hyphens=False):
        start = text.plain.index(line, start)
        lines.append(text[start : start + len(line)])
        start += len(line)
    return lines or [Text()]


def _hanging(label: Text, text: Text, width: int | None) -> Iterator[Text]:
    """`text` after `label`, and its further lines below its first. A very long name starts further left."""
    if not width:
        yield label + text
        return
    first, *rest = _pieces(text, width - len(label))
    yield label + first
    yield from (Text(" " * min(len(label), width - len(line))) + line for line in rest)


def lines_of(block: Block, width: int | None = None) -> Iterator[Text]:
    match block:
        case Heading():
            yield Text()
            yield from _hanging(Text(), styled(block.text, "bold"), width)
        case Paragraph():
            yield Text()
            yield from _paragraph(block, width)
        case Table():
            if block.rows:
                yield Text()
                yield from aligned(block.rows, block.headings, 0, width)
        case Listing():
            rows = [
                [Cell(entry.tag, entry.tone), Cell(joined(": ", entry.about, entry.detail))]
                for entry in block.entries
            ]
            yield from aligned(rows, width=width)
        case Subject():
            yield from _subject(block, width)
        case _:
            assert_never(block)


def _holds_figures(column: Sequence[Cell]) -> bool:
    """Whether every cell is empty, or short and starts like a number."""
    return all(not cell.text or (cell.text[0] in "+-0123456789" and len(cell.text) <= 32) for cell in column)


def _paragraph(paragraph: Paragraph, width: int | None) -> Iterator[Text]:
    parts = [styled(paragraph.lead.text, f"bold {STYLES[paragraph.lead.tone]}")] if paragraph.lead else []
    if paragraph.text:
        parts.append(styled(paragraph.text))
    yield from _hanging(Text(), Text(" ").join(parts), width)
    for command in paragraph.commands:
        yield Text("  ") + _verbatim(command)


def _subject(subject: Subject, width: int | None) -> Iterator[Text]:
    title = Text(_GAP).join(filter(None, [styled(subject.title, "bold"), styled(subject.place)]))
    yield from _hanging(Text("  - "), title, width)
    longest = max((len(fact.name) for fact in subject.facts), default=0) + 1
    for fact in subject.facts:
        name = f"{one_line(fact.name)}:" if fact.name else ""
        label = Text.assemble("    ", (name.ljust(longest), "dim"), " ")
        if fact.verbatim:
            yield label + _verbatim(fact.text)
        else:
            yield from _hanging(label, styled(fact.text), width)


def _verbatim(text: str) -> Text:
    return Text(printable(text).replace("\n", " "), "cyan")
