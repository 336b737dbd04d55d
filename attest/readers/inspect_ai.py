"""Inspect's logs: .json, and .eval, a ZIP file with a header and a member for each sample.

A folder's manifest, logs.json, maps the names of its logs to their headers.
"""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, BinaryIO, Literal

from attest.core.common import limits
from attest.core.common.base import Measured
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode, plural, some
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.disk.paths import os_errors
from attest.disk.zstandard import zipfile, zstd
from attest.readers.credentials import as_settings, hide
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import Many, Moment, Shape, Whole, parse_shape

_HEADER = "header.json"
_START = "_journal/start.json"
_HEADER_BYTES = 64 * limits.MIB
_FROM_CACHE = re.compile(rb'"cache"\s*:\s*"read"')
_STAND_INS = ("mockllm", "none")
_STANDARD_ERRORS = ("stderr", "bootstrap_stderr", "bootstrap_std")
_MEANS = ("accuracy", "mean")

_DIRECTORY_BYTES = 64 * limits.MIB
# `zipfile` expands all that it reads, so it reads a little at a time, and never bzip2 or LZMA.
_STEP_BYTES = 4096
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_DAMAGE = (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError, EOFError)


class _Metric(Shape):
    value: Measured


class _Score(Shape):
    name: str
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


class _Config(Shape):
    limit: object = None
    sample_id: object = None
    epochs: Whole | None = None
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


class _Event(Shape):
    model: object = None
    cache: object = None


class _Sample(Shape):
    events: Many[_Event] = []


class _Log(Shape):
    version: Literal[1, 2] = 2
    status: Literal["started", "success", "cancelled", "error"] = "started"
    eval: _Spec
    plan: _Plan = _Plan()
    results: _Results | None = None
    invalidated: bool = False
    # Of an .eval, only those that mention the cache.
    samples: Many[_Sample] = []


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
    data = header(source) if source.head.startswith(b"PK") else source.json
    headers = data.values() if _is_manifest(data) else [data]
    logs = [parse_shape(_Log, data_of_log, source.name, "Inspect") for data_of_log in headers]
    if source.head.startswith(b"PK"):
        logs = [log.model_copy(update={"samples": list(_cached_samples(source))}) for log in logs]
    return _evaluation(logs[0]) if len(logs) == 1 else _combined(logs, source.name)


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
            "cached": any(run.cached for run in runs.values()),
            "seeds": seeds,
            "settings": settings,
        }
    )


def _evaluation(log: _Log) -> Evaluation:
    scores = tuple(sorted(_scores(log), key=lambda score: score.name))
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
        # A grader's cached reply is to the same answer, so only those of the model itself matter.
        cached=any(
            event.cache == "read" and event.model == spec.model
            for sample in log.samples
            for event in sample.events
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


def _cached_samples(source: ReportFile) -> Iterator[_Sample]:
    """The samples of an .eval in which some model's reply came from Inspect's cache."""
    with source.open() as stream, os_errors("read", source.path):
        if (archive := _open_zip(stream, source.name)) is None:
            return
        members = sorted({name for name in archive.namelist() if name.startswith("samples/")})
        size = sum(archive.getinfo(member).file_size for member in members)
        limits.check_size(f"{source.name}, when expanded,", size, limits.ORIGINAL_BYTES)
        for member in members:
            name = f"{member} in {source.name}"
            if _mentions_cache(_pieces(archive, member, name)):
                data = _read_member(archive, member, name, limits.TEXT_BYTES)
                yield parse_shape(_Sample, parse_json(decode(data, name), name), name, "Inspect")


def _mentions_cache(pieces: Iterator[bytes]) -> bool:
    """Whether a sample is worth parsing. No score is taken from it, so it may be damaged."""
    with suppress(InputError):
        # The words may lie across two pieces.
        pairs = pairwise(chain([b""], pieces))
        return any(_FROM_CACHE.search(before[-64:] + piece) for before, piece in pairs)
    return False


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
    whole = (spec.dataset.samples or 0) * (spec.config.epochs or 1)
    return min(counts, default=None), max(results.total_samples or 0, whole) or None


def _scores(log: _Log) -> Iterator[Score]:
    completed, total = _samples(log)
    for scorer in _scorers(log.results or _Results()):
        metrics = scorer.metrics
        stderr = next((metrics[name].value for name in _STANDARD_ERRORS if name in metrics), None)
        for name in metrics.keys() - _STANDARD_ERRORS:
            if name.endswith("_stderr"):
                continue
            own = metrics.get(f"{name}_stderr")
            yield Score(
                task=log.eval.task,
                metric=name,
                variant="/".join(filter(None, (scorer.name, scorer.reducer))) or None,
                value=metrics[name].value,
                stderr=own.value if own else stderr if name in _MEANS else None,
                higher_is_better=True if name == "accuracy" else None,
                completed=completed,
                total=total,
            )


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
