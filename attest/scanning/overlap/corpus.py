"""A data set's files, cut into shards and streamed as batches of items."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.text import as_text, cause
from attest.core.inventory.names import is_listed
from attest.disk.parquet import open_parquet
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream, open_regular
from attest.disk.zstandard import zstd
from attest.readers.table import is_number

SHARD_BYTES = 8 * limits.MIB
COMPRESSED_SHARDS = 8
_BATCH_CHARACTERS = 256 * 1024
# How much of one passage of plain text the next repeats, so that no copy falls between them.
_CARRIED = 24 * 1024
_HEAD_BYTES = 64 * 1024

_LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda raw: zstd.open(raw, options=_LONG_WINDOW),
    b"\x50\x2a\x4d\x18": lambda raw: zstd.open(raw, options=_LONG_WINDOW),  # From pzstd.
    b"\xfd7zXZ": lzma.open,
    b"BZh9": bz2.open,
}
_DAMAGE = (
    EOFError,
    ValueError,
    RecursionError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)
_TABLE = re.compile(r"\.(csv|tsv|tab|psv|data)(\.(gz|zstd?|xz|bz2))?$", re.I)
_JSON = re.compile(r"\.(jsonl?|ndjson)(\.(gz|zstd?|xz|bz2))?$", re.I)
_MEDIA = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?|dcm|wav|flac|mp3|ogg|mp4)$", re.I)
_NUMBERS = re.compile(r".*\n(([-+\w.]++[,;\t]){2,}+[-+\w.]++\n){3}")
# As NumPy's `savetxt` writes them.
_SPACED_NUMBERS = re.compile(r".*\n(( *+(-?\d[-+\d.eE]*+|nan)(?=\s)){2,}+ *+\n){3}")
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class Batch(NamedTuple):
    """Some items, by column. Plain text also comes as a passage, since a copy may span lines."""

    columns: dict[str, Sequence[Any]]
    passage: str | None = None

    @property
    def size(self) -> int:
        """The number of items."""
        return len(next(iter(self.columns.values()), ()))


@dataclass(frozen=True)
class Shard:
    """A range of a file's bytes, or of its row groups. With no `stop` it is the whole file."""

    path: Path
    file_size: int
    start: int = 0
    stop: int | None = None
    share: float = 1

    @property
    def size(self) -> int:
        """Its part of the file's size on disk."""
        return round(self.file_size * self.share)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], bytes, bool]]:
    """A file's decompressed bytes, how they begin, and whether they lie on disk like that."""
    try:
        with open_regular(path) as raw, os_errors("read", path):
            magic = raw.read(8)
            raw.seek(0)
            opener = next((f for mark, f in _DECOMPRESSORS.items() if magic.startswith(mark)), None)
            stream = opener(raw) if opener else raw
            head = stream.read(_HEAD_BYTES)
            stream.seek(0)
            yield stream, head, not opener
    except _DAMAGE as error:
        why = cause(error)
        if isinstance(error, json.JSONDecodeError):  # Its line and column are not the file's.
            why = f"{error.msg} near {error.doc[max(error.pos - 20, 0) : error.pos + 20]!r}"
        raise InputError(
            f"{path} is damaged or cut short: {why}.", "Fetch or write it again."
        ) from None


def _text(stream: IO[bytes], head: bytes) -> IO[str]:
    is_utf8 = json.detect_encoding(head).startswith("utf-8")
    return as_text(stream, head, "surrogateescape" if is_utf8 else "strict")


def _format(path: Path, head: bytes) -> str:
    if head.startswith(b"PAR1"):
        return "parquet"
    if head and _MEDIA.search(path.name):
        return "media"
    text = as_text(io.BytesIO(head), head, "replace").read()
    # A few stray bytes are taken as Windows-1252. Many mean another script's encoding.
    if text.count("\0") * 1000 > len(text) or text.count("\ufffd") > max(len(text) / 10, 1):
        return "unknown"
    if _TABLE.search(path.name) or _NUMBERS.match(text) or _SPACED_NUMBERS.match(text):
        return "csv"
    if re.match(r'\s*(\{.*\}|\[.*\]|".*")\s*\n\s*[{\["]', text) and _is_json(path, text):
        return "jsonl"
    if re.search(r"\.(jsonl|ndjson)", path.name, re.I) and not text.lstrip().startswith(
        ("[", "{\n")
    ):
        return "jsonl"
    return "json" if _is_json(path, text) else "text"


def format_of(path: Path) -> str:
    """`parquet`, `csv`, `jsonl`, `json`, `text`, `media` or `unknown`."""
    with _opened(path) as (_, head, _):
        return _format(path, head)


def holding_items(names: Collection[str]) -> list[str]:
    """Those of a data set's files that hold its items, and do not only describe them."""
    data = [name for name in names if not is_listed("about_data", PurePath(name).name.lower())]
    media = [name for name in data if _MEDIA.search(name)]
    # Among so many pictures or recordings, the other files are their annotations.
    return media if len(media) * 3 >= len(data) else data


def count_rows(paths: Sequence[Path]) -> int | None:
    """The items in these files, if each is plainly a row, a picture or a recording."""
    if all(_MEDIA.search(path.name) for path in paths):
        return len(paths) or None
    shards = [Shard(path, path.stat().st_size) for path in paths]
    if sum(shard.size for shard in shards) > limits.OVERLAP_AT_SIGNING_BYTES:
        return None
    with suppress(InputError):
        if all(format_of(path) in ("parquet", "csv", "jsonl") for path in paths):
            return sum(batch.size for shard in shards for batch in read(shard)) or None
    return None


def _is_json(path: Path, text: str) -> bool:
    return bool(_JSON.search(path.name) or re.match(r'[\s\[]*\{\s*"[^"\n]*"\s*:', text))


def shards_of(path: Path, is_one_of_many: bool) -> list[Shard]:
    """Parts of a file that can be read apart. A JSON document, or text in UTF-16, is one part."""
    with _opened(path) as (stream, head, is_plain):
        form, size = _format(path, head), path.stat().st_size
        is_large = size > SHARD_BYTES if is_plain else size * 4 > SHARD_BYTES and not is_one_of_many
        if is_large and form == "parquet":
            with open_parquet(stream, str(path)) as file:
                groups = file.num_row_groups
            cuts = [*range(0, groups, max(groups * SHARD_BYTES // size, 1)), groups]
        elif is_large and form in ("text", "csv", "jsonl") and b"\0" not in head:
            is_quoted = form == "csv" and _dialect(head)["quoting"] != csv.QUOTE_NONE
            cuts = [0, *_line_ends(stream, is_quoted)]
            if not is_plain:  # Each part is reached by decompressing all that lies before it.
                cuts = [*cuts[: -1 : len(cuts) // COMPRESSED_SHARDS + 1], cuts[-1]]
        else:
            return [Shard(path, size)]
    return [Shard(path, size, a, b, (b - a) / cuts[-1]) for a, b in pairwise(cuts)]


def _line_ends(stream: IO[bytes], is_quoted: bool) -> Iterator[int]:
    """The end of a line about once a shard, and the end of the file. None is inside quotes."""
    quotes = 0
    while block := stream.read(SHARD_BYTES) + stream.readline(limits.LINE_BYTES):
        quotes += is_quoted and block.count(b'"')
        for _ in range(1000):
            if quotes % 2 and (block := stream.readline(limits.LINE_BYTES)):
                quotes += block.count(b'"')
        if quotes % 2 == 0 and block.endswith(b"\n") and stream.peek(1):  # type: ignore[attr-defined]
            yield stream.tell()
    yield stream.tell()


class _Range(io.RawIOBase):
    """A stream's bytes from where it stands, up to `stop`."""

    def __init__(self, stream: IO[bytes], stop: int) -> None:
        self.stream, self.stop = stream, stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(min(len(buffer), self.stop - self.stream.tell()))
        buffer[: len(data)] = data
        return len(data)


def read(shard: Shard, canary: str | None = None) -> Iterator[Batch]:
    """A shard's items. If it has any, the canary follows them as one more, in the file's format."""
    path = shard.path
    with _opened(path) as (stream, head, _):
        if path.stat().st_size != shard.file_size:
            fix = "Let its writer finish, and give every worker the same files."
            raise InputError(f"{path} is not the file that was hashed.", fix)
        form = _format(path, head)
        if form == "parquet":
            yield from _planted(_row_groups(shard, stream), canary)
            return
        if form == "media":
            yield from _planted([Batch({"file": [digest_stream(stream)]})], canary)
            return
        stream.seek(max(shard.start - _CARRIED, 0))
        before = stream.read(shard.start - stream.tell()).decode(errors="replace")
        if shard.stop is not None:
            stream = io.BufferedReader(_Range(stream, shard.stop), _HEAD_BYTES)
        text = _text(stream, head)
        if form == "text":
            yield from _passages(_blocks(text, path), before, canary)
        elif form == "csv":
            yield from _csv(_blocks(text, path), head, shard.start == 0, canary)
        elif form == "jsonl":
            yield from _planted(map(_json_lines, _blocks(text, path)), canary, _json_again)
        else:
            yield from _planted(map(_of_records, _json(text, path)), canary, _json_again)


def _planted(
    batches: Iterable[Batch], canary: str | None, through: Callable[[Batch], Batch] = lambda b: b
) -> Iterator[Batch]:
    """The batches, and then an item with the canary in every column that the last one has."""
    last = None
    for last in filter(lambda batch: batch.size, batches):
        yield last
    if last and canary:
        yield through(Batch({name: [canary] for name in last.columns}))


def _blocks(text: IO[str], path: Path) -> Iterator[str]:
    """Whole lines, many at a time."""
    while block := text.read(_BATCH_CHARACTERS):
        rest = text.readline(limits.LINE_BYTES + 1)
        limits.check_size(f"A line of {path}", len(rest), limits.LINE_BYTES, "Split it into lines.")
        yield block + rest


def _passages(blocks: Iterable[str], before: str, canary: str | None) -> Iterator[Batch]:
    has_items = False
    for block in chain(blocks, [canary] if canary else []):
        lines = [*filter(str.strip, block.split("\n"))]
        if lines and (has_items or block is not canary):
            has_items = True
            yield Batch({"text": lines}, f"{before}\n{block}")
            before = block[-_CARRIED:]


def _dialect(head: bytes) -> dict[str, Any]:
    text = as_text(io.BytesIO(head), head, "replace").read().lstrip("\n")
    if _SPACED_NUMBERS.match(text):
        return {"delimiter": " ", "skipinitialspace": True, "quoting": csv.QUOTE_MINIMAL}
    first = re.sub('"[^"]*"', "", text).partition("\n")[0]
    delimiter = max("\t;,|", key=first.count) if re.search("[\t;,|]", first) else ","
    # Many tab-separated files quote nothing, and hold quotation marks as text.
    is_bare = delimiter == "\t" and (
        '"' not in text or re.search(r'(?m)(^|\t)"([^"\t]|"")*+"[^\t\n]', text)
    )
    return {"delimiter": delimiter, "quoting": csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL}


def _csv(blocks: Iterable[str], head: bytes, is_first: bool, canary: str | None) -> Iterator[Batch]:
    csv.field_size_limit(limits.LINE_BYTES)
    dialect = _dialect(head)
    top = filter(None, csv.reader(as_text(io.BytesIO(head), head, "replace"), **dialect))
    header, below = next(top, []), next(top, [])
    # pandas numbers columns that have no names. Any other number on top belongs to a row.
    numbers = [cell for cell in header if is_number(cell)]
    is_numbered = len(numbers) > 1 and numbers == [*map(str, range(len(numbers)))]
    is_wordy = any(cell.count(" ") > 5 for cell in header)
    is_header = is_numbered or not (numbers or is_wordy)
    is_header |= len(numbers) * 2 < sum(map(is_number, below))
    names = [*dict.fromkeys(header)] if is_header and len({*header}) == len(header) else []

    def batch(rows: list[list[str]]) -> Batch:
        columns: list[Any] = [*zip_longest(*rows, fillvalue="")]
        if dialect["delimiter"] == ";":
            columns = [[c.replace(",", ".") if is_number(c) else c for c in cs] for cs in columns]
        unnamed = (f"#{number}" for number in range(len(names), len(columns)))
        return Batch(dict(zip(chain(names, unnamed), columns, strict=False)))

    def again(planted: Batch) -> Batch:
        line = io.StringIO()
        csv.writer(line, **dialect).writerow(cells[0] for cells in planted.columns.values())
        return batch([*csv.reader([line.getvalue()], **dialect)])

    lines = chain.from_iterable(map(io.StringIO, blocks))
    rows = filter(any, csv.reader(lines, strict=True, **dialect))
    if is_first and is_header:
        next(rows, None)
    return _planted(map(batch, _some_at_a_time(rows, lambda row: len("".join(row)))), canary, again)


def _some_at_a_time(items: Iterable[Any], weigh: Callable[[Any], int]) -> Iterator[list[Any]]:
    some, weight = [], 0
    for item in items:
        some.append(item)
        weight += weigh(item)
        if weight > _BATCH_CHARACTERS:
            yield some
            some, weight = [], 0
    yield some


def _json_lines(block: str) -> Batch:
    return _of_records(map(json.loads, filter(str.strip, block.split("\n"))))


def _json_again(planted: Batch) -> Batch:
    return _json_lines(json.dumps({name: cells[0] for name, cells in planted.columns.items()}))


def _json(text: IO[str], path: Path) -> Iterator[list[Any]]:
    """The records of an array, streamed, or those in documents that follow one another."""
    buffer, decode = text.read(_BATCH_CHARACTERS).lstrip(), json.JSONDecoder().raw_decode
    is_array = buffer.startswith("[")
    buffer = buffer[is_array:]
    while True:
        more = text.read(max(len(buffer), _BATCH_CHARACTERS))
        values, at = [], 0
        while (at := _BETWEEN_VALUES.match(buffer, at).end()) < len(buffer):  # type: ignore[union-attr]
            if is_array and not more and buffer[at:].rstrip() == "]":
                is_array = False
                break
            try:
                value, at = decode(buffer, at)
            except ValueError:
                if not more:
                    raise
                break
            values += [value] if is_array else _records_in(value)
        yield from (values[start : start + 1000] for start in range(0, len(values), 1000))
        if not more:
            if is_array:
                raise EOFError("its array does not end")
            return
        buffer = buffer[at:] + more
        limits.check_size(f"A value in {path}", len(buffer), limits.TEXT_BYTES, "Use JSON Lines.")


def _records_in(document: Any) -> list[Any]:
    """The records of a JSON document: its lists of them, its values by id, or its columns."""
    if not isinstance(document, dict):
        return [document]
    if {"columns", "data"} <= document.keys():
        return [
            dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]
        ]
    values = [*document.values()]
    if all(isinstance(value, dict) for value in values):
        if not all(key.isdigit() for value in values for key in value):
            return values
        values = [[*value.values()] for value in values]
    lists = [value for value in values if isinstance(value, list)]
    nested = [
        each for each in lists if each and isinstance(each[0], dict) and "role" not in each[0]
    ]
    if nested or len(lists) == 1 == len(values):
        records = [*chain.from_iterable(nested or lists)]
        # Text beside a short list is one item, such as a question with its choices.
        prose = {k: v for k, v in document.items() if isinstance(v, str) and v.count(" ") > 3}
        return [document] if prose and len(records) < 20 else [*records, prose]
    if len(lists) == len(values) and len({*map(len, lists)}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [document]


def _flatten(value: Any, name: str, leaves: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            path = f"{name}.{key}" if name else str(key)
            if type(inner) is str:
                leaves[path] = inner
            else:
                _flatten(inner, path, leaves)
    elif value is not None:
        leaves[name or "text"] = sha256(value) if isinstance(value, bytes) else value
    return leaves


def _of_records(records: Iterable[Any]) -> Batch:
    rows = [leaves for record in records if (leaves := _flatten(record, "", {}))]
    names = dict.fromkeys(chain.from_iterable(rows))
    return Batch({name: [row.get(name) for row in rows] for name in names})


def _row_groups(shard: Shard, stream: IO[bytes]) -> Iterator[Batch]:
    with open_parquet(stream, str(shard.path)) as file:
        groups = range(shard.start, file.num_row_groups if shard.stop is None else shard.stop)
        for rows in file.iter_batches(1000, groups, use_threads=False) if groups else ():
            if any(kind.num_fields or "binary" in str(kind) for kind in rows.schema.types):
                yield _of_records(rows.to_pylist())
            else:
                yield Batch(rows.to_pydict())
