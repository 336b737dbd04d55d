"""From the paths that a user gives to evidence ready to be judged or signed."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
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
from attest.readers import garak, helm, junit, mlflow, mlflow_runs
from attest.readers.detect import PLAIN_RESULTS, Origin, read_file
from attest.readers.run_folders import Runs, is_run_file

_CLUTTER = ("thumbs.db", "desktop.ini")

REPORT_REPEATED = Code(
    "report-repeated", "note", "The same report was given twice in one command, and is kept once."
)
SEVERAL_RUNS = Code(
    "several-runs", "note", "A folder holds several MLflow runs, and each is taken as evidence."
)
NOT_REPORTS = Code(
    "not-reports",
    "note",
    "Some files in a folder of evidence are no reports, and were passed over.",
)
REPORT_GONE = Code("report-gone", "note", "A run wrote a report that is no longer in its folder.")


@dataclass(frozen=True)
class EvidenceFile:
    """A piece of evidence with what a passport stores of it: its record and its original."""

    evidence: Evidence
    record_bytes: bytes
    original: Path | bytes
    # What the user named, where the original was made from a folder or an address.
    origin: Path | None = None

    @property
    def signed(self) -> SignedEvidence:
        """The piece as a passport holds it."""
        return SignedEvidence(self.evidence.entry, self.record_bytes, run=self.evidence.run)


def record_json(record: Record) -> bytes:
    """A record as a report file that people can read, and that reads back as the same record."""
    return json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False).encode() + b"\n"


def check_record_place(path: Path, kind: str) -> None:
    """Raise unless `record_json` of this kind may be written to `path`."""
    mark = rb'\A\{\n  "kind": "%s",' % kind.encode()
    check_replaceable(path, f"{kind} evidence that attest wrote", partial(holds, mark))


def from_record(record: Record, name: str) -> EvidenceFile:
    """Evidence from a record that attest made itself. Its original is the record as JSON."""
    original = record_json(record)
    return _evidence_file(record.kind, canonical(record), name, original, sha256(original), Offer())


def read_evidence(
    offers: Iterable[tuple[Path, Offer]], aliases: Sequence[str] = ()
) -> tuple[list[EvidenceFile], list[Reason]]:
    """Read files and folders of evidence. Returns each distinct record once, and notes.

    `aliases` are the model's declared names, which pick its rows from a table of several models.
    """
    kept: dict[str, EvidenceFile] = {}
    notes: list[Reason] = []
    size = 0
    for count, (path, piece) in enumerate(_pieces(list(offers), aliases, notes), 1):
        limits.check_count("The evidence", count, limits.EVIDENCE_FILES, "files")
        entry = piece.evidence.entry
        if entry.record in kept:
            first = kept[entry.record].evidence.entry.file
            notes.append(
                REPORT_REPEATED(f"{path} is the same report as {first}, and is kept once.")
            )
            piece = _merged(kept[entry.record], piece)
        else:
            size += len(piece.record_bytes)
            limits.check_size("The size of all records", size, limits.ALL_RECORDS_BYTES)
        kept[entry.record] = piece
    return list(kept.values()), notes


def parsed_records(pieces: Sequence[EvidenceFile]) -> dict[tuple[str, str], Record]:
    """For `Case.parsed`, so that records that were just read are not parsed again."""
    evidence = (piece.evidence for piece in pieces)
    return {(parsed.entry.kind, parsed.entry.record): parsed.record for parsed in evidence}


def passport_files(pieces: Sequence[EvidenceFile]) -> dict[str, bytes | Path]:
    """The records, originals and runs of these pieces, by their paths in a passport."""
    files: dict[str, bytes | Path] = {}
    for piece in pieces:
        files[f"records/{piece.evidence.entry.record}"] = piece.record_bytes
        files[f"evidence/{piece.evidence.entry.original}"] = piece.original
        if piece.evidence.run:
            files[f"attachments/{piece.evidence.entry.run}"] = canonical(piece.evidence.run)
    return files


def _pieces(
    offers: Sequence[tuple[Path, Offer]], aliases: Sequence[str], notes: list[Reason]
) -> Iterator[tuple[Path, EvidenceFile]]:
    documents = {path.resolve() for path, offer in offers if isinstance(offer, OfferedDocument)}
    runs = Runs()
    named = [path for path, offer in offers if not isinstance(offer, OfferedDocument)]
    redundant = _redundant(named, notes)
    for given, offer in offers:
        if isinstance(offer, OfferedDocument):
            yield given, _document(given, offer)
            continue
        if given in redundant:
            continue
        with os_errors("read", given):
            given = mlflow_runs.named_run(given)
            is_folder = given.is_dir() and not mlflow_runs.is_run(given)
            paths = (
                [path for path in files_in(given) if path.resolve() not in documents]
                if is_folder
                else [given]
            )
        found, others = set(), []
        if is_folder and (count := sum(path.is_dir() for path in paths)) > 1:
            text = f"{given} holds {count:,} MLflow runs, and each is taken as evidence."
            notes.append(SEVERAL_RUNS(f"{text} To take one, name its folder."))
        extras = _redundant(paths, notes)
        for path in paths:
            if is_run_file(path) or path in extras:
                continue
            # A run's folder also holds logs and samples. Any other file has to be a report.
            listed = [name in run.reports for run, name in runs.around(path)]
            among_logs = is_folder and bool(listed) and not any(listed)
            origin: Origin = "written" if any(listed) else "found" if is_folder else "named"
            ran_as = (run.model_name for run, name in runs.around(path) if name in run.reports)
            picks = (*aliases, *offer.aliases, *filter(None, ran_as))
            piece = _report(path, offer, among_logs, picks, origin, notes)
            if piece is None:
                others.append(encodable(path.relative_to(given).as_posix()))
                continue
            found.add(piece.evidence.entry.original)
            tie = (
                None if mlflow_runs.is_uri(path) else runs.tie(path, piece.evidence.entry.original)
            )
            if isinstance(tie, Reason):
                notes.append(tie)
            yield path, _tied(piece, tie) if isinstance(tie, Run) else piece
        if not found and (is_folder or len(offers) == 1):
            seen = f" Passed over: {some(others)}." if others else ""
            seen += "".join([f" {n.message}" for n in notes if n.code == PLAIN_RESULTS.name][:3])
            raise InputError(
                f"{'The folder ' * is_folder}{given} holds no evidence.{seen}", "Check the path."
            )
        if others:
            notes.append(NOT_REPORTS(f"Passed over in {given}, as no reports: {some(others)}."))
        if is_folder and (lost := list(runs.lost(given, found))):
            notes.append(REPORT_GONE(f"A run wrote {some(lost)}, which is gone."))


def _redundant(paths: Sequence[Path], notes: list[Reason]) -> set[Path]:
    """The files whose results another of `paths` already holds. Adds a note that names them."""
    if extras := junit.surefire_extras(paths):
        names = some(sorted(path.name for path in extras))
        text = f"Passed over, as Surefire's other reports hold their results: {names}."
        notes.append(NOT_REPORTS(text))
    if logs := garak.hit_logs(paths):
        names = some(sorted(path.name for path in logs))
        text = f"Passed over, as garak's report counts the same hits: {names}."
        notes.append(NOT_REPORTS(text))
    if others := helm.companions(paths):
        names = some(sorted({path.name for path in others}))
        notes.append(NOT_REPORTS(f"Passed over, as HELM's stats.json sums them up: {names}."))
    return extras | logs | others


def files_in(folder: Path) -> list[Path]:
    """The files below a folder, less hidden ones. An MLflow run's folder counts as one file."""
    found = list(islice(_walk(folder, 0), limits.FOLDER_FILES + 1))
    limits.check_count(str(folder), len(found), limits.FOLDER_FILES, "files")
    return found


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    limits.check_count(str(folder), depth, 20, "nested folders")
    for path in mlflow_runs.without_bookkeeping(folder, sorted(folder.iterdir())):
        if path.name.startswith((".", "~$")) or path.name.lower() in _CLUTTER:
            continue
        if path.is_dir() and not mlflow_runs.is_run(path):
            yield from _walk(path, depth + 1)
        else:
            yield path


def digest_file(path: Path) -> tuple[str, int]:
    """The SHA-256 and the size of a file that is small enough to be an original."""
    with open_regular(path) as stream, os_errors("read", path):
        size = os.fstat(stream.fileno()).st_size
        limits.check_size(str(path), size, limits.ORIGINAL_BYTES)
        return digest_stream(stream), size


def _report(
    path: Path,
    offer: Offer,
    among_logs: bool,
    aliases: Sequence[str],
    origin: Origin,
    notes: list[Reason],
) -> EvidenceFile | None:
    if run := mlflow_run(path, offer):
        return run
    if among_logs and not path.is_file():
        return None
    # Hashed before it is parsed, and again when it is copied, so a change in between is caught.
    digest, _ = digest_file(path)
    found = read_file(path, aliases, origin)
    notes += found.notes
    if isinstance(found.record, InputError):
        if among_logs or found.is_plain:
            return None
        raise found.record
    kind, data, rows = found.record.kind, canonical(found.record), found.rows
    del found  # A long table should not be in memory twice.
    return _evidence_file(kind, data, encodable(path.name), path, digest, offer, rows)


def mlflow_run(path: Path, offer: Offer) -> EvidenceFile | None:
    """The evidence from an MLflow run's folder or address, or None if `path` is neither."""
    source = mlflow.run_source(path)
    if source is None or source.data is None:
        return None
    record = mlflow.read(source)
    name = encodable(f"mlflow-{record.settings.get('run id', path.name)}.json")
    piece = _evidence_file(
        record.kind, canonical(record), name, source.data, sha256(source.data), offer
    )
    return replace(piece, origin=path)


def _tied(piece: EvidenceFile, run: Run) -> EvidenceFile:
    entry = piece.evidence.entry.model_copy(update={"run": sha256(canonical(run))})
    return replace(piece, evidence=replace(piece.evidence, entry=entry, run=run))


def _document(path: Path, offer: OfferedDocument) -> EvidenceFile:
    (digest, size), name = digest_file(path), encodable(path.name)
    if size == 0:
        raise InputError(
            f"The document {path} is empty.", "Save it again, or take it off the list."
        )
    record = Document(producer="signer", title=offer.title or name, sha256=digest, size=size)
    return _evidence_file(record.kind, canonical(record), name, path, digest, offer)


def _evidence_file(
    kind: str,
    data: bytes,
    name: str,
    original: Path | bytes,
    digest: str,
    offer: Offer,
    rows: Rows | None = None,
) -> EvidenceFile:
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


def _merged(first: EvidenceFile, second: EvidenceFile) -> EvidenceFile:
    """One piece from two offers of the same report, with what was said of either."""
    entry, again = first.evidence.entry, second.evidence.entry
    joined: dict[str, object] = {
        field: tuple(dict.fromkeys(getattr(entry, field) + getattr(again, field)))
        for field in ("provisions", "threats", "risks", "points", "aliases")
    }
    for field in ("tester", "note"):
        said = dict.fromkeys(filter(None, (getattr(entry, field), getattr(again, field))))
        joined[field] = "; ".join(said) or getattr(entry, field)
    joined["independent"] = min(
        {entry.independent, again.independent} - {None}, default=None, key=bool
    )
    joined["samples"] = min(filter(None, (entry.samples, again.samples)), default=None)
    kept = second if again.run and not entry.run else first
    entry = kept.evidence.entry.model_copy(update=joined)
    return replace(kept, evidence=replace(kept.evidence, entry=entry))
