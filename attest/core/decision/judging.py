"""One piece of evidence under a policy: its kind's rules, then binding and age."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from attest.core.common.base import sha256
from attest.core.common.codes import CODES, Code, Reason
from attest.core.decision.ages import age
from attest.core.decision.passport import Endorsement, Evidence, Passport
from attest.core.decision.results import EndorsementItem, Item
from attest.core.evidence.baseline import reuse
from attest.core.evidence.binding import bind
from attest.core.evidence.other_variant import bind_to_part
from attest.core.evidence.record import STAND_IN, Context, Record
from attest.core.formats.release import Offer

UNBOUND = Code(
    "evidence-not-bound",
    "inconclusive",
    "The policy demands digest binding for this kind, and the evidence names no weights.",
    "Run the tool under `attest run MODEL --out DIR -- COMMAND`, and give DIR as evidence.",
)


@dataclass(frozen=True)
class Judged:
    item: Item
    record: Record
    # Whether it would satisfy `require` if nothing stood against it.
    sufficient: bool
    lacks: Reason | None = None
    # It is about weights of this release that the copy does not hold.
    for_other_variant: bool = False

    def changed(self, **changes: object) -> "Judged":
        return replace(self, item=self.item.model_copy(update=changes))


@dataclass(frozen=True)
class Standings:
    """A passport's evidence, each piece with the reasons that still apply to it."""

    evidence: Sequence[tuple[Judged, Sequence[Reason]]]
    endorsements: tuple[EndorsementItem, ...] = ()
    approvers: Sequence[str] = ()
    waive: Callable[[Reason], Reason] = lambda reason: reason


def identify(reason: Reason, evidence: str | None = None) -> Reason:
    """Tie a reason to its record, and give it the name by which it can be waived."""
    name = None
    if CODES[reason.code].can_be_waived:
        name = f"{reason.code}:{sha256(f'{evidence} {reason.subject}'.encode())[:10]}"
    return reason.model_copy(update={"evidence": evidence, "waiver_id": name})


def judge(
    evidence: Evidence, context: Context, at: datetime, signed: datetime | None = None
) -> Judged:
    """`signed` is when the evidence was signed, which is the latest it can have been made."""
    entry, record = evidence.entry, evidence.record
    judgement = record.judge(replace(context, signed=signed))
    binding, doubt = bind(record, context.manifest, evidence.run)
    tied, elsewhere = binding, None
    if context.manifest and context.manifest.absent and binding != "mismatch":
        binding, elsewhere = bind_to_part(record, context.manifest, evidence.run, binding)
        judgement = replace(judgement, lacks=elsewhere or judgement.lacks)
    reasons = [*filter(None, (doubt, *judgement.reasons, judgement.lacks))]
    if record.sample and not context.policy.accepts_backend("sample"):
        reasons.append(STAND_IN("It is sample data, which is the stand-in 'sample'.", "sample"))
    if context.baseline and context.manifest:
        bound = tied == "digest"
        reasons += reuse(context.baseline, record, entry.original, bound, context.manifest)
    if "declared" in (tied, binding) and record.kind in context.policy.require_digest:
        reasons.append(UNBOUND("Only the signer says that it concerns this model."))
    stale = False
    if context.policy.max_age_days:
        aged = age(record, context.policy.max_age_days, at, signed)
        reasons, stale = reasons + aged, any(one.effect != "warning" for one in aged)

    item = Item(
        **{field: getattr(entry, field) for field in Offer.model_fields},
        file=entry.file,
        kind=record.kind,
        producer=record.producer,
        producer_version=record.producer_version,
        verdict=replace(judgement, reasons=reasons).verdict,
        summary=judgement.summary,
        reasons=tuple(identify(r, entry.record) for r in reasons if r.effect != "warning"),
        warnings=tuple(reason for reason in reasons if reason.effect == "warning"),
        facts=dict(judgement.facts),
        sha256=entry.original,
        canonical_sha256=entry.record,
        binding=binding,
        run=evidence.run.summary() if evidence.run else None,
        model=record.named_model,
        sample=record.sample,
        created=record.created,
        stale=stale,
        withheld=evidence.withheld,
    )
    enough = judgement.unopposed == "pass" or judgement.tracked or not record.measures
    return Judged(item, record, enough and not judgement.lacks, judgement.lacks, bool(elsewhere))


def judge_signed(
    evidence: Evidence, by: Passport | Endorsement, context: Context, at: datetime
) -> Judged:
    judged = judge(evidence, context, at, min(by.time.claimed, by.time.proven or by.time.claimed))
    permitted = context.policy.may_supply(evidence.record.kind, by.signer.name)
    return judged if permitted else judged.changed(standing="not-permitted")


def vouched(kind: str, judged: Sequence[Judged]) -> bool:
    """Whether a kind has passing evidence, or some that denies with better reasons than a lack."""
    return any(
        (item.standing == "counted" and item.reasons)
        or (item.standing in ("counted", "waived") and one.sufficient)
        for one in judged
        if (item := one.item).kind == kind
    )
