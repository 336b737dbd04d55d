"""The files in a registry's tar layers, read where they lie.

A compressed layer can only be read from its start. So listing one keeps its small files in memory,
and the stream that has read one large file is kept open at that point for the next.
"""

import gzip
import tarfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.disk.zstandard import zstd
from attest.sources.remote import Chunks, as_file, limited
from attest.sources.streams import CHUNK

KEPT_FILE_BYTES = 4 * limits.MIB
KEPT_BYTES = 48 * limits.MIB
EXPANSION = 20

# Takes a start and a stop.
Read = Callable[[int, int], Chunks]


class _Header(tarfile.TarInfo):
    """Refuses the headers that tar readers disagree about, and those too large for memory."""

    is_extended = False

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses.
        too_large = self.size > limits.MIB and not self.isreg()
        if self.size < 0 or too_large or self.type in (tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE):
            raise tarfile.ReadError
        member = super()._proc_member(archive)  # type: ignore[misc]
        if member is not self:
            if member.is_extended:
                raise tarfile.ReadError
            member.is_extended = True
        return member


class Archives:
    """The tar layers of one artifact, which share an allowance of memory."""

    def __init__(self) -> None:
        self._room = KEPT_BYTES

    def members(
        self, blob: Read, size: int, packing: str, what: str
    ) -> Iterator[tuple[str, int, Read]]:
        """Each file in a layer, with its size and a way to read it."""
        layer, most = _Layer(blob, size, packing, what), limits.EXPANDED_BYTES + EXPANSION * size
        with layer.errors(), layer.open() as stream:
            archive = tarfile.TarFile(fileobj=stream, tarinfo=_Header, encoding="utf-8")
            for member in limited(what, archive, limits.MODEL_FILES, "files"):
                name, offset = member.name.removeprefix("./"), member.offset_data
                if member.isdir():
                    continue
                if not member.isreg() or member.issparse():
                    raise InputError(
                        f"{what} holds {name!a}, which is a link or a special file.",
                        "Push a copy of the folder made with `cp -rL`.",
                    )
                limits.check_size(f"{what}, unpacked,", offset + member.size, most)
                read = partial(layer.read, offset)
                if packing != "tar" and member.size <= min(KEPT_FILE_BYTES, self._room):
                    self._room -= member.size
                    read = partial(_from_memory, stream.read(member.size))
                yield name, member.size, read
            # tarfile stops in silence at a header that it cannot read. Another tool might go on.
            if len(rest := stream.read(16 * limits.MIB)) == 16 * limits.MIB or rest.strip(b"\0"):
                raise tarfile.ReadError


def _from_memory(data: bytes, start: int, stop: int) -> Chunks:
    yield data[start:stop]


class _Layer:
    def __init__(self, blob: Read, size: int, packing: str, what: str) -> None:
        self._blob, self._size, self._packing, self._what = blob, size, packing, what
        self._waiting: deque[Any] = deque(maxlen=1)

    def open(self) -> Any:
        raw = as_file(self._from, 0, self._size)
        if self._packing == "tar":
            return raw
        return gzip.GzipFile(fileobj=raw) if self._packing == "tar+gzip" else zstd.ZstdFile(raw)

    def _from(self, position: int) -> Chunks:
        if position < self._size:
            yield from self._blob(position, self._size)

    def read(self, offset: int, start: int, stop: int) -> Chunks:
        start, stop = offset + start, offset + stop
        if start == stop:
            return
        if self._packing == "tar":
            yield from self._blob(start, stop)
            return
        try:
            stream = self._waiting.pop()
        except IndexError:
            stream = self.open()
        with self.errors():
            while stream.seek(start) == start < stop:
                chunk = stream.read(min(CHUNK, stop - start))
                if not chunk:
                    break
                start += len(chunk)
                if start == stop:
                    self._waiting.append(stream)
                    yield chunk
                    return
                yield chunk
            raise EOFError

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (
            tarfile.TarError,
            zlib.error,
            zstd.ZstdError,
            EOFError,
            OSError,
            RecursionError,
            ValueError,
        ):
            raise InputError(
                f"{self._what} is not a sound {self._packing} archive.", "Push the model again."
            ) from None
