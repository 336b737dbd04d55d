"""Which of the same items two releases get right."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from attest.core.common import limits
from attest.core.common.codes import encodable
from attest.core.common.spellings import plain
from attest.core.common.text import shorten
from attest.core.formats.items import ScoredItem
from attest.core.formats.paired import Paired
from attest.core.measure.paired import PairedChange
from attest.readers.agreement import meaning
from attest.readers.item_sources import Items, id_of

_IDS_SHOWN = 20


@dataclass
class _Task:
    name: str = ""
    # The items of either file, and the pairs by whether each side is correct.
    seen: int = 0
    pairs: Counter[tuple[bool | None, bool | None]] = field(default_factory=Counter)
    # The first ids that changed, by whether they are correct now.
    ids: dict[bool, list[str]] = field(default_factory=lambda: {False: [], True: []})
    has_other_items: bool = False

    def add(self, old: ScoredItem, new: ScoredItem) -> None:
        # A prompt may be reworded between releases, so it only decides where no label can.
        if old.label is not None and new.label is not None:
            self.has_other_items |= meaning(old.label) != meaning(new.label)
        elif old.input and new.input:
            self.has_other_items |= old.input != new.input
        self.name = new.task
        self.pairs[old.correct, new.correct] += 1
        if new.correct is not None and old.correct is (not new.correct):
            self.ids[new.correct] += [new.id] * (len(self.ids[new.correct]) < _IDS_SHOWN)


def pair_items(old: Items, new: Items, baseline: str, is_one_task: bool) -> Iterator[PairedChange]:
    """The change in each task that has the same items in both. `baseline` is the digest of `old`.

    An item waits in memory only until the other file has it, so files in one order take none.
    """
    tasks: dict[str, _Task] = defaultdict(_Task)
    waiting: tuple[dict[tuple[str, str], ScoredItem], ...] = ({}, {})
    for both in zip_longest(old, new):
        for side, item in enumerate(both):
            if item is None:
                continue
            key = "" if is_one_task else plain(item.task), id_of(item)
            tasks[key[0]].seen += 1
            if (other := waiting[1 - side].pop(key, None)) is None:
                waiting[side][key] = item
            else:
                tasks[key[0]].add(*((other, item) if side else (item, other)))
        limits.check_count(
            new.path.name, len(waiting[1]), limits.RETEST_ITEMS, "items out of order"
        )
    for task in tasks.values():
        unpaired = task.seen - 2 * task.pairs.total()
        count = sum(number for marks, number in task.pairs.items() if None not in marks)
        # Without ids, one row more or less shifts all that follow it.
        if count and not task.has_other_items and (not unpaired or (old.has_ids and new.has_ids)):
            counts = Paired(
                baseline=baseline,
                task=task.name,
                items=count,
                broken=task.pairs[True, False],
                fixed=task.pairs[False, True],
                unpaired=unpaired,
            )
            ids = (
                [encodable(shorten(name, 100)) for name in task.ids[now]] for now in (False, True)
            )
            yield PairedChange.of(counts, *ids)
