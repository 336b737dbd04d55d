"""Turning `[[datasets]]` into what is signed, and looking for overlap where that is quick."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from attest.core.common import limits
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.spellings import plain
from attest.core.common.text import shorten, some
from attest.core.decision.datasets import unexamined
from attest.core.evidence.kinds.data_overlap import DataOverlap, OverlapRules
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.core.formats.datasets import Dataset, Declared
from attest.core.formats.manifest import ModelFile
from attest.core.formats.release_file import OfferedDataset
from attest.disk.datasets import digest_of_files, hash_files
from attest.disk.paths import beside
from attest.operations.overlap import measure
from attest.readers.credentials import hide
from attest.readers.croissant import Croissant, read_croissant
from attest.readers.evidence_files import EvidenceFile, from_record
from attest.readers.redaction import Redactor
from attest.scanning.overlap.corpus import count_rows, holding_items

# Large sets have a few files in common by chance. Up to this part of a set is left to the search.
_CHANCE = 0.05

SHARED_FILES = Code(
    "dataset-files-shared", "note", "Some files of a held-out set are also in a training set."
)
OVERLAP_NOT_RUN = Code(
    "overlap-not-run", "note", "`sign` could not look for overlap between the declared data sets."
)


class Hashed(NamedTuple):
    """A declared data set, with what is known of it on this disk and is not signed."""

    dataset: Dataset
    # None unless it lies at one path.
    path: Path | None
    # A file that is not at hand has a size of -1.
    files: Mapping[str, ModelFile]


def hash_datasets(
    offers: Sequence[OfferedDataset], settings: Path | None
) -> tuple[list[Hashed], list[Reason]]:
    """Hash each entry of the `[[datasets]]` in the file `settings`. Returns them, and notes."""
    limits.check_count(str(settings), len(offers), limits.DATASETS, "data sets")
    found = [_hash(offer, settings) for offer in offers]
    uses = Counter(plain(hashed.dataset.name) for hashed in found)
    training = [hashed for hashed in found if hashed.dataset.role == "train"]
    done, notes = list[Hashed](), list[Reason]()
    for offer, hashed in zip(offers, found, strict=True):
        name, shares = hashed.dataset.name, []
        if not offer.name and uses[plain(name)] > 1:
            name = f"{name}-{offer.role}"
        if any(plain(other.dataset.name) == plain(name) for other in done):
            raise InputError(
                f"{settings} has two data sets named {name!r}.", "Give each a `name` of its own."
            )
        for train in training if offer.role != "train" else ():
            if train.dataset.sha256 != hashed.dataset.sha256 and (same := _shared(hashed, train)):
                shares.append(train.dataset.sha256)
                text = f"These files of {name} are also training data: {some(same)}."
                notes.append(SHARED_FILES(text))
        signed = hashed.dataset.model_copy(update={"name": name, "shares_with": tuple(shares)})
        done.append(hashed._replace(dataset=signed))
    return done, notes


def _hash(offer: OfferedDataset, settings: Path | None) -> Hashed:
    path = beside(settings, offer.path) if offer.path else None
    files = hash_files(path) if path else {}
    if path and not any(file.size for file in files.values()):
        raise InputError(f"{path} holds no data.", "Name the data set's file or folder.")
    about = Croissant("", None, None, None, [])
    if offer.croissant:
        about = read_croissant(place := beside(settings, offer.croissant))
        if path:
            _check_digests(path, files, about, place)
        else:
            path, files = _described(about, place)
    is_listed_whole = bool(files) and all(file.sha256 for file in files.values())
    is_at_hand = is_listed_whole and all(file.size >= 0 for file in files.values())
    written = Path(offer.path or offer.croissant or "")
    dataset = Dataset(
        name=offer.name or _public(about.name) or encodable(written.stem).strip() or offer.role,
        role=offer.role,
        sha256=digest_of_files(files) if is_listed_whole else about.sha256,
        source=_public(offer.source or about.source),
        licence=_public(offer.licence or offer.license or about.licence),
        files=len(files) if is_at_hand else None,
        size=sum(file.size for file in files.values()) if is_at_hand else None,
        rows=count_rows([path / name for name in _with_items(files)]) if path else None,
        croissant=about.sha256 or None,
    )
    return Hashed(dataset, path, files)


def _public(text: str | None) -> str | None:
    return text and shorten(Redactor().homes(hide(text)), 1000)


def _described(about: Croissant, place: Path) -> tuple[Path | None, dict[str, ModelFile]]:
    """A lone file's path, and the files that are listed, hashed if they are at hand."""
    files, path = dict[str, ModelFile](), None
    for resource in (resource for resource in about.resources if not resource.is_contained):
        local = place.parent / resource.url
        is_relative = ":" not in resource.url and not PurePosixPath(resource.url).is_absolute()
        if is_relative and os.path.isfile(local):
            path, hashed = local, hash_files(local)
            _check_digests(local, hashed, about._replace(resources=[resource]), place)
            files[resource.url] = hashed["."]
        else:
            files[resource.url] = ModelFile(resource.sha256 or "", -1, "data")
    return (path, {".": next(iter(files.values()))}) if len(files) == 1 else (None, files)


def _check_digests(
    path: Path, files: Mapping[str, ModelFile], about: Croissant, place: Path
) -> None:
    """Raise if a file has none of the digests that the Croissant file gives for its name."""
    stated: dict[str, set[str | None]] = {}
    for resource in about.resources:
        stated.setdefault(resource.file_name, set()).add(resource.sha256)
    for name, file in files.items():
        if stated.get((path / name).name, {None}).isdisjoint({None, file.sha256}):
            raise InputError(
                f"{path / name} has the SHA-256 {file.sha256}, and {place} gives another.",
                "Get the data that it describes, or correct its sha256.",
            )


def _with_items(files: Mapping[str, ModelFile]) -> dict[str, ModelFile]:
    """The files that hold items, and not a licence or the names of the classes."""
    return {name: files[name] for name in holding_items(files) if files[name].size}


def _shared(held_out: Hashed, train: Hashed) -> list[str]:
    """The names of the files of a held-out set that are in a training set, under any name."""
    trained = {file.sha256 for file in train.files.values()} - {""}
    files = _with_items(held_out.files)
    same = {name: file.size for name, file in files.items() if file.sha256 in trained}
    sizes = [abs(file.size) for file in files.values()]
    if sum(map(abs, same.values())) <= _CHANCE * sum(sizes):
        return []
    return [held_out.dataset.name if name == "." else name for name in same]


def check_named(pieces: Iterable[EvidenceFile], sets: tuple[Dataset, ...]) -> None:
    """Raise if evidence names a data set that is not declared."""
    for entry in (piece.evidence.entry for piece in pieces):
        if entry.dataset and not Declared(sets).called(entry.dataset):
            known = some([dataset.name for dataset in sets], 20) or "none"
            raise InputError(
                f"{entry.file} is said to be measured on {entry.dataset!r}, and the release "
                f"declares no such data set. It declares {known}.",
                "Name one of those, or sign with it under [[datasets]] in attest.toml.",
            )


def find_overlap(
    data: Sequence[Hashed], pieces: Sequence[EvidenceFile]
) -> tuple[list[EvidenceFile], list[Reason]]:
    """Overlap evidence for each test set that has none, if the data is small, and notes."""
    offered = [(piece.evidence.entry, piece.evidence.record) for piece in pieces]
    wanted = unexamined(tuple(hashed.dataset for hashed in data), offered)
    training = [hashed for hashed in data if hashed.dataset.role == "train"]
    found, notes = list[EvidenceFile](), list[Reason]()
    for test in {h.dataset.sha256: h for h in data if h.dataset in wanted}.values():
        if isinstance(result := _search(training, test), str):
            text = f"Signing could not check {test.dataset.name} for overlap. {result}"
            notes.append(OVERLAP_NOT_RUN(text))
        else:
            found.append(from_record(result, f"overlap-{test.dataset.name}.json"))
    return found, notes


def _search(training: Sequence[Hashed], test: Hashed) -> DataOverlap | str:
    """The result of the search, or why there is none."""
    paths = [hashed.path for hashed in training if hashed.path]
    if test.path is None or len(paths) < len(training):
        return "Not every set has a `path`."
    most = limits.OVERLAP_AT_SIGNING_BYTES
    if sum(hashed.dataset.size or 0 for hashed in (test, *training)) > most:
        return f"The data is over {most // limits.MIB} MiB."
    try:
        record = measure(paths, test.path)
    except InputError as error:  # It cannot read every format that can be hashed.
        return error.reasons[0].message
    # A search that could tell nothing must not leave a small set worse off than a large one.
    judgement = record.judge(Context(Policy()))
    is_quiet = record.seen <= OverlapRules().max_seen * (record.items - record.unexamined)
    if judgement.verdict == "inconclusive" and is_quiet:
        return f"{judgement.reasons[0].message} It saw {record.seen:,} in the training data."
    return record
