"""`oci://HOST/REPOSITORY[:TAG][@DIGEST][/PATH]`: an artifact in a registry, pinned to its manifest.

oras finds the credentials and fetches tokens. Its requests are not used: they have no timeout, and
keep a token that has expired.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import requests
from oras.auth import get_auth_backend
from oras.container import Container
from pydantic import BaseModel, Field, TypeAdapter, model_validator
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError

from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode
from attest.sources import documents
from attest.sources.failures import TIMEOUT, Refusal, Service, in_transit
from attest.sources.oci_layers import Archives
from attest.sources.remote import RELEASES, Chunks, Remote, bad_name, checked, limited, malformed
from attest.sources.streams import CHUNK, Downloads, Reply

PAGE = 1000

_TAG, _DIGEST = r"\w[\w.-]{0,127}", r"sha256:[0-9a-f]{64}"
_URL = re.compile(
    rf"oci://([\w.-]+(?::\d+)?)((?:/[a-z0-9][\w.-]*)+)(?::({_TAG}))?(?:@({_DIGEST}))?(?:/(.*))?",
    re.ASCII | re.DOTALL,
)
_FORMS = "oci://HOST/REPOSITORY:TAG[/PATH] or oci://HOST/REPOSITORY@sha256:DIGEST[/PATH]"
_MANIFESTS = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
)
_GZIP_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
_TITLE = "org.opencontainers.image.title"
_PATHS = ("org.cncf.model.filepath", "org.cnai.model.filepath")
_MODELPACK_TAR = re.compile(r"application/vnd\.(?:cncf|cnai)\.model\..*\.(tar(?:\+gzip|\+zstd)?)")

_REGISTRY = Service(
    lambda error: in_transit(error, HTTPError),
    "Credentials come from `docker login` or `oras login`.",
)


class _Plain(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _one_spelling(cls, data: Any) -> Any:
        """Refuse a known key in another case: Go ignores case, so oras would read `Layers`."""
        known = {field.alias or name for name, field in cls.model_fields.items()}
        folded = {key.casefold() for key in known}
        if isinstance(data, dict) and any(key.casefold() in folded for key in data.keys() - known):
            raise ValueError
        return data


class _Layer(_Plain):
    media_type: str = Field("", alias="mediaType")
    digest: str = Field(pattern=r"^[a-z0-9]+:[0-9a-f]+$")
    size: int = Field(ge=0)
    annotations: dict[str, str] = {}


class _Manifest(_Plain):
    config: _Layer | None = None
    layers: list[_Layer] = []
    manifests: list[Any] = []


class _Tags(BaseModel):
    tags: list[str] | None


_MANIFEST, _TAGS = TypeAdapter(_Manifest), TypeAdapter(_Tags)


class _Transport(HTTPAdapter):
    """Adds a timeout to our requests, and to those that oras makes to the token service."""

    def send(self, request: Any, *args: Any, **named: Any) -> requests.Response:
        answer = super().send(request, *args, **{**named, "timeout": TIMEOUT})
        if answer.status_code == 429 or answer.status_code >= 500:
            answer.close()
            raise Refusal(answer.status_code, answer.headers)
        return answer


class _Repository:
    def __init__(self, url: str) -> None:
        parts = _URL.fullmatch(url)
        # Only a tag or a digest shows where the repository's name ends and a path begins.
        if not parts or (parts[5] and not (parts[3] or parts[4])):
            raise malformed(_FORMS)
        self._host, path, self.tag, self.digest, self.inside = parts.groups("")
        self.url = f"oci://{self._host}{path}"
        server = self._host
        if server == "docker.io":
            server, self._host = "registry-1.docker.io", "https://index.docker.io/v1/"
        self._plain = server.partition(":")[0] in ("localhost", "127.0.0.1")
        self._base = f"{'http' if self._plain else 'https'}://{server}/v2{path}"
        self._session, self._login = requests.Session(), dict[str, str]()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, _Transport(pool_maxsize=32))

    @contextmanager
    def get(self, path: str, headers: dict[str, str]) -> Iterator[Reply]:
        headers = {"Accept-Encoding": "identity", **headers}
        ask = partial(self._session.get, self._base + path, stream=True)
        answer = ask(headers=headers | self._login)
        if answer.status_code == 401:
            answer.close()
            self._login = self._log_in(answer)
            answer = ask(headers=headers | self._login)
        with answer:
            yield Reply(answer.status_code, answer.headers, answer.raw.stream(CHUNK, False))

    def _log_in(self, refusal: requests.Response) -> dict[str, str]:
        challenge = refusal.headers.get("www-authenticate", "").lower()
        if not refusal.url.startswith(self._base) or (not self._plain and '"http:' in challenge):
            return {}  # Credentials go to the registry and its token service, never in the clear.
        kind = "basic" if challenge.startswith("basic") else "token"
        backend = get_auth_backend(kind, self._session, self._plain)
        config = os.path.join(os.environ.get("DOCKER_CONFIG", ""), "config.json")
        chosen = [config] if "DOCKER_CONFIG" in os.environ and os.path.exists(config) else []
        backend.load_configs(Container("any", self._host), chosen)
        try:
            return dict(backend.authenticate_request(refusal, {})[0])
        except AttributeError:  # How the basic backend says that it has no password.
            return {}


def connect(url: str) -> Remote:
    """The files of an artifact or an image, at the digest that its tag names now."""
    repository = _Repository(url)
    path = f"/manifests/{repository.digest or repository.tag or 'latest'}"
    body, _ = documents.read(_REGISTRY, repository.get, path, url, _MANIFESTS)
    digest = "sha256:" + hashlib.sha256(body).hexdigest()
    if repository.digest not in ("", digest):
        raise InputError(
            f"The registry answers {url} with another manifest.", "Repair the registry."
        )
    parse_json(decode(body, url), url)  # Refuses a key that is there twice.
    tag = repository.tag and f":{repository.tag}"  # Kept for people; the digest decides.
    manifest, pinned = documents.parse(body, url, _MANIFEST), f"{repository.url}{tag}@{digest}"
    if manifest.manifests:
        raise InputError(
            f"{url} is an index of several artifacts.",
            f"Name one as {repository.url}@DIGEST; `oras manifest fetch` lists them.",
        )
    downloads, archives = Downloads(_REGISTRY, repository.get), Archives()
    readers: dict[str, Callable[[int, int], Chunks]] = {}
    packed: dict[str, tuple[str, int]] = {}
    layers = [
        layer
        for layer in manifest.layers
        if layer.annotations or "oci.empty" not in layer.media_type
    ]
    if manifest.config and manifest.config.annotations.get(_TITLE):
        layers.append(manifest.config)  # `oras pull` writes it as a file.
    # `oras push REFERENCE my-model/` makes one layer, and the model is what that folder holds.
    alone = len(layers) == 1

    def listed() -> Iterator[tuple[str, int]]:
        for layer in layers:
            name, packing, is_folder = _describe(layer, url)
            what = f"{name} in {pinned}"
            blob = partial(downloads.chunks, f"/blobs/{layer.digest}", what, layer.size)
            if packing is None:
                readers[name] = blob
                yield name, layer.size
                continue
            is_bound = name != "." and (is_folder or layer.annotations.get(_TITLE))
            for member, size, offset, read in archives.members(blob, layer.size, packing, what):
                if is_bound and not f"{member}/".startswith(f"{name}/"):
                    raise bad_name(what, member, "lies outside the layer's folder")
                member = member.removeprefix(f"{name}/") if alone and is_folder else member
                readers[member] = read
                if packing != "tar":
                    packed[member] = layer.digest, offset
                yield member, size

    files = checked(pinned, listed())
    whole = Remote(pinned, "folder", files, lambda name, *span: readers[name](*span), (), packed)
    return whole.at(repository.inside)


def _describe(layer: _Layer, url: str) -> tuple[str, str | None, bool]:
    """A layer's name, how it is packed, and whether it is an oras folder."""
    names = [layer.annotations[key] for key in (*_PATHS, _TITLE) if layer.annotations.get(key)]
    if not names:
        raise InputError(
            f"{url} has a layer with no file name, as container images and Ollama's models do.",
            "Push the model's folder with `oras push`, or as a ModelPack.",
        )
    name = names[0].removeprefix("./")
    if any(other.removeprefix("./") != name for other in names):
        raise bad_name(url, name, "has a second name that other tools would use")
    if re.search(r"\.(?:manifest|index)\.", layer.media_type):
        raise bad_name(url, name, "is another artifact, not a file")
    # oras's command marks a folder with an annotation, and its Python client with a media type.
    if layer.annotations.get("io.deis.oras.content.unpack") == "true" or (
        layer.media_type == _GZIP_LAYER and not name.endswith("gz")
    ):
        return name.rstrip("/") or ".", "tar+gzip", True
    packed = _MODELPACK_TAR.fullmatch(layer.media_type)
    return name, packed[1] if packed else None, False


def releases(url: str) -> list[str]:
    """The URL of each tag that the URL covers."""
    repository = _Repository(url)
    if repository.tag or repository.digest:
        return [url]
    found = documents.pages(_REGISTRY, repository.get, f"/tags/list?n={PAGE}", url, _TAGS)
    tags = limited(url, (tag for page in found for tag in page.tags or ()), RELEASES, "tags")
    # Tags named after a digest hold signatures and referrers.
    ours = (tag for tag in tags if not re.match(r"sha256-[0-9a-f]{64}", tag))
    return sorted({f"{repository.url}:{tag}" for tag in ours})
