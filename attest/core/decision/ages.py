"""Evidence that is older than the policy allows."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from attest.core.common.codes import Code, Reason
from attest.core.evidence.record import Record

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


def age(
    record: Record, ages: Mapping[str, int], at: datetime, signed: datetime | None
) -> list[Reason]:
    days = ages.get(record.kind, ages.get("default") if record.measures else None)
    if days is None:
        return []
    made = min(filter(None, (record.created, signed)), default=None)
    if made is not None and at - made > timedelta(days=days):
        return [STALE(f"It dates from {made:%Y-%m-%d}, over the limit of {days:,} days.")]
    return [] if record.created else [UNDATED("The report does not say when it was made.")]
