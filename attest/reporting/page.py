"""What the templates are given: the report, with long lists put in order and cut short."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from attest.core.common.codes import Reason
from attest.core.common.text import some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.policy import Policy
from attest.core.formats.manifest import runs_code
from attest.passports.audit import Audit
from attest.reporting import ranking, wording
from attest.reporting.content import AuditReport
from attest.reporting.formats.attachments import key_name
from attest.reporting.law.accuracy import Comparison
from attest.reporting.law.findings import GRADES, ArticleFinding, ProvisionFinding
from attest.reporting.law.support import reference
from attest.reporting.outlook import AGAINST, HOLLOW
from attest.reporting.sections import section
from attest.reporting.sections.elements import Section
from attest.reporting.wording import width

_MOST_SECTIONS = 24
_MOST_INDEXED = 150
_MOST_FILES = 12
_MOST_GROUPS = 20
_MOST_MOVES = 25
_OUTCOMES = ("worse", "differs", "not-measured", "better", "matches")


@dataclass(frozen=True, eq=False)
class Cited:
    """A piece of evidence under the name that the report cites it by."""

    ref: str
    judged: Judged
    item: Item
    policy: Policy
    urgency: ranking.Urgency
    # Its weightiest shortfall, by code.
    shortfall: str | None

    @property
    def flags(self) -> list[str]:
        """For page one, where a bare "Pass" would flatter it."""
        short = wording.SHORTFALL.get(self.shortfall or "")
        return wording.flags(self.item) or ([short] if short else [])

    @cached_property
    def reasons(self) -> list[Reason]:
        return sorted(self.item.reasons, key=self.urgency)

    @cached_property
    def section(self) -> Section:
        return section(self.judged.record, self.judged.item, self.policy)


@dataclass(frozen=True)
class Group:
    """Reasons with one code and one remedy, worst first."""

    code: str
    remedy: str
    reasons: Sequence[Reason]


def page_context(content: AuditReport, audited: Audit, form: str) -> dict[str, object]:
    result, passport = content.verification, audited.passport
    urgency = ranking.Urgency(audited.judged, content.policy)
    codes = {ref: one.code for one in reversed(content.ai_act.shortfalls) for ref in one.evidence}
    cited = [
        Cited(
            reference(position),
            judged,
            item,
            content.policy,
            urgency,
            codes.get(reference(position)),
        )
        for position, (judged, item) in enumerate(zip(audited.judged, result.evidence, strict=True))
    ]
    by_ref = {one.ref: one for one in cited}
    worst = [by_ref[ref] for ref, _ in ranking.evidence(audited.judged, content.ai_act)]
    detailed = [one for one in worst if one.judged.record.measures]
    in_detail = {one.ref for one in detailed[:_MOST_SECTIONS]}
    indexed = {one.ref for one in worst[:_MOST_INDEXED]}
    files = passport.manifest.files
    by_risk = sorted(files, key=lambda path: (not runs_code(files[path].type), -files[path].size))
    groups = _groups(sorted(result.reasons, key=urgency))
    moves = (
        [one for one in content.changes.moves if one.outcome != "same"] if content.changes else []
    )
    hollow = any(one.code in HOLLOW for one in content.ai_act.shortfalls)
    hollow |= any(one.code in AGAINST for one in content.notices)
    return {
        "format": form,
        "report": content,
        "result": result,
        "release": result.release,
        "ai_act": content.ai_act,
        "title": " ".join(filter(None, (result.release.name, result.release.version))) or "Model",
        "evidence": by_ref,
        "anchors": in_detail | indexed,
        "worst_first": worst,
        "sections": [one for one in cited if one.ref in in_detail],
        "sections_left_out": len(detailed) - len(in_detail),
        "index": [one for one in cited if one.ref in indexed],
        "reasons": groups[:_MOST_GROUPS],
        "first": first_page(content, _leading(groups)),
        "qualified": bool(result.reasons or result.waived or hollow or not result.weights_checked),
        "accuracy": sorted(content.ai_act.accuracy, key=_discrepancy),
        "moves": moves[:_MOST_MOVES],
        "moves_left_out": max(0, len(moves) - _MOST_MOVES),
        "reasons_left_out": sum(len(group.reasons) for group in groups[_MOST_GROUPS:]),
        "files": [(path, files[path]) for path in by_risk[:_MOST_FILES]],
        "sign_offs": [one for one in result.endorsements if one.sign_off],
        "approved": [one for one in result.endorsements if one.sign_off and one.counts],
        "refusals": [one for one in result.endorsements if one.type == "refusal"],
        "refused": [one for one in result.endorsements if one.type == "refusal" and one.counts],
        "waivers": [one for one in result.endorsements if one.waiver],
        "later": [one for one in result.endorsements if one.type == "evidence"],
        "policy_rules": list(_rules(content.policy, result)),
        "policy_is_default": audited.policy.path is None,
        "signing_tool": passport.predicate.tool,
    }


def _discrepancy(row: Comparison) -> tuple[int, float]:
    apart = 0 if row.measured is None else abs(row.measured - row.declared.value)
    return _OUTCOMES.index(row.outcome), -apart / (abs(row.declared.value) or 1)


def _leading(groups: Sequence[Group]) -> list[str]:
    """For page one: each piece of evidence is heard once before any is heard twice."""
    turns: dict[str | None, Iterator[int]] = defaultdict(count)
    return [
        f"First of {len(one.reasons):,} alike: " * (len(one.reasons) > 1) + one.reasons[0].message
        for one in sorted(groups, key=lambda group: next(turns[group.reasons[0].evidence]))
    ]


def _groups(reasons: Sequence[Reason]) -> list[Group]:
    grouped: dict[tuple[str, str], list[Reason]] = {}
    for reason in reasons:
        grouped.setdefault((reason.code, reason.remedy), []).append(reason)
    return [Group(code, remedy, own) for (code, remedy), own in grouped.items()]


def _rules(policy: Policy, result: Verification) -> Iterator[tuple[str, str]]:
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
        "Proven signing time": "required" * policy.require_timestamp,
        "Expected model name": policy.model_name or "",
        "Stand-ins accepted": some(policy.accept_backends, 20),
        "Exclusions allowed": some(policy.allow_exclusions, 20),
        "Documents that may change": some(policy.allow_changes, 20),
        "Revoked keys and passports": f"{revoked:,}" * bool(revoked),
    }
    yield from ((name, value) for name, value in optional.items() if value)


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


# A line that the page wraps could not be pasted.
_COLUMNS, _PIECE = 92, 56


@dataclass(frozen=True)
class Given:
    """What a report was made with, where its verification does not tell."""

    keys: Sequence[str]
    identities: Sequence[tuple[str, str]]
    policy: bool
    trusted_root: bool
    tsa_root: bool
    allow_missing: bool
    templates: bool


def commands(result: Verification, given: Given, form: str) -> dict[str, list[str]]:
    """Each as its lines. Capitals stand for the reader's own files."""
    withheld = [item.withheld for item in result.evidence]
    shared = ["--passport " + ("REPORT.pdf" if form == "pdf" else "PASSPORT")]
    shared += [*_trust(result, given), _flag("--stage", result.stage), *_relatives(result)]
    shared += ["--allow-missing"] * given.allow_missing
    shared += ["--allow-withheld"] * (form != "pdf" and any(withheld))
    again = ["attest report", "MODEL" if result.weights_checked else "--skip-model", *shared]
    again += ["--withhold-originals"] * (form == "pdf" and set(withheld) == {True})
    again += ["--templates TEMPLATES"] * given.templates
    again += [f"--at {result.at.isoformat()}", f"--out again.{form}"]
    return {"verify": _lines(["attest verify MODEL", *shared]), "again": _lines(again)}


def _trust(result: Verification, given: Given) -> Iterator[str]:
    for key in sorted(given.keys):
        yield "--key " + ("SIGNER.pub" if key == result.signer.key else key_name(key))
    for identity, issuer in given.identities:
        yield from (_flag("--identity", identity), _flag("--issuer", issuer))
    yield from ["--policy policy.toml"] * given.policy
    yield from ["--trusted-root ROOT.json"] * given.trusted_root
    yield from ["--tsa-root TSA.pem"] * given.tsa_root


def _relatives(result: Verification) -> Iterator[str]:
    if result.lineage and result.lineage.checked:
        yield "--parent PARENT"
        yield from ["--parent-model PARENT_MODEL"] * result.lineage.files_checked
    if result.baseline:
        yield "--baseline " + ("none" if result.baseline == "none" else "BASELINE")


def _flag(name: str, value: str) -> str:
    """A long value goes on at the very start of the next line, where a shell joins it up."""
    pieces = [shlex.quote(value[at : at + _PIECE]) for at in range(0, len(value), _PIECE)]
    return name + ("=" if value.startswith("-") else " ") + "\\\n".join(pieces)


def _lines(words: Sequence[str]) -> list[str]:
    text = words[0]
    for word in words[1:]:
        fits = len(text.rpartition("\n")[2]) + len(word) < _COLUMNS
        text += f" {word}" if fits else f" \\\n  {word}"
    return text.split("\n")
