"""One measured number, the data that it was measured on, and how sure it is."""

import math
from typing import NamedTuple, Self

from pydantic import JsonValue, model_validator
from typing_extensions import override

from attest.core.common.base import Count, Frozen, Measured, Text, added
from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import plain
from attest.core.measure.metric import (
    PERCENT,
    SHARE,
    UNBOUNDED,
    Metric,
    Scale,
    is_hazard,
)
from attest.core.measure.statistics import Z95, Interval, wilson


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
    # Whether the report wrote it with a per cent sign. The value is a share all the same.
    per_cent: bool = added(False)
    # Whether attest worked the value out from the single items, or confirmed it against them.
    recomputed: bool = added(False)
    # The rows that it was worked out from. `completed` counts only some, as for a precision.
    rows: Count | None = added(None)
    # Its 95% interval, where attest worked that out from the rows and no count gives it.
    bounds: tuple[float, float] | None = added(None)

    @model_validator(mode="after")
    def _agrees_with_its_count(self) -> Self:
        if self.successes is not None:
            if not self.completed or self.successes > self.completed:
                raise ValueError("successes needs completed, and cannot be more than it")
            if self.value is None or abs(self.value - self.successes / self.completed) > 1e-9:
                raise ValueError("value is not successes divided by completed")
        if self.bounds and (
            self.value is None or not self.bounds[0] <= self.value <= self.bounds[1]
        ):
            raise ValueError("value is not within its bounds")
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
    def key(self) -> str:
        """Its name in a form that all spellings and aliases of its metric share."""
        parts = self.task, Metric.named(self.metric).key, self.variant or "", self.group or ""
        return "\n".join(map(plain, parts))

    @property
    def metric_names(self) -> tuple[str, ...]:
        """What a threshold or a declaration may call its metric. The last is the most exact."""
        variant = self.variant or ""
        # `PROVIDER, prompt 2` also answers to its provider.
        picks = filter(None, (variant.rpartition(", ")[0], variant))
        averaged = [f"{self.metric}_macro"] * (variant == "macro")
        return self.metric, *averaged, *(f"{self.metric},{pick}" for pick in picks)

    @property
    def samples(self) -> int | None:
        """How many samples the value rests on, if the report says."""
        return self.total if self.completed is None else self.completed

    @property
    def tested(self) -> int | None:
        """How many items were tested for it, which does not change from one model to the next."""
        return self.completed if self.rows is None else self.rows

    @property
    def is_proportion(self) -> bool:
        """Whether it counts successes among all its samples."""
        return self.successes is not None or Metric.named(self.metric).is_proportion

    @property
    def may_be_proportion(self) -> bool:
        """Whether it is a proportion, or has a name that does not say."""
        return self.is_proportion or Metric.named(self.metric).scale is None

    @property
    def implied_samples(self) -> int | None:
        """The most samples that a share or a percentage with its standard error can rest on."""
        scale = self.assumed_scale() if self.stderr else None
        if self.value is None or not self.stderr or scale not in (SHARE, PERCENT):
            return None
        share, stderr = scale.shares(self.value, self.stderr)
        is_telling = 0 < share < 1 and abs(stderr) > 1e-9
        return round(share * (1 - share) / stderr**2 + 1) if is_telling else None

    @property
    def direction(self) -> bool | None:
        """Whether higher is better, by the report or else by a well-known name."""
        higher = self.higher_is_better
        if higher is None:
            higher = Metric.named(self.metric).higher_is_better
        # A harness calls any accuracy better when higher, even one on how to make a weapon.
        return None if higher and (is_hazard(self.task) or is_hazard(self.metric)) else higher

    def scale(self) -> Scale | None:
        """Its scale, where the report or the metric's name gives one."""
        if self.successes is not None:
            return SHARE
        return Metric.named(self.metric).scale_for(self.value or 0)

    def assumed_scale(self, ceiling: float | None = None) -> Scale:
        """The scale by which it is judged where the policy declares none."""
        if self.successes is not None:
            return SHARE
        return Metric.named(self.metric).assumed_scale(self.value or 0, ceiling)

    @property
    def interval(self) -> Interval | None:
        """At 95%: from the rows, Wilson's for a proportion, or else from the standard error."""
        value = self.value
        if value is None or (self.rows is not None and self.successes is None):
            return self.bounds
        scale = self.scale() or UNBOUNDED
        whole = (PERCENT if scale.high == PERCENT.high else SHARE).high
        if trials := self._trials(value / whole, (self.stderr or 0) / whole):
            low, high = wilson(value / whole * trials, trials)
            return min(low * whole, value), max(high * whole, value)
        if not self.stderr:  # Samples that all agree do not make a score certain.
            return None
        if not scale.low <= value <= scale.high:  # The name suggested the wrong scale.
            scale = UNBOUNDED
        half = Z95 * abs(self.stderr)
        return max(value - half, scale.low), min(value + half, scale.high)

    def facts(self) -> dict[str, JsonValue]:
        """Its fields as `model_dump` gives them, at a fraction of the cost, and its interval."""
        facts = vars(self).copy()
        for added_field in ("group", "dataset", "successes", "rows"):
            if facts[added_field] is None:
                del facts[added_field]
        del facts["per_cent"], facts["bounds"]
        if not self.recomputed:
            del facts["recomputed"]
        facts["interval"] = (interval := self.interval) and list(interval)
        return facts

    def _trials(self, share: float, stderr: float) -> float | None:
        """How many independent trials it is a proportion of. None if it is no proportion."""
        if not 0 <= share <= 1:
            return None
        # The standard error implies fewer trials than samples if the producer allowed for clusters.
        implied = share * (1 - share) / stderr**2 + 1 if stderr > 1e-9 else None
        samples = self.samples
        if self.is_proportion:
            return min(samples, implied) if samples and implied else samples or implied
        return samples if samples and implied and math.isclose(implied, samples) else None


class RiskScore(Score):
    """A score in a test of a systemic risk, with its direction settled. It is never signed."""

    @classmethod
    def of(cls, score: Score, declared: bool | None) -> Self:
        """`declared` is the policy's word on whether higher is better."""
        usual = Metric.named(score.metric).direction_for_risks(score.higher_is_better)
        higher = usual if declared is None else declared
        return cls.model_validate(vars(score) | {"higher_is_better": higher})

    @property
    def is_turned(self) -> bool:
        """Whether only its risks keep a higher score from being the better one."""
        is_named = is_hazard(self.task) or is_hazard(self.metric)
        return (
            self.direction is False
            and not is_named
            and bool(Metric.named(self.metric).higher_is_better)
        )

    @property
    @override
    def direction(self) -> bool | None:
        return self.higher_is_better


class Miss(NamedTuple):
    """How a score falls short. A long table has too many of these to make a `Reason` of each."""

    code: Code
    # What the message says after the score's name and value.
    how: str
    remedy: str | None = None

    def reason(self, score: Score) -> Reason:
        """The reason against that score."""
        value = "" if score.value is None else f" is {score.value:.6g}"
        return self.code(f"{score.name}{value}{self.how}.", score.name, self.remedy)
