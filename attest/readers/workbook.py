"""The sheets of an Excel workbook, with each cell as the text that a CSV would hold."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.core.common.text import cause, shorten
from attest.readers.report_file import ReportFile
from attest.readers.shapes import whole
from attest.readers.sheets import HEADER_WITHIN

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,9})([0-9]{1,12})["']""")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_FEWER = "Delete the cells that lie far from the table, or save that sheet alone as CSV."


@dataclass(frozen=True)
class Worksheet:
    """One sheet. A line is a row, as the spreadsheet numbers it."""

    name: str
    title: str
    cells: Sequence[Sequence[str]]
    delimiters = "\t"

    def top(self, delimiter: str) -> Sequence[Sequence[str]]:
        """The first rows."""
        return self.cells[:HEADER_WITHIN]

    def rows(self, start: int, delimiter: str) -> Iterator[tuple[int, int, Sequence[str]]]:
        """The rows from `start` on."""
        return ((line, line, row) for line, row in enumerate(self.cells[start - 1 :], start))


def is_workbook(source: ReportFile) -> bool:
    """Whether it is a ZIP archive that begins with one of a workbook's members."""
    return source.head.startswith(b"PK\x03\x04") and b"xl/" in source.head


def worksheets(source: ReportFile) -> list[Worksheet]:
    """Every sheet, hidden ones too. A formula gives the value that was saved with it."""
    with needs(f"Reading {source.name}"):
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    limits.check_size(source.name, source.size, limits.WORKBOOK_BYTES)
    found = []
    try:
        with source.open() as stream:
            _check_extent(stream, source.name)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        for about in book.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_name(about.name)
                rows = sheet.to_python(skip_empty_area=False)
                cells = [[str(whole(cell)) for cell in row] for row in rows]
                # A cell that is merged down its column holds for each of those rows.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in cells[top + 1 : bottom + 1]:
                        row[left : left + 1] = cells[top][left : left + 1]
                name = f"{source.name}, sheet {shorten(about.name, 40)!r}"
                found.append(Worksheet(name, about.name, cells))
    except (CalamineError, *_DAMAGE) as error:
        raise InputError(
            f"{source.name} is not a readable workbook: {cause(error)}.",
            "Save it again as .xlsx, with no password.",
        ) from None
    return found


def _check_extent(stream: BinaryIO, name: str) -> None:
    """The library holds every cell up to the last row and column in use, even the empty ones."""
    with zipfile.ZipFile(stream) as archive:
        size, area = sum(member.file_size for member in archive.infolist()), 0
        limits.check_size(f"{name}, when expanded,", size, limits.WORKBOOK_BYTES, _FEWER)
        for member in archive.infolist():
            column, height = b"", 0
            with archive.open(member) as part:
                data = part.read(member.file_size)
            for cell in _CELL.finditer(data if b"sheetData" in data else b""):
                column = max(column, cell[1].upper().rjust(9))
                height = max(height, int(cell[2]))
            letters = reversed(column.strip())
            area += height * sum((letter - 64) * 26**n for n, letter in enumerate(letters))
            limits.check_count(name, area, limits.TABLE_CELLS, "cells", _FEWER)
