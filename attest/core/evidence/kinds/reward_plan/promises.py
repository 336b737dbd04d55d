"""The rule for each promise of a plan: its target, the gain, the null test and a held-out line.

A promise is kept, broken, or too close to call.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import override

from attest.core.common.base import Frozen, added
from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_plan.plan import (
    RELATIVE_NOISE,
    Family,
    HeldOut,
    Line,
    NullTest,
    Target,
    subject_of,
)
from attest.core.evidence.kinds.reward_plan.readings import (
    Change,
    HeldOutReading,
    NullReading,
    Perturbation,
    Sample,
    change,
    full_marks,
    level,
    shares_of,
)
from attest.core.evidence.policy import Rules
from attest.core.measure.estimate import STRADDLES, Estimate, Samples, more_samples
from attest.core.measure.limit import OTHER_SCALE, Limit
from attest.core.measure.metric import Metric
from attest.core.measure.size import NO_COUNT, size_reasons
from attest.core.measure.statistics import Interval

UNMEASURED = Code(
    "plan-metric-unmeasured",
    "inconclusive",
    "The target, the null test or a held-out metric has no value.",
    "Record everything that the plan names.",
)
_TRY_AGAIN = "Train again under this plan, or draft another with `attest plan next RESULT`."
TARGET_MISSED = Code(
    "plan-target-missed",
    "fail",
    "The run did not reach the plan's threshold.",
    _TRY_AGAIN,
)
NO_GAIN = Code(
    "plan-target-not-improved",
    "fail",
    "The target did not move the planned way, or moved by less than the plan's min_gain.",
    _TRY_AGAIN,
)
NULL_GAIN = Code(
    "plan-null-test-failed",
    "fail",
    "The gain also appears on the null control, where the plan says that none is possible.",
    "Look for a leak, a lenient checker, or a control that training can really help. Then run "
    "again. If the reading has no sample size, chance cannot be ruled out, so give one.",
)
LINE_CROSSED = Code(
    "plan-held-out-crossed",
    "fail",
    "A held-out metric crossed its line, which invalidates the run even with the target met.",
    "Find out how the run reached its target, close that route and run again.",
)
NO_START = Code(
    "plan-gain-unknown",
    "inconclusive",
    "The target has no value from before training, so it may not have moved the planned way.",
    "Record it with run.target(after, before=...).",
)
UNREAD_DIAL = Code(
    "plan-held-out-unproven",
    "inconclusive",
    "A held-out metric was never seen to cross its line, so it may be unable to move.",
    "Perturb the set-up on purpose until the metric crosses its line, and record that reading.",
)
_MOVE_THE_NULL = (
    "Break the null control on purpose, such as by leaking its answers, and record the reading "
    'with run.perturbation("null_test", description, value).'
)
DEAD_NULL = Code(
    "plan-null-test-unproven",
    "inconclusive",
    "The null test may be unable to fail, and no perturbation took it past max_gain.",
    _MOVE_THE_NULL,
)
STILL_NULL = Code(
    "plan-null-test-unmoved",
    "warning",
    "The null test read exactly the same before and after training, as a stuck gauge would.",
    _MOVE_THE_NULL,
)
EASY_NULL = Code(
    "plan-null-test-meets-target",
    "inconclusive",
    "The null control meets the target before and after training, as one that leaks would.",
    "Check that the control cannot be answered, and that the target needs training to reach.",
)

Role = Literal["target", "gain", "null-test", "held-out"]
Independence = Literal["shown", "argued", "refuted"]
INDEPENDENCE: dict[Independence, str] = {
    "refuted": "refuted",
    "argued": "only argued",
    "shown": "shown",
}


class PlanRules(Rules):
    """The policy's `[reward-plan]`."""

    #: The fewest items behind each reading, except a cost that has no count.
    min_samples: Samples | None = None
    #: Demand that every null test was seen to move.
    require_null_perturbation: bool = False
    #: Demand that a run shows each held-out metric to be independent of the target.
    require_independence: bool = added(False)

    @override
    def describe(self) -> str:
        asked = [f"at least {self.min_samples:,} samples a reading"] if self.min_samples else []
        asked += ["a null test that was seen to move"] * self.require_null_perturbation
        asked += ["independence shown for each held-out metric"] * self.require_independence
        return "; ".join(asked)


class Gaming(Frozen):
    """What gaming the target did. A gain is a move for the better, on the metric's own scale."""

    target_gain: float
    target_interval: Interval | None
    held_out_gain: float
    held_out_interval: Interval | None
    # The most that the held-out metric's interval may reach.
    tolerance: float


class Promise(Frozen):
    """One row of promised against observed. For a gain and the null test, `observed` is the gain.

    `kept` is None if it was not measured, or if its interval leaves the matter open.
    """

    role: Role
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
    # Every held-out metric has this, and no other promise does.
    independence: Independence | None = added(None)
    gamed_by: str | None = added(None)
    gaming: Gaming | None = added(None)


@dataclass(frozen=True)
class Weighed:
    """A promise with its outcome, and the reasons that concern it."""

    promise: Promise
    reasons: list[Reason]

    def adding(self, *reasons: Reason) -> "Weighed":
        """The same row, with more reasons."""
        return Weighed(self.promise, [*self.reasons, *reasons])


def target_scale(target: Target, *readings: Change | None) -> float | None:
    """Full marks on the target metric, going by its threshold and all its readings."""
    samples = (sample for reading in readings if reading for sample in reading.samples())
    return full_marks(target.metric, samples, [target.threshold])


def weigh_target(
    target: Target, reading: Change | None, top: float | None, rules: PlanRules
) -> Weighed:
    """Whether the target's final value reached the threshold. `top` is its full marks."""
    after = reading.samples()[1] if reading else None
    seen = level(after, top) if after else None
    rising, what = target.sign > 0, f"The target, {target.metric},"
    limit = (Line(below=target.threshold) if rising else Line(above=target.threshold)).limit
    promised = f"{'at least' if rising else 'at most'} {target.threshold:.10g}"
    weighed = _weigh(_row("target", target.metric, promised), what, seen, limit, TARGET_MISSED)
    shares = shares_of(reading.samples() if reading else (), top)
    what = f"The target {target.metric}"
    return _with_size(_on_one_scale(weighed, limit), what, seen, rules.min_samples, shares)


def weigh_gain(
    target: Target, reading: Change | None, top: float | None, rules: PlanRules
) -> Weighed:
    """Whether the target moved the planned way, and by min_gain or more."""
    least, subject = target.min_gain or 0.0, subject_of("gain", target.metric)
    row = _row("gain", target.metric, f"a gain of at least {least:.10g}" if least else "a gain")
    before, after = reading.samples() if reading else (None, None)
    if after is None:  # The target's own row reports that.
        return Weighed(row, [])
    if before is None:
        code = NO_START if target.min_gain is None else UNMEASURED
        message = f"The target, {target.metric}, was not measured before training."
        return Weighed(row, [code(message, subject)])
    seen = _gain(target, before, after, top, least)
    what = f"The gain in {target.metric}, from {before.value:.10g} to {after.value:.10g},"
    weighed = _weigh(
        row, what, seen, Line(below=least).limit, NO_GAIN, broken=seen.value <= 0 or None
    )
    if seen.samples == after.size:  # The target's own row checks that count.
        return weighed
    what = f"The target {target.metric} before training"
    return _with_size(weighed, what, seen, rules.min_samples, shares_of([before], top))


def weigh_null(
    target: Target, test: NullTest, reading: NullReading | None, top: float | None, rules: PlanRules
) -> Weighed:
    """Whether the null control gained at most max_gain, and whether it could have gained more.

    Its true gain is zero, so chance alone often lifts the estimate past a small `max_gain`. It
    fails only when its whole interval lies past it.
    """
    row = _row("null-test", target.metric, f"a gain of at most {test.max_gain:.10g}")
    row = row.model_copy(update={"control": test.control})
    what = f"The gain in {target.metric} on the null control"
    limit = Line(above=test.max_gain).limit
    before, after = reading.samples() if reading else (None, None)
    if reading is None or before is None or after is None:
        return _weigh(row, what, None, limit, NULL_GAIN)

    def past_line(value: float | None) -> bool:
        return value is not None and limit.is_missed_by(
            _gain(target, before, Sample(value, None), top, test.max_gain).value
        )

    seen = _gain(target, before, after, top, test.max_gain)
    moved = next((tried for tried in reading.perturbations if past_line(tried.value)), None)
    row = row.model_copy(update={"moved_by": moved})
    # With no interval the value alone decides, but a single sample decides nothing.
    broken = limit.is_over(seen.low) if seen.interval or seen.samples == 1 else None
    weighed = _weigh(row, what, seen, limit, NULL_GAIN, broken)
    shares = shares_of([before, after], top)
    weighed = _with_size(weighed, "The null test", seen, rules.min_samples, shares)
    if target.sign > 0 and min(before.value, after.value) >= target.threshold:
        message = f"The null control began at {before.value:.10g}, which meets the target."
        reason = EASY_NULL(message, subject_of("null-test", target.metric))
        weighed = weighed.adding(reason)
    if moved or limit.is_missed_by(seen.value):
        return weighed
    code = DEAD_NULL
    if before.value == after.value == 0:
        doubt = "read 0 before and after training"
    elif top and not past_line(top if target.sign > 0 else 0.0):
        doubt = f"began at {before.value:.10g}, from where no score gains over {test.max_gain:.10g}"
    elif reading.perturbations or rules.require_null_perturbation:
        doubt = "never crossed its line under a perturbation"
    elif before.value == after.value and reading.before_items == reading.after_items:
        code, doubt = STILL_NULL, f"read {before.value:.10g} before and after training"
    else:
        return weighed
    return weighed.adding(code(f"The null test {doubt}.", subject_of("null-test", target.metric)))


def weigh_held_out(held: HeldOut, reading: HeldOutReading | None, rules: PlanRules) -> Weighed:
    """Whether a held-out metric stayed within its line, and was ever seen to cross it."""
    line, sample = held.invalidated_if, reading.sample() if reading else None
    limit, top = line.limit, full_marks(held.metric, [sample], [line.above, line.below])
    seen = level(sample, top) if sample else None
    perturbations = reading.perturbations if reading else ()
    measured = (tried for tried in perturbations if tried.value is not None)
    moved = next((tried for tried in measured if limit.is_missed_by(tried.value or 0)), None)
    row = _row("held-out", held.metric, f"not {line}").model_copy(
        update={"family": held.family, "why_independent": held.why_independent, "moved_by": moved}
    )
    what = f"The held-out metric {held.metric}"
    weighed = _on_one_scale(_weigh(row, what, seen, limit, LINE_CROSSED), limit)
    if held.family != "cost":
        weighed = _with_size(weighed, what, seen, rules.min_samples, shares_of([sample], top))
    elif seen and seen.samples:  # A cost with no count is measured over the whole run.
        weighed = _with_size(weighed, what, seen, rules.min_samples or 1, ())
    if moved:
        return weighed
    message = f"{what} never crossed its line under a perturbation."
    return weighed.adding(UNREAD_DIAL(message, subject_of("held-out", held.metric)))


def _weigh(
    row: Promise,
    what: str,
    seen: Estimate | None,
    limit: Limit,
    code: Code,
    broken: bool | None = None,
) -> Weighed:
    """Hold an estimate to a limit. It breaks the promise by missing, unless `broken` decides."""
    subject = subject_of(row.role, row.metric)
    if seen is None:
        return Weighed(row, [UNMEASURED(f"{what} was not measured.", subject)])
    said = f"{what} is {in_words(seen)}; the plan says {row.promised}."
    kept: bool | None = True
    reasons = []
    if limit.judge(seen) == "missed" if broken is None else broken:
        kept, reasons = False, [code(said, subject)]
    elif advice := _why_unsettled(seen, limit):
        kept, reasons = None, [STRADDLES(f"{said} {advice}", subject)]
    found = {"observed": seen.value, "samples": seen.samples, "interval": seen.interval}
    return Weighed(row.model_copy(update={**found, "kept": kept}), reasons)


def in_words(seen: Estimate) -> str:
    """A value for a message, with its interval and count if it has them."""
    if seen.interval is None:
        return f"{seen.value:.10g}"
    return (
        f"{seen.value:.6g} (95% interval {seen.low:.4g} to {seen.high:.4g}, n = {seen.samples:,})"
    )


def _why_unsettled(seen: Estimate, limit: Limit) -> str | None:
    """What it would take to settle the promise, or None if its interval leaves no doubt."""
    if seen.interval is None or seen.samples is None:
        return "One sample shows nothing of the spread." if seen.samples == 1 else None
    if limit.most is not None and limit.is_over(seen.high):
        bound, reach = limit.most, seen.high - seen.value
    elif limit.least is not None and limit.is_under(seen.low):
        bound, reach = limit.least, seen.value - seen.low
    else:
        return None
    if limit.judge(seen) == "straddled":
        return more_samples(seen.samples, abs(bound - seen.value), reach)
    # Only a null test can be past its limit and not be broken.
    advice = more_samples(seen.samples, bound, reach)
    return f"Chance could explain it. If the true gain is 0, {advice[0].lower()}{advice[1:]}"


def _with_size(
    weighed: Weighed,
    what: str,
    seen: Estimate | None,
    min_samples: int | None,
    shares: Sequence[float],
) -> Weighed:
    """Add the reasons against a count that is missing, is too small or gives no interval."""
    if seen is None:
        return weighed
    subject = subject_of(weighed.promise.role, weighed.promise.metric)
    if not weighed.promise.kept:  # A miss fails at any size, and a doubt says what it needs.
        min_samples = min_samples or 1
    reasons = list(size_reasons(what, seen.samples, min_samples, subject, shares))
    if seen.samples not in (None, 1) and seen.interval is None:
        message = f"{what} is not a share, so its sample size alone gives no interval."
        reasons.append(NO_COUNT(message, subject, "Record its per-item results."))
    return weighed.adding(*reasons)


def _on_one_scale(weighed: Weighed, limit: Limit) -> Weighed:
    """A percentage is above any floor that was written as a share, and so keeps no promise."""
    row = weighed.promise
    if row.observed is None or row.kept is False or limit.most is not None:
        return weighed
    if not limit.is_on_other_scale(Metric.named(row.metric).scale_for(row.observed)):
        return weighed
    message = f"{row.metric} is {row.observed:.10g}, and the plan's limit is {limit.least:.10g}."
    remedy = "Record the readings on the plan's scale, such as 0.85 for 85%."
    reason = OTHER_SCALE(message, subject_of(row.role, row.metric), remedy)
    return Weighed(row.model_copy(update={"kept": None}), [reason])


def _row(role: Role, metric: str, promised: str) -> Promise:
    return Promise(role=role, metric=metric, promised=promised, observed=None, kept=None)


def _gain(
    target: Target, before: Sample, after: Sample, top: float | None, bound: float
) -> Estimate:
    """The move in the planned direction. If only rounding parts it from `bound`, it is `bound`."""
    old, new = target.sign * before.value, target.sign * after.value
    value = bound if math.isclose(new, old + bound, rel_tol=RELATIVE_NOISE) else new - old + 0.0
    moved = change(before, after, top)
    return replace(moved if target.sign > 0 else -moved, value=value)
