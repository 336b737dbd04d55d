"""Endorsing: a later signed statement about a passport, which leaves its signature untouched."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from attest.authentic.public_keys import KeySource
from attest.authentic.trusted import Trust, TrustOptions, unchecked
from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import parse_time, some, utc
from attest.core.common.version import TOOL
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case, Previous
from attest.core.decision.history import UNPUBLISHED
from attest.core.decision.judging import context_of, judge
from attest.core.decision.results import Endorsed, EndorsementItem, Item, noted
from attest.core.decision.retests import weigh_retest
from attest.core.evidence.policy import Policy
from attest.core.formats.endorsement import ENDORSEMENT_TYPE, EndorsementPredicate, says_no
from attest.core.formats.identity import SHORTEST_PREFIX, Signer, SigningTime, names_digest
from attest.core.formats.passport import Endorsement, Passport, check_room
from attest.core.formats.statement import (
    Lift,
    Refusal,
    SignOff,
    Waiver,
    Withdrawal,
    write_statement,
)
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath, as_path
from attest.disk.settings import PolicyFile, load_policy
from attest.models.copies import Leeway
from attest.models.systems import check_model
from attest.operations.clock import now
from attest.operations.datasets import check_named
from attest.operations.endorse_waivers import AnyonesWord, select_reasons, trusting
from attest.operations.history import History
from attest.operations.lineage import is_first_release
from attest.operations.nearby import open_nearby
from attest.operations.own_evidence import for_model
from attest.operations.private import keep_private, private_folder
from attest.operations.retest import RetestRequest, read_retest
from attest.passports.audit import WEIGHTS_NOT_CHECKED
from attest.passports.components import Place
from attest.passports.locating import locate
from attest.passports.opening import read_at, read_exactly, with_embedded
from attest.passports.private import folders_of
from attest.readers.evidence_files import parsed_records, passport_files
from attest.readers.offers import read_evidence
from attest.readers.private_originals import mark_private
from attest.readers.secrets import refuse_secrets
from attest.readers.upgrades import with_versions
from attest.signing.choosing import SigningOptions, open_signer
from attest.signing.publishing import publish_endorsement
from attest.sources.local import Local

NOT_SUPERSEDED = Code(
    "not-superseded",
    "note",
    "Under the given policy, the new evidence does not retire what `--supersedes` names.",
)


@dataclass(frozen=True, kw_only=True)
class EndorseRequest(RetestRequest):
    """All that endorsing takes."""

    model: StrPath | None
    signing: SigningOptions
    passport: StrPath | None = None
    skip_model: bool = False
    policy: StrPath | None = None
    jobs: int | None = None
    supersedes: Sequence[str] = ()
    sign_off: str | None = None
    role: str | None = None
    scope: str | None = None
    waive: Sequence[str] = ()
    justification: str | None = None
    expires: datetime | str | None = None
    baseline: StrPath | None = None
    refuse: str | None = None
    reason: str | None = None
    lift: str | None = None
    private: StrPath | None = None
    publish_originals: bool = False
    withdraw: str | None = None
    log: StrPath | None = None
    log_key: KeySource | None = None


def endorse(request: EndorseRequest, progress: Progress | None = None) -> Endorsed:
    """Sign a later statement about a passport, and add it to that passport's folder."""
    _check_usage(request)
    folder = locate(request.model, request.passport)
    policy = load_policy(request.policy)
    case = read_exactly(folder)
    passport = case.passport
    if not folder.is_dir():
        raise InputError(f"{folder} is not a passport folder.", "Endorse the folder itself.")
    private = private_folder(request.private, request.model, folder)
    if request.retests is None:
        pieces, notes = read_evidence(
            (as_path(path, "--evidence"), request.offer) for path in request.evidence
        )
    else:
        pieces, notes = read_retest(request, case, [private, *folders_of(None, folder)])
    refuse_secrets(pieces)
    check_named(pieces, passport.predicate.release.datasets)
    signer = open_signer(request.signing)
    trust = Trust(TrustOptions(trusted_root=request.signing.trust_config), policy.signers)
    if request.model is None or request.skip_model:
        notes += [WEIGHTS_NOT_CHECKED()] * (request.withdraw is None)
    else:
        model = Local(as_path(request.model, "the model"), "the model")
        source = Local(folder, "the passport")
        extent = check_model(model, case, source, Leeway(), request.jobs, progress)
        case = replace(case, extent=extent)
    place = None if request.model is None or request.skip_model else Path(request.model)
    pieces, passed_over = for_model(pieces, case.inventory, place, passport)
    notes += passed_over
    pieces = mark_private(pieces, request.publish_originals)
    case.parsed.update(parsed_records(pieces))
    if request.supersedes:
        pieces = with_versions(pieces, case)
    case = with_embedded(case, trust, [piece.evidence.record for piece in pieces])

    signed_at, endorser = now(), trust.add(signer.public_key or signer.signer)
    context = context_of(case, policy.policy)
    judged = (judge(piece.evidence, context, signed_at, signed_at) for piece in pieces)
    items = [weigh_retest(one, endorser, passport).item for one in judged]
    for item in items:
        if item.binding == "mismatch":  # No waiver could excuse it, so refuse it before signing.
            raise InputError(f"{item.file}: {item.reasons[0].message}", item.reasons[0].remedy)
    case = replace(case, baseline=_baseline(request.baseline))
    waivers = _waivers(request, case, folder, policy, signed_at)
    known = passport
    if request.lift is not None:  # The refusal may be in the log alone.
        logged = History(request.log, request.log_key, policy, trust, signed_at).releases
        known = logged.joined(case).passport if logged else passport
    check_room(passport, [piece.signed for piece in pieces], len(waivers) or 1)
    # An endorsement carries one waiver, so each gets a statement of its own.
    predicates = [
        EndorsementPredicate(
            signed_at=signed_at,
            tool=TOOL,
            nonce=os.urandom(16).hex(),
            evidence=tuple(piece.evidence.entry for piece in pieces),
            supersedes=tuple(_superseded(text, passport, items) for text in request.supersedes),
            sign_off=_sign_off(request),
            waiver=waiver,
            refusal=_refusal(request),
            lift=_lift(request, known, trust, endorser),
            withdrawal=Withdrawal(reason=encodable(request.withdraw)) if request.withdraw else None,
            after=passport.newest_endorsements(),
        )
        for waiver in waivers or (None,)
    ]
    payloads = [
        write_statement(ENDORSEMENT_TYPE, "passport", passport.digest, predicate)
        for predicate in predicates
    ]
    if request.supersedes:
        draft = Endorsement(
            sha256(payloads[0]),
            predicates[0],
            endorser,
            SigningTime(claimed=signed_at, proven=signed_at if signer.proves_time else None),
            tuple(piece.signed for piece in pieces),
        )
        notes += _not_retired(case, draft, policy.policy)
    kept_in, kept_notes = keep_private(pieces, private, passport.manifest)
    # Sign them all first, so that a signer who fails leaves none written.
    bundles = [signer.sign(payload) for payload in payloads]
    paths = [
        publish_endorsement(
            folder,
            sha256(payload),
            {**passport_files(pieces), BUNDLE: bundle},
            lambda: _check_current(folder, passport),
        )
        for payload, bundle in zip(payloads, bundles, strict=True)
    ]

    listed = tuple(
        EndorsementItem(
            digest=sha256(payload),
            type=predicate.carries,
            signer=signer.signer,
            time=SigningTime(claimed=signed_at),
            counts=False,
            note="Whether it counts is for each verifier's policy to say.",
            **predicate.said(),
        )
        for payload, predicate in zip(payloads, predicates, strict=True)
    )
    unpublished = "This is not yet published: other copies of the passport do not hold it."
    return Endorsed(
        passport_digest=passport.digest,
        endorsement=listed[0],
        path=str(paths[0]),
        endorsements=listed,
        paths=tuple(map(str, paths)),
        evidence=tuple(items),
        private=kept_in,
        **noted([*notes, *kept_notes, UNPUBLISHED(f"{unpublished} {UNPUBLISHED.remedy}")]),
    )


def _check_usage(request: EndorseRequest) -> None:
    if request.model is None and not request.skip_model:
        raise InputError(
            "No model is named, so its weights cannot be checked.",
            "Name the model, or pass --skip-model to endorse the passport alone.",
        )
    if request.withdraw is not None:
        if not request.withdraw.strip():
            raise InputError("--reason is empty.", "Say why the release is withdrawn.")
        return
    # Each kind of endorsement: its flag, that flag's value, and the options that it needs.
    groups: dict[str, tuple[object, dict[str, object]]] = {
        "--evidence": (request.evidence or None, {}),
        "--sign-off": (request.sign_off, {"--role": request.role, "--scope": request.scope}),
        "--refuse": (request.refuse, {"--role": request.role, "--reason": request.reason}),
        "--lift": (request.lift, {}),
        "--waive": (
            request.waive or None,
            {"--justification": request.justification, "--expires": request.expires},
        ),
    }
    chosen = [needs for value, needs in groups.values() if value is not None]
    if len(chosen) != 1:
        raise InputError(
            f"An endorsement carries exactly one of {', '.join(groups)}.",
            "Run the command once for each.",
        )
    if request.supersedes and not request.evidence:
        raise InputError("--supersedes goes with --evidence.", "Give the newer evidence too.")
    for flag, (value, needs) in groups.items():
        for other, given in {flag: value, **needs}.items():
            optional = other == "--reason" and request.lift is not None
            if value is None and given is not None and other not in chosen[0] and not optional:
                raise InputError(f"{other} goes with {flag}.", f"Leave out {other}.")
            if value is not None and not str(given or "").strip():
                raise InputError(f"{flag} needs a value for {other}.", f"Pass {other}.")
    if says_no(request.scope or ""):
        raise InputError(
            "A sign-off approves the release, and this --scope reads as a refusal.",
            "Use --refuse PERSON --role ROLE --reason TEXT, or open with what is approved.",
        )


def _check_current(folder: Path, passport: Passport) -> None:
    """Raise if the folder no longer holds the passport that is being endorsed."""
    bundle = Local(folder, "the passport").read(BUNDLE, limits.BUNDLE_BYTES)
    if sha256(unchecked(bundle, BUNDLE).payload) != passport.digest:
        raise InputError(
            f"The passport at {folder} was replaced while this endorsement was being made.",
            "Look at the new passport, and endorse it if you agree.",
        )


def _superseded(text: str, passport: Passport, newer: Sequence[Item]) -> str:
    """The full digest of the one record that a value of --supersedes names."""
    entries = [piece.entry for piece in passport.all_evidence()]
    found = {
        entry.record: entry
        for entry in entries
        if names_digest(text, entry.record) or names_digest(text, entry.original)
    }
    if len(found) != 1:
        known = some([f"{entry.record[:12]} ({entry.file})" for entry in entries], 10)
        raise InputError(
            f"--supersedes {text} names {len(found)} pieces of this passport's evidence.",
            f"Give at least {SHORTEST_PREFIX} digits of one digest: {known or 'there are none'}.",
        )
    (entry,) = found.values()
    if all(item.kind != entry.kind for item in newer):
        raise InputError(
            f"{entry.file} is {entry.kind} evidence, and the new evidence is of another kind.",
            "Only a pass of the same kind can supersede it.",
        )
    return entry.record


def _sign_off(request: EndorseRequest) -> SignOff | None:
    if request.sign_off is None:
        return None
    return SignOff(person=request.sign_off, role=request.role or "", scope=request.scope or "")


def _refusal(request: EndorseRequest) -> Refusal | None:
    if request.refuse is None:
        return None
    return Refusal(person=request.refuse, role=request.role or "", reason=request.reason or "")


def _lift(request: EndorseRequest, passport: Passport, trust: Trust, by: Signer) -> Lift | None:
    if request.lift is None:
        return None
    refusals = [earlier for earlier in passport.endorsements if earlier.predicate.refusal]
    found = [refusal for refusal in refusals if names_digest(request.lift, refusal.digest)]
    if len(found) != 1:
        known = some([refusal.digest[:12] for refusal in refusals], 10)
        raise InputError(
            f"--lift {request.lift} names {len(found)} of this passport's refusals.",
            f"Give at least {SHORTEST_PREFIX} digits of one digest: {known or 'there are none'}.",
        )
    refuser = trust.weigh(found[0].signer)
    if not refuser.is_same_as(by):
        raise InputError(
            f"That refusal is by {refuser.label}, and only its signer can lift it.",
            "Sign as them. If both keys are one person's, pass a --policy that names them so.",
        )
    return Lift(refusal=found[0].digest, reason=request.reason and encodable(request.reason))


def _baseline(given: StrPath | None) -> Previous | None:
    """The baseline, unverified. It only helps to name reasons, and a verifier finds them again."""
    if given is None:
        return None
    if is_first_release(given):
        return "none"
    return read_at(given, "--baseline")


def _not_retired(case: Case, draft: Endorsement, policy: Policy) -> Iterator[Reason]:
    """Note what --supersedes fails to retire. It is no error: a verifier's policy may differ."""
    passport = replace(case.passport, endorsements=(*case.passport.endorsements, draft))
    after = replace(case, passport=passport)
    assessment = assess(trusting(after, "evidence", "waiver"), policy, draft.time.claimed)
    items = [judged.item for judged in assessment.judged]
    passing = {
        new.kind for new in items if new.endorsement == draft.digest and new.verdict == "pass"
    }
    for item in items:
        if item.canonical_sha256 not in draft.predicate.supersedes or item.standing == "superseded":
            continue
        left = [reason for reason in assessment.reasons if reason.evidence == item.canonical_sha256]
        if not left:
            why = "Nothing stands against it, so it still counts."
        elif failed := [str(r.waiver_id) for r in left if r.effect == "fail" and r.waiver_id]:
            why = f"A measured failure stays until it is waived: {some(failed)}."
            if item.kind == "dependency-scan":
                why += " A flaw also goes once a pass lists its package only at another version."
        elif item.kind not in passing:
            why = "The new evidence is no pass. If a verifier's policy makes it one, pass --policy."
        else:
            why = f"{left[0].message} {left[0].remedy}"
        yield NOT_SUPERSEDED(f"Under this policy, {item.file} is not retired. {why}")


def _waivers(
    request: EndorseRequest, case: Case, folder: Path, policy: PolicyFile, at: datetime
) -> list[Waiver]:
    if not request.waive:
        return []
    expires = parse_time(request.expires or "", "--expires")
    if expires <= at:
        raise InputError(f"--expires is {utc(expires)}, which is past.", "Give a later time.")
    anyone, source = AnyonesWord(TrustOptions(), policy.signers), Local(folder, "the passport")
    history = History(request.log, request.log_key, policy, anyone, at)
    near = open_nearby(Place(None, source), anyone)
    case = replace(history.complete(case, near), embedded=case.embedded)
    return [
        Waiver(
            code=reason.code,
            subject=reason.subject,
            evidence=reason.evidence,
            message=reason.without_place().message,
            justification=request.justification or "",
            expires=expires,
            file=file,
        )
        for reason, file in select_reasons(request.waive, case, policy.policy, at)
    ]
