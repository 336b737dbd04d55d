"""The grade of a provision. Green needs every part covered, by tests that could have failed."""

from collections.abc import Iterable, Mapping, Sequence

from attest.core.common.text import plural, some
from attest.core.decision.results import Item
from attest.core.evidence.record import Record
from attest.core.formats.release_file import Risk
from attest.reporting.law.ai_act import Duty, Part
from attest.reporting.law.caveats import TESTS, WORDS, same_test
from attest.reporting.law.findings import (
    SUPPORTED,
    WORST_FIRST,
    Grade,
    Link,
    PartFinding,
    RiskFinding,
)
from attest.reporting.law.technical_file import AnnexIndex

Items = Mapping[str, Item]

_NO_RESULT = {"stand-in", "too-small", "size-unknown", "software-tests"}
# Qualifiers that a reason does not already give in its own words.
_CARRIED = ("waived", "inconclusive result", "no threshold", "stale result", "a related test fails")


def _supporting(links: Sequence[Link]) -> list[Link]:
    return [link for link in links if link.bearing == "supports"]


def _flaw(links: Sequence[Link]) -> tuple[str, str]:
    """The weightiest caveat among these links, and the step that would remove it."""
    code = next(code for code in WORDS if any(code in link.caveats for link in links))
    names = some(list(dict.fromkeys(one.evidence for one in links if code in one.caveats)), 3)
    return f"{names} {WORDS[code].brief}", WORDS[code].step.format(names)


def _best_possible(links: Iterable[Link]) -> Grade:
    bearings = {link.bearing for link in links}
    if "adverse" in bearings:
        return "adverse"
    if "supports" in bearings:
        return "evidence-present"
    return "stale" if "stale" in bearings else "missing"


def part_grade(
    part: Part,
    each: Sequence[Sequence[Link]],
    items: Items,
    annex: AnnexIndex | None,
) -> tuple[Grade, str, str]:
    """The grade, how it falls short and what to do. Every list in `each` needs sound support."""
    grade: Grade = min(map(_best_possible, each), key=WORST_FIRST.index, default="missing")
    if grade not in SUPPORTED:
        return grade, grade, ""
    for links in map(_supporting, each):
        tests = [link for link in links if items[link.evidence].kind != "document"]
        grade = grade if tests else "document-only"
        if all(link.caveats for link in tests or links):
            return "partial" if tests else grade, *_flaw(tests or links)
        if part.measurable and not tests:
            return grade, "a document, and no test", f"Add a test for: {part.name.lower()}."
    if annex and not annex.points:
        return grade, f"Annex {annex.id} not indexed", annex.applicability.explanation
    if annex and annex.blanks:
        return grade, f"{plural(annex.blanks, 'blank')} in Annex {annex.id}", part.step
    return grade, "", ""


def risks(
    duty: Duty,
    parts: Sequence[PartFinding],
    items: Items,
    records: Mapping[str, Record],
    names: Mapping[Risk, str],
) -> list[RiskFinding]:
    """Each named systemic risk, with the tests under this provision that are offered for it."""
    if not duty.by_risk:
        return []
    links = [link for part in parts for link in part.links if items[link.evidence].kind in TESTS]
    paired = any(part.before_and_after for part in duty.parts)
    found = []
    for risk, name in names.items():
        # A superseded failure is the usual result from before a mitigation.
        own = [
            link
            for link in links
            if risk in (item := items[link.evidence]).risks
            if link.bearing != "not-counted" or item.standing == "superseded"
        ]
        bearings = {link.bearing for link in own}
        grade: Grade = "stale" if "stale" in bearings else "missing"
        if "adverse" in bearings:
            grade = "adverse"
        elif supporting := _supporting(own):
            # The earlier of two may well be weak, or on other weights, but it must be a result.
            results = [
                link.evidence
                for link in own
                if link.bearing != "inconclusive" and _NO_RESULT.isdisjoint(link.caveats)
            ]
            after = [link.evidence for link in supporting if not link.caveats]
            repeated = (same_test(records[a], records[b]) for a in after for b in results if a != b)
            sound = any(repeated) if paired else bool(after)
            grade = "evidence-present" if sound else "partial"
        cited = tuple(link.evidence for link in own)
        found.append(RiskFinding(id=risk, name=name, grade=grade, evidence=cited))
    return found


def risk_steps(found: Sequence[RiskFinding]) -> list[str]:
    lacking = [risk.id for risk in found if risk.grade in ("missing", "partial")]
    return [f"Offer sound tests for these risks: {', '.join(lacking)}."] if lacking else []


def grade(
    parts: Sequence[PartFinding],
    found: Sequence[RiskFinding],
    items: Items,
    planned: bool,
) -> Grade:
    """`planned`: the signer lists it as a gap."""
    overall = _best_possible(link for part in parts for link in part.links)
    worst = min([overall, *(part.grade for part in parts if part.essential)], key=WORST_FIRST.index)
    if worst not in SUPPORTED:
        return worst
    relied = [link for part in parts for link in _supporting(part.links)]
    if all(items[link.evidence].kind == "document" for link in relied):
        return "document-only"
    short = any(part.reason for part in parts) or any(
        risk.grade != "evidence-present" for risk in found
    )
    return "partial" if short or planned else "evidence-present"


def reason(
    overall: Grade,
    parts: Sequence[PartFinding],
    found: Sequence[RiskFinding],
    qualifiers: Sequence[str],
    planned: bool,
) -> str:
    lacking = [part for part in parts if part.grade == "missing"]
    if overall == "missing":
        said = [_needs(max(lacking, key=lambda part: part.essential))]
    elif overall in ("adverse", "stale"):
        said = [_cited(parts, overall)]
    else:
        backed = [part for part in parts if part.grade in SUPPORTED]
        weak = sorted(backed, key=lambda part: WORST_FIRST.index(part.grade))
        said = list(dict.fromkeys(part.reason for part in weak if part.reason))
        if len(lacking) == 1 and not said:
            said = [_needs(lacking[0])]
        counts = [f"{len(backed)} of {len(parts)} parts"] * (len(backed) < len(parts))
        if (covered := sum(risk.grade == "evidence-present" for risk in found)) < len(found):
            counts.append(f"{covered} of {len(found)} risks")
        said = [*counts, *said, *["the signer lists a gap"] * planned]
        said = said or [_cited(parts, "supports")]
    return "; ".join([*said, *(one for one in qualifiers if one in _CARRIED)])


def _needs(part: PartFinding) -> str:
    return f"needs {part.name[0].lower()}{part.name[1:]}"


def _cited(parts: Sequence[PartFinding], bearing: str) -> str:
    links = [link for part in parts for link in part.links if link.bearing == bearing]
    return some(list(dict.fromkeys(link.evidence for link in links if not link.caveats)), 3)
