"""`models:/NAME/VERSION` or `models:/NAME@ALIAS`: a version in MLflow's model registry.

MLflow's client finds and lists the files, but cannot stream them. So they are read from S3, from
the local disk or through the registry's server, whichever holds them.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.disk.paths import os_errors
from attest.disk.reading import open_regular
from attest.sources.documents import PAGES
from attest.sources.failures import TIMEOUT, Refusal, Service, WebPage, causes, changed, in_transit
from attest.sources.remote import RELEASES, Chunks, Remote, checked, limited, malformed
from attest.sources.retries import mlflow_defaults
from attest.sources.streams import CHUNK, Downloads, Get, Reply

PAGE = 1000

_URL = re.compile(r"models:/([^/@:]+)(?:(?:/([0-9]+|latest)|@([\w-]+))(?:/(.*))?|/?)", re.DOTALL)
_FORMS = "models:/NAME/VERSION[/PATH] or models:/NAME@ALIAS[/PATH]"

T = TypeVar("T")


# Requests are retried here, by the policy for all stores, and so not by the client.
_defaults = partial(mlflow_defaults, retries=0, timeout=TIMEOUT)

with _defaults():
    import mlflow
    import requests
    from mlflow.exceptions import MlflowException, RestException
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.store.artifact.http_artifact_repo import HttpArtifactRepository
    from mlflow.store.artifact.runs_artifact_repo import RunsArtifactRepository
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request
    from mlflow.utils.uri import is_local_uri
    from urllib3.exceptions import HTTPError, ResponseError


def _explain(error: Exception) -> Exception | None:
    for cause in causes(error):
        if isinstance(cause, requests.HTTPError) and cause.response is not None:
            return Refusal(cause.response.status_code, cause.response.headers)
        if isinstance(cause, ResponseError) and (status := re.search(r"\d{3}", str(cause))):
            return Refusal(int(status[0]))
        if isinstance(cause, json.JSONDecodeError) and cause.doc.lstrip().startswith("<"):
            return WebPage()
    if re.search(r"not in a valid JSON format.{0,40}'\s*<", str(error)):  # It keeps no cause here.
        return WebPage()
    if isinstance(error, MlflowException):
        code = error.get_http_status_code()
        # 500 is also the client's default for errors of its own.
        if code != 500 or isinstance(error, RestException):
            return Refusal(code)
    return in_transit(error, HTTPError)


_MLFLOW = Service(
    _explain, "The registry and its credentials come from the MLFLOW_TRACKING_* variables."
)


def _ask(what: str, method: Callable[..., T], *args: object, **named: object) -> T:
    return _MLFLOW.call(what, _defaults()(partial(method, *args, **named)))


def _parse(url: str) -> tuple[str, str | None, str | None, str]:
    parts = _URL.fullmatch(url)
    if not parts:
        raise malformed(_FORMS)
    return parts[1], parts[2], parts[3], parts[4] or ""


def _registry(url: str) -> tuple[Any, str]:
    uri = _ask(url, mlflow.get_registry_uri)
    # The client would create a local store that is not there.
    local = re.fullmatch(r"sqlite:///([^?]*).*|file:(?://)?(.*)|(?!databricks)([^:]*)", uri)
    if local and not os.path.exists(unquote(local[local.lastindex or 0])):
        raise InputError(
            f"Cannot read {url}: there is no model registry at {local[local.lastindex or 0]}.",
            "Set MLFLOW_TRACKING_URI to the registry's address.",
        )
    return _ask(url, mlflow.MlflowClient), uri


def connect(url: str) -> Remote:
    """The files of a registered model, at the version that the URL names now."""
    name, version, alias, inside = _parse(url)
    if not (version or alias):
        raise malformed(_FORMS)
    client, registry = _registry(url)
    if alias:
        version = _ask(url, client.get_model_version_by_alias, name, alias).version
    elif version == "latest":
        version = str(max(_versions(client, url, name), default=1))
    url = f"models:/{name}/{version}"
    place = _ask(url, client.get_model_version_download_uri, name, version)
    if place.startswith("runs:/"):
        place = _ask(url, RunsArtifactRepository.get_underlying_uri, place)
    # Databricks and Unity Catalog name a bucket that only their own short-lived credentials open.
    if place.startswith("s3://") and not registry.startswith(("databricks", "uc:")):
        with needs("A model that MLflow keeps in S3", "stores"):
            from attest.sources import s3

        there = s3.connect(place, os.environ.get("MLFLOW_S3_ENDPOINT_URL"))
        lone = next(iter(there.files)) if there.shape == "file" else ""
        return Remote(url, "folder", there.files, there.fetch, there.markers).at(inside or lone)
    is_local = _ask(url, is_local_uri, place, is_tracking_or_registry_uri=False)
    if not is_local and not registry.startswith(("http://", "https://")):
        raise InputError(
            f"{url} is kept where attest cannot stream it from.",
            f"Run `mlflow artifacts download -u {url} -d DIR`, and give attest the folder.",
        )
    repository: Any = _ask(url, get_artifact_repository, place)
    files = checked(url, _walk(repository, url))

    def get(path: str, headers: dict[str, str]) -> AbstractContextManager[Reply]:
        if is_local:
            return _from_disk(os.path.join(repository.artifact_dir, path), headers)
        if isinstance(repository, HttpArtifactRepository):
            return _from_server(repository.artifact_uri, "/" + quote(path), headers)
        query = urlencode({"name": name, "version": version, "path": path})
        return _from_server(registry, f"/model-versions/get-artifact?{query}", headers)

    # A server that fetches from a bucket makes up a new ETag for each answer.
    etag = partial(_etag, get, min(files, key=files.__getitem__), {})
    first = _MLFLOW.call(url, etag)
    if first and first == _MLFLOW.call(url, etag):
        downloads = Downloads(_MLFLOW, partial(_watched, get, url), {})
    else:
        downloads = Downloads(_MLFLOW, get, reread=True)

    def fetch(path: str, start: int, stop: int) -> Chunks:
        return downloads.chunks(path, f"{url}/{path}", files[path], start, stop)

    return Remote(url, "folder", files, fetch).at(inside)


def _walk(repository: Any, url: str) -> Iterator[tuple[str, int]]:
    folders = [""]
    for folder in limited(url, folders, PAGES, "folders"):
        limits.check_count(url, folder.count("/"), limits.MODEL_DEPTH, "nested folders")
        for entry in _ask(url, repository.list_artifacts, folder or None):
            if entry.is_dir:
                folders.append(entry.path)
            else:
                yield entry.path, entry.file_size or 0


def _etag(get: Get, path: str, headers: dict[str, str]) -> str | None:
    with get(path, headers) as reply:
        if reply.status not in (200, 206):
            raise Refusal(reply.status, reply.headers)
        return reply.headers.get("etag")


@contextmanager
def _watched(get: Get, url: str, path: str, headers: dict[str, str]) -> Iterator[Reply]:
    """A file on a disk can be overwritten in the middle of an answer, so look again after it."""
    with get(path, headers) as reply:
        yield reply
    is_empty = reply.headers.get("content-length") == "0"
    if not is_empty and _etag(get, path, {"Range": "bytes=0-0"}) != reply.headers.get("etag"):
        raise changed(f"{url}/{path}")


@contextmanager
def _from_server(server: str, endpoint: str, headers: dict[str, str]) -> Iterator[Reply]:
    with http_request(
        get_default_host_creds(server),
        endpoint,
        "GET",
        extra_headers={"Accept-Encoding": "identity", **headers},
        max_retries=0,
        raise_on_status=False,
        timeout=TIMEOUT,
        stream=True,
    ) as answer:
        yield Reply(answer.status_code, answer.headers, answer.raw.stream(CHUNK, False))


@contextmanager
def _from_disk(path: str, headers: dict[str, str]) -> Iterator[Reply]:
    with os_errors("read", path), open_regular(path) as file:
        status = os.fstat(file.fileno())
        start = file.seek(int(headers.get("Range", "=0-").split("=")[1].split("-")[0]))
        about = {
            "etag": f"{status.st_ino}-{status.st_mtime_ns}",
            "content-range": f"bytes {start}-{max(status.st_size - 1, 0)}/{status.st_size}",
        }
        yield Reply(206, about, iter(partial(file.read, CHUNK), b""))


def _versions(client: Any, url: str, name: str) -> Iterator[int]:
    _ask(url, client.get_registered_model, name)
    query, token = f'name = "{name}"' if "'" in name else f"name = '{name}'", None
    for _ in limited(url, range(PAGES + 1), PAGES, "pages"):
        page = _ask(url, client.search_model_versions, query, PAGE, page_token=token)
        yield from (int(entry.version) for entry in page if entry.name == name)
        if not (token := page.token):
            return


def releases(url: str) -> list[str]:
    """The URL of each version that the URL covers."""
    name, version, alias, _ = _parse(url)
    if version or alias:
        return [url]
    versions = limited(url, _versions(_registry(url)[0], url, name), RELEASES, "versions")
    return [f"models:/{name}/{version}" for version in sorted(versions)]
