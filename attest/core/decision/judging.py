"""One piece of evidence under a policy: its kind's rules, and those that hold for every kind."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from attest.core.common.base import sha256
from attest.core.common.codes import CODES, Code, Reason
from attest.core.common.packages import Package
from attest.core.common.spellings import plain
from attest.core.common.text import some
from attest.core.decision.binding import NOT_ON_SYSTEM, Binding, bind
from attest.core.decision.case import Case
from attest.core.decision.datasets import data_reasons, declared_for
from attest.core.decision.model_names import names_of
from attest.core.decision.results import Item
from attest.core.decision.runs import OF_BEHAVIOUR
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import STAND_IN, Baseline, Context, Evidence, Judgement, Record
from attest.core.formats.datasets import Declared
from attest.core.formats.passport import Endorsement, Passport
from attest.core.formats.release import Offer
from attest.core.measure.paired import PairedChange

UNBOUND = Code(
    "evidence-not-bound",
    "inconclusive",
    "The policy demands digest binding for this kind, and the evidence names no weights.",
    "Run the tool under `attest run MODEL --out DIR -- COMMAND`, and give DIR as evidence.",
)
ONLY_STATED = Code(
    "evidence-not-recomputed",
    "inconclusive",
    "The policy's require_recomputed names this kind, and the judged figures are only stated.",
    "Give the single items: a file of predictions, or the tool's whole log with its samples. Judge "
    "a metric that attest can work out from them.",
)
STALE = Code(
    "evidence-stale",
    "inconclusive",
    "The evidence is older than the policy's max_age_days.",
    "Produce it again and add it with `attest endorse --evidence FILE --supersedes DIGEST`.",
)
UNDATED = Code(
    "evidence-undated",
    "warning",
    "The report has no date, so its age counts from when it was signed. It may be older.",
    "Use a report that records when it ran.",
)
REUSED = Code(
    "baseline-report-reused",
    "inconclusive",
    "The baseline's own report, or a copy of its figures, is offered for other weights.",
    "Measure these weights under `attest run MODEL --out DIR -- COMMAND`, and give DIR as "
    "evidence. A run that is bound in this way may give equal figures.",
)
BEFORE_MITIGATION = Code(
    "before-mitigation",
    "warning",
    "A result from before mitigation meets no requirement.",
    "Offer the same test from after mitigation.",
    voids=True,
)


@dataclass(frozen=True)
class Judged:
    """A piece of evidence with its result."""

    item: Item
    record: Record
    # Whether it would satisfy `require` if nothing stood against it.
    sufficient: bool
    # The warning that says why it vouches for nothing.
    void: Reason | None = None
    # It is about weights of this release that the copy does not hold.
    for_other_variant: bool = False
    packages: Sequence[Package] = ()
    # In a test of a systemic risk, the figures that the policy's limits are for.
    limited: Collection[str] = ()
    # When it grows older than the policy allows, if it ever does.
    good_until: datetime | None = None

    def changed(self, **changes: object) -> "Judged":
        """A copy with these fields of its item replaced."""
        return replace(self, item=self.item.model_copy(update=changes))


def identify(reason: Reason, evidence: str | None = None) -> Reason:
    """Tie a reason to its record, and give it the name by which it can be waived."""
    name = None
    if CODES[reason.code].can_be_waived:
        name = f"{reason.code}:{sha256(f'{evidence} {reason.subject}'.encode())[:10]}"
    return reason.model_copy(update={"evidence": evidence, "waiver_id": name})


def context_of(case: Case, policy: Policy, baseline: Baseline | None = None) -> Context:
    """What the rules on a passport's evidence may look at."""
    passport = case.passport
    held = {piece.entry.original for piece in passport.trusted_evidence() if piece.run}
    return Context(
        policy,
        case.inventory,
        case.embedded,
        baseline=baseline,
        release=passport.predicate.release,
        held=held | {dropped.original for dropped in passport.predicate.dropped},
    )


def judge(
    evidence: Evidence, context: Context, at: datetime, signed: datetime | None = None
) -> Judged:
    """Judge one piece. `signed` is when it was signed, the latest that it can have been made."""
    entry, policy = evidence.entry, context.policy
    record = evidence.record.on(declared_for(entry, context.release))
    record = record.for_risks(policy) if entry.risks else record
    limited = record.limited(policy) if entry.risks else ()
    if is_earlier := entry.is_before_mitigation:
        # It has to be whole and to agree with itself. All else is asked of the later result.
        policy = Policy(accept_backends=policy.accept_backends)
        context = replace(context, policy=policy, baseline=None)
    binding = bind(evidence, context.inventory, names_of(context.release))
    judgement = record.judge(replace(context, signed=signed, samples=entry.samples))
    reasons = [*binding.reasons, *judgement.reasons, *data_reasons(entry, record, context.release)]
    if record.sample and not policy.accepts_backend("sample"):
        reasons.append(STAND_IN("It is sample data, which is the stand-in 'sample'.", "sample"))
    reasons += _reuse(evidence, binding, context)
    is_declared = binding.status == "declared" or binding.witness == "signer"
    if is_declared and record.kind in policy.require_digest:
        reasons.append(UNBOUND("Only the signer says that it concerns this model."))
    elif is_declared and _would_meet_a_limit_on_a_system(record, judgement, context):
        reasons.append(NOT_ON_SYSTEM("Nothing shows that it was measured on the whole system."))
    is_recomputed = judgement.recomputed or entry.recomputed
    if not is_recomputed and policy.wants_recomputed(record.kind):
        reasons.append(ONLY_STATED("Its figures are the report's word, and were not recomputed."))
    # A run dates a report that it tied, if the report has no date of its own.
    run, tying = evidence.run, evidence.tied_by
    created = record.created or (tying.ended if tying else None)
    of_age, good_until = _age(record, created, policy.max_age_days, at, signed)
    reasons += of_age
    judgement = replace(judgement, reasons=reasons)
    if is_earlier:
        summary = f"before mitigation: {judgement.summary.removesuffix('; no threshold applies')}"
        facts = {**judgement.facts, "unjudged": 0}
        judgement = replace(judgement, summary=summary, facts=facts, unopposed="recorded")

    earlier = dict(context.baseline.offered) if context.baseline and entry.paired else {}
    item = Item(
        **{field: getattr(entry, field) for field in Offer.model_fields if field != "phase"},
        phase=entry.phase if is_earlier else None,
        file=entry.file,
        rows=entry.rows,
        paired=tuple(PairedChange.of(one) for one in entry.paired if one.baseline in earlier),
        kind=record.kind,
        producer=record.producer,
        producer_version=record.producer_version,
        verdict=judgement.verdict,
        summary=judgement.summary,
        reasons=tuple(identify(r, entry.record) for r in reasons if r.effect != "warning"),
        warnings=tuple(reason for reason in reasons if reason.effect == "warning"),
        facts={},
        sha256=entry.original,
        canonical_sha256=entry.record,
        binding=binding.status,
        basis="recomputed" if is_recomputed else "stated",
        run=run.summary(entry.attempt) if run else None,
        model=record.named_model,
        sample=record.sample,
        created=created,
        stale=any(reason.code == STALE.name for reason in reasons),
        withheld=evidence.withheld,
        private=entry.private,
    )
    # Validating the facts of a long table would take as long as judging it, and copy them.
    item = item.model_copy(update={"facts": dict(judgement.facts)})
    enough = judgement.unopposed == "pass" or judgement.tracked or not record.measures
    void = BEFORE_MITIGATION() if is_earlier else judgement.void
    listed = [Package(*package) for package in entry.packages]
    is_for_other = binding.is_for_other_variant
    return Judged(
        item, record, enough and not void, void, is_for_other, listed, limited, good_until
    )


def _would_meet_a_limit_on_a_system(record: Record, judgement: Judgement, context: Context) -> bool:
    is_system = context.inventory is not None and context.inventory.manifest.is_system
    is_judged = judgement.unopposed == "pass" or judgement.tracked
    return is_system and is_judged and record.kind in OF_BEHAVIOUR


def _age(
    record: Record,
    created: datetime | None,
    ages: Mapping[str, int],
    at: datetime,
    signed: datetime | None,
) -> tuple[list[Reason], datetime | None]:
    """What its age gives against it, and when it will grow too old if it has not yet."""
    days = ages.get(record.kind, ages.get("default") if record.measures and record.ages else None)
    if days is None:
        return [], None
    made = min(filter(None, (created, signed)), default=None)
    if made is not None and at - made > timedelta(days=days):
        return [STALE(f"It dates from {made:%Y-%m-%d}, over the limit of {days:,} days.")], None
    until = made + timedelta(days=days) if made and days < (date.max - made.date()).days else None
    return [] if created else [UNDATED("The report does not say when it was made.")], until


def _reuse(evidence: Evidence, binding: Binding, context: Context) -> list[Reason]:
    """The reason against a report that was made for the baseline, if the weights have changed."""
    baseline, model, record = context.baseline, context.inventory, evidence.record
    # If a report names digests, `bind` has already decided which weights it is about.
    if not (baseline and model and baseline.changed) or binding.witness == "report":
        return []
    original, bound = evidence.entry.original, binding.witness == "run"
    figures = _values(record)
    for earlier_original, earlier in baseline.offered:
        if earlier.kind != record.kind:
            continue
        same = earlier_original == original or earlier.on(Declared()) == record
        same_time = record.created is not None and record.created == earlier.created
        if record.per_file:
            # All clean scans read alike. So an equal one counts as a copy only if it has the same
            # time, or if a file that can run code has changed.
            mattered = not set(baseline.changed).isdisjoint(model.code_files)
            copied = same and (same_time or (mattered and not bound))
        else:
            # Copying a report under `attest run` binds it, but leaves its date.
            alike = bool(figures) and (same or figures <= _values(earlier))
            copied = alike and (same_time or not bound)
        if copied:
            what = "It is the baseline's report" if same else "Its figures are the baseline's"
            return [REUSED(f"{what}, but the model differs in {some(baseline.changed, 3)}.")]
    return []


def _values(record: Record) -> set[tuple[str, float]]:
    return {(plain(figure.name), figure.value) for figure in record.figures()}


def judge_signed(
    evidence: Evidence, by: Passport | Endorsement, context: Context, at: datetime
) -> Judged:
    """Judge a piece that was signed, and mark it if its signer may not supply that kind."""
    judged = judge(evidence, context, at, min(by.time.claimed, by.time.proven or by.time.claimed))
    permitted = context.policy.may_supply(evidence.record.kind, by.signer.name)
    return judged if permitted else judged.changed(standing="not-permitted")


def vouched(kind: str, judged: Sequence[Judged]) -> bool:
    """Whether a kind has passing evidence, or failing evidence whose own reasons already deny."""
    return any(
        (piece.item.standing == "counted" and piece.item.reasons)
        or (piece.item.counts and piece.sufficient)
        for piece in judged
        if piece.item.kind == kind and not piece.item.phase
    )
