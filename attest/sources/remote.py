"""One revision of a folder or a file in a store."""

import io
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, BinaryIO, Literal, TypeVar

from typing_extensions import override

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some
from attest.sources.source import Keep, Source, kept

#: Releases below one URL
RELEASES = 10_000
#: A name in a store's listing
NAME_BYTES = 4096

_UNSAFE = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)|[\x00\\\ud800-\udfff]|\A[A-Za-z]:")

T = TypeVar("T")
Chunks = Generator[bytes, None, None]
# Takes a file's name, a start and a stop.
Fetch = Callable[[str, int, int], Chunks]


class Absent(InputError):
    """The store answered, and has nothing under that name."""


class Remote(Source):
    """Files in a store. `files` maps checked names to sizes, and `url` pins them if it can."""

    url: str

    def __init__(
        self,
        url: str,
        shape: Literal["file", "folder"],
        files: Mapping[str, int],
        fetch: Fetch,
        markers: Collection[str] = (),
        packed: Mapping[str, tuple[str, int]] | None = None,
    ) -> None:
        self.url = self.label = url
        self.packed = packed or {}
        self._shape, self.files, self.fetch, self.markers = shape, files, fetch, markers

    @property
    @override
    def shape(self) -> Literal["file", "folder"]:
        return self._shape

    @override
    def names(self, keep: Keep | None = None, limit: int | None = None) -> list[str]:
        limits.check_count(self.url, len(self.files), limit or limits.MODEL_FILES, "files")
        return kept(self.files, keep if self.shape == "folder" else None)

    @override
    def size(self, name: str) -> int:
        return 0 if name in self.markers else self.files[self._own(name)]

    def _own(self, name: str) -> str:
        return next(iter(self.files)) if self.shape == "file" else name

    @override
    def search(self, name: str, limit: int | None = None) -> Iterator[str]:
        below = (f"{name}/{file}" for file in self.below(name).files)
        return iter([name]) if name in self.files else below

    @override
    def place_of(self, other: Source) -> str | None:
        top = self.url.rstrip("/") + "/"
        if isinstance(other, Remote) and other.shape == "folder" and other.url.startswith(top):
            return other.url[len(top) :].rstrip("/")
        return None

    @override
    def open(self, name: str, start: int = 0, stop: int | None = None) -> BinaryIO:
        """A file that resumes by itself and raises only `InputError`. Give each thread its own."""
        size = self.size(name)
        end = size if stop is None else min(stop, size)

        def chunks(position: int) -> Chunks:
            if position < end or position == size == 0:
                yield from self.fetch(self._own(name), position, end)

        return as_file(chunks, start, end)

    def below(self, folder: str) -> "Remote":
        """The files in a folder, at the same revision. There may be none."""
        if not folder:
            return self
        prefix = folder + "/"
        # In sorted names, a folder's files lie side by side. "0" is the character after "/".
        first, end = (bisect_left(self._sorted, folder + after) for after in "/0")
        return Remote(
            f"{self.url.rstrip('/')}/{folder}",
            "folder",
            {name[len(prefix) :]: self.files[name] for name in self._sorted[first:end]},
            lambda name, start, stop: self.fetch(prefix + name, start, stop),
            {name[len(prefix) :] for name in self.markers if name.startswith(prefix)},
            {n[len(prefix) :]: self.packed[n] for n in self._sorted[first:end] if n in self.packed},
        )

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.files)

    @override
    def at(self, path: str) -> "Remote":
        """The file or the folder that a URL's path names, at the same revision."""
        path = path.rstrip("/")
        if path in self.files:
            url = f"{self.url.rstrip('/')}/{path}"
            alone = {path.rpartition("/")[2]: self.files[path]}
            packed = dict.fromkeys(alone, self.packed[path]) if path in self.packed else {}
            return Remote(url, "file", alone, lambda _, *span: self.fetch(path, *span), (), packed)
        found = self.below(path)
        if not found.files:
            tops = some(sorted({shorten(name.partition("/")[0]) for name in self.files}))
            raise Absent(
                f"There are no files at {found.url}.", f"Check the URL. Its top has {tops}."
            )
        return found

    def remembering(self, room: int) -> "Remote":
        """The same files, with the first `room` bytes of those that are read kept in memory."""
        known: dict[str, bytes] = {}

        def fetch(name: str, start: int, stop: int) -> Chunks:
            nonlocal room
            if name not in known and self.size(name) <= room:
                known[name] = self.head(name, self.size(name) + 1)
                room -= self.size(name)
            yield from [known[name][start:stop]] if name in known else self.fetch(name, start, stop)

        return Remote(self.url, self.shape, self.files, fetch, self.markers, self.packed)


def checked(url: str, listed: Iterable[tuple[str, int]]) -> dict[str, int]:
    """A store's listing, if every name in it can be a file below one folder."""
    files: dict[str, int] = {}
    for name, size in limited(url, listed, limits.MODEL_FILES, "files"):
        if _UNSAFE.search(name) or len(name.encode()) > NAME_BYTES:
            raise bad_name(url, name, "cannot be a file's name inside a folder")
        if name in files:
            raise bad_name(url, name, "is there twice")
        if type(size) is not int or size < 0:
            raise bad_name(url, name, "has no size")
        limits.check_count(url, name.count("/"), limits.MODEL_DEPTH, "nested folders")
        files[name] = size
    for name in files:
        while name := name.rpartition("/")[0]:
            if name in files:
                raise bad_name(url, name, "is both a file and a folder")
    if not files:
        raise Absent(f"There are no files at {url}.", "Check the URL.")
    return dict(sorted(files.items()))


def malformed(forms: str) -> InputError:
    """The error for a URL of the wrong form. The URL is not quoted: it may hold a password."""
    return InputError("The store's URL cannot be understood.", f"Write it as {forms}.")


def limited(url: str, items: Iterable[T], limit: int, things: str) -> Iterator[T]:
    """The items, up to a limit on their number."""
    for count, item in enumerate(items, 1):
        limits.check_count(url, count, limit, things, "Give a URL with less below it.")
        yield item


def bad_name(url: str, name: str, cause: str) -> InputError:
    """The error for a name in a store's listing that no file can have."""
    return InputError(
        f"{url} lists {shorten(ascii(name))}, which {cause}.",
        "Remove it from the store, or upload the release again to an empty place.",
    )


def as_file(chunks: Callable[[int], Chunks], start: int, size: int) -> BinaryIO:
    """A seekable file over `chunks(position)`. Nothing is asked for before the first read."""
    return io.BufferedReader(_File(chunks, start, size))


class _File(io.RawIOBase):
    def __init__(self, chunks: Callable[[int], Chunks], start: int, size: int) -> None:
        self._from, self._position, self._size = chunks, start, size
        self._chunks: Chunks | None = None
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            self._chunks = self._chunks or self._from(self._position)
            try:
                self._rest = memoryview(next(self._chunks))
            except StopIteration:
                return 0
            except BaseException:
                self._chunks = None  # Or the next read would take the failure for the file's end.
                raise
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (0, self._position, self._size)[whence]
        if target < 0:
            raise OSError("negative seek position")
        if 0 <= target - self._position <= len(self._rest):
            self._rest = self._rest[target - self._position :]
        else:
            self._hang_up()
        self._position = target
        return target

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._chunks:
            self._chunks.close()
        self._chunks, self._rest = None, memoryview(b"")
