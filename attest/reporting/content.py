"""What a report says, in whatever format. The `.json` report is `AuditReport` as it stands."""

from collections.abc import Sequence
from typing import Literal

from pydantic import SerializeAsAny

from attest.core.common.base import Frozen, added, sha256
from attest.core.common.codes import CODES, Reason
from attest.core.common.version import TOOL
from attest.core.decision.results import ComponentItem, Item, Verification, noted
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.policy import Policy, in_full
from attest.core.formats.identity import Signer
from attest.core.formats.items import DrawnSample
from attest.passports.audit import Audit
from attest.reporting import ranking
from attest.reporting.account import RunsOut, account, completeness, runs_out
from attest.reporting.changes import Changes, changes
from attest.reporting.law.findings import Findings
from attest.reporting.law.mapping import map_evidence
from attest.reporting.law.support import by_reference
from attest.reporting.notices import Notice, notices
from attest.reporting.open_points import OpenPoint, open_points
from attest.reporting.risk_table import RiskRow, risk_table
from attest.reporting.sentences import Result, results
from attest.reporting.weakest import Weakest, weakness

DISCLAIMER = (
    "This report lists evidence and gaps. It is not legal advice, a conformity assessment or a "
    "declaration under Article 47. A signature shows who released these files and that they are "
    "unchanged, not that what they say is true."
)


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
    # Whose account this is, and how complete the technical file is.
    account: str
    completeness: str
    # Both come worst first.
    open_points: tuple[OpenPoint, ...]
    results: tuple[Result, ...]
    # Empty unless Article 55 applies.
    risks: tuple[RiskRow, ...]
    runs_out: RunsOut | None
    changes: Changes | None = added(None)
    # For each evaluation whose original the report holds, by its number: a few items drawn from it.
    samples: dict[str, tuple[DrawnSample, ...]] = added({})
    # The key is the evidence that holds them. `E1` is the first item of the verification's.
    groups: dict[str, tuple[ranking.ByGroup, ...]] = added({})


def compose(
    audited: Audit,
    withhold_originals: bool,
    publish_originals: bool = False,
    sealer: Signer | None = None,
) -> AuditReport:
    """Work out all that a report says about a verification. `sealer` will seal it."""
    result, policy = audited.result, audited.policy.policy
    # Restated notes may depend on how the passport was read. Without them, a report that is made
    # from a PDF's attachment is that PDF again, byte for byte.
    notes = [note for note in audited.notes if CODES[note.code].in_report != "restated"]

    def is_withheld(item: Item) -> bool:
        unasked = item.private and not publish_originals
        return withhold_originals or unasked or not audited.has_original(item)

    evidence = tuple(i.model_copy(update={"withheld": is_withheld(i)}) for i in result.evidence)
    result = result.model_copy(update={**noted(notes), "evidence": evidence})
    result = result.model_copy(update={"components": _without_originals(result.components)})
    findings = map_evidence(result, audited.judged, policy)
    digest = sha256(f"{TOOL} {findings.map.version} {result.model_dump_json()}".encode())
    since = changes(audited)
    weak = weakness(audited.judged, findings, policy, since.moves if since else ())
    points = open_points(result, audited.judged, policy, findings, weak)
    return AuditReport(
        report_id="-".join(digest[start : start + 4] for start in (0, 4, 8, 12)).upper(),
        tool=TOOL,
        disclaimer=DISCLAIMER,
        notices=notices(result, notes, findings.shortfalls),
        verification=result,
        policy=in_full(policy),
        ai_act=findings,
        weakest=weak.weakest,
        next_step=points[0].step if points else "Keep this report with the technical file.",
        account=account(result, sealer),
        completeness=completeness(findings),
        open_points=points,
        results=results(ranking.evidence(audited.judged, findings), result, policy),
        risks=risk_table(findings, audited.judged, policy),
        runs_out=runs_out(audited),
        changes=since,
        groups={
            ref: tuple(ranking.by_group(ranking.scores(piece.record, piece.item, policy)))
            for ref, piece in by_reference(audited.judged).items()
            if isinstance(piece.record, Evaluation)
            if any(score.group for score in piece.record.scores)
        },
    )


def _without_originals(components: Sequence[ComponentItem]) -> tuple[ComponentItem, ...]:
    """Components as a report carries them, so that it is the same wherever they were read."""
    return tuple(
        part.model_copy(
            update={
                "evidence": tuple(i.model_copy(update={"withheld": True}) for i in part.evidence),
                "components": _without_originals(part.components),
                "reasons": tuple(map(Reason.without_place, part.reasons)),
                "waived": tuple(map(Reason.without_place, part.waived)),
            }
        )
        for part in components
    )
