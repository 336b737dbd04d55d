"""A file's type, from its content as well as its name. Nothing is loaded or run."""

import io
from collections.abc import Iterator
from typing import IO

from attest.core.filetypes import FileType, runs_code, suffix_of, type_from_name
from attest.files.disk import open_regular, os_errors
from attest.files.pickles import could_start_pickle, is_pickle

HEAD_BYTES = 512

_MAGIC: tuple[tuple[bytes, FileType], ...] = (
    (b"\x93NUMPY", "numpy"),
    (b"\x89HDF\r\n\x1a\n", "keras"),
    (b"\x7fELF", "native"),
    (b"\xcf\xfa\xed\xfe", "native"),
    (b"ZF0x", "joblib"),
    # LZ4, Zstandard, 7-Zip and RAR are not looked into, so they may hold anything.
    (b"\x04\x22\x4d\x18", "archive"),
    (b"\x28\xb5\x2f\xfd", "archive"),
    (b"7z\xbc\xaf\x27\x1c", "archive"),
    (b"Rar!\x1a\x07", "archive"),
)
_ZIP = b"PK\x03\x04"
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00", b"\x5d\x00\x00", *_ZLIB)
_MOST_NESTED = 3
_MOST_MEMBERS = 50_000
_EXPANDED_BYTES = 4 * 1024 * 1024


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs.github.com/spec/") and b"oid sha256:" in head


def type_of_file(path: str, name: str) -> FileType:
    with open_regular(path) as stream, os_errors("read", path):
        return type_of(name, stream)


def type_of(name: str, stream: IO[bytes], depth: int = 0) -> FileType:
    """Content that can run code decides; failing that, a name that says so."""
    found = _from_content(name, stream, depth)
    named = type_from_name(name)
    if named in ("torch", "joblib") and found in ("pickle", "archive"):
        return named  # Both are pickles, bare or packed.
    if runs_code(found):
        return named if found == "archive" and runs_code(named) else found
    return named if runs_code(named) or named == "onnx" else found


def _from_content(name: str, stream: IO[bytes], depth: int) -> FileType:
    stream.seek(0)
    head = stream.read(HEAD_BYTES)
    # Before anything else: a file can be well-formed safetensors and a pickle at once.
    if could_start_pickle(head):
        stream.seek(0)
        if is_pickle(stream):
            return "pickle"
    for magic, file_type in _MAGIC:
        if head.startswith(magic):
            return file_type
    is_tar = head[257:262] == b"ustar"
    if head[8:9] == b"{" and not any(head[4:8]) and not (is_tar or head.startswith(_ZIP)):
        if not head.startswith(_COMPRESSED) or not runs_code(_packed(name, stream, head, depth)):
            return "safetensors"
        return "archive"
    if is_tar or head.startswith((_ZIP, *_COMPRESSED)):
        return _packed(name, stream, head, depth)
    return "gguf" if head.startswith(b"GGUF") else "data"


def _packed(name: str, stream: IO[bytes], head: bytes, depth: int) -> FileType:
    """An archive or a compressed file runs code if something inside it does."""
    if depth >= _MOST_NESTED:
        return "archive"
    stream.seek(0)
    if head[257:262] != b"ustar" and not head.startswith(_ZIP):
        return _compressed(name, stream, head, depth)
    try:
        found = set()
        for count, (member, content) in enumerate(_members(stream, head)):
            if count >= _MOST_MEMBERS:
                return "archive"
            if member.rpartition("/")[2] == "data.pkl" and head.startswith(_ZIP):
                return "torch"
            found.add(type_of(member, content, depth + 1))
    except Exception:  # Each archive library has its own errors. What cannot be read is unknown.
        return "archive"
    if found == {"numpy"}:
        return "numpy"
    return "archive" if any(map(runs_code, found)) else "data"


def _members(stream: IO[bytes], head: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile
    import zipfile

    if head.startswith(_ZIP):
        with zipfile.ZipFile(stream) as archive:
            for info in archive.infolist():
                with archive.open(info) as content:
                    yield info.filename, content
    else:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                if member.isfile() and (extracted := tar.extractfile(member)):
                    yield member.name, extracted


def _compressed(name: str, stream: IO[bytes], head: bytes, depth: int) -> FileType:
    import bz2
    import gzip
    import lzma
    import zlib

    inner_name = name[: len(name) - len(suffix_of(name))]
    try:
        content: IO[bytes]
        if head.startswith(_ZLIB):
            start = zlib.decompressobj().decompress(stream.read(_EXPANDED_BYTES), _EXPANDED_BYTES)
            if len(start) == _EXPANDED_BYTES and could_start_pickle(start):
                return "archive"
            content = io.BytesIO(start)
        elif head.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=stream)  # type: ignore[assignment]
        else:
            unpack = bz2.BZ2File if head.startswith(b"BZh") else lzma.LZMAFile
            content = unpack(stream)
        content.read(1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        return "data"  # It only begins like a compressed file.
    try:
        inner = type_of(inner_name, content, depth + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        return "archive"
    return "joblib" if inner == "pickle" else "archive" if runs_code(inner) else "data"
