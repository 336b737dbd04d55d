"""What retests mean for the evidence that they retest, which depends on who signed each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from attest.core.common.codes import Code
from attest.core.decision.judging import Judged
from attest.core.formats.identity import Signer
from attest.core.formats.passport import Passport

if TYPE_CHECKING:
    from attest.core.evidence.kinds.retest import Retest

OWN_RETEST = Code(
    "retest-not-independent",
    "warning",
    "The retest is signed by the releaser, or by whoever signed the items, so it can only deny.",
    "Have someone else draw the items, run them and endorse the retest with their own key.",
)


def is_interested(signer: Signer, original: str, passport: Passport) -> bool:
    """Whether a signer released the model, or signed the items that have this digest."""
    suppliers = (
        later.signer
        for later in passport.endorsements
        for piece in later.evidence
        if piece.entry.original == original and piece.entry.kind != "retest"
    )
    return any(map(signer.is_same_as, (passport.signer, *suppliers)))


def with_retests(everything: Sequence[Judged], passport: Passport) -> list[Judged]:
    """Set aside the retests that are nobody else's, and mark the evidence that others bear out."""
    signers = {later.digest: later.signer for later in passport.endorsements}
    weighed, confirmed, disputed = [], set(), set()
    for judged in everything:
        item = judged.item
        if judged.record.kind == "retest" and judged.record.version and item.standing != "untrusted":
            retest = cast("Retest", judged.record)
            signer = signers.get(item.endorsement or "", passport.signer)
            if item.verdict == "fail":
                disputed.add(retest.original)
            if is_interested(signer, retest.original, passport):
                warnings = (*item.warnings, OWN_RETEST())
                weighed.append(judged.changed(standing="not-permitted", warnings=warnings))
                continue
            if item.counts and item.verdict == "pass":
                confirmed.add((retest.retests, retest.original))
        weighed.append(judged)
    # Items that are right say nothing of a figure that was not worked out from them.
    return [
        judged.changed(basis="retested")
        if (judged.item.canonical_sha256, judged.item.sha256) in confirmed
        and judged.item.sha256 not in disputed
        and judged.item.basis == "recomputed"
        else judged
        for judged in weighed
    ]
