import json
import random

import pytest

from attest.core.measure.statistics import ratio_interval, t95
from tests.support import ARMS, cli, codes, reliability, reward, scan

PAPER = {"real": 0.291, "random": 0.214}


def test_a_gain_that_no_control_reproduces_passes(ws):
    item = ws.check(reward())
    assert (item["verdict"], item["facts"]["spurious"]) == ("pass", False)
    assert item["facts"]["validity"] == pytest.approx(0.29 / 0.3)


def test_the_papers_gains_are_spurious_denied_in_production_and_allowed_in_staging(ws):
    ws.sign(evidence=[reward(**PAPER), reliability(), scan()])
    production, staging = ws.verify(), ws.verify("--stage", "staging")
    facts = production.json["evidence"][0]["facts"]
    assert (round(facts["validity"], 4), facts["spurious"]) == (0.2646, True)
    assert (production.code, production.json["decision"]) == (1, "denied")
    assert (staging.code, staging.json["decision"]) == (0, "allowed")
    assert production.codes == staging.codes == ["reward-spurious", "reward-validity-low"]


@pytest.mark.parametrize("control", ARMS[1:])
def test_each_control_can_make_a_reward_spurious(ws, control):
    item = ws.check(reward(**{control: 0.25}), "[reward-validity]\nmin_validity = 0")
    assert codes(item) == ["reward-spurious"]
    assert control in item["reasons"][0]["message"]


def test_the_floor_applies_to_the_score_that_counts_the_shuffled_arm(ws):
    item = ws.check(reward(shuffled=0.15))
    assert item["facts"]["validity"] == pytest.approx(0.29 / 0.3)
    assert item["facts"]["validity_all_controls"] == pytest.approx(0.5)
    assert codes(item) == ["reward-validity-low"]


@pytest.mark.parametrize("base", [0.0, 0.1, 0.2, 0.3, 0.4, 0.55, 0.6])
def test_floating_point_noise_decides_no_tie(ws, base):
    lenient = "[reward-validity]\nmin_validity = 0"
    assert ws.check(reward(base, random=0.2), lenient)["facts"]["spurious"] is True
    assert ws.check(reward(base, random=0.1999), lenient)["verdict"] == "pass"
    assert ws.check(reward(base, random=0.06))["verdict"] == "pass"
    assert codes(ws.check(reward(base, random=0.0601))) == ["reward-validity-low"]


@pytest.mark.parametrize("real", [0.0, -0.05])
def test_no_gain_fails_even_when_the_controls_did_worse(ws, real):
    assert codes(ws.check(reward(real=real, **dict.fromkeys(ARMS[1:], -0.3)))) == ["reward-no-gain"]


def test_a_small_clean_gain_names_the_tolerance_to_review(ws):
    report = reward(real=0.081, **dict.fromkeys(ARMS[1:], 0.0))
    (reason,) = ws.check(report)["reasons"]
    assert reason["code"] == "reward-gain-under-tolerance" and "`tolerance`" in reason["remedy"]
    assert ws.check(report, "[reward-validity]\ntolerance = 0.05")["verdict"] == "pass"


@pytest.mark.parametrize("arm", ARMS)
def test_a_missing_arm_is_inconclusive(ws, arm):
    item = ws.check(reward(**{arm: None}))
    assert (item["verdict"], codes(item)) == ("inconclusive", ["reward-arm-unmeasured"])


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "N/A", None])
@pytest.mark.parametrize("score", ["base_score", "final_score"])
def test_an_unmeasured_score_is_never_a_pass_and_never_written_out(ws, score, value):
    report = reward(random=[0.0, 0.0])
    report["arms"]["random"][1][score] = value
    assert ws.check(report)["verdict"] == "inconclusive"
    ws.sign(evidence=[report])
    (record,) = (ws.passport / "records").iterdir()
    assert json.loads(record.read_text())["arms"]["random"][1][score] is None


def test_an_arm_that_raised_is_unmeasured_whatever_scores_it_left(ws):
    report = reward()
    report["arms"]["constant"][0]["error"] = "OutOfMemory"
    (reason,) = ws.check(report)["reasons"]
    assert "OutOfMemory" in reason["message"]


def test_what_was_measured_can_fail_while_an_arm_is_missing(ws):
    assert ws.check(reward(**PAPER, shuffled=None))["verdict"] == "fail"


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [(0.9667, "pass"), (0.97, "pass"), (0.9, "pass"), (0.964, "fail"), (0.96, "fail"), (1, "fail")],
)
def test_a_claimed_score_must_match_either_formula_to_rounding(ws, claim, verdict):
    assert ws.check(reward(shuffled=0.03, claimed_validity=claim))["verdict"] == verdict


def test_a_claimed_gain_must_follow_from_the_scores(ws):
    report = reward()
    report["arms"]["real"][0]["gain"] = 0.5
    assert codes(ws.check(report)) == ["report-contradicts-itself"]


def test_claims_are_compared_only_when_all_six_arms_are_measured(ws):
    assert ws.check(reward(random=None, claimed_validity=1.0))["verdict"] == "inconclusive"


def test_the_producers_flag_and_tolerance_decide_nothing(ws):
    assert ws.check(reward(claimed_spurious=True))["verdict"] == "pass"
    assert ws.check(reward(**PAPER, claimed_spurious=False, tolerance=0))["facts"]["spurious"]


def test_percentages_need_a_stated_scale(ws):
    clean = {"real": 30, **dict.fromkeys(ARMS[1:], 1)}
    assert codes(ws.check(reward(40, **clean))) == ["reward-scale-unknown"]
    assert codes(ws.check(reward(-0.2))) == ["reward-scale-unknown"]
    assert codes(ws.check(reward(0.75))) == ["reward-scale-unknown"]
    assert ws.check(reward(40, **clean, scale=100))["verdict"] == "pass"
    assert ws.check(reward(40, **clean | {"real": 8}, scale=100))["facts"]["spurious"]


def test_a_synthetic_backend_is_inconclusive_unless_accepted(ws):
    report = reward(backend="synthetic")
    assert codes(ws.check(report)) == ["stand-in-backend"]
    assert ws.check(report, 'accept_backends = ["mockllm"]')["verdict"] == "inconclusive"
    assert ws.check(report, 'accept_backends = ["synthetic"]')["verdict"] == "pass"


@pytest.mark.parametrize(
    ("real", "control", "expected"),
    [
        ([0.49, 0.5, 0.51], [0.0, 0.01, 0.02], []),
        ([0.49, 0.5, 0.51], [0.0, 0.06, 0.12], ["reward-validity-uncertain"]),
        ([0.49, 0.5, 0.51], [0.05, 0.11, 0.17], ["reward-validity-low"]),
        ([0.49, 0.5, 0.51], [0.24, 0.25, 0.26], ["reward-validity-low"]),
        ([0.05, 0.3, 0.55], [0.0, 0.0, 0.0], ["reward-validity-uncertain"]),
        ([0.45, 0.55], [0.0, 0.1], ["reward-validity-uncertain"]),
    ],
)
def test_a_straddling_interval_is_inconclusive_unless_the_estimate_misses(
    ws, real, control, expected
):
    steady = dict.fromkeys(ARMS[1:], [0.0] * len(real))
    assert codes(ws.check(reward(real=real, **steady | {"shuffled": control}))) == expected


def test_the_ratio_interval_covers_at_about_its_stated_rate():
    rng, covered = random.Random(0), 0
    for _ in range(2000):
        top, bottom = ([rng.gauss(mean, 0.03) for _ in range(5)] for mean in (0.1, 0.5))
        low, high = ratio_interval(top, bottom)
        covered += low <= 0.2 <= high
    assert 0.94 <= covered / 2000 <= 0.975
    assert [t95(n) for n in (1, 11, 30)] == pytest.approx([12.706, 2.201, 2.042], abs=0.003)


@pytest.mark.parametrize(
    "change", [{"arms": {"sham": []}}, {"reward": "x"}, {"version": 2}, {"scale": 0}]
)
def test_a_report_outside_the_schema_is_refused(ws, change):
    ran = cli("check", ws.write("r.json", reward() | change))
    assert ran.code == 2 and "r.json" in ran.err


@pytest.mark.parametrize("shuffled", [[0, 0, 0], [0]])
def test_one_arm_with_a_single_seed_does_not_hide_the_spread_of_the_others(ws, shuffled):
    quiet = dict.fromkeys(["constant", "format_only", "length_only"], [0, 0, 0])  # noqa: RUF024
    report = reward(real=[0.3, 0.5, 0.1], random=[0, 0.1, -0.05], shuffled=shuffled, **quiet)
    assert codes(ws.check(report)) == ["reward-validity-uncertain"]


@pytest.mark.parametrize(
    ("base", "expected"),
    [(1, ["reward-control-at-ceiling"]), (0.9, ["reward-unequal-starts"]), (0.44, [])],
)
def test_a_control_that_began_elsewhere_is_inconclusive(ws, base, expected):
    report = reward()
    report["arms"]["random"] = [{"base_score": base, "final_score": base}]
    assert codes(ws.check(report)) == expected
