"""A table in CSV or TSV, as a spreadsheet saves it: its header, its rows and their numbers."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.readers.report_file import ReportFile

MOST_ROWS = 100_000
_HEADER_WITHIN = 50
_UNMEASURED = frozenset(
    ["", "-", "\u2013", "\u2014", "n/a", "#n/a", "na", "<na>", "nan", "none", "null"]
)
_NO_NUMBER = frozenset(["inf", "-inf", "infinity", "-infinity", "#div/0!", "#num!"])
_FLAGS = dict.fromkeys(["true", "yes", "y", "1"], True)
_FLAGS |= dict.fromkeys(["false", "no", "n", "0"], False)

_LINE = re.compile(r".*\n|.+")
_MARKDOWN_RULE = re.compile(r"\|[ :]*-")
_WHOLE = re.compile(r"\+?([0-9]{1,15})(?:[.,](?:0{1,2}|0{4,}))?")
_EXPONENT = re.compile(r"([0-9])[.,]([0-9]+)[eE]\+?([0-9]{1,2})")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.' \u2019])[0-9]{3}(?:\1[0-9]{3}){0,3}")
_DECIMAL = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9]{0,40}([.,]?)[0-9]{0,60}(?:[eE][+-]?[0-9]{1,3})?")
_GROUPED_DECIMAL = re.compile(rf"[+-]?{_GROUPED.pattern}(?:(?!\1)([.,])[0-9]{{1,60}})?")
# 1,234 may be a little over one, or over a thousand.
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


@dataclass(frozen=True)
class Layout:
    """One kind of table. Headings match whatever their case, spaces and punctuation."""

    what: str
    required: Sequence[str]
    optional: Sequence[str]
    # Whether a line with these columns is the header, even if it lacks some that are required.
    is_header: Callable[[set[str]], bool]
    # Other headings for a column, and columns that make others unnecessary.
    aliases: Mapping[str, str]
    stands_for: Mapping[str, Sequence[str]]

    def claims(self, source: ReportFile) -> bool:
        """Whether one of the file's first lines is a header of this kind of table."""
        # A title may open with a bracket, as "[draft] counts" does. JSON goes on with a quote.
        is_json = re.match(r'[\s\[]*[{\[]\s*"', source.head_text)
        return not is_json and self.find_header(source.head_text) is not None

    def rows(self, source: ReportFile) -> Iterator["Row"]:
        """The rows below the header, less blank lines, comments and repeats of the header."""
        return _Table(source, self).rows()

    def columns(self, cells: Sequence[str]) -> tuple[str | None, ...]:
        """The column that each heading stands for, or None for one that is not known."""
        names = {_bare(name): name for name in (*self.required, *self.optional)}
        names |= {_bare(alias): name for alias, name in self.aliases.items()}
        return tuple(names.get(_bare(cell)) for cell in cells)

    def find_header(self, text: str) -> tuple[int, int, str] | None:
        """The header's line, where in the text it starts, and its delimiter."""
        for number, line in zip(range(1, _HEADER_WITHIN + 1), _LINE.finditer(text), strict=False):
            if _MARKDOWN_RULE.match(text, line.end()):  # A table that a tool printed in its log.
                continue
            for delimiter in ",;\t|":
                if self.is_header({*filter(None, self.columns(line[0].split(delimiter)))}):
                    return number, line.start(), delimiter
        return None


@lru_cache(maxsize=4096)
def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


class _Table:
    def __init__(self, source: ReportFile, layout: Layout) -> None:
        self.name, self._text, self._layout = source.name, source.text, layout
        limits.check_count(self.name, self._text.count("\n"), 20 * MOST_ROWS, "lines")
        header = layout.find_header(self._text)
        if header is None:
            raise InputError(
                f"{self.name} has no header row.", f"Add: {','.join(layout.required)}."
            )
        self._line, self._start, self.delimiter = header
        self._marks: dict[str, set[str]] = {}
        self.in_per_cent: set[str | None] = set()

    def rows(self) -> Iterator["Row"]:
        lines = (line[0] for line in _LINE.finditer(self._text, self._start))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        count = 0
        try:
            headings = next(reader)
            columns = self._checked(self._layout.columns(headings))
            self.in_per_cent = {n for n, cell in zip(columns, headings, strict=True) if "%" in cell}
            known = [(place, name) for place, name in enumerate(columns) if name]
            first = _bare(headings[known[0][0]]) if known else ""
            for raw in reader:
                cells = [sys.intern(" ".join(cell.split())) for cell in raw]
                filled = [cell for cell in cells if cell]
                if not filled or (len(filled) == 1 and filled[0].startswith("#")):
                    continue
                if first in map(_bare, cells) and self._layout.columns(cells) == columns:
                    continue  # The header again, where two files were joined.
                limits.check_count(self.name, count := count + 1, MOST_ROWS, "rows")
                values = {name: cells[place] if place < len(cells) else "" for place, name in known}
                row = Row(self, self._line + reader.line_num - 1, values)
                if any(cells[len(columns) :]):
                    raise row.error(
                        "it has more cells than the header", "Quote or remove the extra."
                    )
                if any("\n" in cell and self._holds_a_row(cell, columns) for cell in raw):
                    raise row.error("an open quote swallows the rows before it", "Close the quote.")
                yield row
        except csv.Error as error:
            place = f"{self.name}, line {self._line + reader.line_num - 1}"
            raise InputError(f"{place}: {error}.", "Save it as CSV again.") from None

    def _holds_a_row(self, cell: str, columns: Sequence[str | None]) -> bool:
        return cell.count(self.delimiter) >= min(4, len(columns) - 1)

    def _checked(self, columns: tuple[str | None, ...]) -> tuple[str | None, ...]:
        layout, found = self._layout, [column for column in columns if column]
        place = f"{self.name}, line {self._line}:"
        if twice := sorted({column for column in found if found.count(column) > 1}):
            raise InputError(f"{place} it gives the column {twice[0]} twice.", "Keep one of them.")
        found += [other for column in found for other in layout.stands_for.get(column, ())]
        if missing := [column for column in layout.required if column not in found]:
            raise InputError(
                f"{place} it looks like {layout.what}, but has no column {', '.join(missing)}.",
                f"Use the columns {', '.join(layout.required)}, and any of "
                f"{', '.join(layout.optional)}.",
            )
        return columns

    def decimal_marks(self, column: str) -> set[str]:
        """The marks in those of a column's numbers that can be read in one way only."""
        if column not in self._marks:
            cells = (row.values[column].rstrip("% ") for row in self.rows())
            self._marks[column] = {
                number[1]
                for cell in cells
                if not _EITHER.fullmatch(cell) and (number := _DECIMAL.fullmatch(cell))
            } - {""}
        return self._marks[column]


@dataclass(frozen=True)
class Row:
    """One row of a table. `values` has a cell for each known column of the header."""

    _table: _Table
    line: int
    values: dict[str, str]

    @property
    def place(self) -> str:
        """The file and the line, for a message."""
        return f"{self._table.name}, line {self.line}"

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
            doubtful = mark == "." or (mark == "," and self._table.delimiter == ";")
            if not doubtful or text.count(mark) > 1:
                return int(text.replace(mark, ""))
        raise self._refusal(
            column,
            ", which is not plainly a whole number",
            "Give counts, not rates, with no decimals and no thousands separator.",
        )

    def in_per_cent(self, column: str) -> bool:
        """Whether the cell or its heading has a per cent sign."""
        return self.values.get(column, "").endswith("%") or column in self._table.in_per_cent

    def decimal(self, column: str) -> Decimal | None:
        """A number with the digits that were written. 85% is 0.85."""
        text = self.text(column)
        if text is None or text.casefold() in _NO_NUMBER:
            return None
        text = text.removesuffix("%").rstrip().replace("\u2212", "-")
        per_cent = self.in_per_cent(column)
        if not per_cent and (either := _EITHER.fullmatch(text)):
            usual = set() if self._table.delimiter == ";" else {"."}
            if (self._table.decimal_marks(column) or usual) != {either[1]}:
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
        return number.scaleb(-2) if per_cent else number

    def number(self, column: str) -> float | None:
        """The value of `decimal`, as a float."""
        found = self.decimal(column)
        return None if found is None else float(found)
