"""Numbers in JSON or YAML, wide tables and workbooks, and the files that only look like them."""

import json
import sys

import pytest
import yaml

import attest
from attest.operations.assembling import Description
from attest.operations.init_survey import survey_model
from attest.readers.detect import find_record, read_file, read_record
from tests.readers import builders
from tests.readers.trackers import FIXTURES, threshold
from tests.support import cli, package

PLAIN = FIXTURES / "plain"
MODELS = "Model,accuracy,n\nforest,0.823,500\nlinear,0.728,500\n"


def found(path, *aliases):
    return {s.name: (s.value, s.total) for s in read_record(path, aliases).scores}


def read(ws, name, content, *aliases):
    return found(ws.write(name, content), *aliases)


def refused(ws, name, content):
    with pytest.raises(attest.InputError) as error:
        read_record(ws.write(name, content))
    return str(error.value)


SAME = {
    "flat.json": {"accuracy": 0.85, "f1": 0.5, "n": 200},
    "text.json": {"accuracy": "85%", "f1": "0.5", "num_samples": "200"},
    "wrapped.json": {"metrics": {"accuracy": 0.85, "f1": 0.5, "test_size": 200}, "lr": 0.1},
    "values.json": {"accuracy": {"value": 0.85, "n": 200}, "f1": {"mean": 0.5, "n": 200}},
    "list.json": [{"accuracy": 0.85, "f1": 0.5, "support": 200}],
    "long.json": [
        {"metric": m, "value": v, "n": 200} for m, v in (("accuracy", 0.85), ("f1", 0.5))
    ],
    "flat.yaml": "# Run 7\naccuracy: 85e-2\nf1: .5\nn: 200\n",
    "metrics.txt": "accuracy: 85%\nf1: 0.5\nn: 200\n",
    "wide.csv": "accuracy,f1,n\n0.85,0.5,200\n",
    "index.csv": ",accuracy,f1,n\n0,0.85,0.5,200\n",
    "german.csv": "Accuracy report, Q3\n\naccuracy (%);f1;n\n85;0,5;200\n",
    "pairs.csv": "Metric,Value\naccuracy,0.85\nf1,0.5\nn,200\nsolver,lbfgs\n",
    "series.csv": ",0\naccuracy,0.85\nf1,0.5\nn,200\n",
    "log.csv": "epoch,accuracy,f1,n\n0,0.99,0.9,200\n2,0.85,,200\n1,0.7,0.5,200\n",
}


@pytest.mark.parametrize("name", SAME)
def test_plain_numbers_are_scores_of_a_task_named_for_the_file(ws, name):
    task = name.partition(".")[0]
    expected = {f"{task} accuracy": (0.85, 200), f"{task} f1": (0.5, 200)}
    assert read(ws, name, SAME[name]) == expected


def test_plain_numbers_pass_and_fail_a_threshold(ws):
    path = ws.write("metrics.json", {"accuracy": 0.8512, "n": 2500})
    assert ws.check(path, threshold("accuracy", min=0.8))["verdict"] == "pass"
    assert ws.check(path, threshold("accuracy", min=0.9))["verdict"] == "fail"


def test_a_classification_report_is_the_same_in_each_form(ws):
    metrics, pd = package("sklearn.metrics"), package("pandas")
    truth, guess = ["train"] * 30 + ["bus"] * 10, ["train"] * 25 + ["bus"] * 15
    report = metrics.classification_report(truth, guess, output_dict=True)
    scores = read(ws, "r.json", report)
    assert scores["r accuracy"] == (0.875, 40) and len(scores) == 13
    assert scores["r recall [class=train]"] == (25 / 30, 30)
    assert scores["r f1-score (macro avg)"] == (report["macro avg"]["f1-score"], 40)
    assert read(ws, "r.yaml", yaml.safe_dump(report)) == scores
    assert read(ws, "r.csv", pd.DataFrame(report).T.to_csv()) == scores
    assert read(ws, "r.csv", pd.DataFrame(report).to_csv()) == scores


def test_a_tracker_s_summary_of_a_trainer_run_holds_its_evaluation(ws):
    summary = {
        "train_runtime": 556.3,
        "train_samples_per_second": 34.5,
        "train/loss": 1.3,
        "eval/accuracy": 0.58,
        "eval/loss": 2.4,
        "eval/runtime": 14.2,
        "_step": 18,
        "_wandb": {"runtime": 597},
    }
    assert read(ws, "w.json", summary) == {
        "w accuracy (eval)": (0.58, None),
        "w loss (eval)": (2.4, None),
    }


@pytest.mark.parametrize(
    "content",
    [
        {"train": {"accuracy": 0.99, "n": 800}, "test": {"accuracy": 0.6, "n": 200}},
        {"accuracy": {"train": 0.99, "test": 0.6}, "n_train": 800, "n_test": 200, "n": 1000},
        "split,accuracy,n\ntrain,0.99,800\ntest,0.6,200\n",
        "metric,Train,Test\naccuracy,0.99,0.6\nn,800,200\n",
    ],
)
def test_training_data_is_set_aside(ws, content):
    assert read(ws, "r", content) == {"r accuracy (test)": (0.6, 200)}


@pytest.mark.parametrize(
    "content",
    [
        {"train_accuracy": 0.99},
        {"split": "train", "accuracy": 0.99},
        {"status": "FAILED", "accuracy": 0.99},
        {"error": "CUDA out of memory", "accuracy": 0.99},
        {"a": {"accuracy": 0.99}, "b": {"error": "timed out"}},
        [{"task": "a", "accuracy": 0.99}, {"task": "b", "status": "crashed"}],
        "epoch,accuracy,loss\n0,0.9,0.3\n1,0.99,0.1\n",
        "question,faithfulness\na,1.0\nb,\n",
    ],
)
def test_what_is_no_whole_evaluation_is_inconclusive(ws, content):
    assert ws.check(ws.write("r", content))["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "content",
    [
        MODELS,
        "task,metric,value,n,model\nr,accuracy,0.823,500,forest\nr,accuracy,0.728,500,linear\n",
        "metric,forest,linear\naccuracy,0.823,0.728\nn,500,500\n",
        {"forest": {"accuracy": 0.823}, "linear": {"accuracy": 0.728}, "n_test": 500},
        [{"name": m, "accuracy": v, "n": 500} for m, v in (("forest", 0.823), ("linear", 0.728))],
    ],
)
def test_several_models_need_a_name(ws, content):
    assert "--model-name" in refused(ws, "r", content)
    assert read(ws, "r", content, "Linear") == {"r accuracy": (0.728, 500)}
    assert read_record(ws.root / "r", ["linear"]).model == "linear"
    with pytest.raises(attest.InputError, match="several models"):
        read_record(ws.root / "r", ["forest", "linear"])


def test_rows_are_groups_or_tasks(ws):
    assert read(ws, "r.csv", "region,accuracy,note\nall,0.9,a\nsouth,0.5,b\n") == {
        "r accuracy": (0.9, None),
        "r accuracy [region=south]": (0.5, None),
    }
    assert read(ws, "r.csv", '```\naccuracy,n\n0.9,"1,200"\n```') == {"r accuracy": (0.9, 1200)}
    assert read(ws, "r.json", {"accuracy_by_sex": {"f": 0.5}}) == {
        "r accuracy [sex=f]": (0.5, None)
    }
    subjects = {"law": {"acc": 0.9}, "world_history": {"acc": 0.1}}
    assert list(read(ws, "r.json", subjects)) == ["law acc", "world_history acc"]
    tasks = ws.write("r.json", {"mmlu": {"acc": 0.913}, "arc": {"acc": 0.513}, "n": 9000})
    assert found(tasks) == {"arc acc": (0.513, None), "mmlu acc": (0.913, None)}
    assert ws.check(tasks, threshold("acc", min=0.8))["verdict"] == "fail"


@pytest.mark.parametrize("lost", [None, "skipped", [0.1, 0.2]])
def test_a_task_with_no_number_is_not_left_out(ws, lost):
    content = {"a": {"accuracy": 0.9}, "b": {"accuracy": lost}, "f1_average": "macro", "error": []}
    assert read(ws, "r.json", content) == {"a accuracy": (0.9, None), "b accuracy": (None, None)}
    assert not read_record(ws.root / "r.json").problems


def test_init_mentions_plain_results_and_takes_those_that_are_named(ws):
    path = ws.write("metrics.json", {"accuracy": 0.9})
    near = survey_model(ws.model, Description.read(None), [ws.root], None, None)
    assert not near.reports and "--evidence" in near.left_out[path]
    assert [
        report.path
        for report in survey_model(ws.model, Description.read(None), [path], None, None).reports
    ] == [path]


def test_a_row_for_each_sample_gives_means_with_their_count(ws):
    rows = 'question,faithfulness,passed\n"a,\nb",1.0,True\nc,0.5,False\nc,0.5,False\nmean,0.7,\n'
    path = ws.write("r.csv", rows)
    assert found(path) == {"r faithfulness": (0.75, 2), "r passed": (0.5, 2)}
    assert read_file(path, (), "named").rows.label == "2 rows read, 2 set aside"


def test_names_of_one_s_own_are_read_from_a_file_that_says_it_holds_results(ws):
    assert "`_results`" in refused(ws, "a.json", {"genauigkeit": 0.9})
    assert read(ws, "a_results.json", {"genauigkeit": 0.9}) == {
        "a_results genauigkeit": (0.9, None)
    }


def without(report, *keys):
    return {key: value for key, value in report.items() if key not in keys}


NO_RESULTS = {
    "a.json": {"learning_rate": 0.001, "batch_size": 32, "dropout": 0.1, "precision": 16},
    "b.json": {"min_accuracy": 0.9, "target_f1": 0.8, "loss_weight": 0.5},
    "c.yaml": "quality_gate:\n  accuracy: 0.9\nthresholds:\n  f1: 0.8\n",
    "d.yaml": "epochs: 100\nbatch: 16\niou: 0.7\nconf: 0.25\n",
    "e.json": {"accuracy": 10640, "the": 262, "of": 286, "a": 64, "to": 284},
    "f.csv": "id,age,income,label\n1,40,5.5,0\n2,50,6.5,1\n",
    "eval_config.json": {"accuracy": 0.9},
    "results.json": without(
        builders.lm_eval(), "versions", "n-shot", "n-samples", "lm_eval_version"
    ),
    "scores.json": {"kind": "evaluation", "scores": [{"metric": "accuracy", "value": 0.9}]},
    "eval.json": without(builders.inspect(1.0), "eval"),
}


@pytest.mark.parametrize("name", NO_RESULTS)
def test_settings_data_and_damaged_reports_are_no_scores(ws, name):
    assert "unknown format" in refused(ws, name, NO_RESULTS[name])
    assert find_record(ws.root / name, (), "written") is None


REFUSED = {
    "line 3: accuracy is '0.8 ± 0.1'": ("r.csv", "task,accuracy\na,0.9\nb,0.8 ± 0.1\n"),
    "line 2: it has more cells": ("r.csv", "model,error_rate,accuracy\na,0,62,0.4\n"),
    "line 3: it gives r accuracy again": ("r.csv", "accuracy,f1\n0.9,0.9\n0.1,0.9\n"),
    "line 2: an open quote": ("r.csv", 'task,accuracy,note\na,0.9,"see\nb,0.1,\n'),
    "Give a table of scores a header": ("r.csv", "accuracy,0.9\nf1,0.8\n"),
    "line 3: model is blank": ("r.csv", "model,accuracy\na,0.9\n,0.1\n"),
    "the column accuracy twice": ("r.csv", "accuracy,accuracy\n0.9,0.1\n"),
    "accuracy is '0,62'": ("r.json", {"accuracy": "0,62", "f1": 0.9}),
    "gives r accuracy again": ("r.json", {"accuracy": 0.9, "metrics": {"accuracy": 0.1}}),
    "duplicate key 'accuracy' at line 2": ("r.yaml", "accuracy: 0.1\naccuracy: 0.9\n"),
    "line 1: it holds an object": ("r.yaml", "f1: !!python/name:builtins.float ''\n"),
    "not valid YAML": ("r.yaml", "accuracy: [0.9\n"),
    "100 levels": ("r.yaml", "accuracy: &a [*a]\n"),
    "not a readable workbook": ("r.xlsx", (PLAIN / "wide.xlsx").read_bytes()[:3000]),
    "5,000,000 cells": ("r.xlsx", (PLAIN / "far-cell.xlsx").read_bytes()),
    "a share or a percentage": ("r.xlsx", (PLAIN / "per-cent.xlsx").read_bytes()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_ambiguous_file_is_refused_with_its_place(ws, message):
    assert message in refused(ws, *REFUSED[message])


def test_a_workbook_gives_the_record_of_the_same_table_in_csv(ws):
    text = "task,metric,group,value,n\ncredit,accuracy,,0.85,1200\ncredit,accuracy,sex=f,0.655,200"
    assert read_record(PLAIN / "long.xlsx") == read_record(ws.write("t.csv", text))
    assert found(PLAIN / "wide.xlsx", "forest") == {
        "wide Accuracy (test)": (0.823, 500),
        "wide F1 (test)": (0.819, 500),
    }


def test_a_folder_s_plain_results_are_mentioned_and_its_lock_files_passed_over(ws):
    ws.write("out/metrics.json", {"accuracy": 0.9})
    alone = cli("check", ws.root / "out")
    assert alone.code == 2 and "Name the file itself" in alone.err
    ws.write("out/long.xlsx", (PLAIN / "long.xlsx").read_bytes())
    ws.write("out/~$long.xlsx", b"\x05owner" + b" " * 159)
    result = cli("check", ws.root / "out", "--json").json
    assert [item["file"] for item in result["evidence"]] == ["long.xlsx"]
    assert "plain-results-not-named" in result["note_codes"]


def test_plain_results_that_a_run_wrote_are_tied_and_its_settings_are_not(ws):
    files = {"compared.csv": MODELS, "args.json": '{"lr": 0.1}', "p.csv": "id,score\n1,0.9\n2,0.1"}
    script = (
        "import json, pathlib, sys; model, out = map(pathlib.Path, sys.argv[1:3]);"
        "[path.read_bytes() for path in model.rglob('*') if path.is_file()];"
        "[(out / name).write_text(text) for name, text in json.loads(sys.argv[3]).items()]"
    )
    out = ws.root / "run"
    command = (sys.executable, "-c", script, ws.model, out, json.dumps(files))
    ran = cli("run", ws.model, "--out", out, "--model-name", "forest", "--", *command)
    assert ran.code == 0, ran.text
    ws.sign("--no-reward-training", evidence=[out])
    (item,) = (item for item in ws.verify().json["evidence"] if item["kind"] == "evaluation")
    assert (item["binding"], item["facts"]["scores"][0]["value"]) == ("digest", 0.823)
    assert item["rows"] == {"read": 1, "set_aside": {"other models": 1}}


def test_the_hub_s_results(ws):
    hub = package("huggingface_hub")
    entries = [
        hub.EvalResultEntry("org/quiz", "hard", value, date="2026-05-23", notes=notes)
        for value, notes in ((78.8, None), (81.0, "tools"), (60.5, "tools"))
    ]
    ws.write(".eval_results/q.yaml", yaml.dump(hub.eval_result_entries_to_yaml(entries)))
    item = ws.check(ws.root / ".eval_results")
    assert item["created"].startswith("2026-05-23")
    assert found(ws.root / ".eval_results/q.yaml") == {
        "org/quiz/hard score": (78.8, None),
        "org/quiz/hard score (tools)": (81, None),
        "org/quiz/hard score (tools, entry 2)": (60.5, None),
    }
    assert "not a number" in refused(ws, "q.yaml", "- dataset: {id: a/b}\n  value: good\n")


def test_every_eval_ever(ws):
    def record(score):
        result = {
            "evaluation_name": "Quiz",
            "metric_config": {"metric_name": "wer", "lower_is_better": True, "max_score": 1},
            "score_details": {"score": score, "uncertainty": {"num_samples": 300}},
        }
        about = {"schema_version": "0.3.0", "evaluation_timestamp": "1750000000"}
        return {**about, "model_info": {"id": "org/m"}, "evaluation_results": [result]}

    whole = read_record(ws.write("r.json", record(0.25)))
    (score,) = whole.scores
    assert (whole.model, whole.created.year, whole.problems) == ("org/m", 2025, ())
    assert (score.name, score.value, score.total) == ("Quiz wer", 0.25, 300)
    assert score.higher_is_better is False
    assert ws.check(ws.write("r.json", record(25)))["verdict"] == "inconclusive"


def test_helm(ws):
    stats = ws.write("run/stats.json", (PLAIN / "helm/stats.json").read_bytes())
    assert found(stats) == {
        "helm exact_match (test)": (0.62, 200),
        "helm exact_match (valid)": (0.5, 20),
    }
    for model, verdict in (("org/m", "recorded"), ("simple/model1", "inconclusive")):
        spec = {"name": "mmlu:subject=law,model=x", "adapter_spec": {"model": model}}
        ws.write("run/run_spec.json", spec)
        item = ws.check(ws.root / "run")
        assert (item["model"], item["verdict"]) == (model, verdict)
        assert item["facts"]["scores"][0]["task"] == "mmlu:subject=law"
