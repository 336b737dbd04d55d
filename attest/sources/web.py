"""Whole files from a static web server, as a release log is read over HTTP."""

import gzip
import re
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from attest.disk.reading import read_limited
from attest.sources.failures import TIMEOUT, Refusal, Service, WebPage, in_transit, is_web_page
from attest.sources.remote import malformed


def checked_url(url: str) -> str:
    """A URL without a final slash. Raises if it holds more than a place."""
    if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", url) or not url.isascii():
        raise malformed("https://HOST/PATH, with no credentials or query in it")
    return url.rstrip("/")


def download(url: str, limit: int) -> bytes | None:
    """A whole file, or None if the server has none."""
    request = Request(url, headers={"Accept-Encoding": "gzip", "Cache-Control": "no-cache"})

    def get() -> bytes | None:
        try:
            with urlopen(request, timeout=TIMEOUT) as reply:
                is_packed = reply.headers.get("Content-Encoding") == "gzip"
                body: Any = gzip.GzipFile(fileobj=reply) if is_packed else reply
                data = read_limited(body, url, limit)
                if reply.length:  # Reading in pieces does not notice that the rest never came.
                    raise HTTPException
        except HTTPError as error:
            if error.code == 404:
                return None
            raise Refusal(error.code, error.headers) from None  # type: ignore[arg-type]
        if is_web_page(data):
            raise WebPage
        return data

    cut = (OSError, EOFError, HTTPException)
    return Service(lambda error: in_transit(error, *cut), "None are sent.").call(url, get)
