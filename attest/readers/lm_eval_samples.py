"""The samples_TASK_DATE.jsonl that lm-eval's --log_samples writes beside its results."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.parsing import parse_json
from attest.core.formats.items import ScoredItem
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream
from attest.readers.recounting import as_correct, as_float, as_text, measure_name, numbered
from attest.readers.report_file import ReportFile, unknown_format

_DATE = r"_(\d{4}-\d\d-\d\dT[\d.-]+)"
SAMPLES_NAME = re.compile(rf"samples_(.+){_DATE}\.jsonl")
_RESULTS_NAME = re.compile(rf".*{_DATE}\.json")
_HASHES = ("doc_hash", "prompt_hash", "target_hash")
_NOT_SCORES = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", *_HASHES}
_NOT_SCORES |= {"filter", "metrics"}


def _per_unit(pairs: Sequence[Any]) -> float:
    return -math.fsum(likelihood for likelihood, _ in pairs) / math.fsum(size for _, size in pairs)


# The harness's own ways from the samples' values to a score, and the metrics that default to them.
_AGGREGATIONS: dict[str, Callable[[Sequence[Any]], float]] = {
    "mean": fmean,
    "nanmean": lambda values: fmean(value for value in values if value is not None),
    "perplexity": lambda values: math.exp(-fmean(values)),
    "weighted_perplexity": lambda pairs: math.exp(_per_unit(pairs)),
    "bits_per_byte": lambda pairs: _per_unit(pairs) / math.log(2),
}
DEFAULT_AGGREGATIONS = {
    **dict.fromkeys(("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match"), "mean"),
    **dict.fromkeys(("word_perplexity", "byte_perplexity"), "weighted_perplexity"),
    "perplexity": "perplexity",
    "bits_per_byte": "bits_per_byte",
}


def sample_files(results: Path, hashed: Iterable[str]) -> dict[str, Path]:
    """By task, the samples of the run that wrote `results`, which has hashes for these tasks.

    They have its date in their names. If it was renamed, they are those that no results claim.
    """
    with os_errors("read", results.parent):
        names = sorted(path.name for path in results.parent.iterdir())
    found = [match for name in names if (match := SAMPLES_NAME.fullmatch(name))]
    if own := _RESULTS_NAME.fullmatch(results.name):
        dates = {own[1]}
    else:
        taken = {match[1] for name in names if (match := _RESULTS_NAME.fullmatch(name))}
        dates = {match[2] for match in found if match[1] in hashed} - taken
    return {match[1]: results.with_name(match[0]) for match in found if {match[2]} == dates}


def _rows(source: ReportFile) -> Iterator[dict[str, Any]]:
    limits.check_size(source.name, source.size, limits.ORIGINAL_BYTES)
    for place, line in source.lines():
        limits.check_count(source.name, place, limits.LOG_ITEMS, "lines")
        if line.strip():
            row = parse_json(line, name := f"Line {place} of {source.name}")
            if not isinstance(row, dict) or "doc_id" not in row:
                raise unknown_format(
                    f"{name} is not one of lm-eval's samples.", "Keep the file as lm-eval wrote it."
                )
            yield row


class Samples:
    """One task's file, without its text. A document that is there twice counts once."""

    def __init__(self, path: Path) -> None:
        source = ReportFile(path)
        # By metric and filter, each document's value. Before 0.4.6 no row names its filter.
        self.values: dict[tuple[str, str | None], dict[str, object]] = defaultdict(dict)
        documents, hashes = set(), []
        for row in _rows(source):
            documents.add(document := str(row["doc_id"]))
            hashes += [str(row.get(key)) for key in _HASHES]
            for metric in row.keys() - _NOT_SCORES:
                self.values[metric, as_text(row.get("filter"))][document] = _numbers(row[metric])
        self.documents = len(documents)
        # What the harness writes under `task_hashes`. It covers the questions, and no answer.
        self.task_hash = sha256("".join(hashes).encode())
        with source.open() as stream, os_errors("read", path):
            self.digest = digest_stream(stream)

    @property
    def names_filters(self) -> bool:
        """Whether its rows say which filter they are of."""
        return all(name is not None for _, name in self.values)


def _numbers(value: object) -> object:
    is_pair = isinstance(value, list) and len(value) == 2
    return tuple(map(as_float, value)) if isinstance(value, list) and is_pair else as_float(value)


def aggregate(values: Sequence[object], how: str) -> float | None:
    """The score that the values give. None for another aggregation, or values that do not fit."""
    try:
        return _AGGREGATIONS[how](values)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        return None


def items_in(task: str, path: Path) -> Iterator[ScoredItem]:
    """Each document under each metric and filter that scores it with one number."""
    return numbered(_items(task, path))


def _items(task: str, path: Path) -> Iterator[ScoredItem]:
    places: dict[str, int] = {}
    for row in _rows(ReportFile(path)):
        asked, replies = row.get("arguments"), row.get("filtered_resps")
        for first in ("gen_args_0", "arg_0"):
            asked = asked.get(first) if isinstance(asked, dict) else asked
        # Likelihoods differ in their last digits from one machine to the next, so only text counts.
        reply = replies[0] if isinstance(replies, list) and len(replies) == 1 else None
        reply = reply if isinstance(reply, str) else None
        for metric, value in row.items():
            is_likelihood = DEFAULT_AGGREGATIONS.get(metric, "mean") != "mean"
            if metric in _NOT_SCORES or is_likelihood or as_float(value) is None:
                continue
            measure = f"{metric},{row.get('filter', 'none')}"
            yield ScoredItem(
                measure_name(task, measure, places.setdefault(measure, len(places))),
                str(row["doc_id"]),
                as_correct(as_float(value)),
                as_text(row.get("target")),
                reply,
                as_text(asked),
                (("score", str(value)),),
            )
