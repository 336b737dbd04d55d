"""An MLflow run's last values. The run is first made into one file, which a passport keeps."""

import re
from collections.abc import Iterator
from pathlib import Path

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.disk.paths import os_errors
from attest.readers import logged_names as names
from attest.readers.credentials import hide, without_secret
from attest.readers.mlflow_runs import (
    KEY,
    MlflowRun,
    fetch,
    is_run,
    is_uri,
    last_value,
    read_folder,
)
from attest.readers.report_file import ReportFile
from attest.readers.shapes import moment

_METRIC_FILE = re.compile(r"1\d{12} (?:[-+\d.e]+|nan|-?inf)(?: -?\d+(?: .+)?)?$", re.MULTILINE)
_SEED = re.compile(r"(?:^|[_./])(?:seed|random_state)$")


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
    """The last value of each metric that is not training's own, with the run's parameters."""
    if is_whole_run(source):
        run = MlflowRun.of(source)
    else:
        run = MlflowRun(metrics={encodable(source.path.name): last_value(source)})
    scores = tuple(_scores(run))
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
        problems=tuple(_problems(run, scores)),
        seeds={key: text for key, text in params.items() if _SEED.search(key) and text != "None"},
        # A setting whose name begins with `run` may differ from the baseline's without a warning.
        settings={f"run {key}": hide(text) for key, text in about.items() if text}
        | {f"run parameter {key}": text for key, text in params.items()},
    )


def setting_name(parameter: str) -> str:
    """A parameter's name as the search for secrets takes it."""
    return re.sub("[/:]", ".", parameter).replace(" ", "_")


def _scores(run: MlflowRun) -> Iterator[Score]:
    values, counts, meant = [], {}, names.with_groups(run.metrics)
    for name, value in sorted(run.metrics.items()):
        metric, group = meant[name]
        if names.is_bookkeeping(metric) or names.is_training(metric, run.metrics):
            continue
        if names.is_count(metric) and value is not None and value >= 0 and value.is_integer():
            counts[names.split_of(metric), group] = int(value)
        else:
            values.append((metric, group, value))
    for metric, group, value in values:
        split = names.split_of(metric)
        count = counts.get((split, group))
        yield Score(
            task="mlflow",
            metric=metric,
            value=value,
            group=group,
            completed=count,
            total=count,
            dataset=_dataset(run, split),
        )


def _dataset(run: MlflowRun, split: str | None) -> str | None:
    """The data set behind a score, if only one input fits. A last value does not name it."""
    inputs = {(f"{dataset.name} ({dataset.digest})", dataset.context) for dataset in run.datasets}
    trained = {name for name, context in inputs if names.is_training(context, ())}
    own = {name for name, context in inputs if split and names.split_of(context) == split}
    found = own or {name for name, _ in inputs} - trained
    return hide(found.pop()) if len(found) == 1 else None


def _problems(run: MlflowRun, scores: tuple[Score, ...]) -> Iterator[str]:
    if run.status is None:
        yield "Nothing shows that the run finished. Pass its whole folder, with meta.yaml."
    elif run.status != "FINISHED":
        yield f"The run's status is {run.status}, not FINISHED."
    if run.deleted:
        yield "The run was deleted."
    if run.metrics and not scores:
        yield "The run logged only training's own numbers, and nothing on held-out data."
