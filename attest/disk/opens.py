"""Watching whether files are opened, by any process on this machine."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

# Gives the names of the groups of which no file has been opened.
Unopened = Callable[[], list[str]]


@contextmanager
def watching(groups: Mapping[str, Sequence[str]]) -> Iterator[Unopened | None]:
    """Watch named groups of files from now on.

    It gives None where there is no watch, or where the watch misses an opening of our own.
    """
    with ExitStack() as stack:
        unopened = None
        with suppress(OSError):  # The system has run out of watches, or forbids them.
            unopened = _watch(groups, stack)
        yield unopened


def _watch(groups: Mapping[str, Sequence[str]], stack: ExitStack) -> Unopened | None:
    if sys.platform != "linux":
        return None
    from inotify_simple import INotify, flags

    inotify = stack.enter_context(INotify())
    for paths in groups.values():
        for path in paths:
            inotify.add_watch(path, flags.OPEN)
            os.close(os.open(path, os.O_RDONLY))
            if not any(event.mask & flags.OPEN for event in inotify.read(0)):
                return None
    # Each file now reports only its first opening, so that a busy one cannot fill the queue.
    once = flags.OPEN | flags.ONESHOT
    watches = {name: {inotify.add_watch(path, once) for path in groups[name]} for name in groups}

    def unopened() -> list[str]:
        events = inotify.read(0)
        if any(event.mask & flags.Q_OVERFLOW for event in events):  # Thousands were opened.
            return []
        opened = {event.wd for event in events if event.mask & flags.OPEN}
        return [name for name, own in watches.items() if opened.isdisjoint(own)]

    return unopened
