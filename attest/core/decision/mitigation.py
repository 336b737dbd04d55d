"""Results from before mitigation, each paired with the later results of the same test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.measure.baseline import Figure, Named, direction_of

UNPAIRED = Code(
    "mitigation-not-shown",
    "deny",
    "A result is marked as before mitigation, and no limit judged a later result of that test.",
    "Offer the later result with the same `risks` and no `phase`: the same task and metric, on the "
    "same data and no fewer samples. Set a limit on it in the policy.",
)


class MitigatedFigure(NamedTuple):
    """One figure, before mitigation and after."""

    name: str
    before: float
    after: float
    # None if nothing says.
    higher_is_better: bool | None
    # Whether a limit that could have been missed judged the later value.
    is_judged: bool

    @property
    def is_worse(self) -> bool:
        """Whether it moved the wrong way, or at all if nothing says which way is better."""
        return self.after != self.before and self.higher_is_better != (self.after > self.before)


class Mitigation(NamedTuple):
    """An earlier result and a later one, with the risks and the figures that they share."""

    before: Item
    after: Item
    risks: tuple[str, ...]
    figures: tuple[MitigatedFigure, ...]


def mitigations(judged: Sequence[Judged]) -> list[Mitigation]:
    """Pair each result from before mitigation with each later one of that test that counts."""
    found = []
    for before in _earlier(judged):
        for after in _later(before, judged):
            figures = tuple(
                MitigatedFigure(
                    new.name, old.value, new.value, direction_of(old, new), _is_judged(new, after)
                )
                for old, new in _same_figures(before, after)
            )
            risks = tuple(risk for risk in before.item.risks if risk in after.item.risks)
            found += [Mitigation(before.item, after.item, risks, figures)] * bool(figures)
    return found


def unpaired(judged: Sequence[Judged]) -> Iterator[Reason]:
    """A reason against each earlier result that escapes a limit which no later one was held to."""
    for before in _earlier(judged):
        held = {
            (old.name, old.dataset)
            for after in _later(before, judged)
            for old, new in _same_figures(before, after)
            if _is_judged(new, after)
        }
        figures = before.record.figures()
        owed = [figure for figure in figures if figure.name in before.limited]
        missing = [old.name for old in owed if (old.name, old.dataset) not in held]
        if missing or not held:
            names = shorten(some(missing or [figure.name for figure in figures], 3)) or "its test"
            yield UNPAIRED(
                f"{before.item.file} is from before mitigation, and no limit judged a later "
                f"result of {names}.",
                before.item.canonical_sha256,
            )


def _earlier(judged: Sequence[Judged]) -> Iterator[Judged]:
    return (piece for piece in judged if piece.item.phase and piece.item.standing != "untrusted")


def _later(before: Judged, judged: Sequence[Judged]) -> Iterator[Judged]:
    for piece in judged:
        item = piece.item
        if item.counts and not item.phase and item.binding != "mismatch":
            is_other = item.canonical_sha256 != before.item.canonical_sha256
            if is_other and item.kind == before.item.kind and {*item.risks} & {*before.item.risks}:
                yield piece


def _same_figures(before: Judged, after: Judged) -> Iterator[tuple[Figure, Figure]]:
    """Figures of one name and on the same data. Settings may differ, as they may be the remedy."""
    later = Named(after.record.figures())
    for old in before.record.figures():
        for new in later.like(old):
            is_no_smaller = (new.samples or 0) >= (old.samples or 0)
            wanted = replace(
                old, settings=new.settings, samples=None if is_no_smaller else old.samples
            )
            if not new.unlike(wanted):
                yield old, new


def _is_judged(figure: Figure, piece: Judged) -> bool:
    return figure.name in piece.limited and piece.item.verdict != "recorded"
