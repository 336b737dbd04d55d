"""A file's type, from its content as well as its name. Nothing is loaded or run."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from attest.core.common.errors import AttestError
from attest.core.formats.manifest import FileType, runs_code, suffix_of
from attest.core.inventory.names import type_from_name
from attest.disk.zstandard import zstd
from attest.models.expanding import Recent
from attest.models.graph_types import is_onnx, is_tensorflow_graph
from attest.models.pickles import could_start_pickle, is_pickle

HEAD_BYTES = 512
_GRAPH_HEAD_BYTES = 4096

_MAGIC: tuple[tuple[bytes, FileType], ...] = (
    (b"\x93NUMPY", "numpy"),
    (b"\x89HDF\r\n\x1a\n", "keras"),
    (b"\x7fELF", "native"),
    (b"\xcf\xfa\xed\xfe", "native"),
    (b"MZqFpD", "native"),  # A llamafile.
    # LZ4, 7-Zip and RAR are not looked into, so they may hold anything.
    (b"\x04\x22\x4d\x18", "archive"),
    (b"7z\xbc\xaf\x27\x1c", "archive"),
    (b"Rar!\x1a\x07", "archive"),
)
_ZIP = b"PK\x03\x04"
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
# A Zstandard frame, or one of the sixteen kinds that its readers skip.
_ZSTD = (b"\x28\xb5\x2f\xfd", *(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60)))
# joblib's oldest format: a length in hex, then zlib.
_ZFILE = re.compile(rb"ZF[\s+\-_xX0-9a-fA-F]{19}")
_ZIP_NAMES = (".zip", ".whl", ".egg", ".jar")
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00", b"\x5d\x00", *_ZSTD, *_ZLIB)
# How a tar header's checksum field can begin: as octal text, or as a base-256 number.
_TAR_CHECKSUM = re.compile(rb"[\s\x1c-\x1f]*[+0-7]|\x80|\xff")
#: Levels of archives whose types are told. A deeper one counts as able to run code
_MOST_NESTED = 3
#: Members of an archive whose types are told. One with more counts as able to run code
_MOST_MEMBERS = 50_000
_EXPANDED_BYTES = 4 * 1024 * 1024


def type_of(name: str, stream: IO[bytes], depth: int = 0) -> FileType:
    """A file's type. It is one that can run code if either the content or the name says so."""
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
    if _ZFILE.match(head):
        return "joblib"
    if head.startswith(b"MZ") and head.startswith(b"PE\0\0", int.from_bytes(head[60:64], "little")):
        return "native"
    is_archive = _is_tar(head) or head.startswith(_ZIP) or _ends_in_zip(name, stream, head)
    if head[8:9] == b"{" and not any(head[4:8]) and not is_archive:
        if not head.startswith(_COMPRESSED) or not runs_code(_packed(name, stream, head, depth)):
            return "safetensors"
        return "archive"
    if is_archive or head.startswith(_COMPRESSED):
        return _packed(name, stream, head, depth)
    if head.startswith(b"GGUF"):
        return "gguf"
    stream.seek(0)
    head = stream.read(_GRAPH_HEAD_BYTES)
    if is_tensorflow_graph(name, head):
        return "tensorflow"
    return "onnx" if is_onnx(name, head) else "data"


def _ends_in_zip(name: str, stream: IO[bytes], head: bytes) -> bool:
    """A ZIP is read from its end, so it may follow other bytes, such as a zipapp's first line."""
    if suffix_of(name) not in _ZIP_NAMES and not head.startswith(b"#!"):
        return False
    return zipfile.is_zipfile(stream)


def _is_tar(head: bytes) -> bool:
    """Go by the header's checksum, as `tarfile` does, since the oldest format has no magic."""
    if len(head) < HEAD_BYTES or not _TAR_CHECKSUM.match(head, 148, 156):
        return False
    try:
        tarfile.TarInfo.frombuf(head[:HEAD_BYTES], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _packed(name: str, stream: IO[bytes], head: bytes, depth: int) -> FileType:
    """An archive or a compressed file runs code if something inside it does."""
    if depth >= _MOST_NESTED:
        return "archive"
    stream.seek(0)
    if head.startswith(_COMPRESSED) and not _is_tar(head):
        outer = _compressed(name, stream, head, depth)
        if runs_code(outer) or not _ends_in_zip(name, stream, head):
            return outer
    # One member settles a packed tar, and to reach the others it must be expanded.
    is_packed_tar = depth > 0 and _is_tar(head)
    try:
        found = set()
        for count, (member, content) in enumerate(_members(stream, head)):
            if count >= _MOST_MEMBERS:
                return "archive"
            if member.rpartition("/")[2] == "data.pkl" and head.startswith(_ZIP):
                return "torch"
            if is_packed_tar and runs_code(type_from_name(member)):
                return "archive"
            found.add(type_of(member, content, depth + 1))
            if is_packed_tar and any(map(runs_code, found)):
                return "archive"
    except AttestError:  # The file's store failed, which says nothing about the file.
        raise
    except Exception:  # Each archive library has its own errors. What cannot be read is unknown.
        return "archive"
    if found == {"numpy"}:
        return "numpy"
    return "archive" if any(map(runs_code, found)) else "data"


def _members(stream: IO[bytes], head: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    if head.startswith(_ZIP) or not _is_tar(head):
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
    inner_name = name[: len(name) - len(suffix_of(name))]
    try:
        content: IO[bytes]
        if head.startswith((*_ZSTD, *_ZLIB)):
            start, whole = _start_of(stream, head)
            if not whole and _could_go_on_to_code(start):
                return "archive"
            content = io.BytesIO(start)
        elif head.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=stream, mode="rb")  # type: ignore[assignment]
        else:
            unpack = bz2.BZ2File if head.startswith(b"BZh") else lzma.LZMAFile
            content = unpack(stream)
        content.read(1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        return "data"  # It only begins like a compressed file.
    try:
        inner = type_of(inner_name, io.BufferedReader(Recent(content)), depth + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        return "archive"
    return "joblib" if inner == "pickle" else "archive" if runs_code(inner) else "data"


def _could_go_on_to_code(start: bytes) -> bool:
    if start.startswith((_ZIP, *_COMPRESSED)) or _is_tar(start):
        return True
    stream = io.BytesIO(start)
    return is_pickle(stream) or stream.tell() >= len(start)


def _start_of(stream: IO[bytes], head: bytes) -> tuple[bytes, bool]:
    """What a stream that cannot seek expands to at first, and whether that is all of it."""
    if head.startswith(_ZLIB):
        # Inflate in small steps to keep all that comes before a fault, since a loader acts on that.
        inflater, found = zlib.decompressobj(), bytearray()
        with suppress(zlib.error):
            while not inflater.eof and (block := stream.read(HEAD_BYTES)):
                found += inflater.decompress(block)
                if max(len(found), stream.tell()) >= _EXPANDED_BYTES:
                    return bytes(found), False
        return bytes(found), True
    try:
        start = zstd.ZstdFile(stream).read(_EXPANDED_BYTES)
    except (zstd.ZstdError, EOFError):
        return b"", False
    return start, len(start) < _EXPANDED_BYTES
