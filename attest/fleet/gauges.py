"""Measurements that give the same extreme reading whatever the model, as a broken tool would.

No single passport can show that.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from attest.core.decision.case import Case
from attest.core.decision.judging import Judged
from attest.core.evidence.record import CHECK_INSTRUMENT
from attest.core.measure.metric import PERCENT, SHARE
from attest.fleet.results import StuckGauge

# How many models must give the same reading.
MANY = 5


class _Reading(NamedTuple):
    signed: datetime
    # A number for each distinct set of weights.
    weights: int
    location: str
    # The reading as text if it is at an end of its scale, or else None.
    extreme: str | None


class Gauges:
    """Readings by kind, tool and name, gathered one release at a time."""

    def __init__(self) -> None:
        self._readings: dict[tuple[str, str, str], list[_Reading]] = defaultdict(list)
        self._models: dict[frozenset[str], int] = {}

    def add(self, location: str, case: Case, judged: Sequence[Judged]) -> None:
        """Note the readings in one release's evidence."""
        weights = self._models.setdefault(_weights(case), len(self._models))
        for piece in judged:
            item = piece.item
            if item.standing not in ("untrusted", "superseded") and item.binding != "mismatch":
                for name, extreme in _read(piece):
                    reading = _Reading(case.passport.time.claimed, weights, location, extreme)
                    self._readings[item.kind, item.producer, name].append(reading)

    def stuck(self) -> Iterator[StuckGauge]:
        """The gauges with one extreme reading on most of the models, or on all of the latest."""
        for (kind, producer, name), readings in sorted(self._readings.items()):
            readings.sort(key=lambda reading: reading.signed, reverse=True)
            by_model: dict[int, set[str | None]] = defaultdict(set)
            for reading in readings:
                by_model[reading.weights].add(reading.extreme)
            newest_first = [found.pop() if len(found) == 1 else None for found in by_model.values()]
            for extreme, models in Counter(newest_first).items():
                lately = newest_first[:MANY] == [extreme] * MANY
                if extreme and models >= MANY and (lately or 2 * models > len(by_model)):
                    yield StuckGauge(
                        kind=kind,
                        producer=producer,
                        name=name,
                        reading=extreme,
                        models=models,
                        measured=len(by_model),
                        locations=tuple(
                            sorted(
                                {
                                    reading.location
                                    for reading in readings
                                    if reading.extreme == extreme
                                }
                            )
                        ),
                    )


def _weights(case: Case) -> frozenset[str]:
    """What identifies a model here. Releases that differ only in a card or a setting are one."""
    found = [case.inventory.files[path].sha256 for path in case.inventory.with_role("weights")]
    return frozenset(found or [case.passport.model_digest])


def _read(judged: Judged) -> Iterator[tuple[str, str | None]]:
    """Each gauge in a piece of evidence, with its reading if that is extreme."""
    figures = judged.record.figures()
    for figure in figures:
        extreme = figure.value in (figure.scale or (*SHARE, *PERCENT))
        yield figure.name, f"{figure.value + 0.0:g}" if extreme else None
    if not figures:
        failed = any(warning.code == CHECK_INSTRUMENT.name for warning in judged.item.warnings)
        yield "all checks", "failed" if failed else None
