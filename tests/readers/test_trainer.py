import json
import math

import pytest

from tests.readers.trackers import FIXTURES, said, scores, threshold

TRAINER = FIXTURES / "trainer"


@pytest.mark.parametrize(
    ("name", "tasks"),
    [
        ("whole/all_results", ["eval", "test"]),
        ("whole/eval_results", ["eval"]),
        ("whole/test_results", ["test"]),
        ("whole/trainer_state", ["eval"]),
        ("best/checkpoint-30/trainer_state", ["eval"]),
        ("several/trainer_state", ["eval_legal", "eval_news"]),
    ],
)
def test_scores_are_read_and_timings_are_not(ws, name, tasks):
    item = ws.check(TRAINER / f"{name}.json")
    assert item["verdict"] == "recorded"
    assert list(scores(item)) == [(task, one) for task in tasks for one in ("accuracy", "loss")]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("whole/train_results", "only training's own numbers"),
        ("untested/all_results", "only training's own numbers"),
        ("untested/trainer_state", "only training's own numbers"),
        ("best/trainer_state", "best weights (step 10) or the last (step 30)"),
    ],
)
def test_no_evaluation_of_the_saved_weights_is_inconclusive(ws, name, why):
    item = ws.check(TRAINER / f"{name}.json")
    assert item["verdict"] == "inconclusive"
    assert why in said(item)


def test_an_evaluation_before_the_last_step_is_of_other_weights(ws):
    state = json.loads((TRAINER / "whole/trainer_state.json").read_text())
    state["log_history"] = [entry for entry in state["log_history"] if entry["step"] < 30]
    item = ws.check(state)
    assert item["verdict"] == "inconclusive"
    assert "at step 20, and training went on to step 30" in said(item)


def test_an_evaluation_after_training_is_of_the_saved_weights(ws):
    state = json.loads((TRAINER / "best/trainer_state.json").read_text())
    state["log_history"].append({"eval_accuracy": 0.5, "step": 30})
    item = ws.check(state)
    assert (item["verdict"], scores(item)) == ("recorded", {("eval", "accuracy"): 0.5})


def test_numbers_saved_as_text_give_the_same_record(ws):
    path = TRAINER / "whole/eval_results.json"
    as_text = json.loads(path.read_text(), parse_float=str, parse_int=str)
    assert ws.check(as_text)["canonical_sha256"] == ws.check(path)["canonical_sha256"]


def test_thresholds_apply_to_each_data_set(ws):
    state = TRAINER / "several/trainer_state.json"
    assert ws.check(state, threshold("accuracy", min=0.9))["verdict"] == "fail"
    assert ws.check(state, threshold("accuracy", task="eval_news", min=0.9))["verdict"] == "pass"


def test_the_count_is_kept_and_a_diverged_loss_is_no_score(ws):
    results = json.loads((TRAINER / "whole/eval_results.json").read_text())
    item = ws.check({**results, "eval_loss": math.nan}, threshold("loss", max=1))
    assert item["verdict"] == "inconclusive"
    assert {score["total"] for score in item["facts"]["scores"]} == {16}


def test_numbers_saved_as_text_are_the_same_scores(ws):
    results = json.loads((TRAINER / "whole/eval_results.json").read_text())
    as_text = {key: str(value) for key, value in results.items()}
    assert ws.check(as_text)["facts"] == ws.check(results)["facts"]


@pytest.mark.parametrize("own", [{"eval_accuracy": 0.9}, {"epoch": 3, "eval_loss": 0.2}])
def test_a_script_s_own_numbers_are_not_taken_for_trainer_s(ws, own):
    assert ws.check(ws.write("metrics.json", own))["producer"] == "plain-results"
