"""Looking under exclusions for files that can run code."""

import errno
import os
import stat
from collections.abc import Callable, Collection, Iterable

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import Exclusions, normalise
from attest.core.formats.file_names import type_from_name
from attest.core.formats.filetypes import FileType, runs_code
from attest.core.formats.manifest import Hidden, Manifest
from attest.models.content_types import type_of_file
from attest.models.listing import Listing

_SEARCHED_ENTRIES = 200_000


def find_hidden_code(listing: Listing, allowed: Collection[str] = ()) -> tuple[Hidden, ...]:
    """For each exclusion, the first thing under it that may run code.

    What is excluded is only glanced at, never hashed, and broken links in it do no harm. Whatever
    an exclusion in `allowed` covers is not opened at all.
    """
    trusted = {normalise(pattern) for pattern in allowed}
    found: dict[str, Hidden] = {}
    for name, patterns in sorted(listing.excluded.items()):
        if trusted.isdisjoint(map(normalise, patterns)) and patterns[0] not in found:
            culprit = _first_code(str(listing.root), name)
            if culprit is not None:
                found[patterns[0]] = Hidden(pattern=patterns[0], path=encodable(culprit))
    return tuple(found.values())


def hidden_in_names(
    manifest: Manifest,
    excluded: Iterable[str],
    allowed: Collection[str] = (),
    type_of: Callable[[str], FileType] = type_from_name,
) -> tuple[Hidden, ...]:
    """As `find_hidden_code`, for files that are not on this disk."""
    found: dict[str, Hidden] = {}
    trusted = {normalise(pattern) for pattern in allowed}
    globs = {pattern: Exclusions([pattern]) for pattern in manifest.exclusions}
    for name in sorted(excluded):
        patterns = [pattern for pattern, glob in globs.items() if glob.excludes(name)]
        is_open = trusted.isdisjoint(map(normalise, patterns)) and patterns[0] not in found
        if is_open and runs_code(type_of(name)):
            found[patterns[0]] = Hidden(pattern=patterns[0], path=encodable(name))
    return tuple(found.values())


def _first_code(root: str, start: str) -> str | None:
    pending, entered = [start], set()
    for _ in range(_SEARCHED_ENTRIES):
        if not pending:
            return None
        name = pending.pop()
        path = os.path.join(root, name)
        try:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and runs_code(type_of_file(path, name)):
                return name
            if stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in entered:
                entered.add((status.st_dev, status.st_ino))
                pending += sorted((f"{name}/{child}" for child in os.listdir(path)), reverse=True)
        except InputError:
            return f"{name} (unreadable)"
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return f"{name} (unreadable)"
    return f"{start} (too many files to search)"
