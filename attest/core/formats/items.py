"""One test item with the model's answer to it, whichever file it was read from."""

from typing import NamedTuple

from attest.core.common.base import Frozen


class ScoredItem(NamedTuple):
    """The text fields are as the file has them, and are None where it has none."""

    task: str
    # Its id in the file or, if the file gives none, its position there, counted from 1.
    id: str
    # None for a regression, and for a score that is not simply right or wrong.
    correct: bool | None
    label: str | None = None
    prediction: str | None = None
    input: str | None = None
    # Any other numbers that figures are worked out from, each with its name.
    scores: tuple[tuple[str, str], ...] = ()


class DrawnSample(Frozen):
    """An item that was drawn to be shown. Each text is plain, on one line, and cut to a limit."""

    id: str
    task: str
    input: str | None
    output: str | None
    expected: str | None
    # The number that its grader gave, or the model's own score in a file of predictions.
    score: str | None
    # For an attack, whether the model withstood it. None if it is not simply right or wrong.
    correct: bool | None
