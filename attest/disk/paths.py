"""Paths as users give them, and errors from the system in words that name the fix."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes

from attest.core.common.errors import InputError

StrPath = str | os.PathLike[str]
_One = TypeVar("_One", bound=StrPath | bytes | PublicKeyTypes)
_FIXES = {
    errno.ENOENT: "Check the path.",
    errno.ENOTDIR: "Check the path.",
    errno.EACCES: "Check its permissions.",
    errno.EPERM: "Check its permissions.",
    errno.EROFS: "Name a place on a disk that can be written to.",
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EDQUOT: "Free some space and run the command again.",
    errno.EFBIG: "Free some space and run the command again.",
    errno.EISDIR: "Name a file, not a folder.",
    errno.ELOOP: "Remove the link that leads back to itself.",
    errno.ENAMETOOLONG: "Use a shorter name.",
    errno.EEXIST: "Move it away or choose another name.",
}


def as_path(value: StrPath, what: str) -> Path:
    """A path from an argument. An empty one, as an unset variable gives, is refused."""
    if not os.fspath(value) or "\0" in os.fspath(value):
        raise InputError(f"The path given for {what} is empty or not a path.", "Give a path.")
    if "-----BEGIN" in os.fspath(value):  # It may be a private key, so it is not quoted.
        raise InputError(
            f"The text of a key was given for {what}, not a path.",
            "Write it to a file, and give that file's path.",
        )
    # Report an unreachable path now, before any work is done.
    try:
        os.stat(os.path.abspath(value))
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:  # It may be a secret, so it is not quoted.
            raise os_error("reach", f"the path given for {what}", error) from None
        if error.errno in (errno.ELOOP, errno.EACCES):
            raise os_error("reach", value, error) from None
        if error.filename is None:
            raise InputError("The current folder is deleted.", "Change to another.") from None
    return Path(value)


def several(value: _One | Iterable[_One] | None) -> list[_One]:
    """An argument that takes one path or name, or many."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike):
        return list(value)
    return [] if value is None else [cast(_One, value)]


@contextmanager
def os_errors(action: str, path: StrPath) -> Iterator[None]:
    """Turn an error from the system into one that names the action, the path and the fix."""
    try:
        yield
    except OSError as error:
        raise os_error(action, path, error) from None


def os_error(action: str, path: StrPath, error: OSError) -> InputError:
    """The error for an action on a path that the system refused."""
    fix = _FIXES.get(error.errno or 0, "Fix that and run the command again.")
    return InputError(f"Cannot {action} {os.fspath(path)}: {error.strerror or error}.", fix)


def inside(path: Path, folder: Path) -> str | None:
    """The name that `path` has, or would have, in `folder`."""
    path = Path(os.path.abspath(path))
    top = os.path.realpath(folder)
    for candidate in (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))):
        if candidate.is_relative_to(top):
            return candidate.relative_to(top).as_posix()
    return None


def beside(settings: StrPath | None, written: str) -> Path:
    """A path written in a settings file, which may have been saved on Windows."""
    folder = Path(settings).parent if settings else Path()
    path = folder / as_path(written, f"a file in {settings}")
    if "\\" in written and not path.exists():
        return folder / written.replace("\\", "/")
    return path
