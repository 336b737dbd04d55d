"""What kind of task some rows are of, which decides the metrics that all its groups get."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import compress, repeat
from operator import eq
from statistics import median

from attest.readers.predictions.sample import Sample
from attest.readers.predictions.values import Value

# The pairs of classes that say which of them is positive: the first.
_PAIRS = (
    (1.0, 0.0),
    (1.0, -1.0),
    ("yes", "no"),
    ("y", "n"),
    ("positive", "negative"),
    ("pos", "neg"),
)
# More classes than this, with under two rows each, are free text.
_FEW_CLASSES = 20
# A class or a group is named in the record only if there are this many rows to a name.
ROWS_TO_A_NAME = 5
_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Task:
    """How the rows of one task are scored."""

    # Whether an answer is right or wrong, and whether it is nearer or further.
    has_accuracy: bool = True
    has_errors: bool = False
    # Whether `correct` decides, since it is not just whether label and prediction are equal.
    is_graded: bool = False
    # The labels' classes in order. There are none for free text and for a regression.
    classes: tuple[Value, ...] = ()
    positive: Value = None
    # Whether the record may name the classes.
    names_classes: bool = False
    # The rows that are marked correct, though their prediction is another row's class.
    contradictions: int = 0
    # The few rows whose labels alone make it more than two classes.
    strays: int = 0
    # Of two classes, the one that a higher score stands for.
    scored: Value = None

    @property
    def is_binary(self) -> bool:
        """Whether there are two classes, though the labels may show only one."""
        return self.positive is not None or len(self.classes) == 2


def task_of(sample: Sample) -> Task:
    """The task of rows that are all answered."""
    if not sample.has_labels:
        return Task(is_graded=True)
    if _is_regression(sample):
        return Task(sample.has_marks, has_errors=True, is_graded=sample.has_marks)
    labels = sample.counts[0].keys() - {None}
    is_closed = len(labels) <= max(_FEW_CLASSES, sample.size // 2)
    if sample.has_marks:
        rows = Counter(zip(sample.labels(), sample.predictions(), sample.marks(), strict=True))
        if any(label is None or mark != (label == answer) for label, answer, mark in rows):
            wrong = sum(
                count
                for (label, answer, mark), count in rows.items()
                if mark and label != answer and {label, answer} <= labels
            )
            return Task(is_graded=True, contradictions=wrong if is_closed else 0)
    classes, positive = tuple(sorted(labels, key=str)) if is_closed else (), _positive(labels)
    rest = sample.size - sum(count for _, count in sample.counts[0].most_common(2))
    return Task(
        strays=rest if rest < min(ROWS_TO_A_NAME, _STRAY_SHARE * sample.size) else 0,
        has_errors=len(labels) > 2 and {*map(type, labels)} == {float},
        classes=classes,
        positive=positive,
        names_classes=len(labels) <= min(_FEW_CLASSES, sample.size // ROWS_TO_A_NAME),
        scored=_scored(sample, classes, positive) if len(classes) <= 2 else None,
    )


def _is_regression(sample: Sample) -> bool:
    """Whether the labels are numbers, and most labels or most predictions are not whole."""
    labels = [block.labels for block in sample.blocks]
    predictions = [block.predictions for block in sample.blocks]
    are_fractions = (2 * sum(map(_fractions, each)) > sample.size for each in (predictions, labels))
    return any(are_fractions) and {*map(type, sample.labels())} == {float}


def _fractions(column: list[Value]) -> int:
    return sum(map(_is_fraction, column)) if any(map(_is_fraction, {*column})) else 0


def _is_fraction(value: Value) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _scored(sample: Sample, classes: tuple[Value, ...], positive: Value) -> Value:
    """The class of a column of scores. The predictions may tell, and the labels never do."""
    if None not in sample.scored:
        return next((name for name in (positive, *classes) if name in sample.scored), None)
    if positive is not None:
        return positive

    def usual_score(name: Value) -> float:
        own = [*compress(sample.scores(None), map(eq, sample.predictions(), repeat(name)))]
        return median(own) if own else -math.inf

    return max(classes, key=usual_score, default=None)


def _positive(labels: set[Value]) -> Value:
    folded = {label.lower() if isinstance(label, str) else label: label for label in labels}
    for pair in _PAIRS:
        if len(folded) == len(labels) and folded.keys() <= {*pair}:
            return folded.get(pair[0], pair[0])
    return None
