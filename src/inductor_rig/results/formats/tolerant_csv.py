"""Delimited text as it comes back from spreadsheets and editors."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text

# A spreadsheet's error values, such as #N/A and #REF!, start with the same sign.
_COMMENT = re.compile(r'[ \t"]*#(?!N/A\b|[A-Z/0]+[!?])')

_DELIMITERS = ",;\t|"
_SAMPLE = 2048
"""Characters that the delimiter is told from."""
# A mark before exactly three digits may group thousands, so only other numbers tell the decimal mark.
_DECIMAL = re.compile(r"-?(?:0([.,])\d+|[\d.,' ]*\d([.,])(?:\d{1,2}|\d{4,})|\d+[.,]\d{3}([.,])\d+)")
_GROUPING = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
_ACTIVE = re.compile(r"'*\s*[=+\-@#]")
# Unicode has a picture for each control character, such as \u241b for the escape.
_PICTURES = {code: 0x2400 + code for code in range(0x20)} | {0x7F: 0x2421}
_FENCE = "\u2422"
"""The blank symbol. It stands outside a cell's own first or last space, which reading would strip."""
_OUTER_SPACE = re.compile(r"^(?=\s)|(?<=\s)\Z")
_CONTROLS = {picture: code for code, picture in _PICTURES.items()} | {ord(_FENCE): None}
_PICTURE = re.compile("[\u2400-\u241f\u2421\u2422]")


def guarded(cell: str) -> str:
    """One line that no spreadsheet runs as a formula and no terminal obeys. `CsvTable` reads it back."""
    if not cell.isprintable():
        cell = cell.translate(_PICTURES)
    if _ACTIVE.match(cell):
        cell = f"'{cell}"
    return cell if cell == cell.strip() else _OUTER_SPACE.sub(_FENCE, cell)


def _unguarded(cell: str) -> str:
    if cell.startswith("'") and _ACTIVE.match(cell, 1):
        cell = cell[1:]
    return cell.translate(_CONTROLS)


class CsvTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Files joined with `cat` keep their byte-order marks.
        text = read_text(path, limits.CSV).replace("\ufeff", "").replace("\u200b", "")
        if text.count("\n") > limits.CSV_LINES:
            raise InputError(f"{path} has more than {limits.CSV_LINES:,} lines.", "Is it the right file?")
        self._delimiter = _delimiter(text)
        self._plain = self._delimiter == "," and '"' not in text
        self.comments: list[tuple[int, str]] = []
        self.rows = list(self._split(text))
        """Line number and cells, without blank rows, `#` comments, stray spaces and empty last cells."""

    def _split(self, text: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(self._without_comments(text), delimiter=self._delimiter, skipinitialspace=True)
        has_guards = "'" in text or _PICTURE.search(text)
        line = 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if has_guards:
                    cells = list(map(_unguarded, cells))
                while cells and not cells[-1]:
                    cells.pop()
                if reader.line_num > line and any(self._delimiter in c.partition("\n")[2] for c in cells):
                    raise self.error(line, "a quote is never closed", "Close or remove it.")
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, str(error), "Look for a quote that is never closed.") from error

    def _without_comments(self, text: str) -> Iterator[str]:
        # Comments go first, as a lone quote in one would swallow the rows below it.
        for number, line in enumerate(io.StringIO(text), 1):
            if _COMMENT.match(line):
                self.comments.append((number, line.strip(f' \t\n"{self._delimiter}')))
                line = "\n"
            yield line

    def error(self, line: int, cause: str, remedy: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}.", remedy)

    def number(self, cell: str, line: int) -> float | None:
        """The number in a cell, or None if it holds none."""
        if not self._plain:
            cell = self._respelled(cell, line)
        try:
            return float(cell)
        except ValueError:
            return None

    def count(self, cell: str, line: int) -> float | None:
        """As `number`, where there are no decimals and so a mark can only group thousands."""
        grouped = not cell.isdecimal() and re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", cell)
        # A column of counts formatted with three decimals is told by the file's other numbers.
        if grouped and grouped[1][0] not in self._decimal_marks:
            return float(re.sub("[.,]", "", cell))
        return self.number(cell, line)

    def _respelled(self, cell: str, line: int) -> str:
        cell = _GROUPING.sub("", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
        if grouped := re.fullmatch(r"-?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*", cell):
            marks = self._decimal_marks or {"," if self._delimiter == ";" and grouped[1] == "," else ""}
            if grouped[1] == "," and marks == {""}:
                raise self.error(line, f"{cell!r} may be a decimal or thousands", "Use a decimal point.")
            if marks != {""} and grouped[1] not in marks:
                return cell.replace(grouped[1], "")
        if cell.rfind(",") > cell.rfind("."):
            return cell.replace(".", "").replace(",", ".")
        return cell.replace(",", "")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        numbers = (_DECIMAL.fullmatch(cell) for _, cells in self.rows for cell in cells)
        return {mark for number in numbers if number for mark in number.groups() if mark}


def _delimiter(text: str) -> str:
    rows = (line for line in io.StringIO(text) if not _COMMENT.match(line))
    sample = "".join(islice(rows, 20))[:_SAMPLE]
    # Detection takes longer than reading the file, and a history has hundreds.
    # Under the header that `accept` writes, any other mark is a part of some test's name.
    if set(_DELIMITERS).intersection(sample) <= {","} or sample.startswith("name,status,"):
        return ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=list(_DELIMITERS))
    return (dialect and dialect.delimiter) or ","
