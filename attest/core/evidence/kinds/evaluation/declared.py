"""The accuracy that the signer declares, against a score that was measured."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import plain
from attest.core.evidence.kinds.evaluation.score import RiskScore, Score
from attest.core.formats.release import DeclaredAccuracy
from attest.core.measure.metric import Metric, on_two_scales

Outcome = Literal["matches", "better", "worse", "differs", "not-measured"]

OVERCLAIMED = Code(
    "declared-accuracy-missed",
    "deny",
    "The release declares a better figure than its own evidence shows, by more than chance.",
    "Declare what was measured under [[declared_accuracy]], and sign again.",
)


def outcome_of(
    figure: DeclaredAccuracy, tolerance: float | None, score: Score, value: float
) -> Outcome:
    """How a value of this score stands to the figure. `differs`: better or worse is unknown."""
    # With no tolerance, a score matches if it rounds to the figure, at two decimals or more.
    decimals = max(2, -int(Decimal(repr(figure.value)).as_tuple().exponent))
    slack = 0.5 * 10.0**-decimals if tolerance is None else tolerance
    if abs(value - figure.value) <= slack + 1e-12:
        return "matches"
    # A score of 50 is not better than a declared 0.9 if the score is a percentage.
    metric = Metric.named(score.metric)
    scales = metric.scale_for(value), metric.scale_for(figure.value)
    if score.direction is None or on_two_scales((value, figure.value), scales):
        return "differs"
    return "better" if (value > figure.value) == score.direction else "worse"


def overclaims(declared: Sequence[DeclaredAccuracy], scores: Sequence[Score]) -> Iterator[Reason]:
    """Each figure that a report refutes: all its variants fall short, with their intervals."""
    for figure in declared:
        key = Metric.named(figure.metric).key
        measured = [
            (score, value)
            for score in scores
            if score.value is not None
            and not score.group
            and plain(score.task) == plain(figure.task)
            if key in (Metric.named(name).key for name in score.metric_names)
            for value in (score.value, *(score.interval or ()))
        ]
        outcomes = {outcome_of(figure, figure.tolerance, *pair) for pair in measured}
        # Naming a risk must not be the way to claim more accuracy than was measured.
        is_turned = all(isinstance(score, RiskScore) and score.is_turned for score, _ in measured)
        if outcomes == {"worse"} or (is_turned and outcomes == {"better"}):
            score, value = measured[0]
            text = f"{score.name} is declared as {figure.value:g}, and was measured at {value:.4g}."
            yield OVERCLAIMED(text, f"{figure.task} {figure.metric}")
