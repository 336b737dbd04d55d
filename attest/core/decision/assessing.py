"""From a case and a policy to a decision, with every reason."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from attest.core.common.codes import Code, Reason, is_withdrawn
from attest.core.decision.case import ADAPTER_BASE, Case
from attest.core.decision.endorsements import standings_of
from attest.core.decision.judging import REUSED, STALE, UNBOUND, Judged, context_of, identify
from attest.core.decision.results import (
    ComponentItem,
    EndorsementItem,
    FindingItem,
    IncidentItem,
    Lineage,
    ModelSummary,
    Relative,
    Verification,
    noted,
)
from attest.core.decision.rules import RULES, Review
from attest.core.decision.systems import against_system, notes_on_system, required_kinds
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import CONTRADICTION, Baseline, Record
from attest.core.formats.endorsement import policy_label
from attest.core.inventory.inventory import Inventory
from attest.core.measure.baseline import INCOMPARABLE, REGRESSED, VANISHED
from attest.core.measure.size import TOO_SMALL

_FELL_SHORT = (REGRESSED.name, VANISHED.name, INCOMPARABLE.name)


OTHER_POLICY = Code(
    "sign-off-other-policy",
    "note",
    "A sign-off was given under another policy than the one that decided.",
    in_report="doubt",
    brief="a sign-off under another policy",
    rank=2,
)


@dataclass(frozen=True)
class Assessment:
    """A policy's reasons against a passport. A decision also needs its signer to be trusted."""

    judged: tuple[Judged, ...]
    endorsements: tuple[EndorsementItem, ...]
    incidents: tuple[IncidentItem, ...]
    findings: tuple[FindingItem, ...]
    reasons: tuple[Reason, ...]
    waived: tuple[Reason, ...]
    notes: tuple[Reason, ...]
    # One for each of the case's components.
    components: tuple["Assessment", ...]

    def without(self, codes: Container[str]) -> "Assessment":
        """The same, less the reasons with these codes, in its components too."""
        reasons = tuple(reason for reason in self.reasons if reason.code not in codes)
        components = tuple(component.without(codes) for component in self.components)
        return replace(self, reasons=reasons, components=components)


def assess(case: Case, policy: Policy, at: datetime) -> Assessment:
    """Judge each piece of evidence, and then apply every rule to the release."""
    baseline = None
    if isinstance(case.baseline, Case):
        baseline = as_baseline(case.baseline, case.inventory, policy, at)
    context = context_of(case, policy, baseline)
    standings = standings_of(case, context, at)
    review = Review(case, context, standings, at)
    of_rules = [reason for rule in RULES for reason in rule(review)]
    found = [r.about(judged.item.file) for judged, reasons in standings.evidence for r in reasons]
    found += [standings.waive(identify(r)) for r in of_rules if r.effect != "note"]
    notes = [*case.notes, *_of_the_copy(case), *(r for r in of_rules if r.effect == "note")]
    # A component's reasons join last, so that no waiver on the system can reach them.
    components = []
    for entry, part in case.parts:
        components.append(own := assess(part, policy.for_component(entry.name), at))
        found += against_system(entry.name, (*own.reasons, *own.waived))
        notes += notes_on_system(entry.name, own.notes)
    found = list(dict.fromkeys(found))
    return Assessment(
        judged=tuple(review.judged),
        endorsements=standings.endorsements,
        incidents=standings.incidents,
        findings=standings.findings,
        reasons=tuple(reason for reason in found if not reason.waived),
        waived=tuple(reason for reason in found if reason.waived),
        notes=tuple(notes),
        components=tuple(components),
    )


def decide(
    case: Case, policy: Policy, policy_digest: str, stage: str, at: datetime
) -> tuple[Verification, Assessment]:
    """Allow or deny a release whose signer the caller has found trusted."""
    protected = policy.stages.is_protected(stage)
    assessment, previous = assess(case, policy, at), case.baseline
    withdrawn = is_withdrawn(assessment.reasons)
    verification = Verification(
        **describe(case, assessment, [*_other_policies(assessment, policy_digest)]),
        decision="denied" if withdrawn or (protected and assessment.reasons) else "allowed",
        withdrawn=withdrawn,
        log=case.log,
        stage=stage.strip().lower(),
        protected=protected,
        weights_checked=case.weights_checked,
        at=at,
        policy_digest=policy_digest,
        required=required_kinds(case, policy),
        reasons=assessment.reasons,
        waived=assessment.waived,
        baseline=previous.passport.digest if isinstance(previous, Case) else previous,
        baseline_from=case.baseline_from,
        unjudged=sum(judged.item.unjudged for judged in assessment.judged if judged.item.counts),
        missing=tuple(sorted(case.inventory.absent)),
        changed=tuple(_changed(case)),
    )
    return verification, assessment


def _other_policies(assessment: Assessment, digest: str) -> Iterator[Reason]:
    for item in assessment.endorsements:
        if item.counts and (said := item.sign_off) and said.policy and said.policy != digest:
            text = f"{said.person} signed off under {policy_label(said.policy)}"
            yield OTHER_POLICY(f"{text}, and this decision is under {policy_label(digest)}.")


def describe(case: Case, assessment: Assessment, notes: Sequence[Reason] = ()) -> dict[str, Any]:
    """The fields of `Described`. `notes` go before those of the assessment."""
    passport, manifest = case.passport, case.passport.manifest
    return {
        "model_digest": passport.model_digest,
        "passport_digest": passport.digest,
        "release": passport.predicate.release,
        "model": ModelSummary(
            shape=manifest.shape,
            files=len(manifest.listed),
            bytes=manifest.size,
            code_files=len(case.inventory.code_files),
            exclusions=manifest.exclusions,
        ),
        "signer": passport.signer,
        "time": passport.time,
        "lineage": _lineage(case),
        "evidence": tuple(judged.item for judged in assessment.judged),
        "endorsements": assessment.endorsements,
        "incidents": assessment.incidents,
        "findings": assessment.findings,
        "dropped": passport.predicate.dropped,
        "training": case.training,
        "components": tuple(
            ComponentItem(
                **describe(part, own) | noted(()),
                **entry.model_dump(include={"name", "role"}),
                path=entry.path,
                reasons=own.reasons,
                waived=own.waived,
            )
            for (entry, part), own in zip(case.parts, assessment.components, strict=True)
        ),
        **noted([*notes, *assessment.notes]),
    }


def _changed(case: Case) -> Iterator[str]:
    yield from case.extent.changed if case.extent else ()
    for entry, part in case.parts:
        yield from (f"{entry.path or entry.name}/{name}" for name in _changed(part))


def _lineage(case: Case) -> Lineage | None:
    predicate, hashed = case.passport.predicate, {base.passport for base in case.bases}
    ancestors = [
        Relative(
            **dict(ancestor),
            checked=ancestor.passport in case.checked_parents,
            files_checked=ancestor.passport in hashed,
        )
        for ancestor in predicate.known_ancestors
    ]
    if not ancestors:
        return None
    checks = ancestors[0].model_dump(include={"checked", "files_checked"})
    return Lineage(parent=ancestors[0].passport, **checks, ancestors=tuple(ancestors))


def _of_the_copy(case: Case) -> Iterator[Reason]:
    """The notes on the model's files, without the one on an unchecked base if it was checked."""
    notes = case.extent.notes if case.extent else ()
    return (note for note in notes if not (case.bases and note.code == ADAPTER_BASE.name))


def as_baseline(previous: Case, model: Inventory, policy: Policy, at: datetime) -> Baseline:
    """An earlier release's evidence under today's policy, for comparing `model` with."""
    counted, offered, dropped = list[Record](), list[tuple[str, Record]](), set[str]()
    # Signing a release again lowers its bar only by taking a report back.
    for signed in (previous, *previous.signed_before):
        may_be_reused = signed is previous or bool(model.differs_from(signed.inventory))
        for piece, reasons in standings_of(signed, context_of(signed, policy), at).evidence:
            item = piece.item
            if item.binding == "mismatch" or item.canonical_sha256 in dropped:
                continue
            if item.counts and not item.phase and _sets_a_bar(reasons):
                counted.append(piece.record)
            if may_be_reused:
                offered.append((item.sha256, piece.record))
        dropped.update(report.record for report in signed.passport.predicate.dropped)
    return Baseline(
        counted=counted, offered=offered, changed=model.differs_from(previous.inventory)
    )


def keeps_the_bar(case: Case, policy: Policy, at: datetime) -> bool:
    """Whether a release can take its baseline's place: it held up against it, or was excused."""
    reasons = _on_compared_results(case, policy, at)
    return not any(reason.code in _FELL_SHORT for reason in reasons) and _sets_a_bar(reasons)


def was_fit_to_release(case: Case, policy: Policy) -> bool:
    """Whether the results that get compared passed when it was signed, unlike a failed attempt."""
    return not _on_compared_results(case, policy, case.passport.time.claimed)


def shortfall(case: Case, policy: Policy, at: datetime) -> tuple[bool, bool]:
    """Whether a release falls short of its baseline, and whether it does but for a waiver."""
    assessment, codes = assess(case, policy, at), (*_FELL_SHORT, REUSED.name)
    return (
        any(reason.code in codes for reason in assessment.reasons),
        any(reason.code in codes for reason in assessment.waived),
    )


def _on_compared_results(case: Case, policy: Policy, at: datetime) -> list[Reason]:
    assessment, compared = assess(case, policy, at), policy.compared_kinds
    records = {one.item.canonical_sha256 for one in assessment.judged if one.item.kind in compared}
    return [one for one in assessment.reasons if one.evidence in records or one.code in _FELL_SHORT]


def _sets_a_bar(reasons: Sequence[Reason]) -> bool:
    """Whether the baseline's result can be compared with, despite these reasons against it.

    An old, unbound, small or poor result can. A partial or made-up one cannot.
    """
    return all(
        reason.waived
        or reason.code in (STALE.name, UNBOUND.name, *TOO_SMALL)
        or (reason.effect == "fail" and reason.code != CONTRADICTION.name)
        for reason in reasons
    )
