"""From a verified passport and a policy to a decision, with every reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from attest.core.common.codes import Note, Reason
from attest.core.common.text import some, utc
from attest.core.decision import against_baseline, demands
from attest.core.decision.against_baseline import as_baseline
from attest.core.decision.demands import missing
from attest.core.decision.endorsements import with_endorsements
from attest.core.decision.judging import Judged, Standings, identify, judge_signed, vouched
from attest.core.decision.passport import Passport, Previous, VerifiedPassport
from attest.core.decision.results import EndorsementItem, Lineage, ModelSummary, Verification, noted
from attest.core.decision.wholeness import against_model
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context, record_type
from attest.core.evidence.registry import SCAN


@dataclass(frozen=True)
class Assessment:
    """What a policy holds against a passport. It is no decision: that needs a trusted signer."""

    judged: tuple[Judged, ...]
    endorsements: tuple[EndorsementItem, ...]
    reasons: tuple[Reason, ...]
    waived: tuple[Reason, ...]
    notes: tuple[Note, ...]


def decide(
    verified: VerifiedPassport, policy: Policy, policy_digest: str, stage: str, at: datetime
) -> tuple[Verification, Assessment]:
    protected = policy.stages.is_protected(stage)
    passport, previous = verified.passport, verified.baseline
    extent = verified.extent
    if extent.missing:
        absent, named = frozenset(extent.missing), dict(extent.named)
        manifest = replace(passport.manifest, absent=absent, named=named)
        passport = replace(passport, manifest=manifest)
    assessment = assess(passport, policy, at, previous)
    notes = [*verified.notes, *extent.notes]
    if passport.parent_files_checked:
        notes = [note for note in notes if note.code != "adapter-base"]
    latest = max([passport.time.claimed, *(e.time.claimed for e in assessment.endorsements)])
    if latest - at > timedelta(hours=1):
        text = f"Ages and expiries are judged as of {utc(at)}, but this counts all that is in the "
        notes.append(
            Note("judged-earlier", f"{text}passport, the latest of it signed {utc(latest)}.")
        )
    verification = Verification(
        **describe(passport, assessment, notes, verified.parent_checked),
        decision="denied" if protected and assessment.reasons else "allowed",
        stage=stage.strip().lower(),
        protected=protected,
        weights_checked=verified.weights_checked,
        at=at,
        policy_digest=policy_digest,
        required=policy.required_kinds(passport.predicate.release.reward_trained),
        reasons=assessment.reasons,
        waived=assessment.waived,
        baseline=previous.digest if isinstance(previous, Passport) else previous,
        missing=extent.missing,
        changed=extent.changed,
    )
    return verification, assessment


def describe(
    passport: Passport,
    assessment: Assessment,
    notes: Sequence[Note] = (),
    parent_checked: bool = False,
) -> dict[str, Any]:
    """The fields of `Described`."""
    manifest, lineage = passport.manifest, None
    if parent := passport.predicate.parent:
        files = passport.parent_files_checked
        lineage = Lineage(parent=parent, checked=parent_checked, files_checked=files)
    return {
        "model_digest": passport.model_digest,
        "passport_digest": passport.digest,
        "release": passport.predicate.release,
        "model": ModelSummary(
            shape=manifest.shape,
            files=len(manifest.files),
            bytes=manifest.size,
            code_files=len(manifest.code_files),
            exclusions=manifest.exclusions,
        ),
        "signer": passport.signer,
        "time": passport.time,
        "lineage": lineage,
        "evidence": tuple(judged.item for judged in assessment.judged),
        "endorsements": assessment.endorsements,
        **noted([*notes, *passport.notes, *assessment.notes]),
    }


def assess(
    passport: Passport, policy: Policy, at: datetime, baseline: Previous | None = None
) -> Assessment:
    context = Context(policy, passport.manifest, passport.embedded)
    if isinstance(baseline, Passport):
        earlier = _standings(baseline, Context(policy, baseline.manifest, baseline.embedded), at)
        context = replace(context, baseline=as_baseline(baseline, earlier, passport.manifest))
    standings = _standings(passport, context, at)
    judged = [one for one, _ in standings.evidence]
    found = [
        reason.model_copy(update={"message": f"{one.item.file}: {reason.message}"})
        for one, reasons in standings.evidence
        for reason in reasons
    ]
    overall = list(_across_evidence(passport, judged, context))
    notes = list(_notes(passport, judged, policy))
    if passport.manifest.flaws:
        overall += against_model(passport.manifest)
    overall += passport.parent_faults
    hidden = passport.hidden or passport.parent_hidden
    if baseline or hidden or passport.revoked_ancestors or policy != Policy():
        overall += demands.unmet_limits(passport, judged, policy)
        overall += demands.against_passport(passport, standings, policy)
        overall += against_baseline.unsuitable(passport, baseline, policy)
        notes += against_baseline.baseline_notes(passport, baseline, context.baseline)
        notes += demands.idle_settings(passport, judged, policy)
    found += [standings.waive(identify(reason)) for reason in overall]
    found = list(dict.fromkeys(found))
    return Assessment(
        judged=tuple(judged),
        endorsements=standings.endorsements,
        reasons=tuple(reason for reason in found if not reason.waived),
        waived=tuple(reason for reason in found if reason.waived),
        notes=tuple(notes),
    )


def _standings(passport: Passport, context: Context, at: datetime) -> Standings:
    own = [judge_signed(piece, passport, context, at) for piece in passport.evidence]
    if not passport.endorsements:
        return Standings([(one, one.item.reasons) for one in own])
    return with_endorsements(own, passport.endorsements, context, at)


def _across_evidence(
    passport: Passport, judged: Sequence[Judged], context: Context
) -> Iterator[Reason]:
    policy = context.policy
    required = policy.required_kinds(passport.predicate.release.reward_trained)
    for kind in required:
        if not vouched(kind, judged):
            yield missing(kind, judged, policy)

    kinds = {*required, *(one.item.kind for one in judged if one.item.standing != "untrusted")}
    kinds.update(kind for kind, rules in policy.tables().items() if rules != type(rules)())
    vouching = [one for one in judged if one.item.standing in ("counted", "waived")]
    groups = [[one.record for one in vouching if one.item.binding != "mismatch"]]
    if others := [one.record for one in vouching if one.for_other_variant]:
        groups.append(groups[0] + others)  # Leaving files out must never lift a reason.
    for model in filter(None, map(record_type, sorted(kinds))):
        for records in groups:
            own = [one for one in records if isinstance(one, model)]
            yield from model.judge_together(own, context)


def _notes(passport: Passport, judged: Sequence[Judged], policy: Policy) -> Iterator[Note]:
    reward_trained = passport.predicate.release.reward_trained
    if not reward_trained:
        yield Note(
            "no-reward-training",
            "The signer declared that the model was not trained on a reward "
            "(--no-reward-training). Nothing checks that.",
        )
    scanned = any(j.item.kind == SCAN and j.item.standing != "untrusted" for j in judged)
    code = passport.manifest.code_files
    if code and not scanned and SCAN not in policy.required_kinds(reward_trained):
        yield Note(
            "code-unscanned",
            f"The policy requires no scan, and these files can run code: {some(code)}.",
        )
    if withheld := [one.item.file for one in judged if one.item.withheld]:
        yield Note(
            "withheld", f"Originals withheld, judged from their signed records: {some(withheld)}."
        )
    if passport.has_unchecked_timestamp:
        yield Note(
            "timestamp-unchecked",
            "The passport has a timestamp. Pass --tsa-root to check it and prove the time.",
        )
