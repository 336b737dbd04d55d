"""Keeping private originals out of a passport, in a folder that is only ever added to."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.manifest import Manifest
from attest.disk.paths import StrPath, as_path, inside
from attest.disk.reading import write_part
from attest.disk.writing import is_pinned
from attest.models.hashed import HashedModel
from attest.models.private_keys import refuse_private_keys
from attest.operations.signed_items import item_files
from attest.passports.private import default_folders, digest_of
from attest.readers.evidence_files import EvidenceFile

KEPT_PRIVATE = Code(
    "originals-private",
    "note",
    "Some originals are signed by digest, and kept in a private folder outside the model.",
)
SHIPS_IN_MODEL = Code(
    "original-in-model",
    "note",
    "A report that is kept out of the passport is also one of the model's own files.",
)
FOLDER_IN_MODEL = Code(
    "private-folder-in-model",
    "error",
    "A folder of private originals lies in the model or its passport, and would ship with it.",
    "Move it out of the model's folder, or give --private a folder outside it.",
)

# This keeps the folder out of Git, and marks it as ours.
_GITIGNORE = b"# attest keeps private originals here. Do not publish them.\n*\n"


def private_folder(given: StrPath | None, model: StrPath | None, passport: Path) -> Path:
    """The folder for private originals. Raises if it lies where it would ship. Writes nothing."""
    root = None if model is None else as_path(model, "the model")
    *beside, folder = default_folders(root, passport)
    if given is not None:
        folder = as_path(given, "--private")
    elif beside and (beside[0].is_dir() or not is_pinned(beside[0])):
        folder = beside[0]
    around = [passport.resolve().parent] if beside and root is None else []
    for place in filter(None, (root, passport, *around)):
        if inside(folder, place) is not None:
            cause = f"The folder for private originals, {folder}, lies in {place}."
            raise InputError(cause, "Give --private a folder outside it.", FOLDER_IN_MODEL)
    return folder


def refuse_private_files(hashed: HashedModel) -> None:
    """Raise if the model holds a private key, or the private originals of a model inside it."""
    mark = sha256(_GITIGNORE)
    if marks := [name for name, file in hashed.manifest.files.items() if file.sha256 == mark]:
        folders = some([os.path.dirname(name) or "." for name in marks])
        cause = f"The model holds private originals, which would ship with it, in {folders}."
        raise InputError(cause, "Move that folder out of the model's.", FOLDER_IN_MODEL)
    refuse_private_keys(hashed)


def keep_private(
    pieces: Sequence[EvidenceFile], folder: Path, manifest: Manifest
) -> tuple[str | None, list[Reason]]:
    """Copy each private original into the folder. Returns the folder, if it was used, and notes."""
    # An original that is carried forward was put there when it was first signed.
    private = [piece for piece in pieces if piece.evidence.entry.private and not piece.is_absent]
    if not private:
        return None, []
    files = {piece.evidence.entry.original: piece.original for piece in private}
    for piece in private:
        if isinstance(piece.original, Path):
            items = filter(None, item_files(piece.evidence, piece.original).values())
            files |= {digest_of(path): path for path in items}
    keep(folder, files)
    return encodable(str(folder)), [*_notes(private, folder, manifest)]


def keep(folder: Path, files: Mapping[str, Path | bytes]) -> None:
    """Put each file into the private folder, under its digest."""
    try:
        if not folder.is_dir():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_bytes(_GITIGNORE)
        for digest, content in files.items():
            _add(folder / digest, content)
    except OSError as error:
        raise InputError(
            f"Cannot keep private originals in {folder}: {error.strerror or error}.",
            "Give --private a folder that can be written, outside the model.",
        ) from None


def _add(path: Path, original: Path | bytes) -> None:
    """Write a file whole under its digest, unless it is there already."""
    if path.is_file() and digest_of(path) == path.name:
        return
    # Only its owner can read a file that is made in this way.
    descriptor, scratch = tempfile.mkstemp(".tmp", ".attest-", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            write_part(original, path.name, stream)
            stream.flush()
            os.fsync(descriptor)
        os.replace(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)


def _notes(private: Sequence[EvidenceFile], folder: Path, manifest: Manifest) -> Iterator[Reason]:
    names = some([piece.evidence.entry.file for piece in private])
    yield KEPT_PRIVATE(
        f"Signed by digest and kept in {folder}, as they may hold prompts, replies, rows, a host "
        f"name or a home path: {names}. Keep that folder, and do not publish it."
    )
    digests = {piece.evidence.entry.original for piece in private}
    if shipped := [name for name, file in manifest.files.items() if file.sha256 in digests]:
        yield SHIPS_IN_MODEL(
            f"These reports are among the model's own files, so they ship all the same: "
            f"{some(shipped)}. To keep them private, move them out and sign again."
        )
