"""Looking back and forth in compressed data, at the cost of a few passes over it at most."""

from typing import IO, Any

from typing_extensions import override

from attest.disk.view import View

_BLOCK, KEPT_BYTES = 2**16, 2**23
_MOST_PASSES = 3


class Recent(View):
    """Keeps the latest bytes of a stream that can only seek back by starting again.

    It raises `OSError` rather than start again too often.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._kept = stream, bytearray()
        self.at = self._end = stream.seek(0)
        self._passes = 1

    @override
    def size(self) -> int:
        while self._advance():
            pass
        return self._end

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
        if self.at < self._end - len(self._kept):
            if (passes := self._passes + 1) > _MOST_PASSES:
                raise OSError("too many passes over compressed data")
            self._end, self._kept, self._passes = self._stream.seek(0), bytearray(), passes
        while self.at >= self._end and self._advance():
            pass
        start = self.at - self._end + len(self._kept)
        data = self._kept[start : start + len(buffer)]
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)
