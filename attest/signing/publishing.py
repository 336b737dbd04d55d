"""Writing passports and endorsements whole or not at all.

Each is built in a side folder, flushed, and moved into place by one rename, under a lock. A
passport folder that cannot be renamed gets its parts moved in one by one, the bundle last.
"""

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from attest.core.common.errors import InputError
from attest.core.formats.exclusions import SIDE_FOLDER_PREFIX
from attest.disk.locks import locked
from attest.disk.passport_layout import (
    BUNDLE,
    ENDORSEMENTS,
    REPLACED_PREFIX,
    first_foreign_name,
    holds_only_passport,
    is_side_folder,
    owner_mark,
)
from attest.disk.paths import os_errors
from attest.disk.reading import write_part
from attest.disk.staging import is_fixed

# Each file's bytes, or the path of a file whose digest is the last part of its name here.
Files = Mapping[str, bytes | Path]

_UNFINISHED = f"{SIDE_FOLDER_PREFIX}unfinished-"
# Linux's constants. RENAME_SWAP on macOS has the value of the second.
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_target(target: Path, force: bool) -> bool:
    """Whether a passport is there already. Raises if the place cannot be written."""
    with os_errors("write the passport", target):
        if not target.exists() or (target.is_dir() and not _parts(target)):
            return False
        if not target.is_dir() or not ((target / BUNDLE).exists() or holds_only_passport(target)):
            raise InputError(
                f"{target} exists and is not a passport, so it is never replaced.",
                "Choose an empty or new folder with --out.",
            )
    if not force:
        raise InputError(f"{target} already holds a passport.", "Pass --force to replace it.")
    return True


def state_of(target: Path) -> set[str]:
    """The names of a passport's records and endorsements. A writer that adds news adds one."""
    return {path.name for part in ("records", ENDORSEMENTS) for path in target.glob(f"{part}/*")}


def place_aside(target: Path) -> Path:
    """A new name for the passport that is at `target` now."""
    return _side_folder(_workplace(target.resolve()), REPLACED_PREFIX)


def publish_passport(
    target: Path,
    files: Files,
    force: bool,
    aside: Path,
    oms: tuple[Path, bytes] | None = None,
    model: Path | None = None,
    seen: Collection[str] = (),
) -> Path | None:
    """Put a passport at `target`, and `oms`, a `model.sig`, at its own path.

    An earlier passport is moved to `aside`. Returns where it now lies, or None if there was none.
    `seen` is what `state_of` gave before that passport was read.
    """
    target = target.resolve()
    with os_errors("write the passport", target), ExitStack() as stack:
        sole_writer = stack.enter_context(locked(aside.parent))
        replacing = check_target(target, force)
        if replacing and not state_of(target) <= {*seen}:
            raise InputError(
                f"The passport at {target} changed while the new one was being made.",
                "Run the command again, so that nothing in it is lost.",
            )
        staged = stack.enter_context(_staged(aside.parent, files, sole_writer))
        if (
            oms
        ):  # Staged like a passport, so that what a crash leaves is not taken for a model file.
            signature = stack.enter_context(_staged(oms[0].parent, {BUNDLE: oms[1]}, False))
        if aside.parent == target:
            _refill(target, staged, aside)
        elif replacing:
            _swap(staged, target, aside)
        else:
            with suppress(FileNotFoundError):
                target.rmdir()
            staged.rename(target)
        if oms:
            (signature / BUNDLE).replace(oms[0])
        if model and aside.is_relative_to(model.resolve()):
            earlier = aside.parent.glob(f"{REPLACED_PREFIX}*") if sole_writer else ()
            for replaced in sorted(set(earlier) - {aside}, key=os.path.getctime):
                _move_out(replaced, model.resolve())
            aside = _move_out(aside, model.resolve())
        return aside if replacing else None


def _move_out(replaced: Path, model: Path) -> Path:
    """Move an earlier passport beside the model, so that uploads leave it out, if possible."""
    place = model.parent / f"{replaced.name}{owner_mark(model)}"
    with suppress(OSError):
        if holds_only_passport(replaced):  # Anything else is a signed part of the model.
            return replaced.rename(place)
    return replaced


def publish_endorsement(
    passport: Path, digest: str, files: Files, still_current: Callable[[], None]
) -> Path:
    """Add an endorsement to a passport, and return its folder.

    `still_current` is called under the lock, and raises if the passport has been replaced.
    """
    passport = passport.resolve()
    target, workplace = passport / ENDORSEMENTS / digest, _workplace(passport)
    with os_errors("write the endorsement", target), locked(workplace) as sole_writer:
        still_current()
        with _staged(workplace, files, sole_writer) as staged:
            target.parent.mkdir(exist_ok=True)
            staged.rename(target)
            _flush(target.parent)
    return target


def _workplace(target: Path) -> Path:
    """Where side folders go: beside the passport, or in it if it must stay where it is."""
    if not target.is_dir():
        return target.parent
    with suppress(FileNotFoundError):
        if Path.cwd().is_relative_to(target):  # A rename would move the shell's own folder.
            return target
    # Side folders that are already inside must not be moved away with a replaced passport.
    if any(map(is_side_folder, target.iterdir())):
        return target
    return target if is_fixed(target) else target.parent


def _parts(folder: Path) -> list[Path]:
    """What a folder holds, less side folders and the file system's own. The bundle is first."""
    found = (path for path in folder.iterdir() if not is_side_folder(path))
    return sorted(found, key=lambda path: path.name != BUNDLE)


def _refill(target: Path, staged: Path, aside: Path) -> None:
    """Replace a passport part by part, once a whole copy of the earlier one lies at `aside`."""
    if earlier := _parts(target):
        if foreign := first_foreign_name(target):
            raise InputError(
                f"{target / foreign} is no part of the passport that would be replaced.",
                "Move it out of that folder, and sign again.",
            )
        names = {path.name for path in earlier}
        with _staged(target, {}, False) as copy:
            shutil.copytree(
                target, copy, ignore=lambda at, found: {*found} - names if at == str(target) else ()
            )
            copy.rename(aside)
    for path in earlier:
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for path in reversed(_parts(staged)):
        path.rename(target / path.name)


def _side_folder(parent: Path, prefix: str) -> Path:
    return parent / f"{prefix}{os.urandom(6).hex()}"


@contextmanager
def _staged(parent: Path, files: Files, sole_writer: bool) -> Iterator[Path]:
    if sole_writer:  # Whatever is unfinished was left by a writer that died.
        for leftover in parent.glob(f"{_UNFINISHED}*"):
            if holds_only_passport(leftover):
                shutil.rmtree(leftover, ignore_errors=True)
    staged = _side_folder(parent, _UNFINISHED)
    try:
        for name, content in files.items():
            _write(staged / name, content)
        for folder in {(staged / name).parent for name in files}:
            _flush(folder)
        yield staged
        _flush(parent)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _write(path: Path, content: bytes | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as stream:
        write_part(content, path.name, stream)
        stream.flush()
        os.fsync(stream.fileno())


def _flush(folder: Path) -> None:
    with suppress(OSError):  # Not every system can flush a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _swap(staged: Path, target: Path, aside: Path) -> None:
    """Put `staged` at `target`, and what was at `target` at `aside`."""
    # Named before the exchange, so that no crash leaves the old passport marked for removal.
    staged.rename(aside)
    if _exchange(aside, target):
        return
    # Without an atomic exchange there is an instant with nothing at `target`. Then only the
    # earlier passport bears the name that `verify` points to.
    aside.rename(staged)
    target.rename(aside)
    try:
        staged.rename(target)
    except BaseException:
        aside.rename(target)
        raise


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths atomically. False where the system cannot."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None, use_errno=True)
    old, new = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        status = libc.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_EXCHANGE)
    elif hasattr(libc, "renamex_np"):
        status = libc.renamex_np(old, new, _RENAME_EXCHANGE)
    else:
        return False
    code = ctypes.get_errno()
    if status and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV):
        raise OSError(code, os.strerror(code))
    return bool(status == 0)
