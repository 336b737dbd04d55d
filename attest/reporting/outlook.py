"""The two things that a reader wants after the decision: the weakest evidence, and what to do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attest.core.common.base import Frozen
from attest.core.common.codes import Reason
from attest.core.decision.judging import Judged
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.kinds.evaluation.groups import worst_group
from attest.core.evidence.policy import Policy
from attest.passports.audit import Audit
from attest.reporting import ranking, wording
from attest.reporting.changes import Changes, Move
from attest.reporting.law.caveats import NO_LIMIT, NOT_THIS_MODEL, SERIOUS
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import by_reference
from attest.reporting.notices import shown_as

# A loss or a group's lag of this share matters more than a doubt about a result that passes.
_LARGE = 0.2


class Weakest(Frozen):
    """`evidence` is None where no result stands out, or there is none."""

    evidence: str | None
    text: str


class _Weakness(NamedTuple):
    weakest: Weakest
    remedy: str = ""
    # Whether the remedy comes before closing any gap under the AI Act.
    urgent: bool = False


def outlook(audited: Audit, findings: Findings, since: Changes | None) -> tuple[Weakest, str]:
    """The weakest evidence and the next step, as page one gives them."""
    result, judged, policy = audited.result, audited.judged, audited.policy.policy
    weakest, remedy, urgent = _weakness(judged, findings, policy, since.moves if since else ())
    gap = next((provision for provision in findings.gaps if provision.steps), None)
    if result.reasons:
        step = _remedy(min(result.reasons, key=ranking.Urgency(judged, policy)))
    elif adverse := shown_as("adverse", result.note_codes):
        step = adverse[0].remedy
    elif not result.weights_checked:
        step = "Check the weights against this passport, with attest verify."
    elif gap and not urgent:
        step = f"For Article {wording.short_citation(gap.id)}: {gap.steps[0]}"
    elif remedy:
        step = f"For {weakest.evidence}: {remedy}" if weakest.evidence else remedy
    elif not any(later.sign_off and later.counts for later in result.endorsements):
        step = "Have a responsible person sign it off, with attest endorse."
    else:
        step = "Nothing is open here. Keep this report with the technical file."
    return weakest, step


def _remedy(reason: Reason) -> str:
    return reason.remedy.replace("`", "")


def _weakness(
    judged: Sequence[Judged], findings: Findings, policy: Policy, moves: Sequence[Move]
) -> _Weakness:
    ranked = [
        (ref, piece)
        for ref, piece in ranking.evidence(judged, findings)
        if piece.item.standing not in ranking.SET_ASIDE
    ]
    if not any(piece.record.measures for _, piece in ranked):
        text = "Nothing was measured: the passport holds no test result that counts."
        remedy = "Test the model, and sign it with the results."
        return _Weakness(Weakest(evidence=None, text=text), remedy)
    ref, piece = ranked[0]
    item, caveat = piece.item, findings.worst_caveats().get(ref)

    def named(how: str, detail: str = f"{item.summary}.") -> Weakest:
        return Weakest(evidence=ref, text=f"{ref} {wording.kind(item.kind)} {how}: {detail}")

    if item.verdict in ("fail", "inconclusive"):
        how = "fails" if item.verdict == "fail" else "is inconclusive"
        how += ", under a waiver" * (item.standing == "waived")
        # Its summary may be an average, which hides the part that failed.
        worst = min(item.reasons, key=ranking.Urgency([piece], policy))
        return _Weakness(named(how, worst.message), _remedy(worst))
    if caveat not in SERIOUS and (setback := next(_large_setbacks(judged, policy, moves), None)):
        remedy = "Find the cause, and set a limit in the policy that would catch it."
        return _Weakness(setback, remedy)
    if caveat:
        return _Weakness(named(caveat.weakness), caveat.remedy, caveat in NOT_THIS_MODEL)
    if item.verdict == "recorded":
        return _Weakness(named("is held to no limit"), NO_LIMIT.remedy)
    if item.warnings:
        warning = item.warnings[0]
        return _Weakness(named("has a warning", warning.message), _remedy(warning))
    if ref in findings.tied.declared:
        how = "is tied to these weights by the signer's word alone"
        return _Weakness(named(how), "Run it under attest run.")
    none = Weakest(evidence=None, text="None stands out: every result passes with no warning.")
    return _Weakness(next(_closest_calls(judged, policy, moves), none))


def _large_setbacks(
    judged: Sequence[Judged], policy: Policy, moves: Sequence[Move]
) -> Iterator[Weakest]:
    """What the policy let through: a steep fall, a group far behind, or a result that is gone."""
    for move in moves:
        if move.evidence and (move.loss or 0) >= _LARGE:
            text = f"{move.evidence} {wording.kind(move.kind)}: {wording.moved(move)}."
            yield Weakest(evidence=move.evidence, text=text)
    yield from _lagging_groups(judged, policy, _LARGE)
    for move in moves:
        if move.outcome == "gone" and move.before != "recorded":
            yield Weakest(evidence=None, text=f"Since the last release, {wording.moved(move)}.")


def _closest_calls(
    judged: Sequence[Judged], policy: Policy, moves: Sequence[Move]
) -> Iterator[Weakest]:
    """Among passing results: what got worse, what may have passed by chance, the worst group."""
    for move in moves:
        if move.is_setback and move.evidence:
            yield _passes(move.evidence, move.kind, wording.moved(move))
    for ref, scored in _evaluations(judged, policy):
        for score, thresholds in scored:
            low, high = score.interval or (0, 0)
            for limit in ranking.limits(thresholds):
                if low < limit < high:
                    interval = wording.span(score.interval, ".3g")
                    how = f"the 95% interval of {score.name}, {interval}, crosses its limit of"
                    yield _passes(ref, "evaluation", f"{how} {limit:g}")
    yield from _lagging_groups(judged, policy, 0)


def _passes(ref: str, kind: str, how: str) -> Weakest:
    return Weakest(evidence=ref, text=f"{ref} {wording.kind(kind)} passes, but {how}.")


def _lagging_groups(judged: Sequence[Judged], policy: Policy, least: float) -> Iterator[Weakest]:
    """Each evaluation's worst group, if it lags by at least this share, the greatest lag first."""
    found = []
    for ref, scored in _evaluations(judged, policy):
        if worst := worst_group((score for score, _ in scored), scored):
            found.append((*worst, ref))
    for lag, score, ref in sorted(found, key=lambda group: -group[0]):
        if lag >= least:
            value = wording.number(score.value, ".4g")
            text = f"{ref} Evaluation: its worst group, {score.name}, is at {value}."
            yield Weakest(evidence=ref, text=text)


def _evaluations(judged: Sequence[Judged], policy: Policy) -> Iterator[tuple[str, ranking.Scored]]:
    for ref, piece in by_reference(judged).items():
        if isinstance(piece.record, Evaluation) and piece.item.standing not in ranking.SET_ASIDE:
            yield ref, ranking.scores(piece.record, piece.item, policy).scored
