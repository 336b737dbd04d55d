"""Listing a model's files. Links are followed, and nothing is skipped in silence."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import (
    PASSPORT_FOLDER,
    SIDE_FOLDER_PREFIX,
    Exclusions,
    left_out_by_default,
)
from attest.disk.passport_layout import holds_only_passport
from attest.disk.paths import inside, os_errors
from attest.disk.volumes import is_volumes_own
from attest.models.oddities import check_entry, check_name, loop


class _Paths(Mapping[str, str]):
    """Paths by name under one folder. They are joined when asked for, since there may be many."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._prefix = os.path.join(folder, "")
        self._names = dict.fromkeys(sorted(names))

    def __getitem__(self, name: str) -> str:
        if name not in self._names:
            raise KeyError(name)
        return self._prefix + name

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass
class Listing:
    """`files` maps names in the model, sorted, to paths on disk."""

    root: Path
    shape: Literal["file", "folder"]
    files: Mapping[str, str] = field(default_factory=dict)
    # Left out by default, and by the signer's globs, each with the globs that match it.
    left_out: list[str] = field(default_factory=list)
    excluded: dict[str, list[str]] = field(default_factory=dict)


def list_model(model: Path, exclusions: Sequence[str], passport: Path | None) -> Listing:
    with os_errors("read the model", model):
        mode = model.stat().st_mode
    if stat.S_ISREG(mode):
        check_name(model.name)
        return Listing(model, "file", {model.name: str(model)})
    if not stat.S_ISDIR(mode):
        raise InputError(f"{model} is not a file or a folder.", "Name the model's folder or file.")
    walker = _Walker(model, Exclusions(exclusions) if exclusions else None, passport)
    walker.enter(str(model), "", ())
    walker.listing.files = _Paths(model, walker.names)
    walker.listing.left_out.sort()
    return walker.listing


class _Walker:
    def __init__(self, root: Path, exclusions: Exclusions | None, passport: Path | None) -> None:
        self.listing = Listing(root, "folder")
        self.names: list[str] = []
        self._exclusions = exclusions
        self._passport = inside(passport, root) if passport else None
        self._entries = 0

    def enter(self, folder: str, prefix: str, ancestors: tuple[tuple[int, int], ...]) -> None:
        with os_errors("list the folder", folder):
            status = os.stat(folder)
            identity = (status.st_dev, status.st_ino)
            if identity in ancestors and status.st_ino:
                raise loop(prefix.rstrip("/"))
            limits.check_count(prefix, len(ancestors), limits.MODEL_DEPTH, "nested folders")
            folders = []
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = prefix + entry.name
                    if self._take(entry, name):
                        folders.append((entry.path, name + "/"))
        for path, name in sorted(folders):
            self.enter(path, name, (*ancestors, identity))

    def _take(self, entry: os.DirEntry[str], name: str) -> bool:
        """Note one entry, and say whether it is a folder to enter."""
        self._entries += 1
        if self._entries > limits.MODEL_FILES:
            root = str(self.listing.root)
            limits.check_count(root, self._entries, limits.MODEL_FILES, "files and folders")
        try:
            is_file = entry.is_file()
            is_folder = not is_file and entry.is_dir()
        except OSError:
            is_file = is_folder = False
        if left_out_by_default(name, is_folder) or (is_folder and self._is_passport(entry, name)):
            self.listing.left_out.append(name)
            return False
        if is_folder and (entry.name.startswith("..") or name == "lost+found"):
            if is_volumes_own(os.path.dirname(entry.path), entry.name):
                self.listing.left_out.append(name)
                return False
        if self._exclusions and (patterns := self._exclusions.matching(name, is_folder)):
            self.listing.excluded[name] = patterns
            return False
        if not name.isascii() or not (is_file or (is_folder and not entry.is_symlink())):
            check_entry(entry, name, is_file, is_folder)
        if is_file:
            self.names.append(name)
        return is_folder

    def _is_passport(self, entry: os.DirEntry[str], name: str) -> bool:
        if name == self._passport:  # Its contents are checked one by one against the statement.
            return True
        parent = name.rpartition("/")[0]
        beside = not parent or parent == (self._passport or "").rpartition("/")[0]
        if name != PASSPORT_FOLDER and not (beside and entry.name.startswith(SIDE_FOLDER_PREFIX)):
            return False
        return holds_only_passport(entry.path)
