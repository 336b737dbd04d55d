"""The policy's limits on scores, and which of them apply to a score."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator
from typing_extensions import override

from attest.core.common.base import Frozen, Text, added
from attest.core.common.codes import Code
from attest.core.common.spellings import matches, matches_group, plain
from attest.core.common.text import some
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.policy import Rules
from attest.core.measure.estimate import Samples
from attest.core.measure.limit import ANY_RESULT, BAD_MODEL, Limit
from attest.core.measure.metric import PERCENT, SHARE, Scale, globs_for, spellings_of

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
# Up to this many thresholds, trying each is quicker than an index.
_FEW = 8
_PIECE_LENGTH = 4
# From the first bracket to the last: that may drop plain text too, which only widens the search.
_WILDCARD = re.compile(r"[*?]|\[.*\]", re.DOTALL)
_DECLARATIONS = ("scale", "higher_is_better")


def _pair(value: object) -> object:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("write it as [low, high], such as [0, 100] or [0, inf]")
    return tuple(value)


def _in_json(end: float) -> float | str:
    return end if math.isfinite(end) else str(end)


_End = Annotated[float, Field(allow_inf_nan=True), PlainSerializer(_in_json, when_used="json")]


class Threshold(Frozen):
    """One `[[evaluation.thresholds]]` table. `task`, `metric` and `group` are globs."""

    #: The tasks that it applies to.
    task: Text = "*"
    #: The metric. `exact_match,strict-match` picks one filter, scorer or split.
    metric: Text
    #: The lowest score that passes.
    min: float | None = None
    #: The highest score that passes.
    max: float | None = None
    #: The most that the score may worsen from the baseline, in the metric's own units.
    max_regression: Annotated[float, Field(ge=0)] | None = None
    #: The metric's direction. It prevails over the report and over the metric's name.
    higher_is_better: bool | None = None
    #: The groups that it applies to, such as `sex=*`, in place of the overall score.
    group: Text | None = added(None)
    #: The most by which the best and the worst group of one attribute may differ.
    max_group_gap: Annotated[float, Field(ge=0)] | None = added(None)
    #: The fewest samples, for the score and for each group in a gap.
    min_samples: Annotated[int, Field(ge=1)] | None = added(None)
    #: The least and the most that the metric can be, such as `[0, inf]`.
    scale: Annotated[tuple[_End, _End], BeforeValidator(_pair)] | None = added(None)

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if self._only_declares and self.scale is None and self.higher_is_better is None:
            raise ValueError(
                "a threshold needs min or max, or max_regression, max_group_gap or min_samples"
            )
        if self.scale and not self.scale[0] < self.scale[1]:
            raise ValueError("scale is [low, high], and low must be under high")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self

    @property
    def limits_values(self) -> bool:
        """Whether it sets min, max or max_regression."""
        return (self.min, self.max, self.max_regression) != (None, None, None)

    @property
    def _only_declares(self) -> bool:
        return not self.limits_values and self.max_group_gap is None and self.min_samples is None

    @property
    def identity(self) -> tuple[object, ...]:
        """All but what it declares of the metric, which it may have from another threshold."""
        return tuple(
            getattr(self, key) for key in Threshold.model_fields if key not in _DECLARATIONS
        )

    @property
    def label(self) -> str:
        """Its task, metric and group, as messages and waivers name it."""
        return f"{self.task} {self.metric}" + (f" [{self.group}]" if self.group else "")

    @property
    def bounds(self) -> str:
        """Its limits in words."""
        sides = {
            "at least": self.min,
            "at most": self.max,
            "worse by at most": self.max_regression,
            "groups apart by at most": self.max_group_gap,
        }
        said = [f"{side} {value:g}" for side, value in sides.items() if value is not None]
        if self.min_samples:
            said.append(f"on {self.min_samples:,} samples or more")
        if self.scale:
            said.append(f"on a scale of {self.scale[0]:g} to {self.scale[1]:g}")
        return ", ".join(said) or f"{'higher' if self.higher_is_better else 'lower'} is better"

    @cached_property
    def _for_groups(self) -> "Threshold | None":
        """The part that applies to groups when it names none: the gap, and min_samples."""
        if self.max_group_gap is None:
            return self if self._only_declares else None
        return self.model_copy(update={"min": None, "max": None, "max_regression": None})

    @cached_property
    def metric_globs(self) -> tuple[str, ...]:
        """Its `metric`, also as it is spelt among a name's aliases."""
        return globs_for(self.metric)

    def names(self, task: str, metrics: Iterable[str]) -> bool:
        """Whether it is for this task, and for a metric with any of these names."""
        return matches(task, self.task) and any(
            matches(spelling, glob)
            for metric in metrics
            for spelling in spellings_of(metric)
            for glob in self.metric_globs
        )

    def on_group(self, group: str | None) -> "Threshold | None":
        """The part of it that applies to a group's score, or with None to the overall one."""
        if group is None:
            return self if self.group is None else None
        if self.group is None:
            return self._for_groups
        return self if matches_group(group, self.group) else None

    def on(self, score: Score) -> "Threshold | None":
        """The part of this threshold that applies to a score, if any does."""
        return self.on_group(score.group) if self.names(score.task, score.metric_names) else None

    @property
    def limit(self) -> Limit:
        """Its `min` and `max`."""
        return Limit(self.min, self.max)

    @property
    def is_in_per_cent(self) -> bool:
        """Whether its limits are per cent, for a score that is known to be a percentage."""
        if self.scale and math.isfinite(self.scale[1]):
            return self.scale[1] >= PERCENT.high
        if self.min and self.min > 0:  # A band around 1, such as 0.8 to 1.25, is no percentage.
            return self.min > SHARE.high
        return any((most or 0) >= 1 for most in (self.max, self.max_regression, self.max_group_gap))

    @property
    def regression_limit(self) -> Limit:
        """Its `max_regression`."""
        return Limit.on_difference(self.max_regression)

    @property
    def gap_limit(self) -> Limit:
        """Its `max_group_gap`."""
        return Limit.on_difference(self.max_group_gap)

    def scale_of(self, score: Score) -> Scale:
        """The scale that it declares, or else the one that is assumed."""
        return Scale(*self.scale) if self.scale else score.assumed_scale(self.max)

    def direction(self, score: Score) -> bool | None:
        """Whether higher is better: as it declares, or else as the score has it."""
        return score.direction if self.higher_is_better is None else self.higher_is_better

    def can_miss(self, score: Score) -> bool:
        """Whether some value of this metric would be outside min or max."""
        scale = self.scale_of(score)
        # A max of 5 may well mean per cent, even where the score is under 1.
        if not self.scale and score.successes is None and scale == SHARE and (self.max or 0) > 1:
            scale = PERCENT
        return self.limit.can_miss(scale, margin=ANY_RESULT)

    def can_regress(self, score: Score) -> bool:
        """Whether a bad model would miss max_regression."""
        return self.regression_limit.can_miss(self.scale_of(score), margin=BAD_MODEL)

    def can_lag(self, score: Score, margin: float = BAD_MODEL) -> bool:
        """Whether a bad model's group would miss max_group_gap."""
        return self.gap_limit.can_miss(self.scale_of(score), margin=margin)


def _pieces(text: str) -> set[str]:
    return {text[start : start + _PIECE_LENGTH] for start in range(len(text) - _PIECE_LENGTH + 1)}


def _spellings(task: str, metric: str) -> set[str]:
    """A task and a metric as one text, with each as it is written and in its plain spelling."""
    return {f"^^^{t} {m}$$$" for t in (task, plain(task)) for m in (metric, plain(metric))}


class _Index:
    """Finds the few thresholds among thousands whose globs could match a score.

    Each is filed under the rarest piece of its fixed text, which every match must contain.
    """

    def __init__(self, patterns: Iterable[tuple[str, Iterable[str]]]) -> None:
        fixed = [
            (place, {piece for run in _WILDCARD.split(text) for piece in _pieces(run)})
            for place, (task, metrics) in enumerate(patterns)
            for metric in metrics
            for text in _spellings(task, metric)
        ]
        uses = Counter(piece for _, pieces in fixed for piece in pieces)
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, pieces in fixed:
            self._places[min(pieces, key=uses.__getitem__, default="")].append(place)

    def candidates(self, task: str, metrics: Iterable[str]) -> list[int]:
        """The places of all patterns that match and of a few that do not, in order."""
        names = {spelling for metric in metrics for spelling in spellings_of(metric)}
        pieces = {""}.union(*(_pieces(text) for name in names for text in _spellings(task, name)))
        return sorted({place for piece in pieces for place in self._places.get(piece, ())})


class _Finder:
    """Finds a score's thresholds. Like scores get the very same list, so a long table is cheap."""

    def __init__(self, thresholds: tuple[Threshold, ...]) -> None:
        self._thresholds = thresholds
        self._index = _Index((threshold.task, threshold.metric_globs) for threshold in thresholds)
        self._places = lru_cache(maxsize=1024)(self._find_places)
        self._parts = lru_cache(maxsize=4096)(self._find_parts)

    def __call__(self, score: Score) -> list[Threshold]:
        metrics = score.metric_names if score.variant else (score.metric,)
        return self._parts(self._places(score.task, metrics), score.group)

    def _find_places(self, task: str, metrics: tuple[str, ...]) -> tuple[int, ...]:
        count = len(self._thresholds)
        places = range(count) if count <= _FEW else self._index.candidates(task, metrics)
        return tuple(place for place in places if self._thresholds[place].names(task, metrics))

    def _find_parts(self, places: tuple[int, ...], group: str | None) -> list[Threshold]:
        """What one threshold declares of a metric holds for those that do not. The last counts."""
        named = [self._thresholds[place] for place in places]
        declared = {
            key: value
            for threshold in named
            for key in _DECLARATIONS
            if (value := getattr(threshold, key)) is not None
        }
        parts = []
        for part in filter(None, (threshold.on_group(group) for threshold in named)):
            lacking = {key: value for key, value in declared.items() if getattr(part, key) is None}
            parts.append(part.model_copy(update=lacking) if lacking else part)
        return parts


class EvaluationRules(Rules):
    """The policy's `[evaluation]`."""

    thresholds: tuple[Threshold, ...] = ()
    #: The fewest samples, for the thresholds that set none.
    min_samples: Samples | None = added(None)

    @cached_property
    def applying_to(self) -> Callable[[Score], list[Threshold]]:
        """Gives the thresholds on a score, each cut down to the part that applies."""
        return _Finder(self.thresholds)

    def declared_direction(self, score: Score) -> bool | None:
        """Whether higher is better, if a threshold says."""
        thresholds = self.applying_to(score)
        return thresholds[-1].higher_is_better if thresholds else None

    def direction(self, score: Score) -> bool | None:
        """Whether higher is better: as the policy declares, or else as the score has it."""
        declared = self.declared_direction(score)
        return score.direction if declared is None else declared

    @override
    def describe(self) -> str:
        said = [f"{threshold.label}: {threshold.bounds}" for threshold in self.thresholds]
        size = f"; otherwise on {self.min_samples:,} samples or more" if self.min_samples else ""
        return (some(said, 20, "; ") or "none") + size

    @override
    def limits(self) -> list[str]:
        # Each threshold calls for its own score, and min_samples only qualifies them.
        return []

    @override
    def needs_baseline(self) -> bool:
        return any(threshold.max_regression is not None for threshold in self.thresholds)
