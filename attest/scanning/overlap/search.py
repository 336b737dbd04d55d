"""The index of a test set, the search of one shard, and what all the shards add up to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.readers.table import bare
from attest.scanning.overlap import corpus
from attest.scanning.overlap.columns import (
    Column,
    cells,
    counts_from,
    identifiers,
    is_id_name,
    is_index_name,
)
from attest.scanning.overlap.corpus import Batch, Shard
from attest.scanning.overlap.rows import RowIndex, View
from attest.scanning.overlap.texts import TextIndex

_PROSE = re.compile(r"\S \S|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{2}")
# Under these names, "q1", "q2" and so on may be no more than the numbers of rows.
_ROW_IDS = [f"{noun}id" for noun in ("", "sample", "example", "item", "record", "question")]


class Request(NamedTuple):
    """All that a worker needs to index the test set for itself."""

    files: tuple[Shard, ...]
    digest: str
    ngram: int
    # None leaves it to the columns' names and values.
    id_columns: tuple[str, ...] | None


@dataclass
class Found:
    """What some shards hold. Test items are known by their numbers."""

    items: int = 0
    has_prose: bool = False
    planted: int = 0
    canaries: int = 0
    seen: set[int] = field(default_factory=set)
    id_columns: set[str] = field(default_factory=set)
    # For each way in which rows were compared: how many, and the test items that equal one.
    rows: Counter[View] = field(default_factory=Counter)
    equal: dict[View, set[int]] = field(default_factory=lambda: defaultdict(set))

    def add(self, other: "Found") -> None:
        """Take in what other shards hold."""
        self.items += other.items
        self.has_prose |= other.has_prose
        self.planted += other.planted
        self.canaries += other.canaries
        self.seen |= other.seen
        self.id_columns |= other.id_columns
        self.rows += other.rows
        for view, items in other.equal.items():
            self.equal[view] |= items


class Index:
    """A test set, ready to be searched for. Its prose goes by n-grams, and a table by rows."""

    def __init__(self, request: Request) -> None:
        self.spans: dict[Path, range] = {}
        columns, is_text = self._load(request.files)
        self.size = max(span.stop for span in self.spans.values())
        # Random words, which no data holds by chance. They make one more item, after the last.
        self.canary = " ".join(sha256(f"{request.digest}{n}".encode())[:9] for n in range(20))

        names = [name for name in columns if not is_index_name(name)] or [*columns]
        prose = [name for name in names if _is_prose(columns[name]) or (is_text and name == "text")]
        keys = [name for name in names if is_id_name(name) and _varies(columns[name], 0.1)]
        prose = [name for name in prose if name not in keys]
        data = [n for n in names if n not in keys and None in self._starts(columns[n], False)]
        others = [n for n in data if n not in prose and len({*cells(columns[n])} - {""}) > 1]
        is_table = not prose or len(others) > len(prose)
        self.rows = self.texts = None
        if is_table:
            table = {name: columns[name] for name in data or names}
            self.rows = RowIndex(table, self.size, self.canary)
        if prose:
            # Stock replies repeat far more than the questions before them, and identify nothing.
            variety = [len({*columns[name]} - {None}) / _filled(columns[name]) for name in prose]
            telling = (
                n for at, n in enumerate(prose) if variety[at] >= 0.8 * max(variety[: at + 1])
            )
            fields = zip(*(columns[name] for name in telling), strict=True)
            texts = [[text for text in row if isinstance(text, str)] for row in fields]
            items = dict(enumerate([*texts, [self.canary]]))
            self.texts = TextIndex(items, request.ngram, finds_short=not is_table)
        self.ids = self._index_ids(columns, request.id_columns, keys if is_table else [])

    def _load(self, files: Sequence[Shard]) -> tuple[dict[str, list[Any]], bool]:
        columns: dict[str, list[Any]] = {}
        size, weight, is_text = 0, 0, False
        for file in files:
            start = size
            for batch in corpus.read(file):
                is_text |= batch.passage is not None
                for name, column in batch.columns.items():
                    kept = columns.setdefault(name, [])
                    kept += chain([None] * (size - len(kept)), column)
                    weight += sum(len(cell) for cell in column if isinstance(cell, str))
                size += batch.size
                fix = "Split the test set, and search for each part."
                limits.check_size(
                    "The test set", weight + size * len(columns), limits.TEXT_BYTES, fix
                )
            self.spans[file.path] = range(start, size)
        if not size:
            raise InputError(f"{files[0].path} holds no test items.", "Name the test set's files.")
        return {name: cs + [None] * (size - len(cs)) for name, cs in columns.items()}, is_text

    def _starts(self, column: Column, with_prefix: bool) -> list[int | None]:
        """For each test file, the number from which a column counts its rows, if it does."""
        spans = filter(None, self.spans.values())
        return [counts_from(column[span.start : span.stop], with_prefix) for span in spans]

    def _index_ids(
        self, columns: dict[str, list[Any]], chosen: Sequence[str] | None, likely: Sequence[str]
    ) -> dict[str, dict[str, list[int]]]:
        if chosen is None:
            # Each file may number its own rows, and then equal numbers mean nothing.
            starts = {n: self._starts(columns[n], bare(n) in _ROW_IDS) for n in likely}
            chosen = [name for name in likely if not {*starts[name]} <= {*range(10)}]
        named = {bare(name): name for name in columns}
        ids: dict[str, dict[str, list[int]]] = {}
        for name in chosen:
            if bare(name) not in named:
                raise InputError(
                    f"The test set has no column {name!r}.", f"Give --id one of {some([*columns])}."
                )
            owners = ids[bare(name)] = {}
            for item, value in enumerate(identifiers(columns[named[bare(name)]])):
                if value:
                    owners.setdefault(value, []).append(item)
        return ids

    def search(self, shard: Shard) -> Found:
        """Stream one shard past the index, with a canary at its end."""
        found = Found()
        views: dict[tuple[str, ...], tuple[View, list[str]]] = {}
        for batch in corpus.read(shard, self.canary):
            is_canary = next(iter(batch.columns.values()))[0] == self.canary
            found.items += 0 if is_canary else batch.size
            results = []
            if self.texts:
                text = _joined(batch)
                found.has_prose |= not is_canary and _PROSE.search(text) is not None
                results.append(self.texts.find(text))
                found.seen |= results[-1]
            if self.rows:
                names = tuple(batch.columns)
                views[names] = views.get(names) or self.rows.view_of(batch.columns)
                view, theirs = views[names]
                found.rows[view] += 0 if is_canary else batch.size
                equal, alike = self.rows.find(view, theirs, batch.columns)
                results += [equal] if theirs else []
                found.equal[view] |= equal
                found.seen |= alike
            for name, column in batch.columns.items():
                if owners := self.ids.get(bare(name)):
                    found.id_columns.add(bare(name))
                    found.seen.update(*(owners[key] for key in owners.keys() & identifiers(column)))
            if is_canary and results:
                found.planted += 1
                found.canaries += all(self.size in result for result in results)
        found.seen.discard(self.size)
        return found

    def methods(self, found: Found) -> tuple[Literal["ngrams", "rows", "ids"], ...]:
        """How the items were compared."""
        used: dict[Literal["ngrams", "rows", "ids"], object]
        used = {"ngrams": self.texts, "rows": self.rows, "ids": found.id_columns}
        return tuple(method for method, index in used.items() if index)

    def sort_out(self, found: Found) -> dict[str, set[int]]:
        """The test items under each of the record's five counts."""
        everything = {*range(self.size)}
        seen, lucky, unknown = {*found.seen}, set[int](), set[int]()
        if self.rows:
            owners = (items for name in found.id_columns for items in self.ids[name].values())
            # Where rows cannot tell a copy from chance, an id that the training data lacks can.
            identified = set[int]().union(*owners)
            for view in [view for view in found.rows if not view.is_aside] or found.rows:
                matches = self.rows.weigh(view, found.rows[view], found.equal[view])
                seen |= matches.seen
                lucky |= matches.by_chance | matches.common
                unknown |= matches.common - identified
                unknown |= matches.unknown - identified if view.is_aside else matches.unknown
        else:
            unknown |= everything
        unknown -= seen | (self.texts.examined if self.texts and found.has_prose else seen)
        short = set() if self.rows or not self.texts else unknown - self.texts.examined
        return {
            "seen": seen,
            "by_chance": lucky - seen - unknown,
            "too_short": short,
            "not_comparable": unknown - short,
            "clean": everything - seen - lucky - unknown,
        }


def _filled(column: Column) -> int:
    return sum(value is not None for value in column)


def _varies(column: Column, share: float) -> bool:
    """Whether a column has too many distinct values to be a category."""
    filled = [value for value in column if value not in (None, "")]
    return len({*filled}) > max(len(filled) * share, min(20, len(filled) / 2))


def _is_prose(column: Column) -> bool:
    texts = {*cells([*dict.fromkeys(column)][:1000])} - {""}
    wordy = sum(isinstance(text, str) and _PROSE.search(text) is not None for text in texts)
    return wordy * 2 > len(texts) and _varies(column, 0.05)


def _joined(batch: Batch) -> str:
    if batch.passage is not None:
        return batch.passage.replace("\n", "\0")
    values = chain.from_iterable(zip(*batch.columns.values(), strict=True))
    return "\0".join([value for value in values if isinstance(value, str)])


@lru_cache(maxsize=1)
def index_of(request: Request) -> Index:
    """The index, built once in each process."""
    return Index(request)


def search(request: Request, shards: Sequence[Shard], nonce: str = "") -> tuple[Found, list[Path]]:
    """A worker's job: what some shards hold, and those of their files that are empty."""
    index, total, empty = index_of(request), Found(), []
    for shard in shards:
        total.add(found := index.search(shard))
        if not found.items and shard.stop is None:
            empty.append(shard.path)
    return total, empty
