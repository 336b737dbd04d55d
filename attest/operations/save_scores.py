"""A user's own numbers as evidence.

pandas and NumPy are never imported: their objects are recognised by their attributes.
"""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.core.common.validation import validate
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.measure.metric import Metric
from attest.disk.paths import StrPath, as_path
from attest.disk.writing import write_whole
from attest.readers.credentials import hide
from attest.readers.evidence_files import check_record_place, record_json

_COUNTS = ("count", "n", "total", "samples", "support")
# A metric, a group or None for all of the data, and a number as it was given.
_Cell = tuple[str, str | None, object]


def save_scores(
    path: StrPath,
    scores: object,
    *,
    task: str,
    metric: str | None = None,
    overall: object = None,
    total: object = None,
    dataset: str | None = None,
    model: str | None = None,
) -> Path:
    """Write scores as a report that `attest check` and `attest sign --evidence` read.

    `scores` is a number, a dict or Series by metric, a DataFrame with a row for each group, or a
    Fairlearn MetricFrame. With `metric`, a dict or Series is by group. `overall` goes with scores
    by group. `total` is the overall number of samples, or a dict or Series of them by group; a
    metric named `count` gives them too.
    """
    target, given = as_path(path, "the report"), scores
    if hasattr(given, "by_group") and hasattr(given, "overall"):
        if getattr(given, "control_levels", None):
            raise InputError(
                "The MetricFrame has control features, so it has no one overall score.",
                "Pass its by_group instead.",
            )
        scores, overall = given.by_group, given.overall if overall is None else overall
    cells = list(_cells(scores, metric))
    if overall is not None:
        metrics = {name for name, _, _ in cells if fold(name) not in _COUNTS}
        only = metrics.pop() if len(metrics) == 1 else None
        cells += _cells(overall, None if hasattr(overall, "items") else only)
    if total is not None:
        cells += _cells(total, "count")
    record = _record(cells, task, dataset, model)
    check_record_place(target, record.kind)
    write_whole(target, record_json(record))
    return target


def _record(cells: list[_Cell], task: str, dataset: str | None, model: str | None) -> Evaluation:
    counts: dict[str | None, int] = {}
    values: dict[tuple[str, str | None], float | None] = {}
    for metric, group, given in cells:
        name = f"{metric} [{group}]" if group else metric
        number = _number(given, name)
        if fold(metric) not in _COUNTS:
            if (metric, group) in values:
                raise InputError(f"The scores give {name} twice.", "Keep one of them.")
            values[metric, group] = number
        elif number is not None:
            if number < 0 or not number.is_integer():
                raise InputError(f"{name} is {number:g}.", "Give a whole number of samples.")
            if counts.setdefault(group, int(number)) != number:
                raise InputError(f"The scores give {name} twice, and the two differ.", "Keep one.")
    if not values:
        raise InputError("There are no scores to save.", "Give at least one, besides the counts.")
    if unmatched := counts.keys() - {group for _, group in values}:
        whose = min(group or "an overall score" for group in unmatched)
        raise InputError(
            f"There is a number of samples for {whose}, and no such score.",
            "Give total for the same groups as the scores. One number is the overall score's.",
        )
    rows = [
        {"task": task, "metric": metric, "group": group, "dataset": dataset, "value": value}
        | dict.fromkeys(("completed", "total"), counts.get(group))
        for (metric, group), value in values.items()
    ]
    return Evaluation(
        producer="python",
        # With microseconds, so that `attest run` can tell equal scores saved again from a copy.
        created=datetime.now(UTC),
        model=None if model is None else hide(str(model)),
        scores=tuple(validate(Score, row, "save_scores") for row in rows),
    )


def _cells(scores: Any, metric: str | None) -> Iterator[_Cell]:
    if hasattr(scores, "columns") and hasattr(scores, "index"):
        yield from _of_table(scores, metric)
    elif not hasattr(scores, "items"):
        if not metric:
            _number(scores, "The score")
            raise InputError("A number needs the name of its metric.", 'Pass metric="accuracy".')
        yield metric, None, scores
    elif _has_a_row_per_group(scores):
        for group, row in scores.items():
            if isinstance(row, Mapping):
                yield from ((str(name), str(group), value) for name, value in row.items())
            else:
                yield str(group), None, row
    elif metric or any(_levels(scores)) or _is_numbered(scores):
        metric = metric or scores.name
        if not _is_numbered(scores) and not isinstance(metric, str):
            raise InputError("The Series does not name its metric.", 'Pass metric="accuracy".')
        yield from _by_group(scores, str(metric))
    else:
        for name, value in _items(scores):
            if hasattr(value, "items"):
                yield from _by_group(value, str(name))
            else:
                yield str(name), None, value


def _of_table(table: Any, metric: str | None) -> Iterator[_Cell]:
    if "support" in table.columns and "accuracy" in table.index:
        # A classification report's one overall score is repeated along a row.
        yield "accuracy", None, table.loc["accuracy", "support"]
        table = table.drop(index="accuracy")
    measured = [name for name in table.columns if fold(str(name)) not in _COUNTS]
    if metric and len(measured) > 1:
        raise InputError(
            f"metric is {metric}, and the table has {len(measured)} columns of scores.",
            "Pass one column with its counts, or leave metric out to use the columns' names.",
        )
    for name, column in table.items():
        yield from _by_group(column, metric if metric and name in measured else str(name))


def _has_a_row_per_group(scores: Any) -> bool:
    """Whether a dict of dicts has its metrics inside, as a classification report does."""
    rows = {key: row for key, row in scores.items() if isinstance(row, Mapping)}
    inner = [name for row in rows.values() for name in row]
    return any(map(_is_well_known, inner)) and not any(map(_is_well_known, rows))


def _is_well_known(metric: object) -> bool:
    return Metric.named(str(metric)).scale is not None


def _is_numbered(values: Any) -> bool:
    return _levels(values) == [None] and type(values.index).__name__ == "RangeIndex"


def _levels(values: Any) -> list[object]:
    return [] if isinstance(values, Mapping) else list(getattr(values.index, "names", ()))


def _items(values: Any) -> Iterator[tuple[Any, object]]:
    if hasattr(values, "to_numpy"):  # `items` would turn a float32 0.9 into 0.89999998.
        yield from zip(values.index, values.to_numpy(), strict=True)
    else:
        yield from values.items()


def _by_group(values: Any, metric: str) -> Iterator[_Cell]:
    levels = _levels(values)
    if _is_numbered(values):
        raise InputError(
            "The table's rows are numbered, so nothing names their groups.",
            "Call set_index with the column of groups. For overall scores, pass one row: iloc[0].",
        )
    for key, value in _items(values):
        parts = key if isinstance(key, tuple) else (key,)
        names = levels if len(levels) == len(parts) else [None] * len(parts)
        group = ", ".join(
            str(part) if name is None else f"{name}={part}"
            for name, part in zip(names, parts, strict=True)
        )
        yield metric, None if key is None and not levels else group, value


def _number(value: Any, name: str) -> float | None:
    if value is None or type(value).__name__ == "NAType":
        return None
    if not isinstance(value, Real) and getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise InputError(
            f"{name} is {shorten(' '.join(repr(value).split()), 60)}, which is not a number.",
            "Give one number for each metric and group.",
        )
    # NumPy prints the shortest digits that mean the same at the value's own precision.
    number = float(str(value) if hasattr(value, "dtype") else value)
    return number if math.isfinite(number) else None
