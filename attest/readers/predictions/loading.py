"""One pass over a file of predictions. Its ids and inputs are not kept."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat
from operator import itemgetter

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.spellings import plain, usual_spellings
from attest.core.common.text import shorten
from attest.readers.predictions.columns import Layout
from attest.readers.predictions.sample import Block
from attest.readers.predictions.values import Value, flag_of, name_of, score_of, value_of

_MOST_BLOCKS = 100_000
FEWER_NAMES = (
    "Merge rare values, or put numbers into bands such as 18-25. If a column named task or model "
    "holds something else, rename it."
)


class Repeats:
    """Counts repeated keys by their 64-bit hashes, in eight bytes to a row.

    Among ten million keys, a false repeat has a chance of three in a million.
    """

    _SHELVES = 64

    def __init__(self) -> None:
        # Only one shelf at a time has to be a set.
        self._shelves = [array("q") for _ in range(self._SHELVES)]

    def add(self, keys: Iterable[Hashable]) -> None:
        """Take some more keys."""
        shelves, count = self._shelves, self._SHELVES
        for number in map(hash, keys):
            shelves[number % count].append(number)

    def count(self) -> int:
        """How many keys had come before."""
        return sum(len(shelf) - len(set(shelf)) for shelf in self._shelves)


@dataclass
class Loaded:
    """All rows of a file."""

    layout: Layout
    # The places of the columns that name tasks, groups and the model, and the rows by those cells.
    named: Sequence[int]
    blocks: dict[tuple[str, ...], Block]
    repeated_ids: int
    repeated_inputs: int

    def spellings(self, place: int | None) -> dict[str, str]:
        """The name that each cell of a column gives. Like spellings give the same one."""
        if place is None:
            return {"": ""}
        cells = {*map(itemgetter(self.named.index(place)), self.blocks)}
        usual = usual_spellings({*map(name_of, cells)})
        return {cell: usual[name_of(cell)] for cell in cells}

    def names(self, place: int | None) -> list[str]:
        """Each block's name in a column, which is blank if the file has no such column."""
        if place is None:
            return [""] * len(self.blocks)
        spellings, at = self.spellings(place), self.named.index(place)
        return [spellings[cells[at]] for cells in self.blocks]

    def tasks(self) -> dict[str, list[int]]:
        """The numbers of each task's blocks. The file's name stands for a blank."""
        found = defaultdict(list)
        for number, name in enumerate(self.names(self.layout.roles.get("task"))):
            found[name or self.layout.source.stem].append(number)
        return dict(sorted(found.items()))


def reading(layout: Layout) -> Callable[[str], Value]:
    """What gives the values of this file's cells."""
    return partial(value_of, has_decimal_comma=True) if layout.table.has_decimal_comma else value_of


def load(layout: Layout) -> Loaded:
    """Deal each row to its block."""
    roles, value = layout.roles, reading(layout)
    scored = {value(key): place for key, place in layout.class_scores.items()}
    scored.pop(None, None)
    scored |= {None: roles["score"]} if "score" in roles else {}
    named = [roles[role] for role in ("task", "model") if role in roles]
    named += [place for places in layout.groups for place in places]
    blocks: dict[tuple[str, ...], Block] = defaultdict(Block)
    ids, inputs = Repeats(), Repeats()
    for positions, batch in layout.batches():
        cells = {role: batch[place] for role, place in roles.items()}
        keys = zip(*(batch[at] for at in named), strict=True) if named else [()] * len(positions)
        homes = [*map(blocks.__getitem__, keys)]
        things = "combinations of task and groups"
        limits.check_count(layout.source.name, len(blocks), _MOST_BLOCKS, things, FEWER_NAMES)
        if "label" in cells and "prediction" in cells:
            for home, label, prediction in zip(
                homes, cells["label"], cells["prediction"], strict=True
            ):
                home.labels.append(value(label))
                home.predictions.append(value(prediction))
            for key, place in scored.items():
                scores = _scores(batch[place], layout.table.has_decimal_comma)
                for home, score in zip(homes, scores, strict=True):
                    home.scores[key].append(score)
        if "correct" in cells:
            marks = _marks([*map(value, cells["correct"])], positions, layout)
            for home, mark in zip(homes, marks, strict=True):
                home.correct.append(mark)
        tasks = [[*map(plain, cells["task"])]] if "task" in cells else []
        if "id" in cells:
            given = [*map(str.strip, cells["id"])]
            ids.add(compress(zip(given, *tasks, strict=True) if tasks else given, given))
        if "input" in cells:
            whole = zip(cells["input"], cells.get("label", repeat("")), *tasks, strict=False)
            inputs.add(compress(whole, cells["input"]))
    return Loaded(layout, named, blocks, ids.count(), inputs.count())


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
