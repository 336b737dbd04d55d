"""Rows of cells, from strict CSV or from the sheets of an Excel workbook."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from attest.core.common import limits
from attest.core.common.errors import LIMIT_EXCEEDED, InputError
from attest.readers.report_file import ReportFile

HEADER_WITHIN = 50

_LINE = re.compile(r".*\n|.+")
_MARKDOWN_RULE = re.compile(r"\|[ :]*-")
# A title may open with a bracket, as "[draft] counts" does. JSON goes on with a quote.
_JSON = re.compile(r'[\s\[]*[{\[]\s*"')
_SHORTEN = "Close any quote that is left open there, or leave out the columns of long text."


class Sheet(Protocol):
    """A CSV file, or one sheet of a workbook. Its lines are numbered from 1."""

    @property
    def name(self) -> str:
        """The file and the sheet, for a message."""

    @property
    def title(self) -> str | None:
        """What a workbook calls it. None for CSV."""

    @property
    def delimiters(self) -> str:
        """The characters that may part its cells."""

    def top(self, delimiter: str) -> Sequence[Sequence[str]]:
        """The cells of each line that may be the header."""

    def rows(self, start: int, delimiter: str) -> Iterator[tuple[int, int, Sequence[str]]]:
        """The first line, the last line and the cells of each row from the line `start` on."""


@dataclass(frozen=True)
class Csv:
    """Delimited text."""

    source: ReportFile
    title = None
    delimiters = ",;\t|"

    @property
    def name(self) -> str:
        """The file."""
        return self.source.name

    def top(self, delimiter: str) -> list[list[str]]:
        """Each line is parsed by itself, since a title need not be valid CSV."""
        text = self.source.head_text
        if _JSON.match(text):
            return []
        lines = list(islice(_LINE.finditer(text), HEADER_WITHIN))
        inside = self._inside_cells([line[0] for line in lines], delimiter)
        return [
            # A table that a tool printed in its log has a rule under its header.
            []
            if at in inside or _MARKDOWN_RULE.match(text, line.end())
            else next(csv.reader([line[0]], delimiter=delimiter, skipinitialspace=True))
            for at, line in enumerate(lines)
        ]

    def _inside_cells(self, lines: list[str], delimiter: str) -> set[int]:
        """The places of the lines in which `delimiter` is only the text of a cell.

        That is known where the file opens with a table: a header, and rows that are as wide.
        """
        own = max(self.delimiters, key="".join(lines[:1]).count)
        reader = csv.reader(lines, delimiter=own, skipinitialspace=True)
        width, rows, start, inside = len(next(reader, ())), 0, reader.line_num, set[int]()
        for cells in reader if width > 1 else ():
            # The last row may go on beyond these lines.
            if len(cells) != width and (not rows or reader.line_num < len(lines)):
                break
            inside.update(range(start + (delimiter == own), reader.line_num))
            rows, start = rows + 1, reader.line_num
        return inside if rows > 1 and not any(d in lines[0] for d in {delimiter} - {own}) else set()

    def rows(self, start: int, delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
        """Text that is not valid CSV raises, with the line on which its row begins."""
        text, first, length = self.source.text, start, 0
        limits.check_count(self.name, text.count("\n"), limits.TABLE_LINES, "lines")

        def lines() -> Iterator[str]:
            nonlocal length
            for line in islice(_LINE.finditer(text), start - 1, None):
                if (length := length + line.end() - line.start()) > limits.ROW_CHARACTERS:
                    row = f"The row at line {first} of {self.name}"
                    limits.check_count(row, length, limits.ROW_CHARACTERS, "characters", _SHORTEN)
                yield line[0]

        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                last = start + reader.line_num - 1
                yield first, last, cells
                first, length = last + 1, 0
        except csv.Error as error:
            raise invalid_csv(f"{self.name}, line {first}", error) from None


def invalid_csv(place: str, error: csv.Error) -> InputError:
    """The error for text that the csv module refused."""
    if "field limit" in str(error):
        most = csv.field_size_limit()
        return InputError(
            f"{place}: a cell is over the limit of {most:,} characters.", _SHORTEN, LIMIT_EXCEEDED
        )
    return InputError(
        f"{place}: an open quote is not closed at the end of its cell ({error}).",
        'Close it just before the next separator. Inside a quoted cell, write a quote as "".',
    )
