"""The files of a data set, and the digest by which it is known."""

from collections.abc import Mapping
from pathlib import Path

from attest.core.common import limits
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.manifest import Manifest, ModelFile
from attest.core.inventory.names import litter_of
from attest.disk.git import is_lfs_pointer
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream, open_regular


def files_of(path: Path) -> list[Path]:
    """A file itself, or all below a folder but hidden files and litter. Links are followed."""
    if not path.is_dir():
        return [path]
    found, pending, count = list[Path](), [path], 0
    while pending:
        with os_errors("list the folder", folder := pending.pop()):
            entries = [e for e in folder.iterdir() if e.name[0] != "." and not litter_of(e.name)]
            count += len(entries)
            limits.check_count(str(path), count, limits.MODEL_FILES, "files and folders")
            for entry in entries:
                (pending if entry.is_dir() else found).append(entry)
    if not found:
        raise InputError(f"{path} holds no data.", "Name the data set's file or folder.")
    return sorted(found, key=Path.as_posix)


def hash_files(path: Path) -> dict[str, ModelFile]:
    """The digest and size of each file of a data set, by its name in there."""
    return {encodable(file.relative_to(path).as_posix()): _hashed(file) for file in files_of(path)}


def digest_of_files(files: Mapping[str, ModelFile]) -> str:
    """A file's SHA-256. For a folder, that of its sorted listing as `sha256sum` writes one."""
    return files["."].sha256 if "." in files else Manifest(files).digest


def _hashed(file: Path) -> ModelFile:
    with open_regular(file) as stream, os_errors("read", file):
        if is_lfs_pointer(stream.read(1024)):
            raise InputError(
                f"{file} is a Git LFS pointer, not the data itself.", "Run `git lfs pull` first."
            )
        stream.seek(0)
        return ModelFile(digest_stream(stream), stream.tell(), "data")
