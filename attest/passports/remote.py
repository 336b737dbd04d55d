"""A passport in a store. Nothing of it is written to disk."""

import io
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Self

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS
from attest.passports.archive import open_archive
from attest.passports.store import Store
from attest.sources.remote import Absent, Remote
from attest.sources.urls import open_remote

# A pull and a PDF report read every part twice, so this much is kept in memory.
_KEPT_BYTES = 16 * limits.MIB
_ELSEWHERE = "Say where the model's passport is with --passport."
# The URL of a passport in its usual place. The group is its model's; a bucket's name is no path.
_USUAL = re.compile(
    rf"(\w+:/+[^/]+/(?:.*/)?(?={PASSPORT_FOLDER})|\w+:/+[^/]+/.*[^/](?=\.))\.?{PASSPORT_FOLDER}/?",
    re.DOTALL,
)


class Pinned(str):
    """A URL that holds on to its revision, so that every step of a run reads the same one."""

    remote: Remote

    def __new__(cls, remote: Remote) -> Self:
        pinned = super().__new__(cls, remote.url)
        pinned.remote = remote
        return pinned


def remote_at(url: str) -> Remote:
    return url.remote if isinstance(url, Pinned) else open_remote(url)


def pin(urls: Mapping[str, str]) -> dict[str, str]:
    """Open each URL once. A folder below an earlier URL shares that one's revision."""
    opened: dict[str, Remote] = {}
    for url in urls.values():
        if url not in opened:
            tops = ((top.rstrip("/") + "/", remote) for top, remote in opened.items())
            below = [r.below(url[len(top) :].rstrip("/")) for top, r in tops if url.startswith(top)]
            opened[url] = next((one for one in below if one.files), None) or remote_at(url)
    return {name: Pinned(opened[url]) for name, url in urls.items()}


def owner_of(url: str) -> str | None:
    """The model, if this is a passport in its usual place, as `attest status` prints one."""
    found = remote_at(url)
    usual = _USUAL.fullmatch(found.url)
    if not usual or (found.shape == "folder" and BUNDLE not in found.files):
        return None
    return Pinned(open_remote(usual[1]))


def as_store(remote: Remote) -> Store:
    """The passport that this is: a folder, a ZIP or a PDF report."""
    if remote.shape == "file":
        return _archive(remote)
    if BUNDLE not in remote.files:
        found = _urls(remote, _passports(remote))
        fix = _ELSEWHERE + f" There are passports at {found}." * bool(found)
        raise InputError(f"There is no passport at {remote.url}.", fix)
    limits.check_count(remote.url, len(remote.files), limits.PASSPORT_FILES, "files")
    aside = tuple(f"{folder}/" for folder in set_aside(remote) if "/" not in folder)
    sizes = {
        name: size
        for name, size in remote.files.items()
        if name.rpartition("/")[2] != ".DS_Store" and not name.startswith(aside)
    }
    kept: dict[str, bytes] = {}
    room = _KEPT_BYTES

    def open_part(name: str) -> IO[bytes]:
        nonlocal room
        if name not in kept and sizes[name] <= room:
            with remote.open(name) as stream:
                kept[name] = stream.read()
            room -= sizes[name]
        return io.BytesIO(kept[name]) if name in kept else remote.open(name)

    return Store(Path(remote.url), sizes, open_part, url=remote.url)


def own_passport(model: Remote) -> Store:
    """The passport in a model's usual place."""
    if model.shape == "file":
        place = f"{model.url}.{PASSPORT_FOLDER}"
        try:
            return as_store(open_remote(place))
        except Absent:
            raise _absent(model, place) from None
    inner = model.below(PASSPORT_FOLDER)
    if not inner.files:
        raise _absent(model, inner.url)
    return as_store(inner)


def is_archive(remote: Remote) -> bool:
    """By its name, since weights may be ZIP archives too."""
    return remote.shape == "file" and next(iter(remote.files)).lower().endswith((".zip", ".pdf"))


def set_aside(remote: Remote) -> list[str]:
    """The folders of earlier passports, which an upload of the whole model takes along."""
    folders = remote.passport_folders()
    return [one for one in folders if one.rpartition("/")[2].startswith(SIDE_FOLDER_PREFIX)]


def folder_in(model: Remote, passport: Store) -> frozenset[str]:
    """The names in the model that are this passport's files, if it lies there."""
    top = model.url.rstrip("/") + "/"
    if not passport.url or not passport.url.startswith(top) or BUNDLE not in passport.sizes:
        return frozenset()
    return frozenset(f"{passport.url[len(top) :].rstrip('/')}/{name}" for name in passport.sizes)


def _archive(remote: Remote) -> Store:
    (name,) = remote.files
    with remote.open(name, 0, 1024) as stream:
        head = stream.read()
    if not head.startswith(b"PK\x03\x04") and b"%PDF-" not in head:
        raise InputError(
            f"{remote.url} is not a passport folder, a ZIP of one or a PDF report.",
            "Give the URL of the passport's folder.",
        )
    in_pdf = not head.startswith(b"PK")
    limit = limits.PDF_BYTES if in_pdf else limits.ARCHIVE_BYTES
    limits.check_size(remote.url, remote.files[name], limit)
    with remote.open(name) as stream:  # Whole, since each seek would cost a request.
        store = open_archive(Path(name), in_pdf, io.BytesIO(stream.read()))
    return replace(store, path=Path(remote.url), url=remote.url)


def _passports(remote: Remote) -> list[str]:
    """The folders of those that are neither endorsements nor set aside."""
    apart = re.compile(
        rf"(?:^|/)(?:{ENDORSEMENTS}/[0-9a-f]{{64}}$|{re.escape(SIDE_FOLDER_PREFIX)})"
    )
    return [one for one in remote.passport_folders() if not apart.search(one)]


def _urls(remote: Remote, paths: Iterable[str]) -> str:
    """Whole and quoted, so that one can be pasted into a command."""
    top = remote.url.rstrip("/")
    urls = [shlex.quote(f"{top}/{path}".rstrip("/")) for path in paths]
    return some(urls, 3) if urls else ""


def _absent(model: Remote, place: str) -> InputError:
    """A passport further down is for a model further down, and would not fit this URL."""
    folders = _passports(model)
    owners = {
        one: one[: -len(PASSPORT_FOLDER) - 1]
        for one in folders
        if one.endswith(f"/{PASSPORT_FOLDER}")
        or (one.removesuffix(f".{PASSPORT_FOLDER}") in model.files)
    }
    if BUNDLE in model.files or is_archive(model):
        fix = "If this URL is itself a passport, give it to --passport and name the model."
    elif owners:
        fix = f"Name the model itself: {_urls(model, owners.values())}"
    elif model.shape == "file":
        fix = f"{_ELSEWHERE} If a whole folder was signed, name the folder."
    else:
        fix = _ELSEWHERE + f" There are passports at {_urls(model, folders)}." * bool(folders)
    return InputError(f"There is no passport at {place}.", fix)
