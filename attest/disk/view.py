"""The base of streams that show part of another, or what it expands to."""

import io

from typing_extensions import override


class View(io.RawIOBase):
    """A stream that can seek. A subclass gives its `size`, and reads from the position `at`."""

    at = 0

    def size(self) -> int:
        """The length of the view in bytes."""
        raise NotImplementedError

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = self.size() if whence == io.SEEK_END else self.at if whence == io.SEEK_CUR else 0
        if not 0 <= start + offset < 2**63:
            raise OSError("seek outside the file")
        self.at = start + offset
        return self.at
