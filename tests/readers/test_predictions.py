"""A file of predictions as evidence: how it is read, judged, signed and written."""

import json

import numpy as np
import pandas as pd
import pytest

import attest
from attest.core.common import limits
from attest.core.formats.items import ScoredItem
from attest.core.formats.release import Offer
from attest.readers.detect import read_record
from attest.readers.predictions import items
from tests.support import cli, codes, package, reliability, reward, safetensors, scan


def threshold(metric="accuracy", limit="min = 0.7"):
    return f'[[evaluation.thresholds]]\nmetric = "{metric}"\n{limit}\n'


def frame(wrong=40):
    """200 rows. The first are wrong, and are all women's."""
    label = np.arange(200) % 2
    return pd.DataFrame(
        {
            "id": [f"patient-{row}" for row in range(200)],
            "label": label,
            "prediction": np.where(np.arange(200) < wrong, 1 - label, label),
            "sex": ["f"] * 100 + ["m"] * 100,
        }
    )


def saved(ws, rows=None, name="p.csv"):
    return ws.write(name, (frame() if rows is None else rows).to_csv(index=False))


def values(path):
    return {score.name: score.value for score in read_record(path).scores}


def refusal(*arguments):
    ran = cli("check", *arguments)
    assert ran.code == 2, ran.text
    return " ".join(ran.text.split())


def test_a_threshold_judges_the_rows(ws):
    assert ws.check(saved(ws), threshold())["verdict"] == "pass"
    assert codes(ws.check(saved(ws, frame(80)), threshold())) == ["evaluation-threshold"]


SAVERS = {
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "json": lambda rows, path: rows.to_json(path, orient="records", indent=2),
    "parquet": lambda rows, path: rows.to_parquet(path),
    "tsv": lambda rows, path: rows.to_csv(path, sep="\t", encoding="utf-16"),
    "excel.csv": lambda rows, path: rows.astype({"label": float}).to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n", index=False
    ),
    "quoted.csv": lambda rows, path: rows.astype({"prediction": bool}).to_csv(path, quoting=1),
    "spelt.csv": lambda rows, path: rows.rename(
        columns={"label": "y_true", "prediction": "Predicted Label"}
    ).to_csv(path),
    "shuffled.csv": lambda rows, path: rows.sample(frac=1, random_state=0).to_csv(path),
    "joined.csv": lambda rows, path: path.write_text(
        f"Results\n\n{rows[:50].to_csv()}\n,,,,\n# part two\n{rows[50:].to_csv()},Mean,,0.5,\n"
    ),
    "split.csv": lambda rows, path: pd.concat(
        [frame(0).assign(split="train"), rows.assign(split="test")]
    ).to_csv(path),
}


@pytest.mark.parametrize("form", SAVERS)
def test_the_same_rows_give_the_same_record_however_they_are_saved(ws, form):
    path = ws.write(f"other/p.{form.rpartition('.')[2]}", "")
    SAVERS[form](frame(), path)
    assert read_record(path) == read_record(saved(ws))


def right(rows):
    return rows.label == rows.prediction


LAZY = {
    "repeat an id": lambda rows: pd.concat([rows, *[rows[right(rows)]] * 3]),
    "repeat an input": lambda rows: pd.concat([rows, *[rows[right(rows)]] * 3]).rename(
        columns={"id": "input"}
    ),
    "scored on 120 of 200": lambda rows: rows.assign(prediction=rows.prediction[right(rows)]),
    "on 120 of 200": lambda rows: rows.assign(label=rows.label[right(rows)]),
    "120 of 200": lambda rows: rows[["id"]].assign(correct=right(rows)[right(rows)]),
    "Every label is the same": lambda rows: rows.assign(label=1, prediction=1),
    "Every prediction is the same": lambda rows: rows.assign(label=rows.index < 5, prediction=0),
    "two classes but for 1 row": lambda rows: frame().assign(label=[2, *rows.label[1:]]),
    "marks 80 rows as correct": lambda rows: rows.assign(correct=True),
}


@pytest.mark.parametrize("said", LAZY)
def test_a_lazy_way_to_a_good_score_does_not_pass(ws, said):
    item = ws.check(saved(ws, LAZY[said](frame(80))), threshold())
    assert item["verdict"] == "inconclusive"
    assert said in item["reasons"][0]["message"]


def test_a_few_repeated_inputs_and_ids_shared_by_tasks_get_through(ws):
    rows = frame().assign(input=[f"q{row % 196}" for row in range(200)])
    path = saved(ws, pd.concat([rows.assign(task="a"), rows.assign(task="b")]))
    assert ws.check(path, threshold())["verdict"] == "pass"
    assert "8 rows repeat an input" in attest.check(path).notes[-1]


def test_an_answer_of_neither_class_spares_no_metric(ws):
    rows = frame()
    dodged = rows.assign(prediction=rows.prediction.astype(str).where(right(rows), "none"))
    assert values(saved(ws, dodged, "dodged/p.csv")) == values(saved(ws))


def test_what_is_undefined_is_inconclusive_only_under_a_threshold(ws):
    path = saved(ws, frame().assign(score=[None, *range(199)]))
    assert ws.check(path, threshold())["verdict"] == "pass"
    assert codes(ws.check(path, threshold("auc"))) == ["evaluation-incomplete"]
    assert "a score is blank or no number" in attest.check(path).notes[-1]


def test_a_precision_needs_enough_predicted_positives(ws):
    path = saved(ws, frame().assign(prediction=[0, 1] * 3 + [0] * 194))
    assert codes(ws.check(path, threshold("precision"))) == ["evaluation-few-samples"]


def test_with_no_positive_class_a_threshold_holds_for_both_or_picks_one(ws):
    path = ws.write("p.csv", "label,pred\n" + "ill,ill\nill,well\n" * 20 + "well,well\n" * 400)
    assert ws.check(path, threshold("recall"))["verdict"] == "fail"
    assert ws.check(path, threshold("recall,well"))["verdict"] == "pass"


@pytest.mark.parametrize("metric", ["f1", "f1_macro", "macro_f1", "f1,macro"])
def test_a_macro_average_answers_to_its_usual_names(ws, metric):
    path = ws.write("p.csv", "label,pred\n" + "a,a\nb,b\nc,c\n" * 20 + "a,b\n")
    assert ws.check(path, threshold(metric))["verdict"] == "pass"


def test_a_grader_decides_on_free_text_and_none_of_it_is_recorded(ws):
    rows = [
        {"target": f"secret {n}", "prediction": f"It is secret {n}.", "is_correct": n > 9}
        for n in range(50)
    ]
    path = ws.write("qa.jsonl", "\n".join(map(json.dumps, rows)))
    assert values(path) == {"qa accuracy": 0.8}
    assert "secret" not in read_record(path).model_dump_json()


def test_a_column_of_another_metric_still_gives_its_mean(ws):
    rows = "".join(f"q{n},{n % 4 > 0},0.{n % 2 + 4}\n" for n in range(40))
    path = ws.write("r.csv", f"question,correct,faithfulness\n{rows}")
    found = {score.metric: (score.value, score.recomputed) for score in read_record(path).scores}
    assert found == {"accuracy": (0.75, True), "faithfulness": (0.45, False)}


@pytest.mark.parametrize("text", ["task,correct,total\na,1,1\nb,0,1\n", "id,correct\n1,B\n2,C\n"])
def test_a_count_or_a_quiz_is_no_file_of_predictions(ws, text):
    assert "predictions;" not in cli("check", ws.write("t.csv", text)).text


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("p.csv", "label,prediction\n", "a header and no rows"),
        ("p.csv", "label,prediction\n1,1\n0,0,62\n", "line 3: its cells do not fit"),
        ("p.csv", "label,prediction\n1,1\nprediction,label\n0,1\n", "line 3: its cells do not"),
        ("p.csv", "0,1\nlabel,prediction\n1,1\n", "line 1: it could be a row"),
        ("p.csv", 'label,prediction\n1,"1\n0,0\n', "an open quote"),
        ("p.csv", b"label,prediction\n\xe9,1\n", "not valid text"),
        ("p.csv", "y_true,y_pred,y_hat\n1,1,0\n", "could be its prediction: y_pred, y_hat"),
        ("p.csv", "correct\n1\n0\n0.5\n", "row 3: correct is '0.5'"),
        ("p.csv", "model,correct\na,1\nb,0\n", "several models: a, b"),
        ("p.jsonl", '{"correct": 1}\n{"correct": 0, "correct": 1}\n', "duplicate key"),
        ("p.jsonl", '{"correct": 1}\n{"correct": 0}\n{"corr', "line 3"),
        ("p.jsonl", '{"y": 1, "pred": 1}\n[1, 0]\n', "no JSON object"),
        ("p.parquet", "PAR1 and no more", "not a whole Parquet file"),
    ],
)
def test_a_broken_file_is_refused(ws, name, text, said):
    assert said in refusal(ws.write(name, text))


def test_groups_are_held_to_the_gap(ws):
    policy = ws.write("gap.toml", threshold(limit="max_group_gap = 0.1"))
    (item,) = attest.check(saved(ws), by="Sex", policy=policy).evidence
    assert [reason.code for reason in item.reasons] == ["evaluation-group-gap"]
    assert attest.check(saved(ws, frame(4)), by="sex", policy=policy).passed


def test_blanking_the_group_of_wrong_rows_hides_no_gap(ws):
    rows, policy = frame(), ws.write("gap.toml", threshold(limit="max_group_gap = 0.1"))
    assert not attest.check(
        saved(ws, rows.assign(sex=rows.sex[right(rows)])), by="sex", policy=policy
    ).passed
    assert attest.check(
        saved(ws, frame(0).assign(sex=rows.sex[2:])), by="sex", policy=policy
    ).passed


@pytest.mark.parametrize(
    ("by", "said"),
    [("id", "would publish its rows"), ("name", "200 values of name"), ("age", "no column 'age'")],
)
def test_a_column_that_cannot_give_groups_is_refused(ws, by, said):
    assert said in refusal(saved(ws, frame().assign(name=frame().id)), "--by", by)


@pytest.mark.parametrize(
    "limit", ["PREDICTION_ROWS", "PREDICTION_CELLS", "GROUP_NAMES", "GROUPS", "GROUP_COMBINATIONS"]
)
def test_a_file_past_a_limit_is_refused(ws, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert "over the limit of 1" in refusal(saved(ws), "--by", "sex")


def test_by_needs_predictions_among_the_evidence(ws):
    other = ws.evidence(reward())
    assert "No file of predictions" in refusal(other, "--by", "sex")
    assert cli("check", other, saved(ws), "--by", "sex").code == 0


def evaluations(ran):
    return [item for item in ran.json["evidence"] if item["kind"] == "evaluation"]


def groups(item):
    return {score.get("group") for score in item["facts"]["scores"]}


def test_named_columns_are_signed_once_and_the_rows_stay_private(ws):
    path = saved(ws, frame().rename(columns={"label": "outcome", "prediction": "guess"}))
    assert "label and prediction" in refusal(path)
    entry = '[[evidence]]\npath = "p.csv"\ncolumns = { label = "outcome", prediction = "guess" }\n'
    ws.sign("--release", ws.write("attest.toml", entry), "--by", "sex", evidence=[path])
    (item,) = evaluations(ws.verify())
    assert groups(item) == {None, "sex=f", "sex=m"}
    shipped = [file.read_bytes() for file in ws.passport.rglob("*") if file.is_file()]
    assert shipped and not any(b"patient-" in data for data in shipped)


@pytest.mark.parametrize(
    ("columns", "said"),
    [('lable = "sex"', "unknown key 'lable'"), ('id = "nr"', "no column 'nr'")],
)
def test_a_wrong_name_under_columns_is_refused(ws, columns, said):
    saved(ws)
    release = ws.write("attest.toml", f'[[evidence]]\npath = "p.csv"\ncolumns = {{ {columns} }}\n')
    assert said in ws.sign("--release", release, expect=2).text


def test_a_run_ties_the_file_though_groups_are_asked_for_later(ws):
    with attest.run(ws.model, out=ws.root / "out", loaded_elsewhere=True) as ran:
        attest.save_predictions(
            ran.out / "p.csv", frame().label, frame().prediction, groups=frame().sex
        )
    ws.sign("--by", "sex", evidence=[ran.out, reward(), reliability(), scan()])
    verified = ws.verify(policy=threshold())
    (item,) = evaluations(verified)
    assert (verified.code, item["binding"], len(groups(item))) == (0, "digest", 3)


def test_an_endorsement_takes_groups(ws):
    ws.sign()
    ws.endorse("--evidence", saved(ws), "--by", "sex")
    assert len(groups(*evaluations(ws.verify()))) == 3


@pytest.mark.parametrize(("false_alarms", "expected"), [(5, []), (60, ["baseline-regression"])])
def test_a_baseline_compares_precisions_whose_denominators_differ(ws, false_alarms, expected):
    def sign(count):
        text = "label,prediction\n" + "1,1\n" * 100 + "0,1\n" * count + "0,0\n" * (100 - count)
        ws.sign(evidence=[ws.write("p.csv", text), reward(), reliability(), scan()])

    sign(10)
    baseline = ws.passport.rename(ws.root / "baseline")
    ws.write("model/model.safetensors", safetensors(bytes(64)))
    sign(false_alarms)
    ran = ws.verify("--baseline", baseline, policy=threshold("precision", "max_regression = 0.05"))
    assert codes(*evaluations(ran)) == expected
    assert ran.code == bool(expected)


def test_items_are_streamed_as_the_file_has_them(ws):
    text = "label,pred,split,input\n1,1,train,a\n1,True,test,b\n0,,test,c\n,1,test,d\n"
    assert list(items(ws.write("p.csv", text), Offer())) == [
        ScoredItem("p", "2", True, "1", "True", "b"),
        ScoredItem("p", "3", False, "0", "", "c"),
        ScoredItem("p", "4", None, "", "1", "d"),
    ]
    (item,) = items(ws.write("r.csv", "task,id,label,pred\nage,x,1.5,1.5\n"), Offer())
    assert item == ScoredItem("age", "x", None, "1.5", "1.5")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_arrays_of_each_library_are_saved_alike(ws, suffix):
    rows, path = frame(), ws.root / f"out/p.{suffix}"
    for convert in (list, np.asarray, lambda column: column.astype("Int8"), pd.DataFrame):
        attest.save_predictions(path, convert(rows.label), convert(rows.prediction), id=rows.id)
        assert read_record(path) == read_record(saved(ws))
    attest.save_predictions(path, correct=pd.array([True, None, False]), input=["a\nb", [1], None])
    assert [item.correct for item in items(path, Offer())] == [True, None, False]


def test_tensors_are_saved(ws):
    torch = package("torch")
    logits = torch.tensor([[2.0, 0], [0, 1], [1, 3]], requires_grad=True).bfloat16()
    label = list(torch.tensor([0, 1, 0]))
    path = attest.save_predictions(ws.root / "p.csv", label, logits.argmax(1), score=logits)
    assert (values(path)["p accuracy"], values(path)["p roc_auc"]) == (2 / 3, 0.5)


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("p.txt", {"correct": [1]}, "names no format"),
        ("p.csv", {"label": [1]}, "nothing to score"),
        ("p.csv", {"label": [1, 0], "prediction": [1]}, "label has 2, prediction has 1"),
        ("p.csv", {"label": [1], "prediction": [[0.1, 0.9]]}, "argmax"),
        ("p.csv", {"correct": "10"}, "not a list"),
        ("p.csv", {"correct": [1], "groups": ["f"]}, "no name"),
        ("p.csv", {"correct": [1], "groups": {"label": ["f"]}}, "named label"),
        ("p.csv", {"label": ["a"], "prediction": ["a"], "score": [[1, 0]]}, "each of 1 classes"),
        ("data.csv", {"correct": [1]}, "never replaced"),
    ],
)
def test_arrays_that_make_no_file_are_refused(ws, name, arguments, said):
    ws.write("data.csv", "age,label\n30,1\n")
    with pytest.raises(attest.InputError, match=said):
        attest.save_predictions(ws.root / name, **arguments)


@pytest.mark.parametrize("columns", ["name,label", "email,group", "patient,site"])
def test_scores_of_people_with_no_prediction_are_averaged_and_name_nobody(ws, columns):
    rows = "".join(f"Person {n},{n % 2},{n / 200}\n" for n in range(200))
    ran = cli("check", ws.write("roc.csv", f"{columns},score\n{rows}"), "--json")
    assert ran.code == 0 and "Person" not in ran.text


@pytest.mark.parametrize("column", ["split", "dataset"])
@pytest.mark.parametrize("name", ["train_set", "Training Set", "trainset", "train[:80%]"])
def test_training_rows_are_not_pooled_under_another_name(ws, column, name):
    rows = pd.concat(
        [frame(0).assign(**{column: name}), frame().assign(**{column: "post-training"})]
    )
    rows.to_csv(path := ws.write("other/p.csv", ""), index=False)
    assert read_record(path) == read_record(saved(ws))
