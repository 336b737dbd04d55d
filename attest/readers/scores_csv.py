"""Scores in a CSV or TSV: a row per task, metric and group."""

import unicodedata
from collections import Counter
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from attest.core.common.errors import InputError
from attest.core.common.spellings import commonest, crossed, plain
from attest.core.common.text import shorten
from attest.core.common.validation import explain
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import hide
from attest.readers.logged_names import is_training
from attest.readers.report_file import ReportFile
from attest.readers.table import Layout, Row

# These mean the overall score, which would go unjudged if they were taken for a group's name.
_EVERYONE = ("", "all", "overall", "total", "grand total", "(all)")


def _is_header(found: set[str]) -> bool:
    return "metric" in found and len(found & {"task", "value", "successes", "total"}) >= 2


_LAYOUT = Layout(
    "a table of scores",
    ("task", "metric", "value"),
    ("successes", "total", "group", "dataset", "split", "stderr", "higher_is_better", "model"),
    _is_header,
    aliases={"score": "value", "subgroup": "group", "slice": "group"}
    | dict.fromkeys(("n", "count", "samples"), "total"),
    stands_for={"successes": ("value",)},
)
claims = _LAYOUT.claims


def read(source: ReportFile) -> Evaluation:
    """A score for each row that is not of the training split. A repeated row is refused."""
    scores: list[Score] = []
    lines: dict[tuple[str | None, ...], int] = {}
    spellings = _Spellings()
    units = _Units()
    model, of_training = None, False
    for row in _LAYOUT.rows(source):
        if is_training(row.text("split") or "", ()):
            of_training = True
            continue
        group = row.values.get("group", "")
        names = {
            "task": row.name("task"),
            "metric": row.name("metric"),
            "group": None if plain(group) in _EVERYONE else group,
            "dataset": row.text("dataset"),
            "variant": row.text("split"),
        }
        for column, name in names.items():
            names[column] = name and spellings.first(column, name)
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
        named = row.text("model")
        if model and named and named != model:
            raise row.error("model differs from earlier rows", "Save a table for each model.")
        model = model or named
        scores.append(score)
    if not scores and not of_training:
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


class _Spellings:
    """Gives each name its commonest spelling, in one pass over a long table."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, ...], str] = {}
        self._others: dict[tuple[str, str], Counter[str]] = {}

    def first(self, column: str, name: str) -> str:
        """The first spelling seen of this name, which stands for it until `settle`."""
        name = unicodedata.normalize("NFC", name)
        key = crossed(name) if column == "group" else (plain(name),)
        first = self._first.setdefault((column, *key), name)
        if name != first:
            self._others.setdefault((column, first), Counter())[name] += 1
        return first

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
    written, successes, total = row.decimal("value"), row.count("successes"), row.count("total")
    value = None if written is None else float(written)
    if successes is not None:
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
    return {
        "value": value,
        "successes": successes if total else None,
        "completed": total,
        "total": total,
        "stderr": row.number("stderr"),
        "higher_is_better": row.flag("higher_is_better"),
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
        if not score.value:
            return
        known = score.scale()
        if row.in_per_cent("value") and score.value > 1:
            return
        if not row.in_per_cent("value") and score.value <= 1 and known not in ((0, 1), (-1, 1)):
            return
        large = score.value > 1
        self._first.setdefault((score.task, score.metric, large), (row.line, score.value))
        if other := self._first.get((score.task, score.metric, not large)):
            raise row.error(
                f"{shorten(score.measure, 120)} is {score.value:g} here and {other[1]:g} on line "
                f"{other[0]}, so one looks like a percentage and the other like a share",
                "Write each as a share, such as 0.85, or with its sign, such as 85%.",
            )
