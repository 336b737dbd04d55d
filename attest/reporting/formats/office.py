"""What Word and Excel files share: text that XML holds, fixed bytes, and a mark against edits."""

import io
import zipfile
from pathlib import Path

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.text import printable, shorten
from attest.disk.reading import read_bytes

# A cell holds 32,767 UTF-16 units, and a character may take two.
_LONGEST = 10_000
_MARK = "Written by attest report. SHA-256 of the bytes before this comment: {}"
_MARK_BYTES = len(_MARK.format(sha256(b"")))


def plain(text: str) -> str:
    """A text with its line breaks kept, other control characters spelt out, and its end cut."""
    lines = shorten(text, _LONGEST).replace("\r\n", "\n").replace("\t", " ").strip().split("\n")
    return shorten("\n".join(map(printable, lines)), _LONGEST)


def finished(package: io.BytesIO) -> bytes:
    """The package without the clock's time, and with its own digest as its ZIP comment."""
    out = io.BytesIO()
    with zipfile.ZipFile(package) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 0
            target.writestr(entry, source.read(name), zipfile.ZIP_DEFLATED)
        target.comment = bytes(_MARK_BYTES)
    return _marked(out.getvalue())


def is_unedited(path: Path) -> bool:
    """Whether a file is still, byte for byte, as `finished` made it.

    A mark inside the document would survive being typed into and saved.
    """
    if path.stat().st_size > limits.PDF_BYTES:
        return False
    data = read_bytes(path, limits.PDF_BYTES)
    return data == _marked(data)


def _marked(data: bytes) -> bytes:
    body = data[:-_MARK_BYTES]
    return body + _MARK.format(sha256(body)).encode()
