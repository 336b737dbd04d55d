"""A measured value with its count and its 95% interval, and the reasons that concern them.

One rule serves ablations, plans and reward-seeking: pass when the interval clears the limit, fail
when the value misses it, and otherwise be inconclusive. `size` has the rule on counts.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from attest.core.common.base import MAX_INTEGER
from attest.core.common.codes import Code
from attest.core.measure.statistics import Z95, Interval, mean, t95, wilson

# A count in a record, or `min_samples` in a policy: `Samples | None = added(None)`.
Samples = Annotated[int, Field(ge=1, le=MAX_INTEGER)]

STRADDLES = Code(
    "interval-straddles-limit",
    "inconclusive",
    "The 95% interval lies on both sides of the limit.",
    "Measure it on more samples.",
)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value, the number of samples behind it, and the ends of its 95% interval.

    Where nothing shows how far chance could move the value, the ends are infinite.
    """

    value: float
    samples: int | None = None
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of_rate(cls, successes: int, total: int) -> Self:
        """Successes out of a total above zero, with Wilson's interval."""
        return cls._around(successes / total, total, *wilson(successes, total))

    @classmethod
    def of_share(cls, value: float, trials: float, full_marks: float = 1) -> Self:
        """A share or a percentage of independent trials, with Wilson's interval."""
        low, high = wilson(value / full_marks * trials, trials)
        return cls._around(value, round(trials), low * full_marks, high * full_marks)

    @classmethod
    def of_items(cls, items: Sequence[float], padding: Sequence[float] = ()) -> Self:
        """A mean, with Student's interval. `padding` is made-up items, for the interval only."""
        padded = [*items, *padding]
        if (size := len(padded)) == 1:
            return cls(mean(items), 1)
        centre = mean(padded)
        half = t95(size - 1) * math.dist(padded, [centre] * size) / math.sqrt(size * (size - 1))
        return cls._around(mean(items), len(items), centre - half, centre + half)

    @classmethod
    def of_pairs(cls, gained: int, lost: int, total: int) -> Self:
        """The change in a rate on the same items, with Tango's score interval."""
        low, high = -_most_change(lost, gained, total), _most_change(gained, lost, total)
        return cls._around((gained - lost) / total, total, low, high)

    @classmethod
    def _around(cls, value: float, samples: int, low: float, high: float) -> Self:
        """Widen an interval where rounding or padding has left the value outside it."""
        return cls(value, samples, min(low, value), max(high, value))

    @property
    def interval(self) -> Interval | None:
        """Its two ends, if they are known."""
        return None if math.isinf(self.low) else (self.low, self.high)

    def __neg__(self) -> "Estimate":
        # Subtracting from zero never gives -0.0, which would print with its sign.
        return Estimate(0.0 - self.value, self.samples, 0.0 - self.high, 0.0 - self.low)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of two independent estimates. For rates, this is Newcombe's interval."""
        return _total([self, -other])


def _most_change(gained: int, lost: int, total: int) -> float:
    """The upper end of Tango's interval, to nine decimals."""
    steps = 10**9

    def is_too_high(step: int) -> bool:
        change = step / steps
        # The likeliest share of lost items, given this change, is the root of a quadratic.
        linear = (2 * total - gained + lost) * change - gained - lost
        square = linear**2 + 8 * total * lost * change * (1 - change)
        share = (math.sqrt(max(square, 0)) - linear) / (4 * total)
        spread = total * (2 * share + change * (1 - change))
        return total * change - (gained - lost) > Z95 * math.sqrt(max(spread, 0))

    return bisect_left(range(-steps, steps), True, key=is_too_high) / steps - 1


def fewest_ruled_out(found: int, drawn: int, total: int) -> int:
    """The least number of bad items among `total` that a draw rules out at 95%.

    With that many, a draw would hold no more than `found` of them at most one time in twenty.
    """

    def ways(among: int, taken: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(taken + 1) - math.lgamma(among - taken + 1)

    def is_ruled_out(bad: int) -> bool:
        every = ways(total, drawn)
        counts = range(max(0, drawn - (total - bad)), min(found, bad) + 1)
        chances = (math.exp(ways(bad, n) + ways(total - bad, drawn - n) - every) for n in counts)
        return sum(chances) <= 0.05

    return found + 1 if drawn == total else bisect_left(range(total + 1), True, key=is_ruled_out)


def _total(parts: Sequence[Estimate]) -> Estimate:
    """Independent estimates add, and so do the squares of their margins.

    The count is that of the smallest part.
    """
    value = math.fsum(part.value for part in parts)
    return Estimate(
        value,
        min(part.samples or 0 for part in parts) or None,
        value - math.hypot(*(part.value - part.low for part in parts)),
        value + math.hypot(*(part.high - part.value for part in parts)),
    )


def average(parts: Sequence[Estimate]) -> Estimate:
    """The unweighted mean, so that a large easy evaluation cannot drown a small hard one."""
    total, count = _total(parts), len(parts)
    return Estimate(total.value / count, total.samples, total.low / count, total.high / count)


def more_samples(samples: int, margin: float, reach: float) -> str:
    """A sentence on how many more samples would settle it, if the estimate stays where it is.

    `margin` is the distance from the estimate to the limit, and `reach` that from the estimate to
    the end of its interval on the limit's side. An interval narrows with the root of the count.
    """
    if not 0 < reach < 1000 * margin:
        return "The estimate is too near the limit to say how many more samples would settle it."
    more = max(1, math.ceil(samples * ((reach / margin) ** 2 - 1)))
    step = 10 ** max(0, len(str(more)) - 2)  # Rounded up to two figures.
    return f"About {-(-more // step) * step:,} more samples would settle it."
