"""The parts of which a report is made. The screen and Markdown each have one renderer for them.

All of their text may come from outside, so a renderer escapes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Tone = Literal["passed", "failed", "missing", "neutral"]


class Cell(NamedTuple):
    text: str
    tone: Tone = "neutral"


class Fact(NamedTuple):
    """A named value, such as a job's log."""

    name: str
    text: str
    verbatim: bool = False
    """It is a command or a path, which must be copied in one piece."""


@dataclass(frozen=True)
class ListingEntry:
    """One entry of a listing: `tag` says in a word or two what kind it is."""

    tone: Tone
    tag: str
    subject: str
    detail: str
    place: str = ""

    @property
    def about(self) -> str:
        return f"{self.subject} ({self.place})" if self.place else self.subject


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: Cell | None = None
    """A few words that go before it and stand out."""
    commands: Sequence[str] = ()
    """What it tells the reader to run."""


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Listing:
    entries: Sequence[ListingEntry]


@dataclass(frozen=True)
class Subject:
    """A job or a finding, with what there is to know about it."""

    title: str
    place: str = ""
    facts: Sequence[Fact] = ()


Block = Heading | Paragraph | Table | Listing | Subject


def toned_row(texts: Sequence[str], tone: Tone = "neutral") -> list[Cell]:
    """A table's row, all in one tone."""
    return [Cell(text, tone) for text in texts]


def plain_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """A table in which no cell has a tone."""
    return Table(headings, [toned_row(row) for row in rows])
