"""Holding the files on disk against a signed manifest. Every byte is read, every time."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from attest.core.common.codes import Note
from attest.core.common.errors import NotAuthentic
from attest.core.decision.passport import Extent, Leeway
from attest.core.formats.manifest import HashStates, Manifest, ModelFile
from attest.models import hashing
from attest.models.adapters import base_notes
from attest.models.differences import ADDED
from attest.models.extent import check_folder
from attest.models.listing import Listing, list_model
from attest.models.one_file import signed_name
from attest.models.segments import segment_tasks
from attest.models.workers import Progress, Tick, run_all, worker_count


def check_model(
    model: Path,
    manifest: Manifest,
    states: HashStates | None,
    passport: Path | None,
    jobs: int | None = None,
    progress: Progress | None = None,
    leeway: Leeway = Leeway(),  # noqa: B008 (a tuple)
) -> tuple[Listing, Extent]:
    """Raise `NotAuthentic` unless the model is the manifest, as far as `leeway` demands."""
    try:
        listing = list_model(model, manifest.exclusions, passport)
    except hashing.Unhashable as error:  # No such thing can have been signed.
        raise NotAuthentic(ADDED(error.reasons[0].message)) from None
    paths, notes = listing.files, list[Note]()
    if "file" in (listing.shape, manifest.shape):
        name, notes = signed_name(
            str(model), listing.shape, model.name, manifest, leeway.allow_missing
        )
        paths = {name: str(model)}

    confirmed = _as_signed(paths, manifest.files, states, worker_count(jobs), progress)
    extent = Extent()
    if not len(confirmed) == len(manifest.files) == len(paths):
        extent = check_folder(manifest, listing, paths, confirmed, leeway)
    elif any(name.endswith("adapter_config.json") for name in confirmed):
        notes += base_notes(paths)
    return listing, extent._replace(notes=(*notes, *extent.notes))


def _as_signed(
    paths: Mapping[str, str],
    files: Mapping[str, ModelFile],
    states: HashStates | None,
    workers: int,
    progress: Progress | None,
) -> set[str]:
    """The names of the files that were read and found to have their signed digest."""
    confirmed: set[str] = set()
    chains: dict[str, list[bool]] = {}

    def plain(name: str, tick: Tick) -> None:
        if hashing.hash_file(paths[name], name, tick) == files[name].sha256:
            confirmed.add(name)

    def for_small(names: Sequence[str], tick: Tick) -> None:
        for name in names:
            digest, size, _ = files[name]
            data = hashing.read_small(paths[name], size)
            if data is not None and hashlib.sha256(data).hexdigest() == digest:
                confirmed.add(name)
                tick(size)
            else:
                plain(name, tick)

    def for_large(name: str) -> list[Callable[[Tick], None]]:
        if workers > 1 and states and files[name].sha256 in states.states:
            tasks, held = segment_tasks(paths[name], name, files[name], states)
            if tasks:
                chains[name] = held
                return tasks
        return [partial(plain, name)]

    sizes = {name: file.size for name, file in files.items() if name in paths}
    tasks = hashing.schedule(sizes, workers, for_small, for_large)
    run_all(tasks, workers, sum(sizes.values()), progress)
    confirmed.update(name for name, held in chains.items() if all(held))
    # A broken chain may be the fault of a saved state, so the plain path has the last word.
    run_all([partial(plain, name) for name in chains if name not in confirmed], workers, 0, None)
    return confirmed
