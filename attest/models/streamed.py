"""Holding the files in a store against a signed manifest, as their bytes go by."""

import hashlib
import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from attest.core.common.codes import Note
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.decision.passport import Extent, Leeway
from attest.core.formats.filetypes import FileType
from attest.core.formats.manifest import HashStates, Manifest, ModelFile
from attest.models import hashing, resumable
from attest.models.content_types import type_of
from attest.models.differences import missing
from attest.models.extent import Names, Read, check_extent, check_names, select, settings_of
from attest.models.one_file import signed_name
from attest.models.workers import Progress, Tick, run_all
from attest.sources.remote import Remote
from attest.sources.streams import Chunks

# A connection mostly waits, so their number does not follow the cores.
CONNECTIONS = 8


class Span(NamedTuple):
    """A file, or one segment of it, with the state that SHA-256 must have at either end."""

    name: str
    start: int
    stop: int
    before: str | None
    after: str
    is_last: bool

    def begin(self) -> hashing.Hash:
        if self.is_last and not self.start:
            return hashlib.sha256()
        library = resumable.load()
        assert library is not None  # Or there would be no segments.
        return resumable.Sha256(library, self.before, self.start)

    def holds(self, digest: hashing.Hash) -> bool:
        if self.is_last:
            return digest.hexdigest() == self.after
        return isinstance(digest, resumable.Sha256) and digest.state() == self.after


# Reads a span, and says whether it is as signed.
Hold = Callable[[Span, Tick], bool]


@dataclass(frozen=True)
class Copy:
    """A model in a store whose names and sizes could be the signed ones. No weights are read."""

    remote: Remote
    manifest: Manifest
    names: Names
    notes: tuple[Note, ...]

    def resized(self) -> set[str]:
        files = self.manifest.files
        return {name for name in self.names.signed if self.remote.files[name] != files[name].size}

    def read(self, name: str, count: int) -> bytes:
        return _read(self.remote, name, count)

    def hold(self, span: Span, tick: Tick) -> bool:
        digest = span.begin()
        with self.remote.open(span.name, span.start, span.stop) as stream:
            hashing.feed(digest, stream, span.stop - span.start, span.name, tick)
        return span.holds(digest)

    def confirm(
        self,
        states: HashStates | None,
        hold: Hold,
        hold_again: Hold,
        jobs: int | None,
        progress: Progress | None,
    ) -> set[str]:
        """The names of the files that were read and found to have their signed digest."""
        resized, workers = self.resized(), jobs or CONNECTIONS
        files = {n: self.manifest.files[n] for n in self.names.signed if n not in resized}
        spans = {n: _spans(n, file, states if workers > 1 else None) for n, file in files.items()}
        held: set[Span] = set()

        def task(how: Hold, span: Span, tick: Tick) -> None:
            if how(span, tick):
                held.add(span)

        queue = sorted((one for of in spans.values() for one in of), key=lambda s: s.start - s.stop)
        total = sum(file.size for file in files.values())
        run_all([partial(task, hold, span) for span in queue], workers, total, progress)
        # A broken chain may be the fault of a saved state, so the whole file has the last word.
        broken = [name for name, of in spans.items() if len(of) > 1 and not held.issuperset(of)]
        spans |= {name: _spans(name, files[name], None) for name in broken}
        run_all([partial(task, hold_again, spans[name][0]) for name in broken], workers, 0, None)
        return {name for name, of in spans.items() if held.issuperset(of)}

    def extent(self, confirmed: Collection[str], read: Read) -> Extent:
        extent = check_extent(self.manifest, self.names, confirmed, read)
        return extent._replace(notes=(*self.notes, *extent.notes))


def survey(
    remote: Remote,
    manifest: Manifest,
    passport: Collection[str] | None,
    leeway: Leeway,
    only: Sequence[str] = (),
) -> Copy:
    """Raise `NotAuthentic` if the listing alone shows that this is not the signed model.

    `passport` names the files that were checked as the passport's. With `only`, the copy is the
    files that those globs match and all that they need.
    """
    listed, first = next(iter(remote.files)), next(iter(manifest.files), "")
    if (remote.shape, manifest.shape) == ("folder", "file") and first in remote.files:
        url = shlex.quote(f"{remote.url.rstrip('/')}/{first}")
        raise InputError(f"{remote.url} is a folder, but one file was signed.", f"Name it: {url}")
    name, notes = signed_name(remote.url, remote.shape, listed, manifest, leeway.allow_missing)
    if remote.shape == "file":
        fetch = remote.fetch
        remote = replace(
            remote, files={name: remote.files[listed]}, fetch=lambda _, *at: fetch(listed, *at)
        )
    if signed := [one for one in remote.markers if one in manifest.files]:
        remote = replace(remote, files={**remote.files, **dict.fromkeys(signed, 0)})
    present = [one for one in remote.files if one not in (passport or ())]
    settings = settings_of(manifest, set(present), partial(_read, remote))
    if only:
        chosen = select(manifest, only, settings)
        present = [one for one in chosen if one in remote.files]
        if len(present) < len(chosen) and not leeway.allow_missing:
            raise NotAuthentic(
                *missing((one for one in chosen if one not in remote.files), (), None)
            )
        leeway = leeway._replace(allow_missing=True)
    copy = Copy(remote, manifest, check_names(manifest, present, leeway, settings), tuple(notes))
    if wrong := copy.resized() - copy.names.loose:  # It raises, at no cost in weight bytes.
        copy.extent(set(copy.names.signed) - wrong, copy.read)
    return copy


def check_remote(
    remote: Remote,
    manifest: Manifest,
    states: HashStates | None,
    passport: Collection[str] | None,
    jobs: int | None,
    progress: Progress | None,
    leeway: Leeway,
) -> tuple[Names, Extent]:
    """As `check_model`, with nothing kept."""
    copy = survey(remote, manifest, passport, leeway)
    confirmed = copy.confirm(states, copy.hold, copy.hold, jobs, progress)
    return copy.names, copy.extent(confirmed, copy.read)


def type_in(remote: Remote, name: str) -> FileType:
    """A file's type, from as much of its content as that takes."""
    failures: list[InputError] = []

    def fetch(name: str, start: int, stop: int) -> Chunks:
        try:
            yield from remote.fetch(name, start, stop)
        except InputError as error:
            failures.append(error)
            raise

    with replace(remote, fetch=fetch).open(name) as stream:
        found = type_of(name, stream)
    if failures:  # `type_of` takes an archive that it cannot read for code.
        raise failures[0]
    return found


def _read(remote: Remote, name: str, count: int) -> bytes:
    with remote.open(name, 0, count) as stream:
        return stream.read()


def _spans(name: str, file: ModelFile, states: HashStates | None) -> list[Span]:
    """Segments if the saved states fit the file, and else the whole of it."""
    saved = states.states.get(file.sha256, ()) if states else ()
    length = states.segment_bytes if states else 0
    fit = length and not length % resumable.BLOCK_BYTES and len(saved) == (file.size - 1) // length
    if not (saved and fit and resumable.load()):
        return [Span(name, 0, file.size, None, file.sha256, True)]
    starts, ends = range(0, file.size, length), (*saved, file.sha256)
    return [
        Span(name, at, min(at + length, file.size), before, after, at == starts[-1])
        for at, before, after in zip(starts, (None, *saved), ends, strict=True)
    ]
