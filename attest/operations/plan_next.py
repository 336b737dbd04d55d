"""Reading a refuted result, and drafting the plan that follows it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.spellings import bare
from attest.core.evidence.kinds.reward_plan.plan import Plan, parse_approval
from attest.core.evidence.kinds.reward_plan.promises import Promise
from attest.core.evidence.kinds.reward_plan.result import ALTERED, PlanFacts, RewardPlan
from attest.core.evidence.record import Context
from attest.disk.paths import StrPath, as_path
from attest.disk.settings import load_policy
from attest.disk.writing import write_new
from attest.readers.detect import read_record

_OPENING = """\
# This plan follows a refuted one, and starts from its terms. Fill in follows.change.
# Approval reads the refuted result, refuses a held-out metric that is gone, and shows every line
# that is looser than before. So does the verdict on this plan's run."""


@dataclass(frozen=True)
class Refuted:
    # The result's canonical_sha256.
    digest: str
    plan: Plan
    facts: PlanFacts
    broken: tuple[str, ...]


def draft_next(result: StrPath, out: StrPath) -> Refuted:
    """Write the plan that follows a refuted result. Approval refuses it until it is edited."""
    source, target = as_path(result, "the result"), as_path(out, "--out")
    refuted = read_refuted(source)
    way = Path(os.path.relpath(os.path.realpath(source), os.path.realpath(target.parent)))
    write_new(target, _draft(refuted, encodable(way.as_posix())).encode())
    return refuted


def read_refuted(path: Path) -> Refuted:
    record = read_record(path)
    if not isinstance(record, RewardPlan):
        raise InputError(
            f"{path} is {record.kind} evidence, not a plan's result.",
            "Give the file that PlanRun wrote.",
        )
    policy = load_policy(None)
    checks = check_embedded(Trust(TrustOptions(), policy.signers), [record])
    judged = record.judge(Context(policy.policy, embedded=checks))
    facts, check = PlanFacts.of(judged.facts), next(iter(checks.values()), None)
    if facts.approval == "invalid":
        raise NotAuthentic(ALTERED(f"{path}: {judged.reasons[0].message}"))
    if check is None or check.signature is None or not facts.promises:
        raise InputError(
            f"{path} has no approved plan to follow.", "Start one with `attest plan init`."
        )
    if not any(promise.kept is False for promise in facts.promises):
        raise InputError(
            f"{path} broke no promise, so its plan is not refuted. Its verdict: {judged.verdict}.",
            "Run again under the same plan, or start another with `attest plan init`.",
        )
    plan = parse_approval(check.signature.payload, str(path)).plan
    broken = tuple(reason.message for reason in judged.reasons if reason.effect == "fail")
    return Refuted(sha256(canonical(record)), plan, facts, broken)


def _draft(refuted: Refuted, result: str) -> str:
    """The refuted plan as TOML. `result` is the way to the result from the draft's folder."""
    plan, facts = refuted.plan, refuted.facts
    follows = {
        "result": result,
        "result_digest": refuted.digest,
        "plan_digest": plan.digest,
        "change": "TODO: what the refuted run showed, and what the next does differently",
    }
    rows = {(row.role, bare(row.metric)): row for row in facts.promises}
    key = bare(plan.target.metric)
    terms = plan.model_dump(mode="json", exclude_none=True)
    parts = [
        f"{_OPENING}\nname = {_value(plan.name)}",
        _table("[follows]", follows),
        _outcome(rows["target", key]) + _outcome(facts.gain) + _table("[target]", terms["target"]),
        _outcome(rows["null-test", key]) + _table("[null_test]", terms["null_test"]),
    ]
    for held in terms["held_out"]:
        row = rows["held-out", bare(held["metric"])]
        parts.append(_outcome(row) + _table("[[held_out]]", held))
    return "\n\n".join(parts) + "\n"


def _outcome(row: Promise | None) -> str:
    if row is None or row.observed is None:
        return ""
    state = {True: "Kept", False: "Broken", None: "Too close to call"}[row.kept]
    return f"# {state} last time: {row.observed:.6g}, against {row.promised}.\n"


def _table(heading: str, table: Mapping[str, object]) -> str:
    return "\n".join([heading, *(f"{key} = {_value(value)}" for key, value in table.items())])


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's, apart from one character."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(one)}" for key, one in value.items()) + " }"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
