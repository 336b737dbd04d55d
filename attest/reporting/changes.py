"""What changed since the baseline, worst first. Both releases are judged by today's policy."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, get_args

from attest.core.common.base import Frozen, added
from attest.core.common.spellings import plain
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.kinds.evaluation import EvaluationRules
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Verdict
from attest.core.measure.baseline import REGRESSED, Figure, direction_of
from attest.core.measure.metric import as_share
from attest.fleet.difference import Difference, FileChanges, Side, difference
from attest.passports.audit import Audit
from attest.reporting.law.support import by_reference
from attest.reporting.ranking import SET_ASIDE

Outcome = Literal[
    "over-limit", "worse", "gone", "not-comparable", "changed", "new", "better", "same"
]
_OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_BEST_FIRST = ("pass", "recorded", "inconclusive", "fail")
# The recomputed facts to compare for the kinds that have no figures. More is better in each.
_FACTS = {"validity_all_controls": "validity", "overall": "overall score"}


class Move(Frozen):
    """How a figure, or a report's verdict, changed. A side that lacks it has None."""

    kind: str
    name: str
    evidence: str | None
    before: Verdict | float | None
    after: Verdict | float | None
    outcome: Outcome
    # How the two measurements differ, where they cannot be compared.
    unlike: tuple[str, ...] = ()
    # How far a figure fell, as a share of the larger value, whether or not the two are comparable.
    loss: float | None = added(None)

    @property
    def is_setback(self) -> bool:
        """Whether the result got worse or is gone."""
        return self.outcome in ("over-limit", "worse", "gone") or self.loss is not None


class Changes(Frozen):
    """How a release differs from its baseline, with the worst moves first."""

    baseline: Side
    summary: str
    moves: tuple[Move, ...]
    files: FileChanges
    # The declarations that differ, by name.
    declarations: tuple[str, ...]


class _Measurement(NamedTuple):
    """A figure, with the evidence that holds it."""

    ref: str
    figure: Figure


# A move, with the weight that orders it among those of its outcome. The heaviest comes first.
_Weighed = tuple[float, Move]


def changes(audited: Audit) -> Changes | None:
    """Compare a release with its baseline, or give None if it has none."""
    earlier = audited.case.baseline
    if not isinstance(earlier, Case):
        return None
    then, now = assess(earlier, audited.policy.policy, audited.result.at).judged, audited.judged
    differs = difference(earlier.passport, _counted(then), audited.passport, _counted(now))
    weighed = [*_verdict_moves(differs, now), *_figure_moves(then, now, audited.policy.policy)]
    weighed.sort(key=lambda pair: (_tier(pair[1]), -pair[0]))
    moves = tuple(move for _, move in weighed)
    counts = Counter(move.outcome for move in moves)
    tally = [f"{count:,} {outcome.replace('-', ' ')}" for outcome, count in counts.items()]
    return Changes(
        baseline=differs.a,
        summary=", ".join(tally) or "no result to compare",
        moves=moves,
        files=differs.files,
        declarations=tuple(declaration.name for declaration in differs.release),
    )


def _tier(move: Move) -> int:
    """A loss ranks as worse, even if it was measured in another way or is no longer measured."""
    lost = move.is_setback and move.outcome != "over-limit"
    return _OUTCOMES.index("worse" if lost else move.outcome)


def _counts(item: Item) -> bool:
    return item.standing not in SET_ASIDE and item.binding != "mismatch" and not item.phase


def _counted(judged: Sequence[Judged]) -> list[Judged]:
    """Evidence that counts for nothing must not stand in for a result that is gone."""
    return [piece for piece in judged if _counts(piece.item)]


def _verdict_moves(differs: Difference, judged: Sequence[Judged]) -> Iterator[_Weighed]:
    """The verdicts that changed. Each outweighs any figure, unless its report is merely gone."""
    items = by_reference(piece.item for piece in judged)
    refs = {(item.kind, item.file, item.verdict): ref for ref, item in items.items()}
    for report in differs.evidence:
        before, after = report.before, report.after
        if before == after:
            continue
        outcome: Outcome = "gone"
        if before and after:
            outcome = "worse" if _BEST_FIRST.index(after) > _BEST_FIRST.index(before) else "better"
        elif after:
            outcome = "worse" if after in ("fail", "inconclusive") else "new"
        move = Move(
            kind=report.kind,
            name=report.file,
            evidence=refs.get((report.kind, report.file, after)) if after else None,
            before=before,
            after=after,
            outcome=outcome,
        )
        yield (3 + _BEST_FIRST.index(after) if after else float(before != "recorded")), move


def _measurements(
    judged: Sequence[Judged], policy: Policy
) -> dict[tuple[str, str], list[_Measurement]]:
    """The figures of the evidence that counts, by their kind and their name in any spelling."""
    found: dict[tuple[str, str], list[_Measurement]] = {}
    for ref, piece in by_reference(judged).items():
        item = piece.item
        if not _counts(item):
            continue
        figures = list(piece.record.figures()) or [
            Figure(name, value, True)
            for key, name in _FACTS.items()
            if isinstance(value := item.facts.get(key), float)
        ]
        rules, scores = EvaluationRules.of(policy), getattr(piece.record, "scores", ())
        higher = {score.name: rules.direction(score) for score in scores}
        for figure in figures:
            direction = higher.get(figure.name, figure.higher_is_better)
            measurement = _Measurement(ref, replace(figure, higher_is_better=direction))
            found.setdefault((item.kind, plain(figure.name)), []).append(measurement)
    return found


def _figure_moves(
    then: Sequence[Judged], now: Sequence[Judged], policy: Policy
) -> Iterator[_Weighed]:
    before, after = _measurements(then, policy), _measurements(now, policy)
    over_limit = {
        (piece.item.kind, plain(reason.subject)): ref
        for ref, piece in by_reference(now).items()
        for reason in piece.item.reasons
        if reason.code == REGRESSED.name and _counts(piece.item)
    }
    for key in before | after:
        olds, news = before.get(key, []), after.get(key, [])
        # A figure that is gone weighs as a total loss.
        weight, loss, unlike = float(not news), None, list[str]()
        outcome: Outcome = "gone" if olds else "new"
        old, new = next(iter(olds), None), next(iter(news), None)
        if olds and news:
            # Of several runs, take the pair that shows the greatest loss.
            news = [run for run in news if run.ref == over_limit.get(key, run.ref)]
            pairs = [(a, b) for a in olds for b in news]
            alike = [(a, b) for a, b in pairs if not b.figure.unlike(a.figure)]
            old, new = max(alike or pairs, key=lambda pair: _weigh(*pair)[0])
            weight, outcome = _weigh(old, new)
            loss = weight if outcome == "worse" else None
            unlike = new.figure.unlike(old.figure)
            if new.figure.rescaled(old.figure):
                unlike.append("one looks like a share, and the other like a percentage")
            outcome = "over-limit" if key in over_limit else "not-comparable" if unlike else outcome
        move = Move(
            kind=key[0],
            name=(news or olds)[0].figure.name,
            evidence=new.ref if new else None,
            before=old.figure.value if old else None,
            after=new.figure.value if new else None,
            outcome=outcome,
            unlike=tuple(unlike),
            loss=loss,
        )
        yield weight, move


def _weigh(then: _Measurement, now: _Measurement) -> tuple[float, Outcome]:
    """The loss as a share of the larger figure, so that scales compare. A gain is negative."""
    old, new = then.figure, now.figure
    if new.rescaled(old):
        old, new = (replace(figure, value=as_share(figure.value)) for figure in (old, new))
    if math.isclose(old.value, new.value, rel_tol=1e-12):
        return 0, "same"
    larger = max(abs(old.value), abs(new.value))
    fall = old.value / larger - new.value / larger
    if (higher := direction_of(old, new)) is None:
        return abs(fall), "changed"
    loss = fall if higher else -fall
    return loss, "worse" if loss > 0 else "better"
