"""The hidden folder in which a download grows, and which outlives a download that is killed."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from attest.core.common.errors import InputError, NotAuthentic
from attest.disk.paths import os_errors


def is_taken(target: Path) -> bool:
    """Whether something other than an empty folder lies at a path."""
    with os_errors("read", target):
        return target.exists() and (not target.is_dir() or any(target.iterdir()))


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """A folder to fill and then rename to `target`. A second caller waits for the first.

    It is kept after an outage or an interruption, for the next try.
    """
    if os.path.ismount(target) or target == Path.cwd():
        raise InputError(
            f"{target} is a mount point or the current folder, so it cannot appear in one step.",
            f"Name a new folder inside it, such as {target / 'model'}.",
        )
    area = target.with_name(f".{target.name}.attest-pull")
    with _locked(area):
        try:
            yield area / "files"
        except NotAuthentic:
            shutil.rmtree(area, ignore_errors=True)
            raise
        shutil.rmtree(area, ignore_errors=True)


@contextmanager
def _locked(area: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with os_errors("write", area):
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
