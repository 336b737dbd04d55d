"""Looking through what is left out by default, since no folder is trusted by its name."""

import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from attest.authentic.model_files import Listing
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import encodable
from attest.core.formats.exclusions import Exclusions
from attest.core.inventory.names import any_of, litter_of, tables
from attest.core.inventory.searches import Searches
from attest.models.litter import READ_BYTES, is_harmless, is_plain_data
from attest.sources.source import Source, Unsearchable

_HEAD_BYTES = 64 * 1024
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_GIT_OBJECT = re.compile(rb"(blob|tree|commit|tag) \d+\x00")
_INNER_GIT = re.compile(
    r"\A\.git/(?:modules/.+?|worktrees/[^/]+)/"
    r"(?=(?:objects|refs|logs|hooks|info|lfs|reftable)/|[^/]+\Z)"
)


class Stranger(NamedTuple):
    """Something that lies where nothing is signed, and may not. `why` follows its name."""

    name: str
    why: str


def find_strangers(
    listing: Listing[Any], globs: Exclusions, searches: Searches, read: bool = True
) -> list[Stranger]:
    """What is left out by default and is not a tool's own, and folders that mislead a loader.

    A file among those that the signer's globs cover joins the listing's excluded files instead.
    Without `read`, only names are looked at.
    """
    found = []
    for stranger in _among_left_out(listing, searches, read):
        if patterns := globs.covering(stranger.name):
            listing.excluded[stranger.name] = patterns
        else:
            found.append(stranger)
    for folder in listing.folders:
        loader = searches.loader_of(folder, is_folder=True)
        if loader and not any(name.startswith(f"{folder}/") for name in listing.files):
            found.append(Stranger(folder, f"is a folder whose name changes what {loader} loads"))
    return [Stranger(encodable(name), why) for name, why in found]


def _among_left_out(listing: Listing[Any], searches: Searches, read: bool) -> Iterator[Stranger]:
    source: Source = listing.source
    for top in listing.left_out:
        is_tools = Exclusions.is_default(top) or Exclusions.is_default(f"{top}/")
        if not is_tools and source.is_system_folder(top):
            continue
        try:
            for name in source.search(top, limits.TOOL_FILES):
                # A passport's own files have their own check.
                if not is_tools and not Exclusions.is_default(name):
                    continue
                if loader := searches.loader_of(name):
                    yield Stranger(name, f"is not signed, and {loader} would pick it up")
                elif source.is_file(name) and (why := _objection(source, name, read)):
                    yield Stranger(name, why)
        except Unsearchable as place:
            if is_tools:
                yield Stranger(top, f"is not signed, and could not be looked through: {place}")


def _objection(source: Source, name: str, read: bool) -> str | None:
    if litter_of(name):
        is_own = not read or is_harmless(name, source.head(name, READ_BYTES + 1))
    else:
        usual = _INNER_GIT.sub(".git/", name)
        form = next((form for form in _forms() if form.names.fullmatch(usual)), None)
        if form is None:
            return "is not signed, and is no file that git or the Hub's client keeps there"
        is_own = not read or form.fits(source, name)
    return None if is_own else "is not signed, and does not hold what a file of that name holds"


class _Form(NamedTuple):
    """One row of `tool_files.toml`."""

    names: re.Pattern[str]
    begins: re.Pattern[bytes]
    holds: str | None

    def fits(self, source: Source, name: str) -> bool:
        if self.holds == "anything":
            return True
        if self.holds == "digest":
            # A large object is a second copy of weights. To hash it would double the work.
            is_large = source.size(name) > READ_BYTES
            return is_large or name.endswith(sha256(source.head(name, READ_BYTES + 1)))
        head = source.head(name, _HEAD_BYTES)
        return bool(self.begins.match(head) or (self.holds and _HOLDS[self.holds](head)))


@cache
def _forms() -> list[_Form]:
    return [
        _Form(
            any_of(row["names"]), re.compile(row.get("begins", "(?!)").encode()), row.get("holds")
        )
        for row in tables("tool_files")["files"]
    ]


def _is_git_object(head: bytes) -> bool:
    try:
        return _GIT_OBJECT.match(zlib.decompressobj().decompress(head, 32)) is not None
    except zlib.error:
        return False


_HOLDS: dict[str, Callable[[bytes], bool]] = {
    "text": lambda head: not _CONTROL.search(head) and is_plain_data(head),
    "prose": lambda head: not _CONTROL.search(head),
    "data": is_plain_data,
    "git-object": _is_git_object,
}
