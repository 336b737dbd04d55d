"""Where a log's files lie: a folder, S3, or a web server that can only be read."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from typing_extensions import override

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.disk.locks import locked
from attest.disk.paths import StrPath, as_path, os_errors
from attest.disk.reading import read_bytes
from attest.disk.writing import write_whole
from attest.sources.urls import is_url


class Storage(ABC):
    """Named files that are read and written whole. `label` is what messages call the place."""

    label: str
    # The same for every spelling of one place.
    address: str

    @abstractmethod
    def read(self, name: str, limit: int) -> bytes | None:
        """A file, or None if there is none."""

    def write(self, name: str, data: bytes) -> None:
        """Write or replace a file."""
        raise InputError(f"{self.label} can only be read.", "Name the log's folder or s3:// URL.")

    def swap(self, name: str, data: bytes, old: bytes | None) -> bool:
        """Write a file only if it is as it was last read: `old`, or absent. Says whether it did."""
        self.write(name, data)
        return False

    def discard(self, names: Sequence[str]) -> None:
        """Delete files that nothing needs, if that is allowed."""
        return


class Folder(Storage):
    """A log on this machine or on a shared disk."""

    def __init__(self, path: Path) -> None:
        self._path, self.label, self.address = path, str(path), os.path.realpath(path)

    @override
    def read(self, name: str, limit: int) -> bytes | None:
        path = self._path / name
        with os_errors("read", path):
            try:
                return read_bytes(path, limit) if path.exists() else None
            except InputError:
                if path.exists():
                    raise
                return None  # It was a partial tile, and a writer has just discarded it.

    @override
    def write(self, name: str, data: bytes) -> None:
        write_whole(self._path / name, data)

    @override
    def swap(self, name: str, data: bytes, old: bytes | None) -> bool:
        with os_errors("write in", self._path), locked(self._path, ".lock") as held:
            if not held:
                cause = f"{self.label} has no file locks, so two writers could fork the log."
                raise InputError(cause, "Keep the log on another disk, or at s3://.")
            if is_same := self.read(name, limits.CLAIM_BYTES) == old:
                self.write(name, data)
            return is_same

    @override
    def discard(self, names: Sequence[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self._path / name).unlink()


class Web(Storage):
    """A log behind any static web server. Its signatures protect it, so plain HTTP will do."""

    def __init__(self, url: str) -> None:
        from attest.sources import web

        self.label = self.address = web.checked_url(url)
        self._download = web.download

    @override
    def read(self, name: str, limit: int) -> bytes | None:
        return self._download(f"{self.label}/{name}", limit)


class S3(Storage):
    """A log below a prefix, in a store that honours If-Match and If-None-Match."""

    def __init__(self, url: str) -> None:
        with needs("A log at s3://", "stores"):
            from attest.sources.s3 import Objects
        self.label = url.rstrip("/")
        self._objects = Objects(self.label + "/")
        self.address = f"{self._objects.endpoint} {self.label}"

    @override
    def read(self, name: str, limit: int) -> bytes | None:
        return self._objects.read(name, limit)

    @override
    def write(self, name: str, data: bytes) -> None:
        self._objects.put(name, data)

    @override
    def swap(self, name: str, data: bytes, old: bytes | None) -> bool:
        condition = {"IfMatch": self._objects.etags[name]} if old else {"IfNoneMatch": "*"}
        return self._objects.put(name, data, **condition)

    @override
    def discard(self, names: Sequence[str]) -> None:
        with suppress(InputError):
            self._objects.delete(names)


def open_storage(place: StrPath) -> Storage:
    """The storage that a path or a URL names."""
    if not is_url(place):
        return Folder(as_path(place, "the log"))
    if place.startswith("s3://"):
        return S3(place)
    if place.startswith(("https://", "http://")):
        return Web(place)
    raise InputError("A log cannot be kept at such a URL.", "Give a folder, s3:// or https://.")
