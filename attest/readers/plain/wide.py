"""Finding the header of a table whose headings are not known beforehand, and reading its rows."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from attest.readers.plain import names
from attest.readers.plain.rows import INDEX, Columns, Entry, is_value
from attest.readers.plain.values import Number, Part
from attest.readers.report_file import ReportFile
from attest.readers.sheets import Sheet
from attest.readers.table import Header, Row, Table, bare, is_unmeasured, sheets_of

_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+")


class _Headings:
    """Every heading is a column."""

    def is_header(self, cells: Sequence[str], above: Sequence[str | None]) -> bool:
        if any(map(is_value, cells)):
            return False
        known = {bare(heading) for heading in above if heading} - {bare(INDEX)}
        again = {bare(cell) for cell in cells if cell} == known
        return again or (sum(map(_is_heading, cells)) >= 2 and "" not in cells[1:2])

    def checked(self, cells: Sequence[str], place: str) -> tuple[str | None, ...]:
        headings = [cell.lstrip("\ufeff") or None for cell in cells]
        if headings[0] in (None, "Unnamed: 0"):
            headings[0] = INDEX
        return tuple(headings)


def _is_heading(cell: str) -> bool:
    short = len(cell) < 40
    return short and (names.is_metric(cell) or names.role_of(cell) in ("model", "task", "metric"))


def _header_with(sheet: Sheet, delimiter: str) -> tuple[tuple[int, bool], Header] | None:
    """The fullest line of text above the first line of numbers, and how well it fits."""
    best = None
    for line, raw in enumerate(sheet.top(delimiter), 1):
        cells = [cell.strip() for cell in raw]
        filled = [cell for cell in cells if cell]
        if not filled or (len(filled) == 1 and filled[0].startswith("#")):
            continue
        known = any(map(names.may_be_metric, filled))
        # pandas numbers columns that have no names, after the blank heading of its index.
        numbered = not cells[0] and all(cell.isdigit() for cell in filter(is_value, filled))
        values = any(is_value(cell) or is_unmeasured(cell) for cell in filled)
        if not values or (numbered and (best is None or best[0][0] < 2) and len(cells) > 1):
            fit = len(filled) + (not cells[0]), known
            if best is None or fit >= best[0]:
                best = fit, Header(sheet, line, delimiter)
        elif best and (best[0][1] or (best[0][0] > 1 and names.is_metric(filled[0]))):
            break
    return best


def find_header(sheet: Sheet) -> Header | None:
    """The header under the delimiter that gives it the most cells. A comma loses a tie."""
    found = filter(None, (_header_with(sheet, mark) for mark in reversed(sheet.delimiters)))
    fit, header = max(found, key=lambda pair: pair[0], default=((0, False), None))
    if header and fit[0] == 1:
        # A lone column has no delimiter to tell, so its marks are read as in any CSV.
        header = header._replace(delimiter=sheet.delimiters[0])
        cells = sheet.top(header.delimiter)[header.line - 1]
        return header if fit[1] and sum(map(bool, cells)) == 1 else None
    return header


def headings_of(source: ReportFile) -> Iterator[str]:
    """The names in each header, and those of the first rows, which may be a metric each."""
    for header in filter(None, map(find_header, sheets_of(source))):
        headings, *rows = header.sheet.top(header.delimiter)[header.line - 1 :]
        first = (cell for row in rows if any(map(is_value, row)) for cell in row[:2])
        yield from (cell for cell in (*headings, *first) if len(cell) < 60)


def _number(row: Row, heading: str) -> float | None:
    """Under a heading for counts, 1,200 can only be over a thousand."""
    if names.is_count(heading) and _THOUSANDS.fullmatch(row.values[heading]):
        return float(row.count(heading) or 0)
    return row.number(heading)


def numbers_in_table(source: ReportFile) -> list[Number]:
    """The numbers of each sheet. Where several have some, each sheet's name leads to its own."""
    sheets: dict[str | None, list[Entry]] = {}
    for row in Table(source, _Headings(), find_header).rows():
        entry = Entry(row.place, source.tally.rows, row.values, partial(_number, row))
        sheets.setdefault(row.sheet.title, []).append(entry)
    found = {title: Columns(entries, source.tally).numbers() for title, entries in sheets.items()}
    several = sum(map(bool, found.values())) > 1
    numbers = []
    for title, own in found.items():
        if not own:
            source.tally.aside["tables with no numbers"] += len(sheets[title])
        is_named = title and (several or names.is_split(title.lower()))
        numbers += [n.below(Part(title)) for n in own] if title and is_named else own
    return numbers
