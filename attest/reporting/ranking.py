"""Worst first: the order of the reasons, evidence, scores and groups that a report may cut."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from attest.core.common.base import Frozen, rank
from attest.core.common.codes import Reason, is_withdrawn
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.kinds.evaluation import (
    OUTSIDE,
    Evaluation,
    EvaluationRules,
    Score,
    groups,
)
from attest.core.evidence.kinds.evaluation.thresholds import Threshold
from attest.core.evidence.policy import Policy
from attest.core.measure.baseline import REGRESSED
from attest.core.measure.metric import Metric
from attest.reporting.law.caveats import CAVEATS
from attest.reporting.law.findings import Findings
from attest.reporting.law.support import by_reference

# Scores, each with the thresholds that apply to it.
Scored = Sequence[tuple[Score, Sequence[Threshold]]]

# The standings of evidence that counts neither for a release nor against it.
SET_ASIDE = ("untrusted", "superseded")
_EFFECTS = ("fail", "deny", "inconclusive")
_VERDICTS = ("fail", "inconclusive", "waived")


class Ranked(NamedTuple):
    """An evaluation's scores, worst first, and the names of those that miss a limit."""

    scored: Scored
    missed: set[str]


def scores(record: Evaluation, item: Item, policy: Policy) -> Ranked:
    """Rank an evaluation's scores under the policy's thresholds."""
    rules = EvaluationRules() if item.phase else EvaluationRules.of(policy)
    # This first order stands where a metric has no scale to go by, as perplexity has none.
    scored = [(score, rules.applying_to(score)) for score in sorted(record.scores, key=_goodness)]
    missed = {r.subject for r in item.reasons if r.code in (OUTSIDE.name, REGRESSED.name)}
    for spread in groups.spreads(scored):
        if spread.ends and spread.too_wide():
            missed.add(spread.ends[0].name)
    return Ranked(groups.worst_first(scored, missed), missed)


def _goodness(score: Score) -> float:
    higher = score.higher_is_better
    higher = Metric.named(score.metric).usually_higher if higher is None else higher
    return (score.value or 0) * (1 if higher else -1)


def limits(thresholds: Iterable[Threshold]) -> tuple[float, ...]:
    """Every floor and ceiling that these thresholds set."""
    return tuple(end for rule in thresholds for end in (rule.min, rule.max) if end is not None)


class Urgency:
    """A sort key for reasons: failures first, findings by severity, and scores from the worst."""

    def __init__(self, judged: Iterable[Judged], policy: Policy) -> None:
        self._places: Mapping[tuple[str | None, str], int] = {
            (piece.item.canonical_sha256, score.name): place
            for piece in judged
            if isinstance(piece.record, Evaluation) and len(piece.item.reasons) > 1
            for place, (score, _) in enumerate(scores(piece.record, piece.item, policy).scored)
        }

    def __call__(self, reason: Reason) -> tuple[int, ...]:
        """The key, which is least for the most urgent reason."""
        effect = _EFFECTS.index(reason.effect) if reason.effect in _EFFECTS else len(_EFFECTS)
        place = self._places.get((reason.evidence, reason.subject), 0)
        return reason.waived, not is_withdrawn([reason]), effect, -rank(reason.severity), place


class ReasonGroup(NamedTuple):
    """Reasons with one code and one remedy, worst first."""

    code: str
    remedy: str
    reasons: Sequence[Reason]


def reason_groups(reasons: Iterable[Reason], urgency: Urgency) -> list[ReasonGroup]:
    """The reasons in groups, most urgent first. Each result has one before any has two."""
    grouped: dict[tuple[str, str], list[Reason]] = {}
    for reason in sorted(reasons, key=urgency):
        grouped.setdefault((reason.code, reason.remedy), []).append(reason)
    groups = [ReasonGroup(code, remedy, alike) for (code, remedy), alike in grouped.items()]
    turns: dict[str | None, Iterator[int]] = defaultdict(count)
    return sorted(groups, key=lambda group: next(turns[group.reasons[0].evidence]))


def is_unverified_failure(item: Item) -> bool:
    """Whether it fails, and comes from a signer whom the verifier does not trust."""
    return item.standing == "untrusted" and item.verdict == "fail"


def evidence(judged: Sequence[Judged], findings: Findings) -> list[tuple[str, Judged]]:
    """Order evidence: what blocks release, is waived, falls short, or is least surely tied."""
    order = list(CAVEATS.values())
    caveat_places = {ref: order.index(caveat) for ref, caveat in findings.worst_caveats().items()}

    def place(cited: tuple[str, Judged]) -> tuple[int, ...]:
        ref, piece = cited
        item = piece.item
        verdict = "waived" if item.standing == "waived" else item.verdict
        if verdict in _VERDICTS:  # These keep the order in which their reasons are listed.
            # Bad news from a stranger decides nothing, but a reader must not miss it.
            is_aside = item.standing in SET_ASIDE and not is_unverified_failure(item)
            return is_aside, _VERDICTS.index(verdict), item.standing in SET_ASIDE
        return (
            item.standing in SET_ASIDE,
            len(_VERDICTS),
            not piece.record.measures,
            bool(item.phase),
            caveat_places.get(ref, len(order)),
            item.verdict == "pass",
            not item.warnings,
            ref not in findings.tied.declared,
        )

    return sorted(by_reference(judged).items(), key=place)


class GroupScore(Frozen):
    """One group's result on a metric."""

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
    # The distance from the best measured group to the worst.
    gap: float | None
    groups: tuple[GroupScore, ...]

    @property
    def title(self) -> str:
        """What was measured and how it was divided, for a caption."""
        return f"{self.measure} by {self.by}" + (f" on {self.dataset}" if self.dataset else "")


def by_group(ranked: Ranked) -> list[ByGroup]:
    """Set each metric's groups side by side. Divisions keep the order of their worst groups."""
    overall = {}
    families: dict[groups.Family, list[tuple[Score, Sequence[Threshold]]]] = defaultdict(list)
    for score, thresholds in ranked.scored:
        if score.group:
            families[groups.family(score)].append((score, thresholds))
        else:
            overall[score.measure, score.dataset] = score.value
    divisions = []
    for (measure, dataset, attributes), members in families.items():
        results = _group_scores(members, ranked.missed)
        values = [result.value for result in results if result.value is not None]
        divisions.append(
            ByGroup(
                measure=measure,
                by=attributes or "group",
                dataset=dataset,
                overall=overall.get((measure, dataset)),
                gap=abs(values[-1] - values[0]) if len(values) > 1 else None,
                groups=results,
            )
        )
    return divisions


def _group_scores(members: Scored, missed: set[str]) -> tuple[GroupScore, ...]:
    # A group with no threshold may be worse off than a group with one. So all are ordered by
    # value under the same threshold, which only says which direction is good.
    direction = [threshold for _, thresholds in members for threshold in thresholds][:1]
    ordered = groups.worst_first([(score, direction) for score, _ in members], ())
    own_limits = {id(score): limits(thresholds) for score, thresholds in members}
    return tuple(
        GroupScore(
            group=score.group or "",
            value=score.value,
            interval=score.interval,
            samples=score.samples,
            outside=score.name in missed,
            limits=own_limits[id(score)],
        )
        for score, _ in ordered
    )
