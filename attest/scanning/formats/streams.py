"""Reading a file piecemeal: one part of it, a window on it, or what it expands to."""

import bz2
import io
import lzma
import re
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Protocol

from lz4.frame import LZ4FrameDecompressor
from typing_extensions import override

from attest.disk.view import View
from attest.disk.zstandard import zstd
from attest.scanning.examiner import Malformed, Unreadable
from attest.scanning.formats.allowance import Allowance

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
UNOPENED = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR"}
_BLOCK = 2**16
KEPT_BYTES = 2**23
# Enough for the strongest preset of xz, which needs 65 MiB.
_WINDOW_BYTES = 2**27


class Decompressor(Protocol):
    """The interface that Python's bz2, lzma and zstd decompressors share."""

    @property
    def eof(self) -> bool:
        """Whether the end of the compressed stream has been reached."""

    @property
    def needs_input(self) -> bool:
        """Whether it can give no more output without more input."""

    @property
    def unused_data(self) -> bytes:
        """The bytes that followed the end of the stream."""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        """Take more input, and give at most `max_length` bytes of output."""


class Inflater:
    """zlib, with the interface that the other decompressors share."""

    def __init__(self, bits: int = zlib.MAX_WBITS) -> None:
        self.zlib = zlib.decompressobj(bits)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        """Take more input, and give at most `max_length` bytes of output."""
        found = self.zlib.decompress(self.zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self.zlib.eof, self.zlib.unused_data
        self.needs_input = not self.zlib.unconsumed_tail and len(found) < max_length
        return found


def _lzma() -> Decompressor:
    return lzma.LZMADecompressor(memlimit=_WINDOW_BYTES)


def _lz4() -> Decompressor:
    decompressor: Decompressor = LZ4FrameDecompressor()
    return decompressor


def zstandard() -> Decompressor:
    """A new decompressor for Zstandard."""
    return zstd.ZstdDecompressor()


# How each begins, up to where its decompressor starts reading, and whether that is conclusive.
_COMPRESSIONS: tuple[tuple[bytes, Callable[[], Decompressor], bool], ...] = (
    (rb"(?=\x1f\x8b\x08)", lambda: Inflater(16 + zlib.MAX_WBITS), True),
    (rb"(?=BZh[1-9](1AY&SY|\x17rE8P\x90))", bz2.BZ2Decompressor, True),
    (rb"(?=\xfd7zXZ)", _lzma, True),
    (rb"(?=\x04\x22\x4d\x18)", _lz4, True),
    (rb"(?=\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)", zstandard, True),
    (rb"(?=\x78[\x01\x5e\x9c\xda])", Inflater, False),
    (rb"(?=\x5d\x00)", lzma.LZMADecompressor, False),
    (rb"ZF[\s+\-_xX0-9a-fA-F]{19} ?", Inflater, True),  # joblib's oldest: a length, then zlib.
)


def compression_of(head: bytes) -> tuple[Callable[[], Decompressor], int] | None:
    """How to decompress a file, and from which byte. None if it is not compressed."""
    for pattern, make, is_certain in _COMPRESSIONS:
        if found := re.match(pattern, head):
            if not is_certain:
                try:
                    make().decompress(head[:512], 4096)
                except (zlib.error, lzma.LZMAError):
                    return None  # No loader gets a byte out of it.
                except MemoryError:
                    pass
            return _lzma if make is lzma.LZMADecompressor else make, found.end()
    return None


def is_tar(head: bytes) -> bool:
    """Whether it begins with a tar header. The oldest format has only a checksum to show it.

    `tarfile` reads a blank checksum as zero, which the bytes of a sparse file can add up to by
    chance. Such a file is an archive only if `tarfile` would get something out of it.
    """
    if (first := _tar_header(head)) is None:
        return False
    is_empty_file = first.isreg() and not first.issparse() and not first.size
    return bool(first.chksum or not is_empty_file or _tar_header(head[tarfile.BLOCKSIZE :]))


def _tar_header(block: bytes) -> tarfile.TarInfo | None:
    try:
        return tarfile.TarInfo.frombuf(block[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return None


def is_packed(head: bytes) -> bool:
    """Whether it begins as an archive or a compressed file does."""
    return head.startswith((*ZIP, *UNOPENED)) or is_tar(head) or compression_of(head) is not None


class Part(View):
    """A range of bytes in another stream, as a stream of its own."""

    def __init__(self, source: IO[bytes], start: int, length: int) -> None:
        self.source, self.start, self.length = source, start, length

    @override
    def size(self) -> int:
        return self.length

    @override
    def readinto(self, buffer: Any) -> int:
        if self.at >= self.length:
            return 0
        self.source.seek(self.start + self.at)
        data = self.source.read(min(len(buffer), self.length - self.at))
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)


def part(source: IO[bytes], start: int, length: int) -> IO[bytes]:
    """A range of another stream as a buffered stream, which suits many small reads."""
    return io.BufferedReader(Part(source, start, length))


class Expanded(View):
    """What compressed data expands to, as a stream that can seek.

    At a fault it ends and sets `damaged`. It does not raise, since a loader would act on all that
    comes before the fault.

    The latest bytes are kept in memory, and to go further back it must start again. So what is
    read back and forth is copied to a temporary file: an archive, or anything on its third pass.
    """

    def __init__(
        self, source: IO[bytes], start: int, make: Callable[[], Decompressor], left: Allowance
    ) -> None:
        self.source, self.start, self.make, self.left = source, start, make, left
        self.damaged = False
        self.copy: IO[bytes] | None = None
        self.failure: Unreadable | None = None
        self.passes = self.furthest = 0
        self._rewind()

    def _rewind(self) -> None:
        self.decompressor, self.taken = self.make(), self.start
        self.passes += 1
        self.kept, self.end, self.ended = bytearray(), 0, False

    def _input(self) -> bytes:
        self.source.seek(self.taken)
        data = self.source.read(_BLOCK)
        self.taken += len(data)
        return data

    def _advance(self) -> None:
        if self.failure:  # Some bytes were lost, so no later ones may be given.
            raise self.failure
        data = b""
        if self.decompressor.eof:  # Another stream may follow, perhaps after zeros.
            data = self.decompressor.unused_data or self._input()
            while data and not (data := data.lstrip(b"\0")) and (data := self._input()):
                pass
            if not data:
                self.ended = True
                return
            self.decompressor = self.make()
        elif self.decompressor.needs_input:
            data = self._input()
        starved = self.decompressor.needs_input and not data
        try:
            found = self.decompressor.decompress(data, 4 * _BLOCK)
        except Exception:  # Each library has its own errors.
            self.ended = self.damaged = True
            return
        if starved and not found and not self.decompressor.eof:
            self.ended = self.damaged = True
        is_new = self.end + len(found) >= self.furthest
        self.left.spend(expanded=max(len(found), 1024) if is_new else 0)
        self._keep(found)
        self.end += len(found)
        self.furthest = max(self.furthest, self.end)

    def _keep(self, found: bytes) -> None:
        try:
            if self.copy is None and len(self.kept) == self.end > KEPT_BYTES:
                head = bytes(self.kept[: 2 * tarfile.BLOCKSIZE])
                if self.passes > 2 or is_tar(head) or head.startswith(ZIP):
                    self.copy = tempfile.TemporaryFile()  # noqa: SIM115
                    self.copy.write(self.kept)
            if self.copy is not None:
                self.copy.seek(self.end)
                self.copy.write(found)
                self.copy.flush()
        except OSError as error:
            self.failure = Unreadable(
                f"could not be expanded into the temporary folder ({error.strerror}); "
                "TMPDIR chooses another"
            )
            raise self.failure from None
        if self.copy is not None:
            self.kept.clear()
        elif len(self.kept) > 2 * KEPT_BYTES:  # Each trim copies what is left.
            del self.kept[:-KEPT_BYTES]
        self.kept += found

    @override
    def close(self) -> None:
        if self.copy is not None:
            with suppress(OSError):  # A write that failed is tried again here.
                self.copy.close()
        super().close()

    @override
    def size(self) -> int:
        while not self.ended:
            self._advance()
        return self.end

    @override
    def readinto(self, buffer: Any) -> int:
        self.left.check_time()
        if self.at < self.end - len(self.kept) and self.copy is None:
            self._rewind()
        while self.at >= self.end and not self.ended:
            self._advance()
        if (start := self.at - self.end + len(self.kept)) < 0 and self.copy is not None:
            self.copy.seek(self.at)
            data: bytes | bytearray = self.copy.read(len(buffer))
        else:
            data = self.kept[start : start + len(buffer)]
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)


class Window:
    """A block of a stream. Moving forward never seeks back, which is slow inside an archive."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.size = stream.seek(0, io.SEEK_END)
        self._block = b""
        self._start = 0

    def around(self, position: int, count: int) -> tuple[bytes, int]:
        """A block with `count` bytes from `position` if the file has them, and where they start."""
        offset = position - self._start
        if offset < 0 or offset + count > len(self._block):
            kept = self._block[offset:] if offset >= 0 else b""
            self._stream.seek(position + len(kept))
            self._block = kept + self._stream.read(max(count, _BLOCK))
            self._start, offset = position, 0
        return self._block, offset

    def read(self, position: int, count: int) -> bytes:
        """Exactly `count` bytes from `position`. Raises `Malformed` if the file ends sooner."""
        if position + count > self.size:
            raise Malformed("is cut short")
        block, offset = self.around(position, count)
        return block[offset : offset + count]
