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
from attest.core.evidence.record import Verdict
from attest.core.measure.baseline import REGRESSED, Figure
from attest.core.measure.metric import Metric, as_share
from attest.fleet.difference import Difference, FileChanges, Side, difference
from attest.passports.audit import Audit
from attest.reporting.law.support import by_reference
from attest.reporting.ranking import SET_ASIDE

Outcome = Literal[
    "over-limit", "worse", "gone", "not-comparable", "changed", "new", "better", "same"
]
_OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_BEST_FIRST = ("pass", "recorded", "inconclusive", "fail")
# Recomputed results of the kinds that have no figures. More is better.
_FACTS = {"validity_all_controls": "validity", "overall": "overall score"}


class Move(Frozen):
    """A figure, or a report's verdict. None is on the side that lacks it."""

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
        return self.outcome in ("over-limit", "worse", "gone") or self.loss is not None


class Changes(Frozen):
    baseline: Side
    summary: str
    moves: tuple[Move, ...]
    files: FileChanges
    # The declarations that differ, by name.
    declarations: tuple[str, ...]


class _Seen(NamedTuple):
    ref: str
    figure: Figure
    metric: str


def changes(audited: Audit) -> Changes | None:
    earlier = audited.case.baseline
    if not isinstance(earlier, Case):
        return None
    then = assess(earlier, audited.policy.policy, audited.result.at).judged
    apart = difference(earlier.passport, _counted(then), audited.passport, _counted(audited.judged))
    ranked = [*_verdicts(apart, audited.judged), *_figures(then, audited.judged)]
    ranked.sort(key=lambda pair: (_tier(pair[1]), -pair[0]))
    counts = Counter(move.outcome for _, move in ranked)
    said = [f"{count:,} {outcome.replace('-', ' ')}" for outcome, count in counts.items()]
    return Changes(
        baseline=apart.a,
        summary=", ".join(said) or "no result to compare",
        moves=tuple(move for _, move in ranked),
        files=apart.files,
        declarations=tuple(one.name for one in apart.release),
    )


def _tier(move: Move) -> int:
    """Measuring otherwise, or not at all, must not move a loss down the list."""
    lost = move.is_setback and move.outcome != "over-limit"
    return _OUTCOMES.index("worse" if lost else move.outcome)


def _counts(item: Item) -> bool:
    return item.standing not in SET_ASIDE and item.binding != "mismatch"


def _counted(judged: Sequence[Judged]) -> list[Judged]:
    """Evidence that counts for nothing must not stand in for a result that is gone."""
    return [one for one in judged if _counts(one.item)]


def _verdicts(apart: Difference, judged: Sequence[Judged]) -> Iterator[tuple[float, Move]]:
    """Each with its weight. A verdict outweighs any figure, unless it is merely gone."""
    items = by_reference(piece.item for piece in judged)
    refs = {(item.kind, item.file, item.verdict): ref for ref, item in items.items()}
    for one in apart.evidence:
        before, after = one.before, one.after
        outcome: Outcome = "gone"
        if before == after:
            continue
        if before and after:
            outcome = "worse" if _BEST_FIRST.index(after) > _BEST_FIRST.index(before) else "better"
        elif after:
            outcome = "worse" if after in ("fail", "inconclusive") else "new"
        ref = refs.get((one.kind, one.file, after)) if after else None
        move = Move(
            kind=one.kind, name=one.file, evidence=ref, before=before, after=after, outcome=outcome
        )
        yield (3 + _BEST_FIRST.index(after) if after else float(before != "recorded")), move


def _seen(judged: Sequence[Judged]) -> dict[tuple[str, str], list[_Seen]]:
    found: dict[tuple[str, str], list[_Seen]] = {}
    for ref, one in by_reference(judged).items():
        item = one.item
        figures = list(one.record.figures()) or [
            Figure(name, value, True)
            for key, name in _FACTS.items()
            if isinstance(value := item.facts.get(key), float)
        ]
        metrics = {score.name: score.metric for score in getattr(one.record, "scores", ())}
        for figure in figures if _counts(item) else ():
            seen = _Seen(ref, figure, metrics.get(figure.name, ""))
            found.setdefault((item.kind, plain(figure.name)), []).append(seen)
    return found


def _figures(then: Sequence[Judged], now: Sequence[Judged]) -> Iterator[tuple[float, Move]]:
    before, after = _seen(then), _seen(now)
    over = {
        (one.item.kind, plain(reason.subject)): ref
        for ref, one in by_reference(now).items()
        for reason in one.item.reasons
        if reason.code == REGRESSED.name and _counts(one.item)
    }
    for key in before | after:
        olds, news = before.get(key, []), after.get(key, [])
        # What is gone may have lost everything.
        weight, loss, unlike = float(not news), None, list[str]()
        outcome: Outcome = "gone" if olds else "new"
        old, new = next(iter(olds), None), next(iter(news), None)
        if olds and news:
            # Of several runs, the pair that shows the greatest loss.
            news = [one for one in news if one.ref == over.get(key, one.ref)]
            pairs = [(a, b) for a in olds for b in news]
            alike = [(a, b) for a, b in pairs if not b.figure.unlike(a.figure)]
            old, new = max(alike or pairs, key=lambda p: _weigh(*p)[0])
            weight, outcome = _weigh(old, new)
            loss = weight if outcome == "worse" else None
            unlike = new.figure.unlike(old.figure)
            if new.figure.rescaled(old.figure):
                unlike.append("one looks like a share, and the other like a percentage")
            outcome = "over-limit" if key in over else "not-comparable" if unlike else outcome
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


def _weigh(then: _Seen, now: _Seen) -> tuple[float, Outcome]:
    """The loss as a share of the larger figure, so that scales compare. A gain is negative."""
    old, new = then.figure, now.figure
    if new.rescaled(old):
        old, new = (replace(figure, value=as_share(figure.value)) for figure in (old, new))
    if math.isclose(old.value, new.value, rel_tol=1e-12):
        return 0, "same"
    larger = max(abs(old.value), abs(new.value))
    fall = old.value / larger - new.value / larger
    claims = {old.higher_is_better, new.higher_is_better} - {None}
    if not claims:
        claims = {Metric.named(now.metric).higher_is_better} - {None}
    if len(claims) != 1:
        return abs(fall), "changed"
    loss = fall if claims.pop() else -fall
    return loss, "worse" if loss > 0 else "better"
