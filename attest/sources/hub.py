"""`hf://ORG/NAME[@REV][/PATH]`: a model on the Hugging Face Hub, pinned to a commit.

The client's session, endpoint and token are used. Its listing calls are not: they have no timeout.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote

from huggingface_hub import constants
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, get_session, httpx
from pydantic import BaseModel, Field, TypeAdapter

from attest.core.common.errors import InputError
from attest.sources import documents
from attest.sources.failures import TIMEOUT, Service, in_transit
from attest.sources.remote import RELEASES, Chunks, Remote, checked, limited, malformed
from attest.sources.streams import Downloads, Reply

# The Hub does not send more than 50 GB in one answer.
RANGE_BYTES = 16 * 2**30

_NAME = r"\w[\w.-]*"
_OWNER = re.compile(rf"hf://({_NAME})/?", re.ASCII)
_URL = re.compile(
    rf"hf://(?:models/)?+(?!datasets/|spaces/|buckets/)({_NAME}/{_NAME})"
    r"(?:@(refs/(?:pr|convert)/[\w.-]+|[^/]+))?(?:/(.*))?",
    re.ASCII,
)


class _Commit(BaseModel):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")


class _Entry(BaseModel):
    type: str
    path: str
    size: int = -1


class _Model(BaseModel):
    id: str = Field(pattern=rf"^{_NAME}/{_NAME}$")


_COMMIT, _TREE, _MODELS = TypeAdapter(_Commit), TypeAdapter(list[_Entry]), TypeAdapter(list[_Model])


def _explain(error: Exception) -> Exception | None:
    if isinstance(error, OfflineModeIsEnabled):
        return InputError("hf:// URLs need the Hub, and HF_HUB_OFFLINE is set.", "Unset it.")
    return in_transit(error, httpx.TransportError)


_HUB = Service(_explain, "A private or gated model needs `hf auth login` or HF_TOKEN.")


@contextmanager
def _get(path: str, headers: dict[str, str]) -> Iterator[Reply]:
    headers = {**build_hf_headers(library_name="attest"), "Accept-Encoding": "identity", **headers}
    url = constants.ENDPOINT + path
    with get_session().stream("GET", url, headers=headers, timeout=TIMEOUT) as answer:
        yield Reply(answer.status_code, answer.headers, answer.iter_raw())


def connect(url: str) -> Remote:
    """The files of a repository, at the commit that its revision names now."""
    parts = _URL.fullmatch(url)
    if not parts:
        raise malformed("hf://ORG/NAME or hf://ORG/NAME@REVISION, naming a model")
    repo, revision, path = parts[1], unquote(parts[2] or "main"), parts[3] or ""
    api = f"/api/models/{repo}"
    body, _ = documents.read(_HUB, _get, f"{api}/revision/{quote(revision, safe='')}", url)
    commit = documents.parse(body, url, _COMMIT).sha
    if re.fullmatch(r"[0-9a-f]{40}", revision) and revision != commit:
        # A branch can be named like a commit.
        raise InputError(f"The Hub answers {url} with the commit {commit}.", "Check the revision.")
    top = f"hf://{repo}@{commit}"
    tree = documents.pages(_HUB, _get, f"{api}/tree/{commit}?recursive=true", url, _TREE)
    listed = ((item.path, item.size) for page in tree for item in page if item.type != "directory")
    files, downloads = checked(top, listed), Downloads(_HUB, _get)

    def fetch(name: str, start: int, stop: int) -> Chunks:
        key = f"/{repo}/resolve/{commit}/{quote(name)}"
        for first in range(start, stop, RANGE_BYTES) or [start]:
            last = min(first + RANGE_BYTES, stop)
            yield from downloads.chunks(key, f"{top}/{name}", files[name], first, last)

    return Remote(top, "folder", files, fetch).at(path)


def releases(url: str) -> list[str]:
    """The repositories of an owner, or else the URL itself."""
    owner = _OWNER.fullmatch(url)
    if not owner:
        return [url]
    found = documents.pages(_HUB, _get, f"/api/models?author={owner[1]}", url, _MODELS)
    urls = (f"hf://{model.id}" for page in found for model in page)
    return sorted(set(limited(url, urls, RELEASES, "models")))
