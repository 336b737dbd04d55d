"""A store's JSON answers, whole or in pages."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.sources.failures import Refusal, Service, WebPage, is_web_page
from attest.sources.streams import Get

#: One JSON answer from the Hub or an OCI registry
ANSWER_BYTES = 32 * limits.MIB
PAGES = 10_000

T = TypeVar("T")


def read(
    service: Service, get: Get, url: str, what: str, accept: str = "application/json"
) -> tuple[bytes, str]:
    """An answer's body, and the query that asks for its next page, if it has one."""

    def once() -> tuple[bytes, str]:
        with get(url, {"Accept": accept}) as reply:
            if reply.status != 200:
                raise Refusal(reply.status, reply.headers)
            body = bytearray()
            for chunk in reply.body:
                body += chunk
                limits.check_size(f"The answer for {what}", len(body), ANSWER_BYTES)
            if is_web_page(bytes(body[:1024])):
                raise WebPage
            # Only the query is taken, so that a link cannot send our credentials elsewhere.
            link = re.search(r'<([^>]*)>[^,<]*\brel="?next\b', reply.headers.get("link", ""))
            return bytes(body), "?" + link[1].partition("?")[2] if link else ""

    return service.call(what, once)


def pages(service: Service, get: Get, url: str, what: str, shape: TypeAdapter[T]) -> Iterator[T]:
    """Each page of a listing, parsed."""
    page = partial(read, service, get, what=what)
    for _ in range(PAGES):
        body, query = page(url)
        yield parse(body, what, shape)
        if not query:
            return
        url = url.partition("?")[0] + query
    limits.check_count(what, PAGES + 1, PAGES, "pages", "Give a URL with less below it.")


def parse(body: bytes, what: str, shape: TypeAdapter[T]) -> T:
    """An answer's body as the shape that this store should send."""
    try:
        return shape.validate_json(body)
    except ValidationError:
        raise InputError(
            f"The answer for {what} is not what this kind of store sends.",
            "Check the store's address, and any proxy in front of it.",
        ) from None
