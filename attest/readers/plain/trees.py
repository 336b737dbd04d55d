"""Numbers from JSON or YAML. Keys lead to them, and a list of objects is a table."""

import json
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from attest.core.common import limits
from attest.core.common.text import shorten
from attest.core.evidence.registry import KINDS
from attest.core.measure.metric import Metric
from attest.readers.plain import names
from attest.readers.plain.rows import EMPTY, Columns, Entry, key_parts, problem_in
from attest.readers.plain.values import (
    NO_NUMBER,
    Number,
    Part,
    is_plain_number,
    no_number,
    not_a_number,
    number_in,
)
from attest.readers.report_file import ReportFile
from attest.readers.shapes import whole
from attest.readers.table import is_unmeasured

_OWN_SCORE = {"task", "metric", "completed"}


def is_foreign(document: object) -> bool:
    """Whether it has a key by which another tool's report, or one of attest's own, is known."""
    if isinstance(document, dict) and str(document.get("kind")) in KINDS:
        return True
    level = [document]
    while level:
        objects = [node for node in level if isinstance(node, dict)]
        if any(not names.FOREIGN_KEYS.isdisjoint(o) or o.keys() >= _OWN_SCORE for o in objects):
            return True
        inner = [node.values() for node in objects] + [n for n in level if isinstance(n, list)]
        level = [child for nodes in inner for child in nodes if isinstance(child, dict | list)]
    return False


def numbers_in_tree(document: object, source: ReportFile) -> list[Number]:
    """Every number in a document. In the tally, a key with a number counts as a row."""
    return list(_walk(document, (), source))


def _text(value: object) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict | list):
        return f"({type(value).__name__})" if value else EMPTY
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(whole(value))


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _next_row(source: ReportFile) -> int:
    source.tally.rows += 1
    limits.check_count(source.name, source.tally.rows, limits.TABLE_ROWS, "numbers or rows")
    return source.tally.rows


def _as_rows(node: dict[str, Any]) -> object:
    """The rows of a data frame or of scikit-learn's `cross_validate`, which are saved by column."""
    columns = list(node.values())
    if "fit_time" in node and all(isinstance(column, list) for column in columns):
        folds = enumerate(zip_longest(*columns), 1)
        return [{"fold": fold, **dict(zip(node, row, strict=True))} for fold, row in folds]
    if not columns or not all(
        isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns
    ):
        return node
    # Scores by class have numbers for keys too, but no column of labels and no accuracy.
    is_frame = all(map(str.isdigit, columns[0])) and any(
        names.role_of(key)
        or (len(node) > 1 and Metric.named(key).is_proportion and "class" not in key)
        or any(isinstance(cell, str) for cell in column.values())
        for key, column in node.items()
    )
    if not is_frame or any(isinstance(cell, dict) for cell in columns[0].values()):
        return node
    return [{key: node[key][row] for key in node} for row in columns[0]]


def _walk(node: Any, keys: tuple[str, ...], source: ReportFile) -> Iterator[Number]:
    node = _as_rows(node) if isinstance(node, dict) else node
    if _is_table(node):
        where = f"{source.name}, {shorten('.'.join(keys), 80)} " if keys else f"{source.name}, "
        entries = [_entry(row, f"{where}item {n}", source) for n, row in enumerate(node, 1)]
        numbers = Columns(entries, source.tally).numbers()
        source.tally.aside["tables with no numbers"] += 0 if numbers else len(entries)
        yield from numbers
    elif isinstance(node, dict):
        texts = {
            key: _text(value)
            for key, value in node.items()
            if not isinstance(value, dict) and not _is_table(value)
        }
        # Text beside the numbers may say whose they are.
        labels = {
            key: Part(text, role, key)
            for key, text in sorted(texts.items())
            if (role := names.role_of(key)) in ("model", "task", "split")
            if isinstance(node[key], str) and not is_plain_number(text) and not is_unmeasured(text)
            if "dataset" not in key.lower() or names.is_split(text.lower())
        }
        problem = problem_in(texts)
        for key, value in node.items():
            if key in labels:
                continue
            path = (*keys, key)
            found = _leaf(texts[key], path, source) if key in texts else _walk(value, path, source)
            for number in found:
                own = number.below(*labels.values(), *key_parts(key))
                yield own.failing(problem) if problem else own


def _leaf(text: str, keys: tuple[str, ...], source: ReportFile) -> Iterator[Number]:
    name = shorten(".".join(keys), 120)
    place, key = f"{source.name}: {name}", keys[-1]
    if is_plain_number(text) or (is_unmeasured(text) and any(map(names.may_be_metric, keys))):
        value = number_in(text, place)
        if value is not None and "%" in key and "%" not in text:
            value = number_in(f"{text}%", place)
        yield Number((), value, place, [_next_row(source)], per_cent="%" in key + text)
    elif names.is_metric(key) and text.lstrip("+-<>~ ")[:1].isdigit():
        raise not_a_number(text, place)
    elif names.may_be_metric(key) or problem_in({key: text}):
        yield no_number((), place, _next_row(source))
    else:
        source.tally.unread[name] = NO_NUMBER


def _entry(row: Mapping[str, object], place: str, source: ReportFile) -> Entry:
    cells = dict(_cells(row, ""))

    def number(key: str) -> float | None:
        text = cells[key] + "%" * ("%" in key and cells[key][-1:].isdigit())
        return number_in(text, f"{place}: {shorten(key, 80)}")

    return Entry(place, _next_row(source), cells, number)


def _cells(row: Mapping[str, object], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}/")
        else:
            yield prefix + key, "" if value is None else _text(value)
