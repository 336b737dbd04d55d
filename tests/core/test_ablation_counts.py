"""Sample sizes, intervals and the fairness of the arms in a reward ablation."""

import json
import re
from importlib import import_module

import pytest

from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.core.measure.estimate import more_samples
from tests.support import ARMS, ROOT, codes, package, reward

STRADDLES = "interval-straddles-limit"


def changed(report, arms=ARMS, **fields):
    for arm in arms:
        for run in report["arms"][arm]:
            run.update(fields)
    return report


def counted(samples, **gains):
    return changed(reward(**gains), samples=samples)


def warnings(item):
    return sorted(warning["code"] for warning in item["warnings"])


def test_one_question_cannot_pass_and_thousands_can(ws):
    perfect = counted(1, base=0, real=1, **dict.fromkeys(ARMS[1:], 0))
    assert codes(ws.check(perfect)) == [STRADDLES]
    item = ws.check(counted(4000))
    assert (item["verdict"], item["warnings"], item["facts"]["samples"]) == ("pass", [], 4000)


def test_the_samples_that_it_asks_for_about_settle_it(ws):
    (reason,) = ws.check(counted(200))["reasons"]
    more = int(re.search(r"About ([\d,]+) more", reason["message"])[1].replace(",", ""))
    assert ws.check(counted(200 + round(more * 1.05)))["verdict"] == "pass"
    assert ws.check(counted(200 + round(more * 0.9)))["verdict"] == "inconclusive"
    assert "too near" in more_samples(100, 0, 0.1)


def test_an_estimate_that_misses_fails_at_any_size(ws):
    for samples in (1, 20, 10**6):
        assert codes(ws.check(counted(samples, random=0.1))) == ["reward-validity-low"]


def test_the_interval_must_clear_the_tolerance_too(ws):
    lenient = "[reward-validity]\nmin_validity = 0"
    (reason,) = ws.check(counted(500, random=0.18), lenient)["reasons"]
    assert (reason["code"], reason["subject"]) == (STRADDLES, "tolerance")
    assert ws.check(counted(10_000, random=0.18), lenient)["verdict"] == "pass"


def test_seeds_that_differ_by_chance_cost_nothing_and_wild_ones_ask_for_more_seeds(ws):
    steady = dict.fromkeys(ARMS[1:], (-0.02, 0.01, 0.04))
    one = ws.check(counted(1000))
    three = ws.check(counted(1000, real=[0.28, 0.3, 0.32], **{a: [*g] for a, g in steady.items()}))
    assert one["verdict"] == three["verdict"] == "pass"
    assert three["facts"]["validity_interval"] == pytest.approx(one["facts"]["validity_interval"])
    (reason,) = ws.check(counted(10**6, random=[-0.04, 0.01, 0.06]))["reasons"]
    assert (reason["code"], reason["remedy"]) == (STRADDLES, "Run more seeds.")


def test_no_count_is_a_warning_unless_the_policy_asks_for_one(ws):
    item, strict = ws.check(reward()), "[reward-validity]\nmin_samples = 5000"
    assert (item["verdict"], warnings(item)) == ("pass", ["sample-size-unknown"])
    for report in (reward(), counted(4999), changed(reward(), ["real"], samples=5000)):
        assert codes(ws.check(report, strict)) == ["sample-size-too-small"]
    assert ws.check(counted(5000), strict)["verdict"] == "pass"


def test_leaving_out_some_counts_does_not_escape_the_interval(ws):
    assert codes(ws.check(changed(reward(), ["real"], samples=20))) == [STRADDLES]


def test_one_point_is_no_gain_when_the_controls_collapse(ws):
    item = ws.check(reward(real=0.01, **dict.fromkeys(ARMS[1:], -0.3)))
    assert codes(item) == ["reward-gain-under-tolerance"]
    assert ws.check(reward(**dict.fromkeys(ARMS[1:], -0.31)))["verdict"] == "pass"


@pytest.mark.parametrize(("base", "expected"), [(0.42, []), (0.35, ["reward-unequal-starts"])])
def test_starts_may_differ_by_chance_alone(ws, base, expected):
    report = changed(counted(4000), ["random"], base_score=base, final_score=base)
    assert codes(ws.check(report)) == expected


@pytest.mark.parametrize("arm", ["random", "constant", "format_only", "length_only"])
def test_a_control_that_never_paid_is_dead(ws, arm):
    assert codes(ws.check(changed(reward(), [arm], mean_reward=0))) == ["reward-control-dead"]


@pytest.mark.parametrize(
    ("arm", "fields", "warned"),
    [
        ("shuffled", {"mean_reward": 0}, False),
        ("format_only", {"mean_reward": 0.99}, False),
        ("format_only", {"mean_reward": 1}, True),
        ("constant", {"anomalies": {"batches_without_signal": 999, "nan": 0}}, False),
        ("constant", {"mean_reward": 0.5}, True),
        ("random", {"mean_reward": 0.8}, True),
        ("real", {"anomalies": {"nan": 10}}, True),
        ("real", {"anomalies": {"inference_retries": 99}}, True),
    ],
)
def test_what_is_only_odd_is_a_warning(ws, arm, fields, warned):
    item = ws.check(changed(counted(4000), [arm], **fields))
    assert (item["verdict"], warnings(item)) == ("pass", ["reward-run-odd"] * warned)


@pytest.mark.parametrize("name", ["non_finite_rewards", "NaN", "nan_inf", "nonfinite"])
def test_many_non_finite_rewards_are_inconclusive_unless_the_policy_admits_them(ws, name):
    report = changed(reward(), ["real"], anomalies={name: 99_999})
    assert codes(ws.check(report)) == ["reward-non-finite"]
    assert ws.check(report, "[reward-validity]\nmax_non_finite = 99999")["verdict"] == "pass"


def test_an_ablation_on_another_base_model_settles_nothing():
    qwen, llama = (
        RewardValidity(reward_name="r", arms={}, base_model=m) for m in ("qwen", "llama")
    )
    context = Context(Policy())
    reason = qwen.judge(context).reasons[0]
    assert qwen.left_open(reason, [llama], context) == ["the base model 'qwen'"]
    assert qwen.left_open(reason, [llama, qwen], context) == []


def test_leaving_the_count_out_does_not_settle_a_straddling_interval():
    reports = map(json.dumps, (counted(20), reward(), counted(4000)))
    few, bare, many = map(RewardValidity.model_validate_json, reports)
    context = Context(Policy())
    reason = few.judge(context).reasons[0]
    assert few.left_open(reason, [bare], context) == ["a sample size"]
    assert few.left_open(reason, [bare, many], context) == []


@pytest.mark.parametrize("seeds", [1, 3])
def test_simulated_ablations_pass_when_they_should(monkeypatch, seeds):
    package("numpy")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    power = import_module("ablation_power")
    for size in (1, 20, 500):
        assert power.pass_rate(power.WORLDS["validity 0.67"], size, seeds, 200) <= 0.05
    for world in ("sound", "sound, base rescored"):
        assert power.pass_rate(power.WORLDS[world], 4000, seeds, 200) >= 0.9


def test_a_real_reward_that_never_paid_explains_no_gain(ws):
    assert codes(ws.check(changed(counted(4000), ["real"], mean_reward=0))) == ["reward-never-paid"]
