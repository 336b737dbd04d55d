"""From the paths that a user gives to pieces of evidence, with the runs that wrote them."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from attest.core.common import limits
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.release import Offer
from attest.core.formats.release_file import OfferedDocument
from attest.disk.paths import os_errors
from attest.readers import garak, helm, junit, lm_eval, mlflow_runs, predictions
from attest.readers.attempts import attempts_of, result_key, results_in
from attest.readers.detect import PLAIN_RESULTS, Origin, is_report, read_file
from attest.readers.evidence_files import (
    EvidenceFile,
    digest_file,
    document_file,
    evidence_file,
    merged,
    mlflow_run,
    with_run,
)
from attest.readers.run_folders import Runs, is_run_file

_CLUTTER = ("thumbs.db", "desktop.ini")
# What an offer says only of predictions is not signed for another report beside them.
_NO_COLUMNS: dict[str, object] = {"by": (), "columns": {}}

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
NO_DOCUMENT = Code(
    "document-is-a-report",
    "note",
    "A file that is offered as a document is a report that attest reads, so it is judged.",
)
WHOLE_RUN_FOLDER = Code(
    "whole-run-folder",
    "note",
    "A part of a run's folder was named, and the other reports there are evidence too.",
)


def read_evidence(
    offers: Iterable[tuple[Path, Offer]], aliases: Sequence[str] = ()
) -> tuple[list[EvidenceFile], list[Reason]]:
    """Read files and folders of evidence. Returns each distinct record once, and notes.

    Any part of a run's folder brings along the rest, and every attempt that was made there.
    `aliases` are the model's declared names, which pick its rows from a table of several models.
    """
    kept: dict[str, EvidenceFile] = {}
    notes: list[Reason] = []
    size, runs = 0, Runs()
    offers = [(path, _as_offered(path, offer, aliases, notes)) for path, offer in offers]
    for count, (path, piece) in enumerate(_pieces(offers, aliases, runs, notes), 1):
        limits.check_count("The evidence", count, limits.EVIDENCE_FILES, "files")
        entry = piece.evidence.entry
        if entry.record in kept:
            first = kept[entry.record].evidence.entry.file
            notes.append(
                REPORT_REPEATED(f"{path} is the same report as {first}, and is kept once.")
            )
            piece = merged(kept[entry.record], piece)
        else:
            size += len(piece.record_bytes)
            limits.check_size("The size of all records", size, limits.ALL_RECORDS_BYTES)
        kept[entry.record] = piece
    used = {name for piece in kept.values() for name in piece.evidence.entry.by}
    if idle := [name for _, offer in offers for name in offer.by if name not in used]:
        raise InputError(
            f"No file of predictions is among the evidence to be grouped by {idle[0]!r}.",
            "Give a file with the columns label and prediction, or correct. Other reports state "
            "their own groups, and need no `by`.",
        )
    phased = [piece.evidence.entry for piece in kept.values() if piece.evidence.entry.phase]
    if phased and not any(entry.is_before_mitigation for entry in phased):
        raise InputError(
            f"{phased[0].file} has a phase, and is no evaluation or adversarial test with risks.",
            "Name the systemic risks that it tests, or leave out the phase.",
        )
    pieces = _with_attempts(_without_repeated(list(kept.values()), notes), runs)
    limits.check_count("The evidence", len(pieces), limits.EVIDENCE_FILES, "files")
    return pieces, notes


def read_report(path: Path, runs: Runs) -> EvidenceFile:
    """One report with the run that wrote it, and nothing else of that run's folder."""
    return next(_pieces_of(path, Offer(), (), set(), runs, []))[1]


def _as_offered(path: Path, offer: Offer, aliases: Sequence[str], notes: list[Reason]) -> Offer:
    """The offer of a document becomes that of a report, if the file is one that can be read."""
    if not isinstance(offer, OfferedDocument) or not is_report(path, (*aliases, *offer.aliases)):
        return offer
    notes.append(
        NO_DOCUMENT(f"{path} is offered as a document, and is judged as the report that it is.")
    )
    return Offer(**{field: getattr(offer, field) for field in Offer.model_fields})


def _pieces(
    offers: Sequence[tuple[Path, Offer]], aliases: Sequence[str], runs: Runs, notes: list[Reason]
) -> Iterator[tuple[Path, EvidenceFile]]:
    documents = {path.resolve() for path, offer in offers if isinstance(offer, OfferedDocument)}
    named = [path for path, offer in offers if not isinstance(offer, OfferedDocument)]
    extras = redundant(named, notes)
    read, around = set(documents), dict[Path, Offer]()
    shaped = defaultdict[Path, list[Offer]](list)
    for given, offer in offers:
        if offer.by or offer.columns:
            shaped[given.resolve()].append(offer)
    for given, offer in offers:
        if isinstance(offer, OfferedDocument):
            yield given, document_file(given, offer)
            continue
        if given in extras:
            continue
        found = False
        for path, piece in _pieces_of(given, offer, aliases, documents, runs, notes, shaped):
            found = True
            read.add(path.resolve())
            yield path, piece
        if not found and (given.is_dir() or len(offers) == 1) and not _lost_all(given, runs):
            passed_over = (NOT_REPORTS.name, PLAIN_RESULTS.name)
            seen = "".join(f" {note.message}" for note in notes[-4:] if note.code in passed_over)
            raise InputError(
                f"{'The folder ' * given.is_dir()}{given} holds no evidence.{seen}",
                "Check the path.",
            )
        if not mlflow_runs.is_uri(given):
            for folder, _ in runs.folders_around(given):
                around.setdefault(folder, Offer(aliases=offer.aliases))
    for folder, offer in around.items():
        rest = list(_pieces_of(folder, offer, aliases, read, runs, []))
        read.update(path.resolve() for path, _ in rest)
        if names := [encodable(path.relative_to(folder).as_posix()) for path, _ in rest]:
            text = f"A run's folder is evidence as a whole, so these were read too: {some(names)}."
            notes.append(WHOLE_RUN_FOLDER(text))
        yield from ((path, replace(piece, brought=True)) for path, piece in rest)


def _pieces_of(
    given: Path,
    offer: Offer,
    aliases: Sequence[str],
    skipped: Container[Path],
    runs: Runs,
    notes: list[Reason],
    shaped: Mapping[Path, Sequence[Offer]] | None = None,
) -> Iterator[tuple[Path, EvidenceFile]]:
    """The report at a path, or those below it that are not `skipped`."""
    with os_errors("read", given):
        given = mlflow_runs.named_run(given)
        is_folder = given.is_dir() and not mlflow_runs.is_run(given)
        paths = files_in(given) if is_folder else [given]
    if is_folder and (count := sum(path.is_dir() for path in paths)) > 1:
        text = f"{given} holds {count:,} MLflow runs, and each is taken as evidence."
        notes.append(SEVERAL_RUNS(f"{text} To take one, name its folder."))
    others, extras = [], redundant(paths, notes)
    for path in paths:
        around = [] if mlflow_runs.is_uri(path) else list(runs.around(path))
        if is_run_file(path) or path in extras or (is_folder and path.resolve() in skipped):
            continue
        # A run's folder also holds logs and samples. Any other file has to be a report.
        listed = [name in run.reports for run, name in around]
        among_logs = is_folder and bool(listed) and not any(listed)
        writers = runs.wrote(path) if around else []
        origin: Origin = "named" if not is_folder else "written" if writers else "found"
        names = (*aliases, *offer.aliases, *(run.model_name for run in writers if run.model_name))
        own = _read_alike(path, offer, shaped) if shaped else offer
        piece = _report(path, own, among_logs, names, origin, notes)
        if piece is None:
            others.append(encodable(path.relative_to(given).as_posix()))
            continue
        original = piece.evidence.entry.original
        run = runs.writer(path, original) if around else None
        if around and not (run and run.ties(original)) and (note := runs.why_untied(path)):
            notes.append(note)
        yield path, with_run(piece, run) if run else piece
    if others:
        notes.append(NOT_REPORTS(f"Passed over in {given}, as no reports: {some(others)}."))


def _read_alike(path: Path, offer: Offer, shaped: Mapping[Path, Sequence[Offer]]) -> Offer:
    """The offer with the groups and columns of all that cover the file, so it gives one record."""
    real = path.resolve()
    own = [other for place in (real, *real.parents) for other in shaped.get(place, ())]
    by = dict.fromkeys(name for other in (*own, offer) for name in other.by)
    columns = offer.columns or next((other.columns for other in own if other.columns), {})
    return offer.model_copy(update={"by": tuple(by), "columns": columns})


def _lost_all(folder: Path, runs: Runs) -> bool:
    """Whether a folder with no report has had some, or an announced run: both are evidence."""
    made = runs.by_folder.get(folder.resolve(), {}).values()
    return any(run.results or run.announced for run in made)


def _without_repeated(pieces: list[EvidenceFile], notes: list[Reason]) -> list[EvidenceFile]:
    """The pieces, less each untied result that another attempt gave again and tied."""
    kept: dict[str, EvidenceFile] = {}
    tied = {key: one for one in pieces if one.evidence.tied_by for key in results_in(one.evidence)}
    for piece in pieces:
        evidence, place = piece.evidence, piece.evidence.entry.record
        if evidence.run and not evidence.tied_by and (twin := tied.get(result_key(evidence))):
            place, name = twin.evidence.entry.record, twin.evidence.entry.file
            notes.append(REPORT_REPEATED(f"{evidence.entry.file} has no figure that {name} lacks."))
        kept[place] = merged(kept[place], piece) if place in kept else piece
    return list(kept.values())


def _with_attempts(pieces: list[EvidenceFile], runs: Runs) -> list[EvidenceFile]:
    """The pieces with their runs' positions, and a piece for each attempt that they do not tell."""
    attempts = attempts_of(runs.by_folder.values(), [piece.evidence for piece in pieces])
    positions = {attempt.record.run: attempt.position for attempt in attempts}
    untold = {}
    for name, run, _, record, is_told in attempts:
        if not is_told:
            data = canonical(record)
            piece = evidence_file(record.kind, data, name, canonical(run), record.run, Offer())
            untold[record.run] = replace(with_run(piece, run), brought=True)
    return [
        piece.changed(attempt=positions[digest]) if (digest := piece.evidence.entry.run) else piece
        for piece in (*pieces, *untold.values())
    ]


def redundant(paths: Sequence[Path], notes: list[Reason]) -> set[Path]:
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
    return extras | logs | others | lm_eval.companions(paths)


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


def _report(
    path: Path,
    offer: Offer,
    among_logs: bool,
    aliases: Sequence[str],
    origin: Origin,
    notes: list[Reason],
) -> EvidenceFile | None:
    if run := mlflow_run(path, offer.model_copy(update=_NO_COLUMNS)):
        return run
    if among_logs and not path.is_file():
        return None
    # Hashed before it is parsed, and again when it is copied, so a change in between is caught.
    digest, _ = digest_file(path)
    found = read_file(path, aliases, origin, offer)
    notes += found.notes
    if isinstance(found.record, InputError):
        if among_logs or found.is_plain:
            return None
        raise found.record
    if found.record.producer != predictions.PRODUCER:
        offer = offer.model_copy(update=_NO_COLUMNS)
    kind, data, rows = found.record.kind, canonical(found.record), found.rows
    recomputed = found.recomputed
    del found  # A long table should not be in memory twice.
    piece = evidence_file(kind, data, encodable(path.name), path, digest, offer, rows)
    return piece.changed(recomputed=recomputed)
