"""A plan that follows a refuted one: what it must keep, and what it has loosened."""

from collections.abc import Iterator

from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_plan.plan import (
    HeldOut,
    Plan,
    PlanPredicate,
    Target,
    metric_key,
    refusals,
)

DROPPED = Code(
    "plan-held-out-dropped",
    "deny",
    "The plan follows a refuted one, and leaves out one of its held-out metrics.",
    "Put the [[held_out]] table back. Its line may move, and that will be shown.",
    waivable=False,
)
OTHER_PLAN = Code(
    "plan-follows-unknown",
    "deny",
    "The plan follows a refuted one, and its approval does not hold that plan.",
    "Draft it with `attest plan next RESULT`, and leave the digests under [follows] as they are.",
    waivable=False,
)
LOOSENED = Code(
    "plan-loosened",
    "warning",
    "The plan asks less than the refuted plan that it follows.",
    "Read the plan's follows.change, and decide whether the new line still means something.",
)


def all_refusals(approval: PlanPredicate) -> list[Reason]:
    """Why approval would refuse a plan that somebody has signed."""
    plan = approval.plan
    return refusals(plan.model_dump(mode="json")) + sequel_refusals(plan, approval.refuted)


def sequel_refusals(plan: Plan, refuted: Plan | None) -> list[Reason]:
    if plan.follows is None:
        return []
    if refuted is None or refuted.digest != plan.follows.plan_digest:
        return [OTHER_PLAN("follows.plan_digest is not that of the refuted plan.")]
    kept = {metric_key(held.metric) for held in plan.held_out}
    return [
        DROPPED(f"The refuted plan's held-out metric {held.metric!r} is gone.", key)
        for held in refuted.held_out
        if (key := metric_key(held.metric)) not in kept
    ]


def loosened(plan: Plan, refuted: Plan | None) -> tuple[str, ...]:
    """Each change that could make the plan easier to keep, as `place: from old to new`."""
    if refuted is None:
        return ()
    changes = list(_target(refuted.target, plan.target))
    if (old := refuted.null_test) and (new := plan.null_test):
        changes += _limit("null_test.max_gain", old.max_gain, new.max_gain, 1)
        changes += _wording("null_test.control", old.control, new.control)
    now = {metric_key(held.metric): held for held in plan.held_out}
    for held in refuted.held_out:
        changes += _held_out(held, now.get(metric_key(held.metric), held))
    return tuple(changes)


def _target(old: Target, new: Target) -> Iterator[str]:
    yield from _wording("target.metric", old.metric, new.metric)
    yield from _wording("target.direction", old.direction, new.direction)
    yield from _limit("target.threshold", old.threshold, new.threshold, -old.sign)
    yield from _limit("target.min_gain", old.min_gain, new.min_gain, -1)


def _held_out(old: HeldOut, new: HeldOut) -> Iterator[str]:
    was, now = old.invalidated_if, new.invalidated_if
    yield from _limit(f"{old.metric}, invalid above", was.above, now.above, 1)
    yield from _limit(f"{old.metric}, invalid below", was.below, now.below, -1)
    if new.family == "cost":  # Which needs no sample size.
        yield from _wording(f"{old.metric}, family", old.family, new.family)


def _limit(place: str, old: float | None, new: float | None, easier: int) -> Iterator[str]:
    if old is not None and (new is None or easier * new > easier * old):
        yield f"{place}: from {old} to {'no limit' if new is None else new}"


def _wording(place: str, old: str, new: str) -> Iterator[str]:
    if metric_key(old) != metric_key(new):
        yield f"{place}: from {old!r} to {new!r}"
