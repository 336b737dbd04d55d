"""The folder of private originals: where it lies, and finding originals in it by their digests."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.common.errors import NotAuthentic
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.core.formats.statement import EvidenceEntry
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream, open_regular

ORIGINAL_CHANGED = Code(
    "private-original-changed",
    "invalid",
    "A file in the folder of private originals does not have the digest that it is named by.",
    "Put the report there again as its tool wrote it, or remove the file.",
)


def data_folder() -> Path:
    """attest's part of the user's data folder."""
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "attest")


def default_folders(model: Path | None, passport: Path | None) -> list[Path]:
    """Where private originals lie unless a folder is named, in the order of preference.

    The first is beside the model's folder. A one-file model has only the last, the user's data
    folder, since whatever lies beside the file is uploaded with it.
    """
    if model is None and passport and passport.resolve().name == PASSPORT_FOLDER:
        model = passport.resolve().parent
    folders = [data_folder() / "private"]
    if model and model.is_dir() and (folder := model.resolve()).name:
        # Whatever lies beside a component would ship with its system, and break the signature.
        signed = [top for top in folder.parents if os.path.isfile(top / PASSPORT_FOLDER / BUNDLE)]
        tops = filter(lambda top: top.name, dict.fromkeys([*signed[-1:], folder]))
        folders[:0] = (top.with_name(f"{top.name[:200]}.private") for top in tops)
    return folders


def folders_of(model: Path | None, passport: Path | None) -> list[Path]:
    """Wherever a release's originals may lie: the private folders, and the passport itself."""
    shipped = [passport / "evidence", *passport.glob("*/*/evidence")] if passport else []
    return [*default_folders(model, passport), *filter(Path.is_dir, shipped)]


def digest_of(path: Path) -> str:
    """A file's SHA-256."""
    with open_regular(path) as stream, os_errors("read", path):
        return digest_stream(stream)


def find_originals(entries: Sequence[EvidenceEntry], folders: Sequence[Path]) -> dict[str, Path]:
    """The originals of these entries that lie in the folders, by their digests.

    One is named by its digest, as `sign` keeps it, or lies under its own name at any depth.
    """
    found: dict[str, Path] = {}
    for folder in folders:
        for digest in sorted({entry.original for entry in entries} - found.keys()):
            if os.path.isfile(path := folder / digest):
                if digest_of(path) != digest:
                    raise NotAuthentic(ORIGINAL_CHANGED(f"{path} differs from what was signed."))
                found[digest] = path
        if names := {entry.file for entry in entries if entry.original not in found}:
            for path in islice(_files(folder), limits.FOLDER_FILES):
                if path.name in names and path.is_file():
                    found.setdefault(digest_of(path), path)
    return {entry.original: found[entry.original] for entry in entries if entry.original in found}


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
