"""The metrics of some answered rows, each with its own denominator and its 95% interval."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import mul, sub, truediv
from typing import NamedTuple, cast

from attest.core.measure.estimate import Estimate, average
from attest.core.measure.statistics import auc_interval, fieller, mean, t95, wilson
from attest.readers.predictions.sample import Sample
from attest.readers.predictions.tasks import Task
from attest.readers.predictions.values import shown

MACRO = "macro"
# Scores are ranked a stretch at a time, against only the others that lie near them.
_STRETCH = 128


class Undefined(NamedTuple):
    """Stands for a metric that these rows do not give."""

    why: str


class Rate(NamedTuple):
    """A count out of another, which is above zero."""

    successes: int
    total: int


Outcome = Rate | Estimate | Undefined
# A metric, the class or the average that it is for, and what came out.
Measurement = tuple[str, str | None, Outcome]


def measure(sample: Sample, task: Task) -> Iterator[Measurement]:
    """Every metric that suits the task."""
    if task.has_accuracy:
        right = [*sample.marks()].count(True) if task.is_graded else sample.counts[2].total()
        yield "accuracy", None, _rate(right, sample.size, "no row is answered")
    if task.is_binary:
        yield from _of_two_classes(sample, task)
    elif len(task.classes) > 2:
        yield from _of_many_classes(sample, task)
    if task.has_errors:
        yield from zip(("mae", "rmse", "r2"), repeat(None), _errors(sample))


def _rate(successes: int, total: int, why: str) -> Rate | Undefined:
    return Rate(successes, total) if total else Undefined(why)


def _against_the_rest(hits: int, actual: int, predicted: int, size: int) -> dict[str, Outcome]:
    """The metrics of one class, from its rows that were found, its labels and its predictions."""
    absent = "no label is of the class"
    return {
        "precision": _rate(hits, predicted, "a class is never predicted"),
        "recall": _rate(hits, actual, absent),
        "f1": _f1(hits, actual + predicted - hits),
        "false_positive_rate": _rate(predicted - hits, size - actual, "all labels are one class"),
        "false_negative_rate": _rate(actual - hits, actual, absent),
    }


def _f1(hits: int, involved: int) -> Outcome:
    """F1 is 2J / (1 + J), where J is the share of hits among the rows that involve the class."""
    if not involved:
        return Undefined("no label or prediction is of the class")
    low, high = (2 * end / (1 + end) for end in wilson(hits, involved))
    return Estimate(2 * hits / (hits + involved), involved, low, high)


def _of_two_classes(sample: Sample, task: Task) -> Iterator[Measurement]:
    """For the positive class or, if nothing says which that is, for each of the two.

    An answer that is neither class counts as the wrong one, so that it spares no metric.
    """
    labels, _, hits = sample.counts
    for name in task.classes if task.positive is None else (task.positive,):
        variant = shown(name) if task.positive is None else None
        false_alarms = sample.size - labels[name] - (hits.total() - hits[name])
        outcomes = _against_the_rest(
            hits[name], labels[name], hits[name] + false_alarms, sample.size
        )
        yield from ((metric, variant, outcome) for metric, outcome in outcomes.items())
        selected = _rate(hits[name] + false_alarms, sample.size, "no row is answered")
        yield "selection_rate", variant, selected
    if task.scored is not None:
        column = None if None in sample.scored else task.scored
        yield "roc_auc", None, _auc(sample.ranked(task.scored, column))


def _of_many_classes(sample: Sample, task: Task) -> Iterator[Measurement]:
    """Unweighted means over the classes among these rows' labels and predictions."""
    labels, predictions, hits = sample.counts
    each = {
        name: _against_the_rest(hits[name], labels[name], predictions[name], sample.size)
        for name in sorted(labels.keys() | predictions.keys(), key=str)
    }
    for metric in _against_the_rest(0, 0, 0, 0):
        # A class that is only predicted can be neither found nor missed.
        over = labels if metric == "false_negative_rate" else each
        outcomes = [each[name][metric] for name in over]
        if metric in ("precision", "recall"):  # As in scikit-learn, an empty class counts as 0.
            zero = Estimate(0, sample.size, 0, 0)
            outcomes = [zero if isinstance(one, Undefined) else one for one in outcomes]
        yield metric, MACRO, _macro(outcomes, sample.size)
    for name in task.classes if task.names_classes else ():
        selected = _rate(predictions[name], sample.size, "no row is answered")
        yield "selection_rate", shown(name), selected
    if sample.scored >= {*task.classes}:
        areas = [_auc(sample.ranked(name, name)) for name in task.classes]
        yield "roc_auc", MACRO, _macro(areas, sample.size)


def _macro(outcomes: Sequence[Outcome], size: int) -> Outcome:
    """Leaving out a class would flatter the mean, so one that is undefined makes it undefined."""
    parts = []
    for outcome in outcomes or [Undefined("no row is answered")]:
        if isinstance(outcome, Undefined):
            return outcome
        parts.append(Estimate.of_rate(*outcome) if isinstance(outcome, Rate) else outcome)
    whole = average(parts)
    return Estimate(whole.value, size, whole.low, whole.high)


def _auc(ranked: list[list[float]] | None) -> Outcome:
    """The chance that a row of the class outscores another, with a tie as a half.

    It rests on as many samples as the rarer side has.
    """
    if ranked is None:
        return Undefined("a score is blank or no number")
    own, others = ranked
    if not own or not others:
        return Undefined("it needs rows of each class")
    few, many = sorted((own, others), key=len)
    halves, all_halves = 0, 2 * len(own) * len(others)
    for start in range(0, len(few), _STRETCH):
        stretch = few[start : start + _STRETCH]
        near = repeat(bisect_left(many, stretch[0])), repeat(bisect_right(many, stretch[-1]))
        for search in (bisect_left, bisect_right):
            halves += sum(map(search, repeat(many), stretch, *near))
    area = (halves if few is own else all_halves - halves) / all_halves
    return Estimate(area, len(few), *auc_interval(area, len(own), len(others)))


def _errors(sample: Sample) -> tuple[Outcome, Outcome, Outcome]:
    """The mean absolute error, the root of the mean squared error, and R squared."""
    if {*map(type, sample.predictions())} != {float}:
        why = Undefined("a prediction is no number" if sample.size else "no row is answered")
        return why, why, why
    labels = cast(list[float], [*sample.labels()])
    errors = array("d", map(abs, map(sub, labels, sample.predictions())))
    squares = _squared(errors)
    mse = _mean(squares)
    ends = [math.sqrt(end) for end in mse.interval or ()]
    return _mean(errors), Estimate(math.sqrt(mse.value), sample.size, *ends), _r2(labels, squares)


def _squared(values: Sequence[float]) -> "array[float]":
    return array("d", map(mul, values, values))


def _centred(values: Sequence[float]) -> "array[float]":
    return array("d", map(sub, values, repeat(mean(values))))


def _covariance(first: Sequence[float], second: Sequence[float]) -> float:
    """That of the means of two centred columns, which does not depend on the rows' order."""
    return math.fsum(map(mul, first, second)) / (len(first) * (len(first) - 1))


def _mean(errors: Sequence[float]) -> Estimate:
    """With Student's interval. Errors that are all alike show nothing of their spread."""
    value, size = mean(errors), len(errors)
    if min(errors) == max(errors):
        return Estimate(value, size)
    centred = _centred(errors)
    half = t95(size - 1) * math.sqrt(_covariance(centred, centred))
    return Estimate(value, size, max(value - half, 0.0), value + half)


def _r2(labels: Sequence[float], squares: Sequence[float]) -> Outcome:
    """One less a ratio of two means over the same rows, with Fieller's interval."""
    size, spreads = len(labels), _squared(_centred(labels))
    top, bottom = mean(squares), mean(spreads)
    if min(labels) == max(labels) or not bottom:
        return Undefined("all labels are equal")
    if not top:
        return Estimate(1.0, size)
    # As shares of the labels' variance, so that no unit is too large or too small to square.
    first, second = (
        _centred(array("d", map(truediv, column, repeat(bottom)))) for column in (squares, spreads)
    )
    variances = _covariance(first, first), _covariance(second, second)
    low, high = fieller(top / bottom, 1, variances, _covariance(first, second), t95(size - 1))
    return Estimate(1 - top / bottom, size, 1 - high, min(1 - low, 1.0))
