"""What retests mean for the evidence that they retest, which depends on who signed each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from attest.core.common.codes import Code
from attest.core.decision.judging import Judged
from attest.core.evidence.record import UnknownRecord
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


def _retest_in(judged: Judged) -> "Retest | None":
    """Its record, if that is a retest which this release can read. Nothing else loads the kind."""
    is_retest = judged.record.kind == "retest" and not isinstance(judged.record, UnknownRecord)
    return cast("Retest", judged.record) if is_retest else None


def weigh_retest(judged: Judged, signer: Signer, passport: Passport) -> Judged:
    """Keep a retest from vouching if its signer released the model, or signed the items."""
    if (retest := _retest_in(judged)) is None or judged.item.standing == "untrusted":
        return judged
    suppliers = (
        later.signer
        for later in passport.endorsements
        if any(piece.entry.original == retest.original for piece in later.evidence)
    )
    if not any(map(signer.is_same_as, (passport.signer, *suppliers))):
        return judged
    return judged.changed(standing="not-permitted", warnings=(*judged.item.warnings, OWN_RETEST()))


def with_retests(everything: Sequence[Judged], passport: Passport) -> list[Judged]:
    """Weigh each retest, and mark the evidence that one bears out and none disputes."""
    signers = {later.digest: later.signer for later in passport.endorsements}
    weighed = [
        weigh_retest(judged, signers.get(judged.item.endorsement or "", passport.signer), passport)
        for judged in everything
    ]
    confirmed, disputed = set(), set()
    for judged in weighed:
        if (retest := _retest_in(judged)) and judged.item.standing != "untrusted":
            if judged.item.verdict == "fail":
                disputed.add(retest.original)
            elif judged.item.counts and judged.item.verdict == "pass":
                confirmed.add((retest.retests, retest.original))
    # Items that are right say nothing of a figure that was not worked out from them.
    return [
        judged.changed(basis="retested")
        if (judged.item.canonical_sha256, judged.item.sha256) in confirmed
        and judged.item.sha256 not in disputed
        and judged.item.basis == "recomputed"
        else judged
        for judged in weighed
    ]
