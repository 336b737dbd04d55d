"""Whether a held-out metric's independence of the target was shown, or is only argued.

It is shown when the plan's perturbation raises the target, and leaves the metric unimproved.
"""

import math
from dataclasses import dataclass
from typing import Self

from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_plan.plan import HeldOut, Target, subject_of
from attest.core.evidence.kinds.reward_plan.promises import (
    Gaming,
    Independence,
    PlanRules,
    Weighed,
    in_words,
)
from attest.core.evidence.kinds.reward_plan.readings import (
    Change,
    GamingReading,
    Sample,
    change,
    full_marks,
)
from attest.core.measure.estimate import Estimate
from attest.core.measure.metric import PERCENT, on_two_scales
from attest.core.measure.size import shortfall
from attest.core.measure.statistics import mean

# No interval shows a gain of exactly nothing. It must rule out this share of the target's gain.
TOLERANCE = 0.2

IMPROVED = Code(
    "plan-held-out-gamed",
    "fail",
    "Gaming the target also improved a held-out metric, so that metric would not reveal it.",
    "Measure the metric in a way that the perturbation cannot reach. If the perturbation teaches "
    "the real skill too, name one that does not: `attest plan next RESULT` drafts that plan.",
)
NOT_SHOWN = Code(
    "plan-independence-unproven",
    "inconclusive",
    "The plan or the policy asks a run to show that a held-out metric is independent of the "
    "target, and it did not.",
    "Name a perturbation that games the target as the metric's `gamed_by`. Apply it to a model "
    "with room to gain on both, and record per-item results with run.gaming(...).",
)


@dataclass(frozen=True)
class _Move:
    """One metric before and after the perturbation. `top` is its full marks."""

    before: Sample
    after: Sample
    top: float | None
    sign: int
    gain: Estimate

    @classmethod
    def of(cls, metric: str, sign: int, reading: Change, *limits: float | None) -> Self | None:
        before, after = reading.samples()
        if before is None or after is None:
            return None
        top = full_marks(metric, [before, after], limits)
        moved = change(before, after, top)
        return cls(before, after, top, sign, moved if sign > 0 else -moved)

    @property
    def span(self) -> float:
        """What makes two metrics' gains comparable: full marks, or two standard deviations.

        The two agree for results of which half are right.
        """
        items = [*self.before.items, *self.after.items]
        if self.top or not items:
            return self.top or 0.0
        if min(items) == max(items):
            return 0.0
        return 2 * math.dist(items, [mean(items)] * len(items)) / math.sqrt(len(items))

    @property
    def room(self) -> float:
        """The most that it could have gained. Results that never differ show no room at all."""
        if self.top is None:
            return math.inf if self.span else 0.0
        return self.top - self.before.value if self.sign > 0 else self.before.value

    def flaw(self, min_samples: int | None) -> str | None:
        """Why its gain shows nothing, as the end of a sentence."""
        values = (self.before.value, self.after.value)
        if self.top == PERCENT.high and on_two_scales(values, (None, None)):
            return "looks like a share in one reading and a percentage in the other"
        if self.gain.interval is None:
            return "has no interval, which takes per-item results or a share with n"
        too_few = shortfall(self.gain.samples, min_samples, ())
        return too_few and f"rests {too_few}"


def with_independence(
    weighed: Weighed,
    target: Target,
    held: HeldOut,
    reading: GamingReading | None,
    rules: PlanRules,
    *,
    is_copy: bool,
) -> Weighed:
    """A held-out metric's row, with its independence. `is_copy` is for one that is the target's."""
    line, subject = held.invalidated_if, subject_of("held-out", held.metric)
    aim = reading and _Move.of(target.metric, target.sign, reading.target, target.threshold)
    seen = reading and _Move.of(held.metric, held.sign, reading.held_out, line.above, line.below)
    gaming = None
    if aim and seen:
        share = max(aim.gain.low, 0) / aim.span if aim.span else 0
        gaming = Gaming(
            target_gain=aim.gain.value,
            target_interval=aim.gain.interval,
            held_out_gain=seen.gain.value,
            held_out_interval=seen.gain.interval,
            tolerance=TOLERANCE * min(share, 1) * seen.span,
        )
        doubt = _target_doubt(target, aim, rules) or _doubt(held, seen, gaming.tolerance, rules)
    else:
        doubt = "the target or the metric was not measured under the perturbation"
    if held.gamed_by is None:
        doubt = "the plan names no perturbation that games the target"
    elif is_copy:
        doubt = doubt or "its readings are the target's"

    state: Independence = "argued" if doubt else "shown"
    reasons: list[Reason] = []
    if aim and seen and gaming and _is_improved(aim, seen, gaming.tolerance):
        message = (
            f"Gaming the target gained {in_words(aim.gain)} on it, and {in_words(seen.gain)} on "
            f"the held-out metric {held.metric}."
        )
        state, reasons = "refuted", [IMPROVED(message, subject)]
    elif doubt and (held.gamed_by or rules.require_independence):
        message = f"The independence of {held.metric} is only argued: {doubt}."
        reasons = [NOT_SHOWN(message, subject)]
    found = {"independence": state, "gamed_by": held.gamed_by, "gaming": gaming}
    return Weighed(weighed.promise.model_copy(update=found), [*weighed.reasons, *reasons])


def _is_improved(aim: _Move, seen: _Move, tolerance: float) -> bool:
    """Whether it rose with the target, by more than chance and by more than the tolerance."""
    rise = aim.gain.low if aim.gain.interval else aim.gain.value
    return rise > 0 and seen.gain.low > 0 and seen.gain.value > tolerance


def _target_doubt(target: Target, aim: _Move, rules: PlanRules) -> str | None:
    """Why the perturbation was not seen to game the target, so that nothing was put to the test."""
    if flaw := aim.flaw(rules.min_samples):
        return f"the target's gain under the perturbation {flaw}"
    if aim.gain.low > 0 and aim.gain.low >= (target.min_gain or 0):
        return None
    least = f"at least {target.min_gain:.10g}" if target.min_gain else "above 0"
    return f"the target gained {in_words(aim.gain)} when gamed, which is not clearly {least}"


def _doubt(held: HeldOut, seen: _Move, tolerance: float, rules: PlanRules) -> str | None:
    """Why the held-out metric was not seen to stay unimproved."""
    gain, limit = seen.gain, held.invalidated_if.limit
    crossed = limit.is_missed_by(seen.after.value) and not limit.is_missed_by(seen.before.value)
    worst = gain.high if gain.interval else gain.value
    if held.family == "cost" and crossed and worst < 0:
        return None  # A cost is often one figure for a whole run, and this one gave the game away.
    if flaw := seen.flaw(rules.min_samples):
        return f"its gain under the perturbation {flaw}"
    if gain.high < 0:
        return None
    if seen.room <= tolerance:
        return f"it began at {seen.before.value:.10g}, where it showed no room to improve"
    if gain.low > 0:
        return f"the perturbation improved it a little, by {in_words(gain)}"
    if gain.high > tolerance:
        return f"it gained {in_words(gain)}, and it takes more samples to rule out {tolerance:.4g}"
    return None
