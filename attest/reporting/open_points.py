"""What is open, worst first, each with a next step that names no file or setting of attest's."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal, get_args

from attest.core.common.base import Frozen
from attest.core.common.codes import Reason, is_withdrawn
from attest.core.common.text import plural
from attest.core.decision.findings import FINDING_OPEN
from attest.core.decision.incidents import INCIDENT_OPEN, REPORT_OVERDUE
from attest.core.decision.judging import Judged
from attest.core.decision.mitigation import mitigations
from attest.core.decision.results import IncidentItem, Verification
from attest.core.decision.rules import REFUSED
from attest.core.evidence.policy import Policy
from attest.reporting import ranking, wording
from attest.reporting.law.findings import Findings, Grade
from attest.reporting.law.support import by_reference
from attest.reporting.notices import shown_as
from attest.reporting.weakest import STEPS, UNMEASURED, Weakness, is_measured

# The worst comes first.
Kind = Literal[
    "withdrawn",
    "incident",
    "refusal",
    "reason",
    "unverified",
    "finding",
    "unchecked",
    "waived",
    "past",
    "unmeasured",
    "risk",
    "weakest",
    "undeclared",
    "provision",
    "annex",
    "sign-off",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
# Someone or something speaks against the release.
BAD_NEWS = KINDS[: KINDS.index("unchecked")]

# The reasons that incidents and findings give. Those are told in their own words.
_OF_REPLIES = {INCIDENT_OPEN.name, REPORT_OVERDUE.name, FINDING_OPEN.name}
_FINDING_STEPS = {
    "open": "Ask the provider to answer it.",
    "answered": "Have whoever raised it read the answer in section 6, and close it if they agree.",
}
_GAPS: dict[Grade, str] = {
    "adverse": "evidence counts against it",
    "missing": "the evidence is missing",
    "stale": "the evidence is too old",
    "partial": "the evidence is incomplete or weak",
    "document-only": "it rests on documents alone",
}
_UNVERIFIED = "Unverified, from an unknown signer: "
_ASK = "Find out whose signature this is, and ask the provider to answer it."


class OpenPoint(Frozen):
    """One thing that is wrong, missing or unsettled."""

    kind: Kind
    text: str
    step: str
    evidence: str | None = None
    provision: str | None = None


def open_points(
    result: Verification,
    judged: Sequence[Judged],
    policy: Policy,
    findings: Findings,
    weak: Weakness,
) -> tuple[OpenPoint, ...]:
    """Everything that is open about a release."""
    urgency = ranking.Urgency(judged, policy)
    points = [
        *_reasons(result, urgency),
        *_unverified(result),
        *_replies(result),
        *_unchecked(result),
        *_weakest(result, judged, weak),
        *_risen_risks(judged),
        *_untested_risks(findings),
        *_gaps(findings),
        *_sign_off(result),
    ]
    return tuple(sorted(points, key=lambda point: KINDS.index(point.kind)))


def _reasons(result: Verification, urgency: ranking.Urgency) -> Iterator[OpenPoint]:
    refs = {item.canonical_sha256: ref for ref, item in by_reference(result.evidence).items()}

    def point(kind: Kind, alike: Sequence[Reason], step: str, lead: str = "") -> OpenPoint:
        first = alike[0]
        ref = refs.get(first.evidence or "")
        lead += f"First of {len(alike):,} alike: " * (len(alike) > 1)
        text = f"{lead}{first.message}" + f" ({ref})" * bool(ref)
        return OpenPoint(kind=kind, text=text, step=step, evidence=ref)

    reasons = (one for one in result.reasons if one.component or one.code not in _OF_REPLIES)
    for _, _, alike in ranking.reason_groups(reasons, urgency):
        if is_withdrawn(alike):
            step = "Stop using this model, and ask the provider what replaces it."
            yield point("withdrawn", alike, step)
        elif alike[0].code == REFUSED.name:
            yield point("refusal", alike, "Settle the objection. Only whoever refused can lift it.")
        else:
            yield point("reason", alike, STEPS[alike[0].effect])
    for _, _, alike in ranking.reason_groups(result.waived, urgency):
        step = "Read why it was accepted, in section 6, and have it put right before that ends."
        yield point("waived", alike, step, "Accepted for a time, and not put right: ")


def _unverified(result: Verification) -> Iterator[OpenPoint]:
    """Bad news from signers whom the verifier does not know. It decides nothing."""
    for endorsement in result.endorsements:
        if not endorsement.counts and not endorsement.signer.is_heard:
            if refusal := endorsement.refusal:
                text = f"{_UNVERIFIED}{refusal.person} refused this release. {refusal.reason}"
                yield OpenPoint(kind="unverified", text=text, step=_ASK)
            elif endorsement.withdrawal:
                text = f"{_UNVERIFIED}the release is withdrawn. {endorsement.withdrawal.reason}"
                yield OpenPoint(kind="unverified", text=text, step=_ASK)
    for ref, item in by_reference(result.evidence).items():
        if ranking.is_unverified_failure(item):
            failure = next(reason for reason in item.reasons if reason.effect == "fail")
            text = f"{_UNVERIFIED}{ref} {wording.kind(item.kind)} fails. {failure.message}"
            yield OpenPoint(kind="unverified", text=text, step=_ASK, evidence=ref)


def _replies(result: Verification) -> Iterator[OpenPoint]:
    """Incidents and findings. Anyone can close a stranger's, so those are shown in any state."""
    count = len(result.incidents)
    for incident in sorted(result.incidents, key=_gravity):
        text = "Serious incident" + f" (one of {count:,})" * (count > 1)
        text += f"{', with a report overdue' * incident.overdue}: {incident.summary}"
        if not incident.verified:
            yield OpenPoint(kind="unverified", text=_UNVERIFIED + text, step=_ASK)
        elif incident.state != "closed":
            step = "Have the provider put it right, and send each report to the authority in time."
            yield OpenPoint(kind="incident", text=text, step=step)
        else:
            yield OpenPoint(kind="past", text=text, step="Read what was done, in section 6.")
    for finding in result.findings:
        if not finding.verified:
            yield OpenPoint(kind="unverified", text=_UNVERIFIED + finding.summary, step=_ASK)
        elif finding.state != "closed":
            step = _FINDING_STEPS[finding.state]
            yield OpenPoint(
                kind="finding", text=finding.summary, step=step, provision=finding.provision
            )


def _gravity(incident: IncidentItem) -> tuple[bool, bool, bool, date]:
    """A sort key: a death first, then what is unresolved, overdue, and due soonest."""
    due = min((one.due for one in incident.deadlines if not one.met_at), default=date.max)
    return "death" not in incident.categories, bool(incident.resolved), not incident.overdue, due


def _unchecked(result: Verification) -> Iterator[OpenPoint]:
    if not result.weights_checked:
        text = "The model's files were not checked, so nothing shows that this is the model in use."
        yield OpenPoint(kind="unchecked", text=text, step="Have the files checked (Appendix C).")
    adverse = {code.name for code in shown_as("adverse", result.note_codes)}
    for note in result.coded_notes():
        if note.code in adverse:
            yield OpenPoint(kind="unchecked", text=note.message, step="Ask the provider about it.")


def _weakest(result: Verification, judged: Sequence[Judged], weak: Weakness) -> Iterator[OpenPoint]:
    if not is_measured(judged):
        yield OpenPoint(kind="unmeasured", text=UNMEASURED.weakest.text, step=UNMEASURED.step)
    ref = weak.weakest.evidence
    has_reasons = ref is not None and by_reference(result.evidence)[ref].reasons
    if weak.step and weak != UNMEASURED and not has_reasons:
        text = f"Weakest evidence: {weak.weakest.text}"
        yield OpenPoint(kind="weakest", text=text, step=weak.step, evidence=ref)


def _risen_risks(judged: Sequence[Judged]) -> Iterator[OpenPoint]:
    for pair in mitigations(judged):
        if worse := next((one for one in pair.figures if one.is_judged and one.is_worse), None):
            moved = (
                f"{wording.spoken(worse.name)} went from {worse.before:.3g} to {worse.after:.3g}"
            )
            text = f"A dangerous ability is worse after its mitigation than before: {moved}."
            yield OpenPoint(kind="risk", text=text, step="Find the cause, and mitigate it again.")


def _untested_risks(findings: Findings) -> Iterator[OpenPoint]:
    applying = [
        article for article in findings.articles if article.applicability.state == "applies"
    ]
    graded = next((p.risks for article in applying for p in article.provisions if p.risks), ())
    if untested := [risk.name.lower() for risk in graded if risk.grade == "missing"]:
        text = f"No complete test with a limit covers these systemic risks: {'; '.join(untested)}."
        yield OpenPoint(kind="risk", text=text, step="Measure each, against a stated limit.")


def _gaps(findings: Findings) -> Iterator[OpenPoint]:
    if findings.articles[0].applicability.state == "undetermined":
        text = "The provider has not said which rules of the AI Act apply to it."
        step = "Ask the provider for its role, and whether this is high-risk or general-purpose."
        yield OpenPoint(kind="undeclared", text=text, step=step)
    for gap in (gap for gap in findings.gaps if gap.grade in _GAPS):
        subject = f"{gap.title} (Article {wording.short_citation(gap.id)})"
        text = f"{subject}: {_GAPS[gap.grade]} ({gap.reason})."
        yield OpenPoint(kind="provision", text=text, step=gap.steps[0], provision=gap.id)
    for annex in findings.annexes:
        size = f"of the {len(annex.points)} in Annex {annex.id}"
        if blank := annex.count("blank"):
            text = f"The technical file has nothing on {plural(blank, 'point')} {size}."
            yield OpenPoint(kind="annex", text=text, step="Write a document on each of them.")
        if unreviewed := annex.count("unreviewed"):
            text = f"Nobody has reviewed a document on {plural(unreviewed, 'point')} {size}."
            step = "Have a responsible person review a document on each, and sign for it."
            yield OpenPoint(kind="annex", text=text, step=step)


def _sign_off(result: Verification) -> Iterator[OpenPoint]:
    step = "Have a responsible person sign it off, under the rules of this report."
    sign_offs = wording.approvals(result)
    if not sign_offs:
        yield OpenPoint(kind="sign-off", text="No named person has signed it off.", step=step)
    elif all(sign_off.policy != result.policy_digest for sign_off in sign_offs):
        text = "No sign-off is known to have been given under the rules of this report."
        yield OpenPoint(kind="sign-off", text=text, step=step)
