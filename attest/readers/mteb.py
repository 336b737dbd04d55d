"""One MTEB task's results. The model is named only in the path, which is no part of a record.

Subsets, which are mostly languages, are groups. Their plain mean is the overall score, as in MTEB.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from pydantic import AliasChoices, Field

from attest.core.common.base import Measured, Text, sha256
from attest.core.common.text import plural
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import Moment, Shape, number, parse_shape

_WHOLE = "default"
_MAIN = "main_score"
# Metrics were once nested under their similarity function. These are today's prefixes.
_SIMILARITIES = {"cos_sim": "cosine"} | {
    name: name for name in ("cosine", "dot", "euclidean", "manhattan", "max", "similarity")
}
# Its `_stderr` is the spread between repeated experiments, which is not a standard error.
_NOT_A_SCORE = re.compile(r"_(?:stderr|std|threshold)$|^(?:evaluation_time|v_measures)$")
_LABELS = ("hf_subset", "mteb_version")

_Row = dict[str, object]


class _Header(Shape):
    task: Text = Field(validation_alias=AliasChoices("task_name", "mteb_dataset_name"))
    dataset_revision: str | None = None
    mteb_version: str | None = None
    date: Moment = None
    # Before 1.11, each split was a key of the report itself.
    scores: dict[str, list[_Row]] | None = None


class _Values(Shape):
    values: dict[str, Measured]


def claims(source: ReportFile) -> bool:
    """Whether it has the keys with which some release of MTEB names a task's results."""
    return (
        source.has_keys("mteb_dataset_name")
        or source.has_keys("task_name", "dataset_revision", "scores")
        or source.has_keys("mteb_version", "task_name")
        or source.has_keys("mteb_version", "dataset_version")
    )


def read(source: ReportFile) -> Evaluation:
    """The scores of each split, overall and for each subset."""
    if not (source.has_keys("task_name") or source.has_keys("mteb_dataset_name")):
        raise unknown_format(
            f"{source.name} is from an early MTEB, which did not write the task's name.",
            'Add "mteb_dataset_name": "TASK" to it, or run a current MTEB.',
        )
    report = parse_shape(_Header, source.json, source.name, "MTEB")
    splits = _early_splits(source.json) if report.scores is None else report.scores
    scores: list[Score] = []
    problems = []
    for split, rows in sorted(splits.items()):
        subsets = {str(row.get("hf_subset", _WHOLE)): _values(row, source.name) for row in rows}
        if len(subsets) < len(rows):
            problems.append(f"The {split} split lists a subset twice.")
        if not subsets or not all(subsets.values()):
            problems.append(f"The {split} split, or a subset of it, has no score.")
        elif any(values.get(_MAIN, 0) is None for values in subsets.values()):
            problems.append(f"A main score of the {split} split is not a number.")
        scores += _scores(report, split, subsets)
    return Evaluation(
        producer="mteb",
        producer_version=report.mteb_version,
        created=report.date,
        scores=tuple(scores),
        problems=tuple(problems),
        settings={"task": report.task},
    )


def _early_splits(report: _Row) -> dict[str, list[_Row]]:
    splits = {name: row for name, row in report.items() if isinstance(row, dict)}
    return {
        split: [
            {**inner, "hf_subset": name}
            for name, inner in row.items()
            if isinstance(inner, dict) and name not in _SIMILARITIES
            if not _NOT_A_SCORE.search(name)
        ]
        or [row]
        for split, row in splits.items()
    }


def _values(row: _Row, name: str) -> dict[str, float | None]:
    flat = {key: value for key, value in row.items() if key not in _LABELS}
    for key, prefix in _SIMILARITIES.items():
        if isinstance(nested := row.get(key), dict):
            flat |= {f"{prefix}_{metric}": value for metric, value in nested.items()}
    values = {
        metric: number(value)
        for metric, value in flat.items()
        if not (isinstance(value, list | dict) or _NOT_A_SCORE.search(metric))
    }
    return parse_shape(_Values, {"values": values}, name, "MTEB").values


def _scores(
    report: _Header, split: str, subsets: dict[str, dict[str, float | None]]
) -> Iterator[Score]:
    revision = report.dataset_revision and f"@{report.dataset_revision}"
    dataset = " ".join(filter(None, (report.task, split, revision)))
    names = sorted(subsets)
    by_metric: dict[str, list[float]] = defaultdict(list)
    for name in names:
        for metric, value in subsets[name].items():
            by_metric[metric] += [] if value is None else [value]
    grouped = names != [_WHOLE]
    # Name the subsets in the data set, so that means over different subsets are not compared.
    if grouped:
        digest = sha256(" ".join(names).encode(errors="replace"))
        dataset += f" ({plural(len(names), 'subset')}, {digest[:12]})"
    for metric in sorted(by_metric, key=lambda metric: (metric != _MAIN, metric)):
        values = by_metric[metric]
        overall = Score(
            task=report.task,
            metric=metric,
            variant=split,
            value=fmean(values) if len(values) == len(names) else None,
            higher_is_better=True if metric == _MAIN else None,
            dataset=dataset,
        )
        yield overall
        for name in names if grouped else ():
            part = {"value": subsets[name].get(metric), "group": f"subset={name}"}
            yield overall.model_copy(update=part)
