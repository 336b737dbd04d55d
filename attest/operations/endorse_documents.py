"""Later documents, and reviews of a passport's documents."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.passport import Passport
from attest.core.formats.release import Offer
from attest.core.formats.release_file import OfferedDocument
from attest.core.formats.replies import Review
from attest.disk.paths import StrPath, as_path
from attest.readers.detect import is_plainly_document
from attest.readers.evidence_files import digest_file


def offers(
    evidence: Sequence[StrPath], documents: Sequence[StrPath], offer: Offer, title: str | None
) -> list[tuple[Path, Offer]]:
    """Each file with what is said of it, as `attest.toml` would give it to `sign`."""
    paths = [as_path(path, "--evidence") for path in evidence]
    kept = [as_path(path, "--document") for path in documents]
    kept += filter(is_plainly_document, paths)
    if title is not None and (len(kept) != 1 or not title.strip()):
        raise InputError("--title names one document.", "Give a title, and one --document with it.")
    said: dict[str, Any] = dict(offer) | {"title": title and encodable(title)}
    return [
        *((path, offer) for path in paths if path not in kept),
        *((path, OfferedDocument(**said, path=encodable(str(path)))) for path in kept),
    ]


def reviews(
    files: Sequence[StrPath], person: str, role: str, offer: Offer, passport: Passport
) -> Iterator[Review]:
    """A review of each file, which must be one of the passport's documents byte for byte."""
    documents = [piece.entry for piece in passport.all_evidence() if piece.entry.kind == "document"]
    paths = {digest_file(path): path for path in (as_path(file, "--reviewed") for file in files)}
    for (digest, size), path in paths.items():
        if not size:
            raise InputError(f"{path} is empty, and cannot be reviewed.", "Name the document.")
        if not (entries := [entry for entry in documents if entry.original == digest]):
            names = some([entry.file for entry in documents]) or "there is none"
            raise InputError(
                f"{path} is not one of this passport's documents, or has been changed since.",
                f"Review the very file that was signed: {names}. "
                "A new document, or a new version, is added with `attest endorse --document FILE`.",
            )
        purposes = [offer] if offer.provisions or offer.points else entries
        provisions = tuple(dict.fromkeys(one for said in purposes for one in said.provisions))
        points = tuple(dict.fromkeys(one for said in purposes for one in said.points))
        if not (provisions or points):
            raise InputError(
                f"{entries[0].file} is offered for no provision and no point.",
                "Say what it was reviewed for, with --provision or --point.",
            )
        yield Review(
            person=encodable(person),
            role=encodable(role),
            document=digest,
            name=entries[0].file,
            provisions=provisions,
            points=points,
        )
