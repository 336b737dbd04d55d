"""Named files, wherever they lie. Nothing that a source gives has been checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path
from typing import IO, Literal

from attest.core.common import limits
from attest.core.common.errors import InputError

# Takes a name and whether it is a folder. A listing leaves out whatever gets False, with all in it.
Keep = Callable[[str, bool], bool]


class Unhashable(InputError):
    """An entry that has no bytes to hash, or no name that can be written down."""


class Unsearchable(Exception):
    """A place that `Source.search` could not look through. Its argument names it and says why."""


class Source(ABC):
    """A folder or a single file. A single file can be read by any name, as it may be renamed."""

    # What messages call it: its path, or its URL at the revision that is read.
    label: str
    # Where it lies, if that is on this disk or in a store.
    path: Path | None = None
    url: str | None = None
    # Empty objects that stand for folders. One counts as a file only if it was signed as one.
    markers: Collection[str] = ()
    # For files that can only be reached by reading those before them: their stream and offset.
    packed: Mapping[str, tuple[str, int]] = {}

    @property
    @abstractmethod
    def shape(self) -> Literal["file", "folder"]:
        """Whether it is one file or a folder."""

    @abstractmethod
    def names(self, keep: Keep | None = None, limit: int | None = None) -> list[str]:
        """The sorted names of its files. `limit` is on entries, and is by default a model's."""

    @abstractmethod
    def size(self, name: str) -> int:
        """The size of a file, in bytes."""

    @abstractmethod
    def open(
        self, name: str, start: int = 0, stop: int | None = None
    ) -> AbstractContextManager[IO[bytes]]:
        """A file, at the offset `start`. The caller will read no further than `stop`."""

    def head(self, name: str, count: int) -> bytes:
        """The first `count` bytes of a file, or all of a shorter one."""
        with self.open(name, 0, count) as stream:
            return stream.read(count)

    def read(self, name: str, limit: int) -> bytes:
        """All of a file that is no larger than `limit`."""
        size = self.size(name)
        limits.check_size(
            self.label if self.shape == "file" else f"{self.label}/{name}", size, limit
        )
        return self.head(name, size + 1)

    def stamp(self, name: str) -> int:
        """A number that changes if the file is written to. A pinned revision never changes."""
        return 0

    def search(self, name: str, limit: int | None = None) -> Iterator[str]:
        """All but the folders at or below a name, broken links too. `limit` is on entries."""
        return (file for file in self.names() if file == name or file.startswith(f"{name}/"))

    def is_file(self, name: str) -> bool:
        """Whether something that `search` found has bytes to read."""
        return True

    def is_system_folder(self, name: str) -> bool:
        """Whether the system that mounts a volume keeps this folder there for itself."""
        return False

    def at(self, path: str) -> "Source":
        """The file or the folder at a path inside this one."""
        raise InputError(f"{self.label} holds no {path}.", "Name the model's folder.")

    def place_of(self, other: "Source") -> str | None:
        """The name that another source has inside this one, if it is a folder there."""
        return None


def kept(names: Iterable[str], keep: Keep | None) -> list[str]:
    """Apply `keep` to a flat list of files as a walk would, asking once about each folder."""
    if keep is None:
        return sorted(names)
    entered: dict[str, bool] = {}

    def takes(name: str) -> bool:
        for folder in accumulate(name.split("/")[:-1], "{}/{}".format):
            if folder not in entered:
                entered[folder] = keep(folder, True)
            if not entered[folder]:
                return False
        return keep(name, False)

    return list(filter(takes, sorted(names)))
