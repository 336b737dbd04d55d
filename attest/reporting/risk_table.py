"""The four systemic risks, each with its weakest result and what that was before mitigation."""

from collections.abc import Sequence

from attest.core.common.base import Frozen
from attest.core.decision.judging import Judged
from attest.core.decision.mitigation import Mitigation, mitigations
from attest.core.evidence.policy import Policy
from attest.core.formats.release_file import Risk
from attest.reporting import ranking
from attest.reporting.law.findings import WORST_FIRST, Findings, Grade
from attest.reporting.sentences import figure, reading


class RiskRow(Frozen):
    """One systemic risk. The texts are empty where nothing was measured."""

    id: Risk
    name: str
    # The worst that any provision gives it, among those that have a test of it.
    grade: Grade
    evidence: tuple[str, ...]
    measure: str = ""
    before: str = ""
    after: str = ""
    limit: str = ""


def risk_table(findings: Findings, judged: Sequence[Judged], policy: Policy) -> tuple[RiskRow, ...]:
    """A row for each risk, if Article 55 applies or any test names one."""
    by_risk = [
        provision.risks
        for article in findings.articles
        if article.applicability.state == "applies" or any(piece.item.risks for piece in judged)
        for provision in article.provisions
        if provision.risks
    ]
    ranked = ranking.evidence(judged, findings) if by_risk else []
    pairs, rows = mitigations(judged), []
    for graded in zip(*by_risk, strict=True):
        cited = tuple(dict.fromkeys(ref for finding in graded for ref in finding.evidence))
        grades = [finding.grade for finding in graded if finding.evidence]
        final = [(ref, piece) for ref, piece in ranked if ref in cited and not piece.item.phase]
        rows.append(
            RiskRow(
                id=graded[0].id,
                name=graded[0].name,
                grade=min(grades, key=WORST_FIRST.index, default="missing"),
                evidence=cited,
                **(_figures(*final[0], pairs, policy) if final else {}),
            )
        )
    return tuple(rows)


def _figures(
    ref: str, piece: Judged, pairs: Sequence[Mitigation], policy: Policy
) -> dict[str, str]:
    if (shown := reading(piece, policy)) is None:
        return {"measure": f"{ref} {piece.item.summary}"}
    earlier = (
        figure(one.before, shown.is_share)
        for pair in pairs
        if pair.after is piece.item
        for one in pair.figures
        if one.name == shown.key
    )
    ends = {"at least": shown.limit.least, "at most": shown.limit.most}
    limits = [f"{side} {shown.end(end)}" for side, end in ends.items() if end is not None]
    return {
        "measure": f"{ref} {shown.key}",
        "before": next(earlier, "not measured"),
        "after": shown.figure,
        "limit": ", ".join(limits) or "none",
    }
