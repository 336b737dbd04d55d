"""Opening a passport: the signature first, then every file against the digest that names it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from attest.authentic.parts import CheckBundle, PartReader
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import release_title, shorten
from attest.core.formats import older_spellings
from attest.core.formats.endorsement import parse_endorsement
from attest.core.formats.identity import SigningTime, bare_digest
from attest.core.formats.manifest import FileTable, HashStates, Manifest, ModelFile, parse_sums
from attest.core.formats.passport import DAMAGED, Endorsement, Passport
from attest.core.formats.statement import CarriedEndorsement, PassportPredicate, parse_passport
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, SUMS
from attest.sources.source import Source

MOVED = Code(
    "endorsement-moved",
    "invalid",
    "An endorsement in the passport was made for another passport.",
    "Remove it, and have its signer endorse this passport.",
)
GAP = Code(
    "endorsement-missing",
    "invalid",
    "The passport or one of its endorsements names an endorsement that is not there.",
    "Fetch the passport again from its source, or put that folder back.",
)
UNEXPECTED_DIGEST = Code(
    "digest-unexpected",
    "invalid",
    "Neither the model nor its passport has the digest given as --expect-digest.",
    "Fetch the release that you expect: an older one may have been put in its place.",
)
UPLOAD_AGAIN = (
    "Whoever publishes it should upload with `hf upload --delete 'passport/*'` or "
    "`aws s3 sync --delete`."
)
_ENDORSEMENT_BUNDLE = re.compile(rf"{ENDORSEMENTS}/([0-9a-f]{{64}})/{re.escape(BUNDLE)}")


def read_passport(
    source: Source,
    check_passport: CheckBundle,
    check_endorsement: CheckBundle,
    *,
    allow_withheld: bool,
    objection: Callable[[str], Reason | None],
) -> Passport:
    """Raise unless the signatures hold and every part is as signed.

    `objection` is asked about each file that no statement names. None of them is ever parsed.
    """
    reader = PartReader(source, allow_withheld)
    if BUNDLE not in reader.sizes:
        raise NotAuthentic(DAMAGED(f"{source.label} has no {BUNDLE}.", BUNDLE))
    signature = check_passport(reader.bundle(BUNDLE), BUNDLE)
    statement = parse_passport(signature.payload, BUNDLE)
    predicate, digest = statement.predicate, sha256(signature.payload)

    sums = reader.signed(SUMS, statement.subject_digest, limits.LISTING_BYTES)
    table = reader.attachment(predicate.attachments.files, FileTable)
    states = None
    if predicate.attachments.hash_states:
        states = reader.attachment(predicate.attachments.hash_states, HashStates)
    evidence = reader.evidence(predicate.evidence, "")
    releases = {}
    for carried in predicate.carried_releases:
        # A carried passport leaves out its own, or each would hold all that came before it.
        if (name := f"attachments/{carried}") in reader.sizes or not allow_withheld:
            releases[carried] = reader.signed(name, carried, limits.ARCHIVE_BYTES) or b""
    for attachment in _other_attachments(predicate):
        reader.signed(f"attachments/{attachment}", attachment, limits.ARCHIVE_BYTES)
    endorsements = _read_endorsements(reader, digest, predicate.carried, check_endorsement)
    reader.problems += filter(None, map(objection, sorted(reader.sizes.keys() - reader.named)))
    if reader.too_new and not reader.problems:
        raise reader.too_new
    if reader.problems or sums is None or table is None:
        raise NotAuthentic(*reader.problems)

    manifest = Manifest(
        _files(sums, table, predicate.shape),
        predicate.shape,
        predicate.exclusions,
        table.flaws,
        older_spellings.looked_for_flaws(predicate.tool),
        predicate.components,
        predicate.release.hosted,
    )
    if manifest.folders:
        inside = {p: f for p, f in manifest.files.items() if manifest.is_inside_component(p)}
        own = {path: file for path, file in manifest.files.items() if path not in inside}
        manifest = replace(manifest, files=own, inside=inside)
    return Passport(
        digest=digest,
        model_digest=statement.subject_digest,
        predicate=predicate,
        signer=signature.signer,
        time=SigningTime(claimed=predicate.signed_at, proven=signature.proven_time),
        manifest=manifest,
        evidence=evidence,
        hidden=table.hidden,
        hash_states=states,
        releases=releases,
        endorsements=endorsements,
        has_unchecked_timestamp=signature.has_unchecked_timestamp,
        parts=reader.digests,
    )


def read_endorsements(source: Source, passport: str, check: CheckBundle) -> tuple[Endorsement, ...]:
    """Endorsements that lie apart from their passport, their originals and those before them."""
    reader = PartReader(source, allow_withheld=True)
    found = _read_endorsements(reader, passport, (), check)
    if problems := [problem for problem in reader.problems if problem.code != GAP.name]:
        raise NotAuthentic(*problems)
    if reader.too_new:
        raise reader.too_new
    return found


def check_expected(passport: Passport, given: str) -> None:
    """Raise unless the model or the passport has this digest. That stops a rollback."""
    digest = str(bare_digest(given))
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(
            f"--expect-digest: {shorten(repr(given), 100)} is not a SHA-256 digest.",
            "Give all 64 digits of the Model or Passport line that `attest sign` printed.",
        )
    if digest not in (passport.model_digest, passport.digest):
        release = passport.predicate.release
        title = release_title(release.name, release.version)
        raise NotAuthentic(
            UNEXPECTED_DIGEST(
                f"Expected {digest}, but this is {title}, with the model digest "
                f"{passport.model_digest} and the passport digest {passport.digest}."
            )
        )


def _other_attachments(predicate: PassportPredicate) -> Iterator[str]:
    """The attachments that are only kept here: components' passports, a publisher's signature."""
    limits.check_count("The system", len(predicate.components), limits.COMPONENTS, "components")
    yield from (component.attachment for component in predicate.components)
    if (upstream := predicate.release.upstream) and upstream.signature:
        yield upstream.signature.attachment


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


def _read_endorsements(
    reader: PartReader, passport_digest: str, kept: Sequence[CarriedEndorsement], check: CheckBundle
) -> tuple[Endorsement, ...]:
    matches = list(filter(None, map(_ENDORSEMENT_BUNDLE.fullmatch, sorted(reader.sizes))))
    limits.check_count("The passport", len(matches), limits.ENDORSEMENTS, "endorsements")
    carried = {endorsement.digest: endorsement for endorsement in kept}
    found, named = [], dict.fromkeys(carried, "The passport")
    for match in matches:
        name, digest = match.group(0, 1)
        signature = check(reader.bundle(name), name)
        if sha256(signature.payload) != digest:
            reader.problems.append(DAMAGED(f"{name} is not the one its folder names.", name))
            continue
        try:
            statement = parse_endorsement(signature.payload, name)
        except InputError as newer:
            # A newer attest wrote it, so we cannot tell which files belong in its folder.
            reader.too_new, folder = newer, name.removesuffix(BUNDLE)
            reader.named.update(part for part in reader.sizes if part.startswith(folder))
            continue
        predicate = statement.predicate
        if statement.subject_digest == passport_digest:
            named |= dict.fromkeys(predicate.after, f"The endorsement {digest[:12]}")
        elif digest not in carried:
            reader.problems.append(_moved(name, statement.subject_digest))
        time = SigningTime(claimed=predicate.signed_at, proven=signature.proven_time)
        evidence = reader.evidence(predicate.evidence, name.removesuffix(BUNDLE))
        found.append(
            Endorsement(digest, predicate, signature.signer, time, evidence, carried.get(digest))
        )
    for digest in sorted(named.keys() - {match[1] for match in matches}):
        folder = f"{ENDORSEMENTS}/{digest}"
        reader.problems.append(GAP(f"{named[digest]} names {folder}, which is missing.", folder))
    return tuple(sorted(found, key=lambda endorsement: endorsement.time.claimed))


def _moved(name: str, other: str) -> Reason:
    message = (
        f"{name} endorses another passport, {other}. That is left when a model is signed again and "
        "uploaded over its old copy."
    )
    folder = name.removesuffix(BUNDLE)
    fix = f"Remove {folder}, and have its signer endorse this passport. {UPLOAD_AGAIN}"
    return MOVED(message, name, fix)
