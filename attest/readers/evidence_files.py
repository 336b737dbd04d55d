"""A piece of evidence with its record and its original, ready to be judged or signed."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import escaped
from attest.core.evidence.kinds.document import Document
from attest.core.evidence.record import Evidence, Record, UnknownRecord, parse_record
from attest.core.formats.passport import SignedEvidence
from attest.core.formats.release import Offer
from attest.core.formats.release_file import OfferedDocument
from attest.core.formats.rows import Rows
from attest.core.formats.run import Run
from attest.core.formats.statement import EvidenceEntry
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream, open_regular
from attest.disk.writing import check_replaceable, holds
from attest.readers import mlflow
from attest.readers.run_folders import weight


@dataclass(frozen=True)
class EvidenceFile:
    """A piece of evidence with what a passport stores of it: its record and its original."""

    evidence: Evidence
    record_bytes: bytes
    original: Path | bytes
    # What the user named, where the original was made from a folder or an address.
    origin: Path | None = None
    # Nobody named it. It came along because a run's folder tells its whole story.
    brought: bool = False
    # It comes from a passport that does not hold its original.
    is_absent: bool = False

    def changed(self, **changes: object) -> "EvidenceFile":
        """A copy with these fields of its entry replaced."""
        entry = self.evidence.entry.model_copy(update=changes)
        return replace(self, evidence=replace(self.evidence, entry=entry))

    @property
    def signed(self) -> SignedEvidence:
        """The piece as a passport holds it."""
        entry = self.evidence.entry
        return SignedEvidence(entry, self.record_bytes, entry.private, self.evidence.run)


def record_json(record: Record) -> bytes:
    """A record as a report file that people can read, and that reads back as the same record."""
    text = json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False)
    return escaped(text).encode() + b"\n"


def check_record_place(path: Path, kind: str) -> None:
    """Raise unless `record_json` of this kind may be written to `path`."""
    mark = rb'\A\{\n  "kind": "%s",' % kind.encode()
    check_replaceable(path, f"{kind} evidence that attest wrote", partial(holds, mark))


def from_record(record: Record, name: str) -> EvidenceFile:
    """Evidence from a record that attest made itself. Its original is the record as JSON."""
    original = record_json(record)
    piece = evidence_file(record.kind, canonical(record), name, original, sha256(original), Offer())
    return piece.changed(recomputed=True)


def parsed_records(pieces: Sequence[EvidenceFile]) -> dict[tuple[str, str], Record]:
    """For `Case.parsed`, so that records that were just read are not parsed again."""
    evidence = (piece.evidence for piece in pieces)
    return {(parsed.entry.kind, parsed.entry.record): parsed.record for parsed in evidence}


def passport_files(pieces: Sequence[EvidenceFile]) -> dict[str, bytes | Path]:
    """The records, originals and runs of these pieces, by their paths in a passport."""
    files: dict[str, bytes | Path] = {}
    for piece in pieces:
        files[f"records/{piece.evidence.entry.record}"] = piece.record_bytes
        if not piece.evidence.entry.private:
            files[f"evidence/{piece.evidence.entry.original}"] = piece.original
        if piece.evidence.run:
            files[f"attachments/{piece.evidence.entry.run}"] = canonical(piece.evidence.run)
    return files


def digest_file(path: Path) -> tuple[str, int]:
    """The SHA-256 and the size of a file that is small enough to be an original."""
    with open_regular(path) as stream, os_errors("read", path):
        size = os.fstat(stream.fileno()).st_size
        limits.check_size(str(path), size, limits.ORIGINAL_BYTES)
        return digest_stream(stream), size


def mlflow_run(path: Path, offer: Offer) -> EvidenceFile | None:
    """The evidence from an MLflow run's folder or address, or None if `path` is neither."""
    source = mlflow.run_source(path)
    if source is None or source.data is None:
        return None
    record = mlflow.read(source)
    name = encodable(f"mlflow-{record.settings.get('run id', path.name)}.json")
    piece = evidence_file(
        record.kind, canonical(record), name, source.data, sha256(source.data), offer
    )
    return replace(piece, origin=path)


def with_run(piece: EvidenceFile, run: Run) -> EvidenceFile:
    """The piece with the run that wrote it."""
    entry = piece.evidence.entry.model_copy(update={"run": sha256(canonical(run))})
    return replace(piece, evidence=replace(piece.evidence, entry=entry, run=run))


def document_file(path: Path, offer: OfferedDocument) -> EvidenceFile:
    """A file that is hashed and kept, and not read."""
    (digest, size), name = digest_file(path), encodable(path.name)
    if size == 0:
        raise InputError(
            f"The document {path} is empty.", "Save it again, or take it off the list."
        )
    record = Document(producer="signer", title=offer.title or name, sha256=digest, size=size)
    return evidence_file(record.kind, canonical(record), name, path, digest, offer)


def evidence_file(
    kind: str,
    data: bytes,
    name: str,
    original: Path | bytes,
    digest: str,
    offer: Offer,
    rows: Rows | None = None,
) -> EvidenceFile:
    """A piece from the bytes of its record. `digest` is that of its original."""
    limits.check_size(f"The record of {name}", len(data), limits.RECORD_BYTES)
    # Judge the record as a verifier will read it back, and not as the reader built it.
    stored = parse_record(kind, data)
    if isinstance(stored, UnknownRecord):
        raise InputError(f"{name} gave a record that is not valid. {stored.problem}", "Check it.")
    entry = EvidenceEntry(
        **{field: getattr(offer, field) for field in Offer.model_fields},
        file=name,
        kind=kind,
        record=sha256(data),
        original=digest,
        rows=rows,
    )
    return EvidenceFile(Evidence(entry, stored), data, original)


def merged(first: EvidenceFile, second: EvidenceFile) -> EvidenceFile:
    """One piece from two offers of the same report, with what was said of either."""
    entry, again = first.evidence.entry, second.evidence.entry
    joined: dict[str, object] = {
        field: tuple(dict.fromkeys(getattr(entry, field) + getattr(again, field)))
        for field in ("provisions", "threats", "risks", "points", "aliases", "by")
    }
    for field in ("tester", "note"):
        said = dict.fromkeys(filter(None, (getattr(entry, field), getattr(again, field))))
        joined[field] = "; ".join(said) or getattr(entry, field)
    joined["independent"] = min(
        {entry.independent, again.independent} - {None}, default=None, key=bool
    )
    joined["samples"] = min(filter(None, (entry.samples, again.samples)), default=None)
    if entry.dataset and again.dataset and entry.dataset != again.dataset:
        raise InputError(
            f"{entry.file} is offered as measured on {entry.dataset!r} and on {again.dataset!r}.",
            "Offer it once, with the data set that it was measured on.",
        )
    joined["dataset"] = entry.dataset or again.dataset
    joined["phase"] = entry.phase and again.phase
    pair = sorted((first, second), key=lambda one: not one.evidence.entry.recomputed)
    kept = max(pair, key=lambda one: weight(one.evidence.run, one.evidence.entry.original))
    return replace(kept.changed(**joined), brought=first.brought and second.brought)
