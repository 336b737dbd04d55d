"""An MLflow run's last values. The run is first made into one file, which a passport keeps."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.disk.paths import os_errors
from attest.readers import logged_names as names
from attest.readers.credentials import hide, without_secret
from attest.readers.mlflow_runs import KEY, MlflowRun, fetch, is_run, is_uri, read_folder
from attest.readers.mlflow_series import DataId, Series, rows_in, series_of
from attest.readers.report_file import ReportFile
from attest.readers.shapes import moment

_METRIC_FILE = re.compile(r"1\d{12} (?:[-+\d.e]+|nan|-?inf)(?: -?\d+(?: .+)?)?$", re.MULTILINE)
_SEED = re.compile(r"(?:^|[_./])(?:seed|random_state)$")
# A context or a name for training data. `evaluate` gives its metric_prefix, such as `train_`.
_TRAINING = re.compile(
    r"(?:(?!(?:pre|post)[_ -])[^\W_]+[_ -])*train(?:ing)?[_ -]?(?:set|data|dataset|split|df)?",
    re.IGNORECASE,
)


class _Logged(NamedTuple):
    """One series under its logged name, and the metric and group that the name stands for."""

    name: str
    metric: str
    group: str | None
    series: Series


def run_source(path: Path) -> ReportFile | None:
    """The run at a folder or a `runs:/ID` address, as one file. None if `path` is not a run."""
    if is_uri(path):
        return ReportFile(
            path, fetch("/".join(path.parts[path.parts.index("runs:") + 1 :])).to_bytes()
        )
    with os_errors("read", path):
        return ReportFile(path, read_folder(path).to_bytes()) if is_run(path) else None


def is_whole_run(source: ReportFile) -> bool:
    """Whether it is the one file that attest makes of a run."""
    return re.match(rf'\s*\{{\s*"{KEY}"\s*:', source.head_text) is not None


def claims(source: ReportFile) -> bool:
    """Whether it is a whole run, or the file of a single metric from a run's folder."""
    return is_whole_run(source) or _METRIC_FILE.match(source.head_text) is not None


def read(source: ReportFile) -> Evaluation:
    """The last value of each metric, data set and model that is not training's own."""
    if is_whole_run(source):
        run = MlflowRun.of(source)
    else:
        name = encodable(source.path.name)
        run = MlflowRun(metrics={name: None}, series={name: series_of(rows_in(source), {})})
    logged = list(_held_out(run))
    scores = tuple(_scores(run, logged))
    params = {key: without_secret(setting_name(key), text) for key, text in run.params.items()}
    about = {"id": run.run_id, "name": run.name, "models": ", ".join(run.models)}
    time = run.end_time or run.start_time
    try:
        created = moment(time // 1000 if time else None)
    except (ValueError, OverflowError):
        raise InputError(
            f"{source.name} is dated {time}, which is no time.", "Copy it again as MLflow wrote it."
        ) from None
    return Evaluation(
        producer="mlflow",
        created=created,
        scores=scores,
        problems=tuple(_problems(run, logged, scores)),
        seeds={key: text for key, text in params.items() if _SEED.search(key) and text != "None"},
        # A setting whose name begins with `run` may differ from the baseline's without a warning.
        settings={f"run {key}": hide(text) for key, text in about.items() if text}
        | {f"run parameter {key}": text for key, text in params.items()},
    )


def setting_name(parameter: str) -> str:
    """A parameter's name as the search for secrets takes it."""
    return re.sub("[/:]", ".", parameter).replace(" ", "_")


def _held_out(run: MlflowRun) -> Iterator[_Logged]:
    """Every series that is neither bookkeeping nor measured on the training data."""
    meant, contexts = names.with_groups(run.metrics), _contexts(run)
    for name, value in sorted(run.metrics.items()):
        metric, group = meant[name]
        if names.is_bookkeeping(metric) or names.is_training(metric, run.metrics):
            continue
        for series in run.series.get(name) or [Series(value=value)]:
            data = series.dataset
            if names.split_of(metric) or not (data and _is_training(data, contexts[data])):
                yield _Logged(name, metric, group, series)


def _contexts(run: MlflowRun) -> dict[DataId, set[str]]:
    """What each of the run's data sets is declared to be for."""
    found: dict[DataId, set[str]] = defaultdict(set)
    for dataset in run.datasets:
        found[dataset.name, dataset.digest] |= {dataset.context} - {""}
    return found


def _is_training(data: DataId, contexts: set[str]) -> bool:
    """Whether a data set is declared as training data or, if not declared at all, named as such."""
    return any(
        _TRAINING.fullmatch(word) and not names.split_of(word) for word in contexts or data[:1]
    )


def _is_unclear(run: MlflowRun, found: _Logged) -> bool:
    """Whether its last value may have hidden that of another data set or model."""
    series = found.series
    if not series.overwrote:
        return False
    split = names.split_of(found.metric)
    datasets = _fitting(run, split) if split else _contexts(run)
    return (series.dataset is None and len(datasets) > 1) or (
        series.model is None and len(set(run.models)) > 1
    )


def _scores(run: MlflowRun, logged: list[_Logged]) -> Iterator[Score]:
    counts: dict[tuple[str | None, str | None], list[Series]] = defaultdict(list)
    values = []
    for found in logged:
        value = found.series.value
        if names.is_count(found.metric) and value is not None and value >= 0 and value.is_integer():
            counts[names.split_of(found.metric), found.group].append(found.series)
        else:
            values.append(found)
    uses = Counter(found.name for found in values)
    divided: dict[str, list[Series]] = {f.metric: [] for f in values if uses[f.name] > 1}
    for found in values:
        divided.get(found.metric, []).append(found.series)
    variants = {metric: _variants(own) for metric, own in divided.items()}
    for found in values:
        _, metric, group, series = found
        split = names.split_of(metric)
        count = _count(series, counts[split, group], is_alone=metric not in divided)
        fitting = [series.dataset] if series.dataset else _fitting(run, split)
        yield Score(
            task="mlflow",
            metric=metric,
            variant=variants.get(metric, {}).get((series.model, series.dataset)),
            value=None if _is_unclear(run, found) else series.value,
            group=group,
            completed=count,
            total=count,
            dataset=hide(_in_full(fitting[0])) if len(fitting) == 1 else None,
        )


def _variants(series: list[Series]) -> dict[tuple[str | None, DataId | None], str | None]:
    """What tells one metric's series apart: the model, the data set, or both."""
    models = {found.model for found in series}
    datasets = {found.dataset for found in series}
    uses = Counter(data[0] for data in datasets if data)
    variants = {}
    for model, data in ((found.model, found.dataset) for found in series):
        name = data and (data[0] if uses[data[0]] == 1 else _in_full(data))
        parts = (model if len(models) > 1 else None, name if len(datasets) > 1 else None)
        variants[model, data] = hide(", ".join(filter(None, parts))) or None
    return variants


def _count(series: Series, counts: list[Series], is_alone: bool) -> int | None:
    """The number of samples behind a score, if the counts that could be its own agree."""
    own = [count for count in counts if count.dataset == series.dataset]
    if not own and is_alone:
        own = [count for count in counts if None in (count.dataset, series.dataset)]
    sizes = {count.value for count in [c for c in own if c.model == series.model] or own}
    return int(sizes.pop() or 0) if len(sizes) == 1 else None


def _fitting(run: MlflowRun, split: str | None) -> list[DataId]:
    """The inputs that a value which names no data set may have been measured on."""
    contexts = _contexts(run)
    own = [data for data, said in contexts.items() if split and split in map(names.split_of, said)]
    return own or [data for data, said in contexts.items() if not _is_training(data, said)]


def _in_full(data: DataId) -> str:
    return f"{data[0]} ({data[1]})"


def _problems(run: MlflowRun, logged: list[_Logged], scores: tuple[Score, ...]) -> Iterator[str]:
    if run.status is None:
        yield "Nothing shows that the run finished. Pass its whole folder, with meta.yaml."
    elif run.status != "FINISHED":
        yield f"The run's status is {run.status}, not FINISHED."
    if run.deleted:
        yield "The run was deleted."
    if unclear := sorted({found.name for found in logged if _is_unclear(run, found)}):
        yield (
            f"Several values were logged at one step for {some(unclear, 3)}, with nothing to show "
            "which data set or model each is of. Log each under its own name, or with model_id."
        )
    if run.metrics and not scores:
        yield "The run logged only training's own numbers, and nothing on held-out data."
