"""The hidden folder in which a download grows, and which outlives a download that is killed."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from attest.core.common.errors import InputError, NotAuthentic
from attest.disk.paths import os_errors
from attest.disk.writing import is_pinned

_AREA = ".attest-pull"


def is_taken(target: Path) -> bool:
    """Whether something lies at a path, other than an empty folder or an unfinished download."""
    with os_errors("read", target):
        if not target.is_dir():
            return target.exists()
        names = set(os.listdir(target)) - {_AREA, *_moved(target / _AREA)}
        lost = target / "lost+found"  # A new volume has one, which only root may read.
        return bool(names - {lost.name} or (os.access(lost, os.R_OK) and any(lost.iterdir())))


def _moved(area: Path) -> list[str]:
    """The names that an unfinished `publish` set out to move."""
    try:
        return os.listdir(area / "moving")
    except FileNotFoundError:
        return []


def is_fixed(folder: Path) -> bool:
    """Whether a folder exists and nothing can be renamed onto it."""
    if not folder.is_dir():
        return False
    try:
        # Linux names a boundary between mounts before it looks for the file. `ismount` cannot see
        # one within a single disk.
        absent = os.urandom(16).hex()
        os.rename(folder / absent, folder.parent / absent)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(folder) or folder == Path.cwd() or is_pinned(folder)


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A folder to fill and then `publish` as `target`. A second caller waits for the first.

    It is kept after an outage or an interruption, for the next try.
    """
    is_inside = is_fixed(target) or os.path.lexists(target / _AREA)
    area = target / _AREA if is_inside else target.with_name(f".{target.name}{_AREA}")
    with _locked(area, target):
        with os_errors("write", target):
            for name in _moved(area):
                with suppress(FileNotFoundError):
                    (target / name).rename(area / "files" / name)
                (area / "moving" / name).unlink()
        try:
            yield area / "files"
        except NotAuthentic:
            shutil.rmtree(area, ignore_errors=True)
            raise
        shutil.rmtree(area, ignore_errors=True)


def publish(staged: Path, target: Path, last: str) -> None:
    """Make what was staged appear: in one step, or else entry by entry, ending with `last`."""
    area = staged.parent
    if area.parent != target:
        staged.rename(target)
        return
    names = sorted(os.listdir(staged), key=lambda name: name == last)
    (area / "moving").mkdir(exist_ok=True)
    for name in names:
        (area / "moving" / name).touch()
        (staged / name).rename(target / name)
    (area / "moving").rename(staged / "moved")


@contextmanager
def _locked(area: Path, target: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with os_errors("write", target):
            while not _take(area, stack):
                stack.close()
        yield


def _take(area: Path, stack: ExitStack) -> bool:
    """Make the folder and lock it. False if its last holder finished, and removed it meanwhile.

    Only its owner can enter it, so nobody else can alter a file after it has been hashed.
    """
    area.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        area.mkdir(0o700)
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        descriptor = os.open(area, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid():
            raise InputError(f"{area} belongs to another user.", "Pull to another folder.")
        with suppress(OSError):  # Not every file system has modes or locks.
            os.fchmod(descriptor, 0o700)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        return os.path.samestat(status, area.stat())
    except FileNotFoundError:
        return False


def keep_only(folder: Path, sizes: Mapping[str, int]) -> None:
    """Leave in `folder` a plain file of at most its size under each name, and nothing else."""
    with os_errors("write", folder):
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        folder.mkdir(exist_ok=True)
        kept = set(_sweep(folder, "", sizes))
    for name in sizes.keys() - kept:
        with os_errors("write", folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # This fails where two names mean one file, as on a system that ignores case.
            (folder / name).touch(exist_ok=False)


def _sweep(folder: Path, prefix: str, sizes: Mapping[str, int]) -> Iterator[str]:
    for path in list(folder.iterdir()):
        name, status = prefix + path.name, path.lstat()
        if stat.S_ISDIR(status.st_mode):
            yield from _sweep(path, name + "/", sizes)
            if not any(path.iterdir()):
                path.rmdir()
        elif (
            stat.S_ISREG(status.st_mode)
            and status.st_nlink == 1
            and status.st_size <= sizes.get(name, -1)
        ):
            yield name
        else:
            path.unlink()
