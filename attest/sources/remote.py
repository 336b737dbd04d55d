"""One revision of a folder or a file in a store."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Literal, TypeVar

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some
from attest.disk.passport_layout import BUNDLE
from attest.sources.streams import Chunks, as_file

RELEASES = 10_000
NAME_BYTES = 4096

_UNSAFE = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)|[\x00\\\ud800-\udfff]|\A[A-Za-z]:")

T = TypeVar("T")


class Absent(InputError):
    """The store answered, and has nothing under that name."""


@dataclass(frozen=True)
class Remote:
    """`files` maps checked names, sorted, to sizes. `url` names the revision, where a URL can."""

    url: str
    shape: Literal["file", "folder"]
    files: Mapping[str, int] = field(repr=False)
    # Takes a name, a start and a stop.
    fetch: Callable[[str, int, int], Chunks] = field(repr=False)
    # Empty objects that stand for folders, unless a model was signed with them.
    markers: tuple[str, ...] = field(default=(), repr=False)

    def open(self, name: str, start: int = 0, stop: int | None = None) -> BinaryIO:
        """A file that resumes by itself and raises only `InputError`. Give each thread its own."""
        size = self.files[name]
        end = size if stop is None else min(stop, size)

        def chunks(position: int) -> Chunks:
            if position < end or position == size == 0:
                yield from self.fetch(name, position, end)

        return as_file(chunks, start, end)

    def below(self, folder: str) -> "Remote":
        """The files in a folder, at the same revision. There may be none."""
        if not folder:
            return self
        prefix = folder + "/"
        return replace(
            self,
            url=f"{self.url.rstrip('/')}/{folder}",
            files={
                n[len(prefix) :]: size for n, size in self.files.items() if n.startswith(prefix)
            },
            fetch=lambda name, start, stop: self.fetch(prefix + name, start, stop),
            markers=tuple(n[len(prefix) :] for n in self.markers if n.startswith(prefix)),
        )

    def at(self, path: str) -> "Remote":
        """The file or the folder that a URL's path names, at the same revision."""
        path = path.rstrip("/")
        if path in self.files:
            url, alone = f"{self.url}/{path}", {path.rpartition("/")[2]: self.files[path]}
            return Remote(url, "file", alone, lambda _, start, stop: self.fetch(path, start, stop))
        found = self.below(path)
        if not found.files:
            tops = some(sorted({shorten(name.partition("/")[0]) for name in self.files}))
            raise Absent(
                f"There are no files at {found.url}.", f"Check the URL. Its top has {tops}."
            )
        return found

    def passport_folders(self) -> list[str]:
        """The folders that hold a passport's bundle. The top is ""."""
        return [name.rpartition("/")[0] for name in self.files if name.split("/")[-1] == BUNDLE]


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
    """The URL is not repeated, since what is wrong with it may be a password."""
    return InputError("The store's URL cannot be understood.", f"Write it as {forms}.")


def limited(url: str, items: Iterable[T], limit: int, things: str) -> Iterator[T]:
    for count, item in enumerate(items, 1):
        limits.check_count(url, count, limit, things, "Give a URL with less below it.")
        yield item


def bad_name(url: str, name: str, cause: str) -> InputError:
    return InputError(
        f"{url} lists {shorten(ascii(name))}, which {cause}.",
        "Remove it from the store, or upload the release again to an empty place.",
    )
