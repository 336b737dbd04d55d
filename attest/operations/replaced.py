"""Other passports of the same weights: what they hold that this one leaves out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from attest.authentic.trusted import Trust
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import AttestError
from attest.core.common.text import plural
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.evidence.policy import Policy
from attest.core.formats.passport import Passport
from attest.passports.locating import as_passport
from attest.passports.opening import open_case, read_exactly
from attest.sources.source import Source

REFUSAL_ELSEWHERE = Code(
    "refusal-elsewhere",
    "note",
    "A trusted approver refused these weights in another passport.",
    "Settle the refusal in the other passport with its approver (section 1).",
    in_report="adverse",
    rank=1,
)
FAILURE_ELSEWHERE = Code(
    "failure-elsewhere",
    "note",
    "Another passport of these weights holds a trusted signer's failing report, which this one "
    "lacks.",
    "Resolve the failure in the other passport, and test again (section 1).",
    in_report="adverse",
    rank=2,
)
EVIDENCE_DROPPED = Code(
    "evidence-dropped",
    "note",
    "The passport that `--force` replaces has evidence, sign-offs, waivers or a parent that the "
    "new one lacks.",
)
_MOST_REPLACED = 20


def adverse_elsewhere(
    case: Case, places: Sequence[Source], trust: Trust, policy: Policy, at: datetime
) -> Iterator[Reason]:
    """Trusted evidence against these weights, which another passport has and this one lacks."""
    passport = case.passport
    known = {piece.entry.record for piece in passport.all_evidence()}
    known.update(endorsement.digest for endorsement in passport.endorsements)
    for place in places[-_MOST_REPLACED:]:
        try:
            earlier = open_case(as_passport(place), trust.check, trust.check, allow_withheld=True)
        except AttestError:
            continue  # This is not the passport being verified, so a fault in it is no error.
        other = earlier.passport
        if case.inventory.differs_from(earlier.inventory):
            continue
        elsewhere = f"is in {place.label}, not in this passport, so it does not count here."
        for endorsement in other.endorsements:
            refusal, refuser = endorsement.predicate.refusal, endorsement.signer
            if refusal and "approver" in refuser.roles and endorsement.digest not in known:
                known.add(endorsement.digest)
                text = f"{refuser.label} refused these weights: {refusal.reason}"
                yield REFUSAL_ELSEWHERE(f"{text} That refusal {elsewhere}", placeless=text)
        signers = {endorsement.digest: endorsement.signer for endorsement in other.endorsements}
        for item in (judged.item for judged in assess(earlier, policy, at).judged):
            adverse = any(reason.effect == "fail" and not reason.waived for reason in item.reasons)
            signer = signers.get(item.endorsement or "")
            if adverse and signer and signer.roles and item.canonical_sha256 not in known:
                known.add(item.canonical_sha256)
                text = (
                    f"{signer.label} endorsed these weights with a failing {item.kind} report, "
                    f"{item.file}: {item.reasons[0].message}"
                )
                yield FAILURE_ELSEWHERE(f"{text} That endorsement {elsewhere}", placeless=text)


def dropped_by_replacing(target: Path, draft: Passport, policy: Policy) -> Iterator[Reason]:
    """What the passport at `target` holds, and the one that is about to replace it does not."""
    try:
        case = read_exactly(target)
    except AttestError:
        return
    earlier = case.passport
    kept = {piece.entry.record for piece in draft.evidence}
    rescanned = {(piece.entry.kind, piece.entry.file) for piece in draft.evidence}
    for item in (judged.item for judged in assess(case, policy, draft.time.claimed).judged):
        if item.canonical_sha256 not in kept:
            origin = "an endorsement's" if item.endorsement else "the earlier passport's"
            text = f"Dropping {origin} {item.kind} evidence {item.file} ({item.verdict})"
            fresh = (item.kind, item.file) in rescanned
            yield EVIDENCE_DROPPED(text + (", for a new one of that name." if fresh else "."))
    if earlier.predicate.parent and not draft.predicate.parent:
        text = f"Dropping the link to the parent {earlier.predicate.parent}; --parent keeps it."
        yield EVIDENCE_DROPPED(text)
    carried = Counter[str](endorsement.predicate.carries for endorsement in earlier.endorsements)
    kinds = ("sign-off", "refusal", "waiver")
    if others := [plural(carried[kind], kind) for kind in kinds if carried[kind]]:
        yield EVIDENCE_DROPPED(f"Dropping {' and '.join(others)} of the earlier passport.")
