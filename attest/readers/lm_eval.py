"""lm-evaluation-harness results. Keys are `metric,filter` since 0.4, and bare names before."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from pydantic import Field

from attest.core.common.errors import InputError
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.formats.items import ScoredItem
from attest.readers import lighteval
from attest.readers.credentials import as_settings, hide
from attest.readers.lm_eval_samples import (
    DEFAULT_AGGREGATIONS,
    SAMPLES_NAME,
    Samples,
    aggregate,
    items_in,
    sample_files,
)
from attest.readers.recounting import Recounts
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Moment, Shape, Whole, number, parse_shape

_NOT_METRICS = ("alias", "name", "samples", "sample_len", "sample_count", "")
_STAND_INS = ("dummy", "dummylm")
_NAMES = re.compile(r"(peft|delta|pretrained|model|path|engine)$")
# What --predict_only reports, with the value 999.
_PLACEHOLDER = "bypass"
# The harness's own metrics, which it computes for every sample.
_OF_EVERY_SAMPLE = re.compile(
    r"acc(?:_norm|_bytes|_all|_mutual_info)?|exact_match|em|f1|mcc|bleu|chrf\+*|ter|brier_score"
    r"|(?:word_|byte_)?perplexity|bits_per_byte|rouge\w+|pass@\d+|bypass"
)


class _Samples(Shape):
    original: Whole
    effective: Whole


class _Config(Shape):
    model: str | None = None
    model_args: str | dict[str, object] | None = None
    model_revision: object = None
    model_sha: object = None
    limit: float | None = None
    # Answers are cached by their question alone, whichever model gave them.
    use_cache: object = None
    gen_kwargs: str | dict[str, object] | None = None
    num_fewshot: object = None
    random_seed: object = None
    numpy_seed: object = None
    torch_seed: object = None
    fewshot_seed: object = None


class _Report(Shape):
    results: dict[str, dict[str, object]]
    # Without it, nothing tells a real model from the dummy or a whole run from a limited one.
    config: _Config | None = None
    samples: dict[str, _Samples] = Field({}, alias="n-samples")
    shots: dict[str, object] = Field({}, alias="n-shot")
    higher_is_better: dict[str, dict[str, bool | None] | None] = {}
    # Only a run with --log_samples has these.
    task_hashes: dict[str, object] = {}
    configs: dict[str, object] = {}
    group_subtasks: dict[str, list[str]] = {}
    model_source: str | None = None
    model_name: str | None = None
    system_instruction_sha: str | None = None
    chat_template_sha: str | None = None
    lm_eval_version: str | None = None
    date: Moment = None


def claims(source: ReportFile) -> bool:
    """Whether it has `results` beside one of the harness's own keys, and is not lighteval's."""
    companions = ("versions", "n-shot", "n-samples", "lm_eval_version")
    has_results = any(source.has_keys("results", key) for key in companions)
    return has_results and not lighteval.claims(source)


def read(source: ReportFile) -> Evaluation:
    """A score for each task, metric and filter, with the settings that it depends on."""
    report = parse_shape(_Report, source.json, source.name, "lm-eval")
    config = report.config or _Config()
    backend = config.model or report.model_source
    by_task = {task: _scores(report, task) for task in sorted(report.results)}
    digests: dict[str, str | None] = dict.fromkeys(sorted(report.task_hashes))
    recounts, altered = Recounts(), []
    for task, path in _files(source, report).items():
        samples = Samples(path)
        digests[task] = samples.digest
        by_task[task] = list(_recounted(report, by_task[task], samples, recounts))
        if report.task_hashes.get(task, samples.task_hash) != samples.task_hash:
            altered.append(f"The samples of {task} are not those that the harness hashed.")
    for group in report.group_subtasks.keys() & by_task.keys() - report.samples.keys():
        parts = [score for task in _leaves(report, group) for score in by_task.get(task, ())]
        by_task[group] = [_of_group(report, score, parts, recounts) for score in by_task[group]]
    scores = tuple(score for own in by_task.values() for score in own)
    return Evaluation(
        producer="lm-eval",
        producer_version=report.lm_eval_version,
        created=report.date,
        model=hide(_model_name(report, config) or backend or "") or backend,
        stand_in="dummy" if (backend or "").lower() in _STAND_INS else None,
        cached=config.use_cache is not None,
        scores=scores,
        problems=(*_problems(report, scores), *altered),
        recounts=recounts.differing,
        item_files=digests,
        seeds=as_settings(
            random=config.random_seed,
            numpy=config.numpy_seed,
            torch=config.torch_seed,
            fewshot=config.fewshot_seed,
        ),
        settings=as_settings(
            backend=backend,
            revision=config.model_revision,
            model_sha=config.model_sha,
            limit=config.limit,
            shots=config.num_fewshot,
            generation=",".join(f"{k}={v}" for k, v in sorted(_pairs(config.gen_kwargs).items()))
            or None,
            system_prompt=report.system_instruction_sha,
            # The template's text is the model's own, and may change with it.
            chat_template="applied" if report.chat_template_sha else None,
            **{f"shots of {task}": shots for task, shots in report.shots.items()},
        ),
    )


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """The samples in the files beside the results."""
    report = parse_shape(_Report, source.json, source.name, "lm-eval")
    for task, path in _files(source, report).items():
        yield from items_in(task, path)


def companions(paths: Collection[Path]) -> set[Path]:
    """The files of samples that are read with results among `paths`."""
    logs = {path for path in paths if SAMPLES_NAME.fullmatch(path.name)}
    folders, found = {path.parent for path in logs}, set[Path]()
    for path in (path for path in paths if path.suffix == ".json" and path.parent in folders):
        with suppress(InputError):  # It is refused when it is read.
            if claims(source := ReportFile(path)):
                report = parse_shape(_Report, source.json, source.name, "lm-eval")
                found.update(_files(source, report).values())
    return found & logs


def _files(source: ReportFile, report: _Report) -> dict[str, Path]:
    found = sample_files(source.path, report.task_hashes) if source.data is None else {}
    return {task: path for task, path in found.items() if task in report.results}


def _recounted(
    report: _Report, scores: list[Score], samples: Samples, recounts: Recounts
) -> Iterator[Score]:
    """A task's scores as its samples give them."""
    has_one_filter = len({score.variant for score in scores}) == 1
    for score in scores:
        is_whole = report.task_hashes.get(score.task) == samples.task_hash or recounts.at_least(
            f"the samples of {score.task}", score.completed, samples.documents
        )
        if is_whole and (score.completed or 0) > samples.documents:
            # Earlier releases count all the documents, though --samples picked some.
            score = score.model_copy(update={"completed": samples.documents})
        if score.value is None or not (is_whole and (samples.names_filters or has_one_filter)):
            yield score
            continue
        key = score.metric, score.variant if samples.names_filters else None
        values = [*samples.values.get(key, {}).values()]
        how = _aggregation(report, score)
        # A task's own code may leave a sample out of a metric of its own, but not all of them.
        fewest = samples.documents if _OF_EVERY_SAMPLE.fullmatch(score.metric) else 1
        recounts.at_least(f"the least number of samples with {score.name}", fewest, len(values))
        # Unless the summary has that count too, nothing shows which were left out, or why.
        is_counted = len(values) in (samples.documents, score.completed)
        if 0 < len(values) < samples.documents and score.completed == score.total:
            score = score.model_copy(update=dict.fromkeys(("completed", "total"), len(values)))
        score = recounts.score(score, [aggregate(values, how or "mean")], is_sure=bool(how))
        yield score if is_counted else score.model_copy(update={"recomputed": False})


def _aggregation(report: _Report, score: Score) -> str | None:
    """The name or the source of the function that made the score, if the report tells."""
    config = report.configs.get(score.task)
    listed = config.get("metric_list") if isinstance(config, dict) else None
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and entry.get("metric") == score.metric:
            return str(entry.get("aggregation") or DEFAULT_AGGREGATIONS.get(score.metric, ""))
    return DEFAULT_AGGREGATIONS.get(score.metric)


def _leaves(report: _Report, group: str) -> set[str]:
    """The tasks of a group, and of the groups in it."""
    seen, new = set[str](), {group}
    while new:
        seen |= new
        new = {task for name in new for task in report.group_subtasks.get(name, ())} - seen
    return {task for task in seen if not report.group_subtasks.get(task)} - {group}


def _of_group(report: _Report, score: Score, parts: list[Score], recounts: Recounts) -> Score:
    """A group's score from its tasks'. The report does not say whether their sizes weigh in."""
    own = [part for part in parts if (part.metric, part.variant) == (score.metric, score.variant)]
    sizes = [counts.effective if (counts := report.samples.get(part.task)) else 0 for part in own]
    if not (own and all(sizes) and all(part.recomputed for part in own)):
        return score
    values = [part.value or 0 for part in own]
    return recounts.score(score, [fmean(values), fmean(values, sizes)])


def _pairs(arguments: str | dict[str, object] | None) -> dict[str, object]:
    if isinstance(arguments, str):
        return dict(re.findall(r"(\w+)=([^,]*)", arguments))
    return arguments or {}


def _model_name(report: _Report, config: _Config) -> str | None:
    """Only the name is taken from the arguments, which may hold an API key."""
    arguments = _pairs(config.model_args)
    name = report.model_name or arguments.get("pretrained") or arguments.get("model")
    # Where no argument names the model, the harness makes up a name for its folder of results.
    is_made_up = config.model_args is not None and not any(map(_NAMES.search, arguments))
    if not isinstance(name, str) or (is_made_up and config.model not in _STAND_INS):
        return None
    within = [part for key in ("subfolder", "gguf_file") if (part := arguments.get(key))]
    return "/".join([name.rstrip("/"), *map(str, within)]) if within else name


def _scores(report: _Report, task: str) -> list[Score]:
    scores = list(_as_counted(report, task))
    samples, limited = report.samples.get(task), not report.config or report.config.limit
    if limited or not samples or not _has_subsets(scores, samples):
        return scores
    return [
        score.model_copy(update=dict.fromkeys(("completed", "total"), _size(score)))
        for score in scores
    ]


def _has_subsets(scores: list[Score], samples: _Samples) -> bool:
    """Whether `effective` falls short only because it is one metric's count, of one subset.

    `--samples` also lowers it and is not recorded, but then every metric has that same count.
    """
    sizes = {score.metric: _size(score) for score in scores}
    if not 0 < samples.effective < samples.original or len(sizes) < 2:
        return False
    if all(map(_OF_EVERY_SAMPLE.fullmatch, sizes)):
        return False
    known = [size for size in sizes.values() if size]
    if len(known) == len(sizes) or set(known) == {samples.effective}:
        return sum(known) >= samples.original
    return True


def _size(score: Score) -> int | None:
    """How many samples an accuracy was measured on, worked out from its standard error."""
    share, error = score.value, score.stderr
    if share is None or error is None or not (0 < share < 1 and error > 1e-6):
        return None
    size = share * (1 - share) / error**2 + 1
    exact = all(math.isclose(n, round(n), abs_tol=1e-5) for n in (size, share * size))
    return round(size) if exact else None


def _as_counted(report: _Report, task: str) -> Iterator[Score]:
    row, samples = report.results[task], report.samples.get(task)
    # Where metrics have filters, a key without one is a label or a count.
    for key in sorted([key for key in row if "," in key] or row):
        metric, comma, variant = key.rpartition(",") if "," in key else (key, "", "")
        if key.strip() in _NOT_METRICS or metric.endswith("_stderr"):
            continue
        if isinstance(row[key], list | dict):  # Details of each sample.
            continue
        yield Score(
            task=task,
            metric=metric,
            variant=variant or None,
            value=None if metric == _PLACEHOLDER else number(row[key]),
            stderr=number(row.get(f"{metric}_stderr{comma}{variant}")),
            higher_is_better=(report.higher_is_better.get(task) or {}).get(metric),
            completed=min(samples.effective, samples.original) if samples else None,
            total=samples.original if samples else None,
        )


def _problems(report: _Report, scores: tuple[Score, ...]) -> Iterator[str]:
    if not (report.config and (report.config.model or report.model_source)):
        yield "The report does not say which model ran, or with which limit."
    elif report.config.limit and not report.samples:
        yield f"The run was cut short by --limit {report.config.limit:g}."
    if any(score.metric == _PLACEHOLDER for score in scores):
        yield "The run used --predict_only, so its scores are placeholders."
    for task in sorted(report.samples.keys() - {score.task for score in scores}):
        yield f"{task} has samples but no score."
