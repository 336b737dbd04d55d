"""One run at a time in a folder, since each run takes every new report there for its own."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from attest.core.common.codes import Code
from attest.core.common.errors import InputError
from attest.disk.paths import os_errors

_LOCK = ".attest-run.lock"

BUSY = Code(
    "run-folder-busy",
    "error",
    "Another `attest run` is using that folder, or one that holds it or lies in it.",
    "Wait for it to end, or give each run a folder of its own with --out.",
)


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    """Hold a folder for one run. Raises if another holds it, a folder above it or one below."""
    with ExitStack() as held:
        with os_errors("write in", folder):
            _lock(folder / _LOCK, held, alone=True)
            # Each run takes its own lock before it looks, so of two at least one sees the other.
            above = (parent / _LOCK for parent in folder.resolve().parents)
            for path in (*above, *folder.glob(f"*/**/{_LOCK}")):
                with suppress(OSError), ExitStack() as probe:
                    _lock(path, probe, alone=False)
        yield


def _lock(path: Path, stack: ExitStack, *, alone: bool) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    mode = os.O_RDWR | os.O_CREAT if alone else os.O_RDONLY
    descriptor = os.open(path, mode | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"Another run is using {path.parent}.", BUSY.remedy, BUSY) from None
    except OSError:  # Not every file system has locks.
        return
    # Closing would not free it while a forked worker lives on.
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
