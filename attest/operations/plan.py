"""Reward plans: drafting a first or a next one, and approving it before its experiment."""

import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import tomlkit
from tomlkit.items import AoT, Table

from attest.authentic import public_keys
from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.base import Frozen, sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import encodable
from attest.core.common.errors import Denied, InputError, NotAuthentic
from attest.core.common.spellings import bare
from attest.core.common.version import TOOL
from attest.core.evidence.kinds.reward_plan.plan import (
    PLAN_SUBJECT,
    PLAN_TYPE,
    Approved,
    Follows,
    Plan,
    PlanPredicate,
    loosened,
    parse_approval,
    read_plan,
    sequel_refusals,
)
from attest.core.evidence.kinds.reward_plan.promises import Promise
from attest.core.evidence.kinds.reward_plan.result import ALTERED, PlanFacts, RewardPlan
from attest.core.evidence.record import Context
from attest.core.formats.statement import write_statement
from attest.disk.paths import StrPath, as_path
from attest.disk.settings import load_policy, read_toml
from attest.disk.writing import write_new
from attest.operations.clock import now
from attest.readers.detect import read_record
from attest.signing.choosing import SigningOptions, open_signer

CLASSES = ("answer-checked-rl", "test-checked-code-rl")

_OPENING = """\
# This plan follows a refuted one, and starts from its terms. Fill in follows.change.
# Approval reads the refuted result, refuses a held-out metric that is gone, and shows every line
# that is looser than before. So does the verdict on this plan's run.
"""


@dataclass(frozen=True)
class Refuted:
    """The result of a run that broke its plan, with that plan."""

    # The result's canonical_sha256.
    digest: str
    plan: Plan
    facts: PlanFacts
    # A message for each promise that it broke.
    broken: tuple[str, ...]


def curated(name: str | None) -> str | None:
    """The curated class that a name means, however it is cased or punctuated."""
    wanted = bare(name or "").removesuffix("rl")
    return next((known for known in CLASSES if bare(known).removesuffix("rl") == wanted), None)


def init(out: StrPath, plan_class: str | None = None) -> None:
    """Write a curated class's plan. Any other class gets placeholders, which approval refuses."""
    path = as_path(out, "--out")
    draft = files("attest.instruments.plans") / "classes" / f"{curated(plan_class) or 'blank'}.toml"
    write_new(path, draft.read_bytes())


def approve(plan: StrPath, out: StrPath, signing: SigningOptions) -> Approved:
    """Sign a plan into a Sigstore bundle, or raise `Denied` and write nothing."""
    source, target = as_path(plan, "the plan"), as_path(out, "--out")
    table, data = read_toml(source)
    accepted = read_plan(table, str(source))
    if os.path.lexists(target):
        raise InputError(
            f"{target} exists, and approving never overwrites: it may be an earlier commitment.",
            "Give --out another name.",
        )
    refuted = _followed_plan(accepted, source)
    if reasons := sequel_refusals(accepted, refuted):
        raise Denied(*reasons)
    signer = open_signer(signing)
    key = signer.public_key
    predicate = PlanPredicate(
        plan=accepted,
        approved_at=now(),
        tool=TOOL,
        public_key=None if key is None else public_keys.public_pem(key).decode(),
        refuted=refuted,
    )
    bundle = signer.sign(write_statement(PLAN_TYPE, PLAN_SUBJECT, sha256(data), predicate))
    write_new(target, bundle)
    return Approved(
        path=encodable(str(target)),
        plan=accepted,
        plan_digest=accepted.digest,
        signer=signer.signer,
        approved_at=predicate.approved_at,
        timestamped=signer.proves_time,
        loosened=loosened(accepted, refuted),
    )


def _followed_plan(plan: Plan, source: Path) -> Plan | None:
    """The plan that this one follows, taken from the signature inside the refuted result."""
    if plan.follows is None:
        return None
    path = source.parent / plan.follows.result
    fix = f"Set follows.result to the refuted result's path, from the folder of {source}."
    if not os.path.isfile(path):
        raise InputError(f"{source} follows the result {path}, and there is no such file.", fix)
    refuted = _read_refuted(path)
    if refuted.digest != plan.follows.result_digest:
        raise InputError(f"{path} is not the result that {source} was drafted from.", fix)
    return refuted.plan


def draft_next(result: StrPath, out: StrPath) -> Refuted:
    """Write the plan that follows a refuted result. Approval refuses it until it is edited."""
    source, target = as_path(result, "the result"), as_path(out, "--out")
    refuted = _read_refuted(source)
    relative = Path(os.path.relpath(os.path.realpath(source), os.path.realpath(target.parent)))
    write_new(target, _draft(refuted, encodable(relative.as_posix())).encode())
    return refuted


def _read_refuted(path: Path) -> Refuted:
    """Raises unless the file is the result of an approved plan, and broke one of its promises."""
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
    if not any(row.kept is False or row.independence == "refuted" for row in facts.promises):
        raise InputError(
            f"{path} broke no promise, so its plan is not refuted. Its verdict: {judged.verdict}.",
            "Run again under the same plan, or start another with `attest plan init`.",
        )
    plan = parse_approval(check.signature.payload, str(path)).plan
    broken = tuple(reason.message for reason in judged.reasons if reason.effect == "fail")
    return Refuted(sha256(canonical(record)), plan, facts, broken)


def _draft(refuted: Refuted, result: str) -> str:
    """The refuted plan as TOML. `result` is the path to the result from the draft's folder."""
    plan, facts = refuted.plan, refuted.facts
    follows = Follows(
        result=result,
        result_digest=refuted.digest,
        plan_digest=plan.digest,
        change="TODO: what the refuted run showed, and what the next does differently",
    )
    promises = {(promise.role, bare(promise.metric)): promise for promise in facts.promises}
    target = bare(plan.target.metric)
    paragraphs = [
        _OPENING + tomlkit.dumps({"name": plan.name}),
        tomlkit.dumps({"follows": _table(follows)}),
        _outcome(promises["target", target])
        + _outcome(facts.gain)
        + tomlkit.dumps({"target": _table(plan.target)}),
    ]
    if plan.null_test:
        table = tomlkit.dumps({"null_test": _table(plan.null_test)})
        paragraphs.append(_outcome(promises["null-test", target]) + table)
    for held in plan.held_out:
        table = tomlkit.dumps({"held_out": AoT([_table(held)])})
        paragraphs.append(_outcome(promises["held-out", bare(held.metric)]) + table)
    return "\n".join(paragraphs)


def _outcome(promise: Promise | None) -> str:
    """A comment that says how the refuted run did against this promise."""
    if promise is None or promise.observed is None:
        return ""
    state = {True: "Kept", False: "Broken", None: "Too close to call"}[promise.kept]
    gamed = "# Gaming the target improved it.\n" * (promise.independence == "refuted")
    return f"# {state} last time: {promise.observed:.6g}, against {promise.promised}.\n{gamed}"


def _table(terms: Frozen) -> Table:
    table = tomlkit.table()
    for key, value in terms.model_dump(mode="json", exclude_none=True).items():
        table[key] = _as_written(value)
    return table


def _as_written(value: object) -> object:
    """A value as people write it in a plan: a limit on one line, and 600 in place of 600.0."""
    if isinstance(value, dict):
        limit = tomlkit.inline_table()
        limit.update({side: _as_written(bound) for side, bound in value.items()})
        return limit
    return int(value) if isinstance(value, float) and repr(value).endswith(".0") else value
