"""A limit on a number: whether a result meets it, and whether any result could have missed it."""

import math
from typing import Literal, NamedTuple, Self

from attest.core.common.codes import Code
from attest.core.measure.estimate import Estimate
from attest.core.measure.metric import PERCENT, SHARE, UNBOUNDED, Scale

NO_LIMIT = Code(
    "limit-cannot-be-missed",
    "warning",
    "No result, or hardly any, would miss a limit of the policy, so meeting it shows nothing.",
    "Set a limit that a bad model would miss.",
)
OTHER_SCALE = Code(
    "score-scale-mismatch",
    "inconclusive",
    "A score looks like a percentage and its limit or baseline like a share, or the reverse; or "
    "it lies outside its scale.",
    "Use one scale in the reports and the policy; in a table, 85% is read as 0.85. If they do "
    "agree, give the metric's `scale = [low, high]` in the threshold.",
)

# Far below any real difference in scores, and far above the error of subtracting two of them.
NOISE = 1e-9

# The margins for `Limit.can_miss`, as shares of the scale. A limit that only the worst 5% of
# results would miss is a token. But a floor or a ceiling on a score can honestly lie there, since
# good models score 3% on a hard benchmark, so a verdict on one of those takes no margin.
ANY_RESULT, BAD_MODEL = 0.0, 0.05
# How many times its own size a result could plausibly lie from one that was measured.
_REACH = 100

Outcome = Literal["met", "missed", "straddled"]


class Limit(NamedTuple):
    """The least and the most that a number may be. A value on the limit meets it."""

    least: float | None = None
    most: float | None = None
    # A value this close to the limit is on it: as a distance, and as a share of its size.
    noise: float = 1e-12
    relative_noise: float = 0.0
    # Whether it limits the distance between two values of a metric, and not the values.
    is_on_difference: bool = False

    @classmethod
    def on_difference(cls, most: float | None) -> Self:
        """A limit on a regression, or on the gap between two groups."""
        return cls(most=most, noise=NOISE, is_on_difference=True)

    def is_under(self, value: float) -> bool:
        """Whether a value is less than the least."""
        return self.least is not None and self._exceeds(self.least, value)

    def is_over(self, value: float) -> bool:
        """Whether a value is more than the most."""
        return self.most is not None and self._exceeds(value, self.most)

    def is_missed_by(self, value: float) -> bool:
        """Whether a value is outside the limit, on either side."""
        return self.is_under(value) or self.is_over(value)

    def _exceeds(self, larger: float, smaller: float) -> bool:
        return larger > smaller and not math.isclose(
            larger, smaller, rel_tol=self.relative_noise, abs_tol=self.noise
        )

    def judge(self, estimate: Estimate) -> Outcome:
        """Missed if the value is outside, and straddled if only part of its interval is."""
        if self.is_missed_by(estimate.value):
            return "missed"
        return "straddled" if any(map(self.is_missed_by, estimate.interval or ())) else "met"

    def can_miss(self, scale: Scale | None, *, margin: float, near: float | None = None) -> bool:
        """Whether some result would miss the limit, other than within `margin` of the scale's ends.

        `near` is a measured value, and also sets aside results that are implausibly far from it.
        No verdict uses that, since the same limit would then count for less on a better model.
        """
        scale, centre = scale or UNBOUNDED, near or 0
        reach = math.inf if near is None else _REACH * max(abs(near), 1)
        if self.is_on_difference:
            scale, centre = Scale(0, scale.span), 0
        edge = margin * scale.span if math.isfinite(scale.span) else 0
        lowest = max(scale.low + edge, centre - reach)
        highest = min(scale.high - edge, centre + reach)
        return self.is_under(lowest) or self.is_over(highest)

    def how_few_miss(self, scale: Scale | None) -> str:
        """The words that open a warning about a limit that a bad model would meet."""
        return "Hardly any" if self.can_miss(scale, margin=ANY_RESULT) else "No"

    def is_on_other_scale(self, scale: Scale | None) -> bool:
        """Whether its floor looks like a share, which any percentage on this scale would meet."""
        return scale == PERCENT and self.least is not None and SHARE.low < self.least <= SHARE.high
