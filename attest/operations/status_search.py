"""Finding every passport below a folder or a URL, and every place that could not be searched."""

import os
import re
import zipfile
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from attest.authentic.parts import list_parts
from attest.core.common import limits
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import AttestError, InputError
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, REPLY_SUFFIX, SUMS, default_passport
from attest.disk.paths import StrPath, as_path, os_error, os_errors
from attest.passports.components import passport_digest
from attest.passports.locating import as_passport, is_archive, passport_of
from attest.sources.local import Local
from attest.sources.remote import Remote
from attest.sources.source import Source
from attest.sources.urls import is_url, open_remote, releases_below

NONE_FOUND = Code(
    "no-passport-found",
    "error",
    "A place given to `attest status` holds no passport, so nothing there was checked.",
    "Check the path or URL. Passports are folders or ZIP files; a PDF report must be named itself.",
)

#: Folders that `status` searches below one place
MOST_FOLDERS = 1_000_000
_PARTS = {"attachments", "records", "evidence", ENDORSEMENTS}
_ENDORSEMENT = re.compile(rf"(.*/)?{ENDORSEMENTS}/[0-9a-f]{{64}}", re.DOTALL)
# How a passport's archive begins: the header of its first member, then that member's name.
_CUT_SHORT = re.compile(
    rb"PK\x03\x04.{26}(passport|SHA256SUMS|attachments/|records/|evidence/|endorsements/)",
    re.DOTALL,
)
_ARCHIVES = (".zip", f".{PASSPORT_FOLDER}")
_NOT_RELEASES = (".git", "lost+found", "__MACOSX")

NO_PASSPORT = Code(
    "no-passport", "note", "A repository, version or tag below the URL has no passport."
)
NOT_SEARCHED = Code(
    "not-searched", "note", "A broken archive or a dead link could not be searched."
)


class Found(NamedTuple):
    """A passport that is yet to be opened, or why a place could not be searched."""

    location: str
    open: Callable[[], Source] | AttestError


def _has_passport_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name == PASSPORT_FOLDER or name.endswith(f".{PASSPORT_FOLDER}")


def _is_passport(path: str, names: Collection[str]) -> bool:
    """Whether a folder is a passport. A damaged one counts, or it would vanish from the list."""
    if _ENDORSEMENT.fullmatch(path):
        return False
    parts = _PARTS.intersection(names)
    if BUNDLE in names or (SUMS in names and "attachments" in parts):
        return True
    return _has_passport_name(path) and (SUMS in names or bool(parts) or not names)


def _passed_over(name: str) -> bool:
    return name in _NOT_RELEASES or name.startswith(SIDE_FOLDER_PREFIX)


def _may_be_archive(path: str) -> bool:
    """Whether a name could be a packed release. A reply is none, nor is macOS's `._NAME`."""
    steps = path.split("/")
    named = path.lower().endswith(_ARCHIVES) and not steps[-1].startswith("._")
    return named and not path.endswith(REPLY_SUFFIX) and not any(map(_passed_over, steps))


class Search:
    """A search of several places. It finds each passport once, however many links lead to it."""

    def __init__(self) -> None:
        self.found: dict[str, Found] = {}
        self.notes: list[Reason] = []

    def add(self, place: StrPath) -> None:
        """Search one more folder, file or URL."""
        given, empty = os.fspath(place), True
        try:
            below = self._at_url(given) if is_url(place) else self._on_disk(given)
            for identity, found in below:
                self.found.setdefault(identity, found)
                empty = False
            if empty:
                raise AttestError(NONE_FOUND(f"There is no passport in {given}."))
        except AttestError as error:
            self.found.setdefault(given if is_url(place) else f"\0{given}", Found(given, error))

    def with_digest(self, digest: str) -> Source | None:
        """The passport with this digest, if one was found. Of several, the one that holds most."""
        copies = self._by_digest.get(digest, [])
        return max(copies, key=lambda copy: len(list_parts(copy)), default=None)

    @cached_property
    def _by_digest(self) -> dict[str, list[Source]]:
        copies = defaultdict(list)
        for found in self.found.values():
            with suppress(AttestError):  # Its own row says what is wrong with it.
                if not isinstance(found.open, AttestError):
                    source = found.open()
                    copies[passport_digest(source)].append(source)
        return copies

    def _on_disk(self, given: str) -> Iterator[tuple[str, Found]]:
        top = as_path(given, "a place to search")
        with os_errors("search", top):
            top.stat()
        if top.is_dir():
            found = self._walk(top)
        else:
            itself = top.name == BUNDLE or top.suffix.lower() in (*_ARCHIVES, ".pdf")
            beside = default_passport(top)
            found = map(_local, [beside] if os.path.lexists(beside) else [top] * itself)
        return ((os.path.realpath(passport.location), passport) for passport in found)

    def _walk(self, top: Path) -> Iterator[Found]:
        """Visit links last, so that a release is listed by its own name and not as `latest`."""
        pending, seen = deque([top]), set[tuple[int, int]]()
        while pending:
            folder = pending.popleft()
            try:
                status = folder.stat()
                if (status.st_dev, status.st_ino) in seen:
                    continue
                seen.add((status.st_dev, status.st_ino))
                with os.scandir(folder) as listing:
                    entries = {item.name: item for item in listing if not _passed_over(item.name)}
            except OSError as error:
                yield Found(str(folder), os_error("search", folder, error))
                continue
            fix = "Name the folders that hold releases."
            limits.check_count(str(top), len(seen), MOST_FOLDERS, "folders", fix)
            if _is_passport(os.path.abspath(folder), entries):
                yield _local(folder)
            for name, entry in sorted(entries.items()):
                path = folder / name
                if entry.is_dir(follow_symlinks=False):
                    pending.appendleft(path)
                elif entry.is_symlink() and os.path.isdir(entry):
                    pending.append(path)
                elif entry.is_symlink() and not os.path.exists(entry):
                    yield from self._unsearched(str(path), "it is a link that leads nowhere")
                elif _may_be_archive(name):
                    yield from self._archive(Local(path, "the passport"))

    def _at_url(self, url: str) -> Iterator[tuple[str, Found]]:
        for remote in self._remotes(url):
            found = [remote] if isinstance(remote, Found) else list(self._in_remote(remote))
            if not found and not isinstance(remote, Found):
                self.notes.append(NO_PASSPORT(f"{remote.url} has no passport."))
            yield from ((passport.location, passport) for passport in found)

    @staticmethod
    def _remotes(url: str) -> Iterator[Remote | Found]:
        if url.startswith("s3://"):  # One listing shows every passport, ZIP archives included.
            try:
                yield open_remote(url)
                return
            except AttestError as error:  # One unusable key must not hide the other releases.
                yield Found(url, error)
        for release in releases_below(url):
            below = release.removeprefix(url).rstrip("/")
            if _ENDORSEMENT.fullmatch(below) or any(map(_passed_over, below.split("/"))):
                continue
            try:
                yield open_remote(release)
            except AttestError as error:
                yield Found(release, error)

    def _in_remote(self, remote: Remote) -> Iterator[Found]:
        if remote.shape == "file":
            if is_archive(remote):
                yield Found(remote.url, partial(as_passport, remote))
            else:
                yield Found(f"{remote.url}.passport", partial(passport_of, remote, None))
            return
        names = remote.names()
        for folder in _passports_in(names, remote.url.rstrip("/")):
            place = remote.below(folder)
            yield Found(place.url.rstrip("/"), partial(as_passport, place))
        for name in filter(_may_be_archive, names):
            yield from self._archive(remote.at(name))

    def _archive(self, file: Source) -> Iterator[Found]:
        """Only the list of members is read, since most archives are weights or data."""
        place, head = file.label, b""
        try:
            with file.open("") as stream:
                try:
                    inside = _passports_in(zipfile.ZipFile(stream).namelist())
                except (zipfile.BadZipFile, ValueError, NotImplementedError):
                    stream.seek(0)
                    inside, head = None, stream.read(256)
        except AttestError as error:
            yield Found(place, error)
            return
        if inside in ([""], [PASSPORT_FOLDER]) or _CUT_SHORT.match(head):
            yield Found(place, partial(as_passport, file))
        elif inside:
            cause = f"{place} holds a passport in {inside[-1]}, where attest does not open one."
            yield Found(place, InputError(cause, "Unpack it, and search the folder."))
        elif inside is None:
            yield from self._unsearched(place, "it is not a whole ZIP archive")

    def _unsearched(self, place: str, why: str) -> Iterator[Found]:
        """Report an error if the name suggests a passport, and else only a note.

        A data set's broken archive and a logger's dead link are common, and are no releases.
        """
        text = f"{place} was not searched: {why}."
        if PASSPORT_FOLDER in place.rpartition("/")[2].lower():
            yield Found(place, InputError(text, "Fetch the passport again."))
        else:
            self.notes.append(NOT_SEARCHED(text))


def _local(path: Path) -> Found:
    return Found(str(path), partial(as_passport, Local(path, "the passport")))


def _passports_in(files: Collection[str], top: str = "") -> list[str]:
    """The passport folders in a listing of files, with "" for the top. `top` is its name."""
    children: dict[str, set[str]] = defaultdict(set)
    for file in files:
        steps = file.split("/", limits.MODEL_DEPTH)
        if not any(map(_passed_over, steps)):
            for depth, step in enumerate(steps):
                children["/".join(steps[:depth])].add(step)
    return sorted(path for path, names in children.items() if _is_passport(path or top, names))
