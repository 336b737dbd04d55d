"""A table's cells as they are compared, what each column is, and which two columns are one."""

import math
import re
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from attest.core.common.text import fold
from attest.readers.table import bare

# A number, a time as text, or folded text. A missing value is "".
Cell = float | str
Column = Sequence[Any]

_SPELLINGS: dict[str, Cell] = {"true": 1.0, "false": 0.0}
_SPELLINGS |= dict.fromkeys(["na", "n/a", "<na>", "nan", "nat", "none", "null", "?"], "")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(r"\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{2,4}|[a-z]{3,9}\.? \d\d?, \d{4}")
_INDEX = re.compile(r"|unnamed\d+|index|idx|indexlevel\d+|row(id|no|num|number|index)?")
_ID = re.compile(r"(?i:(^|[\W_])(uu|gu)?id)$|[a-z]I[dD]$")
_NUMBERED = re.compile(r"\D*(\d{1,15})(?:\.0)?")
# How far apart two columns' distributions may lie, and by how much a rival must lie further.
_ALIKE, _CLEARLY = 0.35, 0.1


def cells(column: Column, decimals: int | None = None) -> Sequence[Cell]:
    """A column's values, the same from any format. Numbers have single precision."""
    with suppress(TypeError, ValueError, OverflowError):
        numbers = map(float, column)
        single = array("f", numbers if decimals is None else (round(n, decimals) for n in numbers))
        if not math.isnan(sum(single)):
            return single.tolist()
    return [_cell(value, decimals) for value in column]


@lru_cache(maxsize=2**16)
def _cell(value: Any, decimals: int | None) -> Cell:
    text = fold(unicodedata.normalize("NFKC", str(value)))
    with suppress(ValueError):
        if not math.isnan(number := float(_SPELLINGS.get(text, text))):
            return array("f", [number if decimals is None else round(number, decimals)])[0]
    if _DATE.match(text):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text.upper())
            return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()[:19]
    return _SPELLINGS.get(text, text)


def identifiers(column: Column) -> list[str]:
    """A column's values as ids, which keep every digit."""
    texts = (str(value).strip().casefold().removesuffix(".0") for value in column)
    return ["" if _SPELLINGS.get(text) == "" else text.lstrip("0") or text[:1] for text in texts]


def decimals_of(column: Sequence[Cell]) -> int | None:
    """The decimals to which a column's numbers were rounded, if they were."""
    numbers = [cell for cell in column[:200] if isinstance(cell, float)]
    return next((n for n in range(7) if cells(numbers, n) == numbers), None)


def is_time(column: Sequence[Cell]) -> bool:
    """Whether a column holds dates or times, which two copies seldom spell alike."""
    return any(isinstance(cell, str) and _TIME.match(cell) for cell in column[:20])


def is_index_name(name: str) -> bool:
    """Whether a heading is one that tools give to the number of a row."""
    return _INDEX.fullmatch(bare(name)) is not None


def is_id_name(name: str) -> bool:
    """Whether a heading is like `id`, `patient_id` or `PassengerId`."""
    return _ID.search(name) is not None


def is_unnamed(name: str) -> bool:
    """Whether a column has only its position for a name."""
    return bare(name).isdigit()


def counts_from(column: Column, with_prefix: bool) -> int | None:
    """The first number of a column that counts rows, in any order and with some left out."""
    found = [_NUMBERED.fullmatch(str(value)) for value in column]
    numbers = {int(m[1]) for m in found if m and (with_prefix or m.start(1) == 0)}
    if len(numbers) < len(column) or max(numbers) - min(numbers) >= 2 * len(numbers):
        return None
    return min(numbers)


def pair_by_values(
    ours: Mapping[str, Sequence[Cell]], theirs: Mapping[str, Sequence[Cell]]
) -> tuple[dict[str, str], bool]:
    """Each of our columns with the one of theirs that is distributed like it, and whether no
    other pairing is as likely."""
    ranked = {name: sorted(map(_ordered, column)) for name, column in ours.items()}
    others = {name: sorted(map(_ordered, column)) for name, column in theirs.items()}

    def distance(name: str, other: str) -> float:
        return max(_gap(ranked[name], others[other]), _gap(others[other], ranked[name]))

    def fits(order: Sequence[str]) -> bool:
        return all(distance(*pair) < _ALIKE for pair in zip(ours, order, strict=False))

    order, pairs = [*theirs], dict[str, str]()
    if len(theirs) * 2 > len(ours) and fits(order):
        # The same order is no evidence among columns that all look alike, unless none has a name.
        is_positional = len(ours) == len(theirs) and all(map(is_unnamed, [*ours, *theirs]))
        is_telling = len(order) == 1 or not fits(order[1:] + order[:1])
        return dict(zip(ours, order, strict=False)), is_positional or is_telling
    if len(ours) * len(theirs) > 10_000:
        return pairs, False
    distances = {(name, other): distance(name, other) for name in ours for other in theirs}
    for name, other in sorted(distances, key=distances.__getitem__):
        if distances[name, other] < _ALIKE and name not in pairs and other not in pairs.values():
            pairs[name] = other
    has_rival = any(
        pairs[name] != other and far < distances[name, pairs[name]] + _CLEARLY
        for (name, other), far in distances.items()
        if name in pairs
    )
    return pairs, not has_rival


def _ordered(cell: Cell) -> tuple[bool, Any]:
    return isinstance(cell, str), cell


def _gap(one: Sequence[Any], other: Sequence[Any]) -> float:
    """How far the quantiles of one sorted sample are from their places in another."""
    worst = 0.0
    for step in range(1, 20):
        value, place = one[len(one) * step // 20], len(other) * step / 20
        worst = max(worst, bisect_left(other, value) - place, place - bisect_right(other, value))
    return worst / len(other)
