"""Which column of a file of predictions holds what."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some
from attest.readers.logged_names import TRAINING_DATA, mentions_training
from attest.readers.predictions.files import Table, tables
from attest.readers.predictions.values import flag_of, is_flag_or_blank, value_of
from attest.readers.report_file import ReportFile
from attest.readers.table import bare
from attest.readers.tally import Tally

# The headings of each role, without case and punctuation. The first line that a file has applies.
SPELLINGS = {
    "label": (
        "label",
        "labels ytrue ytest truelabel trueclass goldlabel groundtruth actuallabel",
        "target targets gold truth true actual observed expected reference references",
        "y",
    ),
    "prediction": (
        "prediction",
        "predictions ypred yhat predicted predictedlabel predictedclass predlabel predclass",
        "pred preds predict",
    ),
    "correct": ("correct", "iscorrect"),
    "score": ("score", "yscore yprob yproba ypredproba", "probability proba prob scores"),
    "id": ("id", "sampleid itemid exampleid rowid docid questionid uid uuid", "idx"),
    "input": ("input", "inputs prompt userinput", "question", "query", "text"),
    "task": ("task",),
    "split": ("split", "subset", "set", "partition", "dataset"),
    "model": ("model",),
}
# One column of scores for each class, as in `score_cat`.
_CLASS_SCORE = re.compile(r"(?:score|prob|proba|probability)[_ -](.+)", re.IGNORECASE)
# Beside one of these, `correct` is a count in a table of results.
_TOTALS = frozenset(["total", "n", "count", "samples", "accuracy"])
_SUMMARIES = ("mean", "average", "avg", "total", "overall")
_NAME_THEM = (
    "It needs the columns label and prediction, or correct. Name others under [[evidence]] in "
    'attest.toml, as in columns = { label = "truth", prediction = "guess" }.'
)


@dataclass(frozen=True)
class Layout:
    """A table of predictions, with the place of each column that is read."""

    source: ReportFile
    table: Table
    roles: Mapping[str, int]
    class_scores: Mapping[str, int]
    # For each `by`, the columns that it crosses.
    groups: Sequence[tuple[int, ...]]

    def batches(self) -> Iterator[tuple[Sequence[int], dict[int, Sequence[str]]]]:
        """The rows' positions, and their columns by place. Training data is set aside."""
        grouped = (place for places in self.groups for place in places)
        wanted = [*dict.fromkeys((*self.roles.values(), *self.class_scores.values(), *grouped))]
        tally, count = self.source.tally, 0
        for place, heading in enumerate(self.table.headings):
            if heading and place not in wanted:
                tally.unread[heading] = "other columns"
        for batch in self.table.batches(wanted):
            size, columns = len(batch[0]), dict(zip(wanted, batch, strict=True))
            positions: Sequence[int] = range(count + 1, count + size + 1)
            count, tally.rows = count + size, tally.rows + size
            limits.check_count(self.source.name, count, limits.PREDICTION_ROWS, "rows")
            limits.check_count(
                self.source.name, count * len(wanted), limits.PREDICTION_CELLS, "cells"
            )
            if aside := self._set_aside(columns, size):
                tally.aside.update(aside.values())
                kept = [row not in aside for row in range(size)]
                columns = {place: [*compress(cells, kept)] for place, cells in columns.items()}
                positions = [*compress(positions, kept)]
            yield positions, columns

    def _set_aside(self, columns: Mapping[int, Sequence[str]], size: int) -> dict[int, str]:
        """The rows of a batch that are no test items, each with the reason."""
        last = {role: columns[place][-1] for role, place in self.roles.items()}
        answer = value_of(last.get("correct", last.get("label", "")))
        is_item = flag_of(answer) is not None if "correct" in last else answer is not None
        # A word such as `mean` may well be an input, and is hardly an id.
        names = [last.get("id", "")] + [last.get("input", "")] * (not is_item)
        is_total = any(bare(name) in _SUMMARIES for name in names)
        aside = {size - 1: "a summary of the rows"} if is_total else {}
        splits = columns.get(self.roles.get("split", -1), ())
        if training := {*filter(mentions_training, {*splits})}:
            aside |= {row: TRAINING_DATA for row, split in enumerate(splits) if split in training}
        return aside


def claims(source: ReportFile) -> bool:
    """Whether it has labels and predictions, or says of each row whether it is correct."""
    return _find(source) is not None


def layout_of(source: ReportFile) -> Layout:
    """The file's layout. A column that is asked for and absent raises, as does one in doubt."""
    if unknown := source.offer.columns.keys() - SPELLINGS.keys():
        raise InputError(
            f"`columns` for {source.name} has the unknown key {shorten(min(unknown), 60)!r}.",
            f"Use any of {', '.join(SPELLINGS)}.",
        )
    if (found := _find(source)) is None:
        first = next(tables(source), None)
        raise InputError(
            f"{source.name} is not a file of predictions{_listed(first.headings if first else ())}",
            _NAME_THEM,
        )
    table, candidates = found
    for role, places in candidates.items():
        if len(places) > 1:
            names = some([shorten(table.headings[place], 60) for place in places])
            raise InputError(
                f"{source.name} has more than one column that could be its {role}: {names}.",
                f"Head just one of them {role}, or name it in `columns` under [[evidence]].",
            )
    for name in source.offer.columns.values():
        _place_of(name, table.headings, source)
    roles = {role: places[0] for role, places in candidates.items()}
    groups = {_crossed(name, table.headings, source) for name in source.offer.by}
    for role in ("id", "input"):
        if any(roles.get(role) in places for places in groups):
            raise InputError(
                f"Groups by the {role} of {source.name} would publish its rows.",
                "Group by a column with few values, such as a band of ages.",
            )
    class_scores = {
        match[1]: place
        for place, heading in enumerate(table.headings)
        if (match := _CLASS_SCORE.fullmatch(heading)) and place not in roles.values()
    }
    in_order = sorted(groups, key=lambda places: [table.headings[place] for place in places])
    return Layout(source, table, roles, class_scores, in_order)


def _find(source: ReportFile) -> tuple[Table, dict[str, list[int]]] | None:
    for table in tables(source):
        found = _candidates(table.headings, source.offer.columns)
        if {"label", "prediction"} <= found.keys():
            return table, found
        if "correct" in found and (
            "correct" in source.offer.columns or _marks_rows(table, found, source)
        ):
            return table, found
    return None


def _marks_rows(table: Table, found: Mapping[str, Sequence[int]], source: ReportFile) -> bool:
    """Whether `correct` says yes or no, and is not a count, a share or a quiz's right answer."""
    if not _TOTALS.isdisjoint(map(bare, table.headings)):
        return False
    try:
        cells = next(table.batches(found["correct"]), [()])[0]
    except InputError:  # Another reader may know this shape.
        return False
    finally:
        source.tally = Tally()
    return 2 * sum(map(is_flag_or_blank, cells)) > len(cells)


def _candidates(headings: Sequence[str], named: Mapping[str, str]) -> dict[str, list[int]]:
    """The places that could hold each role. A column that the user named has no other role."""
    found = {role: _places(name, headings) for role, name in named.items()}
    taken = {place for places in found.values() for place in places}
    free = [(place, bare(heading)) for place, heading in enumerate(headings) if place not in taken]
    for role, lines in SPELLINGS.items():
        matches = ([at for at, name in free if name in words] for words in map(str.split, lines))
        found.setdefault(role, next(filter(None, matches), []))
    return {role: found[role] for role in SPELLINGS if found[role]}


def _places(name: str, headings: Sequence[str]) -> list[int]:
    exact = [place for place, heading in enumerate(headings) if heading == name]
    return exact or [at for at, heading in enumerate(headings) if bare(heading) == bare(name) != ""]


def _place_of(name: str, headings: Sequence[str], source: ReportFile) -> int:
    if len(places := _places(name, headings)) != 1:
        how_many = "more than one" if places else "no"
        raise InputError(
            f"{source.name} has {how_many} column {shorten(name, 60)!r}{_listed(headings)}",
            "Name one of its columns. Under [[evidence]], each file can have its own `by`.",
        )
    return places[0]


def _crossed(name: str, headings: Sequence[str], source: ReportFile) -> tuple[int, ...]:
    """The columns of one `by`: `sex,age` crosses two, unless a column has that very name."""
    parts = [name] if name in headings else name.split(",")
    places = {_place_of(part.strip(), headings, source) for part in parts}
    return tuple(sorted(places, key=headings.__getitem__))


def _listed(headings: Sequence[str]) -> str:
    names = some([shorten(heading, 40) for heading in headings if heading], 12)
    return f". Its columns: {names}." if names else "."
