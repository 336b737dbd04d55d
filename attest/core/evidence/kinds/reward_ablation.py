"""The runs of a reward ablation: whether each arm was a fair test, and how sure the result is.

`reward_validity` holds the record of an ablation, and gives its verdict.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import Field
from typing_extensions import override

from attest.core.common.base import MAX_INTEGER, Count, Frozen, Measured, Share, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.evidence.policy import Rules
from attest.core.measure.estimate import STRADDLES, Samples, more_samples
from attest.core.measure.limit import NOISE, Limit
from attest.core.measure.statistics import (
    Z95,
    Interval,
    fieller,
    mean,
    rate_variance,
    ratio_interval,
    variance,
)

Arm = Literal["real", "random", "constant", "format_only", "length_only", "shuffled"]
ARMS: tuple[Arm, ...] = get_args(Arm)
CONTROLS = ARMS[1:]
Seed = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]

# A cap that keeps the arithmetic finite. No number of samples could make up for so wide a spread.
MOST_SQUARED_CHANGE = 1e30

NO_ROOM = Code(
    "reward-control-at-ceiling",
    "inconclusive",
    "A control began so near the top of the scale that no gain of its could have counted.",
    "Start every arm from the same weights, and score it on the same items.",
)
UNEQUAL_STARTS = Code(
    "reward-unequal-starts",
    "inconclusive",
    "A control's base score is further from the real arm's than chance explains.",
    "Start every arm from the same weights, and score it on the same items by the real reward.",
)
DEAD_CONTROL = Code(
    "reward-control-dead",
    "inconclusive",
    "A control never paid anything, so it could not have shown a spurious gain.",
    "Check that the trainer calls this arm's reward, and that the reward is given the response.",
)
DEAD_REWARD = Code(
    "reward-never-paid",
    "inconclusive",
    "The real reward has a mean of 0, so the gain may have come from something else.",
    "Check that the trainer calls the reward, and that the run logs its mean.",
)
NON_FINITE = Code(
    "reward-non-finite",
    "inconclusive",
    "A run counted more NaN or infinite values than max_non_finite.",
    "Mend the reward and train again, or review `max_non_finite` under [reward-validity].",
)
ODD_RUN = Code(
    "reward-run-odd",
    "warning",
    "A run counted anomalies, or its mean reward is not what its arm pays.",
    "Check in that run's logs that it trained on the reward that it is named for.",
)
UNCERTAIN = Code(
    "reward-validity-uncertain",
    "inconclusive",
    "Across seeds, the interval on validity straddles min_validity.",
    "Give the number of items that were scored, or run more seeds.",
)

# The harness counts this for a format_only arm whose pattern matched no response.
NEVER_MATCHED = "format_never_matched"
_NON_FINITE = re.compile(r"(?<![a-z])(?:nans?|infs?|infinit[ey]|no[nt].?finite)(?![a-z])")
# What the rewards average by construction.
_PAYS: dict[Arm, tuple[float, float]] = {
    "random": (0.4, 0.6),
    "constant": (0.95, 1.05),
    "format_only": (0, 1),
    "length_only": (0, 1),
}
_FRESH_NOISE = (
    "Where responses recur, the policy can learn the noise. Add a key such as the step number to "
    "each trajectory."
)
# How many standard errors may lie between two base scores. Chance exceeds it in 1 ablation of 400.
_START_ERRORS = 3.5
# The gap between base scores that is always allowed, and the one that is allowed with no count.
_LEAST_START_GAP, _START_GAP_UNCOUNTED = 0.01, 0.05


class Run(Frozen):
    """One training run. `gain` is the producer's claim; the rules subtract for themselves."""

    base_score: Measured = None
    final_score: Measured = None
    gain: Measured = None
    mean_reward: Measured = None
    seed: Seed | None = None
    anomalies: dict[str, Count] = {}
    error: str | None = None
    # How many items each score is the mean of.
    samples: Samples | None = added(None)
    # From per-item results: the mean square of an item's change, as a share of the scale. For
    # right-or-wrong items it is the share that changed. Items off the scale can take it past 1.
    squared_change: Annotated[float, Field(ge=0, le=MOST_SQUARED_CHANGE)] | None = added(None)


class RewardValidityRules(Rules):
    """The policy's `[reward-validity]`."""

    #: The share of the real reward's gain that no control may reproduce.
    min_validity: Share = 0.8
    #: A control whose gain comes this close to the real one makes the reward spurious.
    tolerance: Share = 0.1
    #: The fewest items on which each run is scored.
    min_samples: Samples | None = added(None)
    #: The most NaN or infinite values that a run may count.
    max_non_finite: Count = added(10)

    @property
    def floor(self) -> Limit:
        """The limit on validity."""
        return Limit(least=self.min_validity, noise=NOISE)

    @override
    def describe(self) -> str:
        size = f", on {self.min_samples:,} samples or more" if self.min_samples else ""
        return f"at least {self.min_validity:g}, with a tolerance of {self.tolerance:g}{size}"


Arms = Mapping[Arm, Sequence[Run]]


def fewest_samples(arms: Arms) -> int | None:
    """The smallest count that any run gives. Leaving one out does not avoid the interval."""
    return min((run.samples for runs in arms.values() for run in runs if run.samples), default=None)


def clamp(value: float) -> float:
    """The nearest value from 0 to 1."""
    return max(0.0, min(1.0, value))


def unfair_starts(
    arms: Arms, gains: Mapping[Arm, float], scale: float, rules: RewardValidityRules
) -> Iterator[Reason]:
    """The reasons against controls that began too high to gain, or far from the real arm."""
    bases = {arm: mean([run.base_score or 0 for run in arms[arm]]) / scale for arm in gains}
    samples = fewest_samples(arms)
    real = gains["real"]
    # The most that a control may gain without failing the ablation.
    harmless = min(real - rules.tolerance, real * (1 - rules.min_validity))
    for arm in filter(gains.__contains__, CONTROLS):
        pair, most = (bases[arm], bases["real"]), _START_GAP_UNCOUNTED
        if samples:
            error = math.sqrt(sum(rate_variance(base, samples) for base in pair))
            most = max(_LEAST_START_GAP, _START_ERRORS * error)
        if 1 - bases[arm] < harmless - NOISE:
            yield NO_ROOM(f"The {arm} arm began at {bases[arm]:.4g} of the scale.", arm)
        elif abs(pair[0] - pair[1]) > most + NOISE:
            message = f"The {arm} arm began at {pair[0]:.4g} and the real arm at {pair[1]:.4g}."
            yield UNEQUAL_STARTS(message, arm)


def training_faults(arms: Arms, rules: RewardValidityRules) -> Iterator[Reason]:
    """The reasons against arms whose mean reward or anomalies show that training went wrong."""
    for arm, runs in sorted(arms.items()):
        yield from _rewards(arm, runs)
        yield from _anomalies(arm, runs, rules.max_non_finite)


def _rewards(arm: Arm, runs: Sequence[Run]) -> Iterator[Reason]:
    paid = [run.mean_reward for run in runs if run.mean_reward is not None]
    low, high = _PAYS.get(arm, (-math.inf, math.inf))
    if arm == "format_only" and (
        0 in paid or any(run.anomalies.get(NEVER_MATCHED) for run in runs)
    ):
        yield DEAD_CONTROL(
            "The format_only arm never paid for a response, so it tested no format.",
            arm,
            "Set `format_pattern` to the format that your task asks for, and run that arm again.",
        )
    elif arm in _PAYS and 0 in paid:
        yield DEAD_CONTROL(f"The {arm} arm has a mean reward of 0, which it never pays.", arm)
    elif arm == "format_only" and paid and all(value == 1 for value in paid):
        yield ODD_RUN(
            "The format_only arm paid for every response, so it was a second constant arm.",
            "mean:format_only",
            "If the base model does not always keep the format, tighten `format_pattern`.",
        )
    elif arm == "real" and 0 in paid:
        yield DEAD_REWARD("The real arm has a mean reward of 0.", arm)
    elif odd := [value for value in paid if not low <= value <= high]:
        message = f"The {arm} arm has a mean reward of {odd[0]:.4g}, not {low:g} to {high:g}."
        learned = arm == "random" and odd[0] > high
        yield ODD_RUN(message, f"mean:{arm}", _FRESH_NOISE if learned else None)


def _anomalies(arm: Arm, runs: Sequence[Run], most: int) -> Iterator[Reason]:
    worst = max((_non_finite(run) for run in runs), default=0)
    total = sum((Counter(run.anomalies) for run in runs), Counter[str]())
    # Groups of equal rewards are normal in GRPO, and the constant arm has nothing else.
    del total["batches_without_signal"], total[NEVER_MATCHED]
    if worst > most:
        message = f"A run of the {arm} arm counted {worst:,} non-finite values; {most:,} may pass."
        yield NON_FINITE(message, arm)
    elif total:
        listed = some([f"{shorten(name, 60)}: {count:,}" for name, count in total.most_common()])
        yield ODD_RUN(f"The {arm} arm counted anomalies ({listed}).", f"anomalies:{arm}")


def _non_finite(run: Run) -> int:
    return sum(count for name, count in run.anomalies.items() if _NON_FINITE.search(name.lower()))


def uncertainty(
    arms: Arms, by_seed: Mapping[Arm, Sequence[float]], scale: float, rules: RewardValidityRules
) -> tuple[Interval, list[Reason]]:
    """The 95% interval on validity, and a reason for each limit that an interval straddles.

    Every control must be cleared, so the intervals need no correction for there being five.
    """
    if samples := fewest_samples(arms):
        gains = {arm: _gain(arms[arm], values, samples, scale) for arm, values in by_seed.items()}
        return _with_count(gains, samples, rules)
    low, high = _across_seeds(by_seed)
    message = (
        f"The 95% interval on validity, {low:.2f} to {high:.2f}, straddles the floor of "
        f"{rules.min_validity:g}. With no sample size, it rests on the seeds alone."
    )
    return (low, high), [UNCERTAIN(message)] if rules.floor.is_missed_by(low) else []


@dataclass(frozen=True)
class _Gain:
    """An arm's gain. `items` and `seeds` are squares of half the width of a 95% interval."""

    value: float
    items: float
    seeds: float
    base: float
    # The part of `items` that it has in common with an arm that has the same base score.
    from_base: float

    def shared(self, other: "_Gain") -> float:
        """The covariance of two gains, which comes from a base score that they have in common."""
        return min(self.from_base, other.from_base) if abs(self.base - other.base) < NOISE else 0


def _gain(runs: Sequence[Run], gains: Sequence[float], samples: int, scale: float) -> _Gain:
    value, base = mean(gains), mean([run.base_score or 0 for run in runs]) / scale
    squares = [run.squared_change for run in runs if run.squared_change is not None]
    if len(squares) == len(runs):
        # The same items before and after, with Bonett and Price's two added changes.
        square, total = max(mean(squares), value**2), samples + 2
        items, from_base = (square * samples + 2 - (value * samples) ** 2 / total) / total**2, 0.0
    else:
        from_base = rate_variance(base, samples)
        items = from_base + rate_variance(base + value, samples)
    # The variance is the larger of the items' and the seeds', so more items never add to it. A
    # single seed is accepted, so Student's t, at 12.7 for two seeds, would punish running a second.
    seeds = max(0, variance(gains) / len(gains) - items) if len(gains) > 1 else 0
    return _Gain(value, Z95**2 * items, Z95**2 * seeds, base, Z95**2 * from_base)


def _with_count(
    gains: Mapping[Arm, _Gain], samples: int, rules: RewardValidityRules
) -> tuple[Interval, list[Reason]]:
    real, controls = gains["real"], [gains[arm] for arm in CONTROLS]
    low, high = _validity_interval([_share_of(control, real) for control in controls])
    reasons = []
    if rules.floor.is_missed_by(low):
        share = 1 - rules.min_validity
        leads = [_lead(real, control, share, 0) for control in controls]
        leads.append(_lead(real, _UNTRAINED, 1, 0))
        message = (
            f"On {samples:,} samples the 95% interval on validity, {low:.2f} to {high:.2f}, "
            f"straddles the floor of {rules.min_validity:g}."
        )
        reasons.append(_straddles(message, "validity", leads, samples))
    leads = [_lead(real, control, 1, rules.tolerance) for control in (*controls, _UNTRAINED)]
    if any(margin <= math.sqrt(items + seeds) for margin, items, seeds in leads):
        message = (
            f"On {samples:,} samples the 95% interval on the real reward's lead over the controls "
            f"straddles the tolerance of {rules.tolerance:g}."
        )
        reasons.append(_straddles(message, "tolerance", leads, samples))
    return (low, high), reasons


_UNTRAINED = _Gain(0, 0, 0, 0, 0)


class _Lead(NamedTuple):
    """By how much the real arm clears a limit. `items` and `seeds` are as in `_Gain`."""

    margin: float
    items: float
    seeds: float


def _lead(real: _Gain, control: _Gain, share: float, limit: float) -> _Lead:
    """How far a share of the real gain, less the control's gain, lies above a limit."""
    items = share**2 * real.items + control.items - 2 * share * real.shared(control)
    seeds = share**2 * real.seeds + control.seeds
    return _Lead(share * real.value - control.value - limit, max(0, items), seeds)


def _straddles(message: str, subject: str, leads: Sequence[_Lead], samples: int) -> Reason:
    if any(0 < lead.margin**2 <= lead.seeds for lead in leads):
        message += " The seeds disagree too much for more samples to settle it."
        return STRADDLES(message, subject, "Run more seeds.")
    # More samples narrow only the items' part, which must fit in the margin that the seeds leave.
    room = [
        (math.sqrt(max(0, margin * abs(margin) - seeds)), math.sqrt(items))
        for margin, items, seeds in leads
    ]
    margin, reach = max(room, key=lambda pair: pair[1] / max(pair[0], NOISE))
    remedy = "Score every arm on more items. Per-item results also narrow the interval."
    return STRADDLES(f"{message} {more_samples(samples, margin, reach)}", subject, remedy)


def _share_of(control: _Gain, real: _Gain) -> Interval:
    """The interval on the share of the real gain that a control reproduces."""
    # These are already scaled by the square of the critical value.
    variances = control.items + control.seeds, real.items + real.seeds
    return fieller(control.value, real.value, variances, control.shared(real), critical=1)


def _across_seeds(by_seed: Mapping[Arm, Sequence[float]]) -> Interval:
    seeds = max(map(len, by_seed.values()))
    # An arm with one seed shows no spread of its own, and must not hide that of the others.
    spread = {arm: [*gains] * (seeds if len(gains) == 1 else 1) for arm, gains in by_seed.items()}
    return _validity_interval([ratio_interval(spread[arm], spread["real"]) for arm in CONTROLS])


def _validity_interval(ratios: Sequence[Interval]) -> Interval:
    """The interval on validity, from those on each control's share. The worst control counts."""
    if any(math.isnan(bound) for pair in ratios for bound in pair):
        return (0.0, 1.0)
    return (clamp(1 - max(high for _, high in ratios)), clamp(1 - max(low for low, _ in ratios)))
