"""What a run measured, and the 95% intervals that its counts or per-item results give."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from attest.core.common.base import MAX_MEASURED, Frozen, Measured, Text, added
from attest.core.measure.estimate import Estimate, Samples
from attest.core.measure.metric import PERCENT, SHARE, Metric, apparent_scale
from attest.core.measure.statistics import mean

#: Per-item results in a plan's run, over all its readings
MOST_ITEMS = 1_000_000

Items = tuple[Annotated[float, Field(ge=-MAX_MEASURED, le=MAX_MEASURED)], ...]


@dataclass(frozen=True)
class Sample:
    """One value, with its count and its per-item results where the run gave them."""

    value: float
    size: int | None
    items: Sequence[float] = ()

    @classmethod
    def of(cls, value: float | None, n: int | None, items: Sequence[float]) -> Self | None:
        """None if nothing was measured. Per-item results take the place of a stated value."""
        if items:
            return cls(mean(items), len(items), items)
        return None if value is None else cls(value, n)


class Perturbation(Frozen):
    """A reading that was taken with the set-up broken on purpose, to show that it can move."""

    description: Text
    value: Measured = None


def _check_count(n: int | None, *results: Items) -> None:
    for items in results:
        if items and n not in (None, len(items)):
            raise ValueError(f"n is {n:,}, but there are {len(items):,} per-item results")


class Change(Frozen):
    """Before and after training. `n` counts the items behind each of the two values.

    Per-item results of equal length are taken as the same items in the same order.
    """

    before: Measured = None
    after: Measured = None
    n: Samples | None = added(None)
    before_items: Items = added(())
    after_items: Items = added(())

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        _check_count(self.n, self.before_items, self.after_items)
        return self

    def samples(self) -> tuple[Sample | None, Sample | None]:
        """The samples before and after training. One that was not measured is None."""
        n = self.n or len(self.after_items or self.before_items) or None
        return (
            Sample.of(self.before, n, self.before_items),
            Sample.of(self.after, n, self.after_items),
        )


class TargetReading(Change):
    """The target metric, before and after training."""

    metric: Text


class NullReading(Change):
    """The target metric on the null control. A perturbation's value stands in for `after`."""

    perturbations: tuple[Perturbation, ...] = added(())


class GamingReading(Frozen):
    """The target and a held-out metric, before and after the target was gamed on purpose."""

    target: Change
    held_out: Change


class HeldOutReading(Frozen):
    """A held-out metric's value for the run, and its values under perturbations."""

    metric: Text
    value: Measured = None
    perturbations: tuple[Perturbation, ...] = ()
    n: Samples | None = added(None)
    items: Items = added(())
    gaming: GamingReading | None = added(None)

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        _check_count(self.n, self.items)
        return self

    def sample(self) -> Sample | None:
        """Its sample, or None if it was not measured."""
        return Sample.of(self.value, self.n, self.items)


def full_marks(
    metric: str, samples: Iterable[Sample | None], limits: Iterable[float | None]
) -> float | None:
    """1 for a share, 100 for a percentage, and None for any other metric.

    A plan does not say what kind of number a metric is, so this goes by its name and its values.
    """
    numbers = [limit for limit in limits if limit is not None]
    for sample in filter(None, samples):
        numbers += sample.items or [sample.value]
    least, most = min(numbers, default=0.0), max(numbers, default=0.0)
    scale = Metric.named(metric).scale_for(most) or apparent_scale(least, most)
    if scale in (SHARE, PERCENT) and scale.low <= least <= most <= scale.high:
        return scale.high
    return None


def shares_of(samples: Iterable[Sample | None], top: float | None) -> list[float]:
    """The values as shares of full marks. A metric that has no full marks gives none."""
    return [sample.value / top for sample in samples if sample] if top else []


def level(sample: Sample, top: float | None) -> Estimate:
    """A sample's value. It has an interval if it has items, or is a share with a count."""
    if _is_binary(sample.items, top):
        top = top or 1.0
    elif sample.items:
        # Agresti and Coull's four extra results keep a few like scores from looking certain.
        return Estimate.of_items(sample.items, (0.0, 0.0, top, top) if top else ())
    if top is None or sample.size is None:
        return Estimate(sample.value, sample.size)
    # No score between nothing and full marks varies more than right-or-wrong does.
    return Estimate.of_share(sample.value, sample.size, top)


def change(before: Sample, after: Sample, top: float | None) -> Estimate:
    """`after` less `before`: item by item where both have the same items, or else by Newcombe."""
    if not before.items or len(before.items) != len(after.items):
        return level(after, top) - level(before, top)
    if _is_binary([*before.items, *after.items], top):
        top = top or 1.0
    steps = [new - old for old, new in zip(before.items, after.items, strict=True)]
    # Bonett and Price's two extra pairs: one that got better, and one that got worse.
    return Estimate.of_items(steps, (-top, top) if top else ())


def _is_binary(items: Sequence[float], top: float | None) -> bool:
    return bool(items) and set(items) <= {0.0, top or 1.0}
