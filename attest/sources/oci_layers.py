"""The files in a registry's tar layers, read where they lie.

A compressed layer can only be read from its start. So listing one keeps in memory the files that
are read out of turn: a passport's, and then the smallest. The rest are read in their order, and the
stream that has read one is kept open at that point for the next.
"""

import gzip
import heapq
import tarfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import PASSPORT_FOLDER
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
        # A heap of the files in memory, with the first to give way on top.
        self._kept: list[tuple[bool, int, int, int, _Layer]] = []

    def members(
        self, blob: Read, size: int, packing: str, what: str
    ) -> Iterator[tuple[str, int, int, Read]]:
        """Each file in a layer, with its size, its offset and a way to read it."""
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
                is_passport = any(step.endswith(PASSPORT_FOLDER) for step in name.split("/")[:-1])
                most_kept = KEPT_BYTES if is_passport else KEPT_FILE_BYTES
                if packing != "tar" and member.size <= most_kept:
                    self._keep(layer, offset, stream.read(member.size), is_passport)
                yield name, member.size, offset, partial(layer.read, offset)
            # tarfile stops in silence at a header that it cannot read. Another tool might go on.
            if len(rest := stream.read(16 * limits.MIB)) == 16 * limits.MIB or rest.strip(b"\0"):
                raise tarfile.ReadError

    def _keep(self, layer: "_Layer", offset: int, data: bytes, is_passport: bool) -> None:
        layer.kept[offset] = data
        self._room -= len(data)
        heapq.heappush(self._kept, (is_passport, -len(data), offset, id(layer), layer))
        while self._room < 0:
            *_, offset, _, layer = heapq.heappop(self._kept)
            self._room += len(layer.kept.pop(offset))


class _Layer:
    def __init__(self, blob: Read, size: int, packing: str, what: str) -> None:
        self._blob, self._size, self._packing, self._what = blob, size, packing, what
        self._waiting: deque[Any] = deque(maxlen=1)
        self.kept: dict[int, bytes] = {}

    def open(self) -> Any:
        raw = as_file(self._from, 0, self._size)
        if self._packing == "tar":
            return raw
        return gzip.GzipFile(fileobj=raw) if self._packing == "tar+gzip" else zstd.ZstdFile(raw)

    def _from(self, position: int) -> Chunks:
        if position < self._size:
            yield from self._blob(position, self._size)

    def read(self, offset: int, start: int, stop: int) -> Chunks:
        if offset in self.kept:
            yield self.kept[offset][start:stop]
            return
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
