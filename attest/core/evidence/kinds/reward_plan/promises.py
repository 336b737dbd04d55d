"""The rule for each promise of a plan: its target, the gain, the null test, a held-out line."""

import math
from dataclasses import replace
from typing import Literal

from attest.core.common.codes import Code
from attest.core.evidence.kinds.reward_plan.intervals import (
    Sample,
    change,
    full_marks,
    level,
)
from attest.core.evidence.kinds.reward_plan.plan import (
    HeldOut,
    Line,
    NullTest,
    Target,
)
from attest.core.evidence.kinds.reward_plan.readings import (
    Change,
    HeldOutReading,
    NullReading,
)
from attest.core.evidence.kinds.reward_plan.weighing import (
    UNMEASURED,
    Observed,
    PlanRules,
    Promise,
    Weighed,
    subject_of,
    weigh,
    with_size,
)
from attest.core.evidence.scales import OTHER_SCALE, scale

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
    "warning",
    "The target has no value from before training, so it may not have moved the planned way.",
    "Record it with run.target(after, before=...). A plan with min_gain demands it.",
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
    "warning",
    "The null control meets the target before and after training, as one that leaks would.",
    "Check that the control cannot be answered, and that the target needs training to reach.",
)


def target_scale(target: Target, *readings: Change | None) -> float | None:
    samples = (sample for reading in readings if reading for sample in reading.samples())
    return full_marks(target.metric, samples, [target.threshold])


def weigh_target(
    target: Target, reading: Change | None, top: float | None, rules: PlanRules
) -> Weighed:
    seen = _level(reading.samples()[1] if reading else None, top)
    rising, what = target.sign > 0, f"The target, {target.metric},"
    line = Line(below=target.threshold) if rising else Line(above=target.threshold)
    promised = f"{'at least' if rising else 'at most'} {target.threshold:.10g}"
    weighed = weigh(_row("target", target.metric, promised), what, seen, line, TARGET_MISSED)
    return with_size(_on_one_scale(weighed, line), f"The target {target.metric}", seen, rules)


def weigh_gain(
    target: Target, reading: Change | None, top: float | None, rules: PlanRules
) -> Weighed:
    least, subject = target.min_gain or 0.0, subject_of("gain", target.metric)
    row = _row("gain", target.metric, f"a gain of at least {least:.10g}" if least else "a gain")
    before, after = reading.samples() if reading else (None, None)
    if after is None:  # The target's own row says so.
        return Weighed(row, [])
    if before is None:
        code = NO_START if target.min_gain is None else UNMEASURED
        message = f"The target, {target.metric}, was not measured before training."
        return Weighed(row, [code(message, subject)])
    seen = _gain(target, before, after, top, least)
    what = f"The gain in {target.metric}, from {before.value:.10g} to {after.value:.10g},"
    weighed = weigh(row, what, seen, Line(below=least), NO_GAIN, broken=seen.value <= 0 or None)
    if seen.size == after.size:  # The target's own row answers for that count.
        return weighed
    return with_size(weighed, f"The target {target.metric} before training", seen, rules)


def weigh_null(
    target: Target, test: NullTest, reading: NullReading | None, top: float | None, rules: PlanRules
) -> Weighed:
    """Its true gain is zero, so chance alone often lifts the estimate past a small `max_gain`.
    It fails only when its whole interval lies past it."""
    row = _row("null-test", target.metric, f"a gain of at most {test.max_gain:.10g}")
    row = row.model_copy(update={"control": test.control})
    what, line = f"The gain in {target.metric} on the null control", Line(above=test.max_gain)
    before, after = reading.samples() if reading else (None, None)
    if reading is None or before is None or after is None:
        return weigh(row, what, None, line, NULL_GAIN)

    def past_line(value: float | None) -> bool:
        return value is not None and line.crossed_by(
            _gain(target, before, Sample(value, None), top, test.max_gain).value
        )

    seen = _gain(target, before, after, top, test.max_gain)
    moved = next((one for one in reading.perturbations if past_line(one.value)), None)
    row = row.model_copy(update={"moved_by": moved})
    broken = line.crossed_by(seen.interval[0]) if seen.interval else None
    weighed = with_size(
        weigh(row, what, seen, line, NULL_GAIN, broken), "The null test", seen, rules
    )
    if target.sign > 0 and min(before.value, after.value) >= target.threshold:
        message = f"The null control began at {before.value:.10g}, which meets the target."
        reason = EASY_NULL(message, subject_of("null-test", target.metric))
        weighed = replace(weighed, reasons=[*weighed.reasons, reason])
    if moved or line.crossed_by(seen.value):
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
    reason = code(f"The null test {doubt}.", subject_of("null-test", target.metric))
    return replace(weighed, reasons=[*weighed.reasons, reason])


def weigh_held_out(held: HeldOut, reading: HeldOutReading | None, rules: PlanRules) -> Weighed:
    line, sample = held.invalidated_if, reading.sample() if reading else None
    seen = _level(sample, full_marks(held.metric, [sample], [line.above, line.below]))
    tried = reading.perturbations if reading else ()
    moved = next(
        (one for one in tried if one.value is not None and line.crossed_by(one.value)), None
    )
    row = _row("held-out", held.metric, f"not {line}").model_copy(
        update={"family": held.family, "why_independent": held.why_independent, "moved_by": moved}
    )
    what = f"The held-out metric {held.metric}"
    weighed = _on_one_scale(weigh(row, what, seen, line, LINE_CROSSED), line)
    # A cost with no count is a meter's reading of the whole run, and no sample.
    if held.family != "cost" or (seen and seen.size):
        weighed = with_size(weighed, what, seen, rules)
    if moved:
        return weighed
    message = f"{what} never crossed its line under a perturbation."
    reason = UNREAD_DIAL(message, subject_of("held-out", held.metric))
    return replace(weighed, reasons=[*weighed.reasons, reason])


def _on_one_scale(weighed: Weighed, line: Line) -> Weighed:
    """A percentage is above any floor that was written as a share, and so keeps no promise."""
    row = weighed.promise
    if row.observed is None or row.kept is False or line.below is None or line.above is not None:
        return weighed
    if not 0 < line.below <= 1 or scale(row.metric, row.observed) != (0, 100):
        return weighed
    message = f"{row.metric} is {row.observed:.10g}, and the plan's limit is {line.below:.10g}."
    remedy = "Record the readings on the plan's scale, such as 0.85 for 85%."
    reason = OTHER_SCALE(message, subject_of(row.role, row.metric), remedy)
    return Weighed(row.model_copy(update={"kept": None}), [reason])


def _row(
    role: Literal["target", "gain", "null-test", "held-out"], metric: str, promised: str
) -> Promise:
    return Promise(role=role, metric=metric, promised=promised, observed=None, kept=None)


def _level(sample: Sample | None, top: float | None) -> Observed | None:
    return Observed(sample.value, sample.size, level(sample, top)) if sample else None


def _gain(
    target: Target, before: Sample, after: Sample, top: float | None, limit: float
) -> Observed:
    """The move in the planned direction. One that only rounding parts from `limit` is on it."""
    old, new = target.sign * before.value, target.sign * after.value
    value = limit if math.isclose(new, old + limit, rel_tol=1e-12) else new - old + 0.0
    interval = change(before, after, top)
    if interval and target.sign < 0:
        interval = (-interval[1], -interval[0])
    size = min(before.size, after.size) if before.size and after.size else None
    return Observed(value, size, interval)
