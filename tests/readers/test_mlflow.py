import json
import math
import re
import shutil
import socket
import sys
import threading
import time

import pytest

import attest
from attest.readers.logged_names import metric_and_group
from tests.readers.trackers import FIXTURES, said, scores, threshold
from tests.support import cli, codes, package

MLRUNS = FIXTURES / "mlflow" / "mlruns"
REQUIRED = 'require = ["evaluation"]\n'
ABSENT = "0" * 32


def run(name, store=MLRUNS):
    (found,) = [tag for tag in store.glob("*/*/tags/mlflow.runName") if tag.read_text() == name]
    return found.parent.parent


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(MLRUNS, tmp_path / "mlruns")


def test_a_model_with_one_group_far_behind_is_denied(ws):
    overall = REQUIRED + threshold("accuracy", min=0.9)
    ws.sign(evidence=[run("groups")])
    assert ws.verify(policy=overall).code == 0
    denied = ws.verify(policy=overall + "max_group_gap = 0.1\n")
    assert denied.code == 1
    assert "age=young" in denied.out


def test_scores_have_their_group_count_and_data_set(ws):
    found = ws.check(run("groups"))["facts"]["scores"]
    counts = {score.get("group"): score["total"] for score in found}
    assert counts.keys() == {None, "age=young", "age=older"}
    assert counts[None] == counts["age=young"] + counts["age=older"] == 2000
    assert {(s["metric"], s["dataset"].split()[0]) for s in found} == {("accuracy", "applicants")}


def test_the_last_value_is_that_of_the_last_step(ws):
    item = ws.check(run("steps"), threshold("val/auc", min=0.5))
    assert scores(item) == {("mlflow", "val/auc"): None, ("mlflow", "val/f1"): 0.7}
    assert item["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("empty", "no score"),
        ("training", "only training's own numbers"),
        ("failed", "status is FAILED"),
        ("deleted", "was deleted"),
    ],
)
def test_a_run_that_did_nothing_or_broke_is_inconclusive(ws, name, why):
    item = ws.check(run(name), threshold("*", min=0.1))
    assert codes(item) == ["evaluation-incomplete"]
    assert why in said(item)


def test_a_metric_s_file_stands_for_its_run_and_alone_has_no_status(ws):
    whole = ws.check(run("groups"))
    for name in ("metrics/accuracy", "metrics/accuracy_by_age/young", "meta.yaml"):
        assert ws.check(run("groups") / name) == whole
    alone = ws.check(ws.write("f1", (run("steps") / "metrics/val/f1").read_bytes()))
    assert (alone["verdict"], scores(alone)) == ("inconclusive", {("mlflow", "f1"): 0.7})


@pytest.mark.parametrize("folder", [MLRUNS, MLRUNS / "0"])
def test_each_run_in_a_store_is_evidence(folder):
    ran = cli("check", folder, "--json")
    assert (ran.code, len(ran.json["evidence"])) == (1, 6)
    assert "holds 6 MLflow runs" in ran.out


def test_a_status_in_quotes_is_the_same_status(ws, store):
    meta = run("groups", store) / "meta.yaml"
    meta.write_text(meta.read_text().replace("status: 3", "status: '3'"))
    assert ws.check(meta)["canonical_sha256"] == ws.check(run("groups"))["canonical_sha256"]


def test_a_logged_model_points_to_its_run():
    ran = cli("check", next(MLRUNS.glob("0/models/m-*")))
    assert ran.code == 2
    assert "source_run_id" in ran.text


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("metrics/accuracy", "1754589330270 0,9 0\n", "Line 1 of"),
        ("meta.yaml", "run_id: [\n", "not valid YAML"),
        ("meta.yaml", "", "unknown shape"),
    ],
)
def test_a_damaged_run_is_refused(store, name, text, cause):
    (run("groups", store) / name).write_text(text)
    ran = cli("check", run("groups", store))
    assert ran.code == 2
    assert cause in ran.text


@pytest.mark.parametrize(
    ("name", "metric", "group"),
    [
        ("f1_by_sex/female", "f1", "sex=female"),
        ("test_f1_by_sex_female", "test_f1", "sex=female"),
        ("sex:female/age:60/f1", "f1", "sex=female, age=60"),
        ("f1/by_sex/female", "f1", "sex=female"),
        ("f1/sex/female", "f1", "sex=female"),
        ("f1_group_b", "f1", "b"),
        ("group_b_f1", "f1", "b"),
        ("b/f1", "f1", "b"),
        ("f1_male", "f1", "male"),
        ("n_male", "n", "male"),
        *((name, name, None) for name in ("f1_score", "f1/macro", "test/f1", "f1_group_gap")),
    ],
)
def test_a_name_carries_a_group(name, metric, group):
    assert metric_and_group(name, {"f1", "n_male"}) == (metric, group)


def test_only_held_out_numbers_are_scores(ws):
    kept = ["lr_f1", "val_acc_epoch", "val_accuracy", "val_loss"]
    others = ["accuracy", "loss", "lr", "best_epoch", "eval_runtime", "system/cpu", "train/f1"]
    metrics = dict.fromkeys(kept + others, 0.5)
    item = ws.check({"mlflow_run": {"status": "FINISHED", "metrics": metrics}})
    assert [metric for _, metric in scores(item)] == kept


@pytest.mark.parametrize(
    ("name", "context", "is_score"),
    [
        ("iris", "train_", False),
        ("iris_train", "", False),
        ("iris_train", "eval", True),
        ("iris", "post-training", True),
        ("train_test", "", True),
    ],
)
def test_training_data_is_known_by_its_context_or_else_its_name(ws, name, context, is_score):
    series = [{"value": 0.9, "dataset_name": name, "dataset_digest": "abc"}]
    datasets = [{"name": name, "digest": "abc", "context": context}]
    kept = {"metrics": {"f1": 0.9}, "series": {"f1": series}, "datasets": datasets}
    assert bool(scores(ws.check({"mlflow_run": {"status": "FINISHED", **kept}}))) == is_score


def test_the_passport_keeps_one_file_that_reads_as_the_run(ws, store):
    release = f'[[evidence]]\npath = "{run("groups", store).relative_to(ws.root)}"\n'
    ws.sign("--release", ws.write("attest.toml", release), evidence=[])
    (kept,) = (ws.passport / "evidence").iterdir()
    assert json.loads(kept.read_text())["mlflow_run"]["params"] == {"C": "1.0", "random_state": "0"}
    again, folder = ws.check(kept), ws.check(run("groups"))
    assert [again[key] == folder[key] for key in ("sha256", "canonical_sha256")] == [True, True]


def test_a_run_can_be_endorsed(ws):
    ws.sign(evidence=[])
    ws.endorse("--evidence", run("groups"))
    assert ws.verify(policy=REQUIRED + threshold("accuracy", min=0.9)).code == 0


def test_new_parameters_can_be_held_against_a_baseline(ws, store):
    ws.sign(evidence=[run("groups")])
    before = shutil.move(ws.passport, ws.root / "before")
    ws.write("model/config.json", "{}")
    ws.write(run("groups", store) / "params/C", "2.0")
    ws.write(run("groups", store) / "metrics/accuracy", "1754589330270 0.93 0\n")
    ws.sign(evidence=[run("groups", store)])
    policy = REQUIRED + threshold("accuracy", max_regression=0.01) + "higher_is_better = true\n"
    ran = ws.verify("--baseline", before, policy=policy)
    assert ran.code == 0, ran.text


@pytest.mark.parametrize("name", ["api_key", "db/password", "prompt_api_key"])
def test_a_secret_among_the_parameters_is_not_signed(ws, store, name):
    folder = run("groups", store)
    ws.write(folder / "params" / name, "tr0ub4dor")
    texts = [ws.sign(evidence=[folder], expect=2).text, cli("check", folder).text]
    assert all("holds a secret" in text and "tr0ub4dor" not in text for text in texts)


def log_now(out):
    made = shutil.copytree(run("groups"), out / "mlruns" / "0" / run("groups").name)
    meta = (made / "meta.yaml").read_text()
    (made / "meta.yaml").write_text(
        re.sub(r"_time: \d+", f"_time: {time.time_ns() // 10**6}", meta)
    )


def test_attest_run_ties_a_new_run_and_no_earlier_one(ws):
    out = ws.root / "out"
    shutil.copytree(run("steps"), out / "mlruns" / "0" / run("steps").name)
    with attest.run(ws.model, out=out):
        log_now(out)
    ws.sign(evidence=[out])
    bound = {item["file"]: item["binding"] for item in ws.verify().json["evidence"]}
    assert bound == {
        f"mlflow-{run('groups').name}.json": "digest",
        f"mlflow-{run('steps').name}.json": "declared",
    }


def test_attest_run_does_not_tie_a_resumed_or_copied_run(ws):
    out = ws.root / "out"
    log_now(out)
    with pytest.raises(attest.Denied) as denied, attest.run(ws.model, out=out):
        ws.write(run("groups", out / "mlruns") / "metrics/f1", "1754589330270 0.9 0\n")
        copied = shutil.copytree(run("steps"), out / "copied")
        meta = (copied / "meta.yaml").read_text()
        ws.write(
            copied / "meta.yaml", re.sub(r"start_time: \d+", "start_time: 1754589330270", meta)
        )
    assert [reason.code for reason in denied.value.reasons] == ["run-report-not-new"] * 2


@pytest.fixture
def tracking(monkeypatch):
    """Sets the tracking URI, with MLflow's telemetry off."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    mlflow = package("mlflow")

    def track(uri):
        mlflow.set_tracking_uri(None)  # A server in this process sets it to its own store.
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    yield track
    mlflow.set_tracking_uri(None)


def test_a_folder_a_database_and_a_server_give_the_same_file(ws, tracking, monkeypatch):
    entities, serving = package("mlflow.entities"), package("werkzeug.serving")
    monkeypatch.chdir(ws.root)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    folder, database = (ws.root / "mlruns").as_uri(), f"sqlite:///{ws.root}/mlflow.db"
    rows = [("f1", 0.9, 0), ("f1", 0.7, 2), ("f1", 0.8, 1), ("a", math.nan, 0), ("b", math.inf, 0)]
    data = entities.Dataset("applicants", "abc", "code", "{}")
    ids = []
    for uri in (folder, database):
        client = package("mlflow").MlflowClient(uri)
        ids.append(client.create_run("0", start_time=10**12, run_name="same").info.run_id)
        metrics = [entities.Metric(key, value, 10**12, step) for key, value, step in rows]
        client.log_batch(ids[-1], metrics, [entities.Param("tree/depth", "3")])
        context = entities.InputTag("mlflow.data.context", "eval")
        client.log_inputs(ids[-1], [entities.DatasetInput(data, [context])])
        client.log_outputs(ids[-1], [entities.LoggedModelOutput("m-1", 0)])
        client.set_terminated(ids[-1], end_time=10**12 + 1)
    meta = ws.root / "mlruns" / "0" / ids[0] / "meta.yaml"
    tracking(folder)
    assert ws.check(f"runs:/{ids[0]}") == ws.check(meta.parent)
    meta.write_text(meta.read_text().replace(*ids))
    expected = ws.check(meta.parent)
    assert scores(expected)["mlflow", "f1"] == 0.7

    tracking(database)
    assert ws.check(f"runs:/{ids[1]}") == expected
    ws.sign("--release", ws.write("r/attest.toml", f'[[evidence]]\npath = "runs:/{ids[1]}"\n'))
    assert (ws.passport / "evidence" / expected["sha256"]).exists()

    app = package("mlflow.server")
    monkeypatch.setenv(app.BACKEND_STORE_URI_ENV_VAR, database)
    monkeypatch.setenv(app.ARTIFACT_ROOT_ENV_VAR, str(ws.root / "artifacts"))
    server = serving.make_server("127.0.0.1", 0, app.app)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        tracking(f"http://127.0.0.1:{server.port}")
        assert ws.check(f"runs:/{ids[1]}") == expected
        tracking(f"http://127.0.0.1:{server.port}")
        assert "RESOURCE_DOES_NOT_EXIST" in cli("check", f"runs:/{ABSENT}").text
    finally:
        server.shutdown()


def logged(uri, *rows, contexts=("eval", "training")):
    """A run with two data sets. Each row is an accuracy, its data set, its model and its step."""
    entities, client = package("mlflow.entities"), package("mlflow").MlflowClient(uri)
    run_id = client.create_run("0").info.run_id
    for name, context in zip(("new", "old"), contexts, strict=True):
        tags = [entities.InputTag("mlflow.data.context", context)]
        data = entities.Dataset(name, "abc", "code", "{}")
        client.log_inputs(run_id, [entities.DatasetInput(data, tags)])
    names = {model for _, _, model, _ in rows if model}
    ids = {name: client.create_logged_model("0", name).model_id for name in names}
    client.log_outputs(run_id, [entities.LoggedModelOutput(model, 0) for model in ids.values()])
    for place, (value, data, model, step) in enumerate(rows):
        about = {"dataset_name": data, "dataset_digest": data and "abc", "model_id": ids.get(model)}
        client.log_metric(run_id, "accuracy", value, 10**12 + place, step, **about)
    client.set_terminated(run_id)
    return run_id


def values(item):
    return {score["variant"]: score["value"] for score in item["facts"]["scores"]}


def test_each_data_set_and_model_has_a_score_and_training_data_has_none(ws, tracking, monkeypatch):
    monkeypatch.chdir(ws.root)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    folder, database = (ws.root / "mlruns").as_uri(), f"sqlite:///{ws.root}/mlflow.db"

    def check(uri, *rows, **options):
        run_id = logged(uri, *rows, **options)
        tracking(uri)
        return ws.check(f"runs:/{run_id}", threshold("accuracy", min=0.8))

    both = (0.61, "new", "a", 0), (0.99, "old", "a", 0)
    for uri in (folder, database):
        item = check(uri, *both)
        assert (item["verdict"], values(item)) == ("fail", {None: 0.61})
        assert item["facts"]["scores"][0]["dataset"] == "new (abc)"
        assert values(check(uri, *both, contexts=("eval", "test"))) == {"new": 0.61, "old": 0.99}
        assert values(check(uri, both[0], (0.99, "new", "b", 0))) == {"a": 0.61, "b": 0.99}
        assert "only training's own numbers" in said(check(uri, both[1]))
        # A model that is logged after training gets the values of step 0.
        item = check(uri, (0.2, None, "a", 0), (0.9, None, None, 1))
        assert (values(item), "Several values" in said(item)) == ({None: 0.9}, False)

    # Without a model, a folder keeps each value's data set, and a database does not.
    bare = (0.61, "new", None, 0), (0.99, "old", None, 0)
    assert values(check(folder, *bare)) == {None: 0.61}
    item = check(database, *bare)
    assert (item["verdict"], values(item)) == ("inconclusive", {None: None})
    assert "Several values were logged at one step for accuracy" in said(item)
    alone = shutil.move(ws.root / "mlruns/0" / logged(folder, *bare), ws.root / "copied")
    assert values(ws.check(ws.root / alone, "require = []")) == {None: 0.61}


def test_an_outage_is_an_error_that_shows_no_password(tracking):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        tracking(f"http://me:tr0ub4dor@127.0.0.1:{closed.getsockname()[1]}")
        ran = cli("check", f"runs:/{ABSENT}")
    assert ran.code == 2
    assert "MLFLOW_TRACKING_URI" in ran.text
    assert "tr0ub4dor" not in ran.text


@pytest.mark.parametrize("scheme", ["sqlite:///", "file://", ""])
def test_a_missing_store_is_not_created(ws, tracking, scheme):
    tracking(f"{scheme}{ws.root}/absent")
    assert "there is no such" in cli("check", f"runs:/{ABSENT}").text
    assert not (ws.root / "absent").exists()


def test_runs_needs_an_id_and_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "is not a run" in cli("check", f"runs:/{ABSENT}/model").text
    assert "[mlflow]" in cli("check", f"runs:/{ABSENT}").text
