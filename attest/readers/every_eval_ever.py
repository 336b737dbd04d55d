"""Every Eval Ever's record of one model: its aggregate scores, from whichever harness."""

import re
from collections import Counter
from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator

from attest.core.common.base import Measured
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import as_settings, hide
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, Whole, moment, parse_shape


def _time(value: object) -> datetime | None:
    """The format keeps Unix seconds as text."""
    seconds = isinstance(value, str) and re.fullmatch(r"\d{9,11}(\.\d+)?", value)
    return moment(float(seconds[0]) if seconds else value)


_Time = Annotated[datetime | None, BeforeValidator(_time)]


class _Named(Shape):
    name: str | None = None
    id: str | None = None
    version: str | None = None


class _Data(Shape):
    dataset_name: str | None = None
    hf_repo: str | None = None
    hf_split: str | None = None
    samples_number: Whole | None = None


class _Metric(Shape):
    lower_is_better: bool
    metric_name: str | None = None
    metric_kind: str | None = None
    metric_id: str | None = None
    has_unknown_level: bool | None = None
    min_score: Measured = None
    max_score: Measured = None


class _Error(Shape):
    value: Measured = None


class _Uncertainty(Shape):
    standard_error: _Error | None = None
    num_samples: Whole | None = None


class _Details(Shape):
    score: Measured
    uncertainty: _Uncertainty | None = None


class _Result(Shape):
    evaluation_name: str
    evaluation_timestamp: _Time = None
    source_data: _Data | list[str] | None = None
    metric_config: _Metric
    score_details: _Details


class _Report(Shape):
    schema_version: str | None = None
    evaluation_timestamp: _Time = None
    eval_library: _Named = _Named()
    model_info: _Named
    evaluation_results: list[_Result]


def claims(source: ReportFile) -> bool:
    """Whether it has the format's two main keys, beside one of those that identify a record."""
    marks = ("schema_version", "evaluation_id")
    return any(source.has_keys("model_info", "evaluation_results", mark) for mark in marks)


def read(source: ReportFile) -> Evaluation:
    """A score for each result. One outside its own stated range makes the run incomplete."""
    report = parse_shape(_Report, source.json, source.name, "Every Eval Ever")
    results, library = report.evaluation_results, report.eval_library
    scores, problems, uses = [], [], Counter[str]()
    for result in results:
        score, metric = _score(result), result.metric_config
        uses[score.name] += 1
        if uses[score.name] > 1:
            score = score.model_copy(update={"variant": f"entry {uses[score.name]}"})
        scores.append(score)
        ordered = [n for n in (metric.min_score, score.value, metric.max_score) if n is not None]
        if score.value is not None and ordered != sorted(ordered):
            problems.append(f"{score.name} is {score.value:g}, outside its own stated range.")
    times = [report.evaluation_timestamp, *(result.evaluation_timestamp for result in results)]
    model = report.model_info.id or report.model_info.name
    source.tally.rows = len(results)
    return Evaluation(
        producer="every-eval-ever",
        producer_version=report.schema_version,
        created=min(filter(None, times), default=None),
        model=model and hide(model),
        scores=tuple(scores),
        problems=tuple(problems),
        settings=as_settings(library=library.name, library_version=library.version),
    )


def _score(result: _Result) -> Score:
    metric, value = result.metric_config, result.score_details.score
    data = result.source_data if isinstance(result.source_data, _Data) else _Data()
    spread = result.score_details.uncertainty or _Uncertainty()
    # Leaderboards repeat the benchmark's name as the metric's.
    names = (metric.metric_name, metric.metric_kind, metric.metric_id)
    name = next((name for name in names if name and name != result.evaluation_name), "score")
    # `samples_number` may be the size of the whole data set.
    count = spread.num_samples if spread.num_samples is not None else data.samples_number
    return Score(
        task=result.evaluation_name,
        metric=name,
        value=None if metric.has_unknown_level and value == -1 else value,
        stderr=spread.standard_error.value if spread.standard_error else None,
        higher_is_better=not metric.lower_is_better,
        completed=count,
        total=count,
        dataset=" ".join(filter(None, (data.hf_repo or data.dataset_name, data.hf_split))) or None,
    )
