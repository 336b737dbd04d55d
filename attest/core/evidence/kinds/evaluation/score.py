"""One measured number, the data that it was measured on, and how sure it is."""

import math
from typing import Self

from pydantic import model_validator

from attest.core.common.base import Count, Frozen, Measured, Text, added
from attest.core.measure.estimate import Estimate
from attest.core.measure.metric import (
    PERCENT,
    SHARE,
    UNBOUNDED,
    Metric,
    Scale,
)
from attest.core.measure.statistics import Z95, Interval


class Score(Frozen):
    """One metric's value on one task, for all of the data or for one group."""

    task: str
    metric: str
    # What tells apart scores with one task and metric: lm-eval's filter, Inspect's scorer.
    variant: str | None = None
    value: Measured
    stderr: Measured = None
    higher_is_better: bool | None = None
    completed: Count | None = None
    total: Count | None = None
    # The part of the data that it was measured on, such as `sex=female`. None is all of it.
    group: Text | None = added(None)
    # What the report calls the data, with its split, revision or digest where it gives them.
    dataset: Text | None = added(None)
    # Set where the value is a count of successes out of `completed`.
    successes: Count | None = added(None)

    @model_validator(mode="after")
    def _agrees_with_its_count(self) -> Self:
        if self.successes is not None:
            if not self.completed or self.successes > self.completed:
                raise ValueError("successes needs completed, and cannot be more than it")
            if self.value is None or abs(self.value - self.successes / self.completed) > 1e-9:
                raise ValueError("value is not successes divided by completed")
        # Nothing asks which fields were given, and that set is a third of a long table's memory.
        self.model_fields_set.clear()
        return self

    @property
    def measure(self) -> str:
        """What was measured, on whichever group."""
        return f"{self.task} {self.metric}" + (f" ({self.variant})" if self.variant else "")

    @property
    def name(self) -> str:
        """What was measured and on which group. Reasons and baselines know it by this."""
        return self.measure + (f" [{self.group}]" if self.group else "")

    @property
    def metric_names(self) -> tuple[str, ...]:
        """What a threshold or a declaration may call its metric. The last is the most exact."""
        variant = self.variant or ""
        # `PROVIDER, prompt 2` also answers to its provider.
        picks = filter(None, (variant.rpartition(", ")[0], variant))
        return self.metric, *(f"{self.metric},{pick}" for pick in picks)

    @property
    def samples(self) -> int | None:
        """How many samples the value rests on, if the report says."""
        return self.total if self.completed is None else self.completed

    @property
    def is_proportion(self) -> bool:
        """Whether it counts successes among all its samples."""
        return self.successes is not None or Metric.named(self.metric).is_proportion

    def scale(self, reaching: float = 0) -> Scale | None:
        """Its scale, where that is known. `reaching` is another number on the same scale."""
        if self.successes is not None:
            return SHARE
        return Metric.named(self.metric).scale_for(self.value or 0, reaching)

    @property
    def interval(self) -> Interval | None:
        """At 95%: Wilson's for a proportion, or else from the standard error, within the scale."""
        value = self.value
        if value is None:
            return None
        scale = self.scale() or UNBOUNDED
        whole = (PERCENT if scale.high == PERCENT.high else SHARE).high
        if trials := self._trials(value / whole, (self.stderr or 0) / whole):
            return Estimate.of_share(value, trials, whole).interval
        if not self.stderr:  # Samples that all agree do not make a score certain.
            return None
        if not scale.low <= value <= scale.high:  # The name suggested the wrong scale.
            scale = UNBOUNDED
        half = Z95 * abs(self.stderr)
        return max(value - half, scale.low), min(value + half, scale.high)

    def _trials(self, share: float, stderr: float) -> float | None:
        """How many independent trials it is a proportion of. None if it is no proportion."""
        if not 0 <= share <= 1:
            return None
        # The standard error implies fewer trials than samples if the producer allowed for clusters.
        implied = share * (1 - share) / stderr**2 + 1 if stderr > 1e-9 else None
        samples = self.samples
        if self.is_proportion:
            return min(filter(None, (samples, implied)), default=None)
        return samples if samples and implied and math.isclose(implied, samples) else None
