"""An MLflow run as one file, from its folder or from `runs:/ID`. Both give the same bytes."""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

import yaml
from pydantic import field_validator

from attest.core.common import limits
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.core.common.text import decode, shorten
from attest.disk.paths import os_errors
from attest.disk.reading import read_bytes
from attest.readers.credentials import hide
from attest.readers.logged_names import is_bookkeeping
from attest.readers.mlflow_series import Row, Series, finite, rows_in, series_of
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, parse_shape
from attest.sources.retries import mlflow_defaults

KEY = "mlflow_run"
#: Metrics or parameters of an MLflow run
MOST_NAMES = 100_000
RUN_ID = re.compile("[0-9a-f]{32}")

_META = "meta.yaml"
_STATUSES = {"1": "RUNNING", "2": "SCHEDULED", "3": "FINISHED", "4": "FAILED", "5": "KILLED"}
_CLUTTER = (".ds_store", "thumbs.db", "desktop.ini")
_MODEL_ID = re.compile(r"m-\w+")
# The rows that MLflow files under logged models, by metric and then by model.
_Filed = dict[str, dict[str, list[Row]]]
_Shape = TypeVar("_Shape", bound=Shape)

_CHECK = "Check the run's ID, and that MLFLOW_TRACKING_URI names its store and can be reached."


class Dataset(Shape):
    """An input of a run. `context` is what MLflow was told it is for, such as `training`."""

    name: str
    digest: str
    context: str = ""


class MlflowRun(Shape):
    """What is kept of a run. Its artifacts, tags and paths are left out as large or private."""

    run_id: str | None = None
    name: str | None = None
    status: str | None = None
    deleted: bool = False
    # Milliseconds since 1970.
    start_time: int | None = None
    end_time: int | None = None
    metrics: dict[str, float | None]
    params: dict[str, str] = {}
    datasets: list[Dataset] = []
    # The ids of the logged models that it made or used.
    models: list[str] = []
    # By metric. Each stands in place of that metric's last value.
    series: dict[str, list[Series]] = {}

    @field_validator("metrics")
    @classmethod
    def _finite(cls, metrics: dict[str, float | None]) -> dict[str, float | None]:
        return {name: finite(value) for name, value in metrics.items()}

    def with_series(self, series: dict[str, list[Series]]) -> Self:
        """The run with those of its metrics' series that tell more than the last value does."""
        several = len(self.datasets) > 1 or len(set(self.models)) > 1
        telling = {
            name: own
            for name, own in series.items()
            if len(own) > 1 or any(found.dataset or (found.overwrote and several) for found in own)
        }
        return self.model_copy(update={"series": telling})

    @classmethod
    def of(cls, source: ReportFile) -> Self:
        """The run in a file that `to_bytes` wrote."""
        return parse_shape(cls, source.json[KEY], source.name, "MLflow")

    def to_bytes(self) -> bytes:
        """The run as JSON, sorted so that the same run always gives the same bytes."""
        fields = self.model_dump(exclude=None if self.series else {"series"})
        fields["datasets"].sort(key=lambda dataset: [*dataset.values()])
        fields["models"] = sorted(set(self.models))
        return json.dumps({KEY: fields}, indent=2, sort_keys=True).encode() + b"\n"


class _Info(Shape):
    run_id: str | None = None
    run_uuid: str | None = None
    run_name: str | None = None
    status: int | str | None = None
    lifecycle_stage: str | None = None
    start_time: int | None = None
    end_time: int | None = None


class _Model(Shape):
    name: str | None = None


class _Link(Shape):
    source_type: str
    source_id: str
    tags: dict[str, str] = {}


def _meta_keys(folder: Path) -> set[str]:
    """The top-level keys in a folder's meta.yaml. Empty if it has none that can be read."""
    try:
        return set(re.findall(r"(?m)^(\w+):", ReportFile(folder / _META).head_text))
    except InputError:
        return set()


def is_run(folder: Path) -> bool:
    """Whether this is a run's folder in MLflow's file store."""
    by_name = RUN_ID.fullmatch(folder.name) and os.path.isdir(folder / "metrics")
    keys = _meta_keys(folder)
    return bool(by_name or ("lifecycle_stage" in keys and keys & {"run_id", "run_uuid"}))


def _is_experiment(folder: Path) -> bool:
    keys = _meta_keys(folder)
    return {"artifact_location", "experiment_id"} <= keys and "model_id" not in keys


def without_bookkeeping(folder: Path, entries: list[Path]) -> list[Path]:
    """A folder's entries, less what MLflow's store keeps beside its runs."""
    if _is_experiment(folder):
        own: tuple[str, ...] = (_META, "models", "datasets", "traces", "tags")
    else:
        in_store = (folder / "models").is_dir() and any(map(_is_experiment, entries))
        own = ("models",) if in_store else ()
    return [entry for entry in entries if entry.name not in own]


def is_uri(path: Path) -> bool:
    """Whether the path is a `runs:/ID` address, which attest.toml may have joined to a folder."""
    return "runs:" in path.parts and not os.path.lexists(path)


def named_run(path: Path) -> Path:
    """The run's folder, if `path` is its meta.yaml or one of its metrics. Otherwise `path`."""
    if path.is_file():
        place = path.absolute()
        holders = [folder.parent for folder in place.parents if folder.name == "metrics"]
        return next(filter(is_run, [place.parent] if path.name == _META else holders), path)
    if {"model_id", "source_run_id"} <= _meta_keys(path):
        raise InputError(
            f"{path} is a model that MLflow logged, and does not say whether its run finished.",
            f"Name the run's folder, or runs:/ID. The ID is source_run_id in {path / _META}.",
        )
    return path


def read_folder(folder: Path) -> MlflowRun:
    """The run in a folder of MLflow's file store. This needs no MLflow client."""
    info = _yaml(_Info, folder) if (folder / _META).exists() else _Info()
    experiment = folder.resolve().parent
    status = None if info.status is None else str(info.status)
    links = [
        _yaml(_Link, meta.parent)
        for side in ("inputs", "outputs")
        for name, meta in _named_files(folder / side)
        if meta.name == _META
    ]
    run_id = info.run_id or info.run_uuid
    models = [link.source_id for link in links if link.source_type != "DATASET"]
    # Models and data sets are kept with the experiment, so a run that was copied alone lacks them.
    places = [experiment / "models" / model for model in set(models) if _MODEL_ID.fullmatch(model)]
    places = [place for place in places if (place / _META).exists()]
    labels = _labels({place.name: _yaml(_Model, place).name for place in places})
    filed: _Filed = defaultdict(dict)
    for place in places:
        for name, path in _named_files(place / "metrics"):
            filed[name][labels[place.name]] = list(rows_in(ReportFile(path), run_id or ""))
    metrics, series = {}, {}
    for name, path in _named_files(folder / "metrics"):
        rows = list(rows_in(ReportFile(path)))
        metrics[name] = max(rows, key=lambda row: row.order).value if rows else None
        series[name] = [] if is_bookkeeping(name) else series_of(rows, filed[name])
    return MlflowRun(
        run_id=run_id,
        name=info.run_name or None,
        status=_STATUSES.get(status or "", status),
        deleted=info.lifecycle_stage == "deleted" or experiment.parent.name == ".trash",
        start_time=info.start_time or None,
        end_time=info.end_time or None,
        metrics=metrics,
        params=_parameters(folder / "params"),
        datasets=list(_datasets(experiment, links, series)),
        models=models,
    ).with_series(series)


def _datasets(
    experiment: Path, links: list[_Link], series: dict[str, list[Series]]
) -> Iterator[Dataset]:
    # A link names a data set by the MD5 of its name and digest, which a metric's rows may give.
    named = {
        hashlib.md5(
            "".join(found.dataset).encode(), usedforsecurity=False
        ).hexdigest(): found.dataset
        for own in series.values()
        for found in own
        if found.dataset
    }
    for link in links:
        if link.source_type == "DATASET" and link.source_id.isalnum():
            context = link.tags.get("mlflow.data.context", "")
            if (place := experiment / "datasets" / link.source_id).is_dir():
                yield _yaml(Dataset, place).model_copy(update={"context": context})
            elif link.source_id in named:
                name, digest = named[link.source_id]
                yield Dataset(name=name, digest=digest, context=context)


def _labels(names: dict[str, str | None]) -> dict[str, str]:
    """What to call each logged model, by its id: its name, unless another has that name too."""
    uses = Counter(names.values())
    return {model: name if name and uses[name] == 1 else model for model, name in names.items()}


def _parameters(top: Path) -> dict[str, str]:
    found, size = {}, 0
    for name, path in _named_files(top):
        found[name] = decode(read_bytes(path, limits.SETTINGS_BYTES), str(path))
        size += len(found[name])
        limits.check_size(str(top), size, limits.RECORD_BYTES)
    return found


def _named_files(top: Path) -> Iterator[tuple[str, Path]]:
    """The files below `top`, by name. MLflow stores a name with slashes as a path."""
    paths = (path for path in top.rglob("*") if not path.is_dir())
    for count, path in enumerate(paths, 1):
        limits.check_count(str(top), count, MOST_NAMES, "files")
        if path.name.lower() not in _CLUTTER and not path.name.startswith("._"):
            yield encodable(path.relative_to(top).as_posix()), path


def _yaml(shape: type[_Shape], folder: Path) -> _Shape:
    name = str(folder / _META)
    try:
        fields = yaml.safe_load(decode(read_bytes(name, limits.SETTINGS_BYTES), name))
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(
            f"{name} is not valid YAML.", "Copy it again as MLflow wrote it."
        ) from None
    return parse_shape(shape, fields, name, "MLflow")


def fetch(run_id: str) -> MlflowRun:
    """The run with this ID, from the store that the user's tracking URI names."""
    name = f"runs:/{shorten(run_id, 80)}"
    if not RUN_ID.fullmatch(run_id):
        raise InputError(
            f"{name} is not a run.", "Write runs:/ and the run's 32-character ID alone."
        )
    with mlflow_defaults(retries=2, timeout=30):
        with needs(name, "mlflow"):
            import mlflow
        uri = mlflow.get_tracking_uri()
        failed = f"Cannot read {name} from {hide(uri, eager=True)}"
        # The client would create a local store that is not there.
        if uri.startswith("sqlite:///"):
            if not os.path.isfile(unquote(uri.removeprefix("sqlite:///").partition("?")[0])):
                raise InputError(f"{failed}: there is no such database.", _CHECK)
        elif uri.startswith("file:") or (":" not in uri and uri != "databricks"):
            store = Path(unquote(urlsplit(uri).path) if uri.startswith("file:") else uri)
            with os_errors("read", store):
                for folder in store.glob(f"*/{run_id}"):
                    return read_folder(folder)
            raise InputError(f"{failed}: there is no such run.", _CHECK)
        try:
            return _from_client(mlflow.MlflowClient(uri), run_id)
        except Exception as error:  # Each store, driver and plugin has errors of its own.
            cause = shorten(hide(" ".join(str(error).split()), eager=True)).rstrip(".")
            raise InputError(f"{failed}: {cause}.", _CHECK) from None


def _from_client(client: Any, run_id: str) -> MlflowRun:
    run = client.get_run(run_id)
    info, inputs = run.info, run.inputs
    models = [*(inputs.model_inputs or ()), *(run.outputs.model_outputs if run.outputs else ())]
    ids = [model.model_id for model in models]
    # With neither, a metric has one series, and its history need not be fetched.
    series = _fetch_series(client, run, ids) if ids or inputs.dataset_inputs else {}
    return MlflowRun(
        run_id=info.run_id,
        name=info.run_name or None,
        status=info.status,
        deleted=info.lifecycle_stage == "deleted",
        start_time=info.start_time or None,
        end_time=info.end_time or None,
        metrics=run.data.metrics,
        params=run.data.params,
        datasets=[
            Dataset(
                name=used.dataset.name,
                digest=used.dataset.digest,
                context={tag.key: tag.value for tag in used.tags}.get("mlflow.data.context", ""),
            )
            for used in inputs.dataset_inputs
        ],
        models=ids,
    ).with_series(series)


def _fetch_series(client: Any, run: Any, ids: list[str]) -> dict[str, list[Series]]:
    models = list(_logged_models(client, set(ids)))
    labels = _labels({model.model_id: model.name for model in models})
    filed: _Filed = defaultdict(lambda: defaultdict(list))
    for model in models:
        for metric in model.metrics or ():
            if metric.run_id == run.info.run_id:
                filed[metric.key][labels[model.model_id]].append(Row.of(metric))
    return {
        name: series_of(map(Row.of, client.get_metric_history(run.info.run_id, name)), filed[name])
        for name in run.data.metrics
        if not is_bookkeeping(name)
    }


def _logged_models(client: Any, ids: set[str]) -> Iterator[Any]:
    for model in ids:
        try:
            yield client.get_logged_model(model)
        except Exception as error:
            # The values of a model that was deleted are still among the run's.
            if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
                raise
