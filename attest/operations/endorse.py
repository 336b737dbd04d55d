"""Endorsing: a later signed statement about a passport, which leaves its signature untouched."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from attest.authentic.trusted import TrustOptions
from attest.authentic.workers import Progress
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import parse_time, some, utc
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case, Previous
from attest.core.decision.judging import context_of, judge
from attest.core.decision.results import Endorsed, Item
from attest.core.decision.retests import weigh_retest
from attest.core.evidence.policy import Policy
from attest.core.formats.endorsement import Said, says_no
from attest.core.formats.identity import SHORTEST_PREFIX
from attest.core.formats.passport import Endorsement, Passport, check_room
from attest.core.formats.statement import (
    Lift,
    Refusal,
    SignOff,
    Waiver,
    Withdrawal,
)
from attest.disk.paths import StrPath, as_path
from attest.models.copies import Leeway
from attest.models.systems import check_model
from attest.operations.datasets import check_named
from attest.operations.endorse_documents import offers, reviews
from attest.operations.endorse_waivers import AnyonesWord, select_reasons, trusting
from attest.operations.endorsing import Endorser, LaterRequest
from attest.operations.history import History
from attest.operations.lineage import is_first_release
from attest.operations.nearby import open_nearby
from attest.operations.own_evidence import for_model
from attest.operations.private import keep_private, private_folder
from attest.operations.retest import RetestRequest, read_retest
from attest.passports.audit import WEIGHTS_NOT_CHECKED
from attest.passports.components import Place
from attest.passports.opening import read_at, with_embedded
from attest.passports.private import folders_of
from attest.readers.evidence_files import parsed_records
from attest.readers.offers import read_evidence
from attest.readers.private_originals import mark_private
from attest.readers.secrets import refuse_secrets
from attest.readers.upgrades import with_versions
from attest.sources.local import Local

NOT_SUPERSEDED = Code(
    "not-superseded",
    "note",
    "Under the given policy, the new evidence does not retire what `--supersedes` names.",
)


@dataclass(frozen=True, kw_only=True)
class EndorseRequest(RetestRequest, LaterRequest):
    """All that endorsing takes."""

    skip_model: bool = False
    jobs: int | None = None
    document: Sequence[StrPath] = ()
    title: str | None = None
    supersedes: Sequence[str] = ()
    sign_off: str | None = None
    role: str | None = None
    scope: str | None = None
    reviewed: Sequence[StrPath] = ()
    person: str | None = None
    waive: Sequence[str] = ()
    justification: str | None = None
    expires: datetime | str | None = None
    baseline: StrPath | None = None
    refuse: str | None = None
    reason: str | None = None
    lift: str | None = None
    add: StrPath | None = None
    publish_originals: bool = False
    withdraw: str | None = None


def endorse(request: EndorseRequest, progress: Progress | None = None) -> Endorsed:
    """Sign a later statement about a passport, and add it to that passport or to a reply."""
    _check_usage(request)
    endorser = Endorser(request)
    if request.add is not None:
        return endorser.add(request.add)
    case, passport, policy, at = endorser.case, endorser.passport, endorser.policy, endorser.at
    if request.model is None and not (request.skip_model or endorser.reply):
        raise InputError(
            "No model is named, so its weights cannot be checked.",
            "Name the model, or pass --skip-model to endorse the passport alone.",
        )
    private = private_folder(request.private, endorser.model, endorser.path)
    if request.retests is None:
        given = offers(request.evidence, request.document, request.offer, request.title)
        pieces, notes = read_evidence(given)
    else:
        pieces, notes = read_retest(request, case, [private, *folders_of(None, endorser.path)])
    refuse_secrets(pieces)
    check_named(pieces, passport.predicate.release.datasets)
    by = endorser.by  # A wrong key stops here, before the weights are read.
    place = None if endorser.model is None or request.skip_model else Path(endorser.model)
    if place is None:
        notes += [WEIGHTS_NOT_CHECKED()] * (request.withdraw is None)
    else:
        model = Local(as_path(place, "the model"), "the model")
        extent = check_model(model, case, endorser.source, Leeway(), request.jobs, progress)
        case = replace(case, extent=extent)
    pieces, passed_over = for_model(pieces, case.inventory, place, passport)
    notes += passed_over
    pieces = mark_private(pieces, request.publish_originals)
    case.parsed.update(parsed_records(pieces))
    if request.supersedes:
        pieces = with_versions(pieces, case)
    case = with_embedded(case, endorser.trust, [piece.evidence.record for piece in pieces])

    context = context_of(case, policy.policy)
    judged = (judge(piece.evidence, context, at, at) for piece in pieces)
    items = [weigh_retest(one, by, passport).item for one in judged]
    for item in items:
        if item.binding == "mismatch":  # No waiver could excuse it, so refuse it before signing.
            raise InputError(f"{item.file}: {item.reasons[0].message}", item.reasons[0].remedy)
    case = replace(case, baseline=_baseline(request.baseline))
    supersedes = tuple(_superseded(text, passport, items) for text in request.supersedes)
    statements = [Said(supersedes=supersedes)] if pieces else _statements(request, case, endorser)
    drafts = [endorser.draft(said, pieces) for said in statements]
    check_room(passport, [piece.signed for piece in pieces], len(drafts))
    if supersedes:
        notes += _not_retired(case, drafts[0], policy.policy)
    kept_in, kept_notes = keep_private(pieces, private, passport.manifest)
    result = endorser.sign(drafts, [*notes, *kept_notes], pieces)
    return result.model_copy(update={"evidence": tuple(items), "private": kept_in})


def _statements(request: EndorseRequest, case: Case, endorser: Endorser) -> Iterable[Said]:
    """What is to be signed besides evidence. An endorsement carries one thing."""
    role = request.role or ""
    if request.sign_off is not None:
        given_under, scope = endorser.policy.digest, request.scope or ""
        yield Said(
            sign_off=SignOff(person=request.sign_off, role=role, scope=scope, policy=given_under)
        )
    if request.reviewed:
        person, known = request.sign_off or request.person or "", endorser.known.passport
        found = reviews(request.reviewed, person, role, request.offer, known)
        yield from (Said(review=review) for review in found)
    if request.refuse is not None:
        yield Said(refusal=Refusal(person=request.refuse, role=role, reason=request.reason or ""))
    if request.lift is not None:
        yield Said(lift=_lift(request.lift, request.reason, endorser))
    if request.withdraw is not None:
        yield Said(withdrawal=Withdrawal(reason=encodable(request.withdraw)))
    yield from (Said(waiver=waiver) for waiver in _waivers(request, case, endorser))


def _check_usage(request: EndorseRequest) -> None:
    if request.withdraw is not None:
        if not request.withdraw.strip():
            raise InputError("--reason is empty.", "Say why the release is withdrawn.")
        return
    # Whoever signs off can review documents in the same command.
    reviewed = (request.reviewed or None) if request.sign_off is None else None
    # Each kind of endorsement: its flag, that flag's value, and the options that it needs.
    groups: dict[str, tuple[object, dict[str, object]]] = {
        "--evidence": (request.evidence or request.document or None, {}),
        "--sign-off": (request.sign_off, {"--role": request.role, "--scope": request.scope}),
        "--refuse": (request.refuse, {"--role": request.role, "--reason": request.reason}),
        "--reviewed": (reviewed, {"--person": request.person, "--role": request.role}),
        "--lift": (request.lift, {}),
        "--add": (request.add, {}),
        "--waive": (
            request.waive or None,
            {"--justification": request.justification, "--expires": request.expires},
        ),
    }
    chosen = [needs for value, needs in groups.values() if value is not None]
    if len(chosen) != 1:
        raise InputError(
            f"An endorsement carries exactly one of {', '.join(groups)}.",
            "Run the command once for each. --document goes with --evidence, or in its place.",
        )
    offer, is_offered = request.offer, request.evidence or request.document or request.reviewed
    if (offer.points or request.title is not None) and not is_offered:
        raise InputError("--point and --title go with --document.", "Name the document too.")
    if request.document and request.retests is not None:
        raise InputError("--document cannot be used with --retests.", "Run the command for each.")
    if request.add is not None and (request.signing.key or request.signing.sigstore):
        raise InputError("--add signs nothing.", "Leave out --key and --sigstore.")
    if request.supersedes and not (request.evidence or request.document):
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


def _superseded(text: str, passport: Passport, newer: Sequence[Item]) -> str:
    """The full digest of the one record that a value of --supersedes names."""
    entries = [piece.entry for piece in passport.all_evidence()]
    found = {entry.record: entry for entry in entries if entry.has_digest(text)}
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


def _lift(given: str, reason: str | None, endorser: Endorser) -> Lift:
    refusal = endorser.named("--lift", given, "refusal")
    if not endorser.is_by(refusal.signer):
        raise InputError(
            f"That refusal is by {refusal.signer.label}, and only its signer can lift it.",
            "Sign as them. If both keys are one person's, pass a --policy that names them so.",
        )
    return Lift(refusal=refusal.digest, reason=reason and encodable(reason))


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


def _waivers(request: EndorseRequest, case: Case, endorser: Endorser) -> list[Waiver]:
    if not request.waive:
        return []
    policy, at = endorser.policy, endorser.at
    expires = parse_time(request.expires or "", "--expires")
    if expires <= at:
        raise InputError(f"--expires is {utc(expires)}, which is past.", "Give a later time.")
    anyone = AnyonesWord(TrustOptions(), policy.signers)
    history = History(request.log, request.log_key, policy, anyone, at)
    near = open_nearby(Place(None, endorser.source), anyone)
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
