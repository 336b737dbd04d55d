"""A metric's scale and direction are declared. Its name only supplies defaults."""

import tomllib

import pytest

from attest.core.evidence.kinds.evaluation import Score
from tests.core.test_baselines import held
from tests.core.test_measure import threshold
from tests.plans.builders import PLAN
from tests.report.releases import THRESHOLD, attack, content, evaluation
from tests.support import cli, codes, corpus

MISMATCH, WRONG_WAY = ["score-scale-mismatch"], ["threshold-wrong-way"]


def scored(metric, value, task="t", **fields):
    return evaluation(value, task, metric=metric, higher_is_better=None, stderr=None, **fields)


def together(*reports):
    return {**reports[0], "scores": [score for report in reports for score in report["scores"]]}


@pytest.mark.parametrize(
    ("glob", "name", "verdict"),
    [
        ("accuracy", "acc", "fail"),
        ("accuracy", "eval_accuracy", "fail"),
        ("accuracy", "Test/Acc", "fail"),
        ("acc", "Accuracy", "fail"),
        ("accuracy*", "val_acc", "fail"),
        ("answer_relevancy", "Answer Relevancy", "fail"),
        ("answer_relevancy", "AnswerRelevancy", "fail"),
        ("f1_macro", "Macro F1-score", "fail"),
        ("ndcg@10", "ndcg_at_10", "fail"),
        ("accuracy", "acc_norm", "recorded"),
        ("accuracy", "train_accuracy", "recorded"),
        ("test_accuracy", "val_accuracy", "recorded"),
    ],
)
@pytest.mark.parametrize("others", [0, 9])
def test_aliases_are_one_metric(ws, glob, name, verdict, others):
    policy = threshold(glob, "min = 0.8") + threshold("other", "min = 1") * others
    assert ws.check(scored(name, 0.1), policy)["verdict"] == verdict


def test_a_plan_cannot_hold_out_an_alias_of_its_target(ws):
    plan = ws.write("plan.toml", PLAN.replace("wall_clock_seconds", "acc"))
    ran = cli("plan", "approve", plan, "--key", ws.key, "--out", ws.root / "a.json", "--json")
    assert ran.codes == ["plan-held-out-is-target"]


@pytest.mark.parametrize(
    ("value", "count", "bounds", "verdict"),
    [
        (12, 500, "min = 0.8", "inconclusive"),
        (150, 500, "min = 0.8", "inconclusive"),
        (0.9, 500, "min = 0", "recorded"),
        (55, 500, "max = 100", "recorded"),
        (0.3, 500, "max = 5", "inconclusive"),
        (0.9, 500, "max_regression = 1", "recorded"),
        (90, None, "min = 80", "inconclusive"),
        (0.9, 500, "min = 0.8", "pass"),
        (90, 500, "min = 80", "pass"),
        (12, 500, "min = 0.8\nscale = [0, 100]", "pass"),
        (12, 500, "min = 0.8\nscale = [0, 1]", "inconclusive"),
        (0.9, 500, "min = 0\nscale = [-1, 1]", "pass"),
        (4.2, 500, "min = 1\nscale = [1, 5]", "recorded"),
        (0.3, None, "max = 5\nscale = [0, inf]", "pass"),
    ],
)
def test_the_verdict_is_the_same_in_any_language(ws, value, count, bounds, verdict):
    for name in ("accuracy", "genauigkeit", "正解率"):
        report = scored(name, value, completed=count, total=count)
        assert ws.check(report, threshold(name, bounds))["verdict"] == verdict, name


@pytest.mark.parametrize("value", [80, 150])
def test_a_rate_need_not_be_a_share(ws, value):
    for name in ("token_rate", "token_speed"):
        report = scored(name, value, completed=None, total=None)
        item = ws.check(report, threshold(name, "max = 200"))
        assert (item["verdict"], item["warnings"]) == ("pass", [])


def test_an_accuracy_over_100_is_impossible(ws):
    assert codes(ws.check(scored("acc", 150), threshold("acc", "min = 80"))) == MISMATCH


def test_a_floor_alone_is_refused_where_lower_is_better(ws):
    floor, errors = threshold("*", "min = 0.8"), scored("error_rate", 0.95)
    assert codes(ws.check(errors, floor)) == WRONG_WAY
    said = evaluation(0.95, metric="fehlerquote", higher_is_better=False)
    assert codes(ws.check(said, floor)) == WRONG_WAY
    assert codes(ws.check(errors, floor + "max = 0.99")) == []
    assert codes(ws.check(errors, floor + "higher_is_better = true")) == []


def test_what_one_threshold_declares_holds_for_the_others(ws):
    policy = "require = []\n" + threshold("*", "min = 1") + threshold("speedup", "scale = [0, inf]")
    ws.sign(evidence=[scored("speedup", 1.3)])
    assert ws.verify(policy=policy).code == 0
    assert "[0.0, 'inf']" in str(content(ws, policy=policy))


@pytest.mark.parametrize("scale", ["[1, 0]", "[0, nan]", "[0]", "100", '["0", "1"]'])
def test_a_scale_is_two_numbers_in_order(ws, scale):
    policy = ws.write("p.toml", f"{THRESHOLD}scale = {scale}")
    ran = cli("check", ws.evidence(evaluation()), "--policy", policy)
    assert ran.code == 2 and "scale" in ran.err


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (scored("accuracy", 0.9), scored("accuracy", 0.8), ["baseline-regression"]),
        (scored("accuracy", 0.9), scored("acc", 0.8), ["baseline-regression"]),
        (scored("accuracy", 0.8), scored("accuracy", 0.9), []),
        (scored("seconds", 3), scored("seconds", 4), ["baseline-regression"]),
        (scored("genauigkeit", 0.9, "a"), evaluation(12, "a", metric="genauigkeit"), MISMATCH),
        (scored("acc", 0.3, "wmdp"), evaluation(0.79, "wmdp"), ["baseline-direction-unknown"]),
    ],
)
def test_well_known_metrics_have_a_direction(ws, before, after, expected):
    assert held(ws, [before], [after], threshold("*", "max_regression = 0.02")).codes == expected


def test_the_report_takes_a_direction_from_the_policy(ws):
    policy = threshold("accuracy", "max = 0.9\nhigher_is_better = false")
    assert held(ws, [evaluation(0.3)], [evaluation(0.79)], policy).code == 0
    changes = content(ws, "--baseline", ws.root / "previous", policy=policy)["changes"]
    assert changes["summary"] == "1 worse"


def test_leaving_out_a_group_of_a_metric_that_is_no_proportion_is_no_way_to_pass(ws):
    def recall(group, size):
        return scored("recall", 0.9, group=group, completed=size, total=size)

    policy, listed = threshold("recall", "max_group_gap = 0.1"), [recall(g, 200) for g in "ab"]
    assert codes(ws.check(together(recall(None, 410), *listed), policy)) == []
    unlisted = ws.check(together(recall(None, 600), *listed), policy)
    assert codes(unlisted) == ["evaluation-group-unlisted"]


def test_init_proposes_a_limit_only_where_it_knows_the_direction_and_could_pass(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    report = together(
        scored("accuracy", 0.9),
        scored("val_acc", 0.8),
        scored("accuracy_drop", 0.04),
        scored("latency_ms", 40),
        evaluation(0.3, "wmdp_bio"),
        evaluation(1.0, "tiny", completed=5, total=5),
    )
    path = ws.evidence(report)
    assert cli("init", "model").code == 0
    text = (ws.root / "policy.toml").read_text()
    limits = tomllib.loads(text)["evaluation"]["thresholds"]
    assert [(limit["metric"], limit.get("min"), limit.get("max")) for limit in limits] == [
        ("accuracy", 0.784, None),
        ("val_acc", 0.784, None),
        ("latency_ms", None, 40.8),
    ]
    assert "on 5 samples" in text and ws.check(path, text)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("report", "policy", "count"),
    [
        (together(evaluation(), scored("f1", 0.2), scored("recall", None)), THRESHOLD, 1),
        (evaluation(), threshold("accuracy", "min = 0"), 1),
        (evaluation(), THRESHOLD, 0),
        (corpus("garak/fail.report.jsonl"), None, 1),
        (attack(), "[adversarial-test]\nmin_pass_rate = 0.9", 0),
    ],
)
def test_results_that_no_limit_judged_are_counted(ws, report, policy, count):
    assert ws.check(report, policy)["facts"]["unjudged"] == count


@pytest.mark.parametrize("more", [{}, {"group": "g", "dataset": "d", "successes": 0}])
def test_a_scores_facts_are_its_fields(more):
    score = Score(task="t", metric="acc", value=0.0, completed=9, **more)
    assert score.facts() == {**score.model_dump(), "interval": list(score.interval)}


@pytest.mark.parametrize(("most", "verdict"), [(10, "inconclusive"), (1.25, "pass")])
def test_a_percentage_does_not_slip_through_a_band_that_may_be_in_per_cent(ws, most, verdict):
    table = ws.write("scores.csv", "task,metric,value,total\nt,mape,60%,500\n")
    policy = f'[[evaluation.thresholds]]\nmetric = "mape"\nmin = 0.5\nmax = {most}\n'
    assert ws.check(table, policy)["verdict"] == verdict
