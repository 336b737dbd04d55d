"""Rows in memory, as columns of a few bytes to a cell."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress

from attest.readers.predictions.values import Value


@dataclass
class Block:
    """The rows that share a task and every group. A column that the file lacks is empty.

    Each row is counted and sorted once here, however many groups it is in.
    """

    labels: list[Value] = field(default_factory=list)
    predictions: list[Value] = field(default_factory=list)
    correct: list[bool | None] = field(default_factory=list)
    # By the class that they are for. The plain `score` is under None.
    scores: dict[Value, "array[float]"] = field(
        default_factory=lambda: defaultdict(lambda: array("d"))
    )
    _ranked: dict[Value, Sequence[Sequence[float]]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.labels or self.correct)

    @cached_property
    def answered(self) -> "Block":
        """The rows that can be scored. A grader's mark stands even on a blank answer."""
        needed = [self.correct] if self.correct else [self.labels, self.predictions]
        if not any(None in {*column} for column in needed):
            return self
        kept = [None not in cells for cells in zip(*needed, strict=True)]
        return Block(
            [*compress(self.labels, kept)],
            [*compress(self.predictions, kept)],
            [*compress(self.correct, kept)],
            {key: array("d", compress(scores, kept)) for key, scores in self.scores.items()},
        )

    @cached_property
    def confusion(self) -> Counter[tuple[Value, Value]]:
        """How often each label met each prediction."""
        return Counter(zip(self.labels, self.predictions, strict=True))

    def ranked(self, name: Value, column: Value) -> Sequence[Sequence[float]]:
        """A column's scores in order: one class's, and the others'. Empty if one is missing."""
        if name not in self._ranked:
            own, others = sides = list[float](), list[float]()
            for label, score in zip(self.labels, self.scores[column], strict=True):
                (own if label == name else others).append(score)
            is_whole = not any(map(math.isnan, self.scores[column]))
            self._ranked[name] = [array("d", sorted(side)) for side in sides if is_whole]
        return self._ranked[name]


class Sample:
    """The rows of a file, of a task or of a group."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = [block for block in blocks if block.size]
        self.size = sum(block.size for block in blocks)
        self.has_labels = any(block.labels for block in blocks)
        self.has_marks = any(block.correct for block in blocks)
        self.scored = {column for block in blocks for column in block.scores}

    def answered(self) -> "Sample":
        """The rows that can be scored."""
        return Sample([block.answered for block in self.blocks])

    def labels(self) -> Iterator[Value]:
        """Each row's label."""
        return chain.from_iterable(block.labels for block in self.blocks)

    def predictions(self) -> Iterator[Value]:
        """Each row's prediction."""
        return chain.from_iterable(block.predictions for block in self.blocks)

    def marks(self) -> Iterator[bool | None]:
        """Whether each row is marked correct."""
        return chain.from_iterable(block.correct for block in self.blocks)

    def scores(self, column: Value) -> Iterator[float]:
        """Each row's score in one column."""
        return chain.from_iterable(block.scores[column] for block in self.blocks)

    @cached_property
    def counts(self) -> tuple[Counter[Value], Counter[Value], Counter[Value]]:
        """For each class: the rows with that label, with that prediction, and with both."""
        labels, predictions, hits = Counter[Value](), Counter[Value](), Counter[Value]()
        for block in self.blocks:
            for (label, prediction), count in block.confusion.items():
                labels[label] += count
                predictions[prediction] += count
                hits[label] += count * (label == prediction)
        return labels, predictions, hits

    def ranked(self, name: Value, column: Value) -> list[list[float]] | None:
        """As for a block, or None if a score is missing."""
        runs = [block.ranked(name, column) for block in self.blocks]
        if not all(runs):
            return None
        return [sorted(chain.from_iterable(run[side] for run in runs)) for side in (0, 1)]
