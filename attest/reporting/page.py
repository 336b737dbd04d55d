"""What the templates are given: the report, with long lists put in order and cut to fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from attest.core.common.codes import Reason
from attest.core.common.text import release_title, some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.policy import Policy
from attest.core.evidence.registry import KINDS
from attest.core.formats.manifest import runs_code
from attest.passports.audit import Audit
from attest.reporting import ranking, wording
from attest.reporting.account import OWN_ACCOUNT
from attest.reporting.content import AuditReport
from attest.reporting.first_page import first_page
from attest.reporting.law.accuracy import Comparison
from attest.reporting.law.caveats import Caveat
from attest.reporting.law.support import by_reference
from attest.reporting.open_points import BAD_NEWS
from attest.reporting.sections import section
from attest.reporting.sections.elements import Section

_MOST_SECTIONS = 24
_MOST_INDEXED = 150
_MOST_FILES = 12
_MOST_REASON_GROUPS = 20
_MOST_MOVES = 25
_OUTCOMES = ("worse", "differs", "not-measured", "better", "matches")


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
    groups = ranking.reason_groups(result.reasons, urgency)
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
        "said": {said.ref: said for said in content.results},
        "anchors": in_detail | indexed,
        "sections": [cited for ref, cited in evidence.items() if ref in in_detail],
        "sections_left_out": len(measured) - len(in_detail),
        "index": [cited for ref, cited in evidence.items() if ref in indexed],
        "reasons": groups[:_MOST_REASON_GROUPS],
        "is_own_account": content.account == OWN_ACCOUNT,
        "bad_news": BAD_NEWS,
        "first": first_page(content),
        "accuracy": sorted(findings.accuracy, key=_discrepancy),
        "moves": moves[:_MOST_MOVES],
        "moves_left_out": max(0, len(moves) - _MOST_MOVES),
        "reasons_left_out": sum(len(group.reasons) for group in groups[_MOST_REASON_GROUPS:]),
        "files": [(path, files[path]) for path in by_risk[:_MOST_FILES]],
        "sign_offs": sign_offs,
        "approved": [sign_off for sign_off in sign_offs if sign_off.counts],
        "refusals": refusals,
        "reviews": [endorsement for endorsement in endorsements if endorsement.review],
        "withdrawals": [endorsement for endorsement in endorsements if endorsement.withdrawal],
        "log": None if result.log == "none" else result.log,
        "waivers": [endorsement for endorsement in endorsements if endorsement.waiver],
        "later": [endorsement for endorsement in endorsements if endorsement.type == "evidence"],
        "policy_rules": list(_policy_rules(content.policy, result)),
        "policy_is_default": audited.policy.path is None,
        "components": list(result.tree()),
        "signing_tool": passport.predicate.tool,
    }


def _discrepancy(row: Comparison) -> tuple[int, float]:
    apart = 0 if row.measured is None else abs(row.measured - row.declared.value)
    return _OUTCOMES.index(row.outcome), -apart / (abs(row.declared.value) or 1)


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
