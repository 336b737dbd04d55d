"""Keeping other processes out of a folder. A lock ends with its process, however that ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(folder: Path, file: str = "") -> Iterator[bool]:
    """Wait for the lock on a folder or, so that it holds over NFS too, on a file in it.

    Yields False where the file system has no locks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32" or not os.access(folder, os.R_OK):
        yield False
        return
    import fcntl

    descriptor = os.open(folder / file, os.O_RDWR | os.O_CREAT if file else os.O_RDONLY, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            held = True
        except OSError:
            held = False
        yield held
    finally:
        os.close(descriptor)
