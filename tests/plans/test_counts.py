"""The target's move, the null test's proof of life, and intervals on every promise."""

import re
import runpy

import pytest

from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.validation import validate
from attest.core.evidence.kinds.reward_plan.readings import Sample, change, level
from attest.core.evidence.kinds.reward_plan.result import RewardPlan
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.disk.settings import load_policy
from tests.plans.builders import PLAN, counted, plan_result, warned
from tests.support import ROOT, cli, codes, package

OPEN, STUCK, STILL = (
    "interval-straddles-limit",
    "plan-null-test-unproven",
    "plan-target-not-improved",
)
EASY = "plan-null-test-meets-target"
MIN_GAIN = PLAN.replace("0.7", "0.7\nmin_gain = 0.1")
FRESH = PLAN.replace("wall_clock_seconds", "fresh").replace('"cost"', '"ground-truth"')
FRESH = FRESH.replace("above = 600", "below = 0.6")


def fresh(ws, **reading):
    tried = [{"description": "untrained", "value": 0.2}]
    return counted(ws.key, FRESH, held_out=[{"metric": "fresh", "perturbations": tried, **reading}])


@pytest.mark.parametrize(
    ("plan", "target", "expected"),
    [
        (PLAN, (0.92, 0.71, None), [STILL]),
        (PLAN, (0.81, 0.81, None), [STILL]),
        (PLAN, (0.79, 0.8, None), []),
        (PLAN.replace("increase", "decrease"), (0.41, 0.6, None), [STILL]),
        (MIN_GAIN, (0.74, 0.8, None), [STILL]),
        (MIN_GAIN, (0.81, 0.91, None), []),
        (MIN_GAIN, (None, 0.91, None), ["plan-metric-unmeasured"]),
        (PLAN, (0.4, 0.8, 500), []),
        (PLAN, (0, 1, 1), [OPEN]),
        (PLAN, (0.4, 0.72, 500), [OPEN]),
        (PLAN, (0.1, 0.69, 20), ["plan-target-missed"]),
        (PLAN, (0.79, 0.8, 500), [OPEN]),
        (MIN_GAIN, (0.68, 0.8, 500), [OPEN]),
        (PLAN.replace("0.7", "70"), (40, 80, 20), [OPEN]),
        (PLAN.replace("0.7", "70"), (40, 80, 500), []),
        (PLAN, (40, 45, 4000), ["score-scale-mismatch"]),
    ],
)
def test_the_target_must_clear_its_threshold_and_move_the_planned_way(ws, plan, target, expected):
    item = ws.check(counted(ws.key, plan, target, (0.1, 0.09, None)))
    assert codes(item) == expected
    assert (item["facts"]["promises"][0]["kept"] is True) == (expected == [] or target[0] is None)


def test_a_percentage_does_not_keep_a_held_out_floor_that_is_a_share(ws):
    def run(metric, value):
        tried = [{"description": "untrained", "value": 0.2}]
        held_out = [{"metric": metric, "value": value, "perturbations": tried}]
        return codes(ws.check(counted(ws.key, FRESH.replace("fresh", metric), held_out=held_out)))

    assert run("fresh_accuracy", 12) == ["score-scale-mismatch"]
    assert run("fresh_accuracy", 0.81) == run("fresh_accuracy_ratio", 1.05) == []


def test_a_null_control_that_already_meets_the_target_is_no_control(ws):
    easy = counted(ws.key, null=(0.95, 0.951, 5000))
    assert codes(ws.check(easy)) == [EASY]


def test_leaving_out_the_start_does_not_hide_that_the_target_fell(ws):
    assert codes(ws.check(counted(ws.key, target=(0.9, 0.8, 500)))) == [STILL]
    assert codes(ws.check(counted(ws.key, target=(None, 0.8, 500)))) == ["plan-gain-unknown"]


def test_the_advised_number_of_samples_about_settles_it(ws):
    (reason,) = ws.check(counted(ws.key, target=(0.4, 0.72, 500)))["reasons"]
    size = 500 + int(re.search(r"About ([\d,]+) more", reason["message"])[1].replace(",", ""))
    assert codes(ws.check(counted(ws.key, target=(0.4, 0.72, size)))) == []
    assert codes(ws.check(counted(ws.key, target=(0.4, 0.72, size * 3 // 4)))) == [OPEN]


@pytest.mark.parametrize(
    ("null", "expected"),
    [
        ((0.22, 0.29, 100), [OPEN]),
        ((0.25, 0.24, 100), [OPEN]),
        ((0.25, 0.6, 100), ["plan-null-test-failed"]),
        ((0.25, 0.251, 10_000), []),
        ((0, 0, None), [STUCK, "sample-size-too-small"]),
        ((0, 0, 5000), [STUCK]),
        ((1, 1, 5000), [EASY, STUCK]),
        ((0.99, 0.985, None), [EASY, STUCK]),
    ],
)
def test_the_null_test_allows_for_chance_and_must_be_able_to_fail(ws, null, expected):
    item = ws.check(counted(ws.key, null=null))
    assert codes(item) == expected
    assert all("bug" not in reason["remedy"] for reason in item["reasons"])


def test_a_max_gain_that_no_score_could_pass_is_no_test(ws):
    assert codes(ws.check(counted(ws.key, PLAN.replace("0.02", "5")))) == [STUCK]


@pytest.mark.parametrize(
    ("start", "perturbed", "expected"),
    [(0, 0.5, []), (0, 0.02, [STUCK]), (0, None, [STUCK]), (0.3, 0.1, [STUCK]), (0.3, 0.9, [])],
)
def test_a_perturbation_shows_whether_the_null_test_can_move(ws, start, perturbed, expected):
    tried = [{"description": "answers leaked", "value": perturbed}]
    result = plan_result(
        ws.key, null_test={"before": start, "after": start, "n": 5000, "perturbations": tried}
    )
    for policy in ("require = []", "[reward-plan]\nrequire_null_perturbation = true"):
        assert codes(ws.check(result, policy)) == expected


def test_a_policy_can_demand_a_null_perturbation(ws):
    policy = "[reward-plan]\nrequire_null_perturbation = true"
    assert codes(ws.check(counted(ws.key), policy)) == [STUCK]


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        ({"value": 0.7, "n": 20}, [OPEN]),
        ({"value": 0.7, "n": 500}, []),
        ({"items": [0.9, 0.9, 0.9]}, [OPEN]),
        ({"items": [0.7, 0.9] * 50}, []),
        ({"items": [1, 0] * 50}, ["plan-held-out-crossed"]),
        ({"items": [40]}, [OPEN]),
        ({"value": 40, "n": 1}, [OPEN]),
        ({"value": 0.99, "items": [1, 1, 1, 0] * 50}, ["report-contradicts-itself"]),
    ],
)
def test_a_held_out_metric_is_judged_by_its_interval(ws, reading, expected):
    assert codes(ws.check(fresh(ws, **reading))) == expected


def test_a_count_on_what_is_no_share_asks_for_the_items(ws):
    item = ws.check(fresh(ws, value=40, n=500))
    assert (item["verdict"], "sample-size-unknown" in warned(item)) == ("pass", True)


def test_a_count_that_is_not_that_of_the_items_is_an_error(ws):
    ran = cli("check", ws.evidence(fresh(ws, items=[1, 1], n=5000)))
    assert (ran.code, "n is 5,000" in ran.err) == (2, True)


def test_min_samples_refuses_small_and_unknown_sizes_but_not_a_metered_cost(ws):
    policy, few = "[reward-plan]\nmin_samples = 1000", ["sample-size-too-small"]
    assert codes(ws.check(counted(ws.key), policy)) == []
    short_start = {
        "metric": "accuracy",
        "before_items": [0] * 9,
        "after": 0.9,
        "after_items": [0.9] * 1000,
    }
    for result in (
        plan_result(ws.key),
        counted(ws.key, target=(0.4, 0.8, 999)),
        counted(ws.key, null=(0.1, 0.09, None)),
        counted(ws.key) | {"target": short_start},
        fresh(ws, value=0.9),
    ):
        assert codes(ws.check(result, policy)) == few


def test_per_item_results_settle_what_counts_alone_cannot(ws):
    before = [1] * 150 + [0] * 350
    paired = {"before_items": before, "after_items": [0, *before[1:]]}
    assert codes(ws.check(counted(ws.key, null=(0.3, 0.298, 500)))) == [OPEN]
    assert codes(ws.check(counted(ws.key, null_test=paired))) == []


def test_leaving_out_the_count_does_not_supersede_an_open_interval(ws):
    reports = (counted(ws.key, null=(0.2, 0.3, 100)), plan_result(ws.key), counted(ws.key))
    first, uncounted, larger = records = [validate(RewardPlan, one, "result") for one in reports]
    checks = check_embedded(Trust(TrustOptions(), load_policy(None).signers), records)
    context = Context(Policy(), embedded=checks)
    (reason,) = (one for one in first.judge(context).reasons if one.code == OPEN)
    assert first.left_open(reason, [uncounted], context)
    assert not first.left_open(reason, [larger], context)


def test_the_intervals_agree_with_scipy():
    stats = package("scipy.stats")
    wilson = stats.binomtest(81, 263).proportion_ci(method="wilson")
    assert level(Sample(81 / 263, 263), 1.0).interval == pytest.approx(tuple(wilson))
    old, new = [3.0, 9.5, 4.0, 7.25, 5.0], [4.0, 12.0, 3.5, 9.0, 8.0]
    paired = change(Sample.of(None, None, old), Sample.of(None, None, new), None).interval
    assert paired == pytest.approx(tuple(stats.ttest_rel(new, old).confidence_interval()), abs=1e-4)


def test_an_honest_run_seldom_fails_its_null_test_and_a_leak_seldom_passes():
    simulate = runpy.run_path(str(ROOT / "benchmarks" / "plan_null_test.py"))["simulate"]
    honest, leaky = (simulate(100, 0.25, gain, 0.02, 400) for gain in (0.0, 0.1))
    assert honest["no count"][False] > 80
    for form in ("count", "per item"):
        assert honest[form][False] <= 20
        assert leaky[form][True] <= 20
