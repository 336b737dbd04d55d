"""Sharing out page one, which never overflows. The heights, in points, are those of report.css."""

from collections.abc import Sequence
from dataclasses import dataclass

from attest.reporting.content import AuditReport
from attest.reporting.fitting import width
from attest.reporting.law.findings import GRADES, ArticleFinding, ProvisionFinding

# What the masthead, the headings, the decision's fixed lines and the disclaimer leave.
_FREE = 520
_ROW, _NOTICE, _LINE, _GAP = 14, 11.5, 12, 2
_ONE_LINE = 55  # In ems, as in the template.
_EVIDENCE_ROWS, _MOST_REASONS, _MOST_PEOPLE = 6, 3, 2


@dataclass(frozen=True)
class FirstPage:
    reasons: Sequence[str]
    people: int
    evidence: int
    # Each article with the provisions that have a line, and the number that have none.
    articles: Sequence[tuple[ArticleFinding, Sequence[ProvisionFinding], int]]


def _height(text: str) -> int:
    return _GAP + _LINE * (1 if width(text[:200]) <= _ONE_LINE else 2)


def first_page(report: AuditReport, reasons: Sequence[str]) -> FirstPage:
    """Notices always fit. Reasons, evidence and provisions share the rest, each worst first."""
    result, articles = report.verification, report.ai_act.articles
    counted = [one for one in result.endorsements if one.counts]
    approvals = sum(one.sign_off is not None for one in counted)
    refused = any(one.type == "refusal" for one in counted)
    people = _MOST_PEOPLE if len(report.notices) < 12 else 1
    fixed = 5 + max(1, min(approvals, people)) + refused + bool(report.changes) + len(articles)
    free = _FREE - _NOTICE * len(report.notices) - _ROW * fixed
    free -= _height(f"Weakest evidence: {report.weakest.text}")
    free -= _height(f"Next step: {report.next_step}")

    shown: list[str] = []
    for reason in reasons[:_MOST_REASONS]:
        if not shown or free > 12 * _ROW:
            shown.append(reason)
            free -= _height(f"1. {reason}")

    rows, items = int(free // _ROW), max(1, len(result.evidence))
    due = [p for one in articles for p in one.provisions if p.parts and p.grade != "not-applicable"]
    evidence = max(1, min(items, rows, max(_EVIDENCE_ROWS, rows - len(due))))
    worst = sorted(due, key=lambda p: list(GRADES).index(p.grade))
    kept, left_out = ({p.id for p in part} for part in (worst[: max(0, rows - evidence)], worst))
    left_out -= kept
    return FirstPage(
        reasons=shown,
        people=people,
        evidence=evidence - (evidence < items),  # One row counts the rest.
        articles=[
            (
                one,
                [p for p in one.provisions if p.id in kept],
                sum(p.id in left_out for p in one.provisions),
            )
            for one in articles
        ],
    )
