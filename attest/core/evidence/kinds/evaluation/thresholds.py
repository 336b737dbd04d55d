"""The policy's limits on scores, and one score against them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Annotated, Self

from pydantic import Field, model_validator
from typing_extensions import override

from attest.core.common.base import Frozen, Text, added
from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import matches, matches_group, plain
from attest.core.common.text import plural, some
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.policy import Rules
from attest.core.measure.limit import ANY_RESULT, BAD_MODEL, NO_LIMIT, OTHER_SCALE, Limit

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
_MOST_MISSES = 10_000
_PIECE_LENGTH = 4
# From the first bracket to the last: that may drop plain text too, which only widens the search.
_WILDCARD = re.compile(r"[*?]|\[.*\]", re.DOTALL)


class Threshold(Frozen):
    """One `[[evaluation.thresholds]]` table. `task`, `metric` and `group` are globs."""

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
        """Whether it sets min, max or max_regression."""
        return (self.min, self.max, self.max_regression) != (None, None, None)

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
        return ", ".join(
            said + [f"on {self.min_samples or 0:,} samples or more"] * bool(self.min_samples)
        )

    @cached_property
    def _for_groups(self) -> "Threshold | None":
        """The part that applies to groups when it names none: the gap, and min_samples."""
        if self.max_group_gap is None:
            return None
        return self.model_copy(update={"min": None, "max": None, "max_regression": None})

    def on(self, score: Score) -> "Threshold | None":
        """The part of this threshold that applies to a score, if any does."""
        if not matches(score.task, self.task) or not any(
            matches(metric, self.metric) for metric in score.metric_names
        ):
            return None
        if score.group is None:
            return self if self.group is None else None
        if self.group is None:
            return self._for_groups
        return self if matches_group(score.group, self.group) else None

    @property
    def limit(self) -> Limit:
        """Its `min` and `max`."""
        return Limit(self.min, self.max)

    @property
    def regression_limit(self) -> Limit:
        """Its `max_regression`."""
        return Limit.on_difference(self.max_regression)

    @property
    def gap_limit(self) -> Limit:
        """Its `max_group_gap`."""
        return Limit.on_difference(self.max_group_gap)

    def can_miss(self, score: Score) -> bool:
        """Whether some value of this metric would be outside min or max."""
        # A max of 5 may well mean per cent, even where the score is under 1.
        return self.limit.can_miss(score.scale(self.max or 0), margin=ANY_RESULT)

    def can_regress(self, score: Score) -> bool:
        """Whether a bad model would miss max_regression."""
        return self.regression_limit.can_miss(score.scale(), margin=BAD_MODEL)

    def has_enough(self, score: Score) -> bool:
        """Whether the score rests on min_samples or more."""
        return (score.samples or 0) >= (self.min_samples or 0)


def _pieces(text: str) -> set[str]:
    return {text[start : start + _PIECE_LENGTH] for start in range(len(text) - _PIECE_LENGTH + 1)}


def _spellings(task: str, metric: str) -> set[str]:
    """A task and a metric as one text, with each as it is written and in its plain spelling."""
    return {f"^^^{t} {m}$$$" for t in (task, plain(task)) for m in (metric, plain(metric))}


class _Index:
    """Finds the few thresholds among thousands whose globs could match a score.

    Each is filed under the rarest piece of its fixed text, which every match must contain.
    """

    def __init__(self, patterns: Iterable[tuple[str, str]]) -> None:
        fixed = [
            (place, {piece for run in _WILDCARD.split(text) for piece in _pieces(run)})
            for place, pattern in enumerate(patterns)
            for text in _spellings(*pattern)
        ]
        uses = Counter(piece for _, pieces in fixed for piece in pieces)
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, pieces in fixed:
            self._places[min(pieces, key=uses.__getitem__, default="")].append(place)

    def candidates(self, task: str, metrics: Iterable[str]) -> list[int]:
        """The places of all patterns that match and of a few that do not, in order."""
        pieces = {""}.union(*(_pieces(text) for name in metrics for text in _spellings(task, name)))
        return sorted({place for piece in pieces for place in self._places.get(piece, ())})


class EvaluationRules(Rules):
    """The policy's `[evaluation]`."""

    thresholds: tuple[Threshold, ...] = ()

    @cached_property
    def _candidates(self) -> Callable[[str, tuple[str, ...]], list[int]]:
        index = _Index((threshold.task, threshold.metric) for threshold in self.thresholds)
        return lru_cache(maxsize=1024)(index.candidates)  # All of a metric's groups share one.

    def applying_to(self, score: Score) -> list[Threshold]:
        """The thresholds on a score, each cut down to the part that applies."""
        places = self._candidates(score.task, score.metric_names) if self.thresholds else []
        return [part for place in places if (part := self.thresholds[place].on(score))]

    @override
    def describe(self) -> str:
        said = [f"{threshold.label}: {threshold.bounds}" for threshold in self.thresholds]
        return some(said, 20, "; ") or "none"

    @override
    def needs_baseline(self) -> bool:
        return any(threshold.max_regression is not None for threshold in self.thresholds)


def token_limits(pairs: Iterable[tuple[Score, Threshold]]) -> Iterator[Reason]:
    """One warning for each threshold that some score could not, or could hardly, have missed."""
    said: dict[Threshold, str] = {}
    for score, threshold in pairs:
        if threshold not in said and (text := _why_token(score, threshold)):
            said[threshold] = text
    for threshold, text in said.items():
        yield NO_LIMIT(f"{text} in the threshold for {threshold.label}: {threshold.bounds}.")


def _why_token(score: Score, threshold: Threshold) -> str | None:
    scale, least, most = score.scale(), threshold.min, threshold.max
    if (least, most) != (None, None) and not threshold.can_miss(score):
        return f"No {score.metric} could miss min or max"
    if threshold.max_regression is not None and not threshold.can_regress(score):
        few = threshold.regression_limit.how_few_miss(scale)
        return f"{few} {score.metric} could miss max_regression"
    if scale is None and (least, most) == (0, None):
        return f"Only a negative {score.metric} could miss min"
    if scale and least is None and most is not None and most > scale.high:
        return f"Only as a percentage could {score.metric} miss max"
    return None


def misses(judged: Iterable[tuple[Score, Sequence[Threshold]]]) -> tuple[list[Reason], set[str]]:
    """A reason for each score that misses a threshold, and the names of those scores.

    After the first `_MOST_MISSES`, the rest share one reason for each code.
    """
    listed: list[Reason] = []
    rest: dict[str, tuple[Reason, list[str]]] = {}
    names = set()
    for score, thresholds in judged:
        if reason := _miss(score, thresholds):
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
    for threshold in (threshold for threshold in thresholds if threshold.has_enough(score)):
        if threshold.limit.is_under(value):
            return OUTSIDE(f"{name} is {value:.6g}, under the minimum of {threshold.min:g}.", name)
        if threshold.limit.is_over(value):
            return OUTSIDE(f"{name} is {value:.6g}, over the maximum of {threshold.max:g}.", name)
    for threshold in thresholds:
        if not threshold.has_enough(score):
            size = score.samples
            basis = "an unknown number of samples" if size is None else plural(size, "sample")
            message = (
                f"{name} is {value:.6g} on {basis}, and min_samples is {threshold.min_samples:,}."
            )
            return FEW_SAMPLES(message, name)
        if threshold.limit.is_on_other_scale(score.scale()):
            return OTHER_SCALE(
                f"{name} is {value:.6g}, which looks like a percentage, and the minimum of "
                f"{threshold.min:g} looks like a share.",
                name,
            )
    return None
