"""`s3://BUCKET/KEY`: an object, or all below a prefix, each pinned to its listed ETag."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from typing import Any

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.disk.passport_layout import BUNDLE
from attest.disk.reading import read_limited
from attest.sources.documents import PAGES
from attest.sources.failures import TIMEOUT, Refusal, Service, T, WebPage, in_transit
from attest.sources.remote import RELEASES, Chunks, Remote, checked, limited, malformed
from attest.sources.streams import CHUNK, Downloads, Reply

PAGE = 1000

_URL = re.compile(r"s3://([\w.-]+)(?:/(.*))?", re.ASCII | re.DOTALL)


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _explain(error: Exception) -> Exception | None:
    if isinstance(error, exceptions.ClientError):
        return Refusal(_status(error), error.response["ResponseMetadata"].get("HTTPHeaders"))
    ours = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
    return in_transit(error, HTTPError, *ours)


_S3 = Service(_explain, "Credentials and the endpoint come from AWS_* variables or ~/.aws.")


@lru_cache(maxsize=1)
def _client(endpoint: str | None, _settings: object) -> Any:
    """One client for many releases. A change of `_settings` makes another."""
    session = boto3.Session()
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,
        retries={"total_max_attempts": 1},
        connect_timeout=TIMEOUT,
        read_timeout=TIMEOUT,
        max_pool_connections=32,
        response_checksum_validation="when_required",
    )
    client = session.client("s3", endpoint_url=endpoint, config=config)
    client.meta.events.register("after-call.s3.ListObjectsV2", _require_listing)
    return client


def _require_listing(http_response: Any, **_: object) -> None:
    """The client would take any other document for an empty listing, or for a server's fault."""
    is_listing = re.search(rb"<(?:\w+:)?(?:ListBucket|ListObjects|Error)", http_response.content)
    if http_response.raw.status == 200 and not is_listing:
        raise WebPage


class _Place:
    def __init__(self, url: str, endpoint: str | None = None) -> None:
        parts = _URL.fullmatch(url)
        if not parts:
            raise malformed("s3://BUCKET/PREFIX, with no credentials in it")
        self.url, self.bucket, self.key = url, parts[1], parts[2] or ""
        self.is_prefix = not self.key or self.key.endswith("/")
        self.prefix = self.key if self.is_prefix else self.key + "/"
        self.etags: dict[str, str] = {}
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        self._s3 = _S3.call(url, partial(_client, endpoint, settings))

    def objects(self) -> Iterator[tuple[str, int, str]]:
        """The key, size and ETag of all below the prefix."""
        more: dict[str, str] = {}
        for _ in limited(self.url, range(PAGES + 1), PAGES, "pages"):
            ask = {"Bucket": self.bucket, "Prefix": self.prefix, "MaxKeys": PAGE, **more}
            page = _S3.call(self.url, partial(self._s3.list_objects_v2, **ask))
            for entry in page.get("Contents", ()):
                if entry.get("Size") or entry["Key"] != self.prefix:
                    yield entry["Key"], entry.get("Size"), entry.get("ETag", "").strip('"')
            if not page.get("IsTruncated"):
                return
            more = {"ContinuationToken": page.get("NextContinuationToken")}

    def lone_object(self) -> int | None:
        """The size of the object that the URL names, if it names one and no folder."""
        if self.is_prefix:
            return None
        head = self._if_allowed(self._s3.head_object, Key=self.key)
        if not head.get("ContentLength"):  # Some tools mark a folder with an empty object.
            return None
        if self._if_allowed(self._s3.list_objects_v2, Prefix=self.prefix).get("Contents"):
            raise InputError(
                f"{self.url} is both an object and a folder.",
                "End the URL with / to mean the folder, or remove one of the two.",
            )
        self.etags[self.key] = head.get("ETag", "").strip('"')
        return int(head["ContentLength"])

    def _if_allowed(self, method: Any, **ask: str) -> Any:
        """The answer, or an empty one if refused: a policy often grants one prefix or object."""
        request = partial(method, Bucket=self.bucket, **ask)
        return _S3.call(self.url, partial(_unless, (403, 404), request)) or {}

    @contextmanager
    def get(self, key: str, headers: dict[str, str]) -> Iterator[Reply]:
        pin = f'"{self.etags[key]}"'
        answer = self._s3.get_object(Bucket=self.bucket, Key=key, IfMatch=pin, **headers)
        about = answer["ResponseMetadata"]
        with closing(answer["Body"]) as body:
            yield Reply(about["HTTPStatusCode"], about["HTTPHeaders"], body.iter_chunks(CHUNK))


class Objects(_Place):
    """Whole objects below a prefix, by name. `etags` has each one's as it was last read."""

    @property
    def endpoint(self) -> str:
        """The server's URL."""
        return str(self._s3.meta.endpoint_url)

    def read(self, name: str, limit: int) -> bytes | None:
        """An object, or None if there is none."""

        def get() -> bytes:
            answer = self._s3.get_object(Bucket=self.bucket, Key=self.prefix + name)
            self.etags[name] = answer["ETag"]
            with closing(answer["Body"]) as body:
                return read_limited(body, self.url + name, limit)

        return _S3.call(self.url + name, partial(_unless, (404,), get))

    def put(self, name: str, data: bytes, **condition: str) -> bool:
        """Write an object. False means that the condition did not hold, or another writer won."""
        put = partial(self._s3.put_object, Bucket=self.bucket, Key=self.prefix + name, Body=data)
        lost = (409, 412) if condition else ()
        return bool(
            _S3.call(self.url + name, lambda: _unless(lost, lambda: put(**condition)), "write")
        )

    def delete(self, names: Sequence[str]) -> None:
        """Delete up to 1,000 objects."""
        keys = {"Objects": [{"Key": self.prefix + name} for name in names], "Quiet": True}
        _S3.call(self.url, partial(self._s3.delete_objects, Bucket=self.bucket, Delete=keys))


def _unless(statuses: Sequence[int], request: Callable[[], T]) -> T | None:
    """The answer, or None if the store refuses with one of these statuses."""
    try:
        return request()
    except exceptions.ClientError as error:
        if _status(error) in statuses:
            return None
        raise


def _markers(listed: list[tuple[str, int]]) -> set[str]:
    """Empty objects that stand for folders: `NAME/`, Hadoop's, and `NAME` with keys below it."""
    names = sorted(name for name, _ in listed)

    def is_marker(name: str) -> bool:
        # "0" is the character after "/".
        has_children = bisect_left(names, f"{name}/") < bisect_left(names, f"{name}0")
        return has_children or name.endswith(("/", "_$folder$"))

    return {name for name, size in listed if size == 0 and is_marker(name)}


def connect(url: str, endpoint: str | None = None) -> Remote:
    """The object or the prefix that the URL names, pinned by the ETags of its listing."""
    place = _Place(url, endpoint)

    def below() -> Iterator[tuple[str, int]]:
        for key, size, etag in place.objects():
            place.etags[key] = etag
            yield key.removeprefix(place.prefix), size

    markers: set[str] = set()
    if size := place.lone_object():
        name = place.key.rpartition("/")[2]
        prefix, files = place.key.removesuffix(name), checked(url, [(name, size)])
    else:
        listed = list(limited(url, below(), limits.MODEL_FILES, "files"))
        prefix, markers = place.prefix, _markers(listed)
        files = checked(url, (entry for entry in listed if entry[0] not in markers))
    downloads = Downloads(_S3, place.get, place.etags)

    def fetch(name: str, start: int, stop: int) -> Chunks:
        key = prefix + name
        return downloads.chunks(key, f"s3://{place.bucket}/{key}", files.get(name, 0), start, stop)

    return Remote(url, "file" if size else "folder", files, fetch, tuple(markers))


def releases(url: str) -> list[str]:
    """The URL of each passport folder below a prefix."""
    place = _Place(url)
    if place.lone_object():
        return [url]
    keys = (key for key, _, _ in limited(url, place.objects(), limits.MODEL_FILES, "files"))
    folders = (key.removesuffix(BUNDLE) for key in keys if key.split("/")[-1] == BUNDLE)
    return sorted(f"s3://{place.bucket}/{f}" for f in limited(url, folders, RELEASES, "passports"))
