"""The formulas behind the 95% intervals. None draws at random, so a verdict never drifts."""

import math
from collections.abc import Sequence

Interval = tuple[float, float]

Z95 = 1.959964
_HALVINGS = 40

# Two-sided 95% points of Student's t for 1 to 10 degrees of freedom.
_T95 = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622, 2.2281)


def t95(degrees: int) -> float:
    """The two-sided 95% point of Student's t."""
    if degrees <= len(_T95):
        return _T95[degrees - 1]
    # The Cornish-Fisher expansion, good to 0.003 from here on.
    return Z95 + 2.37227 / degrees + 2.82250 / degrees**2


def mean(values: Sequence[float]) -> float:
    """The mean of one or more values, which does not depend on their order."""
    return math.fsum(values) / len(values)


def variance(values: Sequence[float]) -> float:
    """The sample variance of two or more values."""
    centre = mean(values)
    return math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1)


def rate_variance(rate: float, samples: int) -> float:
    """The most that the variance of a mean of scores from 0 to 1 can be.

    Agresti and Caffo's two added items keep a rate of 0 or 1 from looking exact.
    """
    rate = (rate * samples + 1) / (samples + 2)
    return rate * (1 - rate) / (samples + 2)


def wilson(successes: float, total: float) -> Interval:
    """Wilson's score interval on a rate."""
    rate, weight = successes / total, Z95**2 / total
    centre = (rate + weight / 2) / (1 + weight)
    half = Z95 * math.sqrt(rate * (1 - rate) / total + weight / (4 * total)) / (1 + weight)
    return (max(0.0, centre - half), min(1.0, centre + half))


def binomial_tail(successes: int, total: int, rate: float) -> float:
    """The chance of at least this many successes, at a rate between 0 and 1."""
    ways = math.lgamma(total + 1)
    return math.fsum(
        math.exp(
            ways
            - math.lgamma(hits + 1)
            - math.lgamma(total - hits + 1)
            + hits * math.log(rate)
            + (total - hits) * math.log1p(-rate)
        )
        for hits in range(successes, total + 1)
    )


def auc_interval(area: float, positives: int, negatives: int) -> Interval:
    """Newcombe's score interval on the area under a ROC curve, with Hanley and McNeil's variance.

    Like Wilson's, it takes the variance at each end, so an area of 1 does not look exact.
    """

    def is_near(end: float) -> bool:
        shared = ((positives + negatives) / 2 - 1) * ((1 - end) / (2 - end) + end / (1 + end))
        spread = end * (1 - end) * (1 + shared) / (positives * negatives)
        return (end - area) * (end - area) <= Z95 * Z95 * spread

    def furthest(far: float) -> float:
        near = area
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            near, far = (middle, far) if is_near(middle) else (near, middle)
        return near

    return furthest(0.0), furthest(1.0)


def fieller(
    top: float,
    bottom: float,
    variances: tuple[float, float],
    covariance: float = 0,
    critical: float = Z95,
) -> Interval:
    """Fieller's interval on `top / bottom`. It is unbounded if `bottom` cannot be told from 0."""
    of_top, of_bottom = variances
    square = critical * critical
    room = bottom * bottom - square * of_bottom
    if room <= 0:
        return (-math.inf, math.inf)
    centre = top * bottom - square * covariance
    spread = top * top * of_bottom + room * of_top - covariance * (top * bottom + centre)
    half = critical * math.sqrt(max(spread, 0))
    return ((centre - half) / room, (centre + half) / room)


def ratio_interval(top: Sequence[float], bottom: Sequence[float]) -> Interval:
    """The interval on mean(top) / mean(bottom), from two or more independent values of each."""
    variances = variance(top) / len(top), variance(bottom) / len(bottom)
    return fieller(mean(top), mean(bottom), variances, critical=t95(min(len(top), len(bottom)) - 1))
