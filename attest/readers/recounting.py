"""How a reader holds a tool's summary against the items in the same log."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import cast

from attest.core.common.base import MAX_MEASURED
from attest.core.evidence.kinds.evaluation import Score
from attest.core.evidence.recount import Recount
from attest.core.formats.items import ScoredItem


class Recounts:
    """Notes where they differ. Whether that is a contradiction is for the verifier to say."""

    def __init__(self) -> None:
        self._differing: dict[Recount, None] = {}

    @property
    def differing(self) -> tuple[Recount, ...]:
        """For the record, in an order that does not depend on the log's."""
        return tuple(sorted(self._differing, key=lambda recount: recount.name))

    def hold(self, name: str, stated: float | None, *readings: float) -> None:
        """Hold a figure against what its items give.

        Where the log does not say which of several ways the tool took, the nearest counts.
        """
        if stated is not None and not _equal(stated, found := _nearest(stated, readings)):
            self._differing[Recount(name=name, stated=float(stated), found=float(found))] = None

    def at_least(self, name: str, stated: int | None, found: int) -> bool:
        """Hold a count against the items, and say whether they are all there."""
        self.hold(name, stated, min(stated or 0, found))
        return found >= (stated or 0)

    def score(self, score: Score, readings: Iterable[float | None], is_sure: bool = True) -> Score:
        """The score with the value that its items give, so that no rounding can meet a limit.

        With no reading it stays as stated. So it does with one that differs and is only a guess
        at how the tool computes it.
        """
        known = [value for value in readings if value is not None and abs(value) <= MAX_MEASURED]
        if score.value is None or not known:
            return score
        found = _nearest(score.value, known)
        if _equal(score.value, found):
            return score.model_copy(update={"recomputed": True})
        if not is_sure:
            return score
        self.hold(score.name, score.value, found)
        return score.model_copy(update={"recomputed": True, "value": found})


def _nearest(stated: float, readings: Iterable[float]) -> float:
    return min(readings, key=lambda reading: abs(reading - stated))


def _equal(stated: float, found: float) -> bool:
    return math.isclose(stated, found, rel_tol=1e-12, abs_tol=1e-12)


def as_float(value: object) -> float | None:
    """An item's score as a number of a size that can be summed, or None if it is none."""
    if not isinstance(value, int | float | str):
        return None
    words = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
    try:
        found = float(words.get(value.lower(), value) if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        return None
    return found if abs(found) <= MAX_MEASURED else None


def as_correct(*values: float | None) -> bool | None:
    """Whether an item was right, if its scores are all 1 or all 0."""
    return bool(values[0]) if set(values) in ({0}, {1}) else None


def as_text(value: object) -> str | None:
    """An item's input, label or prediction: a text as it is, and anything else as JSON."""
    is_text = value is None or isinstance(value, str)
    return cast(str | None, value) if is_text else json.dumps(value, ensure_ascii=False)


def measure_name(task: str, measure: str, place: int) -> str:
    """The task of an item. Only a task's first measure goes by the task's own name."""
    return f"{task} ({measure})" if place else task


def numbered(items: Iterable[ScoredItem]) -> Iterator[ScoredItem]:
    """The items, with `#2` and so on after an id that comes again in its task."""
    seen: Counter[tuple[str, str]] = Counter()
    for item in items:
        seen[item.task, item.id] += 1
        count = seen[item.task, item.id]
        yield item if count == 1 else item._replace(id=f"{item.id}#{count}")
