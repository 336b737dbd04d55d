"""`runs:/ID`, from the store that the user's tracking URI names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.core.common.optional import install_hint
from attest.core.common.text import shorten
from attest.disk.paths import os_errors
from attest.readers.credentials import hide
from attest.readers.mlflow_runs import RUN_ID, Dataset, MlflowRun, read_folder

# Left alone, the client reports to its makers, and retries a dead server for minutes.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_CHECK = "Check the run's ID, and that MLFLOW_TRACKING_URI names its store and can be reached."


def fetch(run_id: str) -> MlflowRun:
    name = f"runs:/{shorten(run_id, 80)}"
    if not RUN_ID.fullmatch(run_id):
        raise InputError(
            f"{name} is not a run.", "Write runs:/ and the run's 32-character ID alone."
        )
    with _defaults():
        try:
            import mlflow
        except ImportError:
            raise InputError(
                f"{name} needs MLflow's client, which is not installed.",
                install_hint("mlflow"),
                MISSING_DEPENDENCY,
            ) from None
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
            return _kept(mlflow.MlflowClient(uri).get_run(run_id))
        except Exception as error:  # Each store, driver and plugin has errors of its own.
            cause = shorten(hide(" ".join(str(error).split()), eager=True)).rstrip(".")
            raise InputError(f"{failed}: {cause}.", _CHECK) from None


@contextmanager
def _defaults() -> Iterator[None]:
    unset = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


def _kept(run: Any) -> MlflowRun:
    info, inputs = run.info, run.inputs
    models = [*(inputs.model_inputs or ()), *(run.outputs.model_outputs if run.outputs else ())]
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
                name=one.dataset.name,
                digest=one.dataset.digest,
                context={tag.key: tag.value for tag in one.tags}.get("mlflow.data.context", ""),
            )
            for one in inputs.dataset_inputs
        ],
        models=[model.model_id for model in models],
    )
