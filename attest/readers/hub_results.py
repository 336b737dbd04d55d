"""A file of a Hub repository's `.eval_results` folder: a list of benchmarks and values."""

import re
from collections import Counter

from pydantic import Field

from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import hide
from attest.readers.plain.values import number_in
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Moment, Shape, parse_shape
from attest.readers.yaml_text import parse_yaml

_LIST = re.compile(r"(?:[ \t]*(?:#.*|---)?\n)*+[ \t]*-\s")
_KEYS = [re.compile(rf"""[\s{{]["']?{key}["']?\s*:""") for key in ("dataset", "id", "value")]


class _Dataset(Shape):
    id: str = Field(min_length=1)
    task_id: str | None = None
    revision: str | None = None


class _Entry(Shape):
    dataset: _Dataset
    value: str
    date: Moment = None
    notes: str | None = None


class _File(Shape):
    entries: list[_Entry]


def claims(source: ReportFile) -> bool:
    """Whether it is a YAML list with the keys of such an entry."""
    text = source.head_text
    return _LIST.match(text) is not None and all(key.search(text) for key in _KEYS)


def read(source: ReportFile) -> Evaluation:
    """A score for each entry. The format names no metric, no model and no number of samples."""
    entries = parse_shape(_File, {"entries": parse_yaml(source)}, source.name, "the Hub").entries
    scores, uses = [], Counter[tuple[str, str]]()
    for entry in entries:
        data = entry.dataset
        task, notes = "/".join(filter(None, (data.id, data.task_id))), hide(entry.notes or "")
        uses[task, notes] += 1
        again = f"entry {uses[task, notes]}" * (uses[task, notes] > 1)
        scores.append(
            Score(
                task=task,
                metric="score",
                variant=", ".join(filter(None, (" ".join(notes.split()), again))) or None,
                value=number_in(entry.value, f"{source.name}: the value of {task}"),
                dataset="@".join(filter(None, (data.id, data.revision))),
            )
        )
    source.tally.rows = len(entries)
    return Evaluation(
        producer="hub-eval-results",
        created=min(filter(None, (entry.date for entry in entries)), default=None),
        scores=tuple(scores),
    )
