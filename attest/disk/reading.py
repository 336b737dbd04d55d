"""Reading single files, within limits."""

import hashlib
import os
import stat
from pathlib import Path
from typing import IO, BinaryIO

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.disk.paths import StrPath, os_errors

# Non-blocking, so that opening a named pipe cannot hang. It changes nothing for regular files.
READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def open_regular(path: StrPath) -> BinaryIO:
    """Open a regular file. A folder, a pipe or a device is an error, and cannot block."""
    with os_errors("read", path):
        descriptor = os.open(path, READ_FLAGS)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise InputError(f"{os.fspath(path)} is a folder.", "Name a file.")
    raise InputError(f"{os.fspath(path)} is not a regular file.", "Save it to a file first.")


def read_limited(stream: IO[bytes], name: str, limit: int) -> bytes:
    """All of a stream that is no longer than `limit`."""
    chunks, size = [], 0
    while chunk := stream.read(limits.MIB):
        size += len(chunk)
        limits.check_size(name, size, limit)
        chunks.append(chunk)
    return b"".join(chunks)


def read_bytes(path: StrPath, limit: int) -> bytes:
    """All of a regular file that is no larger than `limit`."""
    with open_regular(path) as stream, os_errors("read", path):
        limits.check_size(os.fspath(path), os.fstat(stream.fileno()).st_size, limit)
        return read_limited(stream, os.fspath(path), limit)


def write_part(content: bytes | Path, digest: str, target: IO[bytes]) -> None:
    """Write out bytes, or a file that must still have the digest with which it was read."""
    if isinstance(content, bytes):
        target.write(content)
        return
    with open_regular(content) as source:
        if digest_stream(source, target) != digest:
            raise InputError(
                f"{content} changed after it was read.",
                "Let its tool finish, and run the command again.",
            )


def digest_stream(stream: IO[bytes], copy_to: IO[bytes] | None = None) -> str:
    """The SHA-256 of the rest of a stream, which is also written to `copy_to`."""
    digest = hashlib.sha256()
    while chunk := stream.read(limits.MIB):
        digest.update(chunk)
        if copy_to is not None:
            copy_to.write(chunk)
    return digest.hexdigest()
