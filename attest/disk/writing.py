"""Writing single files, whole or not at all."""

import errno
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from mmap import ACCESS_READ, mmap
from pathlib import Path

from attest.core.common.errors import InputError
from attest.disk.paths import os_errors


def write_new(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write a file that must not exist yet. It appears whole or not at all."""
    with os_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = _scratch_for(path)
        try:
            _create(scratch, data, mode)
            try:
                os.link(scratch, path)  # Unlike renaming, this never replaces a file.
            except OSError:  # Not every file system has links.
                if os.path.lexists(path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
                scratch.rename(path)
        finally:
            with suppress(OSError):
                scratch.unlink()


def _scratch_for(path: Path) -> Path:
    return path.with_name(f".attest-{os.urandom(6).hex()}.tmp")


def _create(path: Path, data: bytes, mode: int) -> None:
    with open(path, "xb", opener=partial(os.open, mode=mode)) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def write_whole(path: Path, data: bytes) -> None:
    """Write or replace a file, so that a reader sees the old one or all of the new one."""
    with os_errors("write", path):
        # A device such as /dev/stdout, or a file that cannot be renamed over, is written into.
        if path.exists() and (not path.is_file() or is_pinned(path)):
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = _scratch_for(path)
        try:
            with scratch.open("xb") as stream:
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copymode(path, scratch)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            scratch.replace(path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # A file that is mounted into a container.
                raise
            path.write_bytes(data)
        finally:
            with suppress(OSError):
                scratch.unlink()


def is_pinned(path: Path) -> bool:
    """Whether a file or folder lies where nothing may be made or renamed beside it."""
    return not os.access(path.parent, os.W_OK)


def check_replaceable(path: Path, what: str, is_own: Callable[[Path], bool]) -> None:
    """Raise if writing here would replace anything but an empty file or our own earlier output."""
    with os_errors("write", path):
        if path.is_dir():
            raise InputError(f"{path} is a folder.", "Name a file to write.")
        if path.is_file() and path.stat().st_size and not is_own(path):
            raise InputError(
                f"{path} exists and is not {what}, so it is never replaced.",
                "Choose another name, or delete that file.",
            )


def holds(mark: bytes, path: Path) -> bool:
    """Whether a regular expression matches anywhere in a file that is not empty."""
    with path.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as data:
        return re.search(mark, data) is not None
