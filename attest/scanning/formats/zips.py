"""Every ZIP archive in a file, and where each member's bytes lie.

torch's reader ignores checksums and flags that stop `zipfile`, and finds the directory by another
rule. So `zipfile` only parses directories here, and a file that could have two is left unread.
"""

import io
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from attest.scanning.examiner import Unreadable
from attest.scanning.formats.allowance import Allowance
from attest.scanning.formats.streams import part

#: The directory of a scanned ZIP
MOST_DIRECTORY_BYTES = 8 * 2**20
_ENTRY, _END, _END64, _LOCATOR = b"PK\x01\x02", b"PK\x05\x06", b"PK\x06\x06", b"PK\x06\x07"
# The longest data descriptor, which may follow a member.
_DESCRIPTOR = 24
_OUTSIDE = "has bytes that belong to no member of an archive"


class Damaged(Exception):
    """The archive's directory is missing, or does not fit the file."""


@dataclass(frozen=True)
class Member:
    """An archive's member. `start` and `length` locate its stored bytes in the whole file."""

    name: str
    start: int
    length: int
    method: int
    is_encrypted: bool


def _read(stream: IO[bytes], start: int, length: int) -> bytes:
    if not 0 <= start < 2**48:
        return b""
    stream.seek(start)
    return stream.read(length)


def archives(stream: IO[bytes], left: Allowance) -> Iterator[list[Member]]:
    """The members of each archive in a file, starting with the last archive.

    Stray bytes and ambiguous directories are raised at the end, once every member has been given.
    """
    end = size = stream.seek(0, io.SEEK_END)
    read: set[int] = set()
    pointed: list[int] = []
    is_tight = True
    while end:
        tail, at = b"", -1
        for reach in (22, 22 + 2**16):
            tail = _read(stream, max(0, end - reach), min(end, reach))
            if (at := tail.rfind(_END, 0, len(tail) - 18)) >= 0:
                break
        if at < 0:
            raise Damaged if end == size else Unreadable(_OUTSIDE)
        length, offset, comment = struct.unpack_from("<IIH", tail, at + 12)
        is_tight &= not tail[at + 22 + comment :].strip(b"\0\r\n")
        stop = record = end - len(tail) + at
        pointers = [offset]
        if (locator := _read(stream, stop - 20, 20)).startswith(_LOCATOR):
            record = stop - 76
            if not (wide := _read(stream, record, 56)).startswith(_END64):
                raise Unreadable("has a ZIP directory that readers find in different places")
            length, offset = struct.unpack_from("<QQ", wide, 40)
            pointers += [offset, int.from_bytes(locator[8:16], "little")]
        if length > MOST_DIRECTORY_BYTES:
            raise Unreadable(f"has a ZIP directory of more than {MOST_DIRECTORY_BYTES >> 20} MiB")
        if (start := record - length - offset) < 0:
            raise Damaged
        read |= {start + offset, record}
        pointed = pointed or pointers
        members = _members(part(stream, start, end - start), start, offset)
        left.spend(members=len(members) + 1)
        is_tight &= _fill(members, start, start + offset)
        yield [member for _, member in members]
        end = start
    # torch counts the last archive's offsets from the start of the whole file.
    if any(at not in read and _read(stream, at, 4) in (_ENTRY, _END64) for at in pointed):
        raise Unreadable("has a ZIP directory that readers find in different places")
    if not is_tight:
        raise Unreadable(_OUTSIDE)


def _members(archive: IO[bytes], base: int, directory: int) -> list[tuple[int, Member]]:
    """Each member with the position of its header, in the order of the file."""
    try:
        with zipfile.ZipFile(archive) as parsed:
            entries = sorted(parsed.infolist(), key=lambda entry: entry.header_offset)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, struct.error):
        raise Damaged from None
    members = []
    for entry in entries:
        header = _read(archive, entry.header_offset, 30)
        if len(header) < 30 or not header.startswith(b"PK\x03\x04"):
            raise Damaged
        start = entry.header_offset + 30 + sum(struct.unpack_from("<HH", header, 26))
        if start + entry.compress_size > directory:
            raise Damaged
        is_encrypted = bool(entry.flag_bits & 1)
        member = Member(
            entry.filename, base + start, entry.compress_size, entry.compress_type, is_encrypted
        )
        members.append((base + entry.header_offset, member))
    return members


def _fill(members: list[tuple[int, Member]], start: int, end: int) -> bool:
    """Whether the members leave no gap. Overlapping ones could multiply the work without bound."""
    is_tight = True
    for header, member in members:
        if header < start:
            raise Unreadable("has archive members that overlap")
        is_tight &= header - start <= _DESCRIPTOR
        start = member.start + member.length
    return is_tight and end - start <= _DESCRIPTOR
