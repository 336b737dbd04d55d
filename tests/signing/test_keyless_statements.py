"""Endorsements and plans are signed keyless as passports are, and weighed by identity."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.plans.builders import PLAN, approval, plan_result
from tests.signing.bundles import read, sign_as
from tests.signing.standins_sigstore import ISSUER, Sigstore
from tests.support import cli, finding, scan

OTHER = "other@example.com"


def soon():
    return (datetime.now(UTC) + timedelta(minutes=5)).isoformat()


def granting(role):
    credential = f'identity = "{OTHER}"\nissuer = "{ISSUER}"'
    return f'[[signers]]\nname = "Other"\n{credential}\nroles = ["{role}"]\n'


def keyless_result(ws, *who):
    out = ws.root / "approved.json"
    ran = cli("plan", "approve", ws.write("plan.toml", PLAN), "--out", out, *who)
    assert ran.code == 0 and "transparency log" in ran.err, ran.text
    result = plan_result(ws.key, approval={"bundle": read(out)}, started=soon())
    return ws.write("result.json", result)


def plan_item(ran):
    (item,) = (one for one in ran.json["evidence"] if one["kind"] == "reward-plan")
    return item


@pytest.mark.parametrize("sigstore", [1, 2], indirect=True, ids=["rekor1", "rekor2"])
def test_a_keyless_plan_counts_for_a_planner_and_has_a_proven_time(ws, sigstore):
    sign_as(ws, "--key", ws.key, "--evidence", keyless_result(ws, *sigstore.signing(OTHER)))
    ran = ws.verify("--trusted-root", sigstore.root, policy=granting("planner"))
    facts = plan_item(ran)["facts"]
    assert (ran.code, facts["approval"], facts["approval_time"]) == (0, "trusted", "proven")
    ran = ws.verify("--trusted-root", sigstore.root, policy=granting("evidence"))
    assert (ran.code, plan_item(ran)["facts"]["approval"]) == (1, "untrusted")


def test_a_plan_by_the_same_name_at_another_sigstore_does_not_count(ws, sigstore):
    with Sigstore(ws.root / "other") as other:
        sign_as(ws, "--key", ws.key, "--evidence", keyless_result(ws, *other.signing(OTHER)))
    ran = ws.verify("--trusted-root", sigstore.root, policy=granting("planner"))
    assert (ran.code, plan_item(ran)["facts"]["approval"]) == (1, "invalid")


def test_keyless_evidence_and_waivers_count_only_in_their_roles(ws, sigstore):
    def verify(policy=None):
        return ws.verify("--trusted-root", sigstore.root, policy=policy)

    def endorse(*flags):
        ran = cli("endorse", ws.model, *sigstore.signing(OTHER), *flags)
        assert ran.code == 0 and "transparency log" in ran.err, ran.text

    ws.sign()
    endorse("--evidence", ws.evidence(scan(findings=[finding()])))
    assert verify().code == 0
    (reason,) = verify(granting("evidence")).json["reasons"]
    endorse("--waive", reason["waiver_id"], "--justification", "Benign.", "--expires", "2099-01-01")
    assert verify(granting("evidence")).code == 1
    ran = verify(granting("evidence") + granting("waiver"))
    assert (ran.code, len(ran.json["waived"])) == (0, 1)


def test_signing_at_a_private_sigstore_accepts_a_plan_approved_there(ws, sigstore):
    result = keyless_result(ws, *sigstore.signing())
    sign_as(ws, *sigstore.signing(), "--evidence", result, "--stage", "production")


def test_check_weighs_a_plan_against_the_root_that_it_is_given(ws, sigstore):
    result = keyless_result(ws, *sigstore.signing(OTHER))
    check = ["check", result, "--policy", ws.write("policy.toml", granting("planner"))]
    assert (cli(*check).code, cli(*check, "--trusted-root", sigstore.root).code) == (1, 0)


def test_sign_and_check_can_prove_the_time_of_a_plan(ws, tsa):
    plan = approval(ws.key, tsa=tsa.url)
    result = ws.evidence(plan_result(ws.key, approval=plan, started=soon()))
    planner = 'signers = [{name = "Planner", key = "release.pub", roles = ["planner"]}]'
    policy = ws.write("policy.toml", f"require = []\nrequire_timestamp = true\n{planner}")
    sign = ["sign", ws.model, "--key", ws.key, "--tsa", tsa.url, "--stage", "prod", "--evidence"]
    for command in (["check"], sign):
        ran = cli(*command, result, "--policy", policy)
        assert ran.code == 1 and "plan-time-not-proven" in ran.text
        assert cli(*command, result, "--policy", policy, "--tsa-root", tsa.root).code == 0
