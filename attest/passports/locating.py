"""Finding a passport from what the user named: a folder, a ZIP or a PDF, here or in a store."""

import glob
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX
from attest.disk.passport_layout import (
    BUNDLE,
    ENDORSEMENTS,
    REPLACED_PREFIX,
    SUMS,
    default_passport,
    owner_mark,
)
from attest.disk.paths import StrPath, as_path, os_errors
from attest.sources.archive import Archive, archive_format
from attest.sources.local import Local, refuse_dangling
from attest.sources.remote import Absent, Remote
from attest.sources.source import Source
from attest.sources.urls import open_remote

# A pull and a PDF report read every part twice, so this much of a store's passport is kept.
_KEPT_BYTES = 16 * limits.MIB
_ELSEWHERE = "Say where the model's passport is with --passport."
# The URL of a passport in its usual place. The group is the URL of its model. A bucket that is
# itself called `passport` does not match.
_USUAL = re.compile(
    rf"(\w+:/+[^/]+/(?:.*/)?(?={PASSPORT_FOLDER})|\w+:/+[^/]+/.*[^/](?=\.))\.?{PASSPORT_FOLDER}/?",
    re.DOTALL,
)


def locate(model: StrPath | None, passport: StrPath | None) -> Path:
    """The path of the passport that is named, or else of the model's own."""
    if passport is not None:
        return as_path(passport, "the passport")
    if model is None:
        raise InputError("No model or passport is named.", "Name a model, or pass --passport.")
    path = as_path(model, "the model")
    refuse_dangling([path])
    with os_errors("read the model", path):
        path.stat()
    return default_passport(path)


def passport_of(model: Source | None, passport: Source | None) -> Source:
    """The passport that is named, or else the model's own."""
    if passport is not None:
        return as_passport(passport)
    if not isinstance(model, Remote):
        return as_passport(Local(locate(model.path if model else None, None), "the passport"))
    if model.shape == "folder":
        inner = model.below(PASSPORT_FOLDER)
        if not inner.files:
            raise _absent_in_store(model, inner.url)
        return as_passport(inner)
    place = f"{model.url}.{PASSPORT_FOLDER}"
    try:
        return as_passport(open_remote(place))
    except Absent:
        raise _absent_in_store(model, place) from None


def passport_at(place: Source) -> Source:
    """The passport for an argument that may name a passport or the model that has one."""
    return passport_of(place, None) if has_passport(place) else as_passport(place)


def has_passport(place: Source) -> bool:
    """Whether this is a model with its passport in the usual place, and not itself a passport."""
    if isinstance(place, Archive):
        return False
    if isinstance(place, Remote):
        return not is_archive(place) and BUNDLE not in place.files
    return locate(place.path, None).is_dir()


def as_passport(place: Source) -> Source:
    """The files of the passport that this is: a folder, a bundle, a ZIP archive or a PDF report."""
    path = place.path
    if path and not os.path.exists(path):
        refuse_dangling(sorted(path.parent.glob("*")) if path.name == PASSPORT_FOLDER else [path])
        raise _absent_on_disk(path)
    if place.shape == "folder":
        if path and not (path / BUNDLE).exists() and (hint := _earlier(path)):
            raise InputError(f"The passport at {path} was left unfinished.", f"Sign again.{hint}")
        # One that has lost only its bundle is damaged, as it would be on disk.
        if isinstance(place, Remote) and BUNDLE not in place.files and SUMS not in place.files:
            raise InputError(f"There is no passport at {place.url}.", _elsewhere_in(place))
        return place.remembering(_KEPT_BYTES) if isinstance(place, Remote) else place
    if form := archive_format(place):
        return Archive(place, form)
    if path and path.name == BUNDLE:
        return as_passport(Local(path.parent, "the passport"))
    head = place.head(BUNDLE, 32)
    if path and (b"{" in head[:16] or head.startswith(b"version https://git-lfs")):
        return place  # A lone bundle. Reading it will say what it lacks.
    raise InputError(
        f"{place.label} is not a passport folder, a ZIP of one or a PDF report.",
        "Unpack it, and give --passport the folder."
        if path
        else "Give the URL of the passport's folder.",
    )


def owner_of(place: Source) -> Source | None:
    """The model, if this is a store's passport in its usual place, as `status` prints it."""
    usual = _USUAL.fullmatch(place.url or "")
    if not usual or (place.shape == "folder" and BUNDLE not in place.names()):
        return None
    return open_remote(usual[1])


def is_archive(remote: Remote) -> bool:
    """Whether a store's file is a packed passport. The name decides: weights may be ZIPs too."""
    return remote.shape == "file" and next(iter(remote.files)).lower().endswith((".zip", ".pdf"))


def passports_near(model: Source | None, used: Source) -> list[Source]:
    """The replaced passports that were kept, oldest first, and the model's own if it is unused."""
    if isinstance(model, Remote):
        folders = [folder for folder in _bundle_folders(model) if _is_set_aside(folder)]
        found = (model.below(folder) for folder in (*folders, PASSPORT_FOLDER))
        return [place for place in found if BUNDLE in place.files and place.url != used.url]
    own = default_passport(model.path) if model and model.path else used.path
    if own is None:
        return []
    near = {own.parent, *([used.path, used.path.parent] if used.path else [])}
    paths = sorted({path for folder in near for path in _set_aside(folder)}, key=os.path.getctime)
    paths += [own] * (own != used.path and own.is_dir())
    return [Local(path, "the passport") for path in paths]


def _absent_on_disk(path: Path) -> InputError:
    fix = "Sign the model with `attest sign`, or say where its passport is with --passport."
    if path.absolute().parent.parent.name == "snapshots":
        fix += " from_pretrained fetches none: `hf download REPO --include 'passport/*'` does."
    return InputError(f"There is no passport at {path}.", fix + _earlier(path.parent))


def _set_aside(folder: Path) -> list[Path]:
    """The replaced passports that lie in a folder or were moved out of it, oldest first."""
    home = folder.resolve()
    outside = home.parent.glob(f"{REPLACED_PREFIX}*{glob.escape(owner_mark(home))}")
    found = {*folder.glob(f"{REPLACED_PREFIX}*"), *outside}
    return sorted(filter(os.path.isdir, found), key=os.path.getctime)


def _earlier(folder: Path) -> str:
    return f" An earlier one is at {kept[-1]}." if (kept := _set_aside(folder)) else ""


def _bundle_folders(remote: Remote) -> list[str]:
    return [name.rpartition("/")[0] for name in remote.files if name.split("/")[-1] == BUNDLE]


def _is_set_aside(folder: str) -> bool:
    return folder.rpartition("/")[2].startswith(SIDE_FOLDER_PREFIX)


def _passports(remote: Remote) -> list[str]:
    """The folders of a store's passports, without endorsements and replaced ones."""
    apart = re.compile(
        rf"(?:^|/)(?:{ENDORSEMENTS}/[0-9a-f]{{64}}$|{re.escape(SIDE_FOLDER_PREFIX)})"
    )
    return [folder for folder in _bundle_folders(remote) if not apart.search(folder)]


def _urls(remote: Remote, paths: Iterable[str]) -> str:
    """The URLs of these paths, quoted so that one can be pasted into a command."""
    top = remote.url.rstrip("/")
    urls = [shlex.quote(f"{top}/{path}".rstrip("/")) for path in paths]
    return some(urls, 3) if urls else ""


def _elsewhere_in(remote: Remote) -> str:
    found = _urls(remote, _passports(remote))
    return _ELSEWHERE + f" There are passports at {found}." * bool(found)


def _absent_in_store(model: Remote, place: str) -> InputError:
    """A passport further down belongs to a model further down, so the fix names that model."""
    owners = {
        folder: folder[: -len(PASSPORT_FOLDER) - 1]
        for folder in _passports(model)
        if folder.endswith(f"/{PASSPORT_FOLDER}")
        or (folder.removesuffix(f".{PASSPORT_FOLDER}") in model.files)
    }
    if BUNDLE in model.files or is_archive(model):
        fix = "If this URL is itself a passport, give it to --passport and name the model."
    elif owners:
        fix = f"Name the model itself: {_urls(model, owners.values())}"
    elif model.shape == "file":
        fix = f"{_ELSEWHERE} If a whole folder was signed, name the folder."
    else:
        fix = _elsewhere_in(model)
    return InputError(f"There is no passport at {place}.", fix)
