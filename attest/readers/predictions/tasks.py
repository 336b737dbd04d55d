"""What kind of task some rows are of, which decides the metrics that all its groups get."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from operator import eq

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


def task_of(sample: Sample) -> Task:
    """The task of rows that are all answered."""
    if not sample.labels:
        return Task(is_graded=True)
    if _is_regression(sample):
        return Task(bool(sample.correct), has_errors=True, is_graded=bool(sample.correct))
    labels = {*sample.labels} - {None}
    is_closed = len(labels) <= max(_FEW_CLASSES, sample.size // 2)
    if sample.correct and sample.correct != [*map(eq, sample.labels, sample.predictions)]:
        marked = compress(zip(sample.labels, sample.predictions, strict=True), sample.correct)
        wrong = sum(label != answer and {label, answer} <= labels for label, answer in marked)
        return Task(is_graded=True, contradictions=wrong if is_closed else 0)
    if sample.correct and (None in sample.labels or None in sample.predictions):
        return Task(is_graded=True)
    return Task(
        has_errors=len(labels) > 2 and _are_numbers(labels),
        classes=tuple(sorted(labels, key=str)) if is_closed else (),
        positive=_positive(labels),
        names_classes=len(labels) <= min(_FEW_CLASSES, max(2, sample.size // ROWS_TO_A_NAME)),
    )


def _are_numbers(values: Collection[Value]) -> bool:
    return {*map(type, values)} == {float}


def _is_regression(sample: Sample) -> bool:
    """Whether the labels are numbers, and most labels or most predictions are not whole."""
    return _are_numbers(sample.labels) and any(
        2 * sum(type(value) is float and not value.is_integer() for value in column) > len(column)
        for column in (sample.predictions, sample.labels)
    )


def _positive(labels: set[Value]) -> Value:
    folded = {label.lower() if isinstance(label, str) else label: label for label in labels}
    for pair in _PAIRS:
        if len(folded) == len(labels) and folded.keys() <= {*pair}:
            return folded.get(pair[0], pair[0])
    return None
