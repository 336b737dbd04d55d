"""What the evidence shows for each provision. The `.json` report holds these."""

import re
from datetime import date
from typing import Literal, get_args

from attest.core.common.base import Frozen, added
from attest.core.formats.release import KnownGap
from attest.core.formats.release_file import Provision, Risk
from attest.reporting.law.accuracy import Comparison
from attest.reporting.law.ai_act import Applicability, Edition
from attest.reporting.law.caveats import WORDS, Caveat, Shortfall, Tied
from attest.reporting.law.support import Bearing
from attest.reporting.law.technical_file import AnnexIndex

Grade = Literal[
    "adverse", "missing", "stale", "partial", "document-only", "evidence-present", "not-applicable"
]
WORST_FIRST: tuple[Grade, ...] = get_args(Grade)
# The grades of what has support, however weak, and nothing against it.
SUPPORTED: tuple[Grade, ...] = ("partial", "document-only", "evidence-present")
GRADES: dict[Grade, str] = {
    "adverse": "Adverse",
    "missing": "Missing",
    "stale": "Stale",
    "partial": "Partial",
    "document-only": "Document only",
    "evidence-present": "Evidence present",
    "not-applicable": "Not applicable",
}
GRADE_MEANING: dict[Grade, str] = {
    "adverse": "Evidence counts against it, whether or not the failure was waived.",
    "missing": "Nothing supports it, or an essential part is absent.",
    "stale": "The evidence that would support it is older than the policy allows.",
    "partial": "A part is not covered, or the tests are too weak to rely on.",
    "document-only": "It rests on documents, which attest does not read.",
    "evidence-present": "Every part is covered, by tests that could have failed wherever a test "
    "is possible. This never means that the duty is met.",
    "not-applicable": "It asks nothing of this release, by its terms or on the signer's word.",
}


class Link(Frozen):
    """Evidence under a provision. `E1` is the first item of the verification's `evidence`."""

    evidence: str
    bearing: Bearing
    # Why its support is too weak to rely on.
    caveats: tuple[Caveat, ...] = added(())

    def remarks(self, but: Caveat | None = None) -> list[str]:
        return [WORDS[code].brief for code in self.caveats if code != but]


class PartFinding(Frozen):
    name: str
    essential: bool
    links: tuple[Link, ...]
    next_step: str
    grade: Grade
    # How it falls short. Empty if it does not.
    reason: str


class RiskFinding(Frozen):
    id: Risk
    name: str
    grade: Grade
    evidence: tuple[str, ...]


class ProvisionFinding(Frozen):
    id: Provision
    citation: str
    title: str
    obligation: str
    # A few words that must go wherever the grade goes, such as "documents only".
    qualifiers: tuple[str, ...]
    finding: str
    parts: tuple[PartFinding, ...]
    # Shown beside the provision. It never changes the grade.
    context: tuple[Link, ...]
    context_note: str
    cannot_show: str
    next_steps: tuple[str, ...]
    planned: tuple[KnownGap, ...]
    annexes: tuple[str, ...]
    code_of_practice: str
    grade: Grade
    # What the grade rests on or what it lacks, in one line.
    reason: str
    risks: tuple[RiskFinding, ...]
    # What would make sound the evidence that is there. `next_steps` is for what is not.
    to_strengthen: tuple[str, ...]

    @property
    def anchor(self) -> str:
        return "p" + re.sub(r"\W+", "-", self.id).rstrip("-")

    @property
    def steps(self) -> tuple[str, ...]:
        """Most urgent first. Review comes only when nothing else is left."""
        if self.to_strengthen and all(part.grade in SUPPORTED for part in self.parts):
            return self.to_strengthen
        return tuple(dict.fromkeys(self.next_steps + self.to_strengthen))

    def cited(self, bearing: Bearing) -> list[str]:
        """The evidence that has this bearing on any part."""
        links = [link for part in self.parts for link in part.links if link.bearing == bearing]
        names = [] if self.grade == "not-applicable" else [link.evidence for link in links]
        return list(dict.fromkeys(names))

    @property
    def open_parts(self) -> list[PartFinding]:
        return [part for part in self.parts if part.reason]

    @property
    def open_risks(self) -> list[RiskFinding]:
        return [risk for risk in self.risks if risk.grade != "evidence-present"]


class ArticleFinding(Frozen):
    id: str
    title: str
    binds: str
    note: str
    dates: str
    applicability: Applicability
    provisions: tuple[ProvisionFinding, ...]


class Findings(Frozen):
    map: Edition
    articles: tuple[ArticleFinding, ...]
    accuracy: tuple[Comparison, ...]
    retain_until: date | None
    shortfalls: tuple[Shortfall, ...]
    tied: Tied
    annexes: tuple[AnnexIndex, ...]

    @property
    def provisions(self) -> list[ProvisionFinding]:
        return [provision for article in self.articles for provision in article.provisions]

    @property
    def gaps(self) -> list[ProvisionFinding]:
        found = [one for one in self.provisions if one.open_parts or one.open_risks or one.planned]
        return sorted(found, key=lambda one: WORST_FIRST.index(one.grade))
