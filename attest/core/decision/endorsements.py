"""What endorsements count for: who may say what, waivers, and superseded evidence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from attest.core.common.codes import Reason, encodable
from attest.core.common.text import fold, some, utc
from attest.core.decision.binding import MISNAMED
from attest.core.decision.case import Case
from attest.core.decision.findings import findings_of
from attest.core.decision.incidents import incidents_of
from attest.core.decision.judging import REUSED, STALE, UNBOUND, Judged, identify, judge_signed
from attest.core.decision.results import EndorsementItem, FindingItem, IncidentItem
from attest.core.decision.retests import with_retests
from attest.core.evidence.kinds.model_scan.gaps import OLD_RULES
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import UNKNOWN_RECORD, Context, Evidence, Judgement, Later, Record
from attest.core.formats.endorsement import says_no
from attest.core.formats.identity import Role, Signer, SigningTime
from attest.core.formats.passport import Endorsement, Passport
from attest.core.formats.statement import Carried

# Any trusted signer can say what speaks against a release, and can end their own refusal.
_ROLE_NEEDED: dict[Carried, Role] = {
    "evidence": "evidence",
    "sign-off": "approver",
    "review": "approver",
    "waiver": "waiver",
}
# What outdated evidence is not blamed for: it no longer claims to be about the model as it is.
_ABOUT_ITS_TIE = {code.name for code in (MISNAMED, STALE, UNBOUND)}


@dataclass(frozen=True)
class Standings:
    """A passport's evidence, each piece with the reasons that still apply to it."""

    evidence: Sequence[tuple[Judged, Sequence[Reason]]]
    endorsements: tuple[EndorsementItem, ...]
    approvers: Sequence[str]
    incidents: tuple[IncidentItem, ...]
    findings: tuple[FindingItem, ...]
    # Marks a reason as waived, if a waiver that counts names it.
    waive: Callable[[Reason], Reason]


def standings_of(case: Case, context: Context, at: datetime) -> Standings:
    """Judge a passport's evidence, and apply to it the endorsements that count."""
    passport, endorsements = case.passport, case.passport.endorsements
    weighed = [weigh(later, context.policy, at) for later in endorsements]
    items = _overruled(_lifted(_followed(weighed, passport)))
    waivers = [item.waiver for item in items if item.counts and item.waiver]
    excused = {(one.code, one.evidence, one.subject) for one in waivers if one.file is None}
    # The review of a file's code holds whichever scan reports that file.
    reviewed = {
        (waiver.code, waiver.subject) for waiver in waivers if waiver.is_for(case.inventory.files)
    }

    def waive(reason: Reason) -> Reason:
        code, subject = reason.code, reason.subject
        if reason.waiver_id and (
            (code, reason.evidence, subject) in excused or (code, subject) in reviewed
        ):
            return reason.model_copy(update={"waived": True})
        return reason

    everything = [_own(case.evidence(piece), passport, context, at) for piece in passport.evidence]
    for endorsement, item in zip(endorsements, items, strict=True):
        for piece in endorsement.evidence:
            judged = judge_signed(case.evidence(piece), endorsement, context, at)
            # Its signer endorsed another passport, so only a digest shows that it fits this one.
            if endorsement.carried and judged.item.binding != "digest":
                judged = _outdated(case.evidence(piece), endorsement, context, at)
            judged = judged.changed(endorsement=item.digest)
            if not item.counts or (context.policy.require_timestamp and item.time.proven is None):
                judged = judged.changed(
                    standing="not-permitted" if item.signer.is_heard else "untrusted"
                )
            everything.append(judged)
    everything = [
        judged.changed(reasons=tuple(map(waive, judged.item.reasons))) for judged in everything
    ]
    everything = with_retests(everything, passport)
    counted = [judged for judged in everything if judged.item.standing == "counted"]
    later = _replacements(counted, items)
    settled = [
        _settle(judged, later.get(_place(judged)) or _renewals(judged, counted), context)
        for judged in everything
    ]
    threads = incidents_of(items, case, at), findings_of(items, passport.signer)
    return Standings(settled, items, _approvers(items), *threads, waive)


def _own(evidence: Evidence, passport: Passport, context: Context, at: datetime) -> Judged:
    """Judge a piece of the passport's own evidence. Signing it again does not make it newer."""
    if (earlier := evidence.entry.earlier) is None:
        return judge_signed(evidence, passport, context, at)
    first = replace(
        passport, time=SigningTime(claimed=min(earlier.signed_at, passport.time.claimed))
    )
    judge = _outdated if earlier.about == "other-files" else judge_signed
    judged = judge(evidence, first, context, at).changed(earlier=earlier)
    drop = (
        f"If it is a mistake, sign with --force --drop {evidence.entry.record[:12]} --reason TEXT."
    )
    reasons = tuple(
        r.model_copy(update={"remedy": f"{r.remedy} {drop}"}) for r in judged.item.reasons
    )
    judged = judged.changed(reasons=reasons)
    if earlier.about == "other-model" and all(reason.code != REUSED.name for reason in reasons):
        text = "It, or its figures, was in the passport that this one replaced, for another model."
        verdict = "fail" if judged.item.verdict == "fail" else "inconclusive"
        reused = identify(REUSED(text), evidence.entry.record)
        return judged.changed(reasons=(*reasons, reused), verdict=verdict)
    return judged


def _outdated(
    evidence: Evidence, by: Passport | Endorsement, context: Context, at: datetime
) -> Judged:
    """Evidence on these weights that may not describe this model. It can only deny."""
    judged = judge_signed(evidence, by, replace(context, inventory=None), at)
    reasons = tuple(reason for reason in judged.item.reasons if reason.code not in _ABOUT_ITS_TIE)
    verdict = Judgement("", reasons=reasons, unopposed="recorded").verdict
    changes = {"binding": "declared", "stale": False, "standing": "outdated"}
    return judged.changed(reasons=reasons, verdict=verdict, **changes)


def weigh(endorsement: Endorsement, policy: Policy, at: datetime) -> EndorsementItem:
    """An endorsement with whether it counts, before any other lifts or overrules it."""
    predicate, signer = endorsement.predicate, endorsement.signer
    waiver, carried = predicate.waiver, predicate.carries
    note = ""
    inherited = endorsement.carried is not None and endorsement.carried.by_releaser
    if not (signer.is_heard or inherited):
        note = "Its signer is not trusted, or is revoked."
    elif signer.retired and not signer.roles and not predicate.is_adverse:
        note = "Its signer is retired, and no log or timestamp shows that it is from before then."
    elif endorsement.carried and (
        predicate.sign_off or predicate.review or (waiver and not waiver.file)
    ):
        note = "It was given for another passport."
    elif carried in _ROLE_NEEDED and _ROLE_NEEDED[carried] not in signer.roles:
        note = f"The policy does not give its signer the role {_ROLE_NEEDED[carried]}."
    elif waiver and waiver.expires <= at:
        note = f"It expired on {utc(waiver.expires)}."
    elif predicate.sign_off and says_no(predicate.sign_off.scope):
        note = "Its scope withholds approval. To deny a release, use `attest endorse --refuse`."
    elif policy.require_timestamp and not (
        # Evidence without a proven time can deny, but cannot meet a requirement.
        endorsement.time.proven or inherited or predicate.is_adverse or predicate.evidence
    ):
        note = "The policy requires a proven time, and it has none."
    return EndorsementItem(
        digest=endorsement.digest,
        type=carried,
        signer=signer,
        time=endorsement.time,
        counts=not note,
        note=note,
        **predicate.said(),
        carried=endorsement.carried is not None,
    )


def _followed(items: Sequence[EndorsementItem], passport: Passport) -> list[EndorsementItem]:
    """Void each later step of an incident or a finding that is not its signer's to take."""
    firsts = {(item.type, item.digest): item for item in items if not item.follows}
    inherited = {
        one.digest for one in passport.endorsements if one.carried and one.carried.by_releaser
    }

    def objection(item: EndorsementItem) -> str:
        if not (first := firsts.get((item.type, item.follows or ""))):
            return f"It names no {item.type} of this passport."
        is_own = item.signer.is_same_as(first.signer)
        if item.finding and item.finding.step == "close":
            # The releaser vouches for what it carries over, and so only for its own findings.
            is_shown = item.signer.roles or not first.signer.is_heard
            return "" if is_own and is_shown else "Only whoever raised a finding can close it."
        is_provider = (item.digest in inherited and _may_release(passport.signer)) or _may_release(
            item.signer
        )
        if item.finding:
            return "" if is_provider else "Only a signer who may release can answer a finding."
        return "" if is_provider or is_own else "Its signer neither recorded it nor may release."

    return [
        item.model_copy(update={"counts": False, "note": note})
        if item.counts and item.follows and (note := objection(item))
        else item
        for item in items
    ]


def _may_release(signer: Signer) -> bool:
    return not {"release", "component"}.isdisjoint(signer.roles)


def _lifted(items: Sequence[EndorsementItem]) -> list[EndorsementItem]:
    """End each refusal that its own signer lifted. Anyone else's lift counts for nothing."""
    refusers = {item.digest: item.signer for item in items if item.refusal}
    void = {}
    for item in items:
        if item.counts and item.lift:
            refuser = refusers.get(item.lift.refusal)
            if refuser and refuser.is_same_as(item.signer):
                lifted = f"Its signer lifted it on {utc(item.time.claimed)}."
                void[item.lift.refusal] = f"{lifted} {item.lift.reason or ''}".strip()
            else:
                void[item.digest] = "It names no refusal by its own signer."
    return [
        item.model_copy(update={"counts": False, "note": void[item.digest]})
        if item.digest in void
        else item
        for item in items
    ]


def _overruled(items: Sequence[EndorsementItem]) -> tuple[EndorsementItem, ...]:
    """A signer's refusal outweighs their sign-off, whichever claims to be the later."""
    refusers = {fold(item.signer.name or "") for item in items if item.counts and item.refusal}
    void = {"counts": False, "note": "Its signer also refused this release."}
    return tuple(
        item.model_copy(update=void)
        if item.counts and item.sign_off and fold(item.signer.name or "") in refusers
        else item
        for item in items
    )


def _settle(
    judged: Judged, passes: Sequence[Later[Record]], context: Context
) -> tuple[Judged, Sequence[Reason]]:
    """Give evidence its final standing, and return the reasons that still apply to it."""
    item, later = judged.item, [found.record for found in passes]
    if item.standing == "untrusted":
        return judged, ()
    if later:  # A later scan of the same files also lifts the warning that this one is old.
        aged = [warning for warning in item.warnings if warning.code == OLD_RULES.name]
        renewed = [
            warning for warning in aged if not judged.record.left_open(warning, later, context)
        ]
        judged = judged.changed(warnings=tuple(w for w in item.warnings if w not in renewed))
    if item.reasons and later:
        still = (r for r in item.reasons if not judged.record.is_put_right(r, passes))
        left = [kept for reason in still if (kept := _outlasts(reason, judged, later, context))]
        if all(reason.waived for reason in left):
            judged = judged.changed(standing="superseded")
        return judged, left
    if item.standing == "counted" and item.reasons and all(r.waived for r in item.reasons):
        judged = judged.changed(standing="waived")
    return judged, item.reasons


def _outlasts(
    reason: Reason, judged: Judged, later: Sequence[Record], context: Context
) -> Reason | None:
    """The reason, unless later evidence retires it by measuring what this piece did not.

    A measured failure is never retired, and nor is an unreadable record, which may be one.
    """
    if reason.effect == "fail" or reason.code == UNKNOWN_RECORD.name:
        return reason
    if not (names := judged.record.left_open(reason, later, context)):
        return None
    message = f"{reason.message} What supersedes it does not cover {some(names)}."
    return reason.model_copy(update={"message": encodable(message)})


def _approvers(endorsements: Sequence[EndorsementItem]) -> list[str]:
    """Distinct people who signed off.

    Sign-offs that share a signer or a person's name are one approval: neither one key under two
    names nor one name under two keys counts twice.
    """
    groups: list[set[tuple[str, str]]] = []
    for item in endorsements:
        if item.counts and item.sign_off and item.signer.name:
            names = {("signer", fold(item.signer.name)), ("person", fold(item.sign_off.person))}
            merged = names.union(*(group for group in groups if group & names))
            groups = [group for group in groups if not group & names] + [merged]
    return sorted(min(name for kind, name in group if kind == "signer") for group in groups)


def _place(judged: Judged) -> tuple[str, str]:
    return judged.item.kind, judged.item.canonical_sha256


def _renewals(judged: Judged, counted: Sequence[Judged]) -> list[Later[Record]]:
    """The passes that replace carried evidence whose only fault is its age."""
    item = judged.item
    if not (item.earlier and item.stale and len(item.reasons) == 1):
        return []
    fresh = (other for other in counted if other.sufficient and not other.item.reasons)
    return [Later(other.record) for other in fresh if other.item.kind == item.kind]


def _replacements(
    vouching: Sequence[Judged], endorsements: Sequence[EndorsementItem]
) -> dict[tuple[str, str], list[Later[Record]]]:
    """For evidence by kind and digest, the trusted passes of that kind that replace it.

    A pass replaces what it supersedes, and whatever that superseded in turn.
    """
    targets = {item.digest: item.supersedes for item in endorsements if item.counts}
    named: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for judged in vouching:
        digests = targets.get(judged.item.endorsement or "", ())
        digests += judged.item.earlier.supersedes if judged.item.earlier else ()
        named[_place(judged)].update((judged.item.kind, digest) for digest in digests)
    later: dict[tuple[str, str], list[Later[Record]]] = defaultdict(list)
    for judged in vouching:
        if judged.sufficient and all(reason.waived for reason in judged.item.reasons):
            reached, edge = set[tuple[str, str]](), named[_place(judged)]
            while edge:
                reached |= edge
                edge = {further for place in edge for further in named[place]} - reached
            for place in reached:
                later[place].append(Later(judged.record, judged.packages))
    return later
