"""A table, as a spreadsheet saves it: its header, its rows and their numbers."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.readers.report_file import ReportFile
from attest.readers.sheets import Csv, Sheet
from attest.readers.tally import Tally
from attest.readers.workbook import is_workbook, worksheets

_UNMEASURED = frozenset(
    ["", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "<na>", "nan", "none", "null"]
)
_NO_NUMBER = frozenset(["inf", "-inf", "infinity", "-infinity", "#div/0!", "#num!"])
_FLAGS = dict.fromkeys(["true", "yes", "y", "1"], True)
_FLAGS |= dict.fromkeys(["false", "no", "n", "0"], False)

_OTHER_SHEETS = "sheets with no such table"

_ONE_HEADING = (
    "Give each column a heading of its own, in one row. For two rows of headings from pandas, "
    'first set df.columns = [f"{a} ({b})" for a, b in df.columns].'
)

_SHARE = re.compile(r"0\.[0-9]{1,60}")
_FRACTION = re.compile(r"[+-]?[0-9]*[.,][0-9]")
_WHOLE = re.compile(r"\+?([0-9]{1,15})(?:[.,](?:0{1,2}|0{4,}))?")
_EXPONENT = re.compile(r"([0-9])[.,]([0-9]+)[eE]\+?([0-9]{1,2})")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.' \u2019])[0-9]{3}(?:\1[0-9]{3}){0,3}")
_DECIMAL = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9]{0,40}([.,]?)[0-9]{0,60}(?:[eE][+-]?[0-9]{1,3})?")
_GROUPED_DECIMAL = re.compile(rf"[+-]?{_GROUPED.pattern}(?:(?!\1)([.,])[0-9]{{1,60}})?")
# 1,234 may be a little over one, or over a thousand.
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


class Header(NamedTuple):
    """Where a sheet's table begins."""

    sheet: Sheet
    line: int
    delimiter: str


class Columns(Protocol):
    """How one kind of table names its columns."""

    def is_header(self, cells: Sequence[str], above: Sequence[str | None]) -> bool:
        """Whether a row among others, which have the columns `above`, heads another table."""

    def checked(self, cells: Sequence[str], place: str) -> tuple[str | None, ...]:
        """The column that each heading stands for, or None for one that is not read."""


@dataclass(frozen=True)
class Layout:
    """One kind of table. Headings match whatever their case, spaces and punctuation."""

    what: str
    required: Sequence[str]
    optional: Sequence[str]
    # Whether a line with these columns is the header, even if it lacks some that are required.
    is_enough: Callable[[set[str]], bool]
    # Other headings for a column, and columns that make others unnecessary.
    aliases: Mapping[str, str]
    stands_for: Mapping[str, Sequence[str]]

    def claims(self, source: ReportFile) -> bool:
        """Whether one of a sheet's first lines is a header of this kind of table."""
        return any(map(self._header, sheets_of(source)))

    def rows(self, source: ReportFile) -> Iterator["Row"]:
        """The rows below each header. `source.tally` counts them, and those that are left out."""
        return Table(source, self, self._header).rows()

    @cached_property
    def _names(self) -> dict[str, str]:
        names = {bare(name): name for name in (*self.required, *self.optional)}
        return names | {bare(alias): name for alias, name in self.aliases.items()}

    def _header(self, sheet: Sheet) -> Header | None:
        found = (
            Header(sheet, line, delimiter)
            for delimiter in sheet.delimiters
            for line, cells in enumerate(sheet.top(delimiter), 1)
            if self.is_header(cells, ())
        )
        return min(found, key=lambda header: header.line, default=None)

    def is_header(self, cells: Sequence[str], above: Sequence[str | None]) -> bool:
        """Whether enough of the cells are this table's headings."""
        return self.is_enough({*filter(None, (self._names.get(bare(cell)) for cell in cells))})

    def checked(self, cells: Sequence[str], place: str) -> tuple[str | None, ...]:
        """The columns of a header. One that lacks a required column raises."""
        columns = tuple(self._names.get(bare(cell)) for cell in cells)
        found = [column for column in columns if column]
        found += [other for column in found for other in self.stands_for.get(column, ())]
        if missing := [column for column in self.required if column not in found]:
            raise InputError(
                f"{place}: it looks like {self.what}, but has no column {', '.join(missing)}.",
                f"Use the columns {', '.join(self.required)}, and any of "
                f"{', '.join(self.optional)}.",
            )
        return columns


_WORKBOOKS: WeakKeyDictionary[ReportFile, Sequence[Sheet]] = WeakKeyDictionary()


def sheets_of(source: ReportFile) -> Sequence[Sheet]:
    """A workbook's sheets, which are loaded once for all readers, or the file as one sheet."""
    if not is_workbook(source):
        return [Csv(source)]
    if source not in _WORKBOOKS:
        _WORKBOOKS[source] = worksheets(source)
    return _WORKBOOKS[source]


@lru_cache(maxsize=4096)
def bare(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def is_number(text: str) -> bool:
    """Whether a cell is a number in some spelling. Its value may still be in doubt."""
    text = text.strip().removesuffix("%").rstrip().replace("\u2212", "-")
    return bool(_DECIMAL.fullmatch(text) or _GROUPED_DECIMAL.fullmatch(text))


def is_unmeasured(text: str) -> bool:
    """Whether a cell is blank, or a placeholder such as N/A."""
    return text.casefold() in _UNMEASURED or text.casefold() in _NO_NUMBER


class _Section:
    """The rows under one header. Tables that were joined have a section each."""

    def __init__(self, table: "Table", header: Header, line: int, headings: Sequence[str]) -> None:
        self.table, self.sheet, self.delimiter = table, header.sheet, header.delimiter
        place = f"{self.sheet.name}, line {line}"
        self.columns = table.columns.checked(headings, place)
        self.known = [(at, name) for at, name in enumerate(self.columns) if name]
        for name, uses in Counter(name for _, name in self.known).items():
            if uses > 1:
                problem = f"it gives the column {shorten(name, 60)} twice"
                raise InputError(f"{place}: {problem}.", _ONE_HEADING)
        self.in_per_cent = {name for at, name in self.known if "%" in headings[at]}
        # pandas leaves the headings of its index blank, and those come first.
        index = next((at for at, heading in enumerate(headings) if heading), 0)
        self.unheaded = [at for at in range(index, len(headings)) if not headings[at]]
        self.unread = {
            at: heading or "the first column"
            for at, heading in enumerate(headings)
            if not self.columns[at]
        }

    def has_no_heading_for(self, cells: Sequence[str]) -> bool:
        return any(cells[len(self.columns) :]) or any(cells[at] for at in self.unheaded)


class Table:
    """Every row of a file that lies under a header. Nothing is left out without being counted."""

    def __init__(
        self, source: ReportFile, columns: Columns, find: Callable[[Sheet], Header | None]
    ) -> None:
        self._source, self.columns, self._find = source, columns, find
        self._marks: dict[str, set[str]] = {}

    def rows(self) -> Iterator["Row"]:
        """The rows, less blank lines, comments and headers."""
        return self._rows(self._source.tally)

    def _rows(self, tally: Tally) -> Iterator["Row"]:
        for sheet in sheets_of(self._source):
            if header := self._find(sheet):
                yield from self._below(header, tally)
            elif count := sum(any(cells) for _, _, cells in sheet.rows(1, sheet.delimiters[0])):
                tally.skip(_OTHER_SHEETS, count)
                tally.unread[sheet.title or sheet.name] = _OTHER_SHEETS

    def _below(self, header: Header, tally: Tally) -> Iterator["Row"]:
        _pass_titles(header, tally)
        name, section, count, area = header.sheet.name, None, 0, 0
        rows, is_apart = header.sheet.rows(header.line, header.delimiter), False
        for (line, last, raw), (_, _, following) in pairwise(chain(rows, [(0, 0, ())])):
            area += len(raw)
            if area > limits.TABLE_CELLS:
                limits.check_count(name, area, limits.TABLE_CELLS, "cells")
            cells = [*map(" ".join, map(str.split, raw))]
            filled = len(cells) - cells.count("")
            was_apart, is_apart = is_apart, not filled
            if not filled:
                continue
            if section is None or (
                not any(map(_FRACTION.match, cells))
                and self.columns.is_header(cells, section.columns)
            ):
                section = _Section(self, header, line, cells)
                continue
            if filled == 1 and "".join(cells).startswith(("#", "```")):
                tally.skip("comments")
                continue
            is_title = was_apart and filled == 1 and not is_number("".join(cells))
            if is_title and self.columns.is_header(following, section.columns):
                tally.skip("lines above the header")
                continue
            if (count := count + 1) > limits.TABLE_ROWS:
                limits.check_count(name, count, limits.TABLE_ROWS, "rows")
            tally.rows += 1
            width = len(section.columns)
            if (lacking := width - len(cells)) > 0:
                cells, area = cells + [""] * lacking, area + lacking
            row = Row(section, line, {name: cells[at] for at, name in section.known}, cells)
            if (lacking < 0 or section.unheaded) and section.has_no_heading_for(cells):
                raise row.error(
                    "it has more cells than the header has names",
                    "Quote a cell that holds the separator, as a decimal comma does. "
                    "Give every column a heading.",
                )
            for at in section.unread:
                if cells[at]:
                    tally.unread[section.unread[at]] = "other columns"
            if last > line and not tally.long_row:
                tally.long_row = f"lines {line} to {last}"
            yield row

    def decimal_marks(self, column: str) -> set[str]:
        """The marks in those of a column's numbers that can be read in one way only."""
        if not self._marks:
            for row in self._rows(Tally()):
                for name, cell in row.values.items():
                    marks, cell = self._marks.setdefault(name, set()), cell.rstrip("% ")
                    if not _EITHER.fullmatch(cell) and (number := _DECIMAL.fullmatch(cell)):
                        marks.update(number[1])
        return self._marks[column]

    @cached_property
    def over_one(self) -> set[str]:
        """The columns that hold a number over 1."""
        return {
            name
            for row in self._rows(Tally())
            for name, cell in row.values.items()
            if _DECIMAL.fullmatch(cell) and abs(float(cell.replace(",", "."))) > 1
        }

    @cached_property
    def numbered(self) -> set[int]:
        """The places of the columns that hold digits, in a row where no 0 stands before them."""
        return {
            at
            for row in self._rows(Tally())
            for at, (before, cell) in enumerate(pairwise(row.cells), 1)
            if cell.isdigit() and before != "0"
        }


def _pass_titles(header: Header, tally: Tally) -> None:
    """Count the lines above the header. One that could be a row of the table is refused."""
    *above, headings = header.sheet.top(header.delimiter)[: header.line]
    named = sum(bool(heading.strip()) for heading in headings)
    for line, cells in enumerate(above, 1):
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled:
            continue
        scored = any(map(_FRACTION.match, filled)) or len(filled) > 2
        wide = len(filled) >= min(named, 3) and not filled[0].startswith("#")
        if wide and scored and any(map(is_number, filled)):
            raise InputError(
                f"{header.sheet.name}, line {line}: it holds numbers, and lies above the header "
                f"on line {header.line}.",
                "Move it below the header, or into a file of its own. If it is a remark, begin "
                "it with #.",
            )
        tally.skip("lines above the header")


@dataclass(slots=True)
class Row:
    """One row of a table. `values` has a cell for each known column of the header."""

    _section: _Section
    line: int
    values: dict[str, str]
    cells: Sequence[str]

    @property
    def sheet(self) -> Sheet:
        """The sheet that it lies on."""
        return self._section.sheet

    @property
    def place(self) -> str:
        """The file and the line, for a message."""
        return f"{self.sheet.name}, line {self.line}"

    def error(self, problem: str, fix: str) -> InputError:
        """An error that points to this row."""
        return InputError(f"{self.place}: {problem}.", fix)

    def _refusal(self, column: str, why: str, fix: str) -> InputError:
        return self.error(f"{column} is {shorten(self.values[column], 40)!r}{why}", fix)

    def text(self, column: str) -> str | None:
        """A cell's text, or None for a blank or a placeholder such as N/A."""
        value = self.values.get(column, "")
        return None if value.casefold() in _UNMEASURED else value

    def name(self, column: str) -> str:
        """A cell's text, which must not be blank."""
        if not self.values.get(column):
            raise self.error(f"{column} is blank", "Fill it in on every row, or remove the row.")
        return self.values[column]

    def flag(self, column: str) -> bool | None:
        """A cell as true or false, or None for a blank."""
        text = self.text(column)
        if text and fold(text) not in _FLAGS:
            raise self._refusal(column, "", "Write true or false.")
        return _FLAGS[fold(text)] if text else None

    def count(self, column: str) -> int | None:
        """A cell as a whole number, or None for a blank. One with two readings is refused."""
        if plain := _WHOLE.fullmatch(self.values.get(column, "")):
            return int(plain[1])
        if (text := self.text(column)) is None:
            return None
        if written := _EXPONENT.fullmatch(text):
            # NumPy's 8.700e+01 is exact. A spreadsheet's 1.23E+05 has lost its last digits.
            decimals, places = written[2], int(written[3])
            if places <= min(len(decimals), 14) and not decimals[places:].strip("0"):
                return int(written[1] + decimals[:places])
        if grouped := _GROUPED.fullmatch(text):
            # 1.000 may be one or a thousand, and so may 1,000 where commas are decimal marks.
            mark = grouped[1]
            doubtful = mark == "." or (mark == "," and self._section.delimiter == ";")
            if not doubtful or text.count(mark) > 1:
                return int(text.replace(mark, ""))
        raise self._refusal(
            column,
            ", which is not plainly a whole number",
            "Give counts, not rates, with no decimals and no thousands separator.",
        )

    def in_per_cent(self, column: str) -> bool:
        """Whether the cell or its heading has a per cent sign."""
        return self.values.get(column, "").endswith("%") or column in self._section.in_per_cent

    def decimal(self, column: str) -> Decimal | None:
        """A number with the digits that were written. 85% is 0.85."""
        text = self.text(column)
        if text is None or text.casefold() in _NO_NUMBER:
            return None
        text = text.removesuffix("%").rstrip().replace("\u2212", "-")
        per_cent = self.in_per_cent(column)
        if not per_cent and (either := _EITHER.fullmatch(text)):
            usual = set() if self._section.delimiter == ";" else {"."}
            if (self._section.table.decimal_marks(column) or usual) != {either[1]}:
                small, large = text.replace(",", "."), text.replace(either[1], "")
                raise self._refusal(
                    column,
                    f", which may mean {small} or {large}",
                    f"Write {text}0 for the first, or {large} for the second.",
                )
        if not _DECIMAL.fullmatch(text):
            if not (grouped := _GROUPED_DECIMAL.fullmatch(text)):
                raise self._refusal(
                    column, ", which is not a number", "Give one number, such as 0.85 or 85%."
                )
            text = text.replace(grouped[1], "")
        number = Decimal(text.replace(",", "."))
        if text == "0":
            self._check_not_parted(column)
        if per_cent and number and self.sheet.title is not None:
            self._check_not_formatted(column)
        return number.scaleb(-2) if per_cent else number

    def _check_not_parted(self, column: str) -> None:
        """Refuse `0,62` where the 62 falls into a column that is not read and holds no numbers."""
        section = self._section
        after = section.columns.index(column) + 1
        beside = self.cells[after] if section.delimiter == "," and after in section.unread else ""
        if beside.isdigit() and beside.strip("0") and after not in section.table.numbered:
            raise self._refusal(
                column,
                f" with {shorten(beside, 20)} beside it, which may be one number",
                "Write its decimal mark as a point, or write 0.0 for zero.",
            )

    def _check_not_formatted(self, column: str) -> None:
        """A workbook keeps 85% as 0.85, and the library does not tell how a cell is shown."""
        if not self.values[column].endswith("%") and column not in self._section.table.over_one:
            raise self._refusal(
                column,
                " under a heading with %, so it may be a share or a percentage",
                "Take % out of the heading and give shares, or save the sheet as CSV.",
            )

    def number(self, column: str) -> float | None:
        """The value of `decimal`, as a float."""
        text = self.values.get(column, "")
        if _SHARE.fullmatch(text) and column not in self._section.in_per_cent:
            return float(text)
        found = self.decimal(column)
        return None if found is None else float(found)
