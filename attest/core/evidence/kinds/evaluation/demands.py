"""What its thresholds demand of a score, and how the score falls short of that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.text import plural, some
from attest.core.evidence.kinds.evaluation.score import Miss, RiskScore, Score
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.kinds.evaluation.thresholds import INCOMPLETE, OUTSIDE, Threshold
from attest.core.measure.limit import ANY_RESULT, NO_LIMIT, OTHER_SCALE, Limit
from attest.core.measure.metric import PERCENT, POSITIVE, SHARE, Metric, Scale, magnitude
from attest.core.measure.size import FEWEST_SAMPLES

WRONG_WAY = Code(
    "threshold-wrong-way",
    "inconclusive",
    "A metric that is better when lower has a floor and no ceiling, so a worse model would pass.",
    "Give it a `max`, and narrow the floor's `metric`. If higher is better after all, set "
    "higher_is_better = true in the threshold.",
)
BY_WILDCARD = Code(
    "risk-direction-by-wildcard",
    "warning",
    "A threshold for every task says that higher is better, and so it is taken to be in a test of "
    "a systemic risk too.",
    "Give that test a threshold with its own `task`, and say there which way is better.",
)
_SET_SCALE = (
    "Set a limit that a bad model would miss. If the metric is no share or percentage, give its "
    "`scale = [low, high]` in the threshold."
)
_MOST_MISSES = 10_000
_WIDEST_BAND = 2


@dataclass(frozen=True, eq=False)
class Demands:
    """What some thresholds demand of all scores of one metric and one magnitude."""

    thresholds: Sequence[Threshold]
    # The highest floor and the lowest ceiling.
    limit: Limit
    scale: Scale
    # The scale on which a figure with no count is read as a fraction.
    fraction_of: Scale
    # Whether the scale is known, and no guess, so that a score outside it is impossible.
    is_scale_sure: bool
    # Whether a score could miss min or max, max_regression, and max_group_gap.
    can_miss: bool
    can_regress: bool
    can_lag: bool
    is_wrong_way: bool
    # A floor that looks like a share under a percentage, and a ceiling that looks like the reverse.
    share_floor: float | None
    percent_ceiling: float | None
    # Whether a score of up to 1 may be a share, though `limit` is in per cent.
    may_be_share: bool
    # Whether a score was a percentage, and so is a limit on its distance from another.
    has_percent_distance: bool
    min_samples: int | None

    @classmethod
    def of(cls, score: Score, thresholds: Sequence[Threshold], fewest: int | None) -> "Demands":
        """The demands on a score. `fewest` is the min_samples of thresholds that set none."""
        in_per_cent = [rule for rule in thresholds if score.per_cent and rule.is_in_per_cent]
        thresholds = [_as_shares(rule) if rule in in_per_cent else rule for rule in thresholds]
        floors = [threshold.min for threshold in thresholds if threshold.min is not None]
        ceilings = [threshold.max for threshold in thresholds if threshold.max is not None]
        limit = Limit(max(floors, default=None), min(ceilings, default=None))
        strictest = next((rule for rule in thresholds if rule.max == limit.most), thresholds[0])
        scale, is_declared = strictest.scale_of(score), strictest.scale is not None
        can_miss = any(threshold.can_miss(score) for threshold in thresholds)
        can_regress = any(threshold.can_regress(score) for threshold in thresholds)
        can_lag = bool(score.group) and any(rule.can_lag(score) for rule in thresholds)
        metric = Metric.named(score.metric)
        # A band around 1, such as 0.8 to 1.25, is neither a share nor a percentage.
        high = limit.most is not None and SHARE.high < limit.most < PERCENT.high
        low = limit.least is not None and SHARE.low < limit.least <= SHARE.high
        is_large = scale.high == PERCENT.high or (scale == POSITIVE and score.scale() != POSITIVE)
        is_sure = is_declared or score.per_cent
        stated = [threshold.min_samples for threshold in thresholds if threshold.min_samples]
        # A table of scores keeps no sign on a well-known share, so 0.9 may have been 90%.
        is_unsigned = metric.is_rising_share and scale == PERCENT
        is_share = scale == SHARE or (is_unsigned if is_declared else metric.is_ratio)
        is_share &= SHARE.holds(score.value or 0) and not score.per_cent
        # For a score that was a percentage, a band as wide as 0.5 to 10 may be in per cent too.
        is_wide = score.per_cent and not is_declared and (limit.most or 0) > _WIDEST_BAND
        rescaled = thresholds if is_share and scale == PERCENT else in_per_cent
        # Nothing but a real ceiling holds a dangerous capability down in a first release.
        if isinstance(score, RiskScore):
            is_capped = Limit(most=limit.most).can_miss(scale, margin=ANY_RESULT)
        else:
            is_capped = limit.most is not None or can_regress
        return cls(
            thresholds=thresholds,
            limit=limit,
            scale=scale,
            fraction_of=SHARE if SHARE.holds(score.value or 0) and not is_declared else scale,
            is_scale_sure=is_declared or metric.is_listed,
            can_miss=can_miss,
            can_regress=can_regress,
            can_lag=can_lag,
            is_wrong_way=(can_miss and not is_capped)
            and any(rule.min is not None and rule.direction(score) is False for rule in thresholds),
            share_floor=limit.least if low and is_large and not (high or is_sure) else None,
            percent_ceiling=limit.most if high and (is_wide if low else is_share) else None,
            may_be_share=is_share and (limit.least or 0) > SHARE.high,
            has_percent_distance=any(
                (rule.max_regression, rule.max_group_gap) != (None, None) for rule in rescaled
            ),
            # A score that could miss nothing earns no pass, and so needs no size.
            min_samples=max(stated, default=fewest if can_miss or can_regress or can_lag else 1),
        )

    def miss(self, score: Score, sizes: Sizes) -> Miss | None:
        """The gravest way in which a score does not meet them."""
        value, limit = score.value, self.limit
        if value is None:
            return Miss(INCOMPLETE, " has a threshold but was not measured")
        if self.is_wrong_way:
            where = " in a test of a systemic risk" * isinstance(score, RiskScore)
            return Miss(WRONG_WAY, f", and lower is better{where}, but its only limit is a minimum")
        if limit.is_under(value):
            floor = f"the minimum of {_shown(limit.least, score)}"
            if self.may_be_share and not limit.is_under(value * PERCENT.high):
                how = f", which looks like a share, and {floor} looks like a percentage"
                return Miss(OTHER_SCALE, how)
            return Miss(OUTSIDE, f", under {floor}")
        if limit.is_over(value):
            return Miss(OUTSIDE, f", over the maximum of {_shown(limit.most, score)}")
        if why := self._off_scale(value):
            return Miss(OTHER_SCALE, f", {why}")
        if (score.samples or 0) >= (self.min_samples or FEWEST_SAMPLES):
            return None
        return sizes.too_few(score, self.fraction_of, self.min_samples)

    def _off_scale(self, value: float) -> str | None:
        if self.has_percent_distance:
            return (
                "which looks like a share, and its max_regression or max_group_gap is in per cent"
            )
        if self.share_floor is not None:
            return (
                f"which looks like a percentage, and the minimum of {self.share_floor:g} looks "
                "like a share"
            )
        if self.percent_ceiling is not None and value * PERCENT.high > self.percent_ceiling:
            return (
                f"which looks like a share, and the maximum of {self.percent_ceiling:g} looks "
                "like a percentage"
            )
        if self.is_scale_sure and not self.scale.holds(value):
            return f"outside its scale of {self.scale.low:g} to {self.scale.high:g}"
        return None


def _as_shares(threshold: Threshold) -> Threshold:
    """A threshold in per cent, on the scale on which a percentage is kept."""
    ends = {"min": threshold.min, "max": threshold.max}
    shares = {side: end / PERCENT.high for side, end in ends.items() if end is not None}
    scale = threshold.scale and tuple(end / PERCENT.high for end in threshold.scale)
    return threshold.model_copy(update={**shares, "scale": scale})


def _shown(end: float | None, score: Score) -> str:
    return f"{end:g} ({end * PERCENT.high:g}%)" if end and score.per_cent else f"{end:g}"


def demands_on(
    judged: Iterable[tuple[Score, Sequence[Threshold]]], fewest: int | None
) -> list[Demands]:
    """The demands on each score. They are worked out once for all like scores of a long table."""
    known: dict[tuple[object, ...], Demands] = {}
    found = []
    for score, thresholds in judged:
        # `EvaluationRules.applying_to` gives like scores the very same list.
        alike = id(thresholds), score.metric, magnitude(score.value or 0), not score.group
        key = (*alike, score.direction, score.successes is None, score.per_cent)
        if key not in known:
            known[key] = Demands.of(score, thresholds, fewest)
        found.append(known[key])
    return found


def token_limits(pairs: Iterable[tuple[Score, Demands]]) -> Iterator[Reason]:
    """One warning for each threshold that some score could not, or could hardly, have missed."""
    examples: dict[Demands, Score] = {}
    for score, demands in pairs:
        examples.setdefault(demands, score)
    said: dict[Threshold, Reason] = {}
    for demands, score in examples.items():
        for threshold in demands.thresholds:
            if threshold not in said and (text := _why_token(score, threshold)):
                message = f"{text} in the threshold for {threshold.label}: {threshold.bounds}."
                is_guess = not (threshold.scale or Metric.named(score.metric).has_scale)
                said[threshold] = NO_LIMIT(message, remedy=_SET_SCALE if is_guess else None)
    yield from said.values()


def turned_by_wildcard(judged: Iterable[tuple[Score, Sequence[Threshold]]]) -> Iterator[Reason]:
    """A warning if a dangerous capability is better when higher only because all tasks are."""
    names = [
        score.name
        for score, thresholds in judged
        if isinstance(score, RiskScore) and not Metric.named(score.metric).is_safeguard
        if {rule.task for rule in thresholds if rule.higher_is_better} == {"*"}
    ]
    if names:
        yield BY_WILDCARD(f"A threshold for every task makes a higher {some(names, 3)} better.")


def _why_token(score: Score, threshold: Threshold) -> str | None:
    if (threshold.min, threshold.max) != (None, None) and not threshold.can_miss(score):
        return f"No {score.metric} could miss min or max"
    if threshold.max_regression is not None and not threshold.can_regress(score):
        few = threshold.regression_limit.how_few_miss(threshold.scale_of(score))
        return f"{few} {score.metric} could miss max_regression"
    return None


def bounded(misses: Sequence[tuple[Score, Miss]]) -> list[Reason]:
    """A reason for each of the first `_MOST_MISSES`, and one for each code among the rest."""
    listed = [miss.reason(score) for score, miss in misses[:_MOST_MISSES]]
    rest: dict[str, tuple[Reason, list[str]]] = {}
    for score, miss in misses[_MOST_MISSES:]:
        if miss.code.name not in rest:
            rest[miss.code.name] = miss.reason(score), []
        rest[miss.code.name][1].append(encodable(score.name))
    for first, subjects in rest.values():
        message = f"{first.message} The same goes for {plural(len(subjects) - 1, 'more score')}."
        # A waiver must not come to cover other scores under another policy.
        subject = sha256("\n".join(sorted(subjects)).encode()).hexdigest()
        listed.append(first.model_copy(update={"message": message, "subject": subject}))
    return listed
