"""The accuracy that the signer declares, against what the evaluations measured."""

import math
from collections import defaultdict
from collections.abc import Sequence

from attest.core.common.base import Frozen, added
from attest.core.common.spellings import plain
from attest.core.decision.datasets import ON_TRAINING_DATA
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.kinds.evaluation import OUTSIDE, Evaluation, Score
from attest.core.evidence.kinds.evaluation.declared import Outcome, outcome_of
from attest.core.evidence.kinds.evaluation.demands import WRONG_WAY
from attest.core.evidence.kinds.evaluation.groups import GAP
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.formats.release import DeclaredAccuracy
from attest.core.measure.baseline import NO_DIRECTION, REGRESSED
from attest.core.measure.limit import ANY_RESULT, Limit
from attest.core.measure.metric import SHARE, Metric, apparent_scale
from attest.reporting.law.caveats import could_miss
from attest.reporting.law.support import Bearing, bearing, by_reference

_BY_POLICY = (OUTSIDE.name, GAP.name, REGRESSED.name, NO_DIRECTION.name, WRONG_WAY.name)
# A tolerance may be this share of the declared figure, or this share of the scale.
_OF_FIGURE, _OF_SCALE = 0.2, 0.05


class Comparison(Frozen):
    """One declared figure against one measurement of it. `differs`: better or worse is unknown."""

    declared: DeclaredAccuracy
    outcome: Outcome
    bearing: Bearing | None = None
    evidence: str | None = None
    measured: float | None = None
    variant: str | None = None
    interval: tuple[float, float] | None = None
    # No measurement could have fallen short of the declared tolerance, so it was set aside.
    tolerance_ignored: bool = False
    samples: int | None = None
    # The declared figure, less its tolerance, is so poor that almost any model would bear it out.
    token: bool = False
    # The declared tolerance is too wide to bear anything out, and this one was applied.
    narrowed_to: float | None = added(None)


def compare(declared: Sequence[DeclaredAccuracy], judged: Sequence[Judged]) -> list[Comparison]:
    """Hold each declared figure against every overall score that has its task and metric."""
    places = defaultdict(list)
    for place, figure in enumerate(declared):
        places[plain(figure.task), Metric.named(figure.metric).key].append(place)
    found: list[list[Comparison]] = [[] for _ in declared]
    for ref, piece in by_reference(judged).items():
        if not isinstance(piece.record, Evaluation) or piece.item.binding == "mismatch":
            continue
        if piece.item.phase or ON_TRAINING_DATA.name in {r.code for r in piece.item.reasons}:
            continue
        item = _without_thresholds(piece.item)
        sizes = Sizes(piece.record.scores, item.samples)
        for score in piece.record.scores:
            if score.value is None or score.group:
                continue
            for name in score.metric_names:
                for place in places[plain(score.task), Metric.named(name).key]:
                    comparison = _compare(declared[place], score, score.value, ref, item)
                    found[place].append(comparison.model_copy(update={"samples": sizes.of(score)}))
    return [
        comparison
        for figure, comparisons in zip(declared, found, strict=True)
        for comparison in comparisons or [Comparison(declared=figure, outcome="not-measured")]
    ]


def _compare(
    figure: DeclaredAccuracy, score: Score, value: float, ref: str, item: Item
) -> Comparison:
    ignored = _admits_anything(figure, score)
    tolerance = None if ignored else figure.tolerance
    widest = _widest_tolerance(figure, score)
    if too_wide := (tolerance or 0) > widest + 1e-12:
        tolerance = widest
    outcome = outcome_of(figure, tolerance, score, value)
    counts = bearing(item)
    # As with any failure, a supplier who may not vouch can still speak against the release.
    can_refute = counts in ("supports", "stale") or (
        item.standing in ("not-permitted", "outdated") and not item.reasons
    )
    return Comparison(
        declared=figure,
        outcome=outcome,
        bearing="adverse" if can_refute and outcome in ("worse", "differs") else counts,
        evidence=ref,
        measured=value,
        variant=score.variant,
        interval=score.interval,
        tolerance_ignored=ignored,
        token=too_wide or _is_token(figure, tolerance, score, outcome),
        narrowed_to=widest if too_wide else None,
    )


def _without_thresholds(item: Item) -> Item:
    """The item without the policy's limits, since a low score that is declared is no fault here."""
    reasons = tuple(reason for reason in item.reasons if reason.code not in _BY_POLICY)
    failed = any(reason.effect == "fail" for reason in reasons)
    verdict = "fail" if failed else "inconclusive" if reasons else "pass"
    return item.model_copy(update={"reasons": reasons, "verdict": verdict})


def _admits_anything(figure: DeclaredAccuracy, score: Score) -> bool:
    """Whether the tolerance reaches the bad end of the scale, or both ends if that is unknown."""
    if not figure.tolerance:
        return False
    values = (figure.value, score.value or 0)
    scale = Metric.named(score.metric).scale_for(*values) or apparent_scale(*values)
    return not _as_limit(figure, figure.tolerance, score).can_miss(scale, margin=ANY_RESULT)


def _as_limit(figure: DeclaredAccuracy, tolerance: float, score: Score) -> Limit:
    """The declared figure less its tolerance, on the bad side, or on both if that is unknown."""
    least, most, higher = figure.value - tolerance, figure.value + tolerance, score.direction
    return Limit(None if higher is False else least, None if higher else most)


def _widest_tolerance(figure: DeclaredAccuracy, score: Score) -> float:
    """A low figure or a small test needs more room than a share of the figure gives."""
    span = (score.scale() or SHARE).span
    span = span if math.isfinite(span) else SHARE.span
    least, most = score.interval or (0, 0)
    return max(_OF_FIGURE * abs(figure.value), _OF_SCALE * span, (most - least) / 2)


def _is_token(
    figure: DeclaredAccuracy, tolerance: float | None, score: Score, outcome: Outcome
) -> bool:
    """Whether almost any model would bear out the figure with this tolerance."""
    if outcome == "matches" and not tolerance:
        return False
    return not could_miss(score, _as_limit(figure, tolerance or 0, score))
