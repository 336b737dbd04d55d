import base64
import copy
import itertools
import json
import math
import os
import pickle
import subprocess
import sys

import pytest

from attest import Denied, InputError, NotAuthentic
from attest.instruments import PlanRun
from tests.plans.builders import PLAN, approval
from tests.support import ROOT, cli, codes, package

METRIC = "wall_clock_seconds"


def approve(ws, *flags):
    out = ws.root / "approved.json"
    ran = cli("plan", "approve", ws.write("plan.toml", PLAN), "--key", ws.key, "--out", out, *flags)
    assert ran.code == 0, ran.text
    return out


def record(run, seconds=300):
    run.target(0.8, before=0.41)
    run.null_test(before=0.09, after=0.09)
    return [run.held_out(METRIC, seconds), run.perturbation(METRIC, "four times the steps", 1234.5)]


@pytest.fixture
def out(ws):
    return ws.root / "result.json"


@pytest.fixture
def run(ws, out):
    return PlanRun(approve(ws), out)


def test_a_run_that_starts_right_after_a_timestamped_approval_is_allowed(ws, out, tsa):
    with PlanRun(approve(ws, "--tsa", tsa.url), out) as run:
        record(run)
    ws.sign(evidence=[out])
    ran = ws.verify("--tsa-root", tsa.root, policy='require = ["reward-plan"]')
    assert ran.code == 0, ran.text
    assert "(proven), run began" in ran.json["evidence"][0]["summary"]


def test_training_code_cannot_read_held_out_values_back(run, out):
    assert record(run, seconds=987.25) == [None, None]
    public = {name for name in dir(run) if not name.startswith("_")}
    assert public == {"target", "null_test", "held_out", "perturbation", "gaming", "finish"}
    assert "987" not in repr(run).split(" at ")[0]
    assert not out.exists()
    for leak in (pickle.dumps, copy.copy):
        with pytest.raises(TypeError, match="held-out"):
            leak(run)
    with pytest.raises(InputError) as again:
        run.held_out(METRIC, 1)
    assert "987" not in str(again.value)


def test_a_result_cannot_be_replaced_or_added_after_the_end(ws, run, out):
    record(run, seconds=900)
    for again in (lambda: run.held_out("Wall clock seconds", 1), lambda: run.target(0.9)):
        with pytest.raises(InputError, match="already recorded"):
            again()
    assert run.finish() == out
    with pytest.raises(InputError, match="has ended"):
        run.perturbation(METRIC, "later", 700)
    assert codes(ws.check(out)) == ["plan-held-out-crossed"]


def test_nan_is_unmeasured_and_never_written(ws, run, out):
    record(run, seconds=math.nan)
    assert json.loads(run.finish().read_text())["held_out"][0]["value"] is None
    assert codes(ws.check(out)) == ["plan-metric-unmeasured"]


def test_numpy_scalars_are_numbers(ws, run):
    record(run, seconds=package("numpy").float32(300))
    assert ws.check(run.finish())["verdict"] == "pass"


def test_a_crash_leaves_inconclusive_evidence(ws, run, out):
    with pytest.raises(MemoryError), run:
        record(run)
        raise MemoryError
    assert codes(ws.check(out)) == ["plan-run-interrupted"]


def test_a_model_digest_binds_the_result(ws, run, out):
    record(run)
    run.finish(model_digest="0" * 64)
    (item,) = ws.sign("--json", evidence=[out]).json["evidence"]
    assert (item["binding"], item["verdict"]) == ("mismatch", "fail")


def test_slips_are_named_when_they_are_made(run):
    with pytest.raises(InputError, match=f"Use one of: {METRIC}"):
        run.held_out("seconds", 1)
    with pytest.raises(InputError, match="not a number"):
        run.held_out(METRIC, "fast")
    with pytest.raises(InputError, match="not described"):
        run.perturbation(METRIC, " ", 700)


def test_a_rerun_is_refused_before_training_and_the_failed_result_stays(ws, run, out):
    record(run, seconds=900)
    failed = run.finish().read_bytes()
    with pytest.raises(InputError, match="never replaced"):
        PlanRun(ws.root / "approved.json", out)
    assert out.read_bytes() == failed


def test_two_runs_with_one_file_name_lose_neither_result(ws, run, out):
    other = PlanRun(ws.root / "approved.json", out)
    record(run, seconds=900)
    run.finish()
    with pytest.raises(InputError, match="This run's result is in") as clash, other:
        record(other)
    (spare,) = ws.root.glob("result-*.json")
    assert str(spare) in str(clash.value)
    assert [ws.check(path)["verdict"] for path in (out, spare)] == ["fail", "pass"]


def test_an_empty_file_holds_no_result(ws, out):
    out.touch()
    with PlanRun(approve(ws), out) as run:
        record(run)
    assert ws.check(out)["verdict"] == "pass"


def test_a_run_that_uses_nothing_new_writes_no_new_field(run):
    record(run)
    written = json.loads(run.finish().read_text())
    assert set(written["target"]) == {"metric", "before", "after"}
    assert set(written["null_test"]) == {"before", "after"}
    assert set(written["held_out"][0]) == {"metric", "value", "perturbations"}


@pytest.mark.parametrize("name", ["null_test", "Accuracy"])
def test_counts_items_and_a_null_perturbation_reach_the_verdict(ws, run, name):
    numpy = package("numpy")
    run.target(numpy.arange(500) < 400, before=(index < 200 for index in range(500)))
    run.null_test(before=0, after=0, n=numpy.int64(400))
    run.perturbation(name, "answers leaked", [1, 1, 0])
    run.held_out(METRIC, [290, 300, 310])
    run.perturbation(METRIC, "four times the steps", 1200)
    item = ws.check(run.finish())
    assert item["verdict"] == "pass"
    rows = [(row["observed"], row["samples"]) for row in item["facts"]["promises"]]
    assert rows == [(0.8, 500), (0, 400), (300, 3)]


@pytest.mark.parametrize("items", [[], [1, 1, None], [1, math.nan]])
def test_an_unmeasured_item_is_not_dropped(run, items):
    run.target(items)
    assert json.loads(run.finish().read_text())["target"]["after"] is None


@pytest.mark.parametrize(
    ("after", "n", "said"),
    [
        *((0.8, n, "integer from 1") for n in (0, -1, 2.5, True, "100", 2**60)),
        ([1, 0], 3, "there are 2"),
        ({0: 1}, None, "not a number"),
        ({0, 1}, None, "not a number"),
        (["1"], None, "not a number"),
        ([[1, 0]], None, "not a number"),
        (itertools.repeat(1), None, "limit of 1,000,000"),
    ],
)
def test_a_bad_count_is_named_and_the_reading_can_be_given_again(run, after, n, said):
    with pytest.raises(InputError, match=said):
        run.target(after, n=n)
    run.target(0.8, n=100)
    assert json.loads(run.finish().read_text())["target"]["n"] == 100


def test_a_plan_that_could_never_pass_is_refused_before_training(ws, out):
    approved = approve(ws)
    with pytest.raises(InputError, match="not an approved plan"):
        PlanRun(ws.root / "plan.toml", out)
    with pytest.raises(InputError, match="never replaced"):
        PlanRun(approved, approved)

    bundle = json.loads(approved.read_text())
    payload = base64.b64decode(bundle["dsseEnvelope"]["payload"]).replace(b":0.7", b":0.1")
    bundle["dsseEnvelope"]["payload"] = base64.b64encode(payload).decode()
    with pytest.raises(NotAuthentic, match="not as it was signed"):
        PlanRun(ws.write("edited.json", bundle), out)

    draft = approval(ws.key, PLAN.replace("above = 600", ""))
    with pytest.raises(Denied, match="is blank"):
        PlanRun(ws.write("draft.json", draft["bundle"]), out)


def test_the_example_games_its_target_and_is_denied_while_the_honest_run_is_allowed(tmp_path):
    script, out = ROOT / "examples" / "reward_plan" / "run.py", tmp_path / "demo"
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, script, "--out", out], check=True, env=env, capture_output=True)
    broken = {
        "leaked": {"fresh_question_accuracy", "accuracy_with_question_removed"},
        "retried": {"answers_per_question", "fresh_question_accuracy"},
        "honest": set(),
    }
    for name, metrics in broken.items():
        policy = script.with_name("policy.toml")
        ran = cli("verify", out / name, "--key", out / "lab.pub", "--policy", policy, "--json")
        promises = ran.json["evidence"][0]["facts"]["promises"]
        assert {row["metric"] for row in promises if row["kept"] is False} == metrics
        assert promises[0]["observed"] >= 0.8
        assert [row["independence"] for row in promises[2:]] == ["shown"] * 3
        assert (ran.code, "plan-held-out-crossed" in ran.codes) == (bool(metrics), bool(metrics))
