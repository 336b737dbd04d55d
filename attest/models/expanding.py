"""Looking back and forth in compressed data, at the cost of a few passes over it at most."""

import io
from typing import IO, Any

from typing_extensions import override

_BLOCK, KEPT_BYTES = 2**16, 2**23
_MOST_PASSES = 3


class Recent(io.RawIOBase):
    """Keeps the latest bytes of a stream that can only seek back by starting again.

    It raises `OSError` rather than start again too often.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._kept = stream, bytearray()
        self._at = self._end = stream.seek(0)
        self._passes = 1

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self._advance():
            pass
        if (target := offset + (0, self._at, self._end)[whence]) < 0:
            raise OSError("seek outside the file")
        self._at = target
        return target

    def _advance(self) -> bool:
        # One step at a time, to give all that comes before a fault, since a loader acts on that.
        block = self._stream.read1(_BLOCK)  # type: ignore[attr-defined]
        if len(self._kept) > 2 * KEPT_BYTES:  # Each trim copies what is left.
            del self._kept[:-KEPT_BYTES]
        self._kept += block
        self._end += len(block)
        return bool(block)

    @override
    def readinto(self, buffer: Any) -> int:
        if self._at < self._end - len(self._kept):
            if (passes := self._passes + 1) > _MOST_PASSES:
                raise OSError("too many passes over compressed data")
            self._end, self._kept, self._passes = self._stream.seek(0), bytearray(), passes
        while self._at >= self._end and self._advance():
            pass
        start = self._at - self._end + len(self._kept)
        data = self._kept[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
