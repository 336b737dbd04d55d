"""Opening a passport: the signature first, then every file against the digest that names it."""

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Note
from attest.core.common.errors import NotAuthentic
from attest.core.decision.passport import Endorsement, Passport
from attest.core.formats.identity import SigningTime
from attest.core.formats.manifest import FileTable, HashStates, Manifest, ModelFile, parse_sums
from attest.core.formats.statement import parse_passport
from attest.core.formats.weight_sets import with_flaws_in_names
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, SUMS
from attest.passports.endorsements import read_endorsements
from attest.passports.leftovers import sort_out
from attest.passports.parts import CheckBundle, PartReader
from attest.passports.store import DAMAGED, Store


def read_passport(
    store: Store, check_passport: CheckBundle, check_endorsement: CheckBundle, allow_withheld: bool
) -> tuple[Passport, dict[str, str]]:
    """The passport, and the digest that each of its files had."""
    reader = PartReader(store, allow_withheld)
    if BUNDLE not in store.sizes:
        raise NotAuthentic(DAMAGED(f"{store.path} has no {BUNDLE}.", BUNDLE))
    signature = check_passport(reader.bundle(BUNDLE), BUNDLE)
    statement = parse_passport(signature.payload, BUNDLE)
    predicate, digest = statement.predicate, sha256(signature.payload)

    sums = reader.signed(SUMS, statement.subject_digest, limits.LISTING_BYTES)
    table = reader.attachment(predicate.attachments.files, FileTable)
    states = None
    if predicate.attachments.hash_states:
        states = reader.attachment(predicate.attachments.hash_states, HashStates)
    evidence = reader.evidence(predicate.evidence, "")
    endorsements: tuple[Endorsement, ...] = ()
    if any(name.startswith(f"{ENDORSEMENTS}/") for name in store.sizes):
        endorsements = read_endorsements(reader, digest, check_endorsement)
    notes: list[Note] = []
    if unnamed := sorted(store.sizes.keys() - reader.named):
        problems, notes = sort_out(store, unnamed)
        reader.problems += problems
    if reader.too_new and not reader.problems:
        raise reader.too_new
    if reader.problems or sums is None or table is None:
        raise NotAuthentic(*reader.problems)

    files = _files(sums, table, predicate.shape)
    manifest = Manifest(files, predicate.shape, predicate.exclusions, table.flaws)
    # Release 0.1 signed no flaws, but names tell some. Plain safetensors have none to tell.
    telling = predicate.exclusions or b"-of-" in sums or "safetensors" not in table.types
    if telling and predicate.tool.startswith("attest 0.1."):
        manifest = with_flaws_in_names(manifest)
    passport = Passport(
        digest=digest,
        model_digest=statement.subject_digest,
        predicate=predicate,
        signer=signature.signer,
        time=SigningTime(claimed=predicate.signed_at, proven=signature.proven_time),
        manifest=manifest,
        evidence=evidence,
        hidden=table.hidden,
        hash_states=states,
        endorsements=endorsements,
        has_unchecked_timestamp=signature.has_unchecked_timestamp,
        notes=tuple(notes),
    )
    return passport, reader.digests


def _files(sums: bytes, table: FileTable, shape: str) -> dict[str, ModelFile]:
    try:
        rows = zip(parse_sums(sums), table.sizes, table.types, strict=False)
        files = {path: ModelFile(digest, size, kind) for (path, digest), size, kind in rows}
        if not sums.count(b"\n") == len(table.sizes) == len(table.types):
            raise ValueError("it does not match the table of sizes and types")
        if shape == "file" and (len(files) > 1 or "/" in next(iter(files))):
            raise ValueError("a one-file model lists one plain name")
    except ValueError as error:
        raise NotAuthentic(
            DAMAGED(f"{SUMS} is signed but malformed: {error}.", SUMS, "Sign the model anew.")
        ) from None
    return files
