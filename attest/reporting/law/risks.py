"""The grade of each systemic risk, by the tests that are offered for it."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from attest.core.decision.judging import Judged
from attest.core.decision.mitigation import mitigations
from attest.core.formats.release_file import Risk
from attest.reporting.law import caveats
from attest.reporting.law.ai_act import Duty
from attest.reporting.law.caveats import Caveat
from attest.reporting.law.findings import SUPPORTED, PartFinding, RiskFinding
from attest.reporting.law.grading import Items, best_possible
from attest.reporting.law.support import by_reference


def mitigated(
    judged: Sequence[Judged], found: Mapping[str, Collection[Caveat]]
) -> set[tuple[str, str]]:
    """Each later result, with each risk on which it is no worse than a sound earlier one."""
    refs = {id(piece.item): ref for ref, piece in by_reference(judged).items()}
    return {
        (refs[id(pair.after)], risk)
        for pair in mitigations(judged)
        if pair.before.counts and not (pair.before.reasons or found[refs[id(pair.before)]])
        if not any(one.is_worse for one in pair.figures if one.is_judged)
        for risk in pair.risks
    }


def risk_findings(
    duty: Duty,
    parts: Sequence[PartFinding],
    items: Items,
    paired: Collection[tuple[str, str]],
    names: Mapping[Risk, str],
) -> Iterator[RiskFinding]:
    """Grade each risk under one provision. `paired` is what `mitigated` gives."""
    tests = [link for part in parts for link in part.links if link.bearing != "not-counted"]
    needs_pair = any(part.before_and_after for part in duty.parts)
    for risk, name in names.items():
        links = [
            link
            for link in tests
            if (item := items[link.evidence]).kind in caveats.TESTS and risk in item.risks
        ]
        grade = best_possible(links)
        is_sound = any(
            link.bearing == "supports" and not link.caveats
            for link in links
            if not needs_pair or (link.evidence, risk) in paired
        )
        yield RiskFinding(
            id=risk,
            name=name,
            grade="partial" if grade in SUPPORTED and not is_sound else grade,
            evidence=tuple(link.evidence for link in links),
        )
