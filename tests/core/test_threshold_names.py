"""A threshold finds its score however either is spelt, and no other."""

import pytest

from tests.readers.trackers import threshold
from tests.support import codes


def scored(metric, value, task="qa"):
    scores = [{"task": task, "metric": metric, "value": value, "completed": 200}]
    return {"kind": "evaluation", "version": 1, "scores": scores}


@pytest.mark.parametrize(
    ("glob", "name"),
    [
        ("Correctness", "correctness"),
        ("Answer*", "answer  correctness"),
        ("Qualit\xe9", "qualite\u0301"),
        ("Correctness [GEval]", "Correctness [GEval]"),
        ("* [GEval]", "correctness [GEval]"),
        ("Correctness [[]GEval]", "correctness [GEval]"),
        ("top[15]", "Top5"),
        ("acc, test", "acc,test"),
        ("[!a-z]1", "F1"),
    ],
)
def test_a_threshold_holds_in_any_spelling(ws, glob, name):
    policy = threshold(glob, task="QA", min=0.8)
    assert [ws.check(scored(name, v), policy)["verdict"] for v in (0.1, 0.9)] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("glob", "name"),
    [("acc", "acc_norm"), ("top[15]", "top3"), ("Correctness [GEval]", "Correctness")],
)
def test_another_metric_is_left_alone(ws, glob, name):
    assert ws.check(scored(name, 0.1), threshold(glob, min=0.8))["verdict"] == "recorded"


def test_a_good_report_does_not_cover_for_one_that_spells_the_metric_otherwise(ws):
    ws.sign(evidence=[scored("Correctness", 0.9), scored("correctness", 0.1, task="triage")])
    policy = "require = []\n" + threshold("Correctness", min=0.8)
    assert ws.verify(policy=policy).codes == ["evaluation-threshold"]


@pytest.mark.parametrize("name", ["ExactMatch", "passRate", "mAP", "IoU", "nDCG"])
def test_a_percentage_is_seen_in_any_letter_case(ws, name):
    assert codes(ws.check(scored(name, 12), threshold(name, min=0.8))) == ["score-scale-mismatch"]
    assert ws.check(scored(name, 0.9), threshold(name, min=0.8))["verdict"] == "pass"
