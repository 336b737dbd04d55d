"""Scores of groups against each other: which is worst off, and how far behind the best."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import crossed, plain
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.kinds.evaluation.thresholds import Threshold
from attest.core.measure.limit import ANY_RESULT, NO_LIMIT, OTHER_SCALE
from attest.core.measure.metric import SHARE, Metric
from attest.core.measure.size import FEWEST_SAMPLES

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
    "The samples in no listed group are further off than max_group_gap, by the overall score, or "
    "are enough to be a group and have no score.",
    LEFT_OUT.remedy,
)

# The `=` in a band such as `age<=25` names no attribute.
_ATTRIBUTE = re.compile(r"(?:^|[,;&])([^=,;&<>!]+)=")

# Scores, each with the thresholds that apply to it.
Judged = Sequence[tuple[Score, Sequence[Threshold]]]
# What was measured, on which data set, and divided by which attributes.
Family = tuple[str, str | None, str]


def family(score: Score) -> Family:
    """What was measured and how it was divided. Only groups of one family can be compared."""
    return score.measure, score.dataset, _attributes(score.group or "")


@lru_cache(maxsize=4096)
def _attributes(group: str) -> str:
    return " and ".join(sorted(_ATTRIBUTE.findall(plain(group))))


def _measured(score: Score) -> tuple[str, ...]:
    """What was measured and on which data set, however a report spells them."""
    return _spelt_plainly(score.metric, score.task, score.variant or "", score.dataset or "")


@lru_cache(maxsize=4096)
def _spelt_plainly(metric: str, *names: str) -> tuple[str, ...]:
    return Metric.named(metric).key, *map(plain, names)


def _has_two(scores: Sequence[Score]) -> bool:
    """Whether they are of two or more groups."""
    return any(crossed(score.group or "") != crossed(scores[0].group or "") for score in scores)


def _sign(score: Score, thresholds: Iterable[Threshold]) -> int:
    """1 if higher is better. It orders the output, and decides no verdict."""
    higher = score.higher_is_better
    for threshold in thresholds:
        if threshold.higher_is_better is not None:
            higher = threshold.higher_is_better
        elif higher is None and (threshold.min is None) != (threshold.max is None):
            higher = threshold.max is None
    return 1 if (Metric.named(score.metric).usually_higher if higher is None else higher) else -1


def _lags(scored: Judged) -> list[float]:
    """How far each group is behind its family's best, as a share of the larger. Others have 0."""
    lags = [0.0] * len(scored)
    signs: dict[tuple[object, ...], int] = {}
    families = defaultdict(list)
    for place, (score, thresholds) in enumerate(scored):
        if score.group and score.value is None:
            lags[place] = math.inf
        elif score.group and score.value is not None:
            if (alike := (id(thresholds), score.metric, score.higher_is_better)) not in signs:
                signs[alike] = _sign(score, thresholds)
            key = score.task, score.metric, score.variant, score.dataset, _attributes(score.group)
            families[key].append((signs[alike] * score.value, place))
    for members in families.values():
        top = max(members)[0]
        for value, place in members:
            lags[place] = (top - value) / (max(abs(top), abs(value)) or 1)
    return lags


def worst_first(scored: Judged, missed: Collection[str]) -> Judged:
    """Order scores for showing: those that missed, then those under a threshold, then the rest.

    Within each, the groups that lag most come first, and then the poorest shares.
    """

    def place(entry: tuple[float, tuple[Score, Sequence[Threshold]]]) -> tuple[float, ...]:
        lag, (score, thresholds) = entry
        scale = score.scale() or SHARE
        share = 0.0 if score.value is None else (score.value - scale.low) / scale.span
        if score.value is not None and not (math.isfinite(scale.span) and 0 <= share <= 1):
            share = math.inf
        elif score.value is not None and _sign(score, thresholds) < 0:
            share = 1 - share
        return score.name not in missed, not thresholds, score.value is None, -lag, share

    return [pair for _, pair in sorted(zip(_lags(scored), scored, strict=True), key=place)]


def worst_group(scores: Iterable[Score], judged: Judged) -> tuple[float, Score] | None:
    """The group that lags most, and its lag. Thresholds say only which direction is good."""
    directed = {
        (score.task, score.metric, score.variant): rules for score, rules in judged if rules
    }
    measured = [
        (score, directed.get((score.task, score.metric, score.variant), ()))
        for score in scores
        if score.group and score.value is not None
    ]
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
        """What was measured and how it was divided, as reasons and waivers name it."""
        measure, dataset, attributes = family(self.members[0])
        return f"{measure} by {attributes or 'group'}" + (f" on {dataset}" if dataset else "")

    @cached_property
    def ends(self) -> tuple[Score, Score] | None:
        """The worst and the best. A group that is unmeasured or too small has its own reason."""
        fewest = self.threshold.min_samples or 0
        sound = [
            score
            for score in self.members
            if score.value is not None and (fewest <= 1 or (score.samples or 0) >= fewest)
        ]
        if not _has_two(sound):
            return None
        sign = _sign(sound[0], [self.threshold])
        sound.sort(key=lambda score: sign * (score.value or 0))
        return sound[0], sound[-1]

    @property
    def binds(self) -> bool:
        """Whether a bad model would miss the limit on these groups."""
        return any(map(self.threshold.can_lag, self.members))

    def too_wide(self) -> Reason | None:
        """The reason against a gap over the limit, or against a limit on another scale."""
        limit = self.threshold.max_group_gap or 0
        if ends := self.ends:
            worst, best = ends
            gap = abs((best.value or 0) - (worst.value or 0))
            if self.threshold.gap_limit.is_missed_by(gap):
                return GAP(
                    f"{worst.name} is {worst.value:.6g}, against {best.value:.6g} for "
                    f"{best.group}: a gap of {gap:.4g}, over the limit of {limit:g}.",
                    self.subject,
                )
        if limit > SHARE.high and not any(
            self.threshold.can_lag(score, ANY_RESULT) for score in self.members
        ):
            return OTHER_SCALE(
                f"max_group_gap is {limit:g}, which looks like points, and {self.subject} is in "
                "shares.",
                self.subject,
                f"Write the gap as a share, such as {limit / 100:g}, or give the metric's `scale`.",
            )
        return None

    def left_out(self, whole: Score) -> Reason | None:
        """The reason against samples that count in the overall score and in no group.

        For a proportion, their score follows from the others, and is held to the limit too. For
        another metric they could be the worst group, if there are enough of them.
        """
        total, sizes = whole.samples or 0, [score.samples for score in self.members]
        if whole.rows is not None and whole.successes is None:  # Such counts need not add up.
            total, sizes = whole.rows, [score.rows for score in self.members]
        rest = total - sum(filter(None, sizes))
        if self.threshold.group or None in sizes or rest <= 0:
            return None
        said = f"{self.subject} covers {total - rest:,} of {total:,} samples."
        values = [score.value for score in self.members if score.value is not None]
        if whole.value is not None and len(values) == len(sizes) and whole.may_be_proportion:
            listed = sum(value * (size or 0) for value, size in zip(values, sizes, strict=True))
            implied = (whole.value * total - listed) / rest
            # The scores may have been rounded to whole points.
            top = self.threshold.scale_of(whole).high
            rounding = (top if math.isfinite(top) else abs(whole.value)) / 100 * total / rest
            gap = max(abs(value - implied) for value in values) - rounding
            if gap > (self.threshold.max_group_gap or 0):
                return UNLISTED(f"{said} The others score about {implied:.2g}.", self.subject)
        elif rest >= (self.threshold.min_samples or FEWEST_SAMPLES):
            return UNLISTED(f"{said} Nothing shows how the others score.", self.subject)
        return LEFT_OUT(said)


def spreads(judged: Judged) -> list[Spread]:
    """The groups that each max_group_gap compares with each other."""
    by_object = defaultdict(list)
    for score, thresholds in judged:
        for threshold in thresholds:
            if score.group and threshold.max_group_gap is not None:
                # Hashing a threshold for each score would take longer than all the rest.
                key = id(threshold), _measured(score), _attributes(score.group)
                by_object[key].append((threshold, score))
    found: dict[tuple[object, ...], Spread] = {}
    for (_, *measured), pairs in by_object.items():
        threshold = pairs[0][0]
        spread = found.setdefault((threshold, *measured), Spread(threshold, []))
        spread.members.extend(score for _, score in pairs)
    return list(found.values())


def gaps(found: Sequence[Spread], judged: Judged) -> Iterator[Reason]:
    """The reasons from holding each spread against max_group_gap, in the order of `judged`."""
    overall = {
        _measured(score): score
        for score, thresholds in judged
        if not score.group and _limits_gap(thresholds)
    }
    for spread in found:
        if reason := spread.too_wide():
            yield reason
        elif not _has_two(spread.members):
            name = spread.members[0].name
            yield ONE_GROUP(f"{name} has no other group to be compared with.", spread.subject)
        if (whole := overall.get(_measured(spread.members[0]))) and (
            reason := spread.left_out(whole)
        ):
            yield reason
    tokens = {spread.threshold: spread.members[0] for spread in found if not spread.binds}
    for threshold, score in tokens.items():
        scale = threshold.scale_of(score)
        yield NO_LIMIT(
            f"{threshold.gap_limit.how_few_miss(scale)} share could miss max_group_gap in the "
            f"threshold for {threshold.label}: {threshold.bounds}."
        )
    if alone := ungrouped(judged):
        yield LEFT_OUT(f"The policy sets max_group_gap, and {alone[0]} has no groups here.")


def _limits_gap(thresholds: Iterable[Threshold]) -> bool:
    return any(threshold.max_group_gap is not None for threshold in thresholds)


def ungrouped(judged: Judged) -> list[str]:
    """The overall scores under max_group_gap that have no groups."""
    overall = [score for score, thresholds in judged if not score.group and _limits_gap(thresholds)]
    divided = {
        _measured(score)[:-1]
        for score, thresholds in (judged if overall else ())
        if score.group and _limits_gap(thresholds)
    }
    alone = (score.measure for score in overall if _measured(score)[:-1] not in divided)
    return list(dict.fromkeys(alone))


def gaps_between(runs: Sequence[Judged]) -> Iterator[Reason]:
    """The gaps that are too wide between groups that were never in one report."""
    if len(runs) < 2:
        return
    reports: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    for place, run in enumerate(runs):
        for score, _ in run:
            reports[score.name, score.dataset].add(place)
    for spread in spreads([pair for run in runs for pair in run]):
        if (ends := spread.ends) and (reason := spread.too_wide()):
            worst, best = (reports[score.name, score.dataset] for score in ends)
            if worst.isdisjoint(best):
                yield reason
