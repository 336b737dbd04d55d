"""How much work one file of a model may ask for, with all that is packed inside it."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO

from attest.scanning.examiner import Seen, Unreadable, note

#: Pickle opcodes in one scanned file, with all that is packed in it
MOST_OPCODES = 100_000_000
#: Members of one scanned file
MOST_MEMBERS = 1_000_000
# A file may expand to this many bytes, plus so many times its own size.
EXPANDED_BYTES, EXPANSION = 4 * 2**30, 100


@dataclass
class Allowance:
    """How many more pickle opcodes, archive members and expanded bytes a file may have."""

    opcodes: int
    members: int
    expanded: int
    check_time: Callable[[], None]

    def spend(self, *, opcodes: int = 0, members: int = 0, expanded: int = 0) -> None:
        """Count some work, and raise `Unreadable` once a limit is passed."""
        self.check_time()
        self.opcodes -= opcodes
        self.members -= members
        self.expanded -= expanded
        if self.opcodes < 0:
            raise Unreadable(f"has more than {MOST_OPCODES:,} pickle opcodes")
        if self.members < 0:
            raise Unreadable(f"has more than {MOST_MEMBERS:,} members")
        if self.expanded < 0:
            raise Unreadable(
                f"expands to more than {EXPANDED_BYTES >> 30} GiB plus {EXPANSION} times its size"
            )


_current: ContextVar[Allowance] = ContextVar("allowance")


@contextmanager
def allowance(stream: IO[bytes], seen: Seen) -> Iterator[Allowance]:
    """The allowance of the outermost file. An `Unreadable` raised within is noted as unread."""
    if (left := _current.get(None)) is None:
        expanded = EXPANDED_BYTES + EXPANSION * stream.seek(0, io.SEEK_END)
        left = Allowance(MOST_OPCODES, MOST_MEMBERS, expanded, seen.check_time)
    stream.seek(0)
    token = _current.set(left)
    try:
        yield left
    except Unreadable as error:
        note(seen.unread, str(error))
    finally:
        _current.reset(token)
