"""A reward plan, the statement that approves it, and the reasons to refuse one.

A plan that follows a refuted one must keep its held-out metrics, and shows what it has loosened.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from attest.core.common.base import Digest, Frozen, Time, added, sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import Denied
from attest.core.common.spellings import bare
from attest.core.common.text import shorten
from attest.core.common.validation import explain, validate
from attest.core.formats.identity import Signer
from attest.core.formats.statement import Statement, parse_statement
from attest.core.measure.limit import Limit
from attest.core.measure.metric import restates, usual_name

PLAN_TYPE = "urn:attest:reward-plan:v1"
PLAN_SUBJECT = "plan.toml"
# Numbers this close, as a share of their size, are equal: 0.52 - 0.5 does not exceed 0.02.
RELATIVE_NOISE = 1e-12

Family = Literal["cost", "ground-truth", "null-side", "other"]
Direction = Literal["increase", "decrease"]

_HOLD_OUT_ANOTHER = (
    "Hold out a metric that gaming the target would not improve. If this one is measured on other "
    "data, give a different `dataset` under [target] and under its [[held_out]]. If it measures "
    "something else, say what in its name."
)

NO_HELD_OUT = Code(
    "plan-no-held-out",
    "deny",
    "The plan has no held-out metric, so nothing could show that its target was gamed.",
    "Add a [[held_out]] table with a metric that training never optimises.",
    waivable=False,
)
PLACEHOLDER = Code(
    "plan-placeholder",
    "deny",
    "A placeholder or a blank is left in the plan.",
    "Decide each value now, before the results are known, and write it in.",
    waivable=False,
)
HELD_OUT_IS_TARGET = Code(
    "plan-held-out-is-target",
    "deny",
    "A held-out metric is the target, in another spelling or by a well-known alias.",
    _HOLD_OUT_ANOTHER,
    waivable=False,
)
ALIAS = Code(
    "plan-held-out-alias",
    "inconclusive",
    "A held-out metric's name restates the target or one of its components, and the plan does "
    "not put them on different data sets.",
    _HOLD_OUT_ANOTHER,
)
HELD_OUT_OPTIMISED = Code(
    "plan-held-out-optimised",
    "deny",
    "A held-out metric is among target.components, so training optimises it.",
    "Take it out of the reward, or hold out another metric.",
    waivable=False,
)
NO_NULL_TEST = Code(
    "plan-no-null-test",
    "deny",
    "The plan has no null test, so a bug in the harness could pass for a gain.",
    "Add a [null_test] table with a control on which no real gain is possible.",
    waivable=False,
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

# In capitals these mark unfinished text wherever they stand. `todo_list_accuracy` is a name.
_MARKER = re.compile(r"\b(TODO|TBD|FIXME|XXX+|PLACEHOLDER|CHANGE_?ME|REPLACE_?ME|FILL_?IN)\b")
_OPENING = re.compile(r"\W*(todo|tbd|fixme|placeholder)\s*(:|-\s)", re.IGNORECASE)
_BRACKETED = re.compile(r"<[^<>]*>|\{\{[^{}]*\}\}|\[[^\[\]]*\]")
_FILLERS = frozenset(
    {"", "todo", "tbd", "tba", "tbc", "fixme", "xxx", "na", "nan", "none", "null", "placeholder"}
    | {"changeme", "replaceme", "fillin", "fillme", "fillmein", "fillthisin"}
)


class Target(Frozen):
    """What the run is to improve.

    `threshold` is on the metric's final value. `components` are what the reward is made of.
    """

    metric: str
    direction: Direction
    threshold: float
    components: tuple[str, ...] = ()
    # How far it must move the planned way. Without this, any distance will do.
    min_gain: Annotated[float, Field(ge=0)] | None = added(None)
    dataset: str | None = added(None)

    @property
    def sign(self) -> int:
        """1 if the metric is to increase, and -1 if it is to decrease."""
        return 1 if self.direction == "increase" else -1


class NullTest(Frozen):
    """A control on which no real gain is possible, and the most that it may appear to gain."""

    control: str
    max_gain: Annotated[float, Field(ge=0)]


class Line(Frozen):
    """The values above or below which a promise is broken."""

    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.above is not None and self.below is not None and self.below > self.above:
            raise ValueError("`below` is greater than `above`, so every value would cross a line")
        return self

    @property
    def limit(self) -> Limit:
        """The line as a limit. A plan's metric can be of any size, so its noise is relative."""
        return Limit(self.below, self.above, noise=0, relative_noise=RELATIVE_NOISE)

    def __str__(self) -> str:
        sides = (("below", self.below), ("above", self.above))
        return " or ".join(f"{side} {bound:.10g}" for side, bound in sides if bound is not None)


class HeldOut(Frozen):
    """A metric that training never optimises, and that would show it if the target were gamed."""

    metric: str
    family: Family
    invalidated_if: Line
    why_independent: str
    dataset: str | None = added(None)
    # A perturbation that raises the target without the skill, and must not improve this metric.
    gamed_by: str | None = added(None)
    higher_is_better: bool | None = added(None)

    @model_validator(mode="after")
    def _has_one_direction(self) -> Self:
        line, declared = self.invalidated_if, self.higher_is_better
        if line.above is not None and line.below is not None:
            if self.gamed_by is not None and declared is None:
                raise ValueError("its line has two sides, so gamed_by needs higher_is_better")
        elif declared is not None and declared == (line.below is None):
            raise ValueError("higher_is_better contradicts invalidated_if; leave it out")
        return self

    @property
    def sign(self) -> int:
        """1 if a higher value is better, and -1 if a lower one is."""
        if self.higher_is_better is not None:
            return 1 if self.higher_is_better else -1
        return -1 if self.invalidated_if.below is None else 1


class Follows(Frozen):
    """The refuted result that a plan comes after. `result` is its path from the plan's folder."""

    result: str
    result_digest: Digest
    plan_digest: Digest
    change: str


class Plan(Frozen):
    """`plan.toml`: what an experiment promises, fixed before its result is known."""

    name: str
    target: Target
    null_test: NullTest | None = None
    held_out: tuple[HeldOut, ...] = ()
    follows: Follows | None = added(None)

    @model_validator(mode="after")
    def _names_each_metric_once(self) -> Self:
        if len({bare(held.metric) for held in self.held_out}) < len(self.held_out):
            raise ValueError("a held-out metric is listed twice; one table takes above and below")
        return self

    @property
    def digest(self) -> str:
        """Its SHA-256, which is the same for every way of saving or laying out the file."""
        return sha256(canonical(self))


class PlanPredicate(Frozen):
    """A plan with the time of its approval, as the approver signs it."""

    plan: Plan
    approved_at: Time
    tool: str
    # Lets a holder of the bundle alone notice an edit. It gives no trust.
    public_key: str | None = None
    # The plan that this one follows, so that a verifier can compare the two.
    refuted: Plan | None = added(None)


class PlanStatement(Statement):
    """What an approval's signature covers. The subject is the plan's file, as it was read."""

    predicate_type: Literal["urn:attest:reward-plan:v1"] = Field(alias="predicateType")
    predicate: PlanPredicate


class Approved(Frozen):
    """The result of `plan approve`."""

    decision: Literal["approved"] = "approved"
    reasons: tuple[Reason, ...] = ()
    path: str
    plan: Plan
    plan_digest: str
    signer: Signer
    approved_at: Time
    timestamped: bool
    loosened: tuple[str, ...] = added(())


def subject_of(role: str, metric: str) -> str:
    """What reasons and waivers call a promise."""
    return f"{role}:{bare(metric)}"


def parse_approval(payload: bytes, name: str) -> PlanPredicate:
    """What an approval's signed payload says. Errors call it `name`."""
    return parse_statement(payload, PlanStatement, PLAN_TYPE, PLAN_SUBJECT, name).predicate


def read_plan(table: Mapping[str, Any], name: str) -> Plan:
    """The plan in a parsed `plan.toml`. Raises `Denied` with every refusal that applies."""
    if reasons := [*refusals(table), *_unargued(table)]:
        try:
            Plan.model_validate(table, strict=False)
        except ValidationError as error:
            # A misspelt [null-test] is a typing slip, and "no null test" would only puzzle.
            if any(detail["type"] == "extra_forbidden" for detail in error.errors()):
                raise explain(error, name, Plan) from None
        raise Denied(*reasons)
    return validate(Plan, table, name)


def refusals(table: Mapping[str, Any]) -> list[Reason]:
    """Every reason to refuse a plan.

    It takes the parsed table, since a draft may have text, or nothing, where a number belongs.
    """
    entries = _entries(table)
    reasons = []
    if not table.get("held_out"):
        reasons.append(NO_HELD_OUT("The plan has no held-out metric."))
    for place, value in _values(table, entries):
        if _is_placeholder(value):
            blank = value is None or not str(value).strip()
            state = "is blank" if blank else f"is still a placeholder: {shorten(repr(value), 60)}"
            reasons.append(PLACEHOLDER(f"{place} {state}.", place))
    reasons += _optimised(_table(table.get("target")), entries)
    if not table.get("null_test"):
        reasons.append(NO_NULL_TEST("The plan has no null test."))
    return reasons


def _unargued(table: Mapping[str, Any]) -> Iterator[Reason]:
    """One letter is no argument. A plan that was signed with one stands, and reports quote it."""
    for number, entry in enumerate(_entries(table), 1):
        place, why = f"held_out[{number}].why_independent", entry.get("why_independent")
        if isinstance(why, str) and not _is_placeholder(why) and len(set(bare(why))) == 1:
            yield PLACEHOLDER(f"{place} gives no argument: {shorten(repr(why), 60)}.", place)


def _entries(table: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    held_out = table.get("held_out")
    return [_table(entry) for entry in held_out] if isinstance(held_out, list) else []


def _table(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _components(target: Mapping[str, Any]) -> list[Any]:
    components = target.get("components")
    return components if isinstance(components, list) else []


def _values(
    table: Mapping[str, Any], entries: list[Mapping[str, Any]]
) -> Iterator[tuple[str, object]]:
    """Every value that a finished plan has, by its place. One that is left out is None."""
    yield "name", table.get("name")
    target = _table(table.get("target"))
    for key in ("metric", "direction", "threshold"):
        yield f"target.{key}", target.get(key)
    yield from ((f"target.{key}", target[key]) for key in ("min_gain", "dataset") if key in target)
    if follows := _table(table.get("follows")):
        yield "follows.change", follows.get("change")
    for number, component in enumerate(_components(target), 1):
        yield f"target.components[{number}]", component
    if null_test := _table(table.get("null_test")):
        for key in NullTest.model_fields:
            yield f"null_test.{key}", null_test.get(key)
    for number, entry in enumerate(entries, 1):
        for key, field in HeldOut.model_fields.items():
            if key not in entry and not field.is_required():
                continue
            place, value = f"held_out[{number}].{key}", entry.get(key)
            if not isinstance(value, Mapping):
                yield place, value
            elif sides := {side: bound for side, bound in value.items() if bound is not None}:
                yield from ((f"{place}.{side}", bound) for side, bound in sides.items())
            else:
                yield place, None


def _is_placeholder(value: object) -> bool:
    if isinstance(value, str):
        text = value.strip()
        marked = _MARKER.search(text) or _OPENING.match(text) or _BRACKETED.fullmatch(text)
        return bool(marked) or bare(text) in _FILLERS
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def _key(value: object) -> str | None:
    if not isinstance(value, str) or _is_placeholder(value):
        return None
    # `A.C.C.` is an alias only without its punctuation, and `val acc` only with it.
    return bare(usual_name(bare(usual_name(value))))


def _optimised(target: Mapping[str, Any], entries: list[Mapping[str, Any]]) -> Iterator[Reason]:
    """The reasons against held-out metrics that training optimises."""
    aim, components = _key(target.get("metric")), set(map(_key, _components(target)))
    for entry in entries:
        metric = entry.get("metric")
        if (key := _key(metric)) is None or _on_other_data(target, entry):
            continue
        if key == aim:
            yield HELD_OUT_IS_TARGET(
                f"The held-out metric {metric!r} is the target, {target['metric']!r}.", key
            )
        if key in components:
            yield HELD_OUT_OPTIMISED(
                f"The held-out metric {metric!r} is one of the target's components.", key
            )
        if key == aim or key in components:
            continue
        for name in filter(_key, (target.get("metric"), *_components(target))):
            if restates(str(metric), str(name)):
                message = f"The held-out metric {metric!r} restates {name!r}, which is optimised."
                yield ALIAS(message, subject_of("held-out", str(metric)))
                break


def _on_other_data(target: Mapping[str, Any], entry: Mapping[str, Any]) -> bool:
    """Whether the target and a held-out metric each name a data set, and not the same one."""
    names = [table.get("dataset") for table in (target, entry)]
    return len({bare(name) for name in names if isinstance(name, str)}) == len(names)


def all_refusals(approval: PlanPredicate) -> list[Reason]:
    """Why approval would refuse a plan that somebody has signed."""
    plan = approval.plan
    return refusals(plan.model_dump(mode="json")) + sequel_refusals(plan, approval.refuted)


def sequel_refusals(plan: Plan, refuted: Plan | None) -> list[Reason]:
    """The reasons to refuse a plan for how it follows a refuted one."""
    if plan.follows is None:
        return []
    if refuted is None or refuted.digest != plan.follows.plan_digest:
        return [OTHER_PLAN("follows.plan_digest is not that of the refuted plan.")]
    kept = {bare(held.metric) for held in plan.held_out}
    # An alias must be free to go, since approval refuses a plan that keeps it.
    aliases = {reason.subject for reason in refusals(refuted.model_dump(mode="json"))}
    return [
        DROPPED(f"The refuted plan's held-out metric {held.metric!r} is gone.", key)
        for held in refuted.held_out
        if (key := bare(held.metric)) not in kept and subject_of("held-out", key) not in aliases
    ]


def loosened(plan: Plan, refuted: Plan | None) -> tuple[str, ...]:
    """Each change that could make the plan easier to keep, as `place: from old to new`."""
    if refuted is None:
        return ()
    changes = list(_loosened_target(refuted.target, plan.target))
    if (old := refuted.null_test) and (new := plan.null_test):
        changes += _loosened_limit("null_test.max_gain", old.max_gain, new.max_gain, 1)
        changes += _reworded("null_test.control", old.control, new.control)
    now = {bare(held.metric): held for held in plan.held_out}
    for held in refuted.held_out:
        changes += _loosened_held_out(held, now.get(bare(held.metric), held))
    return tuple(changes)


def _loosened_target(old: Target, new: Target) -> Iterator[str]:
    yield from _reworded("target.metric", old.metric, new.metric)
    yield from _reworded("target.dataset", old.dataset, new.dataset)
    yield from _reworded("target.direction", old.direction, new.direction)
    yield from _loosened_limit("target.threshold", old.threshold, new.threshold, -old.sign)
    yield from _loosened_limit("target.min_gain", old.min_gain, new.min_gain, -1)


def _loosened_held_out(old: HeldOut, new: HeldOut) -> Iterator[str]:
    was, now = old.invalidated_if, new.invalidated_if
    yield from _loosened_limit(f"{old.metric}, invalid above", was.above, now.above, 1)
    yield from _loosened_limit(f"{old.metric}, invalid below", was.below, now.below, -1)
    yield from _reworded(f"{old.metric}, dataset", old.dataset, new.dataset)
    yield from _reworded(f"{old.metric}, gamed_by", old.gamed_by, new.gamed_by)
    if old.gamed_by and new.gamed_by and old.sign != new.sign:
        yield f"{old.metric}, higher_is_better: from {old.sign > 0} to {new.sign > 0}"
    if new.family == "cost":  # That is looser, because a cost needs no sample size.
        yield from _reworded(f"{old.metric}, family", old.family, new.family)


def _loosened_limit(place: str, old: float | None, new: float | None, easier: int) -> Iterator[str]:
    """The change, if it loosens. `easier` is 1 if a higher limit is easier to keep, or else -1."""
    if old is not None and (new is None or easier * new > easier * old):
        yield f"{place}: from {old} to {'no limit' if new is None else new}"


def _reworded(place: str, old: str | None, new: str | None) -> Iterator[str]:
    if old is not None and bare(old) != bare(new or ""):
        yield f"{place}: from {old!r} to {'nothing' if new is None else repr(new)}"
