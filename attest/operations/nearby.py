"""Other passports of the same weights: the bad news that they hold and this one lacks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from attest.authentic.trusted import Trust
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import AttestError
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.decision.findings import finding_reasons
from attest.core.decision.history import WEIGHTS_WITHDRAWN, withdrawals
from attest.core.decision.incidents import incident_reasons
from attest.core.evidence.policy import Policy
from attest.core.evidence.registry import is_own_scan
from attest.core.formats.passport import Endorsement
from attest.core.formats.statement import Dropped, EvidenceEntry
from attest.core.inventory.inventory import Inventory
from attest.passports.components import Place
from attest.passports.locating import as_passport, passports_near
from attest.passports.opening import open_case, with_embedded
from attest.sources.source import Source

REFUSAL_ELSEWHERE = Code(
    "refusal-elsewhere",
    "deny",
    "A trusted signer refused these weights in another passport, nearby or in the log.",
    "Answer the refusal. Its signer ends it with `attest endorse --passport PATH --lift DIGEST`.",
    waivable=False,
)
FAILURE_ELSEWHERE = Code(
    "failure-elsewhere",
    "deny",
    "Another passport of these weights holds a trusted signer's failing report, which this one "
    "lacks.",
    "Fix what failed, or have this reason waived.",
)
UNSETTLED_ELSEWHERE = Code(
    "unsettled-elsewhere",
    "deny",
    "Another passport of these weights has an incident or a finding that denies, and this one "
    "lacks it.",
    "Settle it there: give `attest incident` or `attest finding` that passport's PDF or folder as "
    "--passport, and publish the result. Or have this reason waived.",
)
INCIDENT_ELSEWHERE = Code(
    "incident-elsewhere",
    "note",
    "Another passport of these weights has a resolved incident, which this one lacks.",
    "Read about the incident that another passport of these weights records.",
    in_report="adverse",
)
_ANOTHER = "Another passport of these weights"
_MOST_PASSPORTS = 20


def open_nearby(place: Place, trust: Trust) -> list[tuple[Source, Case]]:
    """The other passports near a release or one of its components, the newest first."""
    found: dict[str, tuple[Source, Case]] = {}
    for here in place.tree():
        for source in reversed(passports_near(here.model, here.passport)[-_MOST_PASSPORTS:]):
            # None of these is the passport being verified, so a fault in one is no error.
            with suppress(AttestError):
                if source.label not in found:
                    other = open_case(as_passport(source), trust.check, trust.check, True)
                    found[source.label] = source, other
    return list(found.values())


def of_same_weights(
    model: Inventory, others: Sequence[tuple[Source, Case]]
) -> list[tuple[Source, Case]]:
    """Those of these passports, and of the ones that they carry, that are for these weights."""
    carried = ((source, part) for source, other in others for part in other.tree())
    return [(source, other) for source, other in carried if model.shares_weights(other.inventory)]


def adverse_elsewhere(
    case: Case, others: Sequence[tuple[Source, Case]], trust: Trust, policy: Policy, at: datetime
) -> Iterator[Reason]:
    """Trusted refusals and failures of these weights, which another passport has and this lacks."""
    passport = case.passport
    reports: list[EvidenceEntry | Dropped] = [
        *(piece.entry for piece in passport.trusted_evidence() if _is_judged(piece.entry)),
        *passport.predicate.dropped,
    ]
    known = {digest for report in reports for digest in (report.record, report.original)}
    known.update(said.digest for said in passport.endorsements if _is_heard(said))
    rescanned = any(is_own_scan(case.evidence(piece).record) for piece in passport.evidence)
    # The newest comes first, since it may have settled what an older one holds.
    for place, other in others:
        assessment = assess(with_embedded(other, trust), policy, at)
        for item in assessment.endorsements:
            if item.counts and item.refusal and item.digest not in known:
                text = f"{item.signer.label} refused these weights: {item.refusal.reason}"
                remedy = REFUSAL_ELSEWHERE.remedy.replace("DIGEST", item.digest[:12])
                yield REFUSAL_ELSEWHERE(text, item.digest, remedy).about(_ANOTHER, place.label)
        threads = (*incident_reasons(assessment.incidents), *finding_reasons(assessment.findings))
        for reason in threads:
            if reason.subject.partition(" ")[0] not in known:  # Each opens with its thread's id.
                code = UNSETTLED_ELSEWHERE if reason.effect == "deny" else INCIDENT_ELSEWHERE
                yield code(reason.message, reason.subject).about(_ANOTHER, place.label)
        for item, how in withdrawals(assessment.endorsements):
            if item.digest not in known:
                yield WEIGHTS_WITHDRAWN(f"These weights were withdrawn {how}", item.digest)
        known.update(item.digest for item in assessment.endorsements if item.counts)
        if other.passport.signer.roles:  # A stranger's passport settles nothing.
            known.update(said.digest for said in other.passport.endorsements if _is_heard(said))
            known.update(dropped.record for dropped in other.passport.predicate.dropped)
        for judged in assessment.judged:
            piece, record = judged.item, judged.item.canonical_sha256
            trusted = (
                piece.standing != "untrusted"
                if piece.endorsement
                else other.passport.signer.is_heard
            )
            replaced = rescanned and not piece.endorsement and is_own_scan(judged.record)
            if (
                known & {record, piece.sha256}
                or not trusted
                or replaced
                or piece.binding == "mismatch"
            ):
                continue
            failures = (
                r for r in assessment.reasons if r.evidence == record and r.effect == "fail"
            )
            if failure := next(failures, None):
                known.add(record)
                text = f"It holds a failing {judged.item.kind} report, {failure.message}"
                yield FAILURE_ELSEWHERE(text, record).about(_ANOTHER, place.label)


def _is_judged(entry: EvidenceEntry) -> bool:
    """Whether it is offered in a way that lets it fail. Another label does not own up to it."""
    return entry.kind != "document" and not entry.is_before_mitigation


def _is_heard(endorsement: Endorsement) -> bool:
    """Whether a copy of an endorsement has a say. One with a spoilt signature settles nothing."""
    return endorsement.signer.is_heard or bool(
        endorsement.carried and endorsement.carried.by_releaser
    )
