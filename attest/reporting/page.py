"""What the templates are given: the report, with long lists put in order and cut to fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from attest.core.common.codes import Reason
from attest.core.common.text import release_title, some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.policy import Policy
from attest.core.evidence.registry import KINDS
from attest.core.formats.manifest import runs_code
from attest.passports.audit import Audit
from attest.reporting import ranking, wording
from attest.reporting.content import AuditReport
from attest.reporting.law.accuracy import Comparison
from attest.reporting.law.caveats import SERIOUS, Caveat
from attest.reporting.law.findings import WORST_FIRST, ArticleFinding, ProvisionFinding
from attest.reporting.law.support import by_reference
from attest.reporting.notices import shown_as
from attest.reporting.sections import section
from attest.reporting.sections.elements import Section

_MOST_SECTIONS = 24
_MOST_INDEXED = 150
_MOST_FILES = 12
_MOST_REASON_GROUPS = 20
_MOST_MOVES = 25
_OUTCOMES = ("worse", "differs", "not-measured", "better", "matches")

# Page one's heights are in points, and follow report.css. `_FREE_HEIGHT` is what is left by the
# masthead, the headings, the decision's fixed lines and the disclaimer.
_FREE_HEIGHT = 520
_ROW, _NOTICE, _LINE, _GAP = 14, 11.5, 12, 2
_LINE_EMS = 55  # summary.html.j2 has the same width.
_EVIDENCE_ROWS, _MOST_REASONS, _MOST_PEOPLE = 6, 3, 2


@dataclass(frozen=True, eq=False)
class Cited:
    """A piece of evidence under the number that the report cites it by."""

    ref: str
    judged: Judged
    item: Item
    policy: Policy
    urgency: ranking.Urgency
    worst_caveat: Caveat | None

    @property
    def flags(self) -> list[str]:
        """The marks that go beside its verdict, where a bare "Pass" would mislead."""
        caveat = self.worst_caveat
        return wording.flags(self.item) or ([caveat.flag] if caveat and caveat.flag else [])

    @cached_property
    def reasons(self) -> list[Reason]:
        """The reasons against it, most urgent first."""
        return sorted(self.item.reasons, key=self.urgency)

    @cached_property
    def section(self) -> Section:
        """Its figures, charts and tables."""
        return section(self.judged.record, self.judged.item, self.policy)


@dataclass(frozen=True)
class ReasonGroup:
    """Reasons with one code and one remedy, worst first."""

    code: str
    remedy: str
    reasons: Sequence[Reason]


def page_context(content: AuditReport, audited: Audit, form: str) -> dict[str, object]:
    """The variables of the templates, apart from the commands that check the report."""
    result, passport, findings = content.verification, audited.passport, content.ai_act
    urgency = ranking.Urgency(audited.judged, content.policy)
    items, caveats = by_reference(result.evidence), findings.worst_caveats()
    evidence = {
        ref: Cited(ref, judged, items[ref], content.policy, urgency, caveats.get(ref))
        for ref, judged in by_reference(audited.judged).items()
    }
    worst_first = [evidence[ref] for ref, _ in ranking.evidence(audited.judged, findings)]
    measured = [cited for cited in worst_first if cited.judged.record.measures]
    in_detail = {cited.ref for cited in measured[:_MOST_SECTIONS]}
    indexed = {cited.ref for cited in worst_first[:_MOST_INDEXED]}
    files = passport.manifest.listed
    by_risk = sorted(files, key=lambda path: (not runs_code(files[path].type), -files[path].size))
    groups = _group_reasons(sorted(result.reasons, key=urgency))
    all_moves = content.changes.moves if content.changes else ()
    moves = [move for move in all_moves if move.outcome != "same"]
    endorsements = result.endorsements
    sign_offs = [endorsement for endorsement in endorsements if endorsement.sign_off]
    refusals = [endorsement for endorsement in endorsements if endorsement.type == "refusal"]
    return {
        "format": form,
        "report": content,
        "result": result,
        "release": result.release,
        "ai_act": findings,
        "title": release_title(result.release.name, result.release.version) or "Model",
        "evidence": evidence,
        "anchors": in_detail | indexed,
        "worst_first": worst_first,
        "sections": [cited for ref, cited in evidence.items() if ref in in_detail],
        "sections_left_out": len(measured) - len(in_detail),
        "index": [cited for ref, cited in evidence.items() if ref in indexed],
        "reasons": groups[:_MOST_REASON_GROUPS],
        "first": _first_page(content, _leading_reasons(groups)),
        "qualified": _is_qualified(content),
        "accuracy": sorted(findings.accuracy, key=_discrepancy),
        "moves": moves[:_MOST_MOVES],
        "moves_left_out": max(0, len(moves) - _MOST_MOVES),
        "reasons_left_out": sum(len(group.reasons) for group in groups[_MOST_REASON_GROUPS:]),
        "files": [(path, files[path]) for path in by_risk[:_MOST_FILES]],
        "sign_offs": sign_offs,
        "approved": [sign_off for sign_off in sign_offs if sign_off.counts],
        "refusals": refusals,
        "withdrawals": [endorsement for endorsement in endorsements if endorsement.withdrawal],
        "log": None if result.log == "none" else result.log,
        "refused": [refusal for refusal in refusals if refusal.counts],
        "waivers": [endorsement for endorsement in endorsements if endorsement.waiver],
        "later": [endorsement for endorsement in endorsements if endorsement.type == "evidence"],
        "policy_rules": list(_policy_rules(content.policy, result)),
        "policy_is_default": audited.policy.path is None,
        "components": list(result.tree()),
        "signing_tool": passport.predicate.tool,
    }


def _is_qualified(content: AuditReport) -> bool:
    """Whether the release, if it is allowed, is drawn in amber and not in green."""
    result = content.verification
    return bool(
        result.reasons
        or result.waived
        or not result.weights_checked
        or shown_as("adverse", result.note_codes)
        or any(shortfall.caveat in SERIOUS for shortfall in content.ai_act.shortfalls)
    )


def _discrepancy(row: Comparison) -> tuple[int, float]:
    apart = 0 if row.measured is None else abs(row.measured - row.declared.value)
    return _OUTCOMES.index(row.outcome), -apart / (abs(row.declared.value) or 1)


def _group_reasons(reasons: Sequence[Reason]) -> list[ReasonGroup]:
    grouped: dict[tuple[str, str], list[Reason]] = {}
    for reason in reasons:
        grouped.setdefault((reason.code, reason.remedy), []).append(reason)
    return [ReasonGroup(code, remedy, alike) for (code, remedy), alike in grouped.items()]


def _policy_rules(policy: Policy, result: Verification) -> Iterator[tuple[str, str]]:
    """The policy in words. Settings that are not in use and decide nothing are left out."""
    yield "Required evidence", ", ".join(result.required) or "none"
    in_use = {*result.required, *(item.kind for item in result.evidence)}
    for kind, rules in policy.tables().items():
        if (kind in in_use or rules != type(rules)()) and (words := rules.describe()):
            yield wording.kind(kind), words
    ages = [f"{kind}: {days:,} days" for kind, days in sorted(policy.max_age_days.items())]
    yield "Maximum age", ", ".join(ages) or "none"
    yield "Sign-offs required", f"{policy.approvals.required:,}"
    revoked = len(policy.revoked.keys) + len(policy.revoked.passports)
    optional = {
        "Named signers": some([f"{s.name} ({', '.join(s.roles)})" for s in policy.signers], 20),
        "Who may supply": "; ".join(
            f"{kind}: {some(names) or 'nobody'}" for kind, names in sorted(policy.suppliers.items())
        ),
        "Must be bound by digest": ", ".join(policy.require_digest),
        "Must be recomputed": ", ".join(filter(policy.wants_recomputed, KINDS)),
        "Proven signing time": "required" * policy.require_timestamp,
        "Last release": {"log": "from the log", "signed": "as signed", None: ""}[policy.baseline],
        "Latest release": "required" * policy.require_latest,
        "Expected model name": policy.model_name or "",
        "Stand-ins accepted": some(policy.accept_backends, 20),
        "Hosted models accepted": _accepted(policy.accept_hosted),
        "Third parties' models accepted": _accepted(policy.accept_upstream),
        "Components with rules of their own": some(list(policy.components), 20),
        "Exclusions allowed": some(policy.allow_exclusions, 20),
        "Documents that may change": some(policy.allow_changes, 20),
        "Revoked keys and passports": f"{revoked:,}" * bool(revoked),
    }
    yield from ((name, value) for name, value in optional.items() if value)


def _accepted(setting: tuple[str, ...] | bool) -> str:
    return "any" * setting if isinstance(setting, bool) else some(setting, 20)


@dataclass(frozen=True)
class FirstPage:
    """What page one has room for. `people` and `evidence` are numbers of rows."""

    reasons: Sequence[str]
    people: int
    evidence: int
    # Each article with the provisions that have a line, and the number that have none.
    articles: Sequence[tuple[ArticleFinding, Sequence[ProvisionFinding], int]]


def _leading_reasons(groups: Sequence[ReasonGroup]) -> list[str]:
    """A line for each group. Every piece of evidence gets one before any gets a second."""
    turns: dict[str | None, Iterator[int]] = defaultdict(count)
    lines = []
    for group in sorted(groups, key=lambda group: next(turns[group.reasons[0].evidence])):
        lead = f"First of {len(group.reasons):,} alike: " if len(group.reasons) > 1 else ""
        lines.append(lead + group.reasons[0].message)
    return lines


def _first_page(report: AuditReport, reasons: Sequence[str]) -> FirstPage:
    """Share out page one. Notices always fit, and reasons, evidence and provisions get the rest."""
    result, articles = report.verification, report.ai_act.articles
    counted = [endorsement for endorsement in result.endorsements if endorsement.counts]
    approvals = sum(endorsement.sign_off is not None for endorsement in counted)
    refused = any(endorsement.type == "refusal" for endorsement in counted)
    people = _MOST_PEOPLE if len(report.notices) < 12 else 1
    fixed_rows = 5 + max(1, min(approvals, people)) + refused + bool(report.changes) + len(articles)
    free = _FREE_HEIGHT - _NOTICE * len(report.notices) - _ROW * fixed_rows
    free -= _height(f"Weakest evidence: {report.weakest.text}")
    free -= _height(f"Next step: {report.next_step}")

    shown: list[str] = []
    for reason in reasons[:_MOST_REASONS]:
        if not shown or free > 12 * _ROW:
            shown.append(reason)
            free -= _height(f"1. {reason}")

    rows, items = int(free // _ROW), max(1, len(result.evidence))
    due = [p for p in report.ai_act.provisions if p.parts and p.grade != "not-applicable"]
    due.sort(key=lambda provision: WORST_FIRST.index(provision.grade))
    evidence_rows = max(1, min(items, rows, max(_EVIDENCE_ROWS, rows - len(due))))
    provision_rows = max(0, rows - evidence_rows)
    kept = {provision.id for provision in due[:provision_rows]}
    left_out = {provision.id for provision in due[provision_rows:]}
    return FirstPage(
        reasons=shown,
        people=people,
        evidence=evidence_rows - (evidence_rows < items),  # One row counts the rest.
        articles=[
            (
                article,
                [provision for provision in article.provisions if provision.id in kept],
                sum(provision.id in left_out for provision in article.provisions),
            )
            for article in articles
        ],
    )


def _height(text: str) -> int:
    return _GAP + _LINE * (1 if wording.width(text[:200]) <= _LINE_EMS else 2)
