"""Which originals may ship with the weights.

One ships only if its format has no place for prompts, replies or rows, and a search of it finds
nothing private either. So a new format, or a plugin's, stays private.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.errors import InputError
from attest.core.common.text import as_text
from attest.core.evidence.record import UnknownRecord, parse_record
from attest.core.evidence.registry import is_own_scan
from attest.disk.zstandard import zipfile
from attest.readers import (
    ablation_csv,
    cyclonedx,
    cyclonedx_xml,
    fickling,
    grype,
    mlflow,
    modelaudit,
    modelscan,
    mteb,
    native,
    osv_scanner,
    picklescan,
    pip_audit,
    provenir,
    sarif,
    scores_csv,
    seeking_csv,
    spdx,
    spdx3,
    swe_bench,
    trainer,
    trivy,
)
from attest.readers.credentials import hide_tokens
from attest.readers.evidence_files import EvidenceFile
from attest.readers.public_records import (
    ABOUT_FILES,
    public_names,
    public_record,
    public_run,
)
from attest.readers.redaction import HOST_SETTING, Redactor
from attest.readers.report_file import ReportFile

# The formats that are not made to hold prompts, replies or rows. Those that stream come first.
_ABOUT_FILES = (
    *(picklescan, cyclonedx_xml, native, provenir, modelscan, modelaudit, fickling, sarif),
    *(cyclonedx, spdx, spdx3, pip_audit, trivy, grype, osv_scanner),
)
_TABLES = (seeking_csv, ablation_csv, scores_csv)
_FIGURES = (mlflow, native, provenir, mteb, swe_bench, trainer)
# The documents that are written for people to read. Any other may be data.
_PROSE = (".md", ".markdown", ".rst", ".txt", ".html", ".htm", ".pdf", ".docx", ".odt", ".rtf")

_QUOTING = (
    r"prompts?|responses?|completions?|messages|repl(?:y|ies)|questions?|answers?|rows|snippet"
    r"|predictions|Lines|Env"
)
# A field of JSON or XML that names a host or quotes content, and is not empty.
_PRIVATE_FIELD = re.compile(
    rf'"(?=[\w.:-]++"\s*[:,])(?:(?:[\w.:-]{{0,40}}[_.:-])?{HOST_SETTING}|machine|{_QUOTING})"\s*'
    r'(?::|,\s*"value"\s*:)\s*(?:"[^"]|\[\s*[^\]\s]|\{\s*[^}\s])'
    rf'| {HOST_SETTING}="[^"]'
)
_LOGIN = re.compile(r"://[^\s/:@\"]*+:[^\s/@\"]++@")
_WORD = re.compile(r"[^\W\d_]{2,}")
_ESCAPE = re.compile(r"\\.")
_OVERLAP = 4096


def mark_private(pieces: Sequence[EvidenceFile], publish: bool) -> list[EvidenceFile]:
    """The pieces as they may ship, with a mark on each whose original may not.

    With `publish`, every original ships. The records are the same either way.
    """
    cleaned = [with_public_record(_with_public_run(piece)) for piece in pieces]
    private = {
        piece.evidence.entry.original
        for piece, public in zip(pieces, cleaned, strict=True)
        if not (publish or piece.evidence.entry.is_run)
        if piece.record_bytes != public.record_bytes or not _may_ship(piece)
    }
    return [
        _marked(piece) if piece.evidence.entry.original in private else piece for piece in cleaned
    ]


def with_public_record(piece: EvidenceFile) -> EvidenceFile:
    """A piece whose record and names are as they will be signed."""
    entry = piece.evidence.entry
    piece = piece.changed(aliases=public_names(entry.aliases), file=Redactor().text(entry.file))
    return _with_record(piece, public_record(piece.evidence.record, piece.record_bytes))


def _with_record(piece: EvidenceFile, data: bytes) -> EvidenceFile:
    if data == piece.record_bytes:
        return piece
    record = parse_record(piece.evidence.entry.kind, data)
    if isinstance(record, UnknownRecord):
        raise InputError(
            f"{piece.evidence.entry.file} gives no valid record without its private text.",
            "Take home paths, hosts and e-mail addresses out of the names in it.",
        )
    piece = replace(piece, record_bytes=data, evidence=replace(piece.evidence, record=record))
    return piece.changed(record=sha256(data))


def _marked(piece: EvidenceFile) -> EvidenceFile:
    piece = replace(piece, evidence=replace(piece.evidence, withheld=True))
    return piece.changed(private=True)


def _with_public_run(piece: EvidenceFile) -> EvidenceFile:
    if piece.evidence.run is None:
        return piece
    run = public_run(piece.evidence.run)
    digest = sha256(data := canonical(run))
    if piece.evidence.entry.is_run:
        record = piece.record_bytes.replace(piece.evidence.entry.original.encode(), digest.encode())
        piece = _with_record(replace(piece, original=data), record).changed(original=digest)
    return replace(piece, evidence=replace(piece.evidence, run=run)).changed(run=digest)


def _may_ship(piece: EvidenceFile) -> bool:
    original, kind = piece.original, piece.evidence.entry.kind
    if is_own_scan(piece.evidence.record):
        return True
    if isinstance(original, Path):
        source = ReportFile(original)
    else:
        source = ReportFile(Path(piece.evidence.entry.file), original)
    cites_sites = kind in (*ABOUT_FILES, "document")
    if source.size > (limits.TEXT_BYTES if cites_sites else limits.SUMMARY_BYTES):
        return False
    try:
        if not (_is_prose(source) if kind == "document" else _is_summary(source, piece)):
            return False
        redactor = Redactor(cites_sites)
        return not any(_is_private(text, redactor) for text in _texts(source))
    except InputError:  # What cannot be searched stays private.
        return False


def _is_prose(source: ReportFile) -> bool:
    is_json = re.match(r'\s*(?:\[\s*)?\{\s*"', source.head_text)
    return source.path.suffix.lower() in _PROSE and not is_json


def _is_summary(source: ReportFile, piece: EvidenceFile) -> bool:
    """Whether a report holds only files and packages, or figures and what its record says too."""
    if piece.evidence.entry.kind in ABOUT_FILES:
        return any(reader.claims(source) for reader in _ABOUT_FILES)
    record = piece.record_bytes.decode()
    if any(reader.claims(source) for reader in _TABLES):
        text = source.text.strip().partition("\n")[2]
        if text.count("\n") >= record.count("{"):  # It has a row for each item, not for each score.
            return False
    elif source.looks_like_json and any(reader.claims(source) for reader in _FIGURES):
        text = " ".join(_free_text(source.documents))
    else:
        return False
    said = _WORD.findall(_ESCAPE.sub(" ", record).casefold())
    return set(_WORD.findall(text.casefold())) <= set(said)


def _free_text(value: object) -> Iterator[str]:
    """The texts in a JSON value that are more than a name."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _free_text(inner)
    elif isinstance(value, str) and (" " in value or "@" in value or not value.isascii()):
        yield value


def _is_private(text: str, redactor: Redactor) -> bool:
    for escape, meant in (("\\\\", "/"), ("\\/", "/"), ("%2F", "/"), ("\\n", " "), ("\\t", " ")):
        text = text.replace(escape, meant)
    if _PRIVATE_FIELD.search(text) or _LOGIN.search(text):
        return True
    return hide_tokens(redactor.hosts(redactor.homes(text))) != text


def _texts(source: ReportFile) -> Iterator[str]:
    """An original's text in overlapping parts. A word processor's file is a ZIP archive."""
    with source.open() as stream:
        if not source.head.startswith(b"PK\x03\x04"):
            yield from _parts(stream, source.head)
            return
        try:
            with zipfile.ZipFile(stream) as archive:
                members = archive.infolist()
                size = sum(member.file_size for member in members)
                limits.check_size(source.name, size, limits.TEXT_BYTES)
                for member in members:
                    with archive.open(member) as content:
                        yield from _parts(content, b"")
        except Exception as error:  # Each method of compression has its own errors.
            raise InputError(
                f"{source.name} cannot be unpacked: {error}.", "Save it again."
            ) from None


def _parts(stream: IO[bytes], head: bytes) -> Iterator[str]:
    text, part = as_text(stream, head, "replace"), ""
    # Each part ends with a line if it can, so that no name is cut into one that looks private.
    while more := text.read(limits.MIB) + text.readline(limits.MIB):
        yield (part := ("" if part.endswith("\n") else part[-_OVERLAP:]) + more)
