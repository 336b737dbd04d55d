"""`attest init MODEL` writes files that fit, and commands that work as printed."""

import glob
import os
import shlex
import shutil
import sys
import tomllib

import pytest

from attest.operations import init_survey
from tests.readers.test_mlflow import FIXTURES, MLRUNS, run
from tests.support import cli, finding, reliability, reward, safetensors, scan

ASSUMED = {"reward_trained": False, "baseline": "none"}


def evaluation(value=0.8, **fields):
    score = {"task": "sums[easy]", "metric": "acc", "value": value, "higher_is_better": True}
    score |= {"completed": 500, **fields.pop("score", {})}
    return {"kind": "evaluation", "version": 1, "scores": [score], **fields}


def attacks(passed):
    result = {"probe": "p", "detector": "d", "passed": passed, "total": 100}
    return {"kind": "adversarial-test", "version": 1, "results": [result]}


@pytest.fixture
def here(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    ws.key.unlink()
    ws.pub.unlink()
    return ws


def follow(ran):
    """Run the commands up to `verify`, and give that. The PDF comes after it."""
    assert ran.code == 0, ran.text
    lines = ran.out.rpartition("\nNext\n")[2].splitlines()
    *before, last = (cli(*shlex.split(line)[1:]) for line in lines[:-1])
    assert not any(one.code for one in before), before
    return last


def read(ws, name):
    return tomllib.loads((ws.root / name).read_text())


def test_a_bare_model_gets_through_and_the_assumption_is_said(here):
    before = sorted(here.model.iterdir())
    ran = cli("init", "model")
    assert sorted(here.model.iterdir()) == before
    assert "ASSUMED: no reward" in ran.out and "ASSUMED" in (here.root / "attest.toml").read_text()
    assert follow(ran).code == 0
    assert cli("init", "model").code == 2


def test_the_commands_work_with_odd_paths_and_a_key_and_passport_that_exist(here):
    here.model.rename(here.root / "-my model's")
    here.write("my reports/e 1.json", evaluation())
    assert follow(cli("init", "./-my model's", "--out", "a b")).code == 0
    (here.root / "a b/policy.toml").unlink()
    again = cli("init", "./-my model's", "--out", "a b")
    assert "Kept" in again.out and "keygen" not in again.out and follow(again).code == 0


def test_the_limits_are_met_and_can_be_missed(here):
    here.write("reports/e.json", evaluation())
    here.write("reports/a.json", attacks(95))
    here.write("reports/notes.json", {"not": "a report"})
    assert follow(cli("init", "model")).code == 0
    policy = read(here, "policy.toml")
    (limit,) = policy["evaluation"]["thresholds"]
    assert (limit["min"], limit["max_regression"]) == (0.784, 0.016)
    assert policy["require"] == ["model-scan", "evaluation", "adversarial-test"]
    assert policy["require_digest"] == ["model-scan"] and policy["model_name"] == "model"
    for worse in (evaluation(0.78), attacks(89)):
        assert cli("check", here.evidence(worse), "--policy", "policy.toml").code == 1


def test_bound_evidence_must_stay_bound_and_another_release_s_is_left_out(here):
    here.write("v0/model.safetensors", safetensors(b"older"))
    for model, value in (("model", 0.8), ("v0", 0.9)):
        source = here.write(f".{model}.json", evaluation(value))
        code = f"import shutil; shutil.copy({str(source)!r}, '{model}-run/e.json')"
        code += f"; open('{model}/model.safetensors')"
        assert (
            cli("run", model, "--out", f"{model}-run", "--", sys.executable, "-c", code).code == 0
        )
    ran = cli("init", "model")
    assert "about other weights" in ran.out and follow(ran).code == 0
    assert read(here, "policy.toml")["require_digest"] == ["model-scan", "evaluation"]


@pytest.mark.parametrize(
    "report",
    [
        scan(findings=[finding(path="config.json")]),
        reward(random=0.3),
        attacks(10),
        evaluation(problems=["Cancelled."]),
        evaluation(stand_in="dummy"),
        evaluation(created="2020-01-01T00:00:00Z"),
        evaluation(settings={"api_key": "made-up-1"}),
        reliability(),  # Its other half is missing.
    ],
)
def test_nothing_is_lowered_for_evidence_that_falls_short(here, report):
    here.evidence(report)
    ran = cli("init", "model")
    assert "denie" in ran.out and "made-up-1" not in ran.text and follow(ran).code == 1


def test_a_reward_in_the_training_log_is_not_declared_away(here):
    here.write("model/trainer_state.json", {"log_history": [{"reward": 0.5}]})
    assert follow(cli("init", "model")).code == 1 and read(here, "attest.toml")["reward_trained"]


@pytest.mark.parametrize("score", [{"value": 0}, {"higher_is_better": None, "metric": "odd"}])
def test_no_limit_is_made_up(here, score):
    here.evidence(evaluation(score=score))
    ran = cli("init", "model")
    assert "No limit could be proposed" in ran.out and follow(ran).code == 0
    assert "evaluation" not in read(here, "policy.toml")


def test_a_report_about_another_model_is_named_and_its_text_stays_text(here):
    here.evidence(evaluation(model='acme/other\nreward_trained = "x"'))
    assert "names another model, acme/other" in cli("init", "model").out
    assert read(here, "attest.toml") == {"name": "model", **ASSUMED}


@pytest.mark.parametrize("name", ["model.joblib.gz", "model.txt", "checkpoint-5/model.safetensors"])
def test_a_model_is_told_from_a_project_that_holds_one(here, name):
    here.write(f"project/mine/{name}", safetensors())
    assert cli("init", "project/mine").code == 0
    assert read(here, "policy.toml")["model_name"] == "mine"
    assert "plain starter" in cli("init", "project").out
    assert (here.root / "project/policy.toml").exists()


def test_nothing_is_written_into_the_model(here):
    assert cli("init", "model", "--out", "model/settings").code == 2
    assert cli("init", "absent", "--out", "new").code == 2
    assert not (here.model / "settings").exists() and not (here.root / "new").exists()


def test_a_snapshot_is_named_for_its_repository_and_left_untouched(here):
    model = here.write(
        "hub/models--acme--tiny/snapshots/abc/model.safetensors", safetensors()
    ).parent
    assert "acme/tiny" in follow(cli("init", model)).out
    assert len(list(model.iterdir())) == 1


def test_the_search_says_where_it_stopped(here, monkeypatch):
    deep = here.write("a/b/c/d/e/r.json", evaluation())
    assert "not searched: a/b/c/d/e" in cli("init", "model", "--out", "one").out
    assert "PASS" in cli("init", "model", "--out", "two", "--evidence", deep).out
    monkeypatch.setattr(init_survey, "FILES", 0)
    assert "stopped after" in cli("init", "model", "--out", "three", "--evidence", deep).out


def test_trainers_own_log_does_not_deny_the_model_that_it_lies_in(here):
    shutil.copy(FIXTURES / "trainer/untested/trainer_state.json", here.model)
    assert follow(cli("init", "model")).code == 0
    assert "trainer_state" not in (here.root / "attest.toml").read_text()


def test_the_only_mlflow_run_is_taken(here):
    shutil.copytree(run("groups"), here.root / "mlruns/0" / run("groups").name)
    follow(cli("init", "model"))
    assert run("groups").name in str(read(here, "attest.toml")["evidence"])


def test_none_of_several_mlflow_runs_is_taken_unless_it_is_named(here):
    store = shutil.copytree(MLRUNS, here.root / "mlruns")
    assert "MLflow runs" in cli("init", "model", "--out", "a").out
    assert "evidence" not in read(here, "a/attest.toml")
    assert cli("init", "model", "--out", "b", "--evidence", run("groups", store)).code == 0
    assert len(read(here, "b/attest.toml")["evidence"]) == 1


ODD_NAMES = ['"it\'s" \\ # 1', "a\nrequire = []\r\n[b]", "\x01\x1b\x7f\u2028", "Zoë 😀"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_stays_text_in_values_and_in_comments(here, name):
    here.model.rename(here.root / name)
    here.write(f"{name}.json", evaluation(score={"task": name}))
    here.write(f"{name}-2.json", evaluation(score={"task": name, "higher_is_better": False}))
    here.write(f"{name}-3.json", evaluation(0.7, score={"task": name, "metric": "f1"}))
    here.write(f"{name}-4.json", evaluation(model=f"acme/{name}-other"))
    assert cli("init", name).code == 0
    release, policy = read(here, "attest.toml"), read(here, "policy.toml")
    paths = {entry["path"] for entry in release.pop("evidence")}
    assert paths == {f"{name}.json", f"{name}-2.json", f"{name}-3.json"}
    assert release == {"name": name, **ASSUMED}
    assert (policy["model_name"], policy["require"]) == (name, ["model-scan", "evaluation"])
    (limit,) = policy["evaluation"]["thresholds"]
    assert (limit["task"], limit["metric"]) == (glob.escape(name), "f1")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_name_that_is_not_utf_8_is_spelt_as_sign_spells_it(here):
    name = os.fsdecode(b"caf\xe9")
    here.model.rename(here.root / name)
    assert cli("init", name).code == 0
    assert read(here, "attest.toml")["name"] == "caf\\udce9"
    assert cli("keygen", "--out", "release").code == 0
    assert cli("sign", name, "--key", "release.key", "--scan", "--no-reward-training").code == 0
    assert cli("verify", name, "--key", "release.pub", "--policy", "policy.toml").code == 0


def test_a_checkpoints_own_evaluation_is_found_in_its_trainer_state(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    logged = [{"step": 2, "epoch": 1.0, "eval_loss": 0.4312, "eval_runtime": 1.0}]
    state = {"global_step": 2, "max_steps": 2, "epoch": 1.0, "log_history": logged}
    ws.write("model/trainer_state.json", state | {"is_world_process_zero": True})
    assert cli("init", "model").code == 0
    assert 'path = "model/trainer_state.json"' in (ws.root / "attest.toml").read_text()


@pytest.mark.parametrize("mark", ["config.json", ".cache/huggingface/download/a.lock"])
def test_a_model_whose_weights_lie_in_a_subfolder_is_recognised(ws, monkeypatch, mark):
    monkeypatch.chdir(ws.root)
    ws.write("export/onnx/model.safetensors", (ws.model / "model.safetensors").read_bytes())
    ws.write(f"export/{mark}", "{}" if mark == "config.json" else "")
    assert "attest sign export" in cli("init", "export").out
    assert not (ws.root / "export/attest.toml").exists()
