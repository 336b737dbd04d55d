"""The grade of a provision, and why. Green needs every part covered by evidence with no caveat."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attest.core.common.codes import Code
from attest.core.common.text import plural, some
from attest.core.decision.results import Item
from attest.reporting.law import caveats
from attest.reporting.law.ai_act import Part
from attest.reporting.law.findings import SUPPORTED, WORST_FIRST, Grade, PartFinding, RiskFinding
from attest.reporting.law.support import Bearing, Link, distinct, refs
from attest.reporting.law.technical_file import AnnexIndex

Items = Mapping[str, Item]


def _qualifier(name: str, meaning: str, brief: str) -> Code:
    return Code(name, "note", meaning, in_report="qualifier", brief=brief)


SOME_PARTS = _qualifier(
    "some-parts", "Only some of its parts have support.", "{supported} of {all} parts"
)
DOCUMENTS_ONLY = _qualifier("documents-only", "Only documents support it.", "documents only")
SAMPLE_SUPPORT = _qualifier("sample-support", "Some of its support is sample data.", "sample data")
FAILURE_WAIVED = _qualifier("failure-waived", "All that counts against it is waived.", "waived")
INCONCLUSIVE_RESULT = _qualifier(
    "inconclusive-result", "A result that bears on it is incomplete.", "inconclusive result"
)
NO_THRESHOLD = _qualifier(
    "no-threshold", "It is missing, and a result has no threshold to be judged by.", "no threshold"
)
STALE_RESULT = _qualifier(
    "stale-result", "A result that bears on it is older than the policy allows.", "stale result"
)
RELATED_TEST_FAILS = _qualifier(
    "related-test-fails", "Evidence that is shown as its context fails.", "a related test fails"
)


class Graded(NamedTuple):
    """A part's grade, with how it falls short and what to do about that."""

    grade: Grade
    reason: str = ""
    step: str = ""


def part_grade(
    part: Part, needs: Sequence[Sequence[Link]], items: Items, annex: AnnexIndex | None
) -> Graded:
    """Grade a part. `needs` has the links for each thing in it that needs support of its own."""
    grade: Grade = min(map(best_possible, needs), key=WORST_FIRST.index, default="missing")
    if grade not in SUPPORTED:
        links = [link for need in needs for link in need]
        steps: dict[Grade, str] = {
            "adverse": f"Resolve what {some(refs(links, 'adverse'))} found, and test again.",
            "stale": f"Renew {some(refs(distinct(links), 'stale'))} for this version.",
            "missing": part.step,
        }
        return Graded(grade, grade, steps[grade])
    for links in map(_supporting, needs):
        tests = [link for link in links if items[link.evidence].kind != "document"]
        if part.measurable and not tests:
            step = f"Add a test for: {part.name.lower()}."
            return Graded("document-only", "a document, and no test", step)
        if all(link.caveats for link in tests or links):
            return _weakened("partial" if tests else "document-only", tests or links)
    return _annex_grade(part, annex) if annex else Graded(grade)


def _annex_grade(part: Part, annex: AnnexIndex) -> Graded:
    """Grade a part that asks for a whole annex, and has some reviewed document."""
    name = f"Annex {annex.id}"
    if not annex.points:
        return Graded("document-only", f"{name} not indexed", annex.applicability.explanation)
    if blanks := annex.count("blank"):
        return Graded("document-only", f"{plural(blanks, 'blank')} in {name}", part.step)
    if unreviewed := annex.count("unreviewed"):
        step = caveats.NOT_REVIEWED.step.format(f"a document on each point of {name}")
        return Graded(
            "document-only", f"{plural(unreviewed, 'point')} of {name} not reviewed", step
        )
    return Graded("evidence-present")


def best_possible(links: Iterable[Link]) -> Grade:
    """The grade that these links give if none of their support is weak."""
    bearings = {link.bearing for link in links}
    if "adverse" in bearings:
        return "adverse"
    if "supports" in bearings:
        return "evidence-present"
    return "stale" if "stale" in bearings else "missing"


def _supporting(links: Iterable[Link]) -> list[Link]:
    return [link for link in links if link.bearing == "supports"]


def _weakened(grade: Grade, links: Sequence[Link]) -> Graded:
    """Explain a grade by the most serious caveat among these links."""
    caveat = next(c for c in caveats.CAVEATS.values() if any(link.has(c) for link in links))
    cited = some(refs((link for link in links if link.has(caveat)), "supports"), 3)
    return Graded(grade, f"{cited} {caveat.brief}", caveat.step.format(cited))


def provision_grade(
    parts: Sequence[PartFinding], risks: Sequence[RiskFinding], items: Items, objected: bool
) -> Grade:
    """Grade a provision that applies. `objected` says that someone has listed it as open."""
    essential = (part.grade for part in parts if part.essential)
    worst = min([best_possible(_links(parts)), *essential], key=WORST_FIRST.index)
    if worst not in SUPPORTED:
        return worst
    open_risk = any(risk.grade != "evidence-present" for risk in risks)
    if not (objected or open_risk or any(part.reason for part in parts)):
        return "evidence-present"
    on_paper = all(items[ref].kind == "document" for ref in refs(_links(parts), "supports"))
    return "document-only" if on_paper else "partial"


def _links(parts: Sequence[PartFinding]) -> list[Link]:
    return [link for part in parts for link in part.links]


def reason(
    grade: Grade, parts: Sequence[PartFinding], risks: Sequence[RiskFinding], objections: list[str]
) -> list[str]:
    """The clauses that say what a provision's grade rests on, or what it lacks."""
    missing = [part for part in parts if part.grade == "missing"]
    if grade == "missing":
        return [_needs(max(missing, key=lambda part: part.essential))]
    if grade == "adverse" or grade == "stale":
        return [_cited(parts, grade)]
    supported = [part for part in parts if part.grade in SUPPORTED]
    weakest_first = sorted(supported, key=lambda part: WORST_FIRST.index(part.grade))
    faults = list(dict.fromkeys(part.reason for part in weakest_first if part.reason))
    if len(missing) == 1 and not faults:
        faults = [_needs(missing[0])]
    counts = list(_part_count(parts))
    if (covered := sum(risk.grade == "evidence-present" for risk in risks)) < len(risks):
        counts.append(f"{covered} of {len(risks)} risks")
    clauses = [*counts, *faults, *objections]
    return clauses or [_cited(parts, "supports")]


def _needs(part: PartFinding) -> str:
    return f"needs {part.name[0].lower()}{part.name[1:]}"


def _cited(parts: Sequence[PartFinding], bearing: Bearing) -> str:
    return some(refs((link for link in _links(parts) if not link.caveats), bearing), 3)


def _part_count(parts: Sequence[PartFinding]) -> Iterator[str]:
    if (supported := sum(part.grade in SUPPORTED for part in parts)) < len(parts):
        yield SOME_PARTS.brief.format(supported=supported, all=len(parts))


def qualifiers_of_support(
    grade: Grade, parts: Sequence[PartFinding], links: Sequence[Link], items: Items
) -> Iterator[str]:
    """The qualifiers on a provision's support. Its grade and its `reason` already cover these."""
    if grade in SUPPORTED:
        yield from _part_count(parts)
        relied = [items[ref] for ref in refs(links, "supports")]
        if all(item.kind == "document" for item in relied):
            yield DOCUMENTS_ONLY.brief
        if any(item.sample for item in relied):
            yield SAMPLE_SUPPORT.brief


def other_qualifiers(
    grade: Grade, links: Sequence[Link], context: Sequence[Link], items: Items, overstated: bool
) -> Iterator[str]:
    """The qualifiers that a grade does not show, which are added to the provision's `reason`.

    `overstated` says that a declared figure counts against the provision. No waiver covers that.
    """
    if grade == "adverse" and not overstated:
        against = [items[ref] for ref in refs(links, "adverse")]
        if all(item.reasons and all(r.waived for r in item.reasons) for item in against):
            yield FAILURE_WAIVED.brief
    if grade in (*SUPPORTED, "missing"):
        if refs(links, "inconclusive"):
            yield INCONCLUSIVE_RESULT.brief
        if grade == "missing" and refs(links, "unjudged"):
            yield NO_THRESHOLD.brief
        if refs(links, "stale"):
            yield STALE_RESULT.brief
        if refs(context, "adverse"):
            yield RELATED_TEST_FAILS.brief
