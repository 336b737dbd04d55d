"""Plans and their results, for tests."""

import json
import tomllib

from attest.authentic import public_keys
from attest.core.evidence.kinds.reward_plan.plan import PLAN_SUBJECT, PLAN_TYPE
from attest.core.formats.statement import write_statement
from attest.signing.choosing import SigningOptions, open_signer

PLAN = """\
name = "arithmetic-grpo"

[target]
metric = "accuracy"
direction = "increase"
threshold = 0.7

[null_test]
control = "answers shuffled between questions"
max_gain = 0.02

[[held_out]]
metric = "wall_clock_seconds"
family = "cost"
invalidated_if = { above = 600 }
why_independent = "The scheduler records it; training code cannot write to it."
"""


def approval(key, plan=PLAN, at="2026-01-10T09:00:00Z", tsa=None):
    """A signed plan as a result embeds it. It is signed as it stands, with no refusal applied."""
    signer = open_signer(SigningOptions(key=key, tsa=tsa))
    pem = public_keys.public_pem(signer.public_key).decode()
    predicate = {"plan": tomllib.loads(plan), "approved_at": at, "tool": "test", "public_key": pem}
    bundle = signer.sign(write_statement(PLAN_TYPE, PLAN_SUBJECT, "0" * 64, predicate))
    return {"bundle": json.loads(bundle), "public_key": pem}


def plan_result(key, accuracy=0.8, null_gain=0.0, seconds=300, perturbed=1200, **fields):
    """A run that keeps `PLAN`, approved with `key`, unless an argument says otherwise."""
    perturbations = [{"description": "four times the steps", "value": perturbed}]
    return {
        "kind": "reward-plan",
        "version": 1,
        "approval": approval(key),
        "started": "2026-01-10T10:00:00Z",
        "target": {"metric": "accuracy", "before": 0.41, "after": accuracy},
        "null_test": {"before": 0.51, "after": 0.51 + null_gain},
        "held_out": [
            {"metric": "wall_clock_seconds", "value": seconds, "perturbations": perturbations}
        ],
        **fields,
    }


def counted(key, plan=PLAN, target=(0.4, 0.8, 5000), null=(0.1, 0.101, 5000), **fields):
    """As `plan_result`, with `(before, after, n)` for the target and the null test."""
    names = ("before", "after", "n")
    readings = {
        "target": {"metric": "accuracy", **dict(zip(names, target, strict=True))},
        "null_test": dict(zip(names, null, strict=True)),
    }
    return plan_result(key, **{"approval": approval(key, plan), **readings, **fields})


def warned(item):
    return {warning["code"] for warning in item["warnings"]}
