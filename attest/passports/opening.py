"""Finding a passport from what the user named, and opening it as a folder, a ZIP or a PDF."""

import glob
import os
from pathlib import Path

from attest.core.common import limits
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.formats.exclusions import SIDE_FOLDER_PREFIX
from attest.disk.passport_layout import (
    BUNDLE,
    REPLACED_PREFIX,
    default_passport,
    is_side_folder,
    owner_mark,
)
from attest.disk.paths import StrPath, as_path, os_errors
from attest.disk.reading import open_regular
from attest.disk.volumes import is_volumes_own
from attest.passports.archive import open_archive
from attest.passports.store import DAMAGED, Store


def locate(model: StrPath | None, passport: StrPath | None) -> Path:
    if passport is not None:
        return as_path(passport, "the passport")
    if model is None:
        raise InputError("No model or passport is named.", "Name a model, or pass --passport.")
    path = as_path(model, "the model")
    with os_errors("read the model", path):
        path.stat()
    return default_passport(path)


_DEEPEST = 4


def open_store(path: Path) -> Store:
    with os_errors("read the passport", path):
        if path.is_dir():
            return _folder(path)
        if not path.exists():
            raise _absent(path)
        with open_regular(path) as stream:
            head = stream.read(1024)
        if head.startswith(b"PK\x03\x04") or b"%PDF-" in head:
            return open_archive(path, in_pdf=not head.startswith(b"PK"))
        if path.name == BUNDLE:
            return _folder(path.parent)
        if b"{" not in head[:16] and not head.startswith(b"version https://git-lfs"):
            raise InputError(
                f"{path} is not a passport folder, a ZIP of one or a PDF report.",
                "Unpack it, and give --passport the folder.",
            )
        return Store(path, {BUNDLE: path.stat().st_size}, lambda _: open_regular(path))


def _absent(path: Path) -> InputError:
    fix = "Sign the model with `attest sign`, or say where its passport is with --passport."
    if path.absolute().parent.parent.name == "snapshots":
        fix += " from_pretrained fetches none: `hf download REPO --include 'passport/*'` does."
    return InputError(f"There is no passport at {path}.", fix + _earlier(path.parent))


def _set_aside(folder: Path) -> list[Path]:
    """Those in a folder, and those that were moved out of it. A rename sets the change time."""
    home = folder.resolve()
    outside = home.parent.glob(f"{REPLACED_PREFIX}*{glob.escape(owner_mark(home))}")
    found = {*folder.glob(f"{REPLACED_PREFIX}*"), *outside}
    return sorted(filter(os.path.isdir, found), key=os.path.getctime)


def _earlier(folder: Path) -> str:
    return f" An earlier one is at {kept[-1]}." if (kept := _set_aside(folder)) else ""


def other_passports(model: StrPath | None, used: Path) -> list[Path]:
    """Those that were set aside near the one that is used, and the model's own if it is another."""
    own = default_passport(Path(model)) if model else used
    found = {one for folder in {used, used.parent, own.parent} for one in _set_aside(folder)}
    return sorted(found, key=os.path.getctime) + [own] * (own != used and own.is_dir())


def _folder(root: Path) -> Store:
    """Links are followed, since a hub's cache turns every file into one."""
    sizes: dict[str, int] = {}
    pending, seen = [""], 0
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                seen += 1
                limits.check_count(str(root), seen, limits.PASSPORT_FILES, "files and folders")
                name = prefix + entry.name
                if not prefix and name.startswith((SIDE_FOLDER_PREFIX, "lost+found")):
                    if is_side_folder(root / name):
                        continue
                if entry.name.startswith(".."):
                    if is_volumes_own(str(root / prefix), entry.name):
                        continue
                if os.path.isdir(entry.path) and name.count("/") < _DEEPEST:
                    pending.append(name + "/")
                elif not os.path.isfile(entry.path):
                    raise NotAuthentic(DAMAGED(f"{name} in {root} is not a regular file.", name))
                elif entry.name != ".DS_Store":
                    sizes[name] = entry.stat().st_size
    if BUNDLE not in sizes and (hint := _earlier(root)):
        raise InputError(f"The passport at {root} was left unfinished.", f"Sign again.{hint}")
    return Store(root, sizes, lambda name: open_regular(root / name))
