"""Telling a model from guessing, by the scores that attest worked out from its predictions.

A limit that is proposed from a score is met by that score. This bar does not come from the model.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attest.core.evidence.kinds.evaluation import Score
from attest.core.measure.statistics import Z95


class Bar(NamedTuple):
    """What guessing gets, and the least score that is above that at 95% confidence."""

    guessed: float
    least: float


def missed_bars(scores: Sequence[Score]) -> dict[Score, Bar]:
    """The bars of each task of one report in which no score is clearly better than guessing."""
    tasks: dict[str, list[Score]] = defaultdict(list)
    for score in scores:
        if score.recomputed and score.value is not None and not score.group:
            tasks[score.task].append(score)
    missed: dict[Score, Bar] = {}
    for task in tasks.values():
        bars = dict(_bars(task))
        if all((score.value or 0) <= bar.least for score, bar in bars.items()):
            missed |= bars
    return missed


def _bars(task: Sequence[Score]) -> Iterator[tuple[Score, Bar]]:
    alarms = {score.variant: score for score in task if score.metric == "false_positive_rate"}
    for score in task:
        below = _reach(score)[0]
        if score.metric == "roc_auc":
            yield score, Bar(0.5, 0.5 + below)
        elif score.metric == "r2" and score.samples:
            # R squared is at most the squared correlation, whose variance by chance is 1 / n.
            yield score, Bar(0.0, Z95**2 / score.samples)
        elif score.metric == "recall" and (rate := alarms.get(score.variant)):
            # A guesser picks a class as often when that is wrong as when it is right.
            guessed = rate.value or 0
            yield score, Bar(guessed, guessed + math.hypot(below, _reach(rate)[1]))


def _reach(score: Score) -> tuple[float, float]:
    """How far a score's interval goes below it, and above it."""
    value = score.value or 0
    low, high = score.interval or (value, value)
    return value - low, high - value
