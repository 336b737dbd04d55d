"""Watching whether files are opened, by any process on this machine."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def watching(paths: Sequence[str]) -> Iterator[Callable[[], bool] | None]:
    """Gives a function that says whether any of the files has been opened since.

    It gives None where there is no watch, or where the watch misses an opening of our own.
    """
    with ExitStack() as stack:
        was_opened = None
        with suppress(OSError):  # The system has run out of watches, or forbids them.
            was_opened = _watch(paths, stack)
        yield was_opened


def _watch(paths: Sequence[str], stack: ExitStack) -> Callable[[], bool] | None:
    if sys.platform != "linux":
        return None
    from inotify_simple import INotify, flags

    inotify = stack.enter_context(INotify())

    def was_opened() -> bool:
        # The queue overflows only with openings.
        return any(event.mask & (flags.OPEN | flags.Q_OVERFLOW) for event in inotify.read(0))

    for path in paths:
        inotify.add_watch(path, flags.OPEN)
        os.close(os.open(path, os.O_RDONLY))
        if not was_opened():
            return None
    return was_opened
