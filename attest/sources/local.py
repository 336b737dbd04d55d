"""A folder or a file on this disk. Links are followed, since a hub's cache is made of them."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Literal

from typing_extensions import override

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.disk.paths import inside, os_error, os_errors
from attest.disk.reading import READ_FLAGS, open_regular
from attest.sources.source import Keep, Source, Unhashable, Unsearchable

_SEARCHED_ENTRIES = 200_000
_RESTORE = "Restore its target, or copy the model with `cp -rL`."


class Local(Source):
    """A path on this disk. `what` names it in errors, as "the model" does."""

    path: Path

    def __init__(self, path: Path, what: str) -> None:
        self.path, self.label, self._what = path, str(path), what
        self._prefix = os.path.join(path, "")

    @cached_property
    @override
    def shape(self) -> Literal["file", "folder"]:
        refuse_dangling([self.path])
        with os_errors(f"read {self._what}", self.path):
            mode = self.path.stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            fix = f"Name {self._what}'s folder or file."
            raise InputError(f"{self.path} is not a file or a folder.", fix)
        return "file" if stat.S_ISREG(mode) else "folder"

    def path_of(self, name: str) -> str:
        """Where one of its files lies."""
        return self.label if self.shape == "file" else self._prefix + name

    @override
    def names(self, keep: Keep | None = None, limit: int | None = None) -> list[str]:
        if self.shape == "file":
            _check_name(self.path.name)
            return [self.path.name]
        found: list[str] = []
        count, limit = 0, limit or limits.MODEL_FILES
        pending: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ())]
        while pending:
            prefix, above = pending.pop()
            folder, inner = self.path_of(prefix.rstrip("/")) if prefix else self.label, list[str]()
            with os_errors("list the folder", folder):
                status = os.stat(folder)
                identity = (status.st_dev, status.st_ino)
                if identity in above and status.st_ino:
                    raise _loop(prefix.rstrip("/"))
                limits.check_count(prefix, len(above), limits.MODEL_DEPTH, "nested folders")
                with os.scandir(folder) as entries:
                    for entry in entries:
                        count += 1
                        limits.check_count(self.label, count, limit, "files and folders")
                        name, kind = prefix + entry.name, _kind_of(entry)
                        if keep is None or keep(name, kind == "folder"):
                            _check_entry(entry, name, kind)
                            (inner if kind == "folder" else found).append(name)
            pending += [(f"{name}/", (*above, identity)) for name in sorted(inner, reverse=True)]
        return sorted(found)

    @override
    def size(self, name: str) -> int:
        return self._status(name).st_size

    @override
    def stamp(self, name: str) -> int:
        status = self._status(name)
        return hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))

    def _status(self, name: str) -> os.stat_result:
        try:
            return os.stat(self.path_of(name))
        except OSError as error:
            raise os_error("read", self.path_of(name), error) from None

    @contextmanager
    @override
    def open(self, name: str, start: int = 0, stop: int | None = None) -> Iterator[IO[bytes]]:
        with open_regular(self.path_of(name)) as stream, os_errors("read", self.path_of(name)):
            stream.seek(start)
            yield stream

    @override
    def head(self, name: str, count: int) -> bytes:
        # A model may have very many small files, and a file object would double the cost of each.
        try:
            descriptor = os.open(self.path_of(name), READ_FLAGS)
            try:
                data = b""
                while len(data) < count and (more := os.read(descriptor, count - len(data))):
                    data += more
                return data
            finally:
                os.close(descriptor)
        except OSError as error:
            raise os_error("read", self.path_of(name), error) from None

    @override
    def search(self, name: str, limit: int | None = None) -> Iterator[str]:
        pending, entered = [name], set()
        for _ in range(limit or _SEARCHED_ENTRIES):
            if not pending:
                return
            here = pending.pop()
            try:
                status = os.stat(self.path_of(here))
                if not stat.S_ISDIR(status.st_mode):
                    yield here
                elif (status.st_dev, status.st_ino) not in entered:
                    entered.add((status.st_dev, status.st_ino))
                    children = sorted(os.listdir(self.path_of(here)), reverse=True)
                    pending += [f"{here}/{child}" for child in children]
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise Unsearchable(f"{here} (unreadable)") from None
                if os.path.islink(self.path_of(here)):
                    yield here
        raise Unsearchable(f"{name} (too many files to search)")

    @override
    def is_file(self, name: str) -> bool:
        return os.path.isfile(self.path_of(name))

    @override
    def is_system_folder(self, name: str) -> bool:
        path = self.path_of(name)
        if name == "lost+found":  # mkfs makes it, for root alone.
            is_shut = not os.access(path, os.R_OK) and not os.access(path, os.X_OK)
            return os.lstat(path).st_uid == 0 and is_shut
        folder, last = os.path.split(path)
        return last.startswith("..") and _is_kubernetes_data(folder, last)

    @override
    def at(self, path: str) -> "Local":
        return Local(self.path / path, self._what)

    @override
    def place_of(self, other: Source) -> str | None:
        # The other path need not exist: it may be a passport that is about to be written.
        if isinstance(other, Local) and not other.path.is_file():
            return inside(other.path, self.path)
        return None

    def was_never_asked_for(self, name: str) -> bool:
        """Whether this is a snapshot in the Hub's cache, where no loader has looked for the file.

        The client notes under .no_exist each file that it asked for and the repository lacked.
        """
        snapshot = self.path.resolve()
        repository = snapshot.parent.parent
        is_cache = snapshot.parent.name == "snapshots" and repository.name.startswith("models--")
        return is_cache and not (repository / ".no_exist" / snapshot.name / name).exists()


def refuse_dangling(paths: Iterable[Path]) -> None:
    """Raise if one of these is a link to nothing, as in a cache copied without its blobs."""
    for path in paths:
        if os.path.islink(path) and not os.path.exists(path):
            raise InputError(f"{path} is a dangling link to {os.readlink(path)}.", _RESTORE)


def _is_kubernetes_data(folder: str, name: str) -> bool:
    """Kubernetes writes a volume's files to ..DATE, points ..data at it, and links each file."""
    link = os.path.join(folder, "..data")
    if not os.path.islink(link) or not os.path.isdir(link):
        return False
    target = os.readlink(link)
    if name not in ("..data", target) or not target.startswith("..2") or "/" in target:
        return False
    outer = {file: os.path.join(folder, file) for file in os.listdir(link)}
    return all(os.path.islink(at) and os.readlink(at) == f"..data/{n}" for n, at in outer.items())


def _kind_of(entry: os.DirEntry[str]) -> Literal["file", "folder", "other"]:
    try:
        return "file" if entry.is_file() else "folder" if entry.is_dir() else "other"
    except OSError:
        return "other"


def _check_entry(entry: os.DirEntry[str], name: str, kind: str) -> None:
    _check_name(name)
    if kind == "other":
        raise _not_a_file(entry, name)
    if kind == "folder" and entry.is_symlink():
        here = Path(entry.path).parent.resolve()
        if here.is_relative_to(os.path.realpath(entry.path)):
            raise _loop(name)


def _check_name(name: str) -> None:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise Unhashable(
            f"The file name {os.fsencode(name)!r} is not valid UTF-8.", "Rename the file."
        ) from None


def _loop(name: str) -> Unhashable:
    return Unhashable(f"{name} is a link loop.", "Remove the link, or leave it out with --exclude.")


def _not_a_file(entry: os.DirEntry[str], name: str) -> InputError:
    try:
        entry.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            return _loop(name)
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            return InputError(f"Cannot read {name}: {error.strerror}.", "Check its permissions.")
        return Unhashable(f"{name} is a dangling link.", _RESTORE)
    return Unhashable(
        f"{name} is not a regular file (a pipe, a socket or a device).",
        "Remove it, or leave it out with --exclude.",
    )
