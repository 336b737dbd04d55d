"""What a reader learns first: whose account this is, how complete it is, and how long it holds."""

from datetime import UTC, datetime, time

from attest.core.common.base import Frozen, Time
from attest.core.common.text import plural, shorten
from attest.core.decision.results import Verification
from attest.core.formats.identity import Signer
from attest.passports.audit import Audit
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import by_reference

OWN_ACCOUNT = "This is the provider's own account, not an independent audit."
_NAME_LENGTH = 60


def account(result: Verification, sealer: Signer | None) -> str:
    """Who stands behind the report. `sealer` is the key that seals it, as the policy knows it."""
    if sealer is None or sealer.is_same_as(result.signer) or "release" in sealer.roles:
        return OWN_ACCOUNT
    if sealer.name:
        return (
            f"{shorten(sealer.name, _NAME_LENGTH)}, not the provider, made and sealed this report."
        )
    return (
        f"A different signer sealed this report. They are known only as {sealer.label}, and may "
        "not be independent."
    )


def completeness(findings: Findings) -> str:
    """How many points of the technical file are reviewed, unreviewed and blank."""
    states = [point.state for annex in findings.annexes for point in annex.points]
    if not states:
        if findings.annexes[0].applicability.state == "undetermined":
            return "Not known: the provider has not said which rules apply to the model."
        return "The provider declares that the AI Act asks for none. Nobody checked that."
    points = plural(len(states), "point")
    if set(states) == {"reviewed"}:
        return f"Each of its {points} has a document that a named person has reviewed."
    blank, unreviewed = states.count("blank"), states.count("unreviewed")
    return (
        f"Incomplete. Of its {points}: {blank} blank, {unreviewed} not reviewed, "
        f"{len(states) - blank - unreviewed} reviewed."
    )


class RunsOut(Frozen):
    """The first waiver, evidence or period of an incident that runs out, and when it does."""

    at: Time
    text: str


def runs_out(audited: Audit) -> RunsOut | None:
    """What runs out first, in the release or in any component. None if nothing does."""
    ends = []
    for name, part in audited.tree():
        whose = f" of the part {shorten(name, _NAME_LENGTH)}" * bool(name)
        for ref, piece in by_reference(part.judged).items():
            if piece.good_until and piece.item.counts:
                ends.append((piece.good_until, f"evidence{whose or ' ' + ref} grows too old"))
        for endorsement in part.result.endorsements:
            if endorsement.waiver and endorsement.counts:
                ends.append((endorsement.waiver.expires, f"a waiver{whose} ends"))
        incidents = (incident for incident in part.result.incidents if incident.verified)
        owed = (deadline for incident in incidents for deadline in incident.deadlines)
        for deadline in (one for one in owed if not (one.met_at or one.overdue)):
            at = datetime.combine(deadline.due, time(), UTC)
            ends.append((at, f"a report on a serious incident{whose} is due"))
    if not ends:
        return None
    at, what = min(ends)
    return RunsOut(at=at, text=f"On {at:%Y-%m-%d}, {what}. Check the release again by then.")
