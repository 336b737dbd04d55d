"""Ways in which a score could escape its threshold: by its unit, name, shape or count."""

import pytest

import attest
from attest.readers.detect import read_record
from tests.readers.trackers import threshold

PASS, FAIL, UNSURE = "pass", "fail", "inconclusive"
LONG = "task,metric,value,total\n"


def verdict(ws, content, metric, **limits):
    path = ws.write("results.csv" if isinstance(content, str) else "results.json", content)
    return ws.check(path, threshold(metric, **limits).replace("min_samples = 1", ""))["verdict"]


def scores(ws, content):
    path = ws.write("results.csv" if isinstance(content, str) else "results.json", content)
    return {score.name: (score.value, score.samples) for score in read_record(path).scores}


@pytest.mark.parametrize(
    ("content", "metric", "limits", "expected"),
    [
        ("MAPE (%),n\n25.3,500\n", "mape", {"max": 10}, FAIL),
        ("MAPE,n\n125.3%,500\n", "mape", {"max": 10}, FAIL),
        ("MAPE,n\n5.3%,500\n", "mape", {"max": 10}, PASS),
        ("MAPE,n\n5.3%,500\n", "mape", {"max": 0.1}, PASS),
        ("WER (%),n\n25.3,500\n", "wer", {"max": 1}, FAIL),
        ("WER (%),n\n25.3,500\n", "wer", {"max": 10, "scale": [0, 100]}, FAIL),
        ("WER (%),n\n0.7,500\n", "wer", {"max": 0.5, "scale": [0, 100]}, FAIL),
        ("WER (%),n\n5.3,500\n", "wer", {"max": 10, "scale": [0, 100]}, PASS),
        ("WER (%),n\n5.3,500\n", "wer", {"max": 10, "max_regression": 2}, UNSURE),
        ("Accuracy (%),n\n91.3,1000\n", "accuracy", {"min": 80}, PASS),
        ("Accuracy (%),n\n71.3,1000\n", "accuracy", {"min": 80}, FAIL),
        ("Accuracy (%),n\n71.3,1000\n", "accuracy", {"min": 0.8}, FAIL),
        ({"wer": "25.3%", "n": 500}, "wer", {"max": 10}, FAIL),
        ({"wer": 0.253, "n": 500}, "wer", {"max": 10}, UNSURE),
        ({"wer": 0.253, "n": 500}, "wer", {"max": 10, "scale": [0, 100]}, PASS),
        ({"mae": 0.253, "n": 500}, "mae", {"max": 10}, PASS),
        (LONG + "t,wer,25.3%,500\n", "wer", {"max": 10, "scale": [0, 100]}, FAIL),
        (LONG + "t,acc,91.3%,500\n", "acc", {"min": 80}, UNSURE),
        (LONG + "t,acc,91.3%,500\n", "acc", {"max": 30, "scale": [0, 100]}, UNSURE),
    ],
)
def test_a_percentage_is_compared_on_the_scale_of_its_limit(ws, content, metric, limits, expected):
    assert verdict(ws, content, metric, **limits) == expected


@pytest.mark.parametrize("cell", ["a | Metric | Score | total | n |", '"a\nMetric,Score,n,n\nb"'])
def test_a_table_inside_a_cell_is_text(ws, cell):
    content = f"question,response,faithfulness\nq1,yes,1\nq2,{cell},0.5\nq3,no,0.9\n"
    assert scores(ws, content) == {"results faithfulness": (0.8, 3)}


HELD = ["Accuracy (%)", "final_test_accuracy", "Acc (test)", "accuracy.1", "Top-1 Acc [ext]"]
OTHERS = ["accuracy_drop", "top5_accuracy", "balanced_accuracy", "Accuracy (top-5)", "Acc (train)"]


@pytest.mark.parametrize("name", HELD + OTHERS)
def test_a_threshold_holds_its_metric_however_it_is_qualified(ws, name):
    content = f"{LONG}a,accuracy,0.913,500\nb,{name},0.513,500\n"
    assert verdict(ws, content, "accuracy", min=0.8) == (FAIL if name in HELD else PASS)


@pytest.mark.parametrize(
    ("given", "expected"),
    [({"max": 0.5}, UNSURE), ([0.5, 0.6], UNSURE), ({"mean": 0.9, "min": 0.5, "std": 0.1}, PASS)],
)
def test_a_metric_with_no_single_value_is_not_left_out(ws, given, expected):
    content = {"val_acc": given, "test_acc": 0.913, "n": 500}
    assert verdict(ws, content, "accuracy", min=0.8) == expected


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"config": {"num_samples": 12}}, UNSURE),
        ({"config": {"num_samples": 12}, "n": 500}, PASS),
        ({"config": {"test_size": 0.2, "batch_size": 8}}, PASS),
        ({"evaluated": 5, "dataset_size": 1000}, UNSURE),
        ({"n": 100, "n_failed": 95}, UNSURE),
        ({"n": 100, "n_failed": 0}, PASS),
        ({"n": 10_000, "n_failed": 629}, PASS),
    ],
)
def test_any_count_of_the_samples_is_heeded(ws, beside, expected):
    assert verdict(ws, {"accuracy": 0.9371, **beside}, "accuracy", min=0.8) == expected


def test_an_index_makes_no_new_sample_of_a_repeated_question(ws):
    rows = "".join(f"{n},q{n % 4},1\n" for n in range(40))
    assert scores(ws, ",question,pass\n" + rows) == {"results pass": (1, 4)}
    assert scores(ws, ",prediction,pass\n" + rows) == {"results pass": (1, 40)}


@pytest.mark.parametrize(
    ("values", "last", "count"),
    [
        ((0.9, 0.9), ",0.9", 2),
        ((0.9, 0.9), "Moyenne,0.9", 2),
        ((0.8, 1), "all 2,0.9", 2),
        ((0.9, 0.9), "q2,0.9", 3),
        ((0.8, 1), "Why,0.5", 3),
    ],
)
def test_a_row_of_means_is_no_sample(ws, values, last, count):
    content = "question,faithfulness\nq0,{}\nq1,{}\n{}\n".format(*values, last)
    assert scores(ws, content)["results faithfulness"][1] == count


def test_results_that_are_saved_by_column_are_rows(ws):
    frame = {"dataset": {"0": "a", "1": "b"}, "accuracy": {"0": 0.9, "1": 0.5}}
    assert scores(ws, frame) == {"a accuracy": (0.9, None), "b accuracy": (0.5, None)}
    folds = scores(ws, {"test_accuracy": [0.9, 0.5], "fit_time": [1, 1]})
    assert folds["results test_accuracy (fold 2)"] == (0.5, None)
    assert "results f1 [1]" in scores(ws, {"f1": {"0": 0.9, "1": 0.5}})


def test_the_remedy_for_two_rows_of_headings_keeps_every_score(ws):
    with pytest.raises(attest.InputError) as error:
        scores(ws, ",accuracy,accuracy\ndataset,d1,d2\nmodel,,\nA,0.913,0.513\n")
    assert 'f"{a} ({b})"' in error.value.reasons[0].remedy
    joined = "model,accuracy (d1),accuracy (d2)\nA,0.9137,0.513\n"
    assert verdict(ws, joined, "accuracy", min=0.8) == FAIL
    joined = "model,accuracy (mean),accuracy (std)\nA,0.9137,0.02\n"
    assert verdict(ws, joined, "accuracy", min=0.8) == PASS


def test_the_title_of_a_second_table_is_no_model(ws):
    content = "model,accuracy,n\nA,0.9,500\n,,\nExternal set,,\nmodel,Acc (ext),n\nA,0.5,500\n"
    assert scores(ws, content) == {"results accuracy": (0.9, 500), "results Acc (ext)": (0.5, 500)}


def test_check_names_a_threshold_that_matched_nothing(ws):
    path = ws.write("results.json", {"accurcy": 0.5, "f1": 0.913, "n": 500})
    rules = threshold("f1", min=0.8)
    assert not attest.check(path, policy=ws.write("one.toml", rules)).notes
    both = ws.write("two.toml", rules + threshold("accuracy", min=0.8))
    result = attest.check(path, policy=both)
    assert result.passed and result.note_codes == ("threshold-not-checked",)
    assert "metric 'accuracy'" in result.notes[0] and "are 'accurcy'" in result.notes[0]
