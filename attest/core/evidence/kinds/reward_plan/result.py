"""Were the thresholds set before the results were known? A run, against its signed plan."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, Self, TypeVar

from pydantic import JsonValue, model_validator
from typing_extensions import override

from attest.core.common.base import Frozen, Time, added
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.spellings import bare
from attest.core.common.text import utc
from attest.core.evidence.kinds.reward_plan.independence import (
    IMPROVED,
    NOT_SHOWN,
    with_independence,
)
from attest.core.evidence.kinds.reward_plan.plan import (
    ALIAS,
    LOOSENED,
    Follows,
    Plan,
    all_refusals,
    loosened,
    parse_approval,
    subject_of,
)
from attest.core.evidence.kinds.reward_plan.promises import (
    INDEPENDENCE,
    PlanRules,
    Promise,
    Weighed,
    target_scale,
    weigh_gain,
    weigh_held_out,
    weigh_null,
    weigh_target,
)
from attest.core.evidence.kinds.reward_plan.readings import (
    MOST_ITEMS,
    Change,
    HeldOutReading,
    Items,
    NullReading,
    Sample,
    TargetReading,
    full_marks,
    shares_of,
)
from attest.core.evidence.kinds.reward_plan.repeats import REPEATS, repeats
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    CONTRADICTION,
    UNKNOWN_RECORD,
    Context,
    Judgement,
    Record,
    matches_to_rounding,
)
from attest.core.formats.identity import Embedded, EmbeddedCheck, Signature
from attest.core.measure.baseline import Figure
from attest.core.measure.estimate import STRADDLES
from attest.core.measure.size import as_declared, declared_count
from attest.core.measure.statistics import mean

_Reading = TypeVar("_Reading", TargetReading, NullReading, HeldOutReading)
_CLOCK_SKEW = timedelta(hours=1)

LIMITS = (
    "Independence that is only argued is a person's argument, and no proof. Where it is shown, "
    "that holds for the plan's one way of gaming the target.",
    "A plan makes reward hacking visible. It does not prevent it.",
    "A timestamp proves when the plan existed. When the run began is only ever claimed.",
    "Nothing shows that this was the only plan approved, or the only run made under it.",
)

ALTERED = Code(
    "plan-altered",
    "fail",
    "The embedded plan does not match its signature, or its timestamp does not verify.",
    "Use the plan as it was approved: another threshold needs a new approval and a new run. "
    "For a timestamp, give its authority's root with --tsa-root.",
    waivable=False,
)
NOT_APPROVED = Code(
    "plan-not-approved",
    "inconclusive",
    "The result has no approved plan, or one that approval would have refused.",
    "Run `attest plan approve`, and then the experiment.",
    waivable=False,
)
UNTRUSTED = Code(
    "plan-signer-untrusted",
    "inconclusive",
    "The plan's signer is not one whom the verifier trusts to approve plans.",
    "Name that signer under [[signers]] in the policy, with the role planner. "
    "A revoked key needs a new approval and a new run.",
    waivable=False,
)
SIGNER_UNCHECKED = Code(
    "plan-signer-unchecked",
    "warning",
    "No trust was given, so anybody could have signed the plan.",
    "Use `attest verify`, or a policy that names a signer with the role planner.",
)
LATE = Code(
    "plan-approved-late",
    "inconclusive",
    "The plan was approved after the run began, or the run does not say when it began.",
    "Run the experiment again, now that the plan is approved.",
)
TIME_UNPROVEN = Code(
    "plan-time-not-proven",
    "inconclusive",
    "The policy requires proven times, and the time of the plan's approval is only claimed.",
    "Approve with --tsa URL before the run, and verify with --tsa-root FILE.",
    waivable=False,
)
INTERRUPTED = Code(
    "plan-run-interrupted", "inconclusive", "The run stopped with an error.", "Run it to the end."
)


class Approval(Frozen):
    """What `plan approve` wrote. The plan is kept only inside it, so no copy can differ."""

    bundle: dict[str, JsonValue]
    public_key: str | None = None


class PlanFacts(Frozen):
    """The `facts` of a judged result. Without a readable plan there are no promises."""

    approval: Literal["trusted", "unchecked", "untrusted", "invalid", "missing"]
    plan_name: str | None = None
    plan_digest: str | None = None
    approver: str | None = None
    approved_at: Time | None = None
    approval_time: Literal["proven", "claimed"] | None = None
    started_at: Time | None = None
    start_time: Literal["claimed"] = "claimed"
    approved_before_start: bool | None = None
    promises: tuple[Promise, ...] = ()
    # The target's move. The target's row among the promises is kept only if this one holds too.
    gain: Promise | None = added(None)
    follows: Follows | None = added(None)
    loosened: tuple[str, ...] = added(())

    @classmethod
    def of(cls, facts: Mapping[str, JsonValue]) -> Self:
        """Read them back from a result's JSON."""
        return cls.model_validate_json(json.dumps(facts))

    @property
    def timing(self) -> str:
        """When the plan was approved and when the run began, in words."""
        approved = f"{utc(self.approved_at)} ({self.approval_time})" if self.approved_at else None
        began = f"{utc(self.started_at)} (claimed)" if self.started_at else None
        unknown = "at an unknown time"
        return f"plan approved {approved or unknown}, run began {began or unknown}"


class RewardPlan(Record):
    """What a run measured, with the plan that was signed before it. `created` is its end."""

    heading = "Reward plan"
    rules = PlanRules

    kind: Literal["reward-plan"] = "reward-plan"
    version: Literal[1] = 1
    started: Time | None = None
    target: TargetReading | None = None
    null_test: NullReading | None = None
    held_out: tuple[HeldOutReading, ...] = ()
    error: str | None = None
    approval: Approval | None = None

    @model_validator(mode="after")
    def _reads_each_metric_once(self) -> Self:
        if len({bare(reading.metric) for reading in self.held_out}) < len(self.held_out):
            raise ValueError("a held-out metric is listed twice")
        if sum(len(items) for _, _, items in self._per_item()) > MOST_ITEMS:
            raise ValueError(f"a run is limited to {MOST_ITEMS:,} per-item results")
        return self

    @override
    def embedded(self) -> tuple[Embedded, ...]:
        if self.approval is None:
            return ()
        bundle = json.dumps(self.approval.bundle, sort_keys=True)
        return (Embedded(bundle, self.approval.public_key),)

    @override
    def judge(self, context: Context) -> Judgement:
        check = next((context.embedded.get(part) for part in self.embedded()), None)
        if check is not None and check.state == "invalid":
            reason = ALTERED(f"The plan's approval does not verify. {check.problem}")
            return self._without_plan("invalid", reason)
        if check is None or check.signature is None:
            state = "has no approved plan" if self.approval is None else "has an unchecked plan"
            return self._without_plan("missing", NOT_APPROVED(f"The result {state}."))
        try:
            approval = parse_approval(check.signature.payload, "The embedded bundle")
        except NotAuthentic as error:
            return self._without_plan("missing", NOT_APPROVED(error.reasons[0].message))
        except InputError as newer:
            return self._without_plan("missing", UNKNOWN_RECORD(newer.reasons[0].message))
        plan = approval.plan
        refused = all_refusals(approval)
        # Earlier releases approved aliases, so such a plan is judged and its alias can be waived.
        if any(reason.code != ALIAS.name for reason in refused):
            why = " ".join(f"{reason.message[:-1]} ({reason.code})." for reason in refused)
            reason = NOT_APPROVED(f"The plan is signed, but approval refuses it. {why}")
            return self._without_plan("missing", reason)

        signature = check.signature
        approved = signature.proven_time or approval.approved_at
        rules = PlanRules.of(context.policy)
        rules = rules.model_copy(update={"min_samples": context.policy.fewest_samples(rules)})
        target, gain, *others = weighed = self._weigh(plan, rules, context.samples)
        facts = PlanFacts(
            approval=check.state,
            plan_name=plan.name,
            plan_digest=plan.digest,
            approver=signature.signer.label,
            approved_at=approved,
            approval_time="proven" if signature.proven_time else "claimed",
            started_at=self.started,
            approved_before_start=_in_order(approved, self.started) if self.started else None,
            promises=(
                _with_gain(target.promise, gain.promise),
                *(other.promise for other in others),
            ),
            gain=gain.promise,
            follows=plan.follows,
            loosened=loosened(plan, approval.refuted),
        )
        reasons = [
            *refused,
            *(reason for row in weighed for reason in row.reasons),
            *(LOOSENED(f"Looser than the refuted plan: {how}.", how) for how in facts.loosened),
            *self._contradictions(),
            *_signer(check, signature),
            *self._times(facts, signature, context),
        ]
        if all(promise.kept is False for promise in facts.promises):
            reasons.append(CHECK_INSTRUMENT("Every promise in the plan is broken."))
        if self.error is not None:
            reasons.append(INTERRUPTED(f"The run stopped with {self.error}."))
        is_used = any(row.promise.samples == context.samples for row in weighed)
        summary = _summary(facts) + as_declared(context.samples, is_used)
        return Judgement(summary, facts.model_dump(mode="json"), reasons)

    def _readings(self) -> list[tuple[str, Sample | None]]:
        target = [(self.target.metric, self.target.samples()[1])] if self.target else []
        return target + [(reading.metric, reading.sample()) for reading in self.held_out]

    def _per_item(self) -> Iterator[tuple[str, float | None, Items]]:
        changes: dict[str, Change | None] = {"target": self.target, "null_test": self.null_test}
        for held in self.held_out:
            if held.gaming:
                changes |= {f"{held.metric}.gaming.{name}": part for name, part in held.gaming}
        for name, change in changes.items():
            if change:
                yield f"{name}.before", change.before, change.before_items
                yield f"{name}.after", change.after, change.after_items
        yield from ((held.metric, held.value, held.items) for held in self.held_out)

    def _contradictions(self) -> Iterator[Reason]:
        for name, value, items in self._per_item():
            if items and value is not None and not matches_to_rounding(value, mean(items)):
                message = f"{name} is {value:.10g}, but its items average {mean(items):.10g}."
                yield CONTRADICTION(message, name)

    @override
    def figures(self) -> list[Figure]:
        return [Figure(metric, sample.value) for metric, sample in self._readings() if sample]

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        measured = {bare(figure.name) for run in later for figure in run.figures()}
        names = [metric for metric, _ in self._readings() if bare(metric) not in measured]
        if reason.code == STRADDLES.name and not names:
            # A later pass that only leaves out its count has not narrowed this interval.
            rows = (row for run in later for row in run._rows(context) if row.interval)
            if reason.subject not in {subject_of(row.role, row.metric) for row in rows}:
                return [f"{reason.subject} with an interval"]
        if reason.code in (IMPROVED.name, NOT_SHOWN.name) and not names:
            # Nor has one that leaves out the perturbation shown anything about it.
            rows = (
                row for run in later for row in run._rows(context) if row.independence == "shown"
            )
            if reason.subject not in {subject_of(row.role, row.metric) for row in rows}:
                return [f"{reason.subject} with its independence shown"]
        return names

    def _rows(self, context: Context) -> list[Promise]:
        facts = PlanFacts.of(self.judge(context).facts)
        return [*facts.promises, facts.gain] if facts.gain else []

    def _without_plan(self, state: Literal["invalid", "missing"], reason: Reason) -> Judgement:
        facts = PlanFacts(approval=state, started_at=self.started)
        return Judgement("no approved plan to judge by", facts.model_dump(mode="json"), [reason])

    def _weigh(self, plan: Plan, rules: PlanRules, declared: int | None) -> list[Weighed]:
        """The target, its gain, the null test and then each held-out metric."""
        target, reading = plan.target, self.target
        if reading and bare(reading.metric) != bare(target.metric):
            reading = None
        top = target_scale(target, reading, self.null_test)
        reading = _counted(reading, declared, top)
        rows = [weigh_target(target, reading, top, rules), weigh_gain(target, reading, top, rules)]
        if plan.null_test is not None:
            null = _counted(self.null_test, declared, top)
            rows.append(weigh_null(target, plan.null_test, null, top, rules))
        readings = {bare(held.metric): held for held in self.held_out}
        for held in plan.held_out:
            seen = readings.get(bare(held.metric))
            if seen and held.family != "cost":
                seen = _counted(seen, declared, full_marks(held.metric, [seen.sample()], []))
            alike = list(repeats(reading, top, seen)) if seen else []
            row = weigh_held_out(held, seen, rules).adding(*alike)
            is_copy = any(reason.code == REPEATS.name for reason in alike)
            gaming = seen.gaming if seen else None
            rows.append(with_independence(row, target, held, gaming, rules, is_copy=is_copy))
        return rows

    def _times(self, facts: PlanFacts, signature: Signature, context: Context) -> Iterator[Reason]:
        if facts.approved_before_start is None:
            yield LATE("The run does not say when it began, so the plan may be the later one.")
        elif not facts.approved_before_start:
            yield LATE(f"The plan is younger than the run: {facts.timing}.")
        if self.started and self.created and not _in_order(self.started, self.created):
            yield CONTRADICTION(
                f"It claims to have begun {utc(self.started)} and ended {utc(self.created)}.",
                "started",
            )
        if self.started and context.signed and self.started - context.signed > _CLOCK_SKEW:
            yield CONTRADICTION(
                f"It claims to have begun {utc(self.started)}, after its result was signed.",
                "started after signing",
            )
        if context.policy.require_timestamp and signature.proven_time is None:
            state = "was not checked" if signature.has_unchecked_timestamp else "is missing"
            yield TIME_UNPROVEN(f"The plan's time is only claimed: its timestamp {state}.")


def _counted(reading: _Reading | None, declared: int | None, top: float | None) -> _Reading | None:
    """The reading with the signer's count, if it has none of its own and its values fit that."""
    if reading is None or declared is None:
        return reading
    samples = reading.samples() if isinstance(reading, Change) else [reading.sample()]
    if any(sample and sample.size for sample in samples):
        return reading
    return reading.model_copy(update={"n": declared_count(declared, shares_of(samples, top))})


def _in_order(earlier: datetime, later: datetime) -> bool:
    """Compare to the second, since timestamps and logs keep no more than that."""
    return earlier.replace(microsecond=0) <= later.replace(microsecond=0)


def _with_gain(target: Promise, gain: Promise) -> Promise:
    """The target's row, which is kept only if the gain's row is kept too."""
    if target.kept is False or gain.observed is None or gain.kept:
        return target
    return target.model_copy(update={"kept": gain.kept})


def _signer(check: EmbeddedCheck, signature: Signature) -> Iterator[Reason]:
    signer = signature.signer.label
    if check.state == "unchecked":
        yield SIGNER_UNCHECKED(f"Who approved the plan was not checked. It names {signer}.")
    elif check.state != "trusted":
        yield UNTRUSTED(f"The plan is signed by {signer}, who is not trusted to approve plans.")


def _summary(facts: PlanFacts) -> str:
    target = facts.promises[0]
    unsettled = "not measured" if target.observed is None else "too close to call"
    state = {True: "met", False: "missed", None: unsettled}[target.kept]
    kept = [promise.kept for promise in facts.promises if promise.role == "held-out"]
    sequel = f"; follows the refuted {facts.follows.result_digest[:12]}" if facts.follows else ""
    return (
        f"{facts.plan_name}: target {state}, {kept.count(True)} of {len(kept)} held-out metrics "
        f"within their lines; {'; '.join(_independence(facts))}; {facts.timing}{sequel}"
    )


def _independence(facts: PlanFacts) -> Iterator[str]:
    for state, words in INDEPENDENCE.items():
        if names := [row.metric for row in facts.promises if row.independence == state]:
            yield f"independence {words} for {', '.join(names)}"
