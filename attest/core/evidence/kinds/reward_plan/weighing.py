"""Holding one observation against one line: kept, broken, or too close to call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from attest.core.common.base import Frozen, added
from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_plan.intervals import (
    UNBOUNDED,
    Interval,
)
from attest.core.evidence.kinds.reward_plan.plan import (
    Family,
    Line,
    exceeds,
    metric_key,
)
from attest.core.evidence.kinds.reward_plan.readings import (
    Perturbation,
)
from attest.core.evidence.policy import Rules
from attest.core.evidence.sample_sizes import (
    NO_COUNT,
    STRADDLES,
    Samples,
    more_samples,
    size_reasons,
)

UNMEASURED = Code(
    "plan-metric-unmeasured",
    "inconclusive",
    "The target, the null test or a held-out metric has no value.",
    "Record everything that the plan names.",
)


class PlanRules(Rules):
    """`[reward-plan]`."""

    min_samples: Samples | None = None
    require_null_perturbation: bool = False

    def describe(self) -> str:
        asked = [f"at least {self.min_samples:,} samples a reading"] if self.min_samples else []
        asked += ["a null test that was seen to move"] * self.require_null_perturbation
        return "; ".join(asked)


class Promise(Frozen):
    """One row of promised against observed. For a gain and the null test, `observed` is the gain.

    `kept` is None if it was not measured, or if its interval leaves the matter open.
    """

    role: Literal["target", "gain", "null-test", "held-out"]
    metric: str
    promised: str
    observed: float | None
    kept: bool | None
    control: str | None = None
    family: Family | None = None
    why_independent: str | None = None
    # The perturbation under which it crossed its line, if there was one.
    moved_by: Perturbation | None = None
    samples: int | None = added(None)
    interval: Interval | None = added(None)


@dataclass(frozen=True)
class Weighed:
    promise: Promise
    reasons: list[Reason]


@dataclass(frozen=True)
class Observed:
    value: float
    size: int | None
    interval: Interval | None

    def __str__(self) -> str:
        if self.interval is None or self.interval == UNBOUNDED:
            return f"{self.value:.10g}"
        low, high = self.interval
        return f"{self.value:.6g} (95% interval {low:.4g} to {high:.4g}, n = {self.size:,})"


def subject_of(role: str, metric: str) -> str:
    return f"{role}:{metric_key(metric)}"


def weigh(
    row: Promise,
    what: str,
    seen: Observed | None,
    line: Line,
    code: Code,
    broken: bool | None = None,
) -> Weighed:
    """Unless `broken` says otherwise, the promise is broken when the estimate crosses the line."""
    subject = subject_of(row.role, row.metric)
    if seen is None:
        return Weighed(row, [UNMEASURED(f"{what} was not measured.", subject)])
    said = f"{what} is {seen}; the plan says {row.promised}."
    kept: bool | None = True
    reasons = []
    if line.crossed_by(seen.value) if broken is None else broken:
        kept, reasons = False, [code(said, subject)]
    elif advice := next(_unsettled(seen, line), None):
        kept, reasons = None, [STRADDLES(f"{said} {advice}", subject)]
    interval = None if seen.interval == UNBOUNDED else seen.interval
    found = {"observed": seen.value, "kept": kept, "samples": seen.size, "interval": interval}
    return Weighed(row.model_copy(update=found), reasons)


def _unsettled(seen: Observed, line: Line) -> Iterator[str]:
    if seen.interval is None or seen.size is None:
        return
    if seen.interval == UNBOUNDED:
        yield "One sample shows nothing of the spread."
    low, high = seen.interval
    above = line.above if line.above is not None and exceeds(high, line.above) else None
    below = line.below if line.below is not None and exceeds(line.below, low) else None
    for limit in (above, below):
        if limit is None:
            continue
        reach = high - seen.value if limit == above else seen.value - low
        if line.crossed_by(seen.value):  # Only a null test gets here past its line.
            advice = more_samples(seen.size, limit, reach)
            yield f"Chance could explain it. If the true gain is 0, {advice[0].lower()}{advice[1:]}"
        else:
            yield more_samples(seen.size, abs(limit - seen.value), reach)


def with_size(weighed: Weighed, what: str, seen: Observed | None, rules: PlanRules) -> Weighed:
    if seen is None:
        return weighed
    subject = subject_of(weighed.promise.role, weighed.promise.metric)
    reasons = list(size_reasons(what, seen.size, rules.min_samples, subject))
    if seen.size and seen.interval is None:
        message = f"{what} is not a share, so its sample size alone gives no interval."
        reasons.append(NO_COUNT(message, subject, "Record its per-item results."))
    return replace(weighed, reasons=[*weighed.reasons, *reasons])
