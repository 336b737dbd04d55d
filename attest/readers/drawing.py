"""Drawing items by a seed, so that anyone with the same file and seed gets the same ones."""

import heapq
from collections.abc import Iterable, Iterator

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.text import printable, shorten
from attest.core.formats.items import DrawnSample, ScoredItem


def rank(digest: str, seed: str, position: int) -> str:
    """The lot of the item at a place in a file, counted from 1. The lowest are drawn."""
    return sha256(f"{digest}\n{seed}\n{position}".encode())


def draw_samples(items: Iterable[ScoredItem], digest: str, seed: str) -> tuple[DrawnSample, ...]:
    """A few items of the file that has this digest, in its order.

    Too many items raise: a draw from only the first would let the file's author choose.
    """

    def numbered() -> Iterator[tuple[int, ScoredItem]]:
        for position, item in enumerate(items, 1):
            limits.check_count("The file", position, limits.DRAWN_FROM_ITEMS, "items")
            yield position, item

    drawn = heapq.nsmallest(
        limits.DRAWN_SAMPLES, numbered(), key=lambda pair: rank(digest, seed, pair[0])
    )
    return tuple(_shown(item) for _, item in sorted(drawn))


def _shown(item: ScoredItem) -> DrawnSample:
    return DrawnSample(
        id=_cut(item.id) or "",
        task=_cut(item.task) or "",
        input=_cut(item.input),
        output=_cut(item.prediction),
        expected=_cut(item.label),
        score=_cut(dict(item.scores).get("score")),
        correct=item.correct,
    )


def _cut(text: str | None) -> str | None:
    return text and shorten(printable(" ".join(text.split())), limits.DRAWN_CHARACTERS)
