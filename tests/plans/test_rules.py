import base64
import json
import math
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from attest.core.common.codes import CODES
from attest.core.common.validation import validate
from attest.core.evidence.kinds.reward_plan.result import PlanFacts, RewardPlan
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from tests.plans.builders import PLAN, approval, counted, plan_result, warned
from tests.support import cli, codes

REQUIRE = 'require = ["reward-plan"]\n'
PLANNER = '[[signers]]\nname = "Planner"\nkey = "planner.pub"\nroles = ["{}"]\n'


def outcome(item):
    return item["verdict"], codes(item)


def verified(ws, result, *flags, policy=""):
    ws.sign("--force", evidence=[result])
    return ws.verify(*flags, policy=REQUIRE + policy)


def test_a_kept_plan_passes_and_says_which_times_are_claimed(ws):
    ran = verified(ws, plan_result(ws.key))
    (item,) = ran.json["evidence"]
    assert (ran.code, item["verdict"]) == (0, "pass")
    assert warned(item) == {"sample-size-unknown", "plan-null-test-unmoved"}
    assert item["summary"].count("(claimed)") == 2
    facts = PlanFacts.of(item["facts"])
    assert [(row.role, row.promised, row.observed, row.kept) for row in facts.promises] == [
        ("target", "at least 0.7", 0.8, True),
        ("null-test", "a gain of at most 0.02", 0.0, True),
        ("held-out", "not above 600", 300, True),
    ]
    assert facts.promises[2].moved_by.value == 1200


@pytest.mark.parametrize(
    ("change", "verdict", "expected"),
    [
        ({"accuracy": 0.69}, "fail", ["plan-target-missed"]),
        ({"null_gain": 0.03}, "fail", ["plan-null-test-failed"]),
        ({"seconds": 601}, "fail", ["plan-held-out-crossed"]),
        ({"accuracy": 0.7, "null_gain": 0.02, "seconds": 600}, "pass", []),
        ({"accuracy": math.nan}, "inconclusive", ["plan-metric-unmeasured"]),
        ({"seconds": "N/A"}, "inconclusive", ["plan-metric-unmeasured"]),
        ({"null_test": None}, "inconclusive", ["plan-metric-unmeasured"]),
        ({"null_test": {"after": 0.0}}, "inconclusive", ["plan-metric-unmeasured"]),
        ({"target": {"metric": "f1", "after": 1}}, "inconclusive", ["plan-metric-unmeasured"]),
        ({"held_out": []}, "inconclusive", ["plan-held-out-unproven", "plan-metric-unmeasured"]),
        ({"perturbed": 600}, "inconclusive", ["plan-held-out-unproven"]),
        ({"perturbed": math.inf}, "inconclusive", ["plan-held-out-unproven"]),
        ({"approval": None}, "inconclusive", ["plan-not-approved"]),
        ({"started": "2026-01-10T08:59:59Z"}, "inconclusive", ["plan-approved-late"]),
        ({"started": "2026-01-10T09:30:00+01:00"}, "inconclusive", ["plan-approved-late"]),
        ({"started": None}, "inconclusive", ["plan-approved-late"]),
        ({"error": "MemoryError"}, "inconclusive", ["plan-run-interrupted"]),
        ({"created": "2026-01-10T08:00:00Z"}, "fail", ["report-contradicts-itself"]),
        (
            {"seconds": 601, "started": None},
            "fail",
            ["plan-approved-late", "plan-held-out-crossed"],
        ),
    ],
)
def test_each_rule_fires(ws, change, verdict, expected):
    assert outcome(ws.check(plan_result(ws.key, **change))) == (verdict, expected)


@pytest.mark.parametrize(
    ("after", "null_change", "expected"),
    [
        (0.6, 0.3, []),
        (0.8, 0.0, ["plan-target-missed"]),
        (0.6, -0.1, ["plan-null-test-failed"]),
    ],
)
def test_a_decreasing_target_turns_the_threshold_and_the_gain(ws, after, null_change, expected):
    signed = approval(ws.key, PLAN.replace("increase", "decrease"))
    target = {"metric": "accuracy", "before": 0.91, "after": after}
    result = plan_result(ws.key, null_gain=null_change, approval=signed, target=target)
    assert codes(ws.check(result)) == expected


@pytest.mark.parametrize(("seconds", "verdict"), [(9, "fail"), (10, "pass"), (601, "fail")])
def test_a_metric_may_have_a_line_on_both_sides(ws, seconds, verdict):
    signed = approval(ws.key, PLAN.replace("above = 600", "above = 600, below = 10"))
    assert ws.check(plan_result(ws.key, seconds=seconds, approval=signed))["verdict"] == verdict


def test_a_run_that_breaks_every_promise_fails_and_casts_doubt_on_the_instrument(ws):
    item = ws.check(plan_result(ws.key, accuracy=0, null_gain=0.5, seconds=900))
    assert item["verdict"] == "fail"
    assert "check-the-instrument" in [warning["code"] for warning in item["warnings"]]


def test_a_run_may_begin_in_the_second_of_its_approval(ws):
    signed = approval(ws.key, at="2026-01-10T10:00:00.900Z")
    assert ws.check(plan_result(ws.key, approval=signed))["verdict"] == "pass"


def test_a_second_reading_cannot_stand_in_for_a_bad_one(ws):
    result = plan_result(ws.key, seconds=900)
    result["held_out"].append({"metric": "Wall-Clock Seconds", "value": 1})
    ran = cli("check", ws.evidence(result))
    assert ran.code == 2
    assert "listed twice" in ran.err


def test_a_threshold_edited_afterwards_fails_and_cannot_be_waived(ws):
    result = plan_result(ws.key, accuracy=0.6)
    envelope = result["approval"]["bundle"]["dsseEnvelope"]
    payload = base64.b64decode(envelope["payload"]).replace(b":0.7", b":0.5")
    envelope["payload"] = base64.b64encode(payload).decode()
    assert outcome(ws.check(result)) == ("fail", ["plan-altered"])
    ran = verified(ws, result)
    assert (ran.code, ran.codes) == (1, ["plan-altered"])
    assert ran.json["reasons"][0]["waiver_id"] is None
    assert not CODES["plan-altered"].can_be_waived


def test_a_plan_signed_by_a_stranger_is_denied_until_the_policy_makes_them_a_planner(ws):
    result = plan_result(ws.keypair("planner")[0])
    assert verified(ws, result).codes == ["plan-signer-untrusted"]
    assert verified(ws, result, policy=PLANNER.format("evidence")).codes == [
        "plan-signer-untrusted"
    ]
    assert verified(ws, result, policy=PLANNER.format("planner")).code == 0
    revoked = PLANNER.format("planner") + '[revoked]\nkeys = ["planner.pub"]\n'
    assert verified(ws, result, policy=revoked).codes == ["plan-signer-untrusted"]


def test_without_any_trust_check_warns_that_the_signer_is_unchecked(ws):
    item = ws.check(counted(ws.key))
    assert item["facts"]["approval"] == "unchecked"
    assert [warning["code"] for warning in item["warnings"]] == ["plan-signer-unchecked"]


def test_a_plan_that_nobody_checked_never_passes(ws):
    record = validate(RewardPlan, plan_result(ws.key), "result")
    assert record.judge(Context(Policy())).verdict == "inconclusive"


def test_a_passport_is_no_plan(ws):
    ws.sign()
    bundle = json.loads((ws.passport / "passport.sigstore.json").read_text())
    result = plan_result(ws.key, approval={"bundle": bundle, "public_key": ws.pub.read_text()})
    assert verified(ws, result).codes == ["plan-not-approved"]


@pytest.mark.parametrize(
    ("plan", "refusal"),
    [
        (PLAN[: PLAN.index("[[held_out]]")], "plan-no-held-out"),
        (PLAN[: PLAN.index("[null_test]")] + PLAN[PLAN.index("[[held") :], "plan-no-null-test"),
        (PLAN.replace("above = 600", ""), "plan-placeholder"),
        (PLAN.replace("wall_clock_seconds", "Accuracy"), "plan-held-out-is-target"),
        (PLAN.replace("0.7", '0.7\ncomponents = ["wall clock seconds"]'), "held-out-optimised"),
    ],
)
def test_a_plan_signed_past_the_refusals_is_not_approved(ws, plan, refusal):
    item = ws.check(plan_result(ws.key, approval=approval(ws.key, plan)))
    assert outcome(item) == ("inconclusive", ["plan-not-approved"])
    assert refusal in item["reasons"][0]["message"]


def test_a_timestamp_exposes_a_backdated_approval(ws, tsa):
    result = plan_result(ws.key, approval=approval(ws.key, at="2026-01-01T00:00:00Z", tsa=tsa.url))
    assert verified(ws, result).code == 0
    ran = verified(ws, result, "--tsa-root", tsa.root)
    assert ran.codes == ["plan-approved-late"]
    assert "(proven)" in ran.json["reasons"][0]["message"]


def test_require_timestamp_applies_to_the_plan_as_well_as_the_passport(ws, tsa):
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    for url, expected in ((None, ["plan-time-not-proven"]), (tsa.url, [])):
        result = plan_result(ws.key, approval=approval(ws.key, tsa=url), started=soon)
        shutil.rmtree(ws.passport, ignore_errors=True)
        ws.sign("--tsa", tsa.url, evidence=[result])
        ran = ws.verify("--tsa-root", tsa.root, policy=REQUIRE + "require_timestamp = true")
        assert ran.codes == expected
    facts = ran.json["evidence"][0]["facts"]
    assert (facts["approval_time"], facts["start_time"]) == ("proven", "claimed")


def test_a_result_saved_another_way_is_the_same_record(ws):
    result = plan_result(ws.key)
    other = ws.write("other.JSON", json.dumps(result, sort_keys=True, indent=4).encode("utf-16"))
    assert ws.check(other)["canonical_sha256"] == ws.check(result)["canonical_sha256"]
