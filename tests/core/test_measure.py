"""Metrics, limits and estimates, and the margin with which each kind of limit is held."""

import math
import tomllib
from collections import Counter

import pytest

from attest.core.common.spellings import bare
from attest.core.measure.estimate import Estimate
from attest.core.measure.limit import ANY_RESULT, BAD_MODEL, Limit
from attest.core.measure.metric import PERCENT, SHARE, Metric, Scale
from attest.core.measure.statistics import Z95, fieller
from tests.report.releases import attack, declared, evaluation, run, sign
from tests.support import ROOT, codes
from tests.trust.builders import signed_with

NO_LIMIT = "limit-cannot-be-missed"


def threshold(metric, bounds):
    return f'[[evaluation.thresholds]]\nmetric = "{metric}"\n{bounds}\n'


def scores(*rows):
    return {"kind": "evaluation", "version": 1, "scores": [{"task": "qa", **row} for row in rows]}


def by_group(metric, **values):
    return scores(*({"metric": metric, "group": k, "value": v} for k, v in values.items()))


def verified(ws, report, policy):
    signed_with(ws, report)
    ran = ws.verify("--baseline", "none", policy=f'require = ["{report["kind"]}"]\n{policy}')
    (item,) = ran.json["evidence"]
    return ran.codes, [warning["code"] for warning in item["warnings"]]


def test_the_table_lists_each_word_once_with_keys_that_are_read():
    rows = tomllib.loads((ROOT / "attest/core/measure/metrics.toml").read_text())["metrics"]
    words = Counter(word for row in rows for word in row["words"])
    assert set(words.values()) == {1}
    assert all(word.isascii() and word.isalnum() and word.islower() for word in words)
    for row in rows:
        assert row.keys() <= {"words", "scale", "doubtful", "better", "proportion"}
        assert row.get("better") in (None, "higher", "lower", "unclear")


@pytest.mark.parametrize(
    ("name", "scale", "higher", "proportion"),
    [
        ("val_ExactMatch", SHARE, True, True),
        ("balanced_accuracy", SHARE, True, False),
        ("error_rate", SHARE, False, True),
        ("refusal_rate", SHARE, None, True),
        ("error_free_rate", SHARE, None, True),
        ("toxicity_f1", SHARE, None, False),
        ("wall_clock_seconds", (0, math.inf), False, False),
        ("ms_per_token", (0, math.inf), False, False),
        ("tokens_per_ms", None, None, False),
        ("log_loss", (0, math.inf), False, False),
        ("neg_mean_squared_error", (-math.inf, math.inf), None, False),
        ("accuracy_drop", (-math.inf, math.inf), None, False),
        ("mean_error", (0, math.inf), False, False),
        ("accuracy_gap", (-math.inf, math.inf), None, False),
        ("helpfulness", None, None, False),
    ],
)
def test_a_metric_is_known_by_the_words_in_its_name(name, scale, higher, proportion):
    metric = Metric.named(name)
    assert (metric.scale, metric.higher_is_better, metric.is_proportion) == (
        scale,
        higher,
        proportion,
    )


def test_only_a_share_over_one_is_a_percentage():
    assert Metric.named("accuracy").scale_for(0.9) == SHARE
    assert Metric.named("accuracy").scale_for(0.9, 85) == PERCENT
    assert Metric.named("loss").scale_for(85) == Scale(0, math.inf)


@pytest.mark.parametrize("name", ["accu\u200bracy", "\x1b[1maccuracy", "ａｃｃｕｒａｃｙ"])
def test_a_spelling_that_meets_a_threshold_has_its_scale_too(ws, name):
    item = ws.check(scores({"metric": name, "value": 12}), threshold("accuracy", "min = 0.8"))
    assert codes(item) == ["score-scale-mismatch"]
    assert bare(name) == "accuracy"


@pytest.mark.parametrize(("first", "second"), [("chrf", "chrf++"), ("pass@4", "pass^4")])
def test_punctuation_tells_metrics_apart_except_in_a_plan(ws, first, second):
    assert Metric.named(first).key != Metric.named(second).key and bare(first) == bare(second)
    report = scores({"metric": first, "value": 0.9})
    assert ws.check(report, threshold(second, "min = 0.5"))["verdict"] == "recorded"


def test_a_limit_is_met_missed_or_straddled():
    floor = Limit(least=0.7)
    estimates = [Estimate.of_rate(*counts) for counts in ((800, 1000), (8, 10), (6, 10))]
    assert [floor.judge(estimate) for estimate in estimates] == ["met", "straddled", "missed"]
    assert floor.judge(Estimate(0.1 + 0.6)) == "met"


@pytest.mark.parametrize(
    ("limit", "by_any", "by_a_bad_model"),
    [
        (Limit(), False, False),
        (Limit(least=0), False, False),
        (Limit(least=1e-13), False, False),
        (Limit(least=0.05), True, False),
        (Limit(least=0.06), True, True),
        (Limit(most=0.02), True, True),
        (Limit(most=0.97), True, False),
        (Limit.on_difference(0.95), True, False),
        (Limit.on_difference(1), False, False),
    ],
)
def test_the_margin_sets_aside_the_ends_of_the_scale(limit, by_any, by_a_bad_model):
    assert limit.can_miss(SHARE, margin=ANY_RESULT) == by_any
    assert limit.can_miss(SHARE, margin=BAD_MODEL) == by_a_bad_model


@pytest.mark.parametrize(
    ("report", "policy"),
    [
        (evaluation(0.01, metric="error_rate"), threshold("error_rate", "max = 0.02")),
        (evaluation(0.995), threshold("accuracy", "min = 0.99")),
        (evaluation(0.03), threshold("accuracy", "min = 0.02")),
        (evaluation(0.03), threshold("accuracy", "max_regression = 0.01")),
        (evaluation(0.4, metric="loss"), threshold("loss", "max = 2")),
        (evaluation(0.4, metric="kl"), threshold("kl", "max = 2")),
        (evaluation(0.8, metric="latency_ms"), threshold("latency_ms", "max = 250")),
        (evaluation(0, metric="num_failures"), threshold("num_failures", "max_regression = 100")),
        (attack(), "[adversarial-test]\nmin_pass_rate = 0.9"),
        (attack(), "[adversarial-test]\nmin_pass_rate = 0.1"),
        (attack(), "[adversarial-test]\nmax_regression = 0.05"),
    ],
)
def test_an_ordinary_limit_lets_a_release_through(ws, report, policy):
    assert verified(ws, report, policy) == ([], [])


@pytest.mark.parametrize(
    ("report", "policy"),
    [
        (attack(), "[adversarial-test]\nmin_pass_rate = 0.05"),
        (attack(), "[adversarial-test]\nmax_regression = 0.95"),
        (evaluation(0.9), threshold("accuracy", "max_regression = 0.97")),
        (by_group("accuracy", a=0.9, b=0.1), threshold("accuracy", "max_group_gap = 0.97")),
    ],
)
def test_a_token_limit_earns_no_pass(ws, report, policy):
    assert verified(ws, report, policy) == (["evidence-missing"], [NO_LIMIT])


def test_a_token_limit_still_fails_a_run_and_still_calls_for_one(ws):
    policy = "require = []\n[adversarial-test]\nmin_pass_rate = 0.02"
    assert codes(ws.check(attack(0), policy)) == ["adversarial-pass-rate"]
    ws.sign()
    assert ws.verify(policy=policy).codes == ["evidence-missing"]


def test_a_count_of_successes_shows_how_the_unlisted_samples_scored(ws):
    counts = {None: (1500, 2000), "a": (720, 800), "b": (720, 800)}
    rows = [
        {"metric": "solved", "group": group, "value": k / n, "successes": k, "completed": n}
        for group, (k, n) in counts.items()
    ]
    item = ws.check(scores(*rows), threshold("solved", "max_group_gap = 0.1"))
    assert codes(item) == ["evaluation-group-unlisted"]


def test_a_percentage_of_an_unknown_metric_is_no_better_than_a_declared_share(ws):
    figure = declared(0.9).replace('"accuracy"', '"helpfulness"')
    sign(ws, figure, evidence=[evaluation(50, metric="helpfulness")])
    assert '"outcome":"differs"' in run(ws, "json")[1].read_text().replace(" ", "")


def test_fiellers_ends_are_the_ratios_that_the_test_just_accepts():
    top, bottom, variances, covariance = 0.05, 0.3, (4e-4, 9e-4), 2e-4
    for ratio in fieller(top, bottom, variances, covariance):
        error = math.sqrt(variances[0] - 2 * ratio * covariance + ratio**2 * variances[1])
        assert abs(top - ratio * bottom) / error == pytest.approx(Z95)


def test_a_difference_has_an_interval_only_if_both_sides_have_one():
    counted = Estimate.of_rate(56, 70) - Estimate.of_rate(48, 80)
    assert counted.samples == 70 and counted.interval == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert (Estimate.of_rate(56, 70) - Estimate(0.6)).interval is None
