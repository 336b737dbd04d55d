"""Serious incidents: where each one stands, and when its reports are due.

attest sends no report. A deadline is met by the signed word that one was sent.
"""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from attest.core.common.codes import Code, Reason
from attest.core.decision.case import Case
from attest.core.decision.results import Deadline, EndorsementItem, IncidentItem
from attest.core.formats.release import Release
from attest.core.formats.replies import DETAILS, Category, Detail, Regime

INCIDENT_OPEN = Code(
    "incident-open",
    "deny",
    "A signer whom you trust has recorded a serious incident, and it is not resolved.",
    "Deal with it and run `attest incident resolve`, or have this reason waived.",
)
REPORT_OVERDUE = Code(
    "incident-report-overdue",
    "deny",
    "A report on a serious incident was due, and nothing says that it was sent.",
    "Send it to the authority yourself, and then say so with --reported DATE on `attest incident "
    "update` or `final`. If none is owed, have this reason waived.",
)
INCIDENT_RESOLVED = Code(
    "incident-resolved",
    "note",
    "A serious incident is recorded as resolved, on its signer's word.",
    in_report="restated",
)
REPORT_LATE = Code(
    "incident-report-late",
    "note",
    "A report on a serious incident was sent late, or was first recorded after its deadline.",
    in_report="restated",
)

# Days from awareness to the first report: Article 73(2) to (4), and the Code's Measure 9.3.
_DAYS: dict[Regime, dict[Category, int]] = {
    "article-73": {"critical-infrastructure": 2, "widespread-infringement": 2, "death": 10},
    "code-of-practice": {"critical-infrastructure": 2, "cybersecurity": 5, "death": 10},
}
_OTHER_DAYS = 15
# Only the Code sets periods for the later reports.
_BETWEEN_REPORTS, _TO_FINAL_REPORT = timedelta(weeks=4), timedelta(days=60)
_ONLY_IN_FINAL_REPORT = ("root-cause", "patterns")


class _Claim(NamedTuple):
    """The day that a signer gives for something, and the day by which they had said so."""

    day: date
    recorded: date


def regimes_of(
    release: Release, otherwise: tuple[Regime, ...] = tuple(_DAYS)
) -> tuple[Regime, ...]:
    """Whose periods a release's declared classification calls for. If it names none, all do."""
    declared = release.ai_act.classification
    found: list[Regime] = []
    if any(one.startswith("high-risk") for one in declared):
        found.append("article-73")
    if "gpai-systemic-risk" in declared:
        found.append("code-of-practice")
    return tuple(found) or otherwise


def incidents_of(
    items: Sequence[EndorsementItem], case: Case, at: datetime
) -> tuple[IncidentItem, ...]:
    """Each incident as it stands at this time."""
    return tuple(
        _folded(
            first, [one for one in items if one.follows == first.digest and one.incident], case, at
        )
        for first in items
        if first.incident and not first.follows
    )


def incident_reasons(incidents: Sequence[IncidentItem]) -> Iterator[Reason]:
    """An incident denies until it is resolved, and while a report on it is overdue."""
    for incident in (incident for incident in incidents if incident.verified):
        name = f"The serious incident {incident.id[:12]} ({incident.title})"
        if incident.resolved:
            yield INCIDENT_RESOLVED(
                f"{name} is recorded as resolved on {incident.resolved}.", incident.id
            )
        else:
            # A waiver admits the incident as it was known, and not a graver one.
            yield INCIDENT_OPEN(
                f"{name} is not resolved.", " ".join((incident.id, *incident.categories))
            )
        for deadline in incident.deadlines:
            text = f"{name}: {deadline.summary}."
            if deadline.overdue:
                yield REPORT_OVERDUE(text, f"{incident.id} {deadline.what} {deadline.due}")
            elif deadline.missed:
                yield REPORT_LATE(text, incident.id)


def _folded(
    first: EndorsementItem, later: Sequence[EndorsementItem], case: Case, at: datetime
) -> IncidentItem:
    verified = any(item.is_verified(case.passport.signer) for item in (first, *later))
    # Of an incident that nobody trusted speaks of, all is only claimed, and is shown as that.
    heard = [first, *(item for item in later if item.counts or not verified)]
    steps = [(item.incident, _recorded(item, case)) for item in heard if item.incident]
    said = [step for step, _ in steps]
    regimes = tuple(sorted({*said[0].regimes, *regimes_of(case.passport.predicate.release, ())}))

    def days(category: Category) -> int:
        return min(_DAYS[regime].get(category, _OTHER_DAYS) for regime in regimes)

    def claim(day: date, recorded: date) -> _Claim:
        return _Claim(min(day, recorded), recorded)

    # No later statement lengthens a period: the earliest awareness and the shortest period hold.
    aware = min(min(step.aware, day) for step, day in steps if step.aware)
    categories = tuple(dict.fromkeys(step.category for step in said if step.category))
    category = min(categories, key=days)
    given = {detail for step in said for detail in step.details}
    reports = sorted(claim(step.reported, day) for step, day in steps if step.reported)
    resolutions = [claim(step.resolved, day) for step, day in steps if step.resolved]
    resolved = min(resolutions, default=None) if "response" in given else None
    finals = [claim(s.reported, day) for s, day in steps if s.reported and s.step == "final"]
    final = min(finals, default=None) if resolved and given >= set(DETAILS) else None

    today, due = at.date(), aware + timedelta(days=days(category))
    deadlines = [Deadline.of("initial report", due, today, *(reports[0] if reports else ()))]
    if "code-of-practice" in regimes:
        deadlines += _later_deadlines(reports, resolved, final, today)
    return IncidentItem(
        id=first.digest,
        title=said[0].title or "",
        category=category,
        categories=categories,
        aware=aware,
        regimes=regimes,
        state="closed" if final else "resolved" if resolved else "open",
        resolved=resolved and resolved.day,
        statements=(first, *later),
        deadlines=tuple(deadlines),
        blank=tuple(detail for detail in _required(bool(resolved)) if detail not in given),
        verified=verified,
    )


def _required(is_resolved: bool) -> Iterator[Detail]:
    return (detail for detail in DETAILS if is_resolved or detail not in _ONLY_IN_FINAL_REPORT)


def _later_deadlines(
    reports: Sequence[_Claim], resolved: _Claim | None, final: _Claim | None, today: date
) -> Iterator[Deadline]:
    """An update within four weeks of each report until it is resolved, and then the final one."""
    for index, report in enumerate(reports):
        due, following = report.day + _BETWEEN_REPORTS, reports[index + 1 : index + 2]
        if not resolved or resolved.day > due or (following and following[0].day < resolved.day):
            yield Deadline.of(
                "intermediate report", due, today, *(following[0] if following else ())
            )
        elif all(claim.recorded > due for claim in (resolved, *following)):
            # Only a resolution that was recorded afterwards excuses it.
            yield Deadline.of("intermediate report or resolution", due, today, *resolved)
    if resolved:
        yield Deadline.of("final report", resolved.day + _TO_FINAL_REPORT, today, *(final or ()))


def _recorded(item: EndorsementItem, case: Case) -> date:
    """The day by which a statement was made. A timestamp or a log outweighs its signer's clock."""
    shown = [time for time in (item.time.proven, case.logged_at.get(item.digest)) if time]
    if not shown and case.log and case.log != "none":  # The log did not hold it at its last entry.
        return max(item.time.claimed, case.log.time).date()
    return min(shown, default=item.time.claimed).date()
