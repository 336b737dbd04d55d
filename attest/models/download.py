"""Writing a store's files to disk while they are hashed. Every byte that stays has been hashed."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import BinaryIO

from attest.authentic import hashing
from attest.authentic.hashing import Span
from attest.authentic.workers import Progress, Tick
from attest.core.decision.case import Extent
from attest.disk.paths import os_errors
from attest.disk.staging import keep_only
from attest.models.litter import READ_BYTES
from attest.models.systems import WholeCopy
from attest.sources.local import Local
from attest.sources.source import Source

_NOTHING = bytes(hashing.CHUNK_BYTES)
_FLUSH_BYTES = 16 * hashing.CHUNK_BYTES


def download(copy: WholeCopy, folder: Path, jobs: int | None, progress: Progress | None) -> Extent:
    """Fill `folder` with the copy's signed files and nothing else, or raise.

    Bytes that an earlier try left there are not downloaded again, but they are hashed again.
    """
    source, resized, staged = copy.source, copy.resized(), Local(folder, "the download")
    keep_only(
        folder, {name: 0 if name in resized else file.size for name, file in copy.files.items()}
    )

    def fetch(span: Span, tick: Tick) -> bool:
        path = folder / span.name
        with os_errors("write", path), path.open("r+b") as file:
            held, kept = _fill(source, span, file, tick, resume=True)
            if kept and not held:
                held, _ = _fill(source, span, file, tick, resume=False)
            _flush(file)
        return held

    for name in resized:  # Only a file whose changes the policy allows gets this far.
        with os_errors("write", folder / name), (folder / name).open("wb") as file:
            file.write(source.head(name, READ_BYTES + 1))
            _flush(file)
    files = {name: file for name, file in copy.files.items() if name not in resized}
    check_again = partial(hashing.check_span, staged)
    confirmed = hashing.confirm(source, files, copy.hash_states, jobs, progress, fetch, check_again)
    return copy.conclude(confirmed, staged)


def _fill(source: Source, span: Span, file: BinaryIO, tick: Tick, resume: bool) -> tuple[bool, int]:
    """Whether the span is now as signed, and how many of its bytes were there already."""
    digest, at = span.begin(), span.start
    buffer = memoryview(bytearray(min(span.stop - at, hashing.CHUNK_BYTES)))
    file.seek(at)
    # Segments are written side by side, so a chunk of zeros is where this one had got to.
    while resume and (kept := file.read(min(span.stop - at, len(buffer)))):
        if _NOTHING.startswith(kept):
            break
        buffer[: len(kept)] = kept
        digest.update(buffer[: len(kept)])
        at += len(kept)
        tick(len(kept))
    resumed, flushing = file.seek(at) - span.start, at
    with source.open(span.name, at, span.stop) as stream:
        while at < span.stop:
            count = stream.readinto(buffer[: span.stop - at])  # type: ignore[attr-defined]
            if not count:
                raise hashing.Changed(span.name)
            tick(count)  # This raises after an interruption, so it comes before the write.
            file.write(buffer[:count])
            file.flush()
            digest.update(buffer[:count])
            at += count
            if at - flushing >= _FLUSH_BYTES and sys.platform == "linux":
                # This starts writing to disk, so that little is left to wait for at the end.
                os.posix_fadvise(file.fileno(), flushing, at - flushing, os.POSIX_FADV_DONTNEED)
                flushing = at
    return span.ends_as_signed(digest), resumed


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
