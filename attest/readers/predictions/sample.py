"""A file's rows in memory, as columns of a few bytes to a cell. Ids and inputs are not kept."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import compress, pairwise, repeat
from typing import TypeVar

from attest.core.common.errors import InputError
from attest.core.common.spellings import usual_spellings
from attest.core.common.text import shorten
from attest.readers.predictions.columns import Layout
from attest.readers.predictions.values import Value, flag_of, name_of, score_of, value_of

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Sample:
    """Some rows. A column that the file lacks is empty."""

    size: int = 0
    labels: list[Value] = field(default_factory=list)
    predictions: list[Value] = field(default_factory=list)
    correct: list[bool | None] = field(default_factory=list)
    # By the class that they are for. The plain `score` is under None.
    scores: dict[Value, "array[float]"] = field(default_factory=dict)

    def at(self, rows: Sequence[int]) -> "Sample":
        """The rows at these places, which are in order."""
        if len(rows) == self.size:
            return self
        return Sample(
            len(rows),
            [self.labels[row] for row in rows] if self.labels else [],
            [self.predictions[row] for row in rows] if self.predictions else [],
            [self.correct[row] for row in rows] if self.correct else [],
            {key: array("d", [own[row] for row in rows]) for key, own in self.scores.items()},
        )

    def answered(self) -> "Sample":
        """The rows that can be scored. A grader's mark stands even on a blank answer."""
        needed = [self.correct] if self.correct else [self.labels, self.predictions]
        if not any(None in {*column} for column in needed):
            return self
        is_whole = (None not in cells for cells in zip(*needed, strict=True))
        return self.at(array("I", compress(range(self.size), is_whole)))


def places_by(keys: Iterable[Key]) -> dict[Key, "array[int]"]:
    """The places at which each key stands."""
    places: dict[Key, array[int]] = defaultdict(partial(array, "I"))
    for place, key in enumerate(keys):
        places[key].append(place)
    return places


class Repeats:
    """Counts repeated keys by their 64-bit hashes, in eight bytes to a row.

    Among ten million keys, a false repeat has a chance of three in a million.
    """

    _EDGES = range(-(2**63), 2**63 + 1, 2**60)

    def __init__(self) -> None:
        # Only one shelf at a time has to be a set.
        self._shelves = [array("q") for _ in self._EDGES[1:]]

    def add(self, keys: Iterable[Hashable]) -> None:
        """Take some more keys."""
        hashes = sorted(map(hash, keys))
        cuts = pairwise(bisect_left(hashes, edge) for edge in self._EDGES)
        for shelf, (start, stop) in zip(self._shelves, cuts, strict=True):
            shelf.fromlist(hashes[start:stop])

    def count(self) -> int:
        """How many keys had come before."""
        return sum(len(shelf) - len(set(shelf)) for shelf in self._shelves)


@dataclass
class Loaded:
    """All rows of a file."""

    sample: Sample
    # By place, the columns that name tasks, groups and the model.
    names: dict[int, list[str]]
    repeated_ids: int
    repeated_inputs: int


def reading(layout: Layout) -> Callable[[str], Value]:
    """What gives the values of this file's cells."""
    return partial(value_of, has_decimal_comma=True) if layout.table.has_decimal_comma else value_of


def load(layout: Layout) -> Loaded:
    """Stream the file once."""
    roles, value, name = layout.roles, reading(layout), lru_cache(maxsize=4096)(name_of)
    scored = {value(key): place for key, place in layout.class_scores.items()}
    scored |= {None: roles["score"]} if "score" in roles else {}
    sample = Sample(scores={key: array("d") for key in scored})
    named = [roles[role] for role in ("task", "model") if role in roles]
    names = {place: list[str]() for places in (named, *layout.groups) for place in places}
    ids, inputs = Repeats(), Repeats()
    for positions, batch in layout.batches():
        cells = {role: batch[place] for role, place in roles.items()}
        sample.size += len(positions)
        if "label" in cells and "prediction" in cells:
            sample.labels += map(value, cells["label"])
            sample.predictions += map(value, cells["prediction"])
        if "correct" in cells:
            sample.correct += _marks([*map(value, cells["correct"])], positions, layout)
        for key, place in scored.items():
            sample.scores[key].fromlist(_scores(batch[place], layout.table.has_decimal_comma))
        for place, column in names.items():
            column += map(name, batch[place])
        tasks = [[*map(name, cells["task"])]] if "task" in cells else []
        if "id" in cells:
            given = [*map(str.strip, cells["id"])]
            ids.add(compress(zip(given, *tasks, strict=True) if tasks else given, given))
        if "input" in cells:
            keys = zip(cells["input"], cells.get("label", repeat("")), *tasks, strict=False)
            inputs.add(compress(keys, cells["input"]))
    return Loaded(sample, names, ids.count(), inputs.count())


def _scores(cells: Sequence[str], has_decimal_comma: bool) -> list[float]:
    try:
        return [*map(float, cells)]
    except ValueError:
        return [score_of(cell, has_decimal_comma) for cell in cells]


def _marks(values: list[Value], positions: Sequence[int], layout: Layout) -> Iterable[bool | None]:
    flags = {value: flag_of(value) for value in dict.fromkeys(values)}
    for value, flag in flags.items():
        if flag is None and value is not None:
            raise InputError(
                f"{layout.source.name}, row {positions[values.index(value)]:,}: correct is "
                f"{shorten(str(value), 40)!r}.",
                "Write true or false, or 1 or 0. If the column holds something else, rename it.",
            )
    return map(flags.__getitem__, values)


def tasks_of(loaded: Loaded, layout: Layout) -> tuple[dict[str, str], dict[str, Sequence[int]]]:
    """The task that each cell stands for, and each task's rows. The file names a blank one."""
    stem = layout.source.stem
    if "task" not in layout.roles:
        return {"": stem}, {stem: range(loaded.sample.size)}
    cells = loaded.names[layout.roles["task"]]
    spelt = usual_spellings(cells) | {"": stem}
    return spelt, dict(places_by(map(spelt.__getitem__, cells)))
