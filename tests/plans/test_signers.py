"""Whose approval counts is decided by the verifier, never by the result."""

import shutil

from attest.instruments import PlanRun
from tests.plans.builders import PLAN, approval, counted, plan_result
from tests.plans.test_plan_run import record
from tests.plans.test_rules import PLANNER, REQUIRE, outcome, verified
from tests.signing.standins import TimestampAuthority
from tests.support import cli

RELEASER = '[[signers]]\nname = "Releaser"\nkey = "release.pub"\nroles = ["release"]\n'


def test_a_lower_threshold_signed_again_with_another_key_is_denied(ws):
    easier = approval(ws.keypair("other")[0], PLAN.replace("0.7", "0.55"))
    ran = verified(ws, plan_result(ws.key, accuracy=0.6, approval=easier))
    assert (ran.code, ran.codes) == (1, ["plan-signer-untrusted"])


def test_a_trusted_public_key_beside_another_s_signature_gives_no_trust(ws):
    signed = {**approval(ws.keypair("other")[0]), "public_key": ws.pub.read_text()}
    assert verified(ws, plan_result(ws.key, approval=signed)).codes == ["plan-altered"]


def test_a_policy_can_keep_the_releaser_from_approving_their_own_plan(ws):
    planner, _ = ws.keypair("planner")
    policy = ws.write("roles.toml", REQUIRE + RELEASER + PLANNER.format("planner"))
    for key, expected in ((ws.key, ["plan-signer-untrusted"]), (planner, [])):
        shutil.rmtree(ws.passport, ignore_errors=True)
        ws.sign(evidence=[plan_result(key)])
        assert cli("verify", ws.model, "--policy", policy, "--json").codes == expected


def test_check_weighs_the_signer_when_the_policy_names_one(ws):
    planner, policy = ws.keypair("planner")[0], PLANNER.format("planner")
    item = ws.check(counted(planner), policy)
    assert (item["verdict"], item["facts"]["approval"], item["warnings"]) == ("pass", "trusted", [])
    assert outcome(ws.check(plan_result(ws.key), policy)) == (
        "inconclusive",
        ["plan-signer-untrusted"],
    )


def test_signing_for_a_stage_refuses_a_stranger_s_plan(ws):
    result = plan_result(ws.keypair("other")[0])
    ran = ws.sign("--stage", "production", "--json", evidence=[result], policy=REQUIRE, expect=1)
    assert ran.codes == ["plan-signer-untrusted"]
    assert not ws.passport.exists()


def test_a_result_added_by_endorsement_has_its_plan_checked_too(ws):
    ws.sign()
    ws.endorse("--evidence", ws.evidence(plan_result(ws.keypair("other")[0])))
    assert ws.verify().codes == ["plan-signer-untrusted"]


def test_a_timestamp_from_an_unknown_authority_is_denied(ws, tsa):
    result = plan_result(ws.key, approval=approval(ws.key, tsa=tsa.url))
    with TimestampAuthority(ws.root / "other-tsa") as other:
        ran = verified(ws, result, "--tsa-root", other.root)
    assert (ran.code, ran.codes) == (1, ["plan-altered"])
    assert "no --tsa-root vouches" in ran.json["reasons"][0]["message"]


def test_a_keyless_approval_is_proven_in_time_and_needs_its_identity_trusted(ws, sigstore):
    approved, out = ws.root / "approved.json", ws.root / "result.json"
    ran = cli(
        "plan", "approve", ws.write("plan.toml", PLAN), "--out", approved, *sigstore.signing()
    )
    assert ran.code == 0, ran.text
    with PlanRun(approved, out) as run:
        record(run)
    assert verified(ws, out).codes == ["plan-signer-untrusted"]
    assert verified(ws, out, *sigstore.trusting("other@example.com")).code == 1
    ran = verified(ws, out, *sigstore.trusting())
    assert (ran.code, ran.json["evidence"][0]["facts"]["approval_time"]) == (0, "proven")


def test_check_takes_no_approval_by_a_revoked_key(ws):
    item = ws.check(plan_result(ws.key), 'revoked.keys = ["release.pub"]')
    assert [reason["code"] for reason in item["reasons"]] == ["plan-signer-untrusted"]


def test_a_run_cannot_outdo_a_late_approval_by_beginning_in_the_future(ws):
    ran = verified(ws, plan_result(ws.key, started="2999-01-01T00:00:00Z"))
    assert ran.codes == ["report-contradicts-itself"]
