"""Blocks as Markdown, in which outside text stays text on GitHub."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from inductor_rig.reporting.blocks import Block, Cell, Fact, Heading, Listing, Paragraph, Subject, Table
from inductor_rig.reporting.text import joined, one_line, printable

ROWS_SHOWN = 100
MARKS = {"passed": "✅ ", "failed": "❌ ", "missing": "⚠️ ", "neutral": ""}

# An underscore inside a word means nothing to Markdown, and most names here have one.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")
_LIST_DASH = re.compile(r"^[-+](?![\d.])")
_WORD = re.compile(r"([^\s|`]+)")
# GitHub finds mentions, references and emoji after Markdown has removed the backslashes, but never in code.
_LIVE_ON_GITHUB = re.compile(r"@\w|#\d|\bGH-\d|:[\w+-]+:", re.IGNORECASE)


def rendered(blocks: Iterable[Block]) -> Iterator[str]:
    """The pieces of Markdown, which go between empty lines."""
    for block in blocks:
        match block:
            case Heading():
                yield f"### {escaped(block.text)}"
            case Paragraph():
                lead = f"**{escaped(block.lead.text)}**" if block.lead else ""
                yield "<br>".join([joined(" ", lead, escaped(block.text)), *map(code, block.commands)])
            case Table():
                yield from _table(block.headings, block.rows)
            case Listing():
                rows = [
                    [Cell(entry.tag, entry.tone), Cell(entry.about), Cell(entry.detail)]
                    for entry in block.entries
                ]
                yield from _table(["", "About", "Detail"], rows)
            case Subject():
                place = f" ({escaped(block.place)})" if block.place else ""
                yield "<br>".join([f"- {escaped(block.title)}{place}", *map(_fact, block.facts)])
            case _:
                assert_never(block)


def table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    """A table of plain text, or nothing if it has no rows."""
    return _table(headings, [[Cell(text) for text in row] for row in rows])


def escaped(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown or GitHub would act on."""
    parts = _WORD.split(one_line(text, 1000))
    line = "".join(
        code(part) if _LIVE_ON_GITHUB.search(part) else _SPECIAL.sub(r"\\\g<0>", part) for part in parts
    )
    return _LIST_NUMBER.sub(r"\g<0>\\", _LIST_DASH.sub(r"\\\g<0>", line))


def code(text: str) -> str:
    """`text` as code within a line."""
    line = printable(text).replace("\n", " ")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def _fact(fact: Fact) -> str:
    return joined(": ", escaped(fact.name), code(fact.text) if fact.verbatim else escaped(fact.text))


def _table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[str]:
    if not rows:
        return
    lines = [[escaped(heading) for heading in headings], ["---"] * len(headings)]
    lines += [[MARKS[cell.tone] + escaped(cell.text) for cell in row] for row in rows[:ROWS_SHOWN]]
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if len(rows) > ROWS_SHOWN:
        yield f"And {len(rows) - ROWS_SHOWN:,} more."
