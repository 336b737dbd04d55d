"""The policy's limits on scores, and one score against them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Annotated, Self

from pydantic import Field, model_validator

from attest.core.common.base import Frozen, Text, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, some
from attest.core.evidence.kinds.evaluation.matching import ThresholdIndex, matches, matches_group
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.policy import Rules
from attest.core.evidence.scales import NO_LIMIT, OTHER_SCALE

OUTSIDE = Code(
    "evaluation-threshold",
    "fail",
    "A score is outside a threshold of the policy.",
    "Improve the model, or review the threshold with its owner.",
)
INCOMPLETE = Code(
    "evaluation-incomplete",
    "inconclusive",
    "The run was cancelled, errored or limited, or a score is missing or a placeholder.",
    "Run the whole evaluation to its end.",
)
FEW_SAMPLES = Code(
    "evaluation-few-samples",
    "inconclusive",
    "A score rests on fewer samples than min_samples, or the report does not say on how many.",
    "Measure it on more samples, and give their number in the report.",
)
_ANYTHING = (-math.inf, math.inf)
_MOST_MISSES = 10_000


class Threshold(Frozen):
    task: Text = "*"
    metric: Text
    min: float | None = None
    max: float | None = None
    max_regression: Annotated[float, Field(ge=0)] | None = None
    higher_is_better: bool | None = None
    group: Text | None = added(None)
    max_group_gap: Annotated[float, Field(ge=0)] | None = added(None)
    min_samples: Annotated[int, Field(ge=1)] | None = added(None)

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if not self.limits_values and self.max_group_gap is None and self.min_samples is None:
            raise ValueError(
                "a threshold needs min or max, or max_regression, max_group_gap or min_samples"
            )
        directed = self.max_regression is not None or self.max_group_gap is not None
        if self.higher_is_better is not None and not directed:
            raise ValueError(
                "higher_is_better has no effect without max_regression or max_group_gap"
            )
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self

    @property
    def limits_values(self) -> bool:
        return (self.min, self.max, self.max_regression) != (None, None, None)

    @property
    def label(self) -> str:
        return f"{self.task} {self.metric}" + (f" [{self.group}]" if self.group else "")

    @property
    def bounds(self) -> str:
        sides = {
            "at least": self.min,
            "at most": self.max,
            "worse by at most": self.max_regression,
            "groups apart by at most": self.max_group_gap,
        }
        said = [f"{side} {value:g}" for side, value in sides.items() if value is not None]
        return ", ".join(
            said + [f"on {self.min_samples or 0:,} samples or more"] * bool(self.min_samples)
        )

    @cached_property
    def _for_groups(self) -> "Threshold | None":
        """With no `group`, its limits on values are for the overall score alone."""
        if self.max_group_gap is None:
            return None
        return self.model_copy(update={"min": None, "max": None, "max_regression": None})

    def on(self, score: Score) -> "Threshold | None":
        """As much of it as applies to this score."""
        if not matches(score.task, self.task) or not any(
            matches(metric, self.metric) for metric in score.metric_names
        ):
            return None
        if score.group is None:
            return self if self.group is None else None
        if self.group is None:
            return self._for_groups
        return self if matches_group(score.group, self.group) else None

    def can_miss(self, score: Score) -> bool:
        """Whether some value of this metric would be outside min or max."""
        # A max of 5 may well mean percent, even where the score is under 1.
        low, high = score.scale(self.max or 0) or _ANYTHING
        return (self.min is not None and self.min > low) or (
            self.max is not None and self.max < high
        )

    def can_regress(self, score: Score) -> bool:
        return within_scale(self.max_regression, score)

    def has_enough(self, score: Score) -> bool:
        return (score.samples or 0) >= (self.min_samples or 0)


def within_scale(distance: float | None, score: Score) -> bool:
    """Whether a limit on a difference is set, and less than the metric's whole scale."""
    low, high = score.scale() or _ANYTHING
    return distance is not None and distance < high - low


class EvaluationRules(Rules):
    thresholds: tuple[Threshold, ...] = ()

    @cached_property
    def _candidates(self) -> Callable[[str, tuple[str, ...]], list[int]]:
        index = ThresholdIndex((one.task, one.metric) for one in self.thresholds)
        return lru_cache(maxsize=1024)(index.candidates)  # A metric's groups all ask the same.

    def applying_to(self, score: Score) -> list[Threshold]:
        places = self._candidates(score.task, score.metric_names) if self.thresholds else []
        return [one for n in places if (one := self.thresholds[n].on(score))]

    def describe(self) -> str:
        return some([f"{one.label}: {one.bounds}" for one in self.thresholds], 20, "; ") or "none"

    def needs_baseline(self) -> bool:
        return any(one.max_regression is not None for one in self.thresholds)


def idle(pairs: Iterator[tuple[Score, Threshold]]) -> Iterator[Reason]:
    """One warning for each threshold that some score could not have missed."""
    said: dict[Threshold, str] = {}
    for score, one in pairs:
        known = score.scale()
        if (one.min, one.max) != (None, None) and not one.can_miss(score):
            said.setdefault(one, f"No {score.metric} could miss min or max")
        elif one.max_regression is not None and not one.can_regress(score):
            said.setdefault(one, f"No {score.metric} could miss max_regression")
        elif known is None and (one.min, one.max) == (0, None):
            said.setdefault(one, f"Only a negative {score.metric} could miss min")
        elif known and one.min is None and one.max is not None and one.max > known[1]:
            said.setdefault(one, f"Only as a percentage could {score.metric} miss max")
    for one, text in said.items():
        yield NO_LIMIT(f"{text} in the threshold for {one.label}: {one.bounds}.")


def misses(judged: Iterable[tuple[Score, Sequence[Threshold]]]) -> tuple[list[Reason], set[str]]:
    """A reason for each score that misses, and their names. Past a limit, one for each code."""
    listed: list[Reason] = []
    rest: dict[str, tuple[Reason, list[str]]] = {}
    names = set()
    for score, own in judged:
        if reason := _miss(score, own):
            names.add(reason.subject)
            if len(listed) < _MOST_MISSES:
                listed.append(reason)
            else:
                rest.setdefault(reason.code, (reason, []))[1].append(reason.subject)
    for first, subjects in rest.values():
        message = f"{first.message} The same goes for {plural(len(subjects) - 1, 'more score')}."
        # A waiver must not come to cover other scores under another policy.
        subject = sha256("\n".join(sorted(subjects)).encode()).hexdigest()
        listed.append(first.model_copy(update={"message": message, "subject": subject}))
    return listed, names


def _miss(score: Score, thresholds: Sequence[Threshold]) -> Reason | None:
    """The gravest way in which a score does not meet its thresholds."""
    name, value = score.name, score.value
    if value is None:
        return INCOMPLETE(f"{name} has a threshold but was not measured.", name)
    for one in (one for one in thresholds if one.has_enough(score)):
        if one.min is not None and value < one.min - 1e-12:
            return OUTSIDE(f"{name} is {value:.6g}, under the minimum of {one.min:g}.", name)
        if one.max is not None and value > one.max + 1e-12:
            return OUTSIDE(f"{name} is {value:.6g}, over the maximum of {one.max:g}.", name)
    for one in thresholds:
        if not one.has_enough(score):
            size = score.samples
            basis = "an unknown number of samples" if size is None else plural(size, "sample")
            message = f"{name} is {value:.6g} on {basis}, and min_samples is {one.min_samples:,}."
            return FEW_SAMPLES(message, name)
        if one.min is not None and 0 < one.min <= 1 < value and score.scale() == (0, 100):
            return OTHER_SCALE(
                f"{name} is {value:.6g}, which looks like a percentage, and the minimum of "
                f"{one.min:g} looks like a share.",
                name,
            )
    return None
