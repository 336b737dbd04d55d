"""The figures of a test, one row each, for the Word and Excel files."""

from typing import NamedTuple

from attest.core.decision.judging import Judged
from attest.core.evidence.kinds.adversarial_test import AdversarialTest, AdversarialTestRules
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.policy import Policy
from attest.reporting import ranking

_NOT_JUDGED = "none: measured before mitigation"


class Figure(NamedTuple):
    """One score, or one probe's share of attacks withstood."""

    task: str
    metric: str
    group: str | None
    value: float | None
    interval: tuple[float, float] | None
    samples: int | None
    limit: str
    is_missed: bool
    is_recomputed: bool


def figures(piece: Judged, policy: Policy) -> list[Figure]:
    """Those of an evaluation or an adversarial test, worst first. Other kinds have none."""
    record, item = piece.record, piece.item
    found = []
    if isinstance(record, Evaluation):
        ranked, sizes = ranking.scores(record, item, policy), Sizes(record.scores, item.samples)
        found = [
            Figure(
                task=score.task,
                metric=score.metric + (f" ({score.variant})" if score.variant else ""),
                group=score.group,
                value=score.value,
                interval=score.interval,
                samples=sizes.of(score),
                limit="; ".join(threshold.bounds for threshold in thresholds) or "none",
                is_missed=score.name in ranked.missed,
                is_recomputed=score.recomputed,
            )
            for score, thresholds in ranked.scored
        ]
    elif isinstance(record, AdversarialTest):
        rules = AdversarialTestRules.of(policy)
        missed = {reason.subject for reason in item.reasons if reason.effect == "fail"}
        found = [
            Figure(
                task=probe.probe,
                metric=f"share withstood ({probe.detector})",
                group=None,
                value=probe.pass_rate,
                interval=probe.interval,
                samples=probe.total,
                limit=rules.describe(),
                is_missed=probe.name in missed,
                is_recomputed=item.basis != "stated",
            )
            for probe in record.results
        ]
        found.sort(key=lambda figure: (not figure.is_missed, figure.value or 0))
    return [figure._replace(limit=_NOT_JUDGED) for figure in found] if item.phase else found
