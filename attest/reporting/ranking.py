"""Worst first: the order of every list that a report may cut short."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from attest.core.common.base import Frozen, rank
from attest.core.common.codes import Reason
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.kinds.evaluation import OUTSIDE, Evaluation, EvaluationRules, Score
from attest.core.evidence.kinds.evaluation.groups import Family, family, spreads, worst_first
from attest.core.evidence.kinds.evaluation.groups import Judged as Scored
from attest.core.evidence.policy import Policy
from attest.core.measure.baseline import REGRESSED
from attest.core.measure.metric import Metric
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import reference

ASIDE = ("untrusted", "superseded")
_EFFECTS = ("fail", "deny", "inconclusive")
_VERDICTS = ("fail", "inconclusive", "waived")


def missed(item: Item, under: Scored) -> set[str]:
    """The scores that are outside a limit of the policy."""
    names = {one.subject for one in item.reasons if one.code in (OUTSIDE.name, REGRESSED.name)}
    return names | {one.ends[0].name for one in spreads(under) if one.ends and one.too_wide()}


def _goodness(score: Score) -> float:
    higher = score.higher_is_better
    higher = Metric.named(score.metric).usually_higher if higher is None else higher
    return (score.value or 0) * (1 if higher else -1)


def scores(record: Evaluation, item: Item, policy: Policy) -> tuple[Scored, set[str]]:
    """An evaluation's scores, each with its thresholds, and the names of those that miss one."""
    rules = EvaluationRules.of(policy)
    # This order stands where a metric has no scale to go by, as perplexity has none.
    under = [(one, rules.applying_to(one)) for one in sorted(record.scores, key=_goodness)]
    misses = missed(item, under)
    return worst_first(under, misses), misses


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


class GroupScore(Frozen):
    group: str
    value: float | None
    interval: tuple[float, float] | None
    samples: int | None
    # Whether it misses a limit of the policy.
    outside: bool
    limits: tuple[float, ...]


class ByGroup(Frozen):
    """The groups that divide one metric's samples by the same attributes."""

    measure: str
    by: str
    dataset: str | None
    overall: float | None
    # From the best measured group to the worst.
    gap: float | None
    groups: tuple[GroupScore, ...]

    @property
    def title(self) -> str:
        return f"{self.measure} by {self.by}" + (f" on {self.dataset}" if self.dataset else "")


def by_group(scored: Scored, missed: Collection[str]) -> list[ByGroup]:
    """`scored` is worst first, and the divisions keep the order of their worst members."""
    overall = {(one.measure, one.dataset): one.value for one, _ in scored if not one.group}
    families: dict[Family, list[Score]] = defaultdict(list)
    limits = {}
    for score, own in scored:
        if score.group:
            families[family(score)].append(score)
            limits[id(score)] = own
    found = []
    for (measure, dataset, by), members in families.items():
        # By value alone: a group with no threshold may be worse off than one with.
        directed = [one for score in members for one in limits[id(score)]][:1]
        ordered = [score for score, _ in worst_first([(s, directed) for s in members], ())]
        values = [score.value for score in ordered if score.value is not None]
        groups = tuple(
            GroupScore(
                group=score.group or "",
                value=score.value,
                interval=score.interval,
                samples=score.samples,
                outside=score.name in missed,
                limits=tuple(
                    end
                    for one in limits[id(score)]
                    for end in (one.min, one.max)
                    if end is not None
                ),
            )
            for score in ordered
        )
        found.append(
            ByGroup(
                measure=measure,
                by=by or "group",
                dataset=dataset,
                overall=overall.get((measure, dataset)),
                gap=abs(values[-1] - values[0]) if len(values) > 1 else None,
                groups=groups,
            )
        )
    return found
