"""One pass over a model to be signed or scanned: digests, sizes, types and saved hash states."""

import hashlib
import io
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from attest.authentic import hashing, resumable
from attest.authentic.hashing import Changed
from attest.authentic.model_files import Listing, list_model
from attest.authentic.workers import Progress, Tick, run_all, worker_count
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.manifest import FileTable, FileType, HashStates, Manifest, ModelFile
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.searches import Searches
from attest.disk.git import is_lfs_pointer
from attest.models.content_types import HEAD_BYTES, type_of
from attest.models.hidden_code import find_hidden_code
from attest.models.left_out import find_strangers
from attest.sources.local import Local

SEGMENT_BYTES = 256 * 1024 * 1024


class _Files(Mapping[str, ModelFile]):
    """Files by name, packed into a quarter of the memory that a dict of them takes."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        self._digests = bytearray(32 * len(self))
        self._sizes = array("q", [0]) * len(self)
        self._types: list[FileType | None] = [None] * len(self)

    def __setitem__(self, name: str, file: ModelFile) -> None:
        place = bisect_left(self._names, name)
        self._digests[32 * place : 32 * place + 32] = bytes.fromhex(file.sha256)
        self._sizes[place], self._types[place] = file.size, file.type

    def __getitem__(self, name: str) -> ModelFile:
        place = bisect_left(self._names, name)
        if self._names[place : place + 1] != [name] or (file_type := self._types[place]) is None:
            raise KeyError(name)
        digest = self._digests[32 * place : 32 * place + 32].hex()
        return ModelFile(digest, self._sizes[place], file_type)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class HashedModel:
    """A model as it was hashed, with what it takes to see whether it has changed since."""

    listing: Listing[Local]
    manifest: Manifest
    hash_states: HashStates | None
    passport: Local | None
    # In the order of the listing.
    stamps: Sequence[int]
    # The components in its folder, and their passports. None of their files was hashed.
    apart: Collection[str] = ()

    def table(self) -> FileTable:
        """The `files` attachment."""
        files = self.manifest.listed.values()
        return FileTable(
            sizes=tuple(file.size for file in files),
            types=tuple(file.type for file in files),
            hidden=find_hidden_code(self.listing, Inventory(self.manifest)),
            flaws=self.manifest.flaws,
        )

    def check_unchanged(self) -> None:
        """Refuse if any file was added, removed or written to since the pass began."""
        source, before = self.listing.source, self.listing.files
        after = list_model(source, self.manifest.exclusions, self.passport, self.apart).files
        changed = [name for name in after if name not in before]
        changed += [
            name
            for name, stamp in zip(before, self.stamps, strict=True)
            if name not in after or source.stamp(name) != stamp
        ]
        if changed:
            raise Changed(some(sorted(changed)))


def hash_model(
    model: Path,
    exclusions: Sequence[str] = (),
    passport: Path | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    apart: Collection[str] = (),
) -> HashedModel:
    """Hash and type every file of a model. `passport` is where its passport lies or will lie."""
    workers = worker_count(jobs)
    source = Local(model, "the model")
    own = Local(passport, "the passport") if passport else None
    listing = list_model(source, exclusions, own, apart)
    if not (listing.files or apart):
        raise InputError(
            f"{model} is empty: it has no files apart from any that are left out.",
            "Name the folder that holds the model.",
        )
    if strangers := find_strangers(listing, Exclusions(exclusions), Searches(listing.files)):
        more = f" The same goes for {len(strangers) - 1:,} more." * (len(strangers) > 1)
        raise InputError(
            f"{strangers[0].name} {strangers[0].why}, so no copy with it would verify.{more}",
            "Move it out of the model's folder.",
        )
    stamps = array("q", map(source.stamp, listing.files))
    sizes = {name: source.size(name) for name in listing.files}
    files = _Files(sizes)
    states: dict[str, tuple[str, ...]] = {}

    def for_small(names: Sequence[str], tick: Tick) -> None:
        for name in names:
            data = source.head(name, sizes[name] + 1)
            if len(data) != sizes[name]:
                for_large(name, tick)
                continue
            _refuse_pointer(name, data[:HEAD_BYTES])
            digest = hashlib.sha256(data).hexdigest()
            files[name] = ModelFile(digest, sizes[name], type_of(name, io.BytesIO(data)))
            tick(len(data))

    def for_large(name: str, tick: Tick) -> None:
        files[name], saved = _read_large(source, name, tick)
        if saved:
            states[files[name].sha256] = saved

    tasks = hashing.schedule(
        sizes, hashing.disk_lanes(workers), for_small, lambda name: [partial(for_large, name)]
    )
    run_all(tasks, workers, sum(sizes.values()), progress)
    manifest = Manifest(files, source.shape, tuple(exclusions))
    hash_states = HashStates(segment_bytes=SEGMENT_BYTES, states=states) if states else None
    return HashedModel(listing, manifest, hash_states, own, stamps, apart)


def _refuse_pointer(name: str, head: bytes) -> None:
    if is_lfs_pointer(head):
        raise InputError(
            f"{name} is a Git LFS pointer, not the file itself.", "Run `git lfs pull` first."
        )


def _read_large(source: Local, name: str, tick: Tick) -> tuple[ModelFile, tuple[str, ...]]:
    stamp, size = source.stamp(name), source.size(name)
    with source.open(name) as stream:
        _refuse_pointer(name, stream.read(HEAD_BYTES))
        file_type = type_of(name, stream)
        stream.seek(0)
        library = resumable.load() if size > SEGMENT_BYTES else None
        saved: list[str] = []
        digest: hashing.Hash = hashlib.sha256()
        if library is not None:
            digest = chain = resumable.Sha256(library)
            for _ in range((size - 1) // SEGMENT_BYTES):
                hashing.feed(chain, stream, SEGMENT_BYTES, name, tick)
                saved.append(chain.state())
        hashing.feed(digest, stream, size - len(saved) * SEGMENT_BYTES, name, tick)
        if stream.read(1) or source.stamp(name) != stamp:
            raise Changed(name)
    return ModelFile(digest.hexdigest(), size, file_type), tuple(saved)
