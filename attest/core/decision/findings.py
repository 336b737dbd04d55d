"""Findings: points that someone raised about a release, and whether they are settled."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.decision.results import EndorsementItem, FindingItem
from attest.core.formats.identity import Signer

FINDING_OPEN = Code(
    "finding-open",
    "deny",
    "A signer whom you trust has raised a finding, and has not closed it.",
    "Reply with `attest finding answer`. Only whoever raised it can end it, with `attest finding "
    "close`. Until then, have this reason waived.",
)


def findings_of(items: Sequence[EndorsementItem], releaser: Signer) -> tuple[FindingItem, ...]:
    """Each finding as it stands."""
    found = []
    for first in items:
        if not first.finding or first.follows:
            continue
        replies = tuple(item for item in items if item.finding and item.follows == first.digest)
        # Of a finding that is not verified, the replies too are taken as they are claimed.
        verified = first.is_verified(releaser)
        steps = {
            reply.finding.step
            for reply in replies
            if reply.finding
            and (reply.counts or not verified)
            and (reply.finding.step != "close" or reply.signer.is_same_as(first.signer))
        }
        found.append(
            FindingItem(
                **first.finding.model_dump(include={"person", "text", "provision", "evidence"}),
                id=first.digest,
                signer=first.signer,
                time=first.time,
                state="closed" if "close" in steps else "answered" if steps else "open",
                replies=replies,
                verified=verified,
            )
        )
    return tuple(found)


def finding_reasons(findings: Sequence[FindingItem]) -> Iterator[Reason]:
    """A finding denies until it is closed. An answer alone is only the provider's word."""
    for finding in findings:
        if finding.verified and finding.state != "closed":
            yield FINDING_OPEN(f"Finding {finding.id[:12]}: {finding.summary}", finding.id)
