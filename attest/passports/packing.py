"""A passport's parts as one ZIP archive, for a log, a later passport or a report."""

import io
import zipfile
from collections.abc import Callable, Iterable
from typing import IO

from attest.core.common import limits
from attest.core.common.errors import LIMIT_EXCEEDED, NotAuthentic
from attest.core.formats.passport import DAMAGED, Passport
from attest.disk.reading import digest_stream
from attest.sources.archive import ORIGINAL, ROOT, Archive
from attest.sources.remote import Chunks, Remote
from attest.sources.source import Source


def pack(source: Source, passport: Passport, names: Iterable[str] | None = None) -> bytes:
    """These parts without any original, or by default the passport as another carries it."""

    def copy(name: str, target: IO[bytes]) -> None:
        with source.open(name) as stream:
            if digest_stream(stream, target) != passport.parts[name]:
                raise NotAuthentic(DAMAGED(f"{name} changed after it was read.", name))

    names = to_carry(passport, passport.parts) if names is None else names
    return zipped([name for name in names if not ORIGINAL.fullmatch(name)], source.size, copy)


def to_carry(passport: Passport, names: Iterable[str]) -> list[str]:
    """The parts that go into another passport: no original, and no earlier release."""
    earlier = {f"attachments/{digest}" for digest in passport.predicate.carried_releases}
    return [name for name in names if name not in earlier and not ORIGINAL.fullmatch(name)]


def zipped(
    names: Iterable[str],
    size: Callable[[str], int],
    copy: Callable[[str, IO[bytes]], object],
    *,
    compression: int = zipfile.ZIP_STORED,
    root: str = ROOT,
    remedy: str = LIMIT_EXCEEDED.remedy,
) -> bytes:
    """An archive of the files that `copy` writes out. The same files give the same bytes."""
    sizes, output = {name: size(name) for name in sorted(names)}, io.BytesIO()
    room = limits.ARCHIVE_BYTES if compression == zipfile.ZIP_STORED else limits.EXPANDED_BYTES
    limits.check_size("What is to be packed", sum(sizes.values()), room, remedy)
    with zipfile.ZipFile(output, "w") as archive:
        for name in sizes:
            info = zipfile.ZipInfo(root + name)
            info.compress_type, info.create_system = compression, 3
            info.external_attr, info.file_size = 0o100644 << 16, sizes[name]
            with archive.open(info, "w") as target:
                copy(name, target)
            limits.check_size("The packed archive", output.tell(), limits.ARCHIVE_BYTES, remedy)
    return output.getvalue()


def unpack(data: bytes, label: str) -> Archive:
    """What `pack` made, as a source."""

    def fetch(name: str, start: int, stop: int) -> Chunks:
        yield data[start:stop]

    archive = Archive(Remote(label, "file", {"": len(data)}, fetch), "zip")
    archive.url = None
    return archive
