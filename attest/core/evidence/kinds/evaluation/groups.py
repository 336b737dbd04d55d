"""Scores of groups against each other: which is worst off, and how far behind the best."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import crossed, plain
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.kinds.evaluation.thresholds import Threshold, within_scale
from attest.core.evidence.scales import NO_LIMIT, OTHER_SCALE, is_proportion, usually_higher

GAP = Code(
    "evaluation-group-gap",
    "fail",
    "The best group and the worst are further apart than max_group_gap.",
    "Improve the model for the worst group, or review the limit with its owner.",
)
ONE_GROUP = Code(
    "evaluation-one-group",
    "inconclusive",
    "The policy sets max_group_gap, and a group has no other to be compared with.",
    "Give all groups of an attribute in one report, or narrow the threshold's `group`.",
)
LEFT_OUT = Code(
    "evaluation-groups-left-out",
    "warning",
    "Under max_group_gap, a report has no groups, or they do not add up to all its samples.",
    "Give a score for every group, and one for the samples whose group is unknown.",
)
UNLISTED = Code(
    "evaluation-group-unlisted",
    "inconclusive",
    "By the overall score, the samples in no listed group are further off than max_group_gap.",
    LEFT_OUT.remedy,
)

# The `=` in a band such as `age<=25` names no attribute.
_ATTRIBUTE = re.compile(r"(?:^|[,;&])([^=,;&<>!]+)=")

Judged = Sequence[tuple[Score, Sequence[Threshold]]]
# What was measured, on which data set, and divided by which attributes.
Family = tuple[str, str | None, str]


def family(score: Score) -> Family:
    """Groups with the same family divide the same samples, so they can be compared."""
    return score.measure, score.dataset, _attributes(score.group or "")


@lru_cache(maxsize=4096)
def _attributes(group: str) -> str:
    return " and ".join(sorted(_ATTRIBUTE.findall(plain(group))))


def _measured(score: Score) -> tuple[str, ...]:
    """What was measured and on which data set, however a report spells them."""
    names = score.task, score.metric, score.variant or "", score.dataset or ""
    return tuple(map(plain, names))


def _distinct(scores: Iterable[Score]) -> int:
    return len({crossed(score.group or "") for score in scores})


def _sign(score: Score, thresholds: Iterable[Threshold]) -> int:
    """1 if higher is better. It orders the output, and decides no verdict."""
    higher = score.higher_is_better
    for one in thresholds:
        if one.higher_is_better is not None:
            higher = one.higher_is_better
        elif higher is None and (one.min is None) != (one.max is None):
            higher = one.max is None
    return 1 if (usually_higher(score.metric) if higher is None else higher) else -1


def _lags(scored: Judged) -> list[float]:
    """How far each group is behind its family's best, as a share of the larger. Others have 0."""
    best: dict[Family, float] = {}
    for score, own in scored:
        if score.group and score.value is not None:
            key, value = family(score), _sign(score, own) * score.value
            best[key] = max(best.get(key, value), value)

    def lag(score: Score, own: Sequence[Threshold]) -> float:
        if not score.group or score.value is None:
            return math.inf if score.group else 0
        top, value = best[family(score)], _sign(score, own) * score.value
        return (top - value) / (max(abs(top), abs(value)) or 1)

    return [lag(*pair) for pair in scored]


def worst_first(scored: Judged, missed: Collection[str]) -> Judged:
    """Misses, then whatever has a threshold. In each, groups that lag, then the poorest shares."""

    def place(entry: tuple[float, tuple[Score, Sequence[Threshold]]]) -> tuple[float, ...]:
        lag, (score, own) = entry
        low, high = score.scale() or (0, 1)
        share = 0.0 if score.value is None else (score.value - low) / (high - low)
        if score.value is not None and not (math.isfinite(high - low) and 0 <= share <= 1):
            share = math.inf
        elif score.value is not None and _sign(score, own) < 0:
            share = 1 - share
        return score.name not in missed, not own, score.value is None, -lag, share

    return [pair for _, pair in sorted(zip(_lags(scored), scored, strict=True), key=place)]


def worst_group(scores: Iterable[Score], judged: Judged) -> tuple[float, Score] | None:
    """The group that lags most, and its lag. Thresholds say only which direction is good."""
    directed = {score.measure: own for score, own in judged if own}
    measured = [(s, directed.get(s.measure, ())) for s in scores if s.group and s.value is not None]
    lags = _lags(measured)
    most = max(lags, default=0)
    last = [pair for lag, pair in zip(lags, measured, strict=True) if lag == most]
    return (most, worst_first(last, ())[0][0]) if last else None


@dataclass(frozen=True)
class Spread:
    """One family's groups under one max_group_gap."""

    threshold: Threshold
    members: list[Score]

    @property
    def subject(self) -> str:
        measure, dataset, attributes = family(self.members[0])
        return f"{measure} by {attributes or 'group'}" + (f" on {dataset}" if dataset else "")

    @property
    def ends(self) -> tuple[Score, Score] | None:
        """The worst and the best. A group that is unmeasured or too small has its own reason."""
        sound = [s for s in self.members if s.value is not None and self.threshold.has_enough(s)]
        if _distinct(sound) < 2:
            return None
        sign = _sign(sound[0], [self.threshold])
        sound.sort(key=lambda score: sign * (score.value or 0))
        return sound[0], sound[-1]

    @property
    def binds(self) -> bool:
        return any(within_scale(self.threshold.max_group_gap, one) for one in self.members)

    def too_wide(self) -> Reason | None:
        limit = self.threshold.max_group_gap or 0
        if ends := self.ends:
            worst, best = ends
            if (gap := abs((best.value or 0) - (worst.value or 0))) > limit + 1e-9:
                return GAP(
                    f"{worst.name} is {worst.value:.6g}, against {best.value:.6g} for "
                    f"{best.group}: a gap of {gap:.4g}, over the limit of {limit:g}.",
                    self.subject,
                )
        if not self.binds and limit > 1:
            return OTHER_SCALE(
                f"max_group_gap is {limit:g}, which looks like points, and {self.subject} is in "
                "shares.",
                self.subject,
                f"Write the gap as a share, such as {limit / 100:g}.",
            )
        return None

    def left_out(self, whole: Score) -> Reason | None:
        """Samples that are in the overall score and in no group. A proportion tells their score."""
        total, sizes = whole.samples or 0, [score.samples for score in self.members]
        rest = total - sum(filter(None, sizes))
        if self.threshold.group or None in sizes or rest <= 0:
            return None
        said = f"{self.subject} covers {total - rest:,} of {total:,} samples."
        values = [score.value for score in self.members if score.value is not None]
        if whole.value is not None and len(values) == len(sizes) and is_proportion(whole.metric):
            listed = sum(value * (size or 0) for value, size in zip(values, sizes, strict=True))
            implied = (whole.value * total - listed) / rest
            # The scores may have been rounded to whole points.
            rounding = (whole.scale() or (0, 1))[1] / 100 * total / rest
            gap = max(abs(value - implied) for value in values) - rounding
            if gap > (self.threshold.max_group_gap or 0):
                return UNLISTED(f"{said} The others score about {implied:.2g}.", self.subject)
        return LEFT_OUT(said)


def spreads(judged: Judged) -> list[Spread]:
    found = defaultdict(list)
    for score, own in judged:
        for one in own:
            if score.group and one.max_group_gap is not None:
                found[one, _measured(score), _attributes(score.group)].append(score)
    return [Spread(key[0], members) for key, members in found.items()]


def gaps(found: Sequence[Spread], judged: Judged) -> Iterator[Reason]:
    """Each family against max_group_gap, in the order of `judged`."""
    overall = {
        _measured(score): score
        for score, own in judged
        if not score.group and any(one.max_group_gap is not None for one in own)
    }
    for one in found:
        if reason := one.too_wide():
            yield reason
        elif _distinct(one.members) < 2:
            name = one.members[0].name
            yield ONE_GROUP(f"{name} has no other group to be compared with.", one.subject)
        if (whole := overall.get(_measured(one.members[0]))) and (reason := one.left_out(whole)):
            yield reason
    for threshold in dict.fromkeys(one.threshold for one in found if not one.binds):
        yield NO_LIMIT(
            f"No share could miss max_group_gap in the threshold for {threshold.label}: "
            f"{threshold.bounds}."
        )
    if alone := ungrouped(judged):
        yield LEFT_OUT(f"The policy sets max_group_gap, and {alone[0]} has no groups here.")


def ungrouped(judged: Judged) -> list[str]:
    """The overall scores under max_group_gap that have no groups."""
    under = [s for s, own in judged if any(one.max_group_gap is not None for one in own)]
    divided = {plain(score.measure) for score in under if score.group}
    return list(dict.fromkeys(s.measure for s in under if plain(s.measure) not in divided))


def gaps_between(runs: Sequence[Judged]) -> Iterator[Reason]:
    """Groups that were never in one report are still compared."""
    if len(runs) < 2:
        return
    reports: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    for place, run in enumerate(runs):
        for score, _ in run:
            reports[score.name, score.dataset].add(place)
    for one in spreads([pair for run in runs for pair in run]):
        if (ends := one.ends) and (reason := one.too_wide()):
            worst, best = (reports[score.name, score.dataset] for score in ends)
            if worst.isdisjoint(best):
                yield reason
