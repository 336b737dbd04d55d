"""From a verification to a grade for every provision."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from attest.core.common.text import some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.policy import Policy
from attest.reporting.law import grading
from attest.reporting.law.accuracy import Comparison, compare
from attest.reporting.law.ai_act import (
    Applicability,
    Duty,
    Law,
    Part,
    applicability,
    exemption,
    load_law,
    retain_until,
)
from attest.reporting.law.caveats import (
    TESTS,
    Caveat,
    caveats,
    is_stretched,
    is_suite,
    shortfalls,
    sized,
    tied,
)
from attest.reporting.law.findings import (
    SUPPORTED,
    ArticleFinding,
    Findings,
    Grade,
    Link,
    PartFinding,
    ProvisionFinding,
)
from attest.reporting.law.support import Bearing, bearing, reference
from attest.reporting.law.technical_file import index

# What a finding repeats from the map.
_QUOTED = {"id", "citation", "title", "obligation", "cannot_show", "annexes", "code_of_practice"}
# Caveats that depend on what the evidence is cited for.
_BY_USE: set[Caveat] = {"software-tests", "stretched"}
_REVIEW = "Have a qualified person review this evidence and sign it off."
_KEEP = "Keep this evidence current."
_SENTENCES: dict[Bearing, str] = {
    "adverse": "Evidence against it: {}.",
    "supports": "Support: {}.",
    "stale": "Older than the policy allows: {}.",
    "inconclusive": "Incomplete, so it shows nothing: {}.",
    "unjudged": "Has no threshold to be judged by: {}.",
    "not-counted": "Not counted: {}.",
}


def map_evidence(
    result: Verification, judged: Sequence[Judged], policy: Policy, filler: Collection[str] = ()
) -> Findings:
    """`filler` cites the documents that are placeholders."""
    law, declared = load_law(), result.release.ai_act
    mapper = _Mapper(law, result, judged, policy, filler)
    articles = {}
    for article in law.articles:
        applies = applicability(article, declared, result.at.date())
        articles[article.id] = ArticleFinding(
            **article.model_dump(include={"id", "title", "binds", "note", "dates"}),
            applicability=applies,
            provisions=tuple(mapper.provision(duty, applies) for duty in article.provisions),
        )
    weak = {name: set(own) for name, own in mapper.caveats.items()}
    for duty in (duty for article in articles.values() for duty in article.provisions):
        for part in duty.parts if duty.grade != "not-applicable" else ():
            for link in part.links:
                weak.get(link.evidence, set()).update(_BY_USE.intersection(link.caveats))
    untested = any(one.open_risks for one in articles["55"].provisions)
    if untested and articles["55"].applicability.state == "applies":
        for name, item in mapper.items.items():
            if name in weak and item.kind in TESTS and not item.risks:
                weak[name].add("no-risk")
    return Findings(
        map=law.edition(),
        articles=tuple(articles.values()),
        accuracy=tuple(mapper.accuracy),
        retain_until=retain_until(declared, law.retention_years),
        shortfalls=shortfalls(weak, mapper.items),
        tied=tied(mapper.items),
        annexes=mapper.annexes,
    )


class _Mapper:
    def __init__(
        self,
        law: Law,
        result: Verification,
        judged: Sequence[Judged],
        policy: Policy,
        filler: Collection[str],
    ) -> None:
        self._release, self._on_a_threat = result.release, law.on_a_threat
        self.items = {reference(n): item for n, item in enumerate(result.evidence)}
        codes = {reason.code for reason in (*result.reasons, *result.waived)}
        self._incomplete = {kind for code, kind in law.incomplete.items() if code in codes}
        self.accuracy = compare(result.release.declared_accuracy, judged)
        self.caveats = {
            reference(n): caveats(one, result, policy)
            for n, one in enumerate(judged)
            if one.item.standing in ("counted", "waived")
        }
        for name in self.caveats.keys() & filler:
            self.caveats[name] = self.caveats[name] or ("placeholder",)
        self._records = {reference(n): one.record for n, one in enumerate(judged)}
        self.annexes, self._risks = index(law, result, self.caveats), law.risks
        self._signed_off = any(one.counts and one.sign_off for one in result.endorsements)

    def provision(self, duty: Duty, article: Applicability) -> ProvisionFinding:
        parts = [self._part(duty, part) for part in duty.parts]
        links = _worst_first([link for part in parts for link in part.links])
        cited = {link.evidence for link in links}
        context = _worst_first(
            Link(evidence=name, bearing=bearing(item, self._incomplete))
            for name, item in self.items.items()
            if name not in cited and (item.kind in duty.context or duty.id in item.provisions)
        )
        exempt = exemption(duty, article, self._release.ai_act)
        if not exempt and all(link.bearing == "not-counted" for link in links):
            exempt = duty.optional
        if exempt:
            lifted = {"grade": "not-applicable", "next_step": "", "reason": ""}
            parts = [part.model_copy(update=lifted) for part in parts]
        risks = (
            grading.risks(duty, parts, self.items, self._records, self._risks) if not exempt else []
        )
        planned = tuple(gap for gap in self._release.gaps if gap.provision == duty.id)
        grade: Grade = "not-applicable"
        if not exempt:
            grade = grading.grade(parts, risks, self.items, bool(planned))
        qualifiers = tuple(self._qualifiers(duty, grade, parts, links, context))
        urgent = sorted(parts, key=lambda part: part.grade != "adverse")
        steps = [part.next_step for part in urgent if part.grade not in SUPPORTED]
        stronger = [part.next_step for part in parts if part.grade in SUPPORTED]
        stronger = [*filter(None, stronger), *grading.risk_steps(risks)]
        if not steps and not exempt:
            steps = [_KEEP if self._signed_off else _REVIEW]
        return ProvisionFinding(
            **duty.model_dump(include=_QUOTED),
            grade=grade,
            reason=exempt or grading.reason(grade, parts, risks, qualifiers, bool(planned)),
            risks=tuple(risks),
            qualifiers=qualifiers,
            finding=exempt or _finding(grade, parts, links),
            parts=tuple(parts),
            context=tuple(context),
            context_note=duty.context_note if context else "",
            next_steps=tuple(dict.fromkeys(filter(None, steps))),
            to_strengthen=tuple(dict.fromkeys(stronger)),
            planned=planned,
        )

    def _part(self, duty: Duty, part: Part) -> PartFinding:
        if part.compares_accuracy:
            links, each = self._declared_figures()
        else:
            links = _worst_first(self._links(duty, part))
            each = [links]
        annex = next((one for one in self.annexes if one.id == part.annex), None)
        grade, reason, remedy = grading.part_grade(part, each, self.items, annex)
        against = some([link.evidence for link in links if link.bearing == "adverse"])
        old = some([link.evidence for link in links if link.bearing == "stale"])
        steps: dict[Grade, str] = {
            "adverse": f"Resolve what {against} found, and test again.",
            "stale": f"Renew {old} for this version.",
            "missing": part.step,
        }
        return PartFinding(
            name=part.name,
            essential=part.essential,
            links=tuple(links),
            next_step=steps.get(grade, remedy),
            grade=grade,
            reason=reason,
        )

    def _links(self, duty: Duty, part: Part) -> Iterator[Link]:
        for name, item in self.items.items():
            counts = bearing(item, self._incomplete)
            found = counts == "adverse" and any(r.code in part.findings for r in item.reasons)
            if not (found or self._bears_on(item, duty, part)):
                continue
            weak = self.caveats.get(name, ())
            if duty.by_risk and item.kind in TESTS and self._risks.keys().isdisjoint(item.risks):
                if part.before_and_after and counts != "adverse":
                    continue
                weak = (*weak, "no-risk")
            subjects = item.risks if duty.by_risk else item.threats if part.threat else ()
            if duty.by_risk and subjects and is_suite(self._records[name]):
                weak = (*weak, "software-tests")
            elif is_stretched(self._records[name], subjects):
                weak = (*weak, "stretched")
            yield Link(evidence=name, bearing=counts, caveats=weak if counts == "supports" else ())

    def _bears_on(self, item: Item, duty: Duty, part: Part) -> bool:
        if part.threat and item.threats and item.kind in self._on_a_threat:
            return part.threat in item.threats
        for kind, needed in part.if_declared.items():
            if kind == item.kind:
                return all(getattr(self._release.ai_act, field) for field in needed)
        in_annex = any(point.partition(".")[0] == part.annex for point in item.points)
        offered = (duty.id in item.provisions or in_annex) and item.kind in part.offered
        # A document on one named threat is not thereby the response procedure for all five.
        elsewhere = item.threats and any(other.threat for other in duty.parts)
        return item.kind in part.kinds or (offered and not elsewhere)

    def _declared_figures(self) -> tuple[list[Link], list[list[Link]]]:
        """Every declared figure must be borne out, so the weakest one sets the grade."""
        by_figure: dict[object, list[Link]] = {}
        for row in self.accuracy:
            own = by_figure.setdefault(row.declared, [])
            if row.evidence and row.bearing:
                own.append(self._figure_link(row, row.evidence, row.bearing))
        links = _worst_first([link for own in by_figure.values() for link in own])
        return links, list(by_figure.values())

    def _figure_link(self, row: Comparison, name: str, counts: Bearing) -> Link:
        """The declared figure is the limit here, and its own score's size is what matters."""
        own = self.caveats.get(name, ())
        weak: list[Caveat] = [one for one in own if one in ("other-model", "stand-in")]
        if row.token:
            weak.append("no-limit")
        weak += sized([row.samples])
        return Link(evidence=name, bearing=counts, caveats=(*weak,) if counts == "supports" else ())

    def _qualifiers(
        self,
        duty: Duty,
        grade: Grade,
        parts: Sequence[PartFinding],
        links: Sequence[Link],
        context: Sequence[Link],
    ) -> Iterator[str]:
        if grade in SUPPORTED:
            relied = [self.items[link.evidence] for link in links if link.bearing == "supports"]
            present = sum(part.grade in SUPPORTED for part in parts)
            if present < len(parts):
                yield f"{present} of {len(parts)} parts"
            if all(item.kind == "document" for item in relied):
                yield "documents only"
            if any(item.sample for item in relied):
                yield "sample data"
        if grade == "adverse":
            against = [self.items[link.evidence] for link in links if link.bearing == "adverse"]
            compares = any(part.compares_accuracy for part in duty.parts)
            misdeclared = compares and any(row.bearing == "adverse" for row in self.accuracy)
            excused = all(item.reasons and all(r.waived for r in item.reasons) for item in against)
            if excused and not misdeclared:
                yield "waived"
        if grade in (*SUPPORTED, "missing"):
            bearings = {link.bearing for link in links}
            if "inconclusive" in bearings:
                yield "inconclusive result"
            if "unjudged" in bearings and grade == "missing":
                yield "no threshold"
            if "stale" in bearings:
                yield "stale result"
            if any(link.bearing == "adverse" for link in context):
                yield "a related test fails"


def _worst_first(links: Iterable[Link]) -> list[Link]:
    """Each piece of evidence once, with the bearing that matters most."""
    order, kept = list(_SENTENCES), dict[str, Link]()
    for link in sorted(links, key=lambda link: order.index(link.bearing)):
        kept.setdefault(link.evidence, link)
    return list(kept.values())


def _finding(grade: Grade, parts: Sequence[PartFinding], links: Sequence[Link]) -> str:
    if not links:
        return "The passport holds no evidence that can support this provision."
    sentences = [
        sentence.format(some(names))
        for counts, sentence in _SENTENCES.items()
        if (names := [link.evidence for link in links if link.bearing == counts])
    ]
    lacking = [part.name.lower() for part in parts if part.essential and part.grade == "missing"]
    if grade == "missing" and lacking:
        sentences.insert(0, f"An essential part is missing: {', '.join(lacking)}.")
    return " ".join(sentences)
