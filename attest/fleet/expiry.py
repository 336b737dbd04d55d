"""What will expire in a passport, found by judging it again on later dates."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta

from attest.core.common.codes import Reason
from attest.core.common.text import utc
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.evidence.policy import Policy
from attest.fleet.results import Answer

# A time at which no waiver had expired and no evidence was old.
_LONG_AGO = datetime(1, 1, 1, tzinfo=UTC)


def expiring(case: Case, policy: Policy, at: datetime, until: datetime) -> Answer:
    """Whether a waiver or a piece of evidence runs out by `until`, and when the first does.

    A waiver that was renewed, or evidence that was replaced, does not count.
    """
    timeless = set(map(_key, assess(case, policy, _LONG_AGO).reasons))

    def lapsed(moment: datetime) -> list[Reason]:
        return [
            reason
            for reason in assess(case, policy, moment).reasons
            if _key(reason) not in timeless
        ]

    if reasons := lapsed(until):
        when, overdue = None, set(map(_key, lapsed(at)))
        if not overdue:
            start = at.replace(microsecond=0)
            seconds = range(int((until - start).total_seconds()))
            first = bisect_left(
                seconds, True, key=lambda second: bool(lapsed(start + timedelta(0, second)))
            )
            when = start + timedelta(seconds=first)
        details = tuple(reason.message for reason in reasons)
        return Answer(filter="expiring", match="yes", details=details, when=when)

    doubts = tuple(
        f"a waiver that ends {utc(waiver.expires)} is by a signer who may not waive here"
        for release in case.tree()
        for endorsement in release.passport.endorsements
        if (waiver := endorsement.predicate.waiver)
        and waiver.expires <= until
        and "waiver" not in endorsement.signer.roles
    )
    return Answer(filter="expiring", match="unknown" if doubts else "no", details=doubts)


def _key(reason: Reason) -> tuple[str | None, ...]:
    return reason.code, reason.evidence, reason.subject, reason.component
