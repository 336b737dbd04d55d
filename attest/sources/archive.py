"""A passport as one ZIP archive, which is how a PDF report carries it."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal

from typing_extensions import override

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import LIMIT_EXCEEDED, InputError, NotAuthentic
from attest.core.common.text import shorten
from attest.core.formats.passport import DAMAGED
from attest.sources.pdf import Pdf
from attest.sources.source import Keep, Source, kept

ATTACHMENT_NAME = "passport.zip"
# A report's policy, and what else its decision used. Only --as-reported reads them.
POLICY_NAME, INPUTS_NAME = "reference-policy.toml", "reference-inputs.zip"
ORIGINAL = re.compile(r"(?:.*/)?evidence/[0-9a-f]{64}")
# How a PDF describes an original that is attached under a readable name. Its path follows.
ORIGINAL_AT = "An original. Its place in the passport: "
ROOT = "passport/"
# What the macOS Finder adds to an archive, for each file's attributes. It is never read.
_FINDER = re.compile(r"__MACOSX/(?:[^./\\][^/\\]*/)*\._[^/\\]*")
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def archive_format(file: Source) -> Literal["zip", "pdf"] | None:
    """What a file's first bytes show it to be."""
    head = file.head("", 1024)
    return "zip" if head.startswith(b"PK\x03\x04") else "pdf" if b"%PDF-" in head else None


class Archive(Source):
    """The files in a ZIP archive, or in the one that is attached to a PDF. It is read whole."""

    def __init__(self, file: Source, form: Literal["zip", "pdf"]) -> None:
        self.label, self.path, self.url = file.label, file.path, file.url
        label = self.label
        data = file.read("", limits.PDF_BYTES if form == "pdf" else limits.ARCHIVE_BYTES)
        self.pdf = Pdf(data, label) if form == "pdf" else None
        if self.pdf:
            data = self.pdf.attachment(ATTACHMENT_NAME)
        # The originals that a PDF has attached beside the archive.
        self._beside = _originals(label, self.pdf) if self.pdf else {}
        # zipfile builds an object for every entry that it finds, so they are counted first. Stored
        # originals may be archives themselves, so the limit here is generous.
        if data.count(b"PK\x01\x02") > 25 * limits.PASSPORT_FILES:
            raise InputError(
                f"{label} has too many entries.", LIMIT_EXCEEDED.remedy, LIMIT_EXCEEDED
            )
        with _damage(label):
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._members: dict[str, zipfile.ZipInfo] = {}
        for info in self._zip.infolist():
            name = info.orig_filename.removeprefix(ROOT)
            if info.orig_filename.endswith("/") or _FINDER.fullmatch(info.orig_filename):
                continue
            if name in self._members or info.compress_type not in _COMPRESSIONS:
                raise NotAuthentic(DAMAGED(f"{name} in {label} is repeated or oddly packed.", name))
            self._members[name] = info
        self._sizes = {name: len(original) for name, original in self._beside.items()}
        self._sizes.update((name, info.file_size) for name, info in self._members.items())
        limits.check_count(label, len(self._sizes), limits.PASSPORT_FILES, "files")
        # zipfile stops at each declared size, so their sum bounds what the archive expands to.
        total = sum(self._sizes.values())
        limits.check_size(f"What {label} expands to", total, limits.EXPANDED_BYTES)

    @property
    @override
    def shape(self) -> Literal["folder"]:
        return "folder"

    @override
    def names(self, keep: Keep | None = None, limit: int | None = None) -> list[str]:
        return kept(self._sizes, keep)

    @override
    def size(self, name: str) -> int:
        return self._sizes[name]

    @contextmanager
    @override
    def open(self, name: str, start: int = 0, stop: int | None = None) -> Iterator[IO[bytes]]:
        member = self._members.get(name)
        with (
            _damage(self.label),
            self._zip.open(member) if member else io.BytesIO(self._beside[name]) as stream,
        ):
            stream.seek(start)
            yield stream


def _originals(label: str, pdf: Pdf) -> dict[str, bytes]:
    """The attached originals. People open these, so each must have the digest in its path."""
    found = pdf.described(ORIGINAL_AT)
    for name, data in found:
        if not ORIGINAL.fullmatch(name) or not name.endswith(sha256(data)):
            text = f"The original that {label} has attached for {shorten(name)} is not as signed."
            raise NotAuthentic(DAMAGED(text, shorten(name)))
    return dict(found)


@contextmanager
def _damage(label: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError) as e:
        raise NotAuthentic(DAMAGED(f"The passport archive in {label} is damaged: {e}.")) from None
