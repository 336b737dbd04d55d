"""What the evidence shows for each provision. The `.json` report holds these."""

import re
from datetime import date
from typing import Literal, get_args

from attest.core.common.base import Frozen
from attest.core.formats.release import KnownGap
from attest.core.formats.release_file import Provision, Risk
from attest.reporting.law.accuracy import Comparison
from attest.reporting.law.ai_act import Applicability, Edition
from attest.reporting.law.caveats import NO_RISK, Caveat
from attest.reporting.law.support import Bearing, Link, Shortfall, Tied, refs
from attest.reporting.law.technical_file import AnnexIndex

Grade = Literal[
    "adverse", "missing", "stale", "partial", "document-only", "evidence-present", "not-applicable"
]
WORST_FIRST: tuple[Grade, ...] = get_args(Grade)
# The grades of what has support, however weak, and nothing against it.
SUPPORTED: tuple[Grade, ...] = ("partial", "document-only", "evidence-present")


class PartFinding(Frozen):
    """The evidence on one thing that a provision calls for."""

    name: str
    essential: bool
    links: tuple[Link, ...]
    next_step: str
    grade: Grade
    # How it falls short. Empty if it does not.
    reason: str


class RiskFinding(Frozen):
    """The tests that are offered for one systemic risk."""

    id: Risk
    name: str
    grade: Grade
    evidence: tuple[str, ...]


class ProvisionFinding(Frozen):
    """A provision's obligation, with its evidence, its grade and what to do next."""

    id: Provision
    citation: str
    title: str
    obligation: str
    # A few words that must go wherever the grade goes, such as "documents only".
    qualifiers: tuple[str, ...]
    finding: str
    parts: tuple[PartFinding, ...]
    # Evidence that is shown beside the provision, and never changes its grade.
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
    # How to mend evidence that is weak. `next_steps` is for what is absent, stale or adverse.
    to_strengthen: tuple[str, ...]

    @property
    def anchor(self) -> str:
        """Its id in the HTML, such as `p55-1-a`."""
        return "p" + re.sub(r"\W+", "-", self.id).rstrip("-")

    @property
    def steps(self) -> tuple[str, ...]:
        """All that is left to do, most urgent first. Review is asked for when nothing else is."""
        if self.to_strengthen and all(part.grade in SUPPORTED for part in self.parts):
            return self.to_strengthen
        return tuple(dict.fromkeys(self.next_steps + self.to_strengthen))

    def cited(self, bearing: Bearing) -> list[str]:
        """The evidence that has this bearing on any part."""
        if self.grade == "not-applicable":
            return []
        return refs((link for part in self.parts for link in part.links), bearing)

    @property
    def open_parts(self) -> list[PartFinding]:
        """The parts that fall short."""
        return [part for part in self.parts if part.reason]

    @property
    def open_risks(self) -> list[RiskFinding]:
        """The systemic risks that have no sound test."""
        return [risk for risk in self.risks if risk.grade != "evidence-present"]


class ArticleFinding(Frozen):
    """Whether an article applies, and what the evidence shows for each of its provisions."""

    id: str
    title: str
    binds: str
    note: str
    dates: str
    applicability: Applicability
    provisions: tuple[ProvisionFinding, ...]


class Findings(Frozen):
    """The evidence beside the AI Act. `articles` holds Articles 15, 53 and 55, in that order."""

    map: Edition
    articles: tuple[ArticleFinding, ...]
    accuracy: tuple[Comparison, ...]
    retain_until: date | None
    shortfalls: tuple[Shortfall, ...]
    tied: Tied
    annexes: tuple[AnnexIndex, ...]

    @property
    def provisions(self) -> list[ProvisionFinding]:
        """The provisions of every article, in the order of the Act."""
        return [provision for article in self.articles for provision in article.provisions]

    @property
    def gaps(self) -> list[ProvisionFinding]:
        """The provisions that fall short, or that the signer lists as a gap, worst first."""
        found = [
            provision
            for provision in self.provisions
            if provision.planned or provision.grade not in ("evidence-present", "not-applicable")
        ]
        return sorted(found, key=lambda provision: WORST_FIRST.index(provision.grade))

    def caveats_of(self, ref: str) -> list[Caveat]:
        """The caveats of one piece of evidence, the most serious first."""
        return [line.caveat for line in self.shortfalls if ref in line.evidence]

    def worst_caveats(self) -> dict[str, Caveat]:
        """The most serious caveat of each piece of evidence that has any."""
        # That a test names no systemic risk is a gap in the file, and no weakness of the test.
        lines = (line for line in reversed(self.shortfalls) if line.caveat is not NO_RISK)
        return {ref: line.caveat for line in lines for ref in line.evidence}
