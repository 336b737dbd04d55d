"""A reply to a passport that came in a PDF or a ZIP, neither of which is ever changed.

It is a ZIP of that passport with the new endorsements, so every command that reads a passport
reads it too. It leaves out the passport's own originals, which the provider has.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.formats.passport import Passport
from attest.disk.passport_layout import ENDORSEMENTS, REPLY_SUFFIX
from attest.disk.reading import write_part
from attest.disk.writing import write_whole
from attest.passports.opening import open_unverified
from attest.passports.packing import zipped
from attest.sources.archive import Archive, archive_format
from attest.sources.local import Local
from attest.sources.source import Source

Files = Mapping[str, bytes | Path]


def reply_beside(archive: Path) -> Path:
    """Where a reply goes by default. A reply to a reply goes into that same file."""
    is_reply = archive.name.endswith(REPLY_SUFFIX)
    return archive if is_reply else archive.with_name(archive.stem + REPLY_SUFFIX)


def parts_below(folder: str, passport: Passport, source: Source) -> dict[str, bytes]:
    """The files below a folder of a passport, by their names there, less its own originals."""
    names = (name for name in passport.parts if name.startswith(folder))
    own = (name for name in names if not name.startswith("evidence/"))
    return {name.removeprefix(folder): source.read(name, limits.ARCHIVE_BYTES) for name in own}


class Reply:
    """The reply at `path`. If an earlier one lies there, this adds to it."""

    def __init__(self, path: Path, passport: Passport, source: Source) -> None:
        self.path, self.passport = path, passport
        self._files: dict[str, bytes | Path] = {**parts_below("", passport, source)}
        if not os.path.lexists(path):
            return
        is_given = source.path and path.exists() and path.samefile(source.path)
        may_be_reply = path.is_file() and (path.name.endswith(REPLY_SUFFIX) or not is_given)
        if may_be_reply and archive_format(file := Local(path, "--out")) == "zip":
            earlier = open_unverified(archive := Archive(file, "zip")).passport
            has_originals = any(name.startswith("evidence/") for name in earlier.parts)
            if earlier.digest == passport.digest and not has_originals:
                self._files |= parts_below("", earlier, archive)
                self.passport = passport.joined(earlier.endorsements)
                return
        cause = f"{path} exists and is no reply to this passport, so it is never replaced."
        raise InputError(cause, "Give --out another name.")

    def write(self, endorsements: Mapping[str, Files]) -> None:
        """Write it whole, with the files of these endorsements, which are given by digest."""
        files = self._files | {
            f"{ENDORSEMENTS}/{digest}/{name}": content
            for digest, own in endorsements.items()
            for name, content in own.items()
        }

        def size(name: str) -> int:
            content = files[name]
            return len(content) if isinstance(content, bytes) else content.stat().st_size

        def copy(name: str, target: IO[bytes]) -> None:
            write_part(files[name], name.rpartition("/")[2], target)

        write_whole(self.path, zipped(files, size, copy))
