"""How far chance could move a reward ablation: the choice of items, and the seed.

Every control must be cleared, so the intervals need no correction for there being five.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from attest.core.common.codes import Code, Reason
from attest.core.common.statistics import Z95, mean, rate_variance, ratio_interval, variance
from attest.core.evidence.kinds.reward_ablation.runs import (
    CONTROLS,
    NOISE,
    Arm,
    Arms,
    RewardValidityRules,
    Run,
    clamp,
    fewest_samples,
)
from attest.core.evidence.sample_sizes import STRADDLES, more_samples

Interval = tuple[float, float]

UNCERTAIN = Code(
    "reward-validity-uncertain",
    "inconclusive",
    "Across seeds, the interval on validity straddles min_validity.",
    "Give the number of items that were scored, or run more seeds.",
)


def examine(
    arms: Arms, by_seed: Mapping[Arm, Sequence[float]], scale: float, rules: RewardValidityRules
) -> tuple[Interval, list[Reason]]:
    """The 95% interval on validity, and each limit that an interval does not clear."""
    if samples := fewest_samples(arms):
        gains = {arm: _gain(arms[arm], values, samples, scale) for arm, values in by_seed.items()}
        return _counted(gains, samples, rules)
    low, high = _across_seeds(by_seed)
    message = (
        f"The 95% interval on validity, {low:.2f} to {high:.2f}, straddles the floor of "
        f"{rules.min_validity:g}. With no sample size, it rests on the seeds alone."
    )
    return (low, high), [UNCERTAIN(message)] if low < rules.min_validity - NOISE else []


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
    # The doubt is the larger of the items' and the seeds', so more items never add to it. One seed
    # is taken at its word, so Student's t, at 12.7 for two seeds, would punish running a second.
    seeds = max(0, variance(gains) / len(gains) - items) if len(gains) > 1 else 0
    return _Gain(value, Z95**2 * items, Z95**2 * seeds, base, Z95**2 * from_base)


def _counted(
    gains: Mapping[Arm, _Gain], samples: int, rules: RewardValidityRules
) -> tuple[Interval, list[Reason]]:
    real, controls = gains["real"], [gains[arm] for arm in CONTROLS]
    low, high = _lowest([_fieller(control, real) for control in controls])
    reasons = []
    if low < rules.min_validity - NOISE:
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
_Lead = tuple[float, float, float]


def _lead(real: _Gain, control: _Gain, share: float, limit: float) -> _Lead:
    """By how much a share of the real gain, less the control's, clears a limit; and its doubt."""
    items = share**2 * real.items + control.items - 2 * share * real.shared(control)
    seeds = share**2 * real.seeds + control.seeds
    return share * real.value - control.value - limit, max(0, items), seeds


def _straddles(message: str, subject: str, leads: Sequence[_Lead], samples: int) -> Reason:
    if any(0 < margin**2 <= seeds for margin, _, seeds in leads):
        message += " The seeds disagree too much for more samples to settle it."
        return STRADDLES(message, subject, "Run more seeds.")
    # What the seeds leave of the margin is there for the items.
    room = [(math.sqrt(max(0, m * abs(m) - seeds)), math.sqrt(items)) for m, items, seeds in leads]
    margin, reach = max(room, key=lambda pair: pair[1] / max(pair[0], NOISE))
    remedy = "Score every arm on more items. Per-item results also narrow the interval."
    return STRADDLES(f"{message} {more_samples(samples, margin, reach)}", subject, remedy)


def _fieller(top: _Gain, bottom: _Gain) -> Interval:
    a, b = top.value, bottom.value
    room, centre = b * b - bottom.items - bottom.seeds, a * b - top.shared(bottom)
    if room <= 0:  # The real gain cannot be told from zero.
        return (-math.inf, math.inf)
    half = math.sqrt(max(0, centre**2 - room * (a * a - top.items - top.seeds)))
    return ((centre - half) / room, (centre + half) / room)


def _across_seeds(by_seed: Mapping[Arm, Sequence[float]]) -> Interval:
    seeds = max(map(len, by_seed.values()))
    # An arm with one seed shows no spread of its own, and must not hide that of the others.
    spread = {arm: [*gains] * (seeds if len(gains) == 1 else 1) for arm, gains in by_seed.items()}
    return _lowest([ratio_interval(spread[arm], spread["real"]) for arm in CONTROLS])


def _lowest(ratios: Sequence[Interval]) -> Interval:
    """From each control's share of the real gain to validity, of which the lowest bounds count."""
    if any(math.isnan(bound) for pair in ratios for bound in pair):
        return (0.0, 1.0)
    return (clamp(1 - max(high for _, high in ratios)), clamp(1 - max(low for low, _ in ratios)))
