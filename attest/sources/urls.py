"""From a path or a URL that the user gave to a source. This is the table of stores."""

import re
from importlib import import_module
from typing import Any, TypeGuard

from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.disk.paths import StrPath, as_path
from attest.sources.local import Local
from attest.sources.remote import Remote
from attest.sources.source import Source

# From a URL's scheme to the module here with its `connect(url)` and `releases(url)`. Each needs a
# client from the `stores` extra, so it loads when such a URL is opened.
STORES = {"hf://": "hub", "s3://": "s3", "models:/": "mlflow", "oci://": "oci"}
# The schemes as help and messages list them.
SCHEME_LIST = " or ".join(", ".join(STORES).rsplit(", ", 1))


def is_url(place: object) -> TypeGuard[str]:
    """Whether an argument is written as a URL, of a known store or not. A `Path` never is."""
    if not isinstance(place, str):
        return False
    return place.startswith(tuple(STORES)) or re.match(r"[A-Za-z]\w+://", place) is not None


def open_source(place: StrPath, what: str) -> Source:
    """The folder, file or store that an argument names. `what` names the argument in errors."""
    return open_remote(place) if is_url(place) else Local(as_path(place, what), what)


def open_sources(*places: tuple[StrPath | None, str]) -> list[Source | None]:
    """As `open_source`, for each place that is given.

    Each URL is opened once, and a folder below an earlier URL is read at that one's revision.
    """
    opened: dict[str, Remote] = {}

    def open_once(url: str) -> Remote:
        if url not in opened:
            tops = ((top.rstrip("/") + "/", remote) for top, remote in opened.items())
            below = [r.below(url[len(top) :].rstrip("/")) for top, r in tops if url.startswith(top)]
            opened[url] = next((remote for remote in below if remote.files), None) or open_remote(
                url
            )
        return opened[url]

    return [
        None if place is None else open_once(place) if is_url(place) else open_source(place, what)
        for place, what in places
    ]


def open_remote(url: str) -> Remote:
    """Pin the URL to one revision and list its files."""
    remote: Remote = _store(url).connect(url)
    return remote


def releases_below(url: str) -> list[str]:
    """URLs that may hold passports: repositories, versions or tags, or S3's passport folders."""
    found: list[str] = _store(url).releases(url)
    return found


def _store(url: str) -> Any:
    for scheme, module in STORES.items():
        if url.startswith(scheme):
            with needs(f"Reading {scheme} URLs", "stores"):
                return import_module(f"attest.sources.{module}")
    raise InputError("That is not a store's URL.", f"Begin it with {', '.join(STORES)}.")
