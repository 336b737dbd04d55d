"""The two things that a reader wants after the decision: the weakest evidence, and what to do."""

from collections.abc import Iterator, Sequence

from attest.core.common.base import Frozen
from attest.core.decision.judging import Judged
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.kinds.evaluation.groups import Judged as Scored
from attest.core.evidence.kinds.evaluation.groups import worst_group
from attest.core.evidence.policy import Policy
from attest.passports.audit import Audit
from attest.reporting import ranking, wording
from attest.reporting.changes import Changes
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import reference

_MEASURE = "Measure these very weights, with the tool under attest run."
_REPLACE = "Replace it with a real measurement."
_MORE = "Measure it on more samples, and give their number."
_LIMIT = "Set a limit in the policy that a bad model would miss."
# By a shortfall's code: how the evidence is weak, and what mends that.
_WEAKNESSES = {
    "other-model": ("names another model", _MEASURE),
    "stand-in": ("comes from a stand-in", _REPLACE),
    "mostly-defeated": ("shows that most attacks succeeded", "Mitigate them, and test again."),
    "no-limit": ("could not have failed", _LIMIT),
    "too-small": ("is too small to tell", _MORE),
    "size-unknown": ("gives no sample size", _MORE),
    "short-document": ("is all but empty", "Attach the whole document."),
    "placeholder": ("is filler text", "Attach the real document."),
    "software-tests": ("measures no systemic risk", "Measure the model on each risk."),
    "stretched": ("is offered for more than it measures", "Offer a result for each."),
    "no-risk": ("is offered for no systemic risk", "Name its risks in attest.toml."),
}
# With one of these, a release that the policy allows is not shown in green.
HOLLOW = ("other-model", "stand-in", "mostly-defeated", "no-limit", "placeholder")
# The same for these notes, each with its next step.
AGAINST = {
    "refusal-elsewhere": "Settle the refusal in the other passport with its approver (section 1).",
    "failure-elsewhere": "Resolve the failure in the other passport, and test again (section 1).",
}
# A loss or a group's lag of this share matters more than a doubt about a result that passes.
_MARKED = 0.2


class Weakest(Frozen):
    """`evidence` is None where no result stands out, or there is none."""

    evidence: str | None
    text: str


def outlook(audited: Audit, findings: Findings, since: Changes | None) -> tuple[Weakest, str]:
    result, judged, policy = audited.result, audited.judged, audited.policy.policy
    weakest, remedy = _weakest(judged, findings, policy, since)
    if result.reasons:
        step = min(result.reasons, key=ranking.Urgency(judged, policy)).remedy.replace("`", "")
    elif against := [step for code, step in AGAINST.items() if code in result.note_codes]:
        step = against[0]
    elif not result.weights_checked:
        step = "Check the weights against this passport, with attest verify."
    elif remedy not in (_MEASURE, _REPLACE) and (
        gap := next((p for p in findings.gaps if p.steps), None)
    ):
        step = f"For Article {wording.short_citation(gap.id)}: {gap.steps[0]}"
    elif remedy:
        step = f"For {weakest.evidence}: {remedy}" if weakest.evidence else remedy
    elif not any(one.sign_off and one.counts for one in result.endorsements):
        step = "Have a responsible person sign it off, with attest endorse."
    else:
        step = "Nothing is open here. Keep this report with the technical file."
    return weakest, step


def _weakest(
    judged: Sequence[Judged], findings: Findings, policy: Policy, since: Changes | None
) -> tuple[Weakest, str]:
    ranked = [
        p for p in ranking.evidence(judged, findings) if p[1].item.standing not in ranking.ASIDE
    ]
    if not any(one.record.measures for _, one in ranked):
        text = "Nothing was measured: the passport holds no test result that counts."
        return Weakest(evidence=None, text=text), "Test the model, and sign it with the results."
    ref, item = ranked[0][0], ranked[0][1].item
    code = next((one.code for one in findings.shortfalls if ref in one.evidence), None)
    detail = f"{item.summary}."
    if item.verdict in ("fail", "inconclusive"):
        how = "fails" if item.verdict == "fail" else "is inconclusive"
        how += ", under a waiver" * (item.standing == "waived")
        # Its summary may be an average, which hides the part that failed.
        worst = min(item.reasons, key=ranking.Urgency([ranked[0][1]], policy))
        detail, remedy = worst.message, worst.remedy.replace("`", "")
    elif code not in HOLLOW and (marked := next(_marked(judged, policy, since), None)):
        return marked, "Find the cause, and set a limit in the policy that would catch it."
    elif code:
        how, remedy = _WEAKNESSES.get(code, ("falls short", ""))
    elif item.verdict == "recorded":
        how, remedy = "is held to no limit", _LIMIT
    elif item.warnings:
        how, detail = "has a warning", item.warnings[0].message
        remedy = item.warnings[0].remedy.replace("`", "")
    elif ref in findings.tied.declared:
        how, remedy = (
            "is tied to these weights by the signer's word alone",
            "Run it under attest run.",
        )
    else:
        none = Weakest(evidence=None, text="None stands out: every result passes with no warning.")
        return next(_nearest(judged, policy, since), none), ""
    return Weakest(evidence=ref, text=f"{ref} {wording.kind(item.kind)} {how}: {detail}"), remedy


def _passes(ref: str, kind: str, how: str) -> Weakest:
    return Weakest(evidence=ref, text=f"{ref} {wording.kind(kind)} passes, but {how}.")


def _runs(judged: Sequence[Judged], policy: Policy) -> Iterator[tuple[str, Scored]]:
    for position, one in enumerate(judged):
        if isinstance(one.record, Evaluation) and one.item.standing not in ranking.ASIDE:
            yield reference(position), ranking.scores(one.record, one.item, policy)[0]


def _lagging(judged: Sequence[Judged], policy: Policy, least: float) -> Iterator[Weakest]:
    found = [
        (ref, *worst)
        for ref, scored in _runs(judged, policy)
        if (worst := worst_group((score for score, _ in scored), scored)) and worst[0] >= least
    ]
    for ref, _, score in sorted(found, key=lambda one: -one[1]):
        value = wording.number(score.value, ".4g")
        yield Weakest(
            evidence=ref, text=f"{ref} Evaluation: its worst group, {score.name}, is at {value}."
        )


def _marked(judged: Sequence[Judged], policy: Policy, since: Changes | None) -> Iterator[Weakest]:
    """What the policy let through: a steep fall, a group far behind, a result that is gone."""
    moves = since.moves if since else ()
    for move in moves:
        if move.evidence and (move.loss or 0) >= _MARKED:
            text = f"{move.evidence} {wording.kind(move.kind)}: {wording.moved(move)}."
            yield Weakest(evidence=move.evidence, text=text)
    yield from _lagging(judged, policy, _MARKED)
    for move in moves:
        if move.outcome == "gone" and move.before != "recorded":
            yield Weakest(evidence=None, text=f"Since the last release, {wording.moved(move)}.")


def _nearest(judged: Sequence[Judged], policy: Policy, since: Changes | None) -> Iterator[Weakest]:
    """Where every result passes: what got worse, what chance may have passed, the worst group."""
    for move in since.moves if since else ():
        if move.is_setback and move.evidence:
            yield _passes(move.evidence, move.kind, wording.moved(move))
    for ref, scored in _runs(judged, policy):
        for score, own in scored:
            low, high = score.interval or (0, 0)
            for end in (end for one in own for end in (one.min, one.max) if end is not None):
                if low < end < high:
                    reach = f"{wording.span(score.interval, '.3g')}, crosses its limit of {end:g}"
                    yield _passes(ref, "evaluation", f"the 95% interval of {score.name}, {reach}")
    yield from _lagging(judged, policy, 0)
