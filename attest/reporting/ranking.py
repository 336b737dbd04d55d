"""Worst first: the order of every list that a report may cut short."""

from collections.abc import Iterable, Mapping, Sequence

from attest.core.common.base import rank
from attest.core.common.codes import Reason
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.kinds.evaluation import OUTSIDE, Evaluation, EvaluationRules, Score
from attest.core.evidence.kinds.evaluation import groups as by_group
from attest.core.evidence.policy import Policy
from attest.core.measure.baseline import REGRESSED
from attest.core.measure.metric import Metric
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import reference

ASIDE = ("untrusted", "superseded")
_EFFECTS = ("fail", "deny", "inconclusive")
_VERDICTS = ("fail", "inconclusive", "waived")


def missed(item: Item, under: by_group.Judged) -> set[str]:
    """The scores that are outside a limit of the policy."""
    names = {one.subject for one in item.reasons if one.code in (OUTSIDE.name, REGRESSED.name)}
    spreads = by_group.spreads(under)
    return names | {one.ends[0].name for one in spreads if one.ends and one.too_wide()}


def _goodness(score: Score) -> float:
    higher = score.higher_is_better
    higher = Metric.named(score.metric).usually_higher if higher is None else higher
    return (score.value or 0) * (1 if higher else -1)


def scores(record: Evaluation, item: Item, policy: Policy) -> tuple[by_group.Judged, set[str]]:
    """An evaluation's scores, each with its thresholds, and the names of those that miss one."""
    rules = EvaluationRules.of(policy)
    # This order stands where a metric has no scale to go by, as perplexity has none.
    under = [(one, rules.applying_to(one)) for one in sorted(record.scores, key=_goodness)]
    misses = missed(item, under)
    return by_group.worst_first(under, misses), misses


class Urgency:
    """Orders reasons: failures first, findings by severity, and scores from the worst."""

    def __init__(self, judged: Iterable[Judged], policy: Policy) -> None:
        self._places: Mapping[tuple[str | None, str], int] = {
            (one.item.canonical_sha256, score.name): place
            for one in judged
            if isinstance(one.record, Evaluation) and len(one.item.reasons) > 1
            for place, (score, _) in enumerate(scores(one.record, one.item, policy)[0])
        }

    def __call__(self, reason: Reason) -> tuple[int, ...]:
        effect = _EFFECTS.index(reason.effect) if reason.effect in _EFFECTS else len(_EFFECTS)
        place = self._places.get((reason.evidence, reason.subject), 0)
        return reason.waived, effect, -rank(reason.severity), place


def evidence(judged: Sequence[Judged], findings: Findings) -> list[tuple[str, Judged]]:
    """What blocks release, what was waived, what falls short, and what is least surely tied."""
    shortfalls = findings.shortfalls
    doubts = {ref: n for n, one in reversed([*enumerate(shortfalls)]) for ref in one.evidence}

    def place(pair: tuple[str, Judged]) -> tuple[int, ...]:
        ref, item = pair[0], pair[1].item
        verdict = "waived" if item.standing == "waived" else item.verdict
        if verdict in _VERDICTS:  # Among these, the order is that of the reasons.
            return item.standing in ASIDE, _VERDICTS.index(verdict)
        return (
            item.standing in ASIDE,
            len(_VERDICTS),
            doubts.get(ref, len(shortfalls)),
            not pair[1].record.measures,
            item.verdict == "pass",
            not item.warnings,
            ref not in findings.tied.declared,
        )

    return sorted(((reference(n), one) for n, one in enumerate(judged)), key=place)
