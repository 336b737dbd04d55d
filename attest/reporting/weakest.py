"""The weakest evidence, and what to do about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attest.core.common.base import Frozen
from attest.core.decision.judging import Judged
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.kinds.evaluation.groups import worst_group
from attest.core.evidence.policy import Policy
from attest.reporting import ranking, wording
from attest.reporting.changes import Move
from attest.reporting.law.caveats import NO_LIMIT, SERIOUS
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import by_reference

# A loss or a group's lag of this share matters more than a doubt about a result that passes.
_LARGE = 0.2


class Weakest(Frozen):
    """`evidence` is None where no result stands out, or there is none."""

    evidence: str | None
    text: str


class Weakness(NamedTuple):
    """The weakest evidence. It has no `step` if it only came close to a fault."""

    weakest: Weakest
    step: str = ""


UNMEASURED = Weakness(
    Weakest(evidence=None, text="Nothing measures how well it works."),
    "Test the model on cases that it was not trained on, and supply the results.",
)
# What to do about a reason, by its effect. Section 2 gives an engineer the reason's own remedy.
STEPS = {
    "fail": "Put it right and test again, or have a responsible person accept it in writing.",
    "inconclusive": "Have the test done again, in full and on this very model.",
    "deny": "Ask the provider to settle this before the model is used.",
}


def is_measured(judged: Sequence[Judged]) -> bool:
    """Whether any test that counts says how well the model works."""
    items = (piece.item for piece in judged)
    return any(item.kind == "evaluation" and item.counts and not item.risks for item in items)


def weakness(
    judged: Sequence[Judged], findings: Findings, policy: Policy, moves: Sequence[Move]
) -> Weakness:
    """The result that a reader should trust least."""
    ranked = [
        (ref, piece)
        for ref, piece in ranking.evidence(judged, findings)
        if piece.item.standing not in ranking.SET_ASIDE
        if not piece.item.phase or piece.item.reasons
    ]
    if not any(piece.record.measures for _, piece in ranked):
        return UNMEASURED
    ref, piece = ranked[0]
    item, caveat = piece.item, findings.worst_caveats().get(ref)

    def named(how: str, detail: str = f"{item.summary}.") -> Weakest:
        return Weakest(evidence=ref, text=f"{ref} {wording.kind(item.kind)} {how}: {detail}")

    if item.verdict in ("fail", "inconclusive"):
        how = "fails" if item.verdict == "fail" else "is inconclusive"
        how += ", under a waiver" * (item.standing == "waived")
        # Its summary may be an average, which hides the part that failed.
        worst = min(item.reasons, key=ranking.Urgency([piece], policy))
        return Weakness(named(how, worst.message), STEPS[worst.effect])
    if caveat in SERIOUS:
        return Weakness(named(caveat.weakness), caveat.step.format(ref))
    if not is_measured(judged):
        return UNMEASURED
    if setback := next(_large_setbacks(judged, policy, moves), None):
        return Weakness(setback, "Find the cause, and set a limit that would catch it.")
    if caveat and piece.record.measures:
        return Weakness(named(caveat.weakness), caveat.step.format(ref))
    if item.verdict == "recorded" and piece.record.measures:
        return Weakness(named("is held to no limit"), NO_LIMIT.step.format(ref))
    if item.warnings:
        step = f"Ask the provider about the warning on {ref}."
        return Weakness(named("has a warning", item.warnings[0].message), step)
    none = Weakest(evidence=None, text="None stands out: every result passes with no warning.")
    return Weakness(next(_closest_calls(judged, policy, moves), none))


def _large_setbacks(
    judged: Sequence[Judged], policy: Policy, moves: Sequence[Move]
) -> Iterator[Weakest]:
    """What the policy let through: a steep fall, a group far behind, or a result that is gone."""
    for move in moves:
        if move.evidence and (move.loss or 0) >= _LARGE:
            text = f"{move.evidence} got worse since the last release: {wording.moved(move)}."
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
            name = wording.spoken(score.name)
            text = f"{ref} is worst for one group: {name} is {value}."
            yield Weakest(evidence=ref, text=text)


def _evaluations(judged: Sequence[Judged], policy: Policy) -> Iterator[tuple[str, ranking.Scored]]:
    for ref, piece in by_reference(judged).items():
        if isinstance(piece.record, Evaluation) and piece.item.counts and not piece.item.phase:
            yield ref, ranking.scores(piece.record, piece.item, policy).scored
