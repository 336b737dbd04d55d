"""Reward plans: drafting a first or a next one, and approving it before its experiment."""

import os
from importlib.resources import files
from pathlib import Path

from attest.authentic import public_keys
from attest.core.common.base import sha256
from attest.core.common.codes import encodable
from attest.core.common.errors import Denied, InputError
from attest.core.common.spellings import bare
from attest.core.common.version import TOOL
from attest.core.evidence.kinds.reward_plan.plan import (
    PLAN_SUBJECT,
    PLAN_TYPE,
    Approved,
    Plan,
    PlanPredicate,
    loosened,
    read_plan,
    sequel_refusals,
)
from attest.core.formats.statement import write_statement
from attest.disk.paths import StrPath, as_path
from attest.disk.settings import read_toml
from attest.disk.writing import write_new
from attest.operations.clock import now
from attest.operations.plan_next import read_refuted
from attest.signing.choosing import SigningOptions, open_signer

CLASSES = ("answer-checked-rl", "test-checked-code-rl")


def curated(name: str | None) -> str | None:
    """The curated class that a name means, however it is cased or punctuated."""
    wanted = bare(name or "").removesuffix("rl")
    return next((one for one in CLASSES if bare(one).removesuffix("rl") == wanted), None)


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
    refuted = _refuted(accepted, source)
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


def _refuted(plan: Plan, source: Path) -> Plan | None:
    """The plan that this one follows, taken from the signature inside the refuted result."""
    if plan.follows is None:
        return None
    path = source.parent / plan.follows.result
    fix = f"Set follows.result to the refuted result's path, from the folder of {source}."
    if not os.path.isfile(path):
        raise InputError(f"{source} follows the result {path}, and there is no such file.", fix)
    refuted = read_refuted(path)
    if refuted.digest != plan.follows.result_digest:
        raise InputError(f"{path} is not the result that {source} was drafted from.", fix)
    return refuted.plan
