"""ZIP, tar and compressed files, torch's among them. Each member is examined by its own type."""

import bz2
import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO

from typing_extensions import override

from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import HEAD_BYTES, Seen, Unreadable, note
from attest.scanning.formats import pickles, streams, zips
from attest.scanning.formats.allowance import Allowance, allowance
from attest.scanning.formats.streams import Decompressor, Expanded, part

# A ZIP is read from its end, so under these names it may follow other bytes.
_ZIP_NAMES = (".zip", ".whl", ".egg", ".jar", ".skops", ".keras", ".distcp")
_COMPRESSED_NAMES = (".gz", ".z", ".bz2", ".xz", ".lzma", ".lz4", ".zst")
_METHODS: dict[int, Callable[[], Decompressor]] = {
    zipfile.ZIP_DEFLATED: lambda: streams.Inflater(-zlib.MAX_WBITS),
    zipfile.ZIP_BZIP2: bz2.BZ2Decompressor,
    93: streams.zstandard,
}
# The record, below an archive's top folder, by which torch knows each kind of program.
_PROGRAMS = {
    "constants.pkl": "is a TorchScript program",
    "bytecode.pkl": "is a TorchScript program",
    ".data/extern_modules": "is a torch.package, which carries its own code",
    "archive_format": "is an exported torch program",
    "serialized_exported_program.json": "is an exported torch program",
}
# What torch reads as raw numbers, which may begin like anything, or as a word.
_TORCH_DATA = re.compile(
    r"(data|constants)/\d+|\.data/(\d+\.storage|serialization_id)"
    r"|byteorder|version|\.format_version|\.storage_alignment"
)
_LONGEST_TAR_HEADER = 2**20


def claims(name: str, head: bytes) -> bool:
    """Whether it begins as a packed file, or is named or shaped like one that ends in a ZIP."""
    return streams.is_packed(head) or suffix_of(name) in _ZIP_NAMES or head.startswith(b"#!")


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Examine the members. A file may be valid in several formats, so each is tried."""
    with allowance(stream, seen) as left:
        head = stream.read(HEAD_BYTES)
        for magic, kind in streams.UNOPENED.items():
            if head.startswith(magic):
                note(seen.unread, f"is a {kind} archive, which is not opened")
        if streams.is_tar(head):
            _tar(stream, seen, left)
        if compression := streams.compression_of(head):
            suffix = suffix_of(name)
            inner = name[: -len(suffix)] if suffix in _COMPRESSED_NAMES else name
            _expand(inner, Expanded(stream, compression[1], compression[0], left), seen)
        may_end_in_zip = suffix_of(name) in _ZIP_NAMES or head.startswith(b"#!")
        if head.startswith(streams.ZIP) or (may_end_in_zip and zipfile.is_zipfile(stream)):
            _zips(stream, seen, left)
        elif suffix_of(name) == ".distcp" and head:
            note(seen.unread, "is not a row of torch archives")


def canaries() -> dict[str, bytes]:
    """An unsafe pickle in the first of two joined ZIP archives, and one in a compressed tar."""

    def zipped(content: bytes) -> bytes:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo("archive/data.pkl"), content)
        return packed.getvalue()

    member = tarfile.TarInfo("canary.pkl")
    member.size = len(pickles.UNSAFE)
    return {
        "canary.distcp": zipped(pickles.UNSAFE) + zipped(b"\x80\x02N."),
        "canary.tar.gz": gzip.compress(member.tobuf() + pickles.UNSAFE.ljust(1536, b"\0"), mtime=0),
    }


def _expand(name: str, expanded: Expanded, seen: Seen) -> None:
    with io.BufferedReader(expanded) as stream:
        seen.inner(name, stream)
    if expanded.damaged:
        note(seen.broken, "has compressed data that is cut short or damaged")


def _zips(stream: IO[bytes], seen: Seen, left: Allowance) -> None:
    try:
        for members in zips.archives(stream, left):
            _zip(members, stream, seen, left)
    except zips.Damaged:
        note(seen.broken, "is a ZIP archive that is cut short or damaged")


def _zip(members: list[zips.Member], stream: IO[bytes], seen: Seen, left: Allowance) -> None:
    # torch finds a record whatever its case.
    records = [member.name.partition("/")[2].lower() for member in members]
    present = {*records, *(member.name for member in members if member.name.endswith(".json"))}
    programs = [text for record, text in _PROGRAMS.items() if record in present]
    is_torch = bool(programs) or "data.pkl" in present
    before = set(seen.imports) if programs else None
    for text in programs:
        note(seen.code, text)
    for member, record in zip(members, records, strict=True):
        if member.name.endswith("/") and member.length <= 2:
            continue
        if (is_torch and _TORCH_DATA.fullmatch(record)) or (programs and record.endswith(".py")):
            continue
        if member.is_encrypted:  # Some loaders ignore this flag, so it is examined anyway.
            note(seen.unread, "has an encrypted member")
        content = part(stream, member.start, member.length)
        if member.method == zipfile.ZIP_STORED:
            seen.inner(member.name, content)
        elif member.method in _METHODS:
            _expand(member.name, Expanded(content, 0, _METHODS[member.method], left), seen)
        else:
            note(seen.unread, f"has a member compressed by ZIP method {member.method}")
    if before is not None:  # These are the program's own classes, not Python's.
        seen.imports -= {name for name in seen.imports - before if re.match(r"__torch__[.:]", name)}


class _Headers(io.BufferedReader):
    """Bounds each read, since `tarfile` reads a header whole, however long it claims to be."""

    @override
    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_TAR_HEADER:
            raise Unreadable(f"has a tar header of more than {_LONGEST_TAR_HEADER >> 20} MiB")
        return super().read(size)


def _tar(stream: IO[bytes], seen: Seen, left: Allowance) -> None:
    try:
        with tarfile.open(fileobj=_Headers(streams.Part(stream, 0, 2**48)), mode="r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                left.spend(members=1)
                if member.size < 0 or archive.offset < member.offset_data:
                    raise tarfile.ReadError
                _tar_member(member, part(stream, member.offset_data, member.size), seen)
            stream.seek(archive.offset)
    except (tarfile.TarError, OSError, ValueError, RecursionError):
        note(seen.broken, "is a tar archive that is cut short or damaged")
        return
    while block := stream.read(2**16):
        if block.strip(b"\0"):
            raise Unreadable("has bytes after the end of its tar archive")


def _tar_member(member: tarfile.TarInfo, content: IO[bytes], seen: Seen) -> None:
    if member.isdir():
        return
    if not member.isreg() or member.issparse():
        note(seen.unread, "has a member that is a link, a device or a sparse file")
    elif member.name in ("storages", "tensors"):
        pickles.examine_torch_tar_member(member.name, content, seen)
    else:
        seen.inner("pickle.pkl" if member.name == "pickle" else member.name, content)
