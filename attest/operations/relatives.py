"""Other passports that bear on this one: its parent, its baseline, and those that it replaced."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from attest.authentic.trusted import Trust
from attest.core.common.codes import Code, Note, Reason, encodable
from attest.core.common.errors import AttestError, InputError, NotAuthentic
from attest.core.common.text import plural
from attest.core.decision.assessing import assess
from attest.core.decision.passport import Extent, Leeway, Passport, Previous, VerifiedPassport
from attest.core.decision.wholeness import against_model
from attest.core.evidence.policy import Policy
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.core.formats.manifest import Hidden
from attest.core.formats.older_spellings import ancestors_in
from attest.core.formats.run import deciding_files
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath, as_path
from attest.models.compare import check_model
from attest.models.hidden_code import find_hidden_code
from attest.models.workers import Progress
from attest.operations.stored import check_stored
from attest.passports.opening import open_store
from attest.passports.places import has_passport, passport_at, read_at, read_unverified, unverified
from attest.passports.reading import read_passport
from attest.passports.store import Store, is_url

WRONG_PARENT = Code(
    "parent-mismatch",
    "invalid",
    "The passport given as --parent is not the one that this passport names.",
    "Give the passport of the base model as it was when this one was signed.",
)
_MOST_REPLACED = 20


def read_baseline(given: StrPath | None, trust: Trust) -> Previous | None:
    """The last release's passport, under the same trust. It needs no weights and no originals."""
    if given is None:
        return None
    if isinstance(given, str) and given.lower() == "none":
        return "none"
    if not is_url(given) and not as_path(given, "--baseline").exists():
        fix = "Name the last release or its passport. For a first release, pass --baseline none."
        raise InputError(f"The baseline {given} does not exist.", fix)
    with _about(f"The baseline {given}"):
        if not is_url(given) and not has_passport(given):
            _check_is_passport(Path(given))
        store = passport_at(given, "--baseline")
        passport, _ = read_passport(store, trust.check_release, trust.check, allow_withheld=True)
        trust.check_not_revoked(passport.digest, passport.model_digest)
    return passport


def _of(whose: str, reason: Reason) -> Reason:
    return reason.model_copy(update={"message": encodable(f"{whose}: {reason.message}")})


@contextmanager
def _about(whose: str) -> Iterator[None]:
    try:
        yield
    except AttestError as error:
        AttestError.__init__(error, *(_of(whose, one) for one in error.reasons))
        raise


def _check_is_passport(path: Path) -> None:
    if path.is_dir() and not (path / BUNDLE).exists():
        raise InputError("It has no passport.", "If that lies elsewhere, name the passport itself.")


def line_of(passport: Passport) -> list[str]:
    """What a child of this passport descends from."""
    own = [passport.model_digest, passport.signer.key or "", passport.predicate.parent or ""]
    return [*own, *ancestors_in(passport.predicate.tool)]


def _check_link(passport: Passport, given: Passport, place: StrPath) -> None:
    if given.digest != (named := passport.predicate.parent):
        link = f"names the parent {named}" if named else "names no parent"
        message = f"The passport {link}, but {place} has digest {given.digest}."
        raise NotAuthentic(WRONG_PARENT(message))


def with_lineage(
    passport: Passport, parent: StrPath | None, trust: Trust
) -> tuple[Passport, list[Note]]:
    """Check the link to `parent`, if one is given, and find the ancestors that are revoked."""
    named, line = passport.predicate.parent, ancestors_in(passport.predicate.tool)
    if parent is not None:
        # The child's signature covers the parent's digest, so its signer need not be known.
        given = read_at(parent, "--parent")
        _check_link(passport, given, parent)
        line += line_of(given)
    revoked = [
        f"The parent passport {one} is revoked."
        if one == named
        else f"It descends from a model, a passport or a key that is revoked: {one}."
        for one in dict.fromkeys([named or "", *line])
        if one in trust.revoked_keys or one in trust.revoked_passports
    ]
    notes = []
    if named and not line and (trust.revoked_keys or trust.revoked_passports):
        text = "The parent's model digest and key are not recorded here, so their revocation is "
        notes.append(Note("parent-unchecked", f"{text}not checked. Pass --parent."))
    return replace(passport, revoked_ancestors=tuple(revoked)), notes


def with_base(
    verified: VerifiedPassport,
    parent: StrPath | None,
    parent_model: StrPath | None,
    leeway: Leeway,
    jobs: int,
    progress: Progress | None,
) -> VerifiedPassport:
    how = (leeway, jobs, progress)
    passport, notes = with_parent_files(verified.passport, parent, parent_model, *how)
    return replace(verified, passport=passport, notes=(*verified.notes, *notes))


def with_parent_files(
    passport: Passport,
    parent: StrPath | None,
    parent_model: StrPath | None,
    leeway: Leeway,
    jobs: int,
    progress: Progress | None,
) -> tuple[Passport, list[Note]]:
    """Hold the base model's files against its passport, if the verifier named them."""
    if parent is None:
        if parent_model is not None:
            raise InputError("--parent-model needs --parent.", "Give --parent the base's passport.")
        return passport, []
    if parent_model is None and not has_passport(parent):
        return passport, []
    store = passport_at(parent, "--parent")
    base, model = unverified(store), parent if parent_model is None else parent_model
    _check_link(passport, base, parent)
    if parent_model is None and _has_passport_alone(parent):
        return passport, []
    with _about(f"The base {model}"):
        extent, hidden = _check_files(model, base, store, leeway, jobs, progress)
    # Its evidence is for a verification of its own. These say that other bytes would load.
    faults = [_of(f"The base {model}", reason) for reason in against_model(base.manifest)]
    text = f"The base's files at {model} are as signed. Load it from there, and not by its name."
    notes = [Note("base-checked", encodable(text))]
    for code, text in extent.notes:
        notes.append(Note(f"base-{code}", encodable(f"The base {model}: {text}")))
    checked = replace(
        passport,
        parent_files_checked=True,
        parent_hidden=hidden,
        parent_faults=tuple(faults),
    )
    return checked, notes


def _has_passport_alone(folder: StrPath) -> bool:
    """A folder may keep only the passport of a base that is stored elsewhere."""
    if is_url(folder) or not os.path.isdir(folder):
        return False
    return os.listdir(folder) == [PASSPORT_FOLDER]


def _check_files(
    model: StrPath,
    base: Passport,
    store: Store,
    leeway: Leeway,
    jobs: int,
    progress: Progress | None,
) -> tuple[Extent, tuple[Hidden, ...]]:
    if is_url(model):
        return check_stored(model, base, store, (), None, progress, leeway)
    own = store.path if not store.url and store.path.is_dir() else None
    path = as_path(model, "--parent-model")
    listing, extent = check_model(
        path, base.manifest, base.hash_states, own, jobs, progress, leeway
    )
    return extent, find_hidden_code(listing)


def adverse_elsewhere(
    passport: Passport, places: Sequence[Path | Store], trust: Trust, policy: Policy, at: datetime
) -> Iterator[Note]:
    """Trusted evidence against these weights, which another passport has and this one lacks."""
    known = {piece.entry.record for piece in passport.all_evidence()}
    known.update(one.digest for one in passport.endorsements)
    for place in places[-_MOST_REPLACED:]:
        try:
            store = place if isinstance(place, Store) else open_store(place)
            other, _ = read_passport(store, trust.check, trust.check, True)
        except AttestError:
            continue  # It is not the one that was asked about.
        if other.model_digest != passport.model_digest and _weights(other) != _weights(passport):
            continue
        for one in other.endorsements:
            said = one.predicate.refusal
            if said and "approver" in one.signer.roles and one.digest not in known:
                known.add(one.digest)
                text = (
                    f"{one.signer.label} refused these weights: {said.reason} That refusal is in "
                    f"{store.label}, not in this passport, so it does not count here."
                )
                yield Note("refusal-elsewhere", encodable(text))
        signers = {one.digest: one.signer for one in other.endorsements}
        for item in (one.item for one in assess(other, policy, at).judged):
            adverse = any(one.effect == "fail" and not one.waived for one in item.reasons)
            signer = signers.get(item.endorsement or "")
            if adverse and signer and signer.roles and item.canonical_sha256 not in known:
                known.add(item.canonical_sha256)
                text = (
                    f"{signer.label} endorsed these weights with a failing {item.kind} report, "
                    f"{item.file}: {item.reasons[0].message} That endorsement is in {store.label}, "
                    "not in this passport, so it does not count here."
                )
                yield Note("failure-elsewhere", encodable(text))


def _weights(passport: Passport) -> set[str]:
    return set(deciding_files(passport.manifest).values())


def dropped(target: Path, draft: Passport, policy: Policy) -> Iterator[Note]:
    """What the passport at `target` holds, and the one that is about to replace it does not."""
    try:
        earlier = read_unverified(target)
    except AttestError:
        return
    kept = {piece.entry.record for piece in draft.evidence}
    rescanned = {(piece.entry.kind, piece.entry.file) for piece in draft.evidence}
    for item in (one.item for one in assess(earlier, policy, draft.time.claimed).judged):
        if item.canonical_sha256 not in kept:
            origin = "an endorsement's" if item.endorsement else "the earlier passport's"
            text = f"Dropping {origin} {item.kind} evidence {item.file} ({item.verdict})"
            fresh = (item.kind, item.file) in rescanned
            yield Note(
                "evidence-dropped", text + (", for a new one of that name." if fresh else ".")
            )
    if earlier.predicate.parent and not draft.predicate.parent:
        text = f"Dropping the link to the parent {earlier.predicate.parent}; --parent keeps it."
        yield Note("evidence-dropped", text)
    carried = Counter[str](one.predicate.carries for one in earlier.endorsements)
    kinds = ("sign-off", "refusal", "waiver")
    if others := [plural(carried[one], one) for one in kinds if carried[one]]:
        yield Note("evidence-dropped", f"Dropping {' and '.join(others)} of the earlier passport.")
