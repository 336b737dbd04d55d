"""One measured number, the data that it was measured on, and how sure it is."""

import math
from typing import Self

from pydantic import model_validator

from attest.core.common.base import Count, Frozen, Measured, Text, added
from attest.core.common.statistics import Z95, wilson
from attest.core.evidence.scales import is_proportion, scale


class Score(Frozen):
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
    # Where the value is this many out of `completed`.
    successes: Count | None = added(None)

    @model_validator(mode="after")
    def _agrees_with_its_count(self) -> Self:
        if self.successes is not None:
            if not self.completed or self.successes > self.completed:
                raise ValueError("successes needs completed, and cannot be more than it")
            if self.value is None or abs(self.value - self.successes / self.completed) > 1e-9:
                raise ValueError("value is not successes divided by completed")
        return self

    @property
    def measure(self) -> str:
        """What was measured, on whichever group."""
        return f"{self.task} {self.metric}" + (f" ({self.variant})" if self.variant else "")

    @property
    def name(self) -> str:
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
        return self.total if self.completed is None else self.completed

    def scale(self, reaching: float = 0) -> tuple[float, float] | None:
        """The least and the most that it can be, where that is known."""
        if self.successes is not None:
            return 0.0, 1.0
        return scale(self.metric, max(self.value or 0, reaching))

    @property
    def interval(self) -> tuple[float, float] | None:
        """At 95%: Wilson's for a proportion, or else from the standard error, within the scale."""
        value = self.value
        if value is None:
            return None
        low, high = self.scale() or (-math.inf, math.inf)
        whole = 100 if high == 100 else 1
        if size := self._trials(value / whole, (self.stderr or 0) / whole):
            least, most = wilson(value / whole * size, size)
            return min(least * whole, value), max(most * whole, value)
        if not self.stderr:  # Samples that all agree do not make a score certain.
            return None
        if not low <= value <= high:  # Its name misleads.
            low, high = -math.inf, math.inf
        half = Z95 * abs(self.stderr)
        return max(value - half, low), min(value + half, high)

    def _trials(self, share: float, stderr: float) -> float | None:
        """How many independent trials it is a proportion of. None if it is no proportion."""
        if not 0 <= share <= 1:
            return None
        # Fewer than the samples where the producer allowed for clusters among them.
        implied = share * (1 - share) / stderr**2 + 1 if stderr > 1e-9 else None
        samples = self.samples
        if self.successes is not None or is_proportion(self.metric):
            return min(filter(None, (samples, implied)), default=None)
        return samples if samples and implied and math.isclose(implied, samples) else None
