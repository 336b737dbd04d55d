"""Removing evidence, emptying it or swapping in another model's never earns a pass."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.base import sha256
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.evidence.policy import read_policy
from attest.core.evidence.record import UnknownRecord, parse_record
from attest.core.evidence.registry import KINDS
from attest.core.formats.datasets import Dataset
from attest.disk.settings import load_policy
from attest.passports.opening import read_at, with_embedded
from tests.overlap.builders import overlap_record
from tests.plans.builders import plan_result
from tests.report.releases import attack, dependencies, evaluation
from tests.seeking.builders import contrast, seeking
from tests.support import finding, reliability, reward, scan

AT = datetime(2030, 1, 1, tzinfo=UTC)
ROUNDS = 60
LEVELS = ("low", "medium", "high", "critical")


def kinds(rng, key):
    """For each kind: a report of random quality, what empties it, and a limit of its own."""
    level, share = rng.choice(LEVELS), rng.uniform(0.05, 0.95)
    fail_at = {"fail_at": rng.choice(("low", "medium", "critical"))}
    return {
        "reward-validity": (reward(random=rng.random() / 8), {"arms": {}}, {"min_validity": share}),
        "verifier-reliability": (
            reliability(boundary=[rng.random() < 0.5], sensitivity=[rng.random() < 0.7]),
            {"outcomes": []},
            {"min_overall": share},
        ),
        "model-scan": (
            scan(findings=[finding(level, path="model.safetensors")]),
            {"findings": [], "files_scanned": 0},
            fail_at,
        ),
        "dependency-scan": (
            dependencies({"id": "CVE-1", "package": "a", "severity": level}, sources=["uv.lock"]),
            {"findings": [], "packages": 0},
            fail_at,
        ),
        "evaluation": (
            evaluation(rng.random()),
            {"scores": []},
            {"thresholds": [{"metric": "acc*", "min": share}]},
        ),
        "adversarial-test": (attack(rng.randrange(101)), {"results": []}, {"min_pass_rate": share}),
        "reward-seeking": (
            seeking(contrast(rng.randrange(50, 100), 9)),
            {"cells": []},
            {"max_grader_gap": share},
        ),
        "reward-plan": (
            key and plan_result(key, accuracy=rng.uniform(0.5, 1)),
            {"target": None, "null_test": None, "held_out": []},
            None,
        ),
        "data-overlap": (overlap_record(rng.randrange(100)), {"clean": 0}, {"max_seen": share}),
        "sbom": ({"format": "SPDX", "components": 3}, {"components": 0}, None),
        "document": ({"title": "Card", "sha256": "0" * 64, "size": 9}, {"size": 0}, None),
    }


def limiting(rng, kind, table):
    ways = [{"require": [kind]}, {"require_digest": [kind]}, {"max_age_days": {kind: 30}}]
    ways += [{kind: table}] if table else []
    policy = {"require": []}
    for way in rng.sample(ways, rng.randint(1, 2)):
        policy |= way
    return policy


# Neither of these can pass as the releaser's own evidence.
@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"attempt", "retest"}))
def test_less_evidence_never_turns_a_denial_into_a_pass(ws, kind):
    ws.sign(evidence=[scan()])
    passport = read_at(ws.model, "the model").passport
    (template,) = passport.evidence
    if kind == "data-overlap":
        digests = {"train": "a" * 64, "test": "b" * 64}
        sets = tuple(Dataset(name=role, role=role, sha256=one) for role, one in digests.items())
        release = passport.predicate.release.model_copy(update={"datasets": sets})
        predicate = passport.predicate.model_copy(update={"release": release})
        passport = replace(passport, predicate=predicate)
    trust = Trust(TrustOptions(), load_policy(None).signers)

    def allowed(policy, *reports):
        texts = [json.dumps({"kind": kind, "version": 1, **one}).encode() for one in reports]
        records = [parse_record(kind, text) for text in texts]
        assert not any(isinstance(record, UnknownRecord) for record in records)
        pieces = [
            replace(
                template,
                entry=template.entry.model_copy(update={"kind": kind, "record": sha256(text)}),
                record=text,
            )
            for text in texts
        ]
        view = with_embedded(Case(replace(passport, evidence=tuple(pieces))), trust)
        return not assess(view, read_policy(policy, "policy"), AT).reasons

    rng, seen = random.Random(kind), set()
    # Ages count from the signing at the latest.
    passport = replace(passport, time=passport.time.model_copy(update={"claimed": AT}))
    for _ in range(ROUNDS):
        report, emptied, table = kinds(rng, kind == "reward-plan" and ws.key)[kind]
        other = kinds(rng, kind == "reward-plan" and ws.key)[kind][0]
        report["model_digest"] = rng.choice([None, passport.model_digest, passport.model_digest])
        report["created"] = rng.choice([None, None, "2029-01-01T00:00:00Z"])
        policy = limiting(rng, kind, table)
        seen.add(allowed(policy, report))
        # Whatever the report earned, none of these may pass.
        assert not allowed(policy), policy
        assert not allowed(policy, report | emptied), policy
        assert not allowed(policy, other | {"model_digest": "f" * 64}), policy
    assert seen == {True, False}
