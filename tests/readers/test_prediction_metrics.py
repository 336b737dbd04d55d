"""The metrics of a file of predictions, against scikit-learn, Fairlearn and SciPy."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import attest
from attest.core.formats.release import Offer
from attest.core.measure.statistics import auc_interval
from attest.readers.detect import read_file
from tests.support import package


def scores_of(tmp_path, *columns, by=(), **more):
    path = attest.save_predictions(tmp_path / "p.csv", *columns, **more)
    record = read_file(path, (), "named", Offer(by=by)).record
    assert all(score.recomputed for score in record.scores)
    return {score.name.removeprefix("p "): score for score in record.scores}


def assert_equal(score, expected):
    """Where the other library has NaN, ours is undefined."""
    if math.isnan(expected):
        assert score.value is None, score
    else:
        assert score.value == pytest.approx(expected, abs=1e-9), score


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by", ["sex", "age,sex"])
def test_two_classes_equal_fairlearn_in_each_group(tmp_path, seed, by):
    fair = package("fairlearn.metrics")
    chance = np.random.default_rng(seed)
    groups = {"age": chance.choice(["old", "young"], 600), "sex": chance.choice([*"fmx"], 600)}
    label = chance.integers(0, 2, 600) * (groups["sex"] != "x")
    score = (chance.normal(label, 1)).round(seed)  # Ties, and scores outside 0 to 1.
    prediction = (score > 0.5) & ~((groups["sex"] == "x") & (groups["age"] == "old"))
    ours = scores_of(tmp_path, label, prediction, score=score, groups=groups, by=(by,))

    def undefined_without(function, has_enough):
        return lambda y, p: function(y, p) if has_enough(y, p) else math.nan

    theirs = {
        "accuracy": metrics.accuracy_score,
        "precision": undefined_without(metrics.precision_score, lambda y, p: p.any()),
        "recall": undefined_without(metrics.recall_score, lambda y, p: y.any()),
        "f1": undefined_without(metrics.f1_score, lambda y, p: y.any() or p.any()),
        "false_positive_rate": fair.false_positive_rate,
        "false_negative_rate": undefined_without(fair.false_negative_rate, lambda y, p: y.any()),
        "selection_rate": fair.selection_rate,
    }
    ranking = {"roc_auc": undefined_without(metrics.roc_auc_score, lambda y, p: y.any())}
    names, compared = by.split(","), 0
    for functions, answers in ((theirs, prediction.astype(int)), (ranking, score)):
        frame = fair.MetricFrame(
            metrics=functions,
            y_true=label,
            y_pred=answers,
            sensitive_features={name: groups[name] for name in names},
        )
        for metric in functions:
            assert_equal(ours[metric], frame.overall[metric])
            for key, value in frame.by_group[metric].items():
                group = ", ".join(map("=".join, zip(names, np.atleast_1d(key), strict=True)))
                assert_equal(ours[f"{metric} [{group}]"], value)
            compared += 1 + len(frame.by_group)
    assert compared == len(ours)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("empty", [None, "never a label", "never predicted"])
def test_many_classes_equal_the_macro_averages_of_scikit_learn(tmp_path, seed, empty):
    chance = np.random.default_rng(seed)
    label = chance.integers(0, 4 if empty == "never a label" else 5, 400)
    score = chance.dirichlet(np.ones(5), 400).round(1) + 0.2 * np.eye(5)[label]
    prediction = score[:, : 4 if empty == "never predicted" else 5].argmax(1)
    ours = scores_of(tmp_path, label, prediction, score=score)

    recall = metrics.recall_score(label, prediction, average="macro", zero_division=np.nan)
    (right, alarms), _ = metrics.multilabel_confusion_matrix(label, prediction).transpose(1, 2, 0)
    areas = [metrics.roc_auc_score(label == name, score[:, name]) for name in set(label)]
    assert_equal(ours["accuracy"], metrics.accuracy_score(label, prediction))
    assert_equal(ours["f1 (macro)"], metrics.f1_score(label, prediction, average="macro"))
    for name, theirs in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        wanted = theirs(label, prediction, average="macro", zero_division=0)
        assert_equal(ours[f"{name} (macro)"], wanted)
    assert_equal(ours["false_negative_rate (macro)"], 1 - recall)
    assert_equal(ours["false_positive_rate (macro)"], (alarms / (alarms + right)).mean())
    assert_equal(ours["roc_auc (macro)"], np.mean(areas))
    assert_equal(ours["selection_rate (3)"], (prediction == 3).mean())


@pytest.mark.parametrize(("offset", "digits"), [(0, 6), (1e9, 3), (0, 0)])
def test_a_regression_equals_scikit_learn(tmp_path, offset, digits):
    chance = np.random.default_rng(1)
    label = (offset + chance.normal(0, 30, 700)).round(digits)
    prediction = (label + chance.normal(1, 9, 700)).round(digits)
    ours = scores_of(tmp_path, label, prediction)
    assert_equal(ours["mae"], metrics.mean_absolute_error(label, prediction))
    assert_equal(ours["rmse"], metrics.root_mean_squared_error(label, prediction))
    assert_equal(ours["r2"], metrics.r2_score(label, prediction))
    student = stats.ttest_1samp(abs(label - prediction), 0).confidence_interval()
    assert ours["mae"].interval == pytest.approx(student, rel=1e-5)
    # Whole numbers may as well be classes.
    assert ("accuracy" in ours) == (digits == 0)


@pytest.mark.parametrize("names", [("benign", "malignant"), ("sick", "healthy"), (1, 2)])
def test_two_classes_with_no_positive_are_each_scored(tmp_path, names):
    chance = np.random.default_rng(2)
    truth = chance.integers(0, 2, 200)
    score = chance.normal(truth, 1)
    label, prediction = np.array(names)[truth], np.array(names)[(score > 0.5) * 1]
    ours = scores_of(tmp_path, label, prediction, score=score)
    for name in names:
        recall = metrics.recall_score(label, prediction, pos_label=name)
        assert_equal(ours[f"recall ({name})"], recall)
    assert_equal(ours["roc_auc"], metrics.roc_auc_score(truth, score))


def test_a_model_that_ranks_backwards_is_not_turned_round(tmp_path):
    label, prediction = ["cat", "dog"] * 20, ["dog", "cat"] * 20
    assert scores_of(tmp_path, label, prediction, score=[0.9, 0.1] * 20)["roc_auc"].value == 0


def test_each_metric_has_its_own_denominator_and_an_interval(tmp_path):
    label = [1] * 40 + [0] * 60
    prediction = [1] * 30 + [0] * 10 + [1] * 5 + [0] * 55
    ours = scores_of(tmp_path, label, prediction, score=prediction)
    assert {name: (score.successes, score.completed) for name, score in ours.items()} == {
        "accuracy": (85, 100),
        "precision": (30, 35),
        "recall": (30, 40),
        "f1": (None, 45),
        "false_positive_rate": (5, 60),
        "false_negative_rate": (10, 40),
        "selection_rate": (35, 100),
        "roc_auc": (None, 40),
    }
    assert all(score.interval[0] < score.value < score.interval[1] for score in ours.values())
    wilson = stats.binomtest(30, 35).proportion_ci(method="wilson")
    assert ours["precision"].interval == pytest.approx(wilson, abs=1e-6)


def test_a_perfect_ranking_of_few_rows_is_not_certain():
    low, high = auc_interval(1.0, 10, 10)
    assert 0.7 < low < 0.9 and high == 1


def test_the_intervals_cover_the_truth_about_95_times_in_100(tmp_path):
    chance, size, runs = np.random.default_rng(3), 200, 100
    task = np.repeat(np.arange(runs), size)
    label = chance.integers(0, 2, size * runs)
    score = chance.normal(label, 1)
    ours = scores_of(tmp_path, label, score > 0.5, score=score, task=task)
    value = chance.normal(0, 2, size * runs)
    ours |= scores_of(tmp_path, value, chance.normal(value, 1), task=task)
    truths = {
        "f1": stats.norm.cdf(0.5),
        "roc_auc": stats.norm.cdf(0.5**0.5),
        "mae": (2 / math.pi) ** 0.5,
        "rmse": 1,
        "r2": 0.75,
    }
    for metric, truth in truths.items():
        intervals = [ours[f"{run} {metric}"].interval for run in range(runs)]
        assert 89 <= sum(low <= truth <= high for low, high in intervals) <= 99, metric
