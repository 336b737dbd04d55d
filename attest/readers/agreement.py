"""Whether two files give an item the same result, however each of them writes it."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from statistics import fmean, median
from typing import NamedTuple

from attest.core.evidence.kinds.retest import Part
from attest.core.formats.items import ScoredItem
from attest.readers.item_sources import Items
from attest.readers.predictions.values import Value, value_of

# Sums in single precision vary by less than this share with the order in which they are made.
_JITTER = 1e-5
# A file whose numbers all have fewer significant digits is not taken to be rounded to so few.
_FEWEST_DIGITS = 3
# Rounding can hide doctoring once it is over this share of the predictions' error, or of how far
# the scores lie apart.
_TOLERATED_SHARE = 0.1

Pair = tuple[ScoredItem, ScoredItem]


def meaning(cell: str | None) -> Value:
    """What a cell stands for. None is a blank, or a column that the file lacks."""
    return value_of(cell or "", True)


class _Writing(NamedTuple):
    """How finely a column writes its numbers. It is not for each number to claim a precision."""

    decimals: int
    digits: int
    usual_size: float

    @classmethod
    def of(cls, cells: Iterable[str | None]) -> "_Writing":
        decimals, digits, sizes = 0, _FEWEST_DIGITS, []
        for cell in {*cells}:
            if isinstance(value := meaning(cell), float):
                _, figures, exponent = Decimal(repr(value)).normalize().as_tuple()
                decimals, digits = max(decimals, -int(exponent)), max(digits, len(figures))
                sizes.append(abs(value))
        return cls(decimals, digits, median(sizes) if sizes else 0)

    def rounding(self, value: float) -> float:
        """The most that writing a number in this way can have changed it."""
        first = math.floor(math.log10(abs(value))) + 1 if value else -math.inf
        return math.pow(10, max(-self.decimals, first - self.digits)) / 2


class _Column:
    """One column of both files. Rounding beyond `coarsest` could hide what is measured."""

    def __init__(self, pairs: Sequence[tuple[str | None, str | None]], coarsest: float) -> None:
        self._coarsest = coarsest
        self._signed, self._theirs = (_Writing.of(pair[side] for pair in pairs) for side in (0, 1))
        self._types = {type(meaning(signed)) for signed, _ in pairs}

    def same(self, signed: str | None, theirs: str | None) -> bool | None:
        """None if the retest's cell is blank, of another type, or if rounding could hide much."""
        old, new = meaning(signed), meaning(theirs)
        if old == new:
            return True
        if new is None or type(new) not in self._types:
            return None
        if not (isinstance(old, float) and isinstance(new, float)):
            return False
        if f"{signed}{theirs}".isdigit():  # Two classes, however near their numbers are.
            return False
        apart = abs(old - new) - _JITTER * max(abs(new), self._theirs.usual_size)
        roundings = 0, self._theirs.rounding(new), self._signed.rounding(old)
        if not (enough := [rounding for rounding in roundings if apart <= rounding]):
            return False
        return min(enough) <= self._coarsest or None


class Agreement:
    """Compares the pairs of one task. `unchecked` gathers what the retest has no column for."""

    def __init__(self, pairs: Sequence[Pair], signed: Items, theirs: Items) -> None:
        self._signed, self._theirs = signed, theirs
        values = ((meaning(old.label), meaning(new.prediction)) for old, new in pairs)
        errors = [abs(a - b) for a, b in values if isinstance(a, float) and isinstance(b, float)]
        coarsest = _TOLERATED_SHARE * fmean(errors) if errors else math.inf
        self._labels = _Column([(old.label, new.label) for old, new in pairs], coarsest)
        self._predictions = _Column(
            [(old.prediction, new.prediction) for old, new in pairs], coarsest
        )
        scores = [cells for pair in pairs for cells in _scores(*pair)]
        numbers = [value for old, _ in scores if isinstance(value := meaning(old), float)]
        span = max(numbers) - min(numbers) if len(numbers) > 1 else math.inf
        self._scores = _Column(scores, _TOLERATED_SHARE * span)
        self.unchecked: set[Part] = set()

    def __call__(self, signed: ScoredItem, theirs: ScoredItem) -> bool | None:
        """Whether they agree, or None if the retest has no answer that would show it."""
        if not _is_answered(signed, self._signed):
            return True  # It claims nothing, and its evidence already shows it as missing.
        found = [*self._checks(signed, theirs)]
        return False if False in found else None if None in found or not found else True

    def _checks(self, signed: ScoredItem, theirs: ScoredItem) -> Iterable[bool | None]:
        scores = [self._scores.same(*cells) for cells in _scores(signed, theirs)]
        yield from scores
        if len(scores) < len(signed.scores) and not self._signed.is_log:
            self.unchecked.add("scores")
        is_marked = self._signed.is_graded or signed.correct is not None
        if is_marked and self._theirs.is_graded:
            if None not in (signed.correct, theirs.correct) or (scores and self._theirs.is_log):
                yield signed.correct == theirs.correct
            elif not scores or (signed.correct is not None and not self._signed.is_log):
                yield None
            # Tools word a reply in their own ways, and only its mark went into the figures.
            if self._signed.is_log or self._theirs.is_log or signed.label is None:
                return
        elif self._signed.is_graded and not _is_plainly_marked(signed):
            yield None  # The same reply does not show that its mark is honest.
            return
        if theirs.prediction is None:
            self.unchecked.add("predictions")
        else:
            yield self._predictions.same(signed.prediction, theirs.prediction)
        if meaning(theirs.label) is not None:
            yield self._labels.same(signed.label, theirs.label)
        elif not self._theirs.is_graded:
            self.unchecked.add("labels")


def _scores(signed: ScoredItem, theirs: ScoredItem) -> list[tuple[str, str]]:
    given = dict(theirs.scores)
    return [(cell, given[name]) for name, cell in signed.scores if name in given]


def _is_answered(item: ScoredItem, source: Items) -> bool:
    if source.is_graded:
        return item.correct is not None or (source.is_log and bool(item.scores))
    return None not in (meaning(item.label), meaning(item.prediction))


def _is_plainly_marked(item: ScoredItem) -> bool:
    """Whether its mark is just whether its prediction is its label."""
    label = meaning(item.label)
    return label is not None and item.correct == (label == meaning(item.prediction))
