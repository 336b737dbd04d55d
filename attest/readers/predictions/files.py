"""The columns of a CSV, JSON or Parquet file as text, a batch of rows at a time."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import as_text
from attest.disk.parquet import open_parquet, parquet_bytes
from attest.disk.paths import os_errors
from attest.readers.report_file import ReportFile
from attest.readers.sheets import HEADER_WITHIN, Csv, invalid_csv

_BATCH_ROWS = 500
_JSON = re.compile(r"\s*(?:\[\s*)?\{")
_JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")

Batch = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Table:
    """A way to read a file: its headings, and the columns at some of their places."""

    headings: Sequence[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]
    has_decimal_comma: bool = False


def tables(source: ReportFile) -> Iterator[Table]:
    """Each way in which the file may be a table. For CSV, any early line may be the header."""
    if source.head.startswith(b"PAR1"):
        with source.open() as stream, open_parquet(stream, source.name) as file:
            headings = file.schema_arrow.names
        yield Table(headings, partial(_parquet_batches, source, headings))
    elif _JSON.match(source.head_text):
        found: dict[str, Any] = {}
        with suppress(InputError):  # Whichever reader claims the file says what is wrong.
            for (row,) in islice(_objects(source, 1), HEADER_WITHIN):
                found |= row
        yield Table([*found], partial(_json_batches, source, [*found]))
    else:
        tops = {delimiter: Csv(source).top(delimiter) for delimiter in Csv.delimiters}
        for line in range(len(tops[","])):
            for delimiter, top in sorted(tops.items(), key=lambda pair: -len(pair[1][line])):
                # A lone word further down is more likely a line of a log than a header.
                if len(top[line]) > 1 or (top[line] and not line):
                    batches = partial(_csv_batches, source, top[: line + 1], delimiter)
                    yield Table([*map(str.strip, top[line])], batches, delimiter == ";")


def as_cell(value: object) -> str:
    """A value as CSV would hold it."""
    if value is None:
        return ""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return str(value)


def _cells(values: list[Any]) -> list[str]:
    is_simple = {*map(type, values)} <= {str, int, float, bool}
    return [*map(str if is_simple else as_cell, values)]


def as_parquet(columns: Mapping[str, Sequence[object]]) -> bytes:
    """A Parquet file of these columns. One that is not all of one kind of number is text."""
    typed = {
        name: cells
        if {*map(type, cells)} - {type(None)} in ({int}, {float}, {bool})
        else [*map(as_cell, cells)]
        for name, cells in columns.items()
    }
    return parquet_bytes(typed)


def _parquet_batches(
    source: ReportFile, headings: Sequence[str], places: Sequence[int]
) -> Iterator[Batch]:
    names = [headings[place] for place in places]
    with source.open() as stream, open_parquet(stream, source.name) as file:
        for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            yield [_cells(batch.column(name).to_pylist()) for name in names]


def _objects(source: ReportFile, size: int) -> Iterator[list[dict[str, Any]]]:
    """Batches of the objects on a file's lines, or of those in its one list."""
    if source.head_text.lstrip().startswith("["):
        rows = iter(source.json)
        while batch := list(islice(rows, size)):
            yield _checked(batch, source.name)
    elif source.path.suffix.lower() in (".jsonl", ".ndjson") or _JSON_LINES.match(source.head_text):
        numbered = (pair for pair in source.lines() if pair[1].strip())
        while lines := dict(islice(numbered, size)):
            batch = []
            # One call for many lines is far quicker, and one for each says which is broken.
            with suppress(InputError):
                batch = parse_json(f"[{','.join(lines.values())}]", source.name)
            if len(batch) != len(lines):
                batch = [parse_json(line, f"{source.name}, line {n}") for n, line in lines.items()]
            yield _checked(batch, f"{source.name}, from line {min(lines)},")


def _checked(rows: list[Any], place: str) -> list[dict[str, Any]]:
    if {*map(type, rows)} != {dict}:
        raise InputError(f"{place} has a row that is no JSON object.", "Write one for each item.")
    return rows


def _json_batches(
    source: ReportFile, keys: Sequence[str], places: Sequence[int]
) -> Iterator[Batch]:
    names = [keys[place] for place in places]
    for rows in _objects(source, _BATCH_ROWS):
        yield [_cells([row.get(name) for row in rows]) for name in names]


def _csv_batches(
    source: ReportFile, top: Sequence[Sequence[str]], delimiter: str, places: Sequence[int]
) -> Iterator[Batch]:
    *above, header = top
    for line, cells in enumerate(above, 1):
        if all(cells[place:] and cells[place] for place in places) and cells[0][:1] != "#":
            raise InputError(
                f"{source.name}, line {line}: it could be a row, and lies above the header.",
                "Move it below the header. If it is a remark, begin it with #.",
            )
        source.tally.skip("lines above the header", any(cells))
    with source.open() as raw, os_errors("read", source.path):
        stream = as_text(raw, source.head)
        lines = islice(iter(partial(stream.readline, limits.LINE_BYTES), ""), len(top), None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        done = 0
        try:
            while rows := list(islice(reader, _BATCH_ROWS)):
                columns = list(zip(*rows, strict=False))
                # A blank line or a header among the rows shows in any one column.
                if (
                    {*map(len, rows)} != {len(header)}
                    or reader.line_num - done != len(rows)
                    or not {"", *header}.isdisjoint(columns[places[0]])
                ):
                    tidy = _tidied(rows, header, len(top) + done + 1, source)
                    columns = list(zip(*tidy, strict=True))
                done = reader.line_num
                if columns:
                    yield [columns[place] for place in places]
        except csv.Error as error:
            raise invalid_csv(f"{source.name}, line {len(top) + reader.line_num}", error) from None
        except UnicodeError:
            raise InputError(
                f"{source.name} is not valid text after line {len(top) + reader.line_num}.",
                'Save it as UTF-8. In a spreadsheet, that is "CSV UTF-8".',
            ) from None


def _tidied(
    rows: list[list[str]], header: Sequence[str], line: int, source: ReportFile
) -> Iterator[list[str]]:
    """The rows at the header's width, less blank lines, comments and the header said again."""
    width = len(header)
    for cells in rows:
        first, text = line, "".join(cells)
        line += 1 + text.count("\n")
        if line > first + 1 and not source.tally.long_row:
            source.tally.long_row = f"lines {first} to {line - 1}"
        # In a table of one column, a quoted blank is a row.
        if not text.strip() and (width > 1 or not cells):
            continue
        names = [cell.lstrip("\ufeff") for cell in cells]
        if names == header:
            source.tally.skip("repeated headers")
        elif len(cells) == 1 and text.startswith(("# ", "```")):
            source.tally.skip("comments")
        elif any(cells[width:]) or sorted(names) == sorted(header):
            raise InputError(
                f"{source.name}, line {first}: its cells do not fit the header.",
                "Quote a cell that holds the separator, as a decimal comma does. Give every "
                "column a heading, and keep the columns in one order.",
            )
        else:
            yield (cells + [""] * width)[:width]
