"""Scores in a table: a row per task, metric and group."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from attest.core.common.errors import InputError
from attest.core.common.spellings import commonest, crossed, plain
from attest.core.common.text import shorten
from attest.core.common.validation import explain
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.measure.metric import Metric
from attest.readers.credentials import hide
from attest.readers.logged_names import EVERYONE, TRAINING_DATA, is_training_split
from attest.readers.model_rows import OTHER_MODELS, pick_model
from attest.readers.report_file import ReportFile
from attest.readers.table import Layout, Row


def _is_header(found: set[str]) -> bool:
    return "metric" in found and len(found & {"task", "value", "successes", "total"}) >= 2


_LAYOUT = Layout(
    "a table of scores",
    ("metric", "value"),
    (
        *("task", "successes", "total", "group", "dataset", "split"),
        *("stderr", "higher_is_better", "model"),
    ),
    _is_header,
    aliases={"score": "value", "subgroup": "group", "slice": "group"}
    | dict.fromkeys(("n", "count", "samples"), "total"),
    stands_for={"successes": ("value",)},
)
claims = _LAYOUT.claims
# The column that gives each of a score's names.
_NAMES = {name: name for name in ("task", "metric", "group", "dataset")} | {"variant": "split"}


def read(source: ReportFile) -> Evaluation:
    """A score for each row that is not of the training split. A repeated row is refused."""
    scores: list[Score] = []
    lines: dict[tuple[str | None, ...], int] = {}
    spellings = _Spellings(source.stem)
    units = _Units()
    model, rows = _of_one_model(source)
    for row in rows:
        if "split" in row.values and is_training_split(row.values["split"]):
            source.tally.aside[TRAINING_DATA] += 1
            continue
        names = spellings.of(row)
        try:
            score = Score.model_validate(names | _numbers(row))
        except ValidationError as error:
            raise explain(error, row.place) from None
        if (first := lines.setdefault(tuple(names.values()), row.line)) != row.line:
            raise row.error(
                f"it repeats line {first} ({shorten(score.name, 120)})",
                "Keep one of them, or tell them apart in the column task, group or dataset.",
            )
        units.check(score, row)
        scores.append(score)
    if not scores and not source.tally.aside[TRAINING_DATA]:
        raise InputError(f"{source.name} has a header and no scores.", "Add a row per score.")
    spellings.settle(scores)
    # The same rows in another order are the same evidence.
    scores.sort(
        key=lambda score: (
            score.task,
            score.metric,
            score.dataset or "",
            score.group or "",
            score.variant or "",
        )
    )
    problems = () if scores else ("Every row is of the training split, and none of held-out data.",)
    return Evaluation(
        producer="csv", model=model and hide(model), scores=tuple(scores), problems=problems
    )


def _of_one_model(source: ReportFile) -> tuple[str | None, Iterable[Row]]:
    """The model and its rows. Only a table with a column of models is held whole in memory."""
    rows = _LAYOUT.rows(source)
    first = list(islice(rows, 1))
    if not first or "model" not in first[0].values:
        return None, _with_no_model(chain(first, rows))
    every = [*first, *rows]
    models = dict.fromkeys(filter(None, (row.text("model") for row in every)))
    model = pick_model(list(models), source)
    if len(models) < 2:
        return model, every
    own = [row for row in every if row.name("model") == model]
    source.tally.aside[OTHER_MODELS] += len(every) - len(own)
    return model, own


def _with_no_model(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if row.text("model"):
            raise row.error("it names a model, and the first table does not", "Name it in both.")
        yield row


class _Spellings:
    """Gives each name its commonest spelling, in one pass over a long table."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._first: dict[tuple[str, ...], str] = {}
        self._others: dict[tuple[str, str], Counter[str]] = {}
        # The name in each cell that has been seen, unless it is another spelling to be counted.
        self._seen: dict[str, dict[str | None, str | None]] = {field: {} for field in _NAMES}

    def of(self, row: Row) -> dict[str, str | None]:
        """A row's names. The first spelling seen of each stands for it until `settle`."""
        names = {}
        for field, seen in self._seen.items():
            cell = row.values.get(_NAMES[field])
            names[field] = seen[cell] if cell in seen else self._spell(row, field, cell)
        return names

    def _spell(self, row: Row, field: str, cell: str | None) -> str | None:
        name: str | None
        if field == "group":
            name = None if plain(cell or "") in EVERYONE else cell
        elif field in ("task", "metric"):
            name = self._task if cell is None else row.name(field)
        else:
            name = row.text(_NAMES[field])
        if name:
            name = unicodedata.normalize("NFC", name)
            key = crossed(name) if field == "group" else (plain(name),)
            if (first := self._first.setdefault((field, *key), name)) != name:
                self._others.setdefault((field, first), Counter())[name] += 1
                return first
        self._seen[field][cell] = name
        return name

    def settle(self, scores: list[Score]) -> None:
        """Replace each first spelling with the commonest one."""
        for column in {column for column, _ in self._others}:
            rows = Counter(getattr(score, column) for score in scores)
            usual = {
                first: commonest({first: rows[first] - others.total(), **others})
                for (own, first), others in self._others.items()
                if own == column
            }
            for place, score in enumerate(scores):
                if name := usual.get(getattr(score, column)):
                    scores[place] = score.model_copy(update={column: name})


def _numbers(row: Row) -> dict[str, Any]:
    given = row.values
    value, total = row.number("value"), row.count("total")
    if (successes := row.count("successes") if "successes" in given else None) is not None:
        written = row.decimal("value")
        if total is None:
            raise row.error("successes has no total", "Give the number of samples as total.")
        if successes > total:
            raise row.error(f"{successes:,} successes are more than the total", "Correct one.")
        value = successes / total if total else None
        if written is not None and value is not None and not _rounds_to(value, written):
            raise row.error(
                f"value is {row.values['value']}, but {successes:,} of {total:,} is {value:.6g}",
                "Correct one, or leave value blank.",
            )
    # A well-known share is the same evidence with or without the sign, and is judged as one.
    has_sign = successes is None and row.in_per_cent("value")
    return {
        "value": value,
        "per_cent": has_sign and not Metric.named(given["metric"]).is_rising_share,
        "successes": successes if total else None,
        "completed": total,
        "total": total,
        "stderr": row.number("stderr") if "stderr" in given else None,
        "higher_is_better": row.flag("higher_is_better") if "higher_is_better" in given else None,
    }


def _rounds_to(share: float, written: Decimal) -> bool:
    """As a share or as a percentage, to the digits that were written."""
    step = 10.0 ** min(0, int(written.as_tuple().exponent))
    as_share = abs(share - float(written)) <= min(step, 0.1) / 2 + 1e-7
    return as_share or (written > 1 and abs(100 * share - float(written)) <= step / 2 + 1e-5)


class _Units:
    """Refuses a metric that is a share in one row and a percentage in another."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str, bool], tuple[int, float]] = {}

    def check(self, score: Score, row: Row) -> None:
        large = (score.value or 0) > 1
        if not score.value or (score.task, score.metric, large) in self._first:
            return
        known = score.scale()
        if row.in_per_cent("value") and score.value > 1:
            return
        if not row.in_per_cent("value") and score.value <= 1 and known not in ((0, 1), (-1, 1)):
            return
        self._first.setdefault((score.task, score.metric, large), (row.line, score.value))
        if other := self._first.get((score.task, score.metric, not large)):
            raise row.error(
                f"{shorten(score.measure, 120)} is {score.value:g} here and {other[1]:g} on line "
                f"{other[0]}, so one looks like a percentage and the other like a share",
                "Write each as a share, such as 0.85, or with its sign, such as 85%.",
            )
