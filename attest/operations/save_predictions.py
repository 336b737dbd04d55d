"""A model's answers as a file of predictions.

pandas, NumPy and PyTorch are never imported: their arrays are recognised by their attributes.
"""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.disk.paths import StrPath, as_path
from attest.disk.writing import check_replaceable, write_whole
from attest.readers import predictions
from attest.readers.predictions.columns import SPELLINGS
from attest.readers.predictions.files import as_cell, as_parquet
from attest.readers.report_file import ReportFile

Columns = dict[str, list[Any]]


def save_predictions(
    path: StrPath,
    label: object = None,
    prediction: object = None,
    *,
    correct: object = None,
    score: object = None,
    classes: object = None,
    id: object = None,
    input: object = None,
    task: object = None,
    groups: object = None,
) -> Path:
    """Write a row for each test item, as CSV, JSON Lines or Parquet by the path's suffix.

    Give `label` and `prediction`, or `correct`, as lists or arrays in one order. `score` has a
    number for each row, or one for each of `classes`, which are by default the labels in order.
    `task` may be one name. `groups` is a dict of columns, a DataFrame or a named Series.
    """
    target = as_path(path, "the predictions")
    if (encode := _FORMATS.get(target.suffix.lower())) is None:
        raise InputError(f"{target} names no format.", f"End it with one of {', '.join(_FORMATS)}.")
    if (label is None) != (prediction is None) or (label is None and correct is None):
        raise InputError("There is nothing to score.", "Give label and prediction, or correct.")
    given = {"id": id, "label": label, "prediction": prediction, "correct": correct, "input": input}
    columns = {name: _column(name, cells) for name, cells in given.items() if cells is not None}
    if score is not None:
        columns |= _scores(score, classes, columns.get("label", []))
    size = len(columns["correct" if label is None else "label"])
    if task is not None:
        columns["task"] = [task] * size if isinstance(task, str) else _column("task", task)
    columns |= _groups(groups)
    if not size or {*map(len, columns.values())} != {size}:
        sizes = some([f"{name} has {len(cells):,}" for name, cells in columns.items()], 12)
        raise InputError(f"Of rows, {sizes}.", "Give each column a value for every test item.")
    check_replaceable(target, "a file of predictions", _holds_predictions)
    write_whole(target, encode(columns))
    return target


def _holds_predictions(path: Path) -> bool:
    return predictions.claims(ReportFile(path))


def _rows(name: str, array: Any) -> list[Any]:
    array = array.to_numpy() if hasattr(array, "columns") else array
    rows = _plain(array)
    if isinstance(rows, str | bytes | Mapping | Set) or not isinstance(rows, Iterable):
        raise InputError(f"{name} is not a list or an array.", "Give a value for each test item.")
    # An array of one column has one value to a row.
    return [
        _plain(row[0]) if _width(row) == 1 and name != "input" else row for row in map(_plain, rows)
    ]


def _width(row: object) -> int | None:
    return len(row) if isinstance(row, list | tuple) else None


def _plain(value: Any) -> Any:
    """A value in Python's own types, with None for every kind of blank."""
    value = value.tolist() if hasattr(value, "tolist") else value
    is_nan = isinstance(value, float) and math.isnan(value)
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def _column(name: str, array: object) -> list[Any]:
    cells = _rows(name, array)
    if name != "input" and any(map(_width, cells)):
        raise InputError(
            f"{name} has several values for each row.",
            "Give one, such as argmax(1) of the outputs. Probabilities go under score.",
        )
    return cells


def _scores(score: Any, classes: object, labels: list[Any]) -> Columns:
    rows = _rows("score", score)
    if (widths := {*map(_width, rows)}) <= {None}:
        return {"score": rows}
    names = getattr(score, "columns", None) if classes is None else classes
    if names is None:
        names = {*labels} - {None}
        numbered = range(max(width or 0 for width in widths))
        is_numbered = all(name in numbered for name in names)
        names = (
            numbered if is_numbered else sorted(names, key=lambda name: (type(name) is str, name))
        )
    headings = [f"score_{name}" for name in _rows("classes", names)]
    if widths != {len({*headings})} or widths != {len(headings)}:
        raise InputError(
            f"score does not have one column for each of {len({*headings}):,} classes.",
            "Name the class of each column, as in classes=model.classes_.",
        )
    return {
        name: [*map(_plain, cells)]
        for name, cells in zip(headings, zip(*rows, strict=True), strict=True)
    }


def _groups(groups: Any) -> Columns:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping) and not hasattr(groups, "columns"):
        if not isinstance(getattr(groups, "name", None), str):
            raise InputError("The groups have no name.", 'Pass a dict, as in groups={"sex": sex}.')
        groups = {groups.name: groups}
    if taken := SPELLINGS.keys() & groups.keys():
        raise InputError(f"A column of groups is named {min(taken)}.", "Give it another name.")
    return {str(name): _column(str(name), cells) for name, cells in groups.items()}


def _csv(columns: Columns) -> bytes:
    text = io.StringIO()
    cells = (map(as_cell, column) for column in columns.values())
    csv.writer(text).writerows([columns, *zip(*cells, strict=True)])
    return text.getvalue().encode(errors="replace")


def _json_lines(columns: Columns) -> bytes:
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return "".join(f"{json.dumps(row, default=str)}\n" for row in rows).encode()


_FORMATS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": as_parquet}
