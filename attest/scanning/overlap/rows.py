"""Finding test rows among training rows, and telling a copy from a match by chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, count
from typing import NamedTuple

from attest.readers.table import bare
from attest.scanning.overlap.columns import (
    Cell,
    Column,
    cells,
    counts_from,
    decimals_of,
    is_id_name,
    is_index_name,
    is_time,
    is_unnamed,
    pair_by_values,
)

_LABELS = ("label", "labels", "target", "class", "y")
# So many numbers of four or more digits do not meet in a row by chance, nor do two of six.
_FINE_NUMBERS = 3


class View(NamedTuple):
    """The test columns that some training rows also have, each with the decimals compared."""

    columns: tuple[tuple[str, int | None], ...]
    # False if the columns were paired by a guess, so that a row that is not found may be there.
    is_sure: bool
    # Whether those rows are too narrow to be more than a list of labels or the like.
    is_aside: bool


class Matches(NamedTuple):
    """What the matches under one view show, as sets of test items."""

    seen: set[int]
    by_chance: set[int]
    # Rows that so much training data would more likely hold than not.
    common: set[int]
    unknown: set[int]


class RowIndex:
    """The rows of a test set, by the columns that are its data. Item `canary` is made up."""

    def __init__(self, columns: Mapping[str, Column], canary: int, planted: str) -> None:
        self._raw, self._canary, self._planted = columns, canary, cells([planted])[0]
        self._all = {name: cells(column) for name, column in columns.items()}
        varying = {name: column for name, column in self._all.items() if _varies(column)}
        self._cells = varying or {**self._all}
        # A label, a key or a date may differ between two copies. Drop it if the rest is enough.
        for name, column in varying.items():
            is_key = isinstance(column[0], str) and len({*column}) == canary
            if (is_key or is_time(column) or bare(name) in _LABELS) and len(self._cells) > 2:
                rest = {other: kept for other, kept in self._cells.items() if other != name}
                if len({*zip(*rest.values(), strict=True)}) > 0.95 * canary:
                    self._cells = rest
        self._keys: dict[View, dict[tuple[Cell, ...], list[int]]] = {}
        self._anchors: dict[Cell, list[int]] = defaultdict(list)
        self._fine: dict[int, tuple[Cell, ...]] = {}
        self._index_fine_numbers()

    def _index_fine_numbers(self) -> None:
        """Such numbers find a row whatever its columns are called, and with a few cells changed."""
        rows = [*zip(*self._cells.values(), strict=True)]
        frequency = Counter(cell for row in {*rows} for cell in {*row})
        rare = [cell for cell, n in frequency.items() if n <= 2 and isinstance(cell, float)]
        fine, finer = (_with_more_digits(rare, digits) for digits in (3, 5))
        for item, row in enumerate(rows):
            own = tuple(fine.intersection(row))
            if len(own) >= _FINE_NUMBERS or len(finer.intersection(own)) == 2:
                self._fine[item] = own
                for cell in sorted(own)[:2]:
                    self._anchors[cell].append(item)

    def view_of(self, columns: Mapping[str, Column]) -> tuple[View, list[str]]:
        """How to compare training rows like these: the view, and their names for its columns."""
        theirs = {name: cells(column) for name, column in columns.items()}
        named = {bare(name): name for name in theirs if not is_unnamed(name)}
        pairs = {name: named[bare(name)] for name in self._all if bare(name) in named}
        is_sure = True
        if len(pairs.keys() & self._cells) * 2 <= len(self._cells):
            ours = {name: column for name, column in self._all.items() if name not in pairs}
            rest = {
                name: column
                for name, column in theirs.items()
                if not (name in pairs.values() or is_index_name(name) or is_id_name(name))
                and counts_from(columns[name], with_prefix=False) is None
            }
            guessed, is_sure = pair_by_values(ours, rest)
            pairs |= guessed
        kept = [name for name in self._cells if name in pairs]
        kept = [name for name in kept if not _is_recoded(self._cells[name], theirs[pairs[name]])]
        decimals = [_coarser(self._cells[name], theirs[pairs[name]]) for name in kept]
        is_aside = len(columns) * 2 < len(self._cells)
        view = View(tuple(zip(kept, decimals, strict=True)), is_sure, is_aside)
        return view, [pairs[name] for name in kept]

    def _rows(self, view: View) -> dict[tuple[Cell, ...], list[int]]:
        if view not in self._keys:
            keys = defaultdict(list)
            columns = (cells(self._raw[name], decimals) for name, decimals in view.columns)
            for item, key in enumerate(zip(*columns, strict=True)):
                keys[key].append(item)
            self._keys[view] = keys
        return self._keys[view]

    def find(
        self, view: View, names: Sequence[str], columns: Mapping[str, Column]
    ) -> tuple[set[int], set[int]]:
        """The items that equal a training row under a view, and those that its numbers give away.

        `names` are those of the training columns, in the order of the view's.
        """
        plain = {name: cells(column) for name, column in columns.items()}
        compared = (
            plain[name] if decimals is None else cells(columns[name], decimals)
            for name, (_, decimals) in zip(names, view.columns, strict=True)
        )
        ours, theirs = self._rows(view), {*zip(*compared, strict=True)}
        found = {item for key in ours.keys() & theirs for item in ours[key]}
        if (self._planted,) * len(names) in theirs:
            found.add(self._canary)
        return found, {*self._find_by_numbers([*plain.values()])}

    def _find_by_numbers(self, theirs: Sequence[Sequence[Cell]]) -> Iterator[int]:
        """The items of which a training row holds nearly all values, in any columns."""
        candidates: dict[int, list[int]] = defaultdict(list)
        for column in theirs:
            for at in compress(count(), map(self._anchors.__contains__, column)):
                candidates[at] += self._anchors[column[at]]
        for at, items in candidates.items():
            row = {column[at] for column in theirs}
            for item in items:
                fine = self._fine[item]
                if len(row.intersection(fine)) >= min(len(fine), _FINE_NUMBERS):
                    own = {column[item] for column in self._cells.values()}
                    if len(own - row) <= max(len(own) // 5, 1):
                        yield item

    def weigh(self, view: View, train_rows: int, matched: Collection[int]) -> Matches:
        """Set apart the matches that so many training rows would give by chance."""
        rows = self._rows(view)
        chance = {key: -math.expm1(-train_rows * p) for key, p in _probabilities(rows).items()}
        hits = sorted((key for key in rows if rows[key][0] in matched), key=chance.__getitem__)
        telling = [key for key in hits if chance[key] <= 0.5]
        odds = [p for p in chance.values() if p <= 0.5]
        # As many as are expected, and two standard deviations.
        excused = int(sum(odds) + 2 * math.sqrt(sum(p * (1 - p) for p in odds)))
        cut = max(len(telling) - excused, 0)
        seen, lucky, common = (
            {item for key in keys for item in rows[key]}
            for keys in (telling[:cut], telling[cut:], hits[len(telling) :])
        )
        unknown = set() if view.is_sure and view.columns else {*range(self._canary)}
        return Matches(
            seen, lucky, common, unknown - self._fine.keys() if view.columns else unknown
        )


def _varies(column: Sequence[Cell]) -> bool:
    return len({*column}) > 1


def _with_more_digits(numbers: Sequence[float], digits: int) -> set[Cell]:
    rounded = cells([f"{number:.{digits}g}" for number in numbers])
    return {number for number, short in zip(numbers, rounded, strict=True) if number != short}


def _is_recoded(ours: Sequence[Cell], theirs: Sequence[Cell]) -> bool:
    """Whether two columns spell their values otherwise: `yes` and `1`, or a date and a number."""
    if is_time(ours) != is_time(theirs):
        return True
    return len(kinds := {*ours} - {""}) <= min(len(ours) // 4, 50) and kinds.isdisjoint(theirs)


def _coarser(ours: Sequence[Cell], theirs: Sequence[Cell]) -> int | None:
    """The decimals to compare, where one side was saved with fewer than the other."""
    found = {decimals_of(ours), decimals_of(theirs)}
    return min(filter(None, found), default=None) if len(found) == 2 and 0 not in found else None


def _probabilities(rows: Mapping[tuple[Cell, ...], Sequence[int]]) -> dict[tuple[Cell, ...], float]:
    """For each distinct test row, the chance that a new row of the same kind equals it."""
    chances = [1.0] * len(rows)
    for column in zip(*rows, strict=True):
        counts = Counter(column)
        times = Counter(counts.values())
        # Good and Turing's estimate for a value that occurs once. Other values count the others.
        once = min(2 * times[2] / max(times[1], 1), 1) if times[1] * 2 > len(counts) else 1
        shares = [(counts[cell] - 1 or once) / max(len(rows) - 1, 1) for cell in column]
        chances = [chance * share for chance, share in zip(chances, shares, strict=True)]
    # Columns depend on each other, and the repeats within the test set show by how much.
    sizes = [len(items) for items in rows.values()]
    repeats = sum(n * (n - 1) / 2 for n in sizes)
    expected = sum(n * p for n, p in zip(sizes, chances, strict=True)) * (sum(sizes) - 1) / 2
    factor = min(max((repeats - math.sqrt(repeats)) / expected, 1), 1000) if expected else 1
    # A row that fills much of the test set is common, whatever its cells suggest.
    floors = [(n - 1) / sum(sizes) if n > 3 and len(rows) < 30 else 0 for n in sizes]
    return {
        key: max(p * factor, floor) for key, p, floor in zip(rows, chances, floors, strict=True)
    }
