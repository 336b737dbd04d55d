"""What a report says, in whatever format. The `.json` report is `AuditReport` as it stands."""

from collections.abc import Iterator
from typing import Literal

from pydantic import SerializeAsAny

from attest.core.common.base import Frozen, added, sha256
from attest.core.common.text import plural, shorten, some
from attest.core.common.version import TOOL
from attest.core.decision.results import Verification, noted
from attest.core.evidence.kinds.document import Document
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.policy import Policy, in_full
from attest.core.formats.release_file import PROVISIONS
from attest.passports.audit import Audit
from attest.reporting import ranking
from attest.reporting.changes import Changes, changes
from attest.reporting.law import caveats
from attest.reporting.law.ai_act import undeclared
from attest.reporting.law.findings import Findings
from attest.reporting.law.mapping import map_evidence
from attest.reporting.law.support import reference
from attest.reporting.outlook import AGAINST, Weakest, outlook
from attest.reporting.ranking import ByGroup, by_group

DISCLAIMER = (
    "This report lists evidence and gaps. It is not legal advice, a conformity assessment or a "
    "declaration under Article 47. A signature shows who released these files and that they are "
    "unchanged, not that what they say is true."
)

# Notes that a notice repeats, or that depend on how the passport reached us. Without them, a
# report made from a PDF's attachment is that PDF again, byte for byte.
_RESTATED = ("attachment-only", "weights-not-checked", "withheld", "no-reward-training")
# Notes that qualify the decision, and share a line of page one.
_DOUBTS = {
    "code-unscanned": "unscanned code",
    "judged-earlier": "judged as of an earlier time",
    "settings-missing": "absent settings files",
    "settings-unused": "policy settings that checked nothing",
    "parent-unchecked": "an unchecked parent",
    "baseline-named-otherwise": "a baseline of another name",
    "baseline-same-weights": "a baseline with these weights",
    "base-files-missing": "absent base files",
    "base-files-changed": "changed base files",
}
_MANY_USES = 10


class Notice(Frozen):
    """Something that a reader must know before relying on the decision."""

    code: str
    text: str


class AuditReport(Frozen):
    """The `.json` report. Nothing in it is cut short."""

    format: Literal["urn:attest:report:v1"] = "urn:attest:report:v1"
    report_id: str
    tool: str
    disclaimer: str
    notices: tuple[Notice, ...]
    verification: Verification
    policy: SerializeAsAny[Policy]
    ai_act: Findings
    weakest: Weakest
    next_step: str
    changes: Changes | None = added(None)
    # By the evidence that holds them: `E1` is the first item of the verification's.
    groups: dict[str, tuple[ByGroup, ...]] = added({})


def compose(audited: Audit, withhold_originals: bool) -> AuditReport:
    result = audited.result
    notes = [n for n in result.coded_notes() if n.code not in _RESTATED]
    evidence = result.evidence
    if withhold_originals:
        evidence = tuple(item.model_copy(update={"withheld": True}) for item in evidence)
    result = result.model_copy(update={**noted(notes), "evidence": evidence})
    filler = [] if withhold_originals else list(_placeholders(audited))
    findings = map_evidence(result, audited.judged, audited.policy.policy, filler)
    digest = sha256(f"{TOOL} {findings.map.version} {result.model_dump_json()}".encode())
    policy = audited.policy.policy
    since = changes(audited)
    weakest, next_step = outlook(audited, findings, since)
    return AuditReport(
        report_id="-".join(digest[start : start + 4] for start in (0, 4, 8, 12)).upper(),
        tool=TOOL,
        disclaimer=DISCLAIMER,
        notices=notices(result, findings),
        verification=result,
        policy=in_full(policy),
        ai_act=findings,
        weakest=weakest,
        next_step=next_step,
        changes=since,
        groups={
            reference(position): tuple(by_group(*ranking.scores(one.record, one.item, policy)))
            for position, one in enumerate(audited.judged)
            if isinstance(one.record, Evaluation) and any(s.group for s in one.record.scores)
        },
    )


def _placeholders(audited: Audit) -> Iterator[str]:
    names = {digest: name for name, digest in audited.passport.parts.items()}
    for position, one in enumerate(audited.judged):
        name = names.get(one.item.sha256, "")
        size = audited.source.size(name) if name and isinstance(one.record, Document) else 0
        if 0 < size <= caveats.MOST_READ and caveats.is_placeholder(audited.read(name, size)):
            yield reference(position)


def notices(result: Verification, findings: Findings | None = None) -> tuple[Notice, ...]:
    samples = {reference(position) for position, one in enumerate(result.evidence) if one.sample}
    shortfalls = [
        (one.code, one.text)
        for one in (findings.shortfalls if findings else ())
        if one.code != "stand-in"
        or not samples.issuperset(one.evidence)  # Sample data has its own.
    ]
    return tuple(Notice(code=code, text=text) for code, text in (*_notices(result), *shortfalls))


def _notices(result: Verification) -> Iterator[tuple[str, str]]:
    """Each is short enough for one line of page one, where none is ever left out."""
    items = {reference(position): item for position, item in enumerate(result.evidence)}
    notes = result.coded_notes()
    for code in AGAINST:
        if texts := [note.message for note in notes if note.code == code]:
            first = f" (1 of {len(texts):,})" * (len(texts) > 1)
            # Its last sentence says where, and section 1 has that.
            yield code, f"In another passport{first}, {shorten(texts[0].rsplit(' That ', 1)[0])}"
    if doubts := [words for code, words in _DOUBTS.items() if code in result.note_codes]:
        yield "noted", f"Noted in section 1: {some(doubts, 2)}."
    if not result.weights_checked:
        yield "weights-not-checked", "The weights were not checked: this covers the passport alone."
    if result.missing:
        count = f"{len(result.missing):,} of {result.model.files:,} signed files"
        yield "files-missing", f"Part of a release: {count} were not there, and were not checked."
    if result.changed:
        edited = shorten(some(result.changed, 3), 50)
        yield "files-changed", f"Documents not as signed, as the policy permits: {edited}."
    if not result.protected and result.reasons:
        reasons = plural(len(result.reasons), "reason")
        yield "open-stage", f"This stage is open. A protected stage would deny it, for {reasons}."
    if names := [name for name, item in items.items() if item.sample]:
        yield "sample-data", f"Sample data, not measurements of this model: {some(names)}."
    if result.waived:
        waived = plural(len(result.waived), "reason")
        yield "waived", f"Waived: {waived} for denial. A waiver does not change what was found."
    if not result.release.reward_trained:
        yield (
            "no-reward-training",
            "The signer declared that the model was not trained on a reward. Nothing checks that.",
        )
    if absent := undeclared(result.release.ai_act):
        yield (
            "applicability-undeclared",
            f"No {absent} is declared under the AI Act, so every article is shown.",
        )
    named = {gap.provision for gap in result.release.gaps}
    named.update(*(item.provisions for item in result.evidence))
    if names := sorted(named.difference(PROVISIONS)):
        yield "provision-unknown", f"To report on {shorten(some(names, 3), 50)}, upgrade attest."
    uses = {name: caveats.uses(it) for name, it in items.items() if it.kind == "document"}
    if names := [f"{name} for {count}" for name, count in uses.items() if count >= _MANY_USES]:
        yield (
            "one-for-many",
            f"One document is offered for many provisions and points: {some(names, 3)}.",
        )
    aside = ("untrusted", "not-permitted", "superseded")
    if names := [f"{name} {it.standing}" for name, it in items.items() if it.standing in aside]:
        yield "not-counted", f"Listed, but supporting nothing: {some(names, 3)}."
    if names := [name for name, item in items.items() if item.stale]:
        yield "stale", f"Stale, being older than the policy allows: {some(names)}."
    if names := [name for name, item in items.items() if item.withheld]:
        yield "withheld", f"Originals withheld, judged from their signed records: {some(names)}."
