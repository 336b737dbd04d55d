"""A ZIP or HDF5 that follows other bytes. Their readers find them there, under any name."""

import io
import zipfile
from typing import IO

from attest.scanning.examiner import HEAD_BYTES, Seen, note
from attest.scanning.formats import archives, pickles, streams
from attest.scanning.formats.allowance import allowance

_HDF5 = b"\x89HDF\r\n\x1a\n"
_END = b"PK\x05\x06"
# The record that ends a ZIP, and the longest comment.
_TAIL_BYTES = 22 + 2**16


def claims(name: str, head: bytes) -> bool:
    """Never, since a file's first bytes do not show it. `is_found` decides."""
    return False


def is_found(name: str, head: bytes, stream: IO[bytes]) -> bool:
    """Whether the file holds one that no other examiner would read."""
    # The examiner of archives accounts for every byte of a packed file.
    if streams.is_packed(head):
        return False
    return _has_late_hdf5(stream) or (not archives.claims(name, head) and ends_in_zip(stream))


def ends_in_zip(stream: IO[bytes]) -> bool:
    """Whether `zipfile` would find members in it."""
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - _TAIL_BYTES))
    if _END not in stream.read():
        return False
    try:
        with zipfile.ZipFile(stream) as archive:
            return bool(archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return False  # Those four bytes were there by chance.


def _has_late_hdf5(stream: IO[bytes]) -> bool:
    """HDF5 may start at any power of two. The examiner of Keras sees those in a file's head."""
    size, start = stream.seek(0, io.SEEK_END), HEAD_BYTES
    while start < size:
        stream.seek(start)
        if stream.read(len(_HDF5)) == _HDF5:
            return True
        start *= 2
    return False


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Examine the members of the ZIP. TensorFlow Lite keeps a model's labels in one."""
    if _has_late_hdf5(stream):
        note(seen.unread, "holds HDF5 after other bytes")
    if ends_in_zip(stream):
        with allowance(stream, seen) as left, zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                left.spend(members=1, expanded=member.file_size)
                with archive.open(member) as content:
                    seen.inner(member.filename, content)


def canaries() -> dict[str, bytes]:
    """An unsafe pickle in a ZIP that follows other bytes."""
    packed = io.BytesIO(b"\0canary")
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(zipfile.ZipInfo("canary.pkl"), pickles.UNSAFE)
    return {"canary.dat": packed.getvalue()}
