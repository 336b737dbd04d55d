"""Slips that an ordinary team makes with its results, none of which may pass."""

import pytest

import attest
from attest.core.measure.metric import Metric
from attest.readers.detect import read_record
from tests.readers.builders import judge, messages, refusal
from tests.support import codes, package

GAP = '[[evaluation.thresholds]]\nmetric = "accuracy"\nmin = 0.85\nmax_group_gap = 0.1\n'


def table(overall, everyone="", **groups):
    rows = [f"c,accuracy,{name},{value},{n}" for name, (value, n) in groups.items()]
    return "\n".join(
        ["task,metric,group,value,total", f"c,accuracy,{everyone},{overall},2000", *rows]
    )


def run(**metrics):
    return {"mlflow_run": {"status": "FINISHED", "metrics": metrics}}


def test_init_takes_a_direction_only_from_a_name_that_leaves_no_doubt():
    names = ("accuracy", "rmse", "refusal_rate", "score")
    assert [Metric.named(name).higher_is_better for name in names] == [True, False, None, None]


def test_samples_in_no_group_are_held_to_the_gap_by_what_the_overall_score_implies(ws):
    listed = {"north": (0.93, 900), "east": (0.93, 840)}
    hidden = judge(ws, table(0.9, **listed), GAP)
    assert codes(hidden) == ["evaluation-group-unlisted"] and "about 0.7" in messages(hidden)
    assert judge(ws, table(0.93, **listed), GAP)["verdict"] == "pass"
    rounded = table(0.93, north=(0.93, 1000), east=(0.94, 990))
    assert judge(ws, rounded, GAP)["verdict"] == "pass"


def test_a_gap_in_points_is_not_held_against_shares(ws):
    scores = table(0.9, north=(0.93, 1740), south=(0.68, 260))
    assert codes(judge(ws, scores, GAP.replace("0.1", "10"))) == ["score-scale-mismatch"]


def test_a_pivot_tables_grand_total_is_the_overall_score(ws):
    scores = table(0.9, "Grand Total", north=(0.9, 1000), south=(0.9, 1000))
    assert judge(ws, scores, GAP)["verdict"] == "pass"


def test_the_training_split_is_no_score(ws):
    train = "task,metric,value,split\nc,accuracy,0.99,Train\n"
    assert judge(ws, train, GAP)["verdict"] == "inconclusive"
    assert judge(ws, train + "c,accuracy,0.55,test\n", GAP)["verdict"] == "fail"
    both = read_record(ws.write("r.json", run(accuracy=0.99, val_accuracy=0.55)))
    assert [score.metric for score in both.scores] == ["val_accuracy"]


def test_a_group_with_no_count_is_a_group_like_the_others(ws):
    logged = run(accuracy=0.9, accuracy_north=0.95, n_north=900, accuracy_south=0.56)
    assert codes(judge(ws, logged, GAP)) == ["evaluation-few-samples", "evaluation-group-gap"]


def test_a_table_of_another_shape_is_told_the_columns(ws):
    assert "task, metric and value" in refusal(ws, "region,share\neast,0.9\nsouth,0.5\n")


def test_a_frames_one_column_takes_the_metrics_name(ws):
    frame = package("pandas").DataFrame({"mean": [0.9, 0.6], "count": [9, 5]}, index=["a", "b"])
    saved = attest.save_scores(ws.root / "s.json", frame, task="c", metric="accuracy")
    assert [(s.metric, s.total) for s in read_record(saved).scores] == [
        ("accuracy", 9),
        ("accuracy", 5),
    ]
    with pytest.raises(attest.InputError, match="2 columns of scores"):
        attest.save_scores(saved, frame.assign(std=0.1), task="c", metric="accuracy")


def test_a_classification_report_is_the_same_as_a_frame(ws):
    report = {"yes": {"recall": 0.5, "support": 4.0}, "accuracy": 0.75}
    saved = [
        {*read_record(attest.save_scores(ws.root / "s.json", form, task="c")).scores}
        for form in (report, package("pandas").DataFrame(report).T)
    ]
    assert saved[0] == saved[1] and len(saved[0]) == 2
