"""A passport's parts as one ZIP archive without any original, for a log or for a later passport."""

import io
import zipfile
from collections.abc import Callable, Iterable

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import NotAuthentic
from attest.core.formats.passport import DAMAGED, Passport
from attest.sources.archive import ORIGINAL, ROOT, Archive
from attest.sources.remote import Chunks, Remote
from attest.sources.source import Source


def pack(source: Source, passport: Passport, names: Iterable[str]) -> bytes:
    """These parts, as they were when the passport was read. The same parts give the same bytes."""

    def read(name: str) -> bytes:
        if sha256(data := source.read(name, limits.ARCHIVE_BYTES)) != passport.parts[name]:
            raise NotAuthentic(DAMAGED(f"{name} changed after it was read.", name))
        return data

    return zipped(names, read)


def without_baseline(passport: Passport, names: Iterable[str]) -> set[str]:
    """The parts that go into another passport. Otherwise each would hold all that came before."""
    return set(names) - {f"attachments/{passport.predicate.baseline}"}


def zipped(names: Iterable[str], read: Callable[[str], bytes]) -> bytes:
    """As `pack`, for parts that come from anywhere."""
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name in sorted(name for name in names if not ORIGINAL.fullmatch(name)):
            info = zipfile.ZipInfo(ROOT + name)
            info.create_system, info.external_attr = 3, 0o100644 << 16
            archive.writestr(info, read(name))
            limits.check_size("The packed passport", output.tell(), limits.ARCHIVE_BYTES)
    return output.getvalue()


def unpack(data: bytes, label: str) -> Archive:
    """What `pack` made, as a source."""

    def fetch(name: str, start: int, stop: int) -> Chunks:
        yield data[start:stop]

    archive = Archive(Remote(label, "file", {"": len(data)}, fetch), "zip")
    archive.url = None
    return archive
