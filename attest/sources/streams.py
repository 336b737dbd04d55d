"""Reading one version of one file, across as many connections as it takes."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing
from itertools import chain
from typing import NamedTuple

from attest.sources.failures import (
    Attempts,
    Broken,
    Refusal,
    Service,
    WebPage,
    changed,
    is_web_page,
)
from attest.sources.remote import Chunks

CHUNK = 1024 * 1024


class Reply(NamedTuple):
    """An answer to a GET. `headers` can be looked up in lower case."""

    status: int
    headers: Mapping[str, str]
    body: Iterable[bytes]


# Takes a file's key in the store and the request's headers.
Get = Callable[[str, dict[str, str]], AbstractContextManager[Reply]]


class Downloads:
    """A store's files by key. `etags` pins them: from the listing, or from the first answer.

    Where nothing tells one version from the next, `reread` resumes by reading again what was
    already handed over, and comparing it.
    """

    def __init__(
        self, service: Service, get: Get, etags: dict[str, str] | None = None, reread: bool = False
    ) -> None:
        self._service, self._get, self._etags, self._reread = service, get, etags, reread

    def chunks(self, key: str, what: str, size: int, start: int, stop: int) -> Chunks:
        """The bytes of a file from `start` to `stop`, resuming after a failure."""
        attempts, done, checksum = Attempts(self._service, what), 0, 0
        while True:
            with attempts.one():
                again = done if self._reread else 0
                with closing(self._once(key, what, size, start + done - again, stop)) as chunks:
                    for chunk in _after(chunks, again, checksum, what):
                        done, attempts.retries.failures = done + len(chunk), 0
                        checksum = zlib.crc32(chunk, checksum) if self._reread else 0
                        yield chunk
                return

    def _once(self, key: str, what: str, size: int, start: int, stop: int) -> Chunks:
        asked = {} if stop - start == size else {"Range": f"bytes={start}-{stop - 1}"}
        with self._get(key, asked) as reply:
            if reply.status not in (200, 206):
                raise Refusal(reply.status, reply.headers)
            body = iter(reply.body)
            opening = next(body, b"")
            if _is_other_page(reply, opening, what, size):
                raise WebPage
            position, end = _extent(reply, what, size)
            if position > start:
                raise Broken("the store sent another range than the one asked for")
            if self._etags is not None:
                etag = reply.headers.get("etag", "").strip('"')
                if self._etags.setdefault(key, etag) != etag:
                    raise changed(what)
            # Hold back the last bytes until the answer has ended. Otherwise a caller could take
            # the start of a file that has grown for the whole of it.
            last = b""
            for chunk in chain([opening], body):
                first, position = position, position + len(chunk)
                if position > end:
                    raise changed(what)
                part = chunk[max(start - first, 0) : max(stop - first, 0)]
                if position >= stop:
                    last += part
                    if stop < end:
                        break
                elif part:
                    yield part
            if position < stop:
                raise Broken("the connection was cut")
        yield last


def _after(chunks: Chunks, count: int, checksum: int, what: str) -> Chunks:
    """What follows the first `count` bytes, if those have this CRC-32."""
    found = 0
    for chunk in chunks:
        if count:
            head, chunk = chunk[:count], chunk[count:]
            count, found = count - len(head), zlib.crc32(head, found)
            if not count and found != checksum:
                raise changed(what)
        if chunk:
            yield chunk


def _is_other_page(reply: Reply, opening: bytes, what: str, size: int) -> bool:
    """Whether an answer is a web page and not the file, which may itself be one."""
    if reply.status != 200 or not is_web_page(opening):
        return False
    if "content-length" in reply.headers:
        return reply.headers["content-length"] != str(size)
    is_html = reply.headers.get("content-type", "").startswith("text/html")
    return is_html and not what.lower().endswith((".html", ".htm"))


def _extent(reply: Reply, what: str, size: int) -> tuple[int, int]:
    """Which bytes an answer holds. A server may ignore `Range` and send them all."""
    if reply.status == 200:
        first, end, total = 0, size, reply.headers.get("content-length", str(size))
    elif span := re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", reply.headers.get("content-range", "")):
        first, end, total = int(span[1]), int(span[2]) + 1, span[3]
    else:
        raise Broken("the store did not say which range it sent")
    if total != str(size):
        raise changed(what)
    return first, end
