"""Looking under exclusions for files that can run code."""

from collections.abc import Collection
from typing import Any

from attest.authentic.model_files import Listing
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import normalise
from attest.core.formats.manifest import Hidden, runs_code
from attest.models import programs
from attest.models.content_types import type_of
from attest.sources.source import Source, Unsearchable


def find_hidden_code(listing: Listing[Any], allowed: Collection[str] = ()) -> tuple[Hidden, ...]:
    """For each exclusion, the first thing under it that may run code.

    An excluded file is read only to find its type, and is never hashed. Broken links are passed
    over. Whatever an exclusion in `allowed` covers is not opened at all.
    """
    trusted = {normalise(pattern) for pattern in allowed}
    found: dict[str, Hidden] = {}
    for name, patterns in sorted(listing.excluded.items()):
        if trusted.isdisjoint(map(normalise, patterns)) and patterns[0] not in found:
            culprit = _first_code(listing.source, name)
            if culprit is not None:
                found[patterns[0]] = Hidden(pattern=patterns[0], path=encodable(culprit))
    return tuple(found.values())


def _first_code(source: Source, top: str) -> str | None:
    name = top
    try:
        for name in source.search(top):
            with source.open(name) as stream:
                head = stream.read(programs.HEAD_BYTES)
                if (head and programs.program_kind(name, head)) or runs_code(type_of(name, stream)):
                    return name
    except Unsearchable as place:
        return str(place)
    except InputError:
        if source.url:  # A store that fails says nothing about the model.
            raise
        return f"{name} (unreadable)"
    return None
