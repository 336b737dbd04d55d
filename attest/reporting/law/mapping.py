"""Which evidence bears on which provision, and from that, a finding for every provision."""

from collections.abc import Iterator, Sequence

from attest.core.common.text import some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Deadline, Item, Verification
from attest.core.evidence.policy import Policy
from attest.core.formats.release import DeclaredAccuracy
from attest.reporting.law import caveats, grading
from attest.reporting.law.accuracy import compare
from attest.reporting.law.ai_act import (
    Applicability,
    Article,
    Duty,
    Law,
    Part,
    applicability,
    exemption,
    load_law,
    retain_until,
)
from attest.reporting.law.caveats import Caveat
from attest.reporting.law.findings import (
    SUPPORTED,
    ArticleFinding,
    Findings,
    Grade,
    PartFinding,
    ProvisionFinding,
    RiskFinding,
)
from attest.reporting.law.risks import mitigated, risk_findings
from attest.reporting.law.support import (
    Bearing,
    Link,
    bearing,
    by_reference,
    distinct,
    refs,
    shortfalls,
    tied,
)
from attest.reporting.law.technical_file import index_annexes
from attest.reporting.law.vouching import as_reviewed, reviews

# The fields that a provision's finding copies from the map.
_QUOTED = {"id", "citation", "title", "obligation", "cannot_show", "annexes", "code_of_practice"}
# The caveats that depend on what the evidence is cited for.
_OF_USE = (caveats.SOFTWARE_TESTS, caveats.STRETCHED, caveats.NOT_REVIEWED)
_SENTENCES: dict[Bearing, str] = {
    "adverse": "Evidence against it: {}.",
    "supports": "Support: {}.",
    "stale": "Older than the policy allows: {}.",
    "inconclusive": "Incomplete, so it shows nothing: {}.",
    "unjudged": "Has no threshold to be judged by: {}.",
    "before-mitigation": "From before the mitigation: {}.",
    "not-counted": "Not counted: {}.",
}


def map_evidence(result: Verification, judged: Sequence[Judged], policy: Policy) -> Findings:
    """Set the evidence beside the AI Act."""
    law = load_law()
    mapper = _Mapper(law, result, judged, policy)
    articles = tuple(map(mapper.article, law.articles))
    return Findings(
        map=law.edition(),
        articles=articles,
        accuracy=tuple(mapper.accuracy),
        retain_until=retain_until(result.release.ai_act, law.retention_years),
        shortfalls=shortfalls(mapper.all_caveats(articles), mapper.items),
        tied=tied(mapper.items),
        annexes=mapper.annexes,
    )


class _Mapper:
    def __init__(
        self, law: Law, result: Verification, judged: Sequence[Judged], policy: Policy
    ) -> None:
        self._law, self._release, self._today = law, result.release, result.at.date()
        self._result = result
        self.items = by_reference(as_reviewed(item, result) for item in result.evidence)
        self._records = by_reference(piece.record for piece in judged)
        codes = {reason.code for reason in (*result.reasons, *result.waived)}
        self._incomplete = {kind for code, kind in law.incomplete.items() if code in codes}
        # Evidence that another passport holds is not mapped, and so it could bear on anything.
        self._is_partial_account = not codes.isdisjoint(law.left_out)
        # Every piece of evidence that counts has an entry.
        self._caveats = {
            ref: caveats.of_evidence(piece, result, policy)
            for ref, piece in by_reference(judged).items()
            if piece.item.counts
        }
        self.accuracy = compare(result.release.declared_accuracy, judged)
        self.annexes = index_annexes(law, result, self.items, self._caveats)
        self._mitigated = mitigated(judged, self._caveats)

    def article(self, article: Article) -> ArticleFinding:
        applies = applicability(article, self._release.ai_act, self._today)
        return ArticleFinding(
            **article.model_dump(include={"id", "title", "binds", "note", "dates"}),
            applicability=applies,
            provisions=tuple(self._provision(duty, applies) for duty in article.provisions),
        )

    def all_caveats(self, articles: Sequence[ArticleFinding]) -> dict[str, set[Caveat]]:
        """The caveats of each piece of evidence, with those that come from how it is offered."""
        found = {ref: set(own) for ref, own in self._caveats.items()}
        provisions = [provision for article in articles for provision in article.provisions]
        parts = [part for p in provisions if p.grade != "not-applicable" for part in p.parts]
        for link in (link for part in parts for link in part.links):
            for caveat in filter(link.has, _OF_USE):
                found[link.evidence].add(caveat)
        # A test that names no risk matters only while some systemic risk lacks a test.
        applying = [article for article in articles if article.applicability.state == "applies"]
        if any(provision.open_risks for article in applying for provision in article.provisions):
            for ref, own in found.items():
                if self.items[ref].kind in caveats.TESTS and not self.items[ref].risks:
                    own.add(caveats.NO_RISK)
        return found

    def _provision(self, duty: Duty, article: Applicability) -> ProvisionFinding:
        items = self.items
        parts = [self._part(duty, part) for part in duty.parts]
        links = distinct(link for part in parts for link in part.links)
        context = self._context(duty, links)
        planned = tuple(gap for gap in self._release.gaps if gap.provision == duty.id)
        exempt = exemption(duty, article, self._release.ai_act)
        if not exempt and all(link.bearing == "not-counted" for link in links):
            exempt = duty.optional

        risks: list[RiskFinding] = []
        if exempt:
            grade: Grade = "not-applicable"
            lifted = {"grade": grade, "next_step": "", "reason": ""}
            parts = [part.model_copy(update=lifted) for part in parts]
            clauses = [exempt]
        else:
            if duty.by_risk:
                risks += risk_findings(duty, parts, items, self._mitigated, self._law.risks)
            objections = ["the signer lists a gap"] * bool(planned) + self._findings(duty, links)
            objections += ["bad news on these weights was left out"] * self._is_partial_account
            grade = grading.provision_grade(parts, risks, items, bool(objections))
            clauses = grading.reason(grade, parts, risks, objections)
            if duty.incidents and any(one.missed for one in self._deadlines()):
                grade, clauses = "adverse", ["a report on a serious incident was not in time"]
        compares = any(part.compares_accuracy for part in duty.parts)
        overstated = compares and any(row.bearing == "adverse" for row in self.accuracy)
        others = list(grading.other_qualifiers(grade, links, context, items, overstated))
        return ProvisionFinding(
            **duty.model_dump(include=_QUOTED),
            grade=grade,
            reason="; ".join([*clauses, *others]),
            risks=tuple(risks),
            qualifiers=(*grading.qualifiers_of_support(grade, parts, links, items), *others),
            finding=exempt or _finding(grade, parts, links),
            parts=tuple(parts),
            context=tuple(context),
            context_note=duty.context_note if context else "",
            next_steps=() if exempt else _next_steps(parts) or (self._last_step(grade),),
            to_strengthen=_to_strengthen(parts, risks),
            planned=planned,
        )

    def _last_step(self, grade: Grade) -> str:
        """What is left to do for a provision that lacks no part."""
        if grade != "evidence-present":
            return "Settle what is still open on it."
        if any(later.counts and later.sign_off for later in self._result.endorsements):
            return "Keep this evidence current."
        return "Have a qualified person review this evidence and sign it off."

    def _findings(self, duty: Duty, links: Sequence[Link]) -> list[str]:
        """A clause if a finding on the provision, or on evidence that it cites, is not closed."""
        cited = {self.items[link.evidence].canonical_sha256 for link in links}
        return ["a finding is not closed"] * any(
            finding.provision == duty.id or finding.evidence in cited
            for finding in self._result.findings
            if finding.verified and finding.state != "closed"
        )

    def _deadlines(self) -> Iterator[Deadline]:
        for incident in self._result.incidents:
            yield from incident.deadlines if incident.verified else ()

    def _context(self, duty: Duty, links: Sequence[Link]) -> list[Link]:
        cited = {link.evidence for link in links}
        return distinct(
            Link(evidence=ref, bearing=bearing(item, self._incomplete))
            for ref, item in self.items.items()
            if ref not in cited and (item.kind in duty.context or duty.id in item.provisions)
        )

    def _part(self, duty: Duty, part: Part) -> PartFinding:
        needs = self._figures() if part.compares_accuracy else [list(self._links(duty, part))]
        annex = next((annex for annex in self.annexes if annex.id == part.annex), None)
        grade, reason, step = grading.part_grade(part, needs, self.items, annex)
        return PartFinding(
            name=part.name,
            essential=part.essential,
            links=tuple(distinct(link for need in needs for link in need)),
            next_step=step,
            grade=grade,
            reason=reason,
        )

    def _links(self, duty: Duty, part: Part) -> Iterator[Link]:
        for ref, item in self.items.items():
            counts = bearing(item, self._incomplete)
            against = counts == "adverse" and any(r.code in part.findings for r in item.reasons)
            if not (against or self._bears_on(item, duty, part)):
                continue
            found = list(self._caveats.get(ref, ()))
            names_no_risk = self._law.risks.keys().isdisjoint(item.risks)
            if duty.by_risk and item.kind in caveats.TESTS and names_no_risk:
                if part.before_and_after and counts != "adverse":
                    continue
                found.append(caveats.NO_RISK)
            subjects = item.risks if duty.by_risk else item.threats if part.threat else ()
            found += caveats.of_offer(self._records[ref], subjects, are_risks=duty.by_risk)
            if item.kind == "document" and not self._is_reviewed(item, duty, part):
                found.append(caveats.NOT_REVIEWED)
            yield Link.of(ref, counts, found)

    def _is_reviewed(self, document: Item, duty: Duty, part: Part) -> bool:
        return any(
            duty.id in review.provisions or _is_in_annex(review.points, part)
            for review in reviews(document, self._result)
        )

    def _bears_on(self, item: Item, duty: Duty, part: Part) -> bool:
        if part.threat and item.threats and item.kind in self._law.on_a_threat:
            return part.threat in item.threats
        for kind, needed in part.if_declared.items():
            if kind == item.kind:
                return all(getattr(self._release.ai_act, field) for field in needed)
        named = duty.id in item.provisions or _is_in_annex(item.points, part)
        offered = item.kind in part.offered and (named or (part.before_and_after and item.risks))
        # A document on one named threat is not the response procedure for all five.
        for_a_threat = item.threats and any(other.threat for other in duty.parts)
        return item.kind in part.kinds or bool(offered and not for_a_threat)

    def _figures(self) -> list[list[Link]]:
        """For each declared figure of accuracy, the evaluations that measure it."""
        by_figure: dict[DeclaredAccuracy, list[Link]] = {}
        for row in self.accuracy:
            links = by_figure.setdefault(row.declared, [])
            if row.evidence and row.bearing:
                # The limit here is the declared figure, and the size is that of its own score.
                own = self._caveats.get(row.evidence, ())
                found = [caveat for caveat in own if caveat in caveats.OF_ORIGIN]
                found += [caveats.NO_LIMIT] * row.token + caveats.of_sizes([row.samples])
                links.append(Link.of(row.evidence, row.bearing, found))
        return list(by_figure.values())


def _is_in_annex(points: Sequence[str], part: Part) -> bool:
    return any(point.partition(".")[0] == part.annex for point in points)


def _next_steps(parts: Sequence[PartFinding]) -> tuple[str, ...]:
    urgent_first = sorted(parts, key=lambda part: part.grade != "adverse")
    steps = [part.next_step for part in urgent_first if part.grade not in SUPPORTED]
    return tuple(dict.fromkeys(steps))


def _to_strengthen(parts: Sequence[PartFinding], risks: Sequence[RiskFinding]) -> tuple[str, ...]:
    steps = [part.next_step for part in parts if part.grade in SUPPORTED and part.next_step]
    if untested := [risk.name.lower() for risk in risks if risk.grade in ("missing", "partial")]:
        steps.append(f"Supply sound tests of these risks: {'; '.join(untested)}.")
    return tuple(dict.fromkeys(steps))


def _finding(grade: Grade, parts: Sequence[PartFinding], links: Sequence[Link]) -> str:
    if not links:
        return "The passport holds no evidence that can support this provision."
    sentences = [
        sentence.format(some(cited))
        for counts, sentence in _SENTENCES.items()
        if (cited := refs(links, counts))
    ]
    lacking = [part.name.lower() for part in parts if part.essential and part.grade == "missing"]
    if grade == "missing" and lacking:
        sentences.insert(0, f"An essential part is missing: {', '.join(lacking)}.")
    return " ".join(sentences)
