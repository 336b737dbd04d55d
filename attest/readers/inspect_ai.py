"""Inspect's logs: .json, and .eval, a ZIP file with a header and a member for each sample.

A folder's manifest, logs.json, maps the names of its logs to their headers.
"""

import io
import math
import os
import zlib
from collections.abc import Iterator
from functools import cached_property
from statistics import fmean
from typing import Any, BinaryIO, Literal

from attest.core.common import limits
from attest.core.common.base import Measured
from attest.core.common.errors import LIMIT_EXCEEDED, InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode, plural, some
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.formats.items import ScoredItem
from attest.core.measure.metric import Metric
from attest.disk.paths import os_errors
from attest.disk.zstandard import zipfile, zstd
from attest.readers.credentials import as_settings, hide
from attest.readers.inspect_samples import (
    Reduction,
    Sample,
    WholeSample,
    by_sample,
    reduced,
    to_float,
)
from attest.readers.recounting import Recounts, as_correct, as_text, measure_name
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import Many, Moment, Shape, Whole, parse_shape

_HEADER = "header.json"
_START = "_journal/start.json"
#: The header of an Inspect `.eval`, when expanded
_HEADER_BYTES = 64 * limits.MIB
_STAND_INS = ("mockllm", "none")
_STANDARD_ERRORS = ("stderr", "bootstrap_stderr", "bootstrap_std")
_OWN = "inspect_ai/"
_MEANS = ("accuracy", "mean")

_DIRECTORY_BYTES = 64 * limits.MIB
# `zipfile` expands all that it reads, so it reads a little at a time, and never bzip2 or LZMA.
_STEP_BYTES = 4096
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_DAMAGE = (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError, EOFError)


class _Metric(Shape):
    value: Measured
    name: str | None = None
    # Set on one of several figures that a metric gave.
    group: str | None = None
    params: dict[str, object] | None = None


class _Score(Shape):
    # Where a scorer gives several values, this is the key of one.
    name: str
    scorer: str | None = None
    reducer: str | None = None
    scored_samples: Whole | None = None
    unscored_samples: Whole | None = None
    metrics: dict[str, _Metric] = {}


class _Results(Shape):
    total_samples: Whole | None = None
    completed_samples: Whole | None = None
    logged_samples: Whole | None = None
    scores: Many[_Score] = []
    # The first log format had one scorer, with the metrics beside it.
    scorer: _Score | None = None
    metrics: dict[str, _Metric] = {}


class _Dataset(Shape):
    name: str | None = None
    samples: Whole | None = None
    sample_ids: Many[object] = []


class _Config(Shape):
    limit: object = None
    sample_id: object = None
    epochs: Whole | None = None
    epochs_reducer: list[str] | None = None
    log_samples: bool | None = None
    sample_shuffle: object = None
    score_on_error: bool | None = None


class _Generation(Shape):
    seed: object = None
    temperature: object = None


class _Plan(Shape):
    config: _Generation = _Generation()


class _Spec(Shape):
    task: str
    task_version: object = None
    model: str
    created: Moment = None
    dataset: _Dataset = _Dataset()
    config: _Config = _Config()
    model_generate_config: _Generation = _Generation()
    packages: dict[str, str] = {}
    scorers: object = None
    metrics: object = None


class _Log(Shape):
    version: Literal[1, 2] = 2
    status: Literal["started", "success", "cancelled", "error"] = "started"
    eval: _Spec
    plan: _Plan = _Plan()
    results: _Results | None = None
    invalidated: bool = False
    # None is a header alone.
    samples: list[Sample] | None = None
    reductions: Many[Reduction] = []

    @cached_property
    def scored(self) -> list[Sample]:
        """Its samples, unless one was too large to read, which leaves their reduced scores."""
        samples = self.samples or []
        return [] if any(sample.id is None for sample in samples) else samples


def claims(source: ReportFile) -> bool:
    """Whether it is a log in either format, or a manifest of logs."""
    if source.head.startswith(b"PK\x03\x04"):
        # An unfinished log has no ZIP directory, so it is known by its first member's name.
        return b"_journal/" in source.head[:200] or header(source, probe=True) is not None
    if not source.has_keys():
        return False
    return _is_log(source.documents[0]) or _is_manifest(source.documents[0])


def _is_log(data: object) -> bool:
    return isinstance(data, dict) and "eval" in data and ("status" in data or "plan" in data)


def _is_manifest(data: object) -> bool:
    return isinstance(data, dict) and bool(data) and all(map(_is_log, data.values()))


def read(source: ReportFile) -> Evaluation:
    """The scores of one log, or of all the logs in a manifest."""
    logs = [_log(source, Sample)] if _is_one_log(source) else [*_listed(source)]
    run = _evaluation(logs[0]) if len(logs) == 1 else _combined(logs, source.name)
    # Where every score is recomputed, the record need not say so, and is that of the header alone.
    source.tally.recomputed = bool(run.scores) and all(score.recomputed for score in run.scores)
    return run.as_stated() if source.tally.recomputed else run


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """Each sample under each scorer. It is right or wrong only if all of its epochs were."""
    if not _is_one_log(source):
        return
    log = _log(source, WholeSample)
    texts = {str(one.id): one for one in log.samples or () if isinstance(one, WholeSample)}
    scorers = {scorer.name: scorer for scorer in _scorers(log.results or _Results())}
    for place, scorer in enumerate(scorers.values()):
        task = measure_name(log.eval.task, scorer.name, place)
        scores = by_sample(log.scored, scorer.scorer or scorer.name, scorer.name)
        scores = scores or {name: [value] for name, value in _logged(log, scorer).items()}
        for name, epochs in scores.items():
            sample = texts.get(name, WholeSample())
            reply = sample.output.completion if (log.eval.config.epochs or 1) == 1 else None
            target, reply, asked = map(as_text, (sample.target, reply, sample.input))
            values = [*map(to_float, epochs)]
            mean = epochs if None in values else sum(filter(None, values)) / len(values)
            scored = (("score", str(mean)),)
            yield ScoredItem(task, name, as_correct(*values), target, reply, asked, scored)


def _combined(logs: list[_Log], name: str) -> Evaluation:
    """One evaluation from the logs of several tasks, which one model ran once each."""
    runs = {log.eval.task: _evaluation(log) for log in sorted(logs, key=lambda log: log.eval.task)}
    models = sorted({hide(log.eval.model) for log in logs})
    if len(models) > 1 or len(runs) < len(logs):
        cause = f"several models ({some(models)})" if len(models) > 1 else "one task run twice"
        raise unknown_format(
            f"{name} is Inspect's list of {len(logs):,} logs, with {cause}.",
            "Pass the logs that are about this release instead.",
        )
    scores: list[Score] = []
    problems: list[str] = []
    seeds: dict[str, str] = {}
    settings: dict[str, str] = {}
    for task, run in runs.items():
        # An empty score keeps the task's name, so that only a run of that task can supersede it.
        scores += run.scores or [Score(task=task, metric="score", value=None)]
        unscored = () if run.scores else ("It has no score.",)
        problems += [f"{task}: {text}" for text in run.problems or unscored]
        seeds |= {f"{key} of {task}": value for key, value in run.seeds.items()}
        settings |= {f"{key} of {task}": value for key, value in run.settings.items()}
    return next(iter(runs.values())).model_copy(
        update={
            "created": min(filter(None, (run.created for run in runs.values())), default=None),
            "scores": tuple(scores),
            "problems": tuple(problems),
            "recounts": tuple(recount for run in runs.values() for recount in run.recounts),
            "cached": any(run.cached for run in runs.values()),
            "seeds": seeds,
            "settings": settings,
        }
    )


def _evaluation(log: _Log) -> Evaluation:
    recounts = Recounts()
    scores = tuple(sorted(_scores(log, recounts), key=lambda score: score.name))
    spec, planned, given = log.eval, log.plan.config, log.eval.model_generate_config
    provider = spec.model.partition("/")[0].lower()
    shuffle = spec.config.sample_shuffle
    return Evaluation(
        producer="inspect-ai",
        producer_version=spec.packages.get("inspect_ai"),
        created=spec.created,
        model=hide(spec.model),
        stand_in=provider if provider in _STAND_INS else None,
        scores=scores,
        problems=tuple(_problems(log)),
        recounts=recounts.differing,
        # A grader's cached reply is to the same answer, so only those of the model itself matter.
        cached=any(
            event.model == spec.model for sample in log.samples or () for event in sample.events
        ),
        seeds=as_settings(
            generation=given.seed if planned.seed is None else planned.seed,
            shuffle=None if isinstance(shuffle, bool) else shuffle,
        ),
        settings=as_settings(
            dataset=spec.dataset.name,
            epochs=spec.config.epochs,
            task=None if scores else spec.task,
            task_version=spec.task_version,
            temperature=given.temperature if planned.temperature is None else planned.temperature,
        ),
    )


def header(source: ReportFile, probe: bool = False) -> Any:
    """The log without its samples. With `probe`, only whether the archive has one, else None."""
    with source.open() as stream, os_errors("read", source.path):
        # Editing a log appends a newer header under the same name, and the last one counts.
        archive = _open_zip(stream, source.name)
        members = archive.namelist() if archive else []
        member = next((candidate for candidate in (_HEADER, _START) if candidate in members), None)
        if probe:
            return member
        if archive is None or member is None:
            raise InputError(
                f"{source.name} is a truncated or damaged Inspect log: it has no header.",
                "Let the evaluation finish, then copy the log again.",
            )
        name = f"{member} in {source.name}"
        return parse_json(decode(_read_member(archive, member, name, _HEADER_BYTES), name), name)


def _members(source: ReportFile, prefix: str) -> Iterator[tuple[str, Any]]:
    """An .eval's members whose names begin in this way. One that is too large to parse is None."""
    with source.open() as stream, os_errors("read", source.path):
        if (archive := _open_zip(stream, source.name)) is None:
            return
        names = dict.fromkeys(archive.namelist())
        members = [name for name in names if name.startswith(prefix) and name.endswith(".json")]
        size = sum(archive.getinfo(member).file_size for member in members)
        limits.check_size(f"{source.name}, when expanded,", size, limits.ORIGINAL_BYTES)
        for member in members:
            name = f"{member} in {source.name}"
            try:
                data = _read_member(archive, member, name, limits.TEXT_BYTES)
                yield name, parse_json(decode(data, name), name)
            except InputError as error:
                if error.reasons[0].code != LIMIT_EXCEEDED.name:
                    raise
                yield name, None


def _is_one_log(source: ReportFile) -> bool:
    return source.head.startswith(b"PK") or not _is_manifest(source.json)


def _log(source: ReportFile, shape: type[Sample]) -> _Log:
    """A log in either format, with its samples in this shape."""
    if source.head.startswith(b"PK"):
        data = header(source)
        for _, reductions in _members(source, "reductions.json"):
            data = {**data, "reductions": reductions} if isinstance(data, dict) else data
        log, found = parse_shape(_Log, data, source.name, "Inspect"), _members(source, "samples/")
    else:
        log = parse_shape(_Log, source.json, source.name, "Inspect")
        if log.samples is None or shape is Sample:
            return log
        found = ((source.name, sample) for sample in source.json["samples"])
    samples = [parse_shape(shape, sample or {}, name, "Inspect") for name, sample in found]
    return log.model_copy(update={"samples": samples})


def _listed(source: ReportFile) -> Iterator[_Log]:
    """The headers in a manifest, each with the samples of its log if that lies beside it."""
    for name, data in source.json.items():
        log, path = parse_shape(_Log, data, source.name, "Inspect"), source.path.parent / name
        if path.name == name and os.path.isfile(path) and _is_one_log(beside := ReportFile(path)):
            whole = _log(beside, Sample)
            log = log.model_copy(update={"samples": whole.samples, "reductions": whole.reductions})
        yield log


def _scorers(results: _Results) -> list[_Score]:
    if results.scores or not results.metrics:
        return results.scores
    return [_Score(name=results.scorer.name if results.scorer else "", metrics=results.metrics)]


def _scored_errors(log: _Log) -> int:
    """How many samples ended in an error and were scored all the same, under `score_on_error`."""
    results, config = log.results or _Results(), log.eval.config
    if not config.score_on_error or results.completed_samples is None:
        return 0
    # A scorer counts a sample once, after its epochs are reduced to one score.
    counts = [
        scorer.scored_samples for scorer in _scorers(results) if scorer.scored_samples is not None
    ]
    scored = max(counts) * (config.epochs or 1) if counts else results.total_samples or 0
    return max(scored - results.completed_samples, 0)


def _samples(log: _Log) -> tuple[int | None, int | None]:
    """Samples scored, and how many the whole data set makes. Both count every epoch."""
    results, spec = log.results or _Results(), log.eval
    ended = results.completed_samples
    scored = None if ended is None else ended + _scored_errors(log)
    counts = [n for n in (scored, results.logged_samples) if n is not None]
    whole = max(spec.dataset.samples or 0, len(spec.dataset.sample_ids)) * (spec.config.epochs or 1)
    return min(counts, default=None), max(results.total_samples or 0, whole) or None


def _has_its_samples(log: _Log, recounts: Recounts) -> bool:
    """Hold the number of samples that it claims against those of its data set that it holds."""
    results, spec = log.results or _Results(), log.eval
    is_logged = log.scored or (log.samples == [] and spec.config.log_samples)
    if not is_logged:
        return True
    held = {(str(sample.id), sample.epoch) for sample in log.scored}
    names, epochs = set(map(str, spec.dataset.sample_ids)), spec.config.epochs or 1
    if len(names) * epochs >= (results.total_samples or 1):
        held = {(name, epoch) for name, epoch in held if name in names and epoch <= epochs}
    return recounts.at_least(f"the samples of {spec.task}", results.completed_samples, len(held))


def _logged(log: _Log, scorer: _Score) -> dict[str, object]:
    """The scores that Inspect logged for each sample, after it reduced their epochs."""
    wanted = scorer.scorer or scorer.name, scorer.reducer
    found = [one for one in log.reductions if (one.scorer, one.reducer) == wanted]
    return found[-1].by_sample(scorer.name) if found else {}


def _recounted(score: Score, log: _Log, scorer: _Score, recounts: Recounts) -> Score:
    """A mean as the samples give it or, failing that, as their reduced scores do."""
    # With one epoch there is nothing to reduce, whatever the reducer is called.
    readings, reducer = [], scorer.reducer if (log.eval.config.epochs or 1) > 1 else None
    # Earlier releases left out the scores of a sample that later ended in an error.
    for samples in (log.scored, [sample for sample in log.scored if not sample.error]):
        scores = [*by_sample(samples, scorer.scorer or scorer.name, scorer.name).values()]
        if log.eval.config.epochs_reducer == []:
            scores = [[value] for epochs in scores for value in epochs]
        readings.append(reduced(scores, reducer or "mean"))
    own = readings[0] if log.scored and (scorer.scorer or readings[0]) else None
    logged = reduced(([value] for value in _logged(log, scorer).values()), "mean") or None
    if (values := logged if own is None else own) is None:
        return score
    if not recounts.at_least(f"the samples of {score.name}", scorer.scored_samples, len(values)):
        return score
    differs = own is None or (
        reducer and own and logged and not math.isclose(fmean(own), fmean(logged))
    )
    if log.scored and logged and differs:
        # A reducer may be the task's own, or have had settings that the log does not give.
        return recounts.score(score, [fmean(logged)]).model_copy(update={"recomputed": False})
    return recounts.score(score, [fmean(some) for some in (values, readings[1]) if some])


def _is_plain_mean(key: str, scorer: _Score, spec: _Spec) -> bool:
    """Whether it is Inspect's own mean: by its name, or because the task declares nothing else."""
    metric, declared = scorer.metrics[key], set(_declared([spec.scorers, spec.metrics]))
    names = {key, metric.name or key}
    foreign = {name.rpartition("/")[2] for name in declared if not name.startswith(_OWN)}
    if metric.group or metric.params or names & foreign:
        return False
    listed = spec.scorers if isinstance(spec.scorers, list) else ()
    is_listed = any(isinstance(one, dict) and one.get("name") == scorer.name for one in listed)
    has_only_means = {name.removeprefix(_OWN) for name in declared} <= {*_MEANS, *_STANDARD_ERRORS}
    is_named = any(Metric.named(name).key in _MEANS for name in names)
    return is_named or bool(is_listed and declared and has_only_means and not foreign)


def _declared(declared: object) -> Iterator[str]:
    """The names of the metrics that a header declares, however they are nested."""
    if isinstance(declared, dict) and isinstance(name := declared.get("name"), str):
        yield from _declared(declared["metrics"]) if "metrics" in declared else [name]
    elif isinstance(declared, dict | list):
        for inner in declared.values() if isinstance(declared, dict) else declared:
            yield from _declared(inner)


def _scores(log: _Log, recounts: Recounts) -> Iterator[Score]:
    completed, total = _samples(log)
    is_whole = log.status == "success" and _has_its_samples(log, recounts)
    for scorer in _scorers(log.results or _Results()):
        metrics = scorer.metrics
        stderr = next((metrics[name].value for name in _STANDARD_ERRORS if name in metrics), None)
        for name in metrics.keys() - _STANDARD_ERRORS:
            if name.endswith("_stderr"):
                continue
            own = metrics.get(f"{name}_stderr")
            score = Score(
                task=log.eval.task,
                metric=name,
                variant="/".join(filter(None, (scorer.name, scorer.reducer))) or None,
                value=metrics[name].value,
                stderr=own.value if own else stderr if name in _MEANS else None,
                higher_is_better=True if name == "accuracy" else None,
                completed=completed,
                total=total,
            )
            is_mean = is_whole and _is_plain_mean(name, scorer, log.eval)
            yield _recounted(score, log, scorer, recounts) if is_mean else score


def _problems(log: _Log) -> Iterator[str]:
    if log.status != "success":
        yield f"The run did not finish: its status is {log.status!r}."
    if log.invalidated:
        yield "Samples of this run were invalidated."
    if errors := _scored_errors(log):
        yield f"{plural(errors, 'sample')} ended in an error, which score_on_error scored anyway."
    config, completed = log.eval.config, _samples(log)[0]
    comparable = completed is not None and log.eval.dataset.samples is not None
    if (config.limit is not None or config.sample_id is not None) and not comparable:
        yield "The run was limited to some of its samples."
    # A scorer counts a sample once, after its epochs are reduced to one score.
    due = (completed or 0) // (config.epochs or 1)
    for scorer in _scorers(log.results or _Results()):
        scored = due if scorer.scored_samples is None else scorer.scored_samples
        if unscored := scorer.unscored_samples or max(due - scored, 0):
            yield f"{scorer.name} left {plural(unscored, 'sample')} unscored."


class _Bounded(io.BufferedReader):
    """`zipfile` reads the whole directory in one call, whatever size the file claims for it."""

    label = ""

    def read(self, size: int | None = -1, /) -> bytes:
        limits.check_size(f"The list of members of {self.label}", size or 0, _DIRECTORY_BYTES)
        return super().read(size)


def _open_zip(stream: BinaryIO, name: str) -> zipfile.ZipFile | None:
    """The archive, or None if its directory is missing or damaged."""
    bounded = _Bounded(io.FileIO(stream.fileno(), closefd=False))
    bounded.label = name
    try:
        return zipfile.ZipFile(bounded)
    except _DAMAGE:
        return None


def _read_member(archive: zipfile.ZipFile, member: str, name: str, limit: int) -> bytes:
    info = archive.getinfo(member)
    limits.check_size(name, max(info.file_size, info.compress_size), limit)
    return b"".join(_pieces(archive, member, name))


def _pieces(archive: zipfile.ZipFile, member: str, name: str) -> Iterator[bytes]:
    """The last member of that name. It is cut at its stated size, and must match its checksum."""
    info = archive.getinfo(member)
    try:
        if info.compress_type not in _METHODS:
            raise ValueError(f"it uses the unknown compression method {info.compress_type}")
        with archive.open(info) as stream:
            yield from iter(lambda: stream.read(_STEP_BYTES), b"")
    except (*_DAMAGE, zlib.error, zstd.ZstdError) as error:
        raise InputError(f"{name} is damaged: {error}.", "Copy or write the file again.") from None
